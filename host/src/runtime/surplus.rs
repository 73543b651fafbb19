//! Threads beyond the cores. While the others keep the cores busy and get on, one of these would
//! only be in their way. So it stands by, and joins in when they are stuck or mostly asleep.

use std::time::Duration;

use super::{Events, Runtime, Seat};
use crate::clock::{self, Nanos};

/// It joins in if no task has ended for this long.
const NAP: Nanos = 1_000_000;
/// The kernel adds up running threads' time only at its ticks, so it takes this long to judge that.
const VIGIL: Nanos = 20_000_000;

#[derive(Default)]
pub struct Vigil {
    /// When it began, and the process's time on cores by then.
    start: (Nanos, Nanos),
    is_needed_until: Nanos,
}

impl Runtime {
    pub(super) fn is_surplus(&self, seat: usize) -> bool {
        (self.cores..self.threads).contains(&seat)
    }
}

impl Seat {
    /// Called before a theft. Returns whether this thread has had a nap instead.
    pub(super) fn stands_by(&mut self, events: &impl Events) -> bool {
        let (runtime, vigil) = (&*self.runtime, &mut self.vigil);
        let Some(then) = runtime.is_surplus(self.index).then(clock::now) else { return false };
        if then < vigil.is_needed_until {
            return false;
        }
        if then - vigil.start.0 > 2 * VIGIL {
            vigil.start = (then, clock::cpu_time());
        }
        let tasks = runtime.tasks_on_threads();
        // It counts as searching meanwhile, so that no other of its kind is woken.
        events.block(Some(Duration::from_nanos(NAP)));
        let now = clock::now();
        let mut is_needed = now - then >= NAP && runtime.tasks_on_threads() == tasks;
        if now - vigil.start.0 >= VIGIL {
            let (start, used_before) =
                std::mem::replace(&mut vigil.start, (now, clock::cpu_time()));
            let cores_used = (vigil.start.1 - used_before) as f32 / (now - start) as f32;
            is_needed |= cores_used < runtime.cores as f32 - 0.7;
        }
        if is_needed {
            vigil.is_needed_until = now + 5 * VIGIL;
        }
        true
    }
}
