//! What an address space can say of each plane, without disturbing its work.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::builtin::Count;
use crate::route::Aim;
use crate::{CallError, Directory};

/// A plane, and the calls that this address space has made to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlaneStatus {
    /// Such as `process/1`.
    pub name: String,
    /// The name of its system.
    pub system: String,
    /// How often that has been started again.
    pub restarts: u32,
    /// Why it takes no calls, if it takes none.
    pub lost: Option<String>,
    /// How many objects and regions it owns, unless it was too busy to say.
    pub objects: Option<u64>,
    /// The calls that have been sent, and not answered.
    pub calls_in_flight: u64,
    /// The calls that wait here for credit, a constructor or a handle.
    pub calls_held: u64,
    /// The bytes of their arguments, but for the smallest.
    pub bytes: u64,
    /// The threads, tasks and continuations that sleep until it answers or has room.
    pub waiters: u64,
}

impl Directory {
    /// Whether something waits for a plane that has had a call since before this was last asked.
    #[doc(hidden)]
    pub fn has_lingering_call(&self) -> bool {
        self.routes()
            .iter()
            .filter(|route| route.is_listening() && route.has_lingering_call())
            .count()
            > 0
    }

    /// Every plane's status. It waits up to `patience` for each to count its objects.
    #[doc(hidden)]
    pub fn status(&self, patience: Duration) -> Vec<PlaneStatus> {
        let statuses = self.routes().iter().zip(self.roster().homes()).map(|(route, system)| {
            let system = self.roster().systems[usize::from(system)].name.clone();
            // One that has yet to answer the last snapshot's question is not asked twice.
            let asked = route.count.lock().take();
            let asked = asked.and_then(|mut count| count.try_take().is_none().then_some(count));
            let mut status = PlaneStatus { system, ..route.status() };
            status.calls_in_flight = status.calls_in_flight.saturating_sub(asked.is_some().into());
            let may_ask = status.calls_held == 0 && !patience.is_zero();
            let ask = || may_ask.then(|| route.insist::<Count>(Aim::Plane, (), &[]));
            (route, status, asked.or_else(ask))
        });
        // All are asked at once, so once one has used up the time, the rest have had theirs.
        let mut patience = patience;
        let statuses = Vec::from_iter(statuses).into_iter().map(|(route, status, count)| {
            let objects = count.and_then(|mut count| {
                let answer = count.wait_quietly(patience);
                if let Err(CallError::TimedOut | CallError::WaitInMethod) = answer {
                    patience = Duration::ZERO;
                    count.stop_waiting();
                    let _other = route.count.lock().replace(count);
                }
                answer.ok()
            });
            PlaneStatus { objects, ..status }
        });
        statuses.collect()
    }
}
