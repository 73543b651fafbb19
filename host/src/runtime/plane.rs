//! The host's threads as the owners of objects.

use std::cell::RefCell;
use std::sync::Arc;

use codelet_objects::{Inboxes, Owner, sys};
use crossbeam_utils::sync::{Parker, Unparker};

use super::idle::SEARCH;
use super::{Runtime, Worker, or_abort};
use crate::clock;

/// What one of the universe's own threads does.
pub enum HostPlane {
    /// Serves the first plane's calls. Its tasks are run by whichever thread runs the graph, and an
    /// object must stay on one.
    First(Arc<Runtime>, Parker),
    Worker(Box<Worker>),
}

impl HostPlane {
    pub fn bell(&self) -> Unparker {
        match self {
            Self::First(_, parker) => parker.unparker().clone(),
            Self::Worker(worker) => worker.parker.unparker().clone(),
        }
    }

    /// Works until the universe closes.
    pub fn serve(self, inboxes: Inboxes) {
        let runtime = match &self {
            Self::First(runtime, _) => runtime.clone(),
            Self::Worker(worker) => worker.seat.runtime.clone(),
        };
        let owner = RefCell::new(Owner::new(inboxes, runtime.site()));
        let _entered = owner.borrow().plane().enter();
        or_abort(|| {
            match self {
                Self::First(_, parker) => serve_calls(&runtime, &mut owner.borrow_mut(), &parker),
                Self::Worker(mut worker) => {
                    worker.work_until(Some(&owner), || runtime.is_closing())
                }
            }
            let mut owner = owner.into_inner();
            while owner.poll() {}
        });
    }
}

fn serve_calls(runtime: &Runtime, owner: &mut Owner, parker: &Parker) {
    while !runtime.is_closing() {
        owner.rest();
        if !owner.has_mail() {
            parker.park();
            continue;
        }
        while linger(owner) {}
    }
}

/// Polls for a while, and returns whether there were calls.
fn linger(owner: &mut Owner) -> bool {
    // A microsecond or two, so that a quick caller never waits for the clock to be read.
    let mut poll = || {
        (0..100).any(|_| {
            std::hint::spin_loop();
            owner.poll()
        })
    };
    poll() || {
        let start = clock::now();
        // The caller may need this very core.
        std::iter::from_fn(|| (clock::now() - start < SEARCH && sys::give_way()).then_some(()))
            .any(|()| poll())
    }
}
