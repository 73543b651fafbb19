//! The memory that is shared with the host, with the cache upkeep that this core needs.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU32, Ordering};

use codelet_core::memory::Memory;
use codelet_objects::link::Mapped;

use crate::arch;
use crate::board::BOARD_WINDOW;

#[repr(transparent)]
pub struct Window([AtomicU32]);

impl Window {
    pub fn get() -> &'static Self {
        let [start, end] = BOARD_WINDOW;
        let words = ptr::with_exposed_provenance::<AtomicU32>(start);
        // SAFETY: the board sets this memory aside, and `Self` is laid out as the slice is.
        unsafe { &*(ptr::slice_from_raw_parts(words, (end - start) / 4) as *const Self) }
    }

    pub fn start(&self) -> NonNull<u32> {
        NonNull::from(&self.0).cast()
    }

    #[inline(always)]
    fn address(&self, at: usize) -> usize {
        self.0.as_ptr().addr() + 4 * at
    }
}

impl Memory for Window {
    #[inline(always)]
    fn words(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.0[at].load(order)
    }

    #[inline(always)]
    fn store(&self, at: usize, value: u32, order: Ordering) {
        self.0[at].store(value, order);
    }

    #[inline(always)]
    fn clean(&self, at: usize, words: usize) {
        arch::clean(self.address(at), 4 * words);
    }

    #[inline(always)]
    fn invalidate(&self, at: usize, words: usize) {
        arch::invalidate(self.address(at), 4 * words);
    }

    // These two check their bounds once.

    #[inline(always)]
    fn write(&self, at: usize, words: &[u32]) {
        self.0.write(at, words);
        self.clean(at, words.len());
    }

    #[inline(always)]
    fn read_into(&self, at: usize, words: &mut [u32]) {
        self.invalidate(at, words.len());
        self.0.read_into(at, words);
    }
}

// SAFETY: an atomic is laid out as its integer.
unsafe impl Mapped for Window {
    fn base(&self) -> Option<NonNull<u32>> {
        Some(self.start())
    }
}
