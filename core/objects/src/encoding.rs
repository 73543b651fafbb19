//! The body of a message. A near call uses only the slices.
//!
//! ```text
//! | each slice: size, where, then its bytes unless it is lent | postcard values | handles |
//! ```
//!
//! A handle among the values is an index into the table at the end, whose last word is its own
//! offset. The table is written only once each object's owner has registered the receiver's hold.
//! The receiver reads it first, so those holds are released even if the values are never read.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::mem::needs_drop;

use codelet_core::buffer::Plain;
use postcard::ser_flavors::Flavor;
use postcard::{BufferFull, Serializer};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::{FromBytes, IntoBytes};

use crate::bytes::Bytes;
use crate::handle::Proxy;
use crate::link::{Lane, Small};
use crate::message::{Address, Body, Extra, Head, Message};
use crate::{CallError, Directory, Epoch, Fault, Loan, sys};

/// What a method takes and returns by value. `#[codelet::value]` makes a type one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel in a call",
    note = "mark your own types with `#[codelet::value]`"
)]
pub trait Value: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Value for T {}

/// The handles of one message, and the universe that they belong to.
#[derive(Default)]
pub struct Baggage {
    pub directory: Option<Directory>,
    pub handles: Vec<Arc<Proxy>>,
}

/// Runs serde's code with `baggage` within reach of the handles that it meets.
fn carrying<R>(baggage: Baggage, code: impl FnOnce() -> R) -> (R, Vec<Arc<Proxy>>) {
    struct Restore(Option<Baggage>);
    impl Drop for Restore {
        fn drop(&mut self) {
            sys::with_local(|local| local.baggage.replace(self.0.take()));
        }
    }
    let _outer = Restore(sys::with_local(|local| local.baggage.replace(Some(baggage))).flatten());
    let outcome = code();
    let baggage = sys::with_local(|local| local.baggage.take()).flatten();
    (outcome, baggage.map(|baggage| baggage.handles).unwrap_or_default())
}

/// Calls `access` with the baggage, if a message is being encoded or decoded.
pub fn with_baggage<R>(access: impl FnOnce(&mut Baggage) -> Option<R>) -> Option<R> {
    let mut baggage = sys::with_local(|local| local.baggage.take())??;
    let outcome = access(&mut baggage);
    sys::with_local(|local| local.baggage.set(Some(baggage)));
    outcome
}

/// Appends a slice, or only its place if `lend` gives one, which is never 0.
pub fn put_slice(
    extra: &mut Extra,
    slice: Loan<'_>,
    lend: impl FnOnce(&Extra, &[u8]) -> Option<u32>,
) -> Result<(), CallError> {
    let lent = slice.block.and_then(|block| Some((block, lend(extra, slice.bytes)?)));
    let (size, place) = (slice.bytes.len(), lent.map_or(0, |(_, place)| place));
    extra.bytes.extend([size as u32, place].as_bytes())?;
    match lent {
        Some((block, _)) => extra.loans.push(block.clone()),
        None => {
            let (bytes, padding) = extra.bytes.grow(size.next_multiple_of(8))?.split_at_mut(size);
            bytes.copy_from_slice(slice.bytes);
            padding.fill(0);
        }
    }
    Ok(())
}

struct Append<'a> {
    bytes: &'a mut Bytes,
    refusal: &'a mut Option<CallError>,
}

impl Flavor for Append<'_> {
    type Output = ();
    type PushError = BufferFull;
    type FinalizeError = Infallible;

    #[inline(never)]
    fn try_extend(&mut self, data: &[u8]) -> Result<(), BufferFull> {
        self.bytes.extend(data).map_err(|error| {
            *self.refusal = Some(error);
            BufferFull
        })
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> Result<(), BufferFull> {
        if self.bytes.push_within(byte) { Ok(()) } else { self.try_extend(&[byte]) }
    }

    fn finalize(self) -> Result<(), Infallible> {
        Ok(())
    }
}

