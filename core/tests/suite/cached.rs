//! Processors that share RAM through write-back caches that are not coherent.
//!
//! The caches are as unkind as real ones may be. Each holds every line, as if prefetched, and starts
//! as junk, as does the RAM. A line is written back whole, and may be evicted at any access.
//! An access that is out of range panics, and so does an address that is not a word's.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use codelet_core::memory::{LINE, Memory};
use fastrand::Rng;

/// Far more than any test needs, so that a loop that spins on a stale word fails.
const MOST_ACCESSES: u32 = 5_000_000;

/// One processor's view of the RAM.
pub struct Cached {
    ram: Rc<[Cell<u32>]>,
    cache: Vec<Cell<u32>>,
    /// Each word as it was fetched. A kernel writes through a pointer, so only this shows that.
    fetched: Vec<Cell<u32>>,
    /// The lines that have been stored to, even with what they held already.
    stored: Vec<Cell<bool>>,
    line: usize,
    /// One access in this many evicts a line nearby.
    calm: u32,
    rng: RefCell<Rng>,
    accesses: Cell<u32>,
}

/// Calls `test` with `N` processors that share `words` words, for many seeds and kinds of cache.
pub fn on_many_machines<const N: usize>(words: usize, test: impl Fn(&mut Rng, &[Cached; N])) {
    // 32-byte lines, as a Cortex-M7 has, split a package's slot in two.
    for (seed, line) in (0..36).zip([8, 16, LINE].into_iter().cycle()) {
        let (mut rng, calm) = (Rng::with_seed(seed), [3, 30, 300, u32::MAX][seed as usize % 4]);
        println!("seed {seed}: lines of {line} words, evicted at one access in {calm}");
        let words = words.next_multiple_of(line);
        let junk = |rng: &mut Rng| Vec::from_iter((0..words).map(|_| Cell::new(rng.u32(..))));
        let ram: Rc<[_]> = junk(&mut rng).into();
        let processors = [(); N].map(|()| {
            let (ram, cache, stored) =
                (ram.clone(), junk(&mut rng), vec![false.into(); words / line]);
            let (fetched, rng, accesses) = (cache.clone(), rng.fork().into(), Cell::new(0));
            Cached { ram, cache, fetched, stored, line, calm, rng, accesses }
        });
        test(&mut rng, &processors);
    }
}

impl Cached {
    /// The first word, as this processor's own loads and stores reach it.
    pub fn base(&self) -> NonNull<u32> {
        NonNull::from(&self.cache[..]).cast()
    }

    /// The word at an address that this processor has been given to use in place.
    #[track_caller]
    pub fn word_at(&self, address: usize) -> usize {
        let offset = address.wrapping_sub(self.base().addr().get());
        assert!(offset.is_multiple_of(4), "{address:#x} is unaligned");
        assert!(offset / 4 < self.words(), "{address:#x} is out of range");
        offset / 4
    }

    /// Whether every store has reached the RAM.
    #[cfg_attr(miri, allow(dead_code))]
    pub fn is_clean(&self) -> bool {
        !(0..self.stored.len()).any(|line| self.is_dirty(line))
    }

    fn lines(&self, at: usize, words: usize) -> Range<usize> {
        if words == 0 { 0..0 } else { at / self.line..(at + words).div_ceil(self.line) }
    }

    fn words_of(&self, line: usize) -> Range<usize> {
        line * self.line..(line + 1) * self.line
    }

    fn is_dirty(&self, line: usize) -> bool {
        self.stored[line].get()
            || self.cache[self.words_of(line)] != self.fetched[self.words_of(line)]
    }

    fn write_back(&self, line: usize) {
        if self.is_dirty(line) {
            self.words_of(line).for_each(|at| self.ram[at].set(self.cache[at].get()));
            self.fetch(line);
        }
    }

    fn fetch(&self, line: usize) {
        for at in self.words_of(line) {
            self.cache[at].set(self.ram[at].get());
            self.fetched[at].set(self.ram[at].get());
        }
        self.stored[line].set(false);
    }

    fn access(&self, at: usize) {
        assert!(self.accesses.replace(self.accesses.get() + 1) < MOST_ACCESSES, "it is spinning");
        let mut rng = self.rng.borrow_mut();
        if rng.u32(..self.calm) == 0 {
            let line = (at / self.line).saturating_add_signed(rng.isize(-2..=2));
            let line = line.min(self.stored.len() - 1);
            self.write_back(line);
            self.fetch(line);
        }
    }
}

impl Memory for Cached {
    fn words(&self) -> usize {
        self.ram.len()
    }

    fn load(&self, at: usize, _: Ordering) -> u32 {
        self.access(at);
        self.cache[at].get()
    }

    fn store(&self, at: usize, value: u32, _: Ordering) {
        self.cache[at].set(value);
        self.stored[at / self.line].set(true);
        self.access(at);
    }

    fn clean(&self, at: usize, words: usize) {
        self.lines(at, words).for_each(|line| self.write_back(line));
    }

    fn invalidate(&self, at: usize, words: usize) {
        self.lines(at, words).for_each(|line| self.fetch(line));
    }
}
