//! Objects with a little state.

use alloc::rc::Rc;
use alloc::string::String;
use core::num::ParseIntError;

use super::Latch;

/// It is not `Send`.
pub struct Counter(Rc<u64>);

#[codelet::object]
impl Counter {
    pub fn new(count: u64) -> Self {
        Self(count.into())
    }

    pub fn sum_of(terms: &[u64], more: u64) -> Counter {
        Self::new(terms.iter().sum::<u64>() + more)
    }

    pub fn parse(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self::new)
    }

    pub fn behind(latch: Latch, count: u64) -> Self {
        latch.pass();
        Self::new(count)
    }

    pub fn exploding() -> Self {
        panic!("it broke")
    }

    pub fn get(&self) -> u64 {
        *self.0
    }

    pub fn add(&mut self, term: u64) -> u64 {
        *Rc::make_mut(&mut self.0) += term;
        *self.0
    }

    /// Counts only if `expected` is the count, so that a call out of turn leaves it behind for good.
    pub fn step(&mut self, expected: u64) {
        self.add((self.get() == expected).into());
    }

    pub fn finish(self, term: u64) -> u64 {
        *self.0 + term
    }
}

/// An object that takes room.
pub struct Crate {
    _room: [u8; 1 << 16],
}

#[codelet::object]
impl Crate {
    pub fn new(_label: String, _number: u32) -> Self {
        Self { _room: [0; _] }
    }

    pub fn hoard(&mut self, bytes: usize) {
        core::hint::black_box(alloc::vec::Vec::<u8>::with_capacity(bytes));
    }
}

/// Tells its life in the log, for tests that watch from outside.
pub struct Crier;

#[codelet::object]
impl Crier {
    pub fn new() -> Self {
        Self
    }

    pub fn cry(&self, number: u32) {
        codelet::info!("call {}", number);
    }

    pub fn hanging() -> Self {
        crate::faults::hang(&mut []);
        Self
    }
}

impl Drop for Crier {
    fn drop(&mut self) {
        codelet::info!("dropped");
    }
}
