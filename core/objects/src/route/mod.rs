//! An address space's way to one plane: packing calls, and letting them in.

#[allow(unsafe_code)]
mod cell;
#[allow(unsafe_code)]
mod claim;
mod container;
mod errand;
mod express;
mod gate;
#[allow(unsafe_code)]
mod packed;
#[allow(unsafe_code)]
mod send;
mod state;

use alloc::string::{String, ToString};
use alloc::sync::Arc;

use cell::Cell;
pub use claim::Claim;
pub use gate::Gate;
pub use packed::{Either, Packed};
use state::State;
pub use state::Wire;

use crate::directory::{Table, WeakDirectory};
use crate::handle::Proxy;
use crate::link::Reach;
use crate::message::Address;
use crate::{CallError, sys};

/// What a call is made on.
#[derive(Clone, Copy)]
pub enum Aim<'a> {
    /// The owner itself.
    Plane,
    Address(Address),
    Object {
        proxy: &'a Arc<Proxy>,
        is_ordered: bool,
    },
}

pub struct Route {
    pub plane: u16,
    pub name: String,
    has_fixed_heap: bool,
    is_from_host: bool,
    /// What a far owner can read of this address space. `None` if it is near.
    reach: Option<Reach>,
    table: Arc<Table>,
    directory: WeakDirectory,
    cell: &'static Cell,
}

impl Route {
    pub fn new(
        (plane, name, has_fixed_heap): (u16, String, bool),
        is_from_host: bool,
        wire: Wire,
        credits: u32,
        table: Arc<Table>,
        directory: WeakDirectory,
    ) -> Self {
        let reach = if let Wire::Far(stream) = &wire { Some(stream.lane.reach()) } else { None };
        let mut state = State::default();
        (state.wire, state.credits, state.directory) = (wire, credits, directory.clone());
        let cell = Cell::new(state);
        // An owner starts by assuming that its callers need telling.
        cell.with(State::stop_listening);
        Self { plane, name, has_fixed_heap, is_from_host, reach, table, directory, cell }
    }

    pub fn is_near(&self) -> bool {
        self.reach.is_none()
    }

    /// Reads the replies that have come, and returns whether anything moved.
    pub fn pump(&self) -> bool {
        self.cell.with(State::pump)
    }

    /// Whether something waits for the owner's next move.
    #[inline]
    pub fn is_listening(&self) -> bool {
        self.cell.is_listening()
    }

    pub fn is_used(&self) -> bool {
        self.cell.with(|state| !state.containers.indices().is_empty())
    }

    /// Whether any call has not been answered.
    pub fn is_busy(&self) -> bool {
        self.pump();
        self.cell.with(|state| state.unanswered() > 0)
    }

    /// Whether the program has given up on a call that is still unanswered.
    pub fn is_overdue(&self) -> bool {
        self.cell.with(State::is_overdue)
    }

    pub fn mark_awaited_overdue(&self) {
        self.cell.with(State::mark_awaited_overdue);
    }

    /// Fails every call, now and from now on, because the owner has ended.
    pub fn lose(&self, cause: &str) {
        let (plane, cause) = (self.name.clone(), cause.to_string());
        let error = |may_have_run| CallError::Lost {
            plane: plane.clone(),
            cause: cause.clone(),
            may_have_run,
        };
        self.cell.with(|state| state.close(error));
    }

    /// Fails every call, now and from now on, because the universe is ending.
    pub fn close(&self) {
        let lost = || CallError::Lost {
            plane: self.name.clone(),
            cause: CallError::Closed.to_string(),
            may_have_run: true,
        };
        self.cell.with(|state| {
            state.close(|may_have_run| if may_have_run { lost() } else { CallError::Closed })
        });
    }

    /// A program thread waits until a call may be made. A plane must not, so it may be refused.
    #[cold]
    fn make_room(&self) -> Result<(), CallError> {
        if !sys::is_plane() {
            sys::wait_for(None, &mut |waker| {
                let waker = waker.cloned();
                self.cell.with(|state| {
                    state.pump();
                    state.crowd.extend(waker.filter(|_| !state.has_room()));
                    state.has_room().then_some(())
                })
            });
            return Ok(());
        }
        let (can_hold, (calls, bytes)) = self.cell.with(|state| {
            state.pump();
            (state.can_hold(), state.backlog())
        });
        // Held calls take this plane's heap, and the containers' table grows by doubling.
        if can_hold && sys::admit(calls * 256).is_ok() {
            return Ok(());
        }
        Err(CallError::QueueFull {
            plane: self.name.clone(),
            calls: calls as u64,
            bytes: bytes as u64,
        })
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.close();
        self.cell.with(|state| state.is_orphan = true);
    }
}
