//! Streaming blocks from an object that cannot wait, such as a sensor, to an iterator on the host.
//!
//! ```text
//!   object ─ Outlet ─ calls in flight ─► Sink, on the host ─ queue ─► Blocks
//! ```
//!
//! A block that finds either full is counted, and the count travels with the next that fits.

#[cfg(not(target_os = "none"))]
mod blocks;

use alloc::collections::VecDeque;
use core::marker::PhantomData;

#[cfg(not(target_os = "none"))]
use blocks::Queue;
#[cfg(not(target_os = "none"))]
pub use blocks::{Block, Blocks};
use codelet_objects::postcard_schema::{Schema, schema::NamedType};
use codelet_objects::serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use zerocopy::IntoBytes;

use crate::{Pending, Plain};

/// An object's end of a stream. It is a method's argument, from [`Blocks::open`].
#[derive(Serialize, Deserialize)]
#[serde(crate = "codelet_objects::serde", bound = "")]
pub struct Outlet<T> {
    sink: SinkHandle,
    depth: u32,
    #[serde(skip)]
    in_flight: VecDeque<Pending<bool>>,
    /// The blocks that have been lost since the last that was sent.
    #[serde(skip)]
    lost: u64,
    #[serde(skip)]
    is_closed: bool,
    #[serde(skip)]
    items: PhantomData<fn(T)>,
}

impl<T: Schema> Schema for Outlet<T> {
    const SCHEMA: &'static NamedType = <(u32, u32, [T; 1])>::SCHEMA;
}

impl<T: Plain> Outlet<T> {
    /// Sends a block without waiting. If too many are on their way, counts it as lost instead.
    pub fn send(&mut self, items: &[T]) {
        while let Some(outcome) = self.in_flight.front_mut().and_then(Pending::try_take) {
            self.in_flight.pop_front();
            // The host sees a stream that ends unfinished, so a failed call is not silent either.
            self.is_closed |= outcome != Ok(true);
        }
        if self.is_closed || self.in_flight.len() >= self.depth as usize {
            return self.skip(1);
        }
        self.in_flight.push_back(self.sink.put(core::mem::take(&mut self.lost), items.as_bytes()));
    }

    /// Counts blocks that were lost before they got here.
    pub fn skip(&mut self, blocks: u64) {
        self.lost = self.lost.saturating_add(blocks);
    }

    /// Whether a send has found that the host no longer listens.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Ends the stream. If the outlet is dropped instead, the iterator ends with an error.
    pub fn finish(self) {
        if !self.is_closed {
            self.sink.finish(self.lost);
        }
    }
}

/// The host's object behind each stream. An image that streams lists it in `image!`.
pub struct Sink(Queue);

/// A sink lives only on the host.
#[cfg(target_os = "none")]
#[doc(hidden)]
pub enum Queue {}

#[cfg(target_os = "none")]
impl Queue {
    fn put(&mut self, _: u64, _: &[u8]) -> bool {
        match *self {}
    }

    fn finish(self, _: u64) {}
}

#[crate::object]
#[doc(hidden)]
impl Sink {
    pub fn new(queue: Queue) -> Self {
        Self(queue)
    }

    /// Returns whether the iterator is still there.
    pub fn put(&mut self, lost: u64, bytes: &[u8]) -> bool {
        self.0.put(lost, bytes)
    }

    pub fn finish(self, lost: u64) {
        self.0.finish(lost);
    }
}

// A near call moves its arguments, so none of these is used.

const NEAR: &str = "a stream's sink lives on the host";

impl Schema for Queue {
    const SCHEMA: &'static NamedType = <()>::SCHEMA;
}

impl Serialize for Queue {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(ser::Error::custom(NEAR))
    }
}

impl<'de> Deserialize<'de> for Queue {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom(NEAR))
    }
}