fn append(bytes: &mut Bytes, value: &impl Serialize) -> Result<(), CallError> {
    let mut refusal = None;
    let outcome = postcard::serialize_with_flavor(value, Append { bytes, refusal: &mut refusal });
    outcome.map_err(|_| {
        let cause = "a value cannot be encoded: is it another universe's handle?";
        refusal.unwrap_or_else(|| CallError::invalid(cause))
    })
}

/// Writes whole words. A call of `memcpy` costs more than the few bytes that a number has, and a
/// CPU that reads bytes back as a word first waits for all its earlier stores.
struct Wordwise<'a> {
    room: &'a mut [u32],
    used: usize,
    /// The word that the last byte went into.
    last: u32,
}

impl Flavor for Wordwise<'_> {
    /// The bytes that it has written.
    type Output = usize;
    type PushError = BufferFull;
    type FinalizeError = Infallible;

    #[inline(always)]
    fn try_extend(&mut self, data: &[u8]) -> Result<(), BufferFull> {
        data.iter().try_for_each(|&byte| self.try_push(byte))
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> Result<(), BufferFull> {
        let (word, shift) = (self.used / 4, self.used % 4 * 8);
        self.last = self.last & ((1 << shift) - 1) | u32::from(byte) << shift;
        *self.room.get_mut(word).ok_or(BufferFull)? = self.last.to_le();
        self.used += 1;
        Ok(())
    }

    #[inline(always)]
    fn finalize(self) -> Result<usize, Infallible> {
        Ok(self.used)
    }
}

/// Encodes a value that fits in one slot and holds no handle, and returns whether it did.
#[inline(always)]
pub fn encode_small<T: Serialize>(value: &T, small: &mut Small) -> bool {
    // A type that holds a handle or a plane needs dropping.
    !needs_drop::<T>()
        && small.fill(
            #[inline(always)]
            |room| {
                let mut serializer = Serializer::from_flavor(Wordwise { room, used: 0, last: 0 });
                value.serialize(&mut serializer).ok().and_then(|()| serializer.finalize().ok())
            },
        )
}

/// Encodes `value` after the slices in `extra`, and returns the handles in it.
#[inline]
pub fn encode<T: Serialize>(
    value: &T,
    extra: Option<Box<Extra>>,
    directory: impl Fn() -> Option<Directory>,
) -> Result<(Body, Vec<Arc<Proxy>>), CallError> {
    let mut small = Small::default();
    if extra.is_none() && encode_small(value, &mut small) {
        return Ok((small.to_body(), Vec::new()));
    }
    let mut extra = extra.unwrap_or_default();
    let baggage = Baggage { directory: directory(), handles: Vec::new() };
    let (outcome, handles) = carrying(baggage, || append(&mut extra.bytes, value));
    outcome.map(|()| (Body::Large(extra), handles))
}

/// Encodes an error, in memory that is kept in reserve for this.
pub fn encode_error(error: &CallError) -> Body {
    let bytes = postcard::to_vec(error).expect("an error can be encoded");
    Body::Large(Box::new(Extra { bytes: Bytes::copy_of(&bytes), ..Extra::default() }))
}

type Table = Vec<(u16, Epoch, Result<Address, CallError>)>;

/// Ends a message with the table of its handles, all of which are resolved.
pub fn seal(message: &mut Message, handles: &[Arc<Proxy>]) -> Result<(), CallError> {
    let bytes = &mut message.body.extra().expect("a message with handles is large").bytes;
    let offset = bytes.as_slice().len() as u32;
    let table: Table =
        handles.iter().map(|proxy| (proxy.plane(), proxy.epoch, proxy.resolved())).collect();
    append(bytes, &table)?;
    bytes.extend(offset.as_bytes())?;
    message.head.code |= Head::HANDLES;
    Ok(())
}

