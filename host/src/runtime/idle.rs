//! What a seat does when its turn gave it nothing: wait, then steal, then sleep.

use std::hint::spin_loop;
use std::time::Duration;

use codelet_core::manager::lines::GLANCE;
use codelet_core::sleep::Activity;
use codelet_objects::sys;

use super::Seat;
use crate::clock::{self, Nanos};

/// How long a seat looks only at its own mail. In a fine plan its next cluster is about to be
/// released, and a look at another's queues would cost both of them cache misses.
const PATIENCE: Nanos = 1_500;

/// How long a seat searches before it sleeps: a few times what it costs to be woken.
pub const SEARCH: Nanos = 100_000;

/// An array that has been woken for nothing is left alone for this long. Threads with short tasks
/// would otherwise spend their time ringing it.
const DOZE: Nanos = 1_000_000;

/// Which clusters an idle seat can take.
#[derive(Clone, Copy, PartialEq)]
pub enum Appetite {
    Own,
    Any,
}

/// What a seat's thread waits for, other than clusters.
pub trait Events {
    /// Whether there is something to attend to.
    fn has_event(&self) -> bool;
    /// When there will be, by the clock.
    fn alarm(&self) -> Option<Nanos>;
    /// Whether to spin for a while before blocking.
    fn is_worth_spinning(&self) -> bool {
        true
    }
    /// Blocks until the seat's doorbell rings, an event comes, or the time is up.
    fn block(&self, timeout: Option<Duration>);
}

impl Seat {
    /// Returns when another turn may give a ticket, or there is an event. Takes the time, and
    /// returns it as it was last read.
    #[inline]
    pub fn idle(&mut self, appetite: Appetite, events: &impl Events, start: Nanos) -> Nanos {
        // A victim that is still in the same task will release nothing soon.
        if let Some((victim, tasks)) = self.victim.take()
            && self.runtime.meters[self.runtime.subsystems[victim].units.start].tasks.get() == tasks
            && appetite == Appetite::Any
            && self.steal_from(victim)
        {
            return start;
        }
        let mut now = start;
        while now - start < PATIENCE {
            // The clock takes longer to read than a release does to come.
            if (0..8).any(|_| self.has_own_work() || events.has_event()) {
                return now;
            }
            now = clock::now();
        }
        self.search(appetite, events, now)
    }

    #[inline]
    fn has_own_work(&self) -> bool {
        self.runtime.has_mail(self.index) || self.subsystem().can_dispatch()
    }

    fn announce(&self, activity: Activity) {
        self.runtime.lines.presence(self.index).announce(self.runtime.lines.words(), activity);
    }

    #[inline(never)]
    fn search(&mut self, appetite: Appetite, events: &impl Events, mut start: Nanos) -> Nanos {
        let is_crowded = self.runtime.is_crowded();
        let search = if events.is_worth_spinning() { SEARCH } else { 0 };
        self.announce(Activity::Searching);
        self.watch.resume();
        let (alarm, mut was_rung) = (events.alarm().unwrap_or(Nanos::MAX), false);
        while !(self.has_own_work() || events.has_event()) {
            let victim = if appetite == Appetite::Any { self.look_round(events) } else { None };
            if victim.is_some() && self.stands_by(events) {
                continue;
            }
            if victim.is_some_and(|victim| self.steal_from(victim)) {
                break;
            }
            let now = clock::now();
            if now >= alarm {
                break;
            }
            self.keep_watch(now);
            let pause = || if is_crowded { sys::give_way() } else { (spin_loop(), true).1 };
            if now - start < search && pause() {
                continue;
            }
            if victim.is_some() {
                // Its manager's turn is taken, perhaps by a thread that needs this core.
                if is_crowded {
                    std::thread::yield_now()
                } else {
                    spin_loop()
                }
                continue;
            }
            let is_array_among_threads =
                self.index >= self.runtime.threads && self.runtime.has_threads;
            let watch = self.watch.patience_left();
            let dozes = is_array_among_threads && (was_rung || watch.is_some());
            let nap = if dozes { Some(watch.unwrap_or(0).max(DOZE)) } else { watch };
            let timeout = nap.into_iter().chain((alarm < Nanos::MAX).then(|| alarm - now)).min();
            self.sleep(if dozes { Appetite::Own } else { appetite }, events, timeout);
            was_rung = !dozes;
            if timeout.is_none() {
                start = clock::now();
            }
        }
        self.announce(Activity::Working);
        self.runtime.hand_over_search();
        clock::now()
    }

    /// The nearest victim, unless something of its own comes up during a long look.
    fn look_round(&self, events: &impl Events) -> Option<usize> {
        let is_free = || !(self.has_own_work() || events.has_event());
        let glances = self.neighbours.chunks(GLANCE).enumerate();
        let mut glances = glances.take_while(|&(glance, _)| glance == 0 || is_free());
        glances.find_map(|(_, seats)| self.victims_among(seats).next())
    }

    fn sleep(&mut self, appetite: Appetite, events: &impl Events, timeout: Option<Nanos>) {
        // An old frame keeps its plan's memory.
        self.frame = None;
        let has_work = || {
            self.has_own_work()
                || events.has_event()
                || appetite == Appetite::Any && self.victims().next().is_some()
                || timeout.is_none() && !self.watch.is_current(&self.runtime)
        };
        let block = || {
            self.tallies().sleeps.add(1);
            events.block(timeout.map(Duration::from_nanos));
        };
        let (lines, asleep) = (
            &self.runtime.lines,
            if appetite == Appetite::Any { Activity::Idle } else { Activity::Waiting },
        );
        let sleep = || lines.presence(self.index).sleep(lines.words(), asleep, has_work, block);
        if self.index < self.runtime.threads {
            lines.count_asleep(sleep)
        } else {
            sleep()
        };
        self.announce(Activity::Searching);
    }
}
