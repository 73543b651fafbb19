//! The object that the call benchmarks measure.

#![no_std]

use codelet_bench_calls::bulk;

#[derive(Default)]
pub struct Counter {
    total: u64,
}

#[codelet::object]
impl Counter {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, amount: u64) -> u64 {
        self.total += amount;
        self.total
    }

    pub fn sum(&self, words: &[u64]) -> u64 {
        bulk::sum(words)
    }
}

/// It keeps its symbol, by which `bench/budgets` finds it in a trace.
#[codelet::kernel]
#[inline(never)]
pub fn nothing() {
    core::hint::black_box(());
}

codelet::image!(Counter, nothing);