/// Splits a far message into its bytes and its handles, which are now this address space's.
pub fn open(
    message: &Message,
    directory: Option<Directory>,
) -> Result<(&[u8], Baggage), CallError> {
    let bytes = message.body.bytes();
    let (bytes, handles) = match &message.body {
        Body::Failed(fault) => return Err(fault.error.clone()),
        _ if message.head.has(Head::FAILED) => {
            return Err(postcard::from_bytes(bytes).unwrap_or_else(|_| CallError::malformed()));
        }
        _ if message.head.has(Head::HANDLES) => {
            let directory = directory.as_ref().ok_or(CallError::Closed)?;
            open_table(bytes, directory).ok_or_else(CallError::malformed)?
        }
        _ => (bytes, Vec::new()),
    };
    if let (Body::Large(extra), Some(directory)) = (&message.body, &directory)
        && let Some(source) = &extra.source
    {
        handles.iter().for_each(|proxy: &Arc<Proxy>| proxy.accept(source.life, directory));
    }
    Ok((bytes, Baggage { directory, handles }))
}

fn open_table<'a>(bytes: &'a [u8], directory: &Directory) -> Option<(&'a [u8], Vec<Arc<Proxy>>)> {
    let (rest, offset) = u32::read_from_suffix(bytes).ok()?;
    let (bytes, table) = rest.split_at_checked(offset as usize)?;
    let adopt =
        |(plane, epoch, address)| Some(Proxy::adopt(directory.route(plane)?, epoch, address));
    let table: Table = postcard::from_bytes(table).ok()?;
    Some((bytes, table.into_iter().map(adopt).collect::<Option<_>>()?))
}

/// Decodes values. Only a type that needs dropping can have a use for `baggage`.
#[inline(always)]
pub fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    baggage: Option<&mut Baggage>,
) -> Result<T, Fault> {
    let decode = || codelet_core::kernel::decode(bytes).map_err(|_| CallError::malformed().into());
    if !needs_drop::<T>() {
        return decode();
    }
    admit_decoded::<T>(bytes.len())?;
    carrying(baggage.map(core::mem::take).unwrap_or_default(), decode).0
}

/// Most values take about as much heap as they did encoded, and a refusal beforehand leaks nothing.
#[inline(always)]
pub fn admit_decoded<T>(encoded: usize) -> Result<(), CallError> {
    if needs_drop::<T>() { sys::admit(encoded.saturating_mul(2)) } else { Ok(()) }
}

#[derive(Clone, Copy)]
enum Lender<'a> {
    Near(Option<&'a Extra>),
    Far(&'a dyn Lane),
}

/// A call's slices, in order.
#[derive(Clone, Copy)]
pub struct Slices<'a> {
    pub(crate) rest: &'a [u8],
    lender: Lender<'a>,
}

impl<'a> Slices<'a> {
    #[inline]
    pub(crate) fn near(extra: Option<&'a Extra>) -> Self {
        Self {
            rest: extra.map_or(&[], |extra| extra.bytes.as_slice()),
            lender: Lender::Near(extra),
        }
    }

    #[inline]
    pub(crate) fn far(bytes: &'a [u8], lane: &'a dyn Lane) -> Self {
        Self { rest: bytes, lender: Lender::Far(lane) }
    }

    /// The next slice.
    pub fn items<T: Plain>(&mut self) -> Result<&'a [T], CallError> {
        let items = self.bytes().and_then(|bytes| <[T]>::ref_from_bytes(bytes).ok());
        items.ok_or_else(CallError::malformed)
    }

    /// The next slice, as text.
    pub fn text(&mut self) -> Result<&'a str, CallError> {
        str::from_utf8(self.items()?).map_err(|_| CallError::malformed())
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let ([size, place], rest) = <[u32; 2]>::read_from_prefix(self.rest).ok()?;
        let size = size as usize;
        self.rest = rest;
        match (place, self.lender) {
            (0, _) => {
                self.rest = rest.get(size.checked_next_multiple_of(8)?..)?;
                rest.get(..size)
            }
            (_, Lender::Near(extra)) => Some(extra?.loans.get(place as usize - 1)?.bytes()),
            (_, Lender::Far(lane)) => lane.borrow(place, size),
        }
    }
}
