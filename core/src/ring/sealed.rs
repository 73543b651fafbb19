//! Rings in a window, where a stray store must not pass for a message.
//!
//! | Bits of a slot's first word | Hold |
//! |---|---|
//! | 0 to 15 | those of the message's number |
//! | 16 to 31 | the rest of that number, exclusive-or the message's *seal* |
//!
//! A seal's lowest bit says that the message fills the slot, and the others are a checksum. So junk
//! passes one time in 32,768. A short message has only [`SHORT`] words, and the rest are not touched.

use super::{Receiver, Sender};
use crate::memory::Memory;
use crate::package::WORDS;

/// The words of a short message.
pub const SHORT: usize = 8;

/// The bits of a slot's first word that are only its number's.
pub(super) const NUMBER: u32 = 0xffff;
const LONG: u32 = 1 << 16;

/// A message is not as its sender wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spoilt;

#[inline(always)]
fn seal(words: &[u32]) -> u32 {
    // From 1, so that zeros are no message. The product's top bits depend on all of the sum's.
    let sum = words.iter().fold(1, |sum: u32, &word| sum.wrapping_add(word));
    sum.wrapping_mul(0x9e37_79b1) & !(NUMBER | LONG) | if words.len() > SHORT { LONG } else { 0 }
}

impl Sender<WORDS, true> {
    /// Sends a message, unless the ring is full.
    #[must_use]
    #[inline(always)]
    pub fn send(&self, memory: &(impl Memory + ?Sized), message: &[u32; WORDS]) -> bool {
        self.send_with(memory, message, seal)
    }

    /// Sends only the start of a message, unless the ring is full.
    #[must_use]
    #[inline(always)]
    pub fn send_short(&self, memory: &(impl Memory + ?Sized), message: &[u32; WORDS]) -> bool {
        self.send_with(memory, &message[..SHORT], seal)
    }
}

impl Receiver<WORDS, true> {
    /// Takes the oldest message, and returns whether there was one. A short one leaves the rest of
    /// `message` as it was.
    #[inline(always)]
    pub fn receive(
        &self,
        memory: &(impl Memory + ?Sized),
        message: &mut [u32; WORDS],
    ) -> Result<bool, Spoilt> {
        let (at, mark) = self.peek(memory);
        if mark & NUMBER != 0 {
            return Ok(false);
        }
        memory.read_into(at, &mut message[..SHORT]);
        let is_whole = mark == seal(&message[..SHORT]) || {
            memory.read_into(at + SHORT, &mut message[SHORT..]);
            mark == seal(message)
        };
        self.free(memory);
        if is_whole { Ok(true) } else { Err(Spoilt) }
    }
}
