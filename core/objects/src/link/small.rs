//! The first slot of a message, which is all that most have.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | the container |
//! | 1 | flags and function |
//! | 2, 3 | the object's index and generation |
//! | 4 | the size of the body |
//! | 5 to 14 | its first 40 bytes |

use codelet_core::memory::Memory;
use zerocopy::{IntoBytes, transmute};

use super::Slot;
use crate::message::{Address, Body, Head, SMALL};
use crate::sys::sync::Ordering;

const SIZE: usize = 4;
const BODY: usize = 5;
/// The words that hold a message whose body is a number or two.
const SHORT: usize = 8;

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

/// Memory through which a ring copies a first slot, leaving out the end of a short one.
pub(super) struct Trimmed<'a, M: ?Sized>(pub &'a M);

#[inline(always)]
fn is_long(slot: &[u32]) -> bool {
    slot[SIZE] as usize > (SHORT - BODY) * 4
}

impl<M: Memory + ?Sized> Memory for Trimmed<'_, M> {
    #[inline(always)]
    fn write(&self, at: usize, slot: &[u32]) {
        self.0.write(at, &slot[..SHORT]);
        if is_long(slot) {
            self.0.write(at + SHORT, &slot[SHORT..]);
        }
    }

    #[inline(always)]
    fn read_into(&self, at: usize, slot: &mut [u32]) {
        self.0.read_into(at, &mut slot[..SHORT]);
        if is_long(slot) {
            self.0.read_into(at + SHORT, &mut slot[SHORT..]);
        }
    }

    fn words(&self) -> usize {
        self.0.words()
    }

    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.0.load(at, order)
    }

    fn store(&self, at: usize, value: u32, order: Ordering) {
        self.0.store(at, value, order);
    }

    fn clean(&self, at: usize, words: usize) {
        self.0.clean(at, words);
    }

    fn invalidate(&self, at: usize, words: usize) {
        self.0.invalidate(at, words);
    }

    fn prepare(&self, at: usize) {
        self.0.prepare(at);
    }
}
