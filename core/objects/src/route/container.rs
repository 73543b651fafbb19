//! Containers: where results land.
//!
//! A caller *locks* one on the owner's behalf, and the owner's reply fills and unlocks it. It goes:
//!
//! 1. `Free` to `Locked`, in [`Containers::lock`];
//! 2. `Locked` to `Filled`, in `State::fill`, or straight to `Free` if it has been abandoned;
//! 3. `Filled` to `Free`, in [`Containers::take`].
//!
//! A small call with nothing special about it uses plain forms of the same states.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::task::Waker;

use super::claim::Decoder;
use super::errand::Errand;
use crate::message::{Body, Head, Message, SMALL};
use crate::parcel::{Inline, Parcel};

#[derive(Default)]
pub struct Locked {
    /// Whether no one will take the result.
    pub is_abandoned: bool,
    /// Whether its failure is not worth a warning.
    pub is_quiet: bool,
    /// Whether the reply must be dealt with as soon as it comes, rather than when next asked for.
    pub is_urgent: bool,
    /// Whether a wait for it has timed out.
    pub is_overdue: bool,
    /// Whether it has been seen to keep something waiting.
    pub has_lingered: bool,
    /// Whether the owner may have it.
    pub is_sent: bool,
    /// The bytes of its arguments that count against the route's limit.
    pub bytes: u32,
    /// Who is to hear of the reply.
    pub waker: Option<Waker>,
    pub errand: Option<Box<Errand>>,
}

#[repr(u64)]
pub enum Container {
    Free,
    Locked(Locked),
    Filled(Message),
    /// `Locked` for a call that has been sent, with nothing else to say of it.
    Plain {
        is_abandoned: bool,
    },
    /// `Filled` with a near result that has nothing to drop.
    Moved(Inline),
    /// `Filled` with a far result of this many bytes, and no handles.
    Encoded([u64; SMALL / 8], usize),
}

impl Container {
    #[inline(always)]
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Locked(_) | Self::Plain { .. })
    }
}

#[derive(Default)]
pub struct Containers {
    all: Vec<Container>,
    decoders: Vec<Decoder>,
    free: Vec<u32>,
}

impl Containers {
    #[inline(always)]
    pub fn lock(&mut self, locked: impl FnOnce() -> Container, decoder: Decoder) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        self.set(index, locked);
        self.decoders[index as usize] = decoder;
        index
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.all.push(Container::Free);
        self.decoders.push(Decoder::NONE);
        self.all.len() as u32 - 1
    }

    /// Fills a free place.
    #[inline(always)]
    pub fn set(&mut self, index: u32, container: impl FnOnce() -> Container) {
        // Made last, or it is built on the stack and copied.
        let place = &mut self.all[index as usize];
        // There is nothing to drop, and checking for it would cost every call.
        core::mem::forget(core::mem::replace(place, container()));
    }

    /// A container that is locked. The index may be another processor's word.
    #[inline]
    pub fn locked(&mut self, index: u32) -> Option<&mut Locked> {
        let container = self.all.get_mut(index as usize)?;
        if let Container::Plain { is_abandoned } = *container {
            *container =
                Container::Locked(Locked { is_abandoned, is_sent: true, ..Locked::default() });
        }
        match container {
            Container::Locked(locked) => Some(locked),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get(&mut self, index: u32) -> &mut Container {
        &mut self.all[index as usize]
    }

    /// Fills a container if it is `Plain`, and returns whether it was.
    #[inline(always)]
    pub fn fill_plain(&mut self, index: u32, filled: impl FnOnce() -> Container) -> bool {
        match self.all.get(index as usize) {
            Some(Container::Plain { is_abandoned: false }) => self.set(index, filled),
            Some(Container::Plain { is_abandoned: true }) => self.free(index),
            _ => return false,
        }
        true
    }

    /// Empties a container, which stays reserved until it is `set` or freed.
    #[inline]
    pub fn empty(&mut self, index: u32) -> Container {
        core::mem::replace(&mut self.all[index as usize], Container::Free)
    }

    /// Frees a container that holds nothing to drop.
    #[inline(always)]
    pub fn free(&mut self, index: u32) {
        self.set(index, || Container::Free);
        self.free.push(index);
    }

    /// Takes the result, and frees the container, if it has been filled.
    pub fn take(&mut self, index: u32) -> Option<Message> {
        if self.get(index).is_locked() {
            return None;
        }
        let plain = |body| Message { head: Head::default(), body };
        let reply = match self.empty(index) {
            Container::Filled(message) => message,
            Container::Moved(value) => plain(Body::Near(Parcel::holding(value))),
            Container::Encoded(words, size) => plain(Body::Small(words, size as u8)),
            _ => unreachable!("a claim's container is in use"),
        };
        self.free(index);
        Some(reply)
    }

    #[inline(always)]
    pub fn decoder(&self, index: u32) -> Decoder {
        self.decoders[index as usize]
    }

    pub fn indices(&self) -> core::ops::Range<u32> {
        0..self.all.len() as u32
    }

    #[inline]
    pub fn are_all_free(&self) -> bool {
        self.free.len() == self.all.len()
    }
}
