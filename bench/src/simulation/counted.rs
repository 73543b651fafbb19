//! Storage for the real managers and release queues, which counts each use of it.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::atomic::Ordering;

use codelet_core::counter::Counter;
use codelet_core::manager::{
    self, Cluster, FrameId, Ledger, Ledgers, Reach, Ready, ReadyQueue, Terms, UnitState,
};
use codelet_core::memory::Memory;

pub type Manager = manager::Manager<Counted<(Reach, Heap)>, Counted<UnitState>, Account>;

thread_local!(static OPERATIONS: Cell<u64> = const { Cell::new(0) });

pub fn count(operations: u64) {
    OPERATIONS.set(OPERATIONS.get() + operations);
}

/// The operations since the last call.
pub fn take() -> u64 {
    OPERATIONS.take()
}

pub struct Counted<T>(pub Vec<T>);

impl<T> Default for Counted<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Counted<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        count(1);
        &self.0
    }
}

impl<T> DerefMut for Counted<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        count(1);
        &mut self.0
    }
}

impl<T> Extend<T> for Counted<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.0.extend(items);
    }
}

impl Memory for Counted<Cell<u32>> {
    fn words(&self) -> usize {
        self.0.len()
    }

    fn load(&self, at: usize, _: Ordering) -> u32 {
        self[at].get()
    }

    fn store(&self, at: usize, value: u32, _: Ordering) {
        self[at].set(value);
    }
}

/// A push or a pop counts once for each level.
#[derive(Default)]
pub struct Heap(BinaryHeap<Reverse<Ready>>);

impl Heap {
    fn count_levels(&self) {
        count(1 + u64::from(self.0.len().max(1).ilog2()));
    }
}

impl ReadyQueue for Heap {
    fn push(&mut self, ready: Ready) {
        self.count_levels();
        self.0.push(Reverse(ready));
    }

    fn pop(&mut self) -> Option<Ready> {
        self.count_levels();
        self.0.pop().map(|ready| ready.0)
    }

    fn peek(&self) -> Option<Ready> {
        count(1);
        self.0.peek().map(|ready| ready.0)
    }

    fn count(&self) -> usize {
        count(1);
        self.0.len()
    }
}

/// One manager's share of the only frame.
pub struct Account {
    pub clusters: Rc<[Cluster]>,
    pub terms: Rc<[Terms]>,
    pub counters: Vec<Counter>,
}

impl Ledgers for Account {
    fn get(&mut self, _: FrameId) -> Option<Ledger<'_>> {
        count(1);
        let Self { clusters, terms, counters } = self;
        Some(Ledger { clusters, counters, round: 1, terms, depth: 0, priority: 0 })
    }
}
