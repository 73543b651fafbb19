//! What a running task sees of the runtime, and the ways in which it can stop.

use std::cell::Cell;
use std::sync::Arc;

use codelet_core::context::Site;
use codelet_core::kernel::Outcome;

use super::{Flight, Opening, Run, Runtime, Suspension};
use crate::graph::Tasks;

/// How a task stopped, if not simply by finishing.
pub enum Stop {
    Failed(String),
    /// It is a procedure, which ends when this subgraph has.
    Spawned(Opening),
    /// It is to run again once the wait is over, or the run has failed.
    Suspended(Arc<Suspension>),
    /// It has frames in flight, and perhaps a new one. It is to run again once the wait is over.
    Forked {
        until: Arc<Suspension>,
        fork: Option<(Opening, Flight)>,
    },
    /// It is a communication task, and is to be asked again.
    Unfinished,
}

/// `None` if the task finished. Boxed, so that it comes back in a register.
pub type Ending = Option<Box<Stop>>;

impl Stop {
    #[inline]
    pub fn after(outcome: impl Outcome) -> Ending {
        outcome.error().map(|cause| Box::new(Self::Failed(cause.to_string())))
    }

    #[inline]
    pub fn or_failure(outcome: Result<Ending, String>) -> Ending {
        outcome.unwrap_or_else(|cause| Some(Box::new(Self::Failed(cause))))
    }

    /// Whether the task will run again.
    pub(super) fn is_pause(&self) -> bool {
        !matches!(self, Self::Failed(_) | Self::Spawned(_))
    }
}

pub struct Firing<'a> {
    pub runtime: &'a Runtime,
    pub site: &'a Site,
    /// Those of its frame.
    pub tasks: &'a Tasks<'static>,
    /// The subsystem that it was dispatched at.
    pub(super) seat: usize,
    pub(super) run: &'a Run,
    /// How many of the cluster's tasks so far were the runtime's own.
    pub(super) uncounted: Cell<u32>,
}

impl Firing<'_> {
    /// Whether the run has failed.
    pub fn is_void(&self) -> bool {
        self.run.has_failed()
    }

    /// `None` if the run has failed, and then the task counts as skipped.
    pub fn go_on(&self) -> Option<()> {
        (!self.is_void()).then_some(()).or_else(|| (self.leave_uncounted(), None).1)
    }

    pub fn leave_uncounted(&self) {
        self.uncounted.set(self.uncounted.get() + 1);
    }

    /// Whether a thief would find nothing here.
    pub fn lacks_spare_work(&self) -> bool {
        self.runtime.units() > 1
            && self.runtime.steal_threshold > 0
            && !self.runtime.subsystems[self.seat].has_spare_work()
    }
}
