//! Deciding whom to wake. `codelet_core::sleep` shows why no wake-up is lost.
//!
//! Whoever leaves work where its own unit will not start it at once calls [`Seat::wake`]. That
//! wakes the seats that were sent something. If one of those is awake it may be deep in a task, so
//! the work counts as spare, and for spare work one thread must be searching. A searcher that stops
//! hands that duty on.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use codelet_core::manager::Reach;
use codelet_core::sleep::{Activity, Lookout, Sighting};
use crossbeam_utils::sync::Unparker;
use rustix::event::{EventfdFlags, eventfd};

use super::{Runtime, Seat};
use crate::Error;

/// A doorbell that a service thread can wait for together with its board's.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Arc<Self>, Error> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let refusal = |cause| Error::System(format!("cannot make a doorbell: {cause}"));
        Ok(Arc::new(Self(bell.map_err(refusal)?)))
    }

    pub fn ring(&self) {
        // It fails only if it is ringing already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Forgets the rings so far.
    pub fn silence(&self) {
        // It fails only if there were none.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub enum Doorbell {
    Thread(Unparker),
    Service(Arc<Bell>),
}

impl Doorbell {
    pub fn ring(&self) {
        match self {
            Self::Thread(thread) => thread.unpark(),
            Self::Service(bell) => bell.ring(),
        }
    }
}

impl Seat {
    /// Wakes those who were mailed, and someone to steal if there may be spare work.
    #[inline]
    pub(super) fn wake(&mut self, has_spare: bool) {
        if has_spare || !self.mailed.is_empty() {
            self.runtime.wake(&self.mailed, has_spare);
            self.mailed.clear();
        }
    }
}

impl Runtime {
    #[inline]
    pub(super) fn wake(&self, mailed: &[usize], mut has_spare: bool) {
        let lookout = Lookout::new(self.lines.words());
        for &seat in mailed {
            has_spare |= !self.ring(seat, lookout.sight(self.lines.presence(seat)));
        }
        if has_spare {
            self.recruit(&lookout, || true);
        }
    }

    /// Called by a seat that has stopped searching, and that others may have been counting on.
    pub(super) fn hand_over_search(&self) {
        let has_work = || {
            self.watched.load(Ordering::Relaxed) != super::NO_FRAME
                || (0..self.subsystems.len()).any(|seat| self.has_work(seat, Reach::ANYWHERE))
        };
        self.recruit(&Lookout::new(self.lines.words()), has_work);
    }

    /// Sees to it that one thread is searching, and every array that has an idle unit.
    #[inline]
    fn recruit(&self, lookout: &Lookout<'_, [AtomicU32]>, has_work: impl Fn() -> bool) {
        let sight = |seat| (seat, lookout.sight(self.lines.presence(seat)));
        let mut sleeper = None;
        let threads = if self.lines.has_sleeper(lookout) { self.threads } else { 0 };
        for (seat, seen) in (0..threads).map(sight) {
            let is_waking = |sleep| self.subsystems[seat].rung.load(Ordering::Relaxed) == sleep;
            if seen.activity() == Activity::Searching || seen.sleep().is_some_and(is_waking) {
                // One that only stands by does not stand in for one that has a core.
                sleeper.take_if(|&mut (other, _)| !self.is_surplus(seat) || self.is_surplus(other));
                break;
            }
            sleeper = sleeper.or((seen.activity() == Activity::Idle).then_some((seat, seen)));
        }
        let arrays = (self.threads..self.subsystems.len()).map(sight);
        for (seat, seen) in sleeper.into_iter().chain(arrays) {
            if seen.activity() == Activity::Idle && has_work() {
                self.ring(seat, seen);
            }
        }
    }

    /// Rings a seat's doorbell if it is asleep, once for each sleep. Returns whether it will steal
    /// or run what it has been sent, rather than leave it behind a task.
    #[inline]
    fn ring(&self, seat: usize, seen: Sighting) -> bool {
        let Some(sleep) = seen.sleep() else { return false };
        let subsystem = &self.subsystems[seat];
        if subsystem.rung.swap(sleep, Ordering::Relaxed) != sleep {
            subsystem.doorbell.ring();
        }
        seen.activity() == Activity::Idle
    }

    /// Whether a subsystem has arrivals to count, or ready clusters for a unit of this kind.
    #[inline]
    pub(super) fn has_work(&self, seat: usize, unit: Reach) -> bool {
        self.has_mail(seat) || self.subsystems[seat].has_ready_for(unit)
    }

    #[inline]
    pub(super) fn has_mail(&self, seat: usize) -> bool {
        self.lines.has_mail(self.lines.words(), seat)
    }
}
