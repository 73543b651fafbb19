//! Tasks that give up their units until something has happened.

use std::sync::{Arc, Mutex};
use std::task::Wake;

use codelet_core::manager::ClusterId;

use super::ticket::Resumer;
use super::{Ending, Opening, Stop, lock};

/// One wait. Its end and the scheduler meet here, and whichever comes second resumes the task.
#[derive(Default)]
pub struct Suspension(Mutex<(bool, Option<Resumer>)>);

impl Suspension {
    /// Called once the task's closure has returned.
    pub(super) fn arm(&self, resumer: Resumer) {
        let mut state = lock(&self.0);
        match *state {
            (true, _) => (drop(state), resumer.resume()).1,
            (false, ref mut place) => *place = Some(resumer),
        }
    }

    /// Ends the wait, and returns `false` if it was over already.
    pub fn end(&self) -> bool {
        let (was_over, resumer) = std::mem::replace(&mut *lock(&self.0), (true, None));
        resumer.into_iter().for_each(Resumer::resume);
        !was_over
    }

    /// The cluster that waits, if it has begun to.
    pub(super) fn cluster(&self) -> Option<ClusterId> {
        Some(lock(&self.0).1.as_ref()?.given.ready.id)
    }

    pub fn is_over(&self) -> bool {
        lock(&self.0).0
    }
}

impl Wake for Suspension {
    fn wake(self: Arc<Self>) {
        self.end();
    }
}

/// The frames that one task has forked, while they are open.
#[derive(Clone, Default)]
pub struct Flight(Arc<Mutex<(usize, Option<Arc<Suspension>>)>>);

impl Flight {
    /// How the task is to stop, so that `fork` is opened and it runs again when fewer than `most`
    /// frames are, or one has ended. If none is open or to be opened, it has ended.
    pub fn next(&self, fork: Option<Opening>, most: usize) -> Ending {
        let (open, waiting) = &mut *lock(&self.0);
        *open += usize::from(fork.is_some());
        let until = (*open > 0).then(|| Arc::new(Suspension(Mutex::new((*open < most, None)))))?;
        *waiting = Some(until.clone());
        Some(Box::new(Stop::Forked { until, fork: fork.map(|fork| (fork, self.clone())) }))
    }

    /// Notes that a frame has ended.
    pub(super) fn land(&self) {
        let mut state = lock(&self.0);
        state.0 -= 1;
        let waiting = state.1.take();
        drop(state);
        waiting.inspect(|wait| _ = wait.end());
    }
}
