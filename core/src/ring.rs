//! The queue between one sender and one receiver: fixed capacity, wait-free, loads and stores only.
//!
//! ```text
//! | received, alone in its line | number, message | number, message | ...
//! ```
//!
//! A slot opens with the number of the message in it, so flag and message share a cache line and
//! arrive together. The sender reads `received` only when the ring looks full. Each side keeps its
//! own count privately, so nothing that the other side writes can steer it out of bounds.

use core::cell::Cell;

use crate::memory::{LINE, Memory};

/// Where a ring of `N`-word messages lies in a [`Memory`].
#[derive(Clone, Copy, Debug)]
pub struct Ring<const N: usize> {
    at: usize,
    slots: u32,
}

impl<const N: usize> Ring<N> {
    const SLOT: usize = (N + 1).next_power_of_two();

    /// A ring that starts at word `at`.
    ///
    /// # Panics
    /// If `slots` is not a power of two.
    pub const fn new(at: usize, slots: u32) -> Self {
        assert!(slots.is_power_of_two(), "a ring's capacity is a power of two");
        Self { at, slots }
    }

    /// The words that a ring of this capacity takes.
    pub const fn words(slots: u32) -> usize {
        LINE + (slots as usize * Self::SLOT).next_multiple_of(LINE)
    }

    /// Empties the ring, whatever the memory held, as if `count` messages had passed through it.
    /// Zeroed memory is an empty ring already. Neither end may be open.
    pub fn format(self, memory: &(impl Memory + ?Sized), count: u32) {
        for age in 0..self.slots {
            let number = count.wrapping_sub(age);
            memory.publish(self.slot(number), number);
        }
        memory.publish(self.at, count);
    }

    /// Opens the sending end, once, before the first message.
    pub fn sender(self, memory: &(impl Memory + ?Sized)) -> Sender<N> {
        let count = memory.observe(self.at);
        Sender { ring: self, sent: Cell::new(count), received: Cell::new(count) }
    }

    /// Opens the receiving end, once.
    pub fn receiver(self, memory: &(impl Memory + ?Sized)) -> Receiver<N> {
        Receiver { ring: self, received: Cell::new(memory.observe(self.at)) }
    }

    /// Whether a message waits. Anyone may ask; the answer can be out of date.
    #[inline(always)]
    pub fn has_message(self, memory: &(impl Memory + ?Sized)) -> bool {
        let next = memory.observe(self.at).wrapping_add(1);
        memory.observe(self.slot(next)) == next
    }

    /// Whether its count and its next slot agree, as they do unless something else has written them.
    /// Anyone may ask.
    pub fn is_intact(self, memory: &(impl Memory + ?Sized)) -> bool {
        let count = memory.observe(self.at);
        let next = count.wrapping_add(1);
        let numbers = [next, next.wrapping_sub(self.slots), self.no_number(next)];
        numbers.contains(&memory.observe(self.slot(next))) || memory.observe(self.at) != count
    }

    /// For the slot of this message: a number that belongs in another, if there is another.
    fn no_number(self, number: u32) -> u32 {
        (number & (self.slots - 1)) + 1
    }

    #[inline(always)]
    fn slot(self, number: u32) -> usize {
        self.at + LINE + (number & (self.slots - 1)) as usize * Self::SLOT
    }
}

/// The sending end of a [`Ring`].
#[derive(Debug)]
pub struct Sender<const N: usize> {
    ring: Ring<N>,
    sent: Cell<u32>,
    /// The receiver's count when it was last read.
    received: Cell<u32>,
}

impl<const N: usize> Sender<N> {
    /// Sends a message, or gives it back if the ring is full.
    #[inline(always)]
    pub fn send(&self, memory: &(impl Memory + ?Sized), message: [u32; N]) -> Result<(), [u32; N]> {
        if !self.has_room(memory) {
            return Err(message);
        }
        let number = self.sent.get().wrapping_add(1);
        let slot = self.ring.slot(number);
        memory.write(slot + 1, &message);
        // "Slot is full".
        memory.publish(slot, number);
        self.sent.set(number);
        Ok(())
    }

    /// Erases what has been sent, and goes on as if `count` messages had passed. An old receiver
    /// finds no more, whatever its own count. Nothing may be sent until a new one has restarted too.
    pub fn restart(&self, memory: &(impl Memory + ?Sized), count: u32) {
        for number in 0..self.ring.slots {
            memory.publish(self.ring.slot(number), self.ring.no_number(number));
        }
        self.sent.set(count);
        self.received.set(count);
    }

    /// Hints that many more messages will be sent soon.
    #[inline(always)]
    pub fn prepare(&self, memory: &(impl Memory + ?Sized)) {
        const AHEAD: u32 = 8;
        memory.prepare(self.ring.slot(self.sent.get().wrapping_add(AHEAD)));
    }

    /// Whether [`send`](Self::send) would succeed.
    #[inline(always)]
    pub fn has_room(&self, memory: &(impl Memory + ?Sized)) -> bool {
        let has_room = || self.sent.get().wrapping_sub(self.received.get()) < self.ring.slots;
        has_room() || {
            // Pairs with "slot is free" below.
            self.received.set(memory.observe(self.ring.at));
            has_room()
        }
    }
}

/// The receiving end of a [`Ring`].
#[derive(Debug)]
pub struct Receiver<const N: usize> {
    ring: Ring<N>,
    received: Cell<u32>,
}

impl<const N: usize> Receiver<N> {
    /// Takes the oldest message.
    #[inline(always)]
    pub fn receive(&self, memory: &(impl Memory + ?Sized)) -> Option<[u32; N]> {
        let mut message = [0; N];
        self.receive_into(memory, &mut message).then_some(message)
    }

    /// Like [`receive`](Self::receive), with no second copy. Returns whether there was a message.
    #[inline(always)]
    pub fn receive_into(&self, memory: &(impl Memory + ?Sized), message: &mut [u32; N]) -> bool {
        if !self.has_message(memory) {
            return false;
        }
        let number = self.received.get().wrapping_add(1);
        memory.read_into(self.ring.slot(number) + 1, message);
        // "Slot is free".
        memory.publish(self.ring.at, number);
        self.received.set(number);
        true
    }

    /// The other half of [`Sender::restart`]. Nothing may be received until that has been done.
    pub fn restart(&self, memory: &(impl Memory + ?Sized), count: u32) {
        memory.publish(self.ring.at, count);
        self.received.set(count);
    }

    /// Whether [`receive`](Self::receive) would return a message.
    #[inline(always)]
    pub fn has_message(&self, memory: &(impl Memory + ?Sized)) -> bool {
        let number = self.received.get().wrapping_add(1);
        // Pairs with "slot is full" above.
        memory.observe(self.ring.slot(number)) == number
    }
}
