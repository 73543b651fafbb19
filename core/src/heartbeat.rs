//! How a unit behind a window shows that it is alive, however long its kernel or method takes.
//!
//! Each unit counts its beats in the word after its [presence](crate::sleep::Presence), and the
//! host's own such word holds the period that it asks for. A count of 0 says that the unit has never
//! beaten, and the host expects no beats of an image until one of its units has.
//!
//! A unit that sleeps need not beat. The host rings it when in doubt, and waking changes its
//! presence.
//!
//! # What a board must do
//!
//! 1. On each core, once [`Layout::read`](crate::window::Layout::read) has succeeded, call
//!    [`Heart::start`]. The core that publishes the [`Identity`](crate::window::Identity) does this
//!    first. If it gives `None`, the host wants no beats: leave the timer off.
//! 2. Otherwise call [`Heart::beat`] from that core's timer interrupt, about once in each period.
//!    The interrupt must be taken while kernels and methods run, and must not wait for them.
//! 3. Stop the timer before waiting for the doorbell, and start it again afterwards, so that an idle
//!    board does nothing. Starting a whole period afresh is fine.
//! 4. Stop it for good after a panic or a trap.
//!
//! A board with no timer calls none of this, and is then never taken for frozen.

use core::time::Duration;

use crate::memory::Memory;
use crate::package::Endpoint;
use crate::sync::Ordering;
use crate::window::heartbeat_at;

/// Where one unit counts its beats.
#[derive(Clone, Copy, Debug)]
pub struct Heart {
    at: usize,
}

impl Heart {
    /// The heart of the unit with this index in its array.
    pub const fn of(unit: usize) -> Self {
        Self { at: heartbeat_at(Endpoint::unit(unit)) }
    }

    /// If the host has asked for beats, promises them with a first one, and returns their period.
    pub fn start(self, memory: &(impl Memory + ?Sized)) -> Option<Duration> {
        let millis = memory.observe(heartbeat_at(Endpoint::HOST));
        (millis != 0).then(|| {
            // The line holds what the host formatted, and this core is about to write it back.
            memory.invalidate(self.at, 1);
            self.beat(memory);
            Duration::from_millis(millis.into())
        })
    }

    /// Shows that the unit is alive. It loads and stores one word that nothing else writes, and
    /// takes no lock, so it can interrupt any code.
    #[inline]
    pub fn beat(self, memory: &(impl Memory + ?Sized)) {
        let count = memory.load(self.at, Ordering::Relaxed);
        memory.publish(self.at, count.wrapping_add(1).max(1));
    }

    /// For the host: a number that changes with each beat, and is 0 only before the first.
    pub fn beats(self, memory: &(impl Memory + ?Sized)) -> u32 {
        memory.observe(self.at)
    }
}

/// For the host: asks for a beat in each `period`, after formatting and before the units start.
pub fn ask(memory: &(impl Memory + ?Sized), period: Duration) {
    let millis = period.as_millis().clamp(1, u32::MAX.into());
    memory.publish(heartbeat_at(Endpoint::HOST), millis as u32);
}
