//! The queue between one sender and one receiver: fixed capacity, wait-free, loads and stores only.
//!
//! ```text
//! | received, alone in its line | number, message | number, message | ...
//! ```
//!
//! A slot opens with the number of the message in it, so flag and message share a cache line and
//! arrive together. The sender reads `received` only when the ring looks full. Each side keeps its
//! own count privately, so nothing that the other side writes can steer it out of bounds.

mod sealed;

use core::cell::Cell;

pub use sealed::{SHORT, Spoilt};

use crate::memory::{LINE, Memory};

/// How many slots ahead a streaming end asks for its cache lines.
const AHEAD: u32 = 8;

/// Where a ring of `N`-word messages lies in a [`Memory`]. One that is `SEALED` has a checksum in each
/// slot's first word.
#[derive(Clone, Copy, Debug)]
pub struct Ring<const N: usize, const SEALED: bool = false> {
    at: usize,
    slots: u32,
}

impl<const N: usize, const SEALED: bool> Ring<N, SEALED> {
    const SLOT: usize = (N + 1).next_power_of_two();
    /// The bits of a slot's first word that tell its messages apart.
    const NUMBER: u32 = if SEALED { sealed::NUMBER } else { u32::MAX };

    /// A ring that starts at word `at`.
    ///
    /// # Panics
    /// If `slots` is not a power of two, or is too many to number.
    pub const fn new(at: usize, slots: u32) -> Self {
        assert!(slots.is_power_of_two(), "a ring's capacity is a power of two");
        assert!(!SEALED || slots < Self::NUMBER, "a ring has more slots than numbers");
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
    pub fn sender(self, memory: &(impl Memory + ?Sized)) -> Sender<N, SEALED> {
        let count = memory.observe(self.at);
        Sender { ring: self, sent: Cell::new(count), received: Cell::new(count) }
    }

    /// Opens the receiving end, once.
    pub fn receiver(self, memory: &(impl Memory + ?Sized)) -> Receiver<N, SEALED> {
        Receiver { ring: self, received: Cell::new(memory.observe(self.at)) }
    }

    /// Whether a message waits. Anyone may ask; the answer can be out of date.
    #[inline(always)]
    pub fn has_message(self, memory: &(impl Memory + ?Sized)) -> bool {
        let next = memory.observe(self.at).wrapping_add(1);
        (memory.observe(self.slot(next)) ^ next) & Self::NUMBER == 0
    }

    /// Whether its count and its next slot agree, as they do unless something else has written them.
    /// Anyone may ask.
    pub fn is_intact(self, memory: &(impl Memory + ?Sized)) -> bool {
        let count = memory.observe(self.at);
        let next = count.wrapping_add(1);
        let found = memory.observe(self.slot(next));
        let is_found = |number: u32| (number ^ found) & Self::NUMBER == 0;
        is_found(next)
            || is_found(next.wrapping_sub(self.slots))
            || found == self.no_number(next)
            || memory.observe(self.at) != count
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
pub struct Sender<const N: usize, const SEALED: bool = false> {
    ring: Ring<N, SEALED>,
    sent: Cell<u32>,
    /// The receiver's count when it was last read.
    received: Cell<u32>,
}

impl<const N: usize> Sender<N> {
    /// Sends a message, or gives it back if the ring is full.
    #[inline(always)]
    pub fn send(&self, memory: &(impl Memory + ?Sized), message: [u32; N]) -> Result<(), [u32; N]> {
        if self.send_with(memory, &message, |_| 0) { Ok(()) } else { Err(message) }
    }
}

impl<const N: usize, const SEALED: bool> Sender<N, SEALED> {
    #[inline(always)]
    fn send_with(
        &self,
        memory: &(impl Memory + ?Sized),
        message: &[u32],
        seal: impl FnOnce(&[u32]) -> u32,
    ) -> bool {
        if !self.has_room(memory) {
            return false;
        }
        let number = self.sent.get().wrapping_add(1);
        let slot = self.ring.slot(number);
        // First, while the words are in registers.
        let flag = number ^ seal(message);
        memory.write(slot + 1, message);
        // "Slot is full".
        memory.publish(slot, flag);
        self.sent.set(number);
        true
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
        memory.prepare(self.ring.slot(self.sent.get().wrapping_add(AHEAD)));
    }

    /// Whether a message can be sent.
    #[inline(always)]
    pub fn has_room(&self, memory: &(impl Memory + ?Sized)) -> bool {
        let has_room = || self.sent.get().wrapping_sub(self.received.get()) < self.ring.slots;
        has_room() || {
            // Pairs with "slot is free" below.
            self.received.set(memory.observe(self.ring.at));
            has_room()
        }
    }

    /// Whether the receiver's count, when it was last read, was one that it cannot have had.
    pub fn is_misled(&self) -> bool {
        self.sent.get().wrapping_sub(self.received.get()) > self.ring.slots
    }
}

/// The receiving end of a [`Ring`].
#[derive(Debug)]
pub struct Receiver<const N: usize, const SEALED: bool = false> {
    ring: Ring<N, SEALED>,
    received: Cell<u32>,
}

impl<const N: usize> Receiver<N> {
    /// Takes the oldest message.
    #[inline(always)]
    pub fn receive(&self, memory: &(impl Memory + ?Sized)) -> Option<[u32; N]> {
        let (at, mark) = self.peek(memory);
        (mark == 0).then(|| {
            let message = memory.read(at);
            self.free(memory);
            message
        })
    }
}

impl<const N: usize, const SEALED: bool> Receiver<N, SEALED> {
    /// Where the next message will be, and the bits in which its slot's first word is not its number.
    #[inline(always)]
    fn peek(&self, memory: &(impl Memory + ?Sized)) -> (usize, u32) {
        let number = self.received.get().wrapping_add(1);
        let slot = self.ring.slot(number);
        // Pairs with "slot is full" above.
        (slot + 1, memory.observe(slot) ^ number)
    }

    /// Hints that many more messages have been sent.
    #[inline(always)]
    pub fn expect(&self, memory: &(impl Memory + ?Sized)) {
        memory.expect(self.ring.slot(self.received.get().wrapping_add(AHEAD)));
    }

    /// Gives the sender the slot that has just been read.
    #[inline(always)]
    fn free(&self, memory: &(impl Memory + ?Sized)) {
        let number = self.received.get().wrapping_add(1);
        // "Slot is free".
        memory.publish(self.ring.at, number);
        self.received.set(number);
    }

    /// The other half of [`Sender::restart`]. Nothing may be received until that has been done.
    pub fn restart(&self, memory: &(impl Memory + ?Sized), count: u32) {
        memory.publish(self.ring.at, count);
        self.received.set(count);
    }

    /// Whether a message waits.
    #[inline(always)]
    pub fn has_message(&self, memory: &(impl Memory + ?Sized)) -> bool {
        self.peek(memory).1 & Ring::<N, SEALED>::NUMBER == 0
    }
}
