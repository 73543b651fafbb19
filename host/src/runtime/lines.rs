//! The host's memory for the words that seats share, and the sending ends of their release queues.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet_core::manager::ClusterId;
use codelet_core::manager::lines::{self, among_others};
use codelet_core::memory::LINE;
use codelet_core::ring::Sender;
use codelet_core::sleep::Lookout;
use crossbeam_utils::CachePadded;
use spin::Yield;
use spin::mutex::SpinMutex;

pub struct Lines {
    layout: lines::Lines,
    words: Box<[AtomicU32]>,
    /// Every queue's sending end, if there are so many seats that they share those.
    shared: Box<[CachePadded<SpinMutex<Sender<2>, Yield>>]>,
    /// How many threads are asleep or about to be, so that a waker need not look at each.
    sleepers: CachePadded<AtomicU32>,
}

/// One seat's way to each other seat's release queues.
pub struct Outboxes {
    from: usize,
    /// None if they are shared.
    own: Box<[Sender<2>]>,
}

impl Lines {
    pub fn new(seats: usize) -> Self {
        let mut layout = lines::Lines::new(seats);
        let words: Box<[_]> = (0..LINE + layout.words()).map(|_| AtomicU32::new(0)).collect();
        layout.start = words.as_ptr().align_offset(4 * LINE);
        let queues = layout.queues().filter(|_| layout.are_shared());
        let shared = queues.map(|queue| SpinMutex::new(queue.sender(&*words)).into()).collect();
        Self { layout, words, shared, sleepers: Default::default() }
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU32] {
        &self.words
    }

    /// Called once for each seat.
    pub fn outboxes(&self, from: usize, seats: usize) -> Outboxes {
        let others = (0..seats).filter(|&to| to != from && !self.are_shared());
        let own = others.map(|to| self.queue(self.route(from, to)).sender(self.words()));
        Outboxes { from, own: own.collect() }
    }

    /// Logs an arrival at another seat's cluster. Returns `false` if the queue is full.
    #[inline]
    pub fn release(&self, outboxes: &Outboxes, to: usize, id: ClusterId) -> bool {
        match outboxes.own.get(among_others(to, outboxes.from)) {
            Some(own) => id.release(own, self.words()),
            None => self.release_shared(outboxes.from, to, id),
        }
    }

    #[inline(never)]
    fn release_shared(&self, from: usize, to: usize, id: ClusterId) -> bool {
        id.release(&self.shared[self.route(from, to)].lock(), self.words())
    }

    /// Counts a thread as asleep during `sleep`, which starts by announcing that.
    pub fn count_asleep<T>(&self, sleep: impl FnOnce() -> T) -> T {
        // The announcement's fence orders this, as it does the presence.
        self.sleepers.fetch_add(1, Relaxed);
        let outcome = sleep();
        self.sleepers.fetch_sub(1, Relaxed);
        outcome
    }

    /// If not, any thread that goes to sleep later will see the work published before the lookout.
    #[inline]
    pub fn has_sleeper(&self, _: &Lookout<'_, [AtomicU32]>) -> bool {
        self.sleepers.load(Relaxed) > 0
    }
}

impl Deref for Lines {
    type Target = lines::Lines;

    #[inline]
    fn deref(&self) -> &lines::Lines {
        &self.layout
    }
}
