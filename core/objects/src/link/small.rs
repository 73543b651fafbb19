//! The first slot of a message, which is all that most have.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | the container |
//! | 1 | flags and function |
//! | 2, 3 | the object's index and generation |
//! | 4 | the size of the body |
//! | 5 to 14 | its first 40 bytes |

use codelet_core::ring::SHORT;
use zerocopy::{IntoBytes, transmute};

use super::Slot;
use crate::message::{Address, Body, Head, SMALL};

const SIZE: usize = 4;
const BODY: usize = 5;

/// A message's first slot, laid out so that the body is aligned for any slice in it.
#[doc(hidden)]
#[derive(Default)]
#[repr(C, align(8))]
pub struct Small {
    _offset: u32,
    pub slot: Slot,
}

impl Small {
    #[inline(always)]
    pub fn head(&self) -> Head {
        let [container, code, index, generation, ..] = self.slot;
        Head { container, code, object: Address { index, generation } }
    }

    /// The same, when it has only just been stored. A CPU that reads two words back as one first
    /// waits for all its earlier stores.
    #[inline(always)]
    pub fn fresh_head(&self) -> Head {
        let Head { container, code, object: Address { index, generation } } = self.head();
        let generation = core::hint::black_box(generation);
        Head { container, code, object: Address { index, generation } }
    }

    #[inline(always)]
    pub(super) fn set_head(&mut self, Head { container, code, object }: Head) {
        [self.slot[0], self.slot[1], self.slot[2], self.slot[3]] =
            [container, code, object.index, object.generation];
    }

    /// The size of the whole body.
    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.slot[SIZE] as usize
    }

    /// Whether its body is only a number or two, so that a ring need not copy the rest.
    #[inline(always)]
    pub(super) fn is_short(&self) -> bool {
        self.size() <= (SHORT - BODY) * 4
    }

    /// As much of the body as is here.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.slot[BODY..].as_bytes()[..self.size().min(SMALL)]
    }

    #[inline(always)]
    pub fn words(&self) -> [u64; SMALL / 8] {
        let [_, _, _, _, _, body @ ..] = self.slot;
        transmute!(body)
    }

    /// Has `write` fill the room for the body, and give the whole body's size. Returns whether it did.
    #[inline(always)]
    pub fn fill(&mut self, write: impl FnOnce(&mut [u32]) -> Option<usize>) -> bool {
        write(&mut self.slot[BODY..]).map(|size| self.slot[SIZE] = size as u32).is_some()
    }

    /// The body, if it is all here.
    pub fn to_body(&self) -> Body {
        Body::Small(self.words(), self.bytes().len() as u8)
    }
}
