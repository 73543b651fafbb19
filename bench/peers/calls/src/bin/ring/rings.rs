//! The rings, as both sides see them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

use codelet_bench_calls::IN_FLIGHT;

/// From the start of RAM. It is clear of the code, whose pages QEMU is slow to write.
pub const OFFSET: usize = 1 << 20;

/// Valid when zeroed.
#[repr(C)]
pub struct Rings {
    pub calls: Ring,
    pub replies: Ring,
}

/// It has a slot for every call in flight, so a writer never has to look for room.
#[repr(C)]
pub struct Ring([Slot; IN_FLIGHT]);

#[repr(C, align(64))]
struct Slot {
    /// Of the message in the slot, counting from 1.
    number: AtomicU64,
    word: AtomicU64,
}

impl Ring {
    pub fn put(&self, number: u64, word: u64) {
        let slot = self.slot(number);
        slot.word.store(word, Relaxed);
        slot.number.store(number, Release);
    }

    /// Spins until the message has come.
    pub fn take(&self, number: u64) -> u64 {
        let slot = self.slot(number);
        #[expect(clippy::missing_spin_loop, reason = "the peer polls as fast as it can")]
        while slot.number.load(Relaxed) != number {}
        // Outside the loop, since QEMU makes every fence a full one.
        fence(Acquire);
        slot.word.load(Relaxed)
    }

    fn slot(&self, number: u64) -> &Slot {
        &self.0[number as usize % IN_FLIGHT]
    }
}
