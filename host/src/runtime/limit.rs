//! A bound on how many of some tasks are under way at once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::{Suspension, lock};

/// Permits for tasks to hold; see [`Graph::limit`](crate::Graph::limit). Clones share the permits,
/// across graphs and runs.
#[derive(Clone)]
pub struct Limit(Arc<Mutex<Permits>>);

struct Permits {
    free: usize,
    waiting: VecDeque<Arc<Suspension>>,
}

impl Limit {
    /// # Panics
    /// If `permits` is 0.
    pub fn new(permits: usize) -> Self {
        assert!(permits > 0, "a limit needs a permit");
        Self(Arc::new(Mutex::new(Permits { free: permits, waiting: VecDeque::new() })))
    }

    /// Every task takes its permits in this order, so that no two keep foiling each other.
    pub(crate) fn order(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Takes a permit, or gives the wait after which to try again.
    pub(super) fn take(&self) -> Result<(), Arc<Suspension>> {
        let Permits { free, waiting } = &mut *lock(&self.0);
        *free = free.checked_sub(1).ok_or_else(|| waiting.push_back_mut(Arc::default()).clone())?;
        Ok(())
    }

    /// Called when a task ends, whether or not it took a permit: one that was woken for a permit
    /// and then skipped must pass that on.
    pub(super) fn leave(&self, has_permit: bool) {
        lock(&self.0).free += usize::from(has_permit);
        let next = || {
            let Permits { free, waiting } = &mut *lock(&self.0);
            waiting.pop_front_if(|_| *free > 0)
        };
        while next().is_some_and(|wait| !wait.end()) {}
    }
}
