//! The words that one machine's managers share: a presence for each, then each one's deferred
//! release queues.
//!
//! A few managers have a queue for each pair, so a release takes no lock. Past [`LANES`] senders,
//! some take turns at one queue. So a manager's turn looks at a fixed number of queues, and their
//! memory grows no faster than the managers.

use super::ReleaseQueue;
use crate::memory::{LINE, Memory};
use crate::sleep::Presence;

/// The most release queues that lead to one manager.
pub const LANES: usize = 8;

/// How many other managers a thief looks at before it looks again at its own work.
pub const GLANCE: usize = 16;

/// Where those words lie in a [`Memory`].
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    /// The first word, which should start a cache line.
    pub start: usize,
    managers: usize,
    lanes: usize,
    slots: u32,
}

impl Lines {
    /// For this many managers, from word 0.
    pub fn new(managers: usize) -> Self {
        let slots = (16_384 / managers.next_power_of_two().pow(2)).clamp(64, 1024) as u32;
        Self { start: 0, managers, lanes: managers.saturating_sub(1).min(LANES), slots }
    }

    /// How many words they take.
    pub fn words(&self) -> usize {
        self.managers * (LINE + self.lanes * ReleaseQueue::words(self.slots))
    }

    /// Whether a queue may have several senders, who must then hold a lock to send.
    pub fn are_shared(&self) -> bool {
        self.managers > LANES + 1
    }

    /// Where a manager shows its activity.
    #[inline]
    pub fn presence(&self, manager: usize) -> Presence {
        Presence { at: self.start + manager * LINE }
    }

    /// Which of [`queues`](Self::queues) takes one manager's releases to another.
    #[inline]
    pub fn route(&self, from: usize, to: usize) -> usize {
        to * self.lanes + among_others(from, to) % LANES
    }

    /// The queue with this index.
    #[inline]
    pub fn queue(&self, index: usize) -> ReleaseQueue {
        let offset = self.managers * LINE + index * ReleaseQueue::words(self.slots);
        ReleaseQueue::new(self.start + offset, self.slots)
    }

    /// Every queue.
    pub fn queues(&self) -> impl Iterator<Item = ReleaseQueue> {
        (0..self.managers * self.lanes).map(|index| self.queue(index))
    }

    /// The queues that lead to a manager.
    #[inline]
    pub fn inboxes(&self, to: usize) -> impl Iterator<Item = ReleaseQueue> {
        (0..self.lanes).map(move |lane| self.queue(to * self.lanes + lane))
    }

    /// Whether a manager has arrivals to count. Anyone may ask.
    #[inline]
    pub fn has_mail(&self, memory: &(impl Memory + ?Sized), manager: usize) -> bool {
        self.inboxes(manager).any(|inbox| inbox.has_message(memory))
    }
}

/// A manager's index in a list of all but `other`.
#[inline]
pub fn among_others(manager: usize, other: usize) -> usize {
    manager - usize::from(manager > other)
}
