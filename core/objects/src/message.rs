//! Calls and replies, near and far.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use crate::bytes::Bytes;
use crate::handle::Source;
use crate::parcel::Parcel;
use crate::{Block, Fault};

/// An object's place at its owner. The generation tells it from others that had that place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub index: u32,
    pub generation: u32,
}

/// What a call and its reply have in common.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head {
    /// The reply slot: which of the caller's containers the result is for.
    pub container: u32,
    /// Flags and, in a far call, an index into the host's function table.
    pub code: u32,
    /// The object that is called or, in a constructor's reply, that was made.
    pub object: Address,
}

impl Head {
    /// The body is a `CallError`.
    pub const FAILED: u32 = 1 << 31;
    /// The body ends with a table of handles.
    pub const HANDLES: u32 = 1 << 30;
    /// Not yet a reply: that waits for its handles, and this frees the call's credit.
    pub const DEFERRED: u32 = 1 << 29;
    /// The reply that follows a `DEFERRED`.
    pub const LATE: u32 = 1 << 28;
    /// Any of these bits says that the caller has several calls in flight, so that more are likely
    /// to follow at once. Together they say how many, in fours.
    pub const STREAMING: u32 = 0xff << 20;
    /// With `FAILED`: the owner had no room for the call, so has not taken over its handles.
    pub const UNREAD: u32 = 1 << 19;
    /// The owner keeps the result, under the number in the object's index, until it has a receipt.
    pub const KEPT: u32 = 1 << 18;
    /// Not a call of a function, but a verdict on the result that is kept under that number.
    pub const RECEIPT: u32 = 1 << 17;
    /// In a reply, with `FAILED`: the call was abandoned, so what it was lent stays borrowed.
    pub const ABANDONED: u32 = 1;
    pub const FUNCTION: u32 = (1 << 17) - 1;

    /// The bits that say that so many calls are in flight.
    #[inline]
    pub fn streaming(in_flight: u32) -> u32 {
        (in_flight / 4).min(0xff) << 20
    }

    /// About how many calls were in flight, or 0 if they were few.
    #[inline]
    pub fn depth(self) -> u32 {
        (self.code & Self::STREAMING) >> 18
    }

    #[inline]
    pub fn has(self, flag: u32) -> bool {
        self.code & flag != 0
    }
}

/// What does not fit in a slot. A route keeps these for reuse.
#[derive(Default)]
pub struct Extra {
    /// Far, the whole body. Near, the slices.
    pub bytes: Bytes,
    /// Near, room for large arguments, and then for a large result.
    pub value: Vec<MaybeUninit<u8>>,
    /// The buffers that are lent until the reply.
    pub loans: Vec<Arc<Block>>,
    /// Where a far message has come from, if it has handles.
    pub source: Option<Arc<Source>>,
}

impl Extra {
    pub fn size(&self) -> usize {
        self.bytes.capacity() + self.value.capacity()
    }
}

/// The bytes of a far message that share a slot with its head.
pub const SMALL: usize = 40;

pub enum Body {
    Near(Parcel),
    Small([u64; SMALL / 8], u8),
    Large(Box<Extra>),
    /// It could not be sent or received.
    Failed(Fault),
}

impl Body {
    pub const EMPTY: Self = Self::Small([0; SMALL / 8], 0);

    /// A far body's bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Small(words, len) => &words.as_bytes()[..usize::from(*len)],
            Self::Large(extra) => extra.bytes.as_slice(),
            Self::Near(_) | Self::Failed(_) => &[],
        }
    }

    #[inline]
    pub fn extra(&mut self) -> Option<&mut Extra> {
        match self {
            Self::Near(parcel) => parcel.extra(),
            Self::Large(extra) => Some(extra),
            Self::Small(..) | Self::Failed(_) => None,
        }
    }
}

pub struct Message {
    pub head: Head,
    pub body: Body,
}

impl Message {
    pub const EMPTY: Self = Self {
        head: Head { container: 0, code: 0, object: Address { index: 0, generation: 0 } },
        body: Body::EMPTY,
    };

    pub fn failure(fault: impl Into<Fault>) -> Self {
        Self { head: Head::default(), body: Body::Failed(fault.into()) }
    }

    /// Whether it can be dropped unread, with no code of a user's to run and nothing to say.
    #[inline]
    pub fn is_inert(&self) -> bool {
        !self.head.has(Head::FAILED | Head::HANDLES)
            && match &self.body {
                Body::Near(parcel) => parcel.is_inert(),
                Body::Small(..) | Body::Large(_) => true,
                Body::Failed(_) => false,
            }
    }
}
