//! A unit's loop, and how the program waits for the units.
//!
//! A doorbell remembers a ring, and whoever makes work for a core always rings it.

use core::cell::RefCell;
use core::ptr;
use core::task::{RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use codelet_core::context::Site;
use codelet_objects::{Inboxes, Owner};

use super::task;
use crate::{arch, board, feed};

/// A unit: the owner of some objects, which also runs the manager's tasks.
pub struct Seat {
    owner: Owner,
    site: Site,
}

impl Seat {
    pub fn new(inboxes: Inboxes, site: Site) -> Self {
        Self { owner: Owner::new(inboxes, site), site }
    }

    pub fn serve(mut self) -> ! {
        loop {
            if !self.take_turn() {
                arch::wait_for_doorbell();
            }
        }
    }

    /// Returns `false` if there was nothing to do, and then the doorbell rings when there is.
    fn take_turn(&mut self) -> bool {
        let _entered = self.owner.plane().enter();
        feed::wake_waiters();
        task::run_order(&self.site) | self.owner.poll() || {
            self.owner.rest();
            self.owner.has_mail()
        }
    }
}

/// The unit of a board that has one core.
struct OwnSeat(RefCell<Option<Seat>>);

// SAFETY: only the program on core 0 uses it. Planes and interrupt handlers never wait.
unsafe impl Sync for OwnSeat {}

static OWN_SEAT: OwnSeat = OwnSeat(RefCell::new(None));

pub fn become_manager(seat: Option<Seat>) {
    assert_eq!(arch::core(), 0);
    OWN_SEAT.0.replace(seat);
}

/// Calls `attempt` until it succeeds or the time is up, and returns whether it did.
pub fn wait(timeout: Option<Duration>, attempt: &mut dyn FnMut(&Waker) -> bool) -> bool {
    const RING: RawWakerVTable =
        RawWakerVTable::new(|data| RawWaker::new(data, &RING), ring, ring, |_| ());
    fn ring(_: *const ()) {
        board::ring(0);
    }
    assert!(arch::core() == 0 && !arch::is_in_handler(), "only the program can wait");
    // SAFETY: the table's functions use no data, and any core may call them.
    let waker = unsafe { Waker::new(ptr::null(), &RING) };
    let deadline = timeout.map(|timeout| board::now().saturating_add(timeout));
    while !attempt(&waker) {
        let is_busy = OWN_SEAT.0.borrow_mut().as_mut().is_some_and(Seat::take_turn);
        match deadline {
            Some(deadline) if board::now() >= deadline => return attempt(&waker),
            None if !is_busy => arch::wait_for_doorbell(),
            _ => {}
        }
    }
    true
}
