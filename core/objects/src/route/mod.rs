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
mod receipt;
#[allow(unsafe_code)]
mod send;
mod state;

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::{Arc, Weak};
use core::sync::atomic::{AtomicU32, Ordering};

use cell::Cell;
pub use claim::Claim;
pub use gate::Gate;
pub use packed::{Either, Packed};
pub use receipt::{Receipt, Verdict};
use state::State;
pub use state::Wire;

use crate::directory::{Origin, WeakDirectory};
use crate::epoch::{Epoch, Life};
use crate::handle::Proxy;
use crate::link::{Lane, Reach, Stream};
use crate::message::Address;
use crate::{CallError, Pending, PlaneStatus, sys};

/// What a call is made on.
#[derive(Clone, Copy)]
pub enum Aim<'a> {
    /// The owner itself.
    Plane,
    /// An object of the owner's life in that epoch.
    Address(Address, Epoch),
    Object {
        proxy: &'a Arc<Proxy>,
        is_ordered: bool,
    },
}

pub struct Route {
    pub plane: u16,
    pub name: String,
    system: u16,
    /// A copy of the state's.
    epoch: AtomicU32,
    has_fixed_heap: bool,
    is_from_host: bool,
    /// What a far owner can read of this address space. `None` if it is near.
    reach: Option<sys::Mutex<Reach>>,
    origin: Arc<Origin>,
    directory: WeakDirectory,
    cell: &'static Cell,
    /// A question to the owner that a snapshot gave up waiting for.
    pub count: sys::Mutex<Option<Pending<u64>>>,
    this: Weak<Self>,
}

impl Route {
    pub fn new(
        (plane, name, Life { system, epoch }, has_fixed_heap): (u16, String, Life, bool),
        wire: Wire,
        credits: u32,
        origin: Arc<Origin>,
        directory: WeakDirectory,
    ) -> Arc<Self> {
        let reach = if let Wire::Far(stream) = &wire { Some(stream.lane.reach()) } else { None };
        let mut state = State::default();
        (state.wire, state.credits, state.directory) = (wire, credits, directory.clone());
        (state.plane, state.epoch) = (plane, epoch);
        state.last_loss = (epoch != Epoch::default()).then(|| Box::new(loss(&name, ENDED)(false)));
        let cell = Cell::new(state);
        // An owner starts by assuming that its callers need telling.
        cell.with(State::stop_listening);
        let (epoch, reach, is_from_host) =
            (AtomicU32::new(epoch.0), reach.map(sys::Mutex::new), origin.life.system == 0);
        Arc::new_cyclic(|this| Self {
            plane,
            name,
            system,
            epoch,
            has_fixed_heap,
            is_from_host,
            reach,
            origin,
            directory,
            cell,
            count: Default::default(),
            this: this.clone(),
        })
    }

    /// The owner's epoch.
    #[inline]
    pub fn epoch(&self) -> Epoch {
        // Acquire: pairs with `reopen`, so that a call in the new epoch lends what that can read.
        Epoch(self.epoch.load(Ordering::Acquire))
    }

    /// The life that this route starts from, in whose name it holds objects.
    pub fn holder(&self) -> Life {
        self.origin.life
    }

    /// Takes any news of other systems that has come.
    #[inline]
    pub fn catch_up(&self) {
        self.origin.catch_up.get().into_iter().for_each(|catch_up| catch_up());
    }

    pub fn status(&self) -> PlaneStatus {
        self.pump();
        PlaneStatus { name: self.name.clone(), ..self.cell.with(State::status) }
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

    pub fn has_lingering_call(&self) -> bool {
        self.cell.with(State::has_lingering_call)
    }

    pub fn mark_awaited_overdue(&self) {
        self.cell.with(State::mark_awaited_overdue);
    }

    /// Fails every call, now and from now on, because the owner's life in `epoch` has ended.
    /// Returns whether that is news.
    pub fn lose(&self, epoch: Epoch, cause: &str) -> bool {
        self.cell.with(|state| state.epoch == epoch && state.close(loss(&self.name, cause)))
    }

    /// Goes on to the owner's life in a later epoch. Returns whether that is news.
    pub fn reopen(&self, epoch: Epoch, cause: &str, lane: Box<dyn Lane>) -> bool {
        let source = self.origin.sources.of(Life { system: self.system, epoch });
        self.cell.with(|state| {
            if state.is_over || !epoch.is_after(state.epoch) {
                return false;
            }
            state.close(loss(&self.name, cause));
            self.reach.iter().for_each(|reach| *reach.lock() = lane.reach());
            state.reopen(epoch, Stream::new(lane, Some(source.clone())));
            // Release: pairs with `epoch`.
            self.epoch.store(epoch.0, Ordering::Release);
            true
        })
    }

    /// Fails every call, now and from now on, because the universe is ending.
    pub fn close(&self) {
        let lost = || CallError::Lost {
            plane: self.name.clone(),
            cause: CallError::Closed.to_string(),
            may_have_run: true,
        };
        self.cell.with(|state| {
            state.close(|may_have_run| if may_have_run { lost() } else { CallError::Closed });
            // One that was lost must not be reopened now.
            state.is_over = true;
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
        // No one is to be warned of its failure.
        self.count.get_mut().take().into_iter().for_each(|mut count| _ = count.try_take());
        self.cell.with(|state| state.is_orphan = true);
    }
}

/// The cause of a loss, for those who are told no more.
pub const ENDED: &str = "it has ended";

fn loss(plane: &str, cause: &str) -> impl Fn(bool) -> CallError {
    move |may_have_run| CallError::Lost { plane: plane.into(), cause: cause.into(), may_have_run }
}
