//! How far calls travel: lanes, and the channels in a window that carry them.

mod bridge;
mod channel;
mod guest;
#[allow(unsafe_code)]
mod mail;
mod small;
mod stream;

use alloc::boxed::Box;

pub use bridge::Bridge;
pub use channel::{Channel, Charter};
use codelet_core::package::WORDS;
pub use guest::Guest;
pub use mail::{Mapped, Switchboard};
pub use small::Small;
pub(crate) use stream::{Received, Stream};

pub use crate::owner::{Client, client_on};

/// What one slot of a ring holds.
pub type Slot = [u32; WORDS];

/// Says where the other end finds some bytes of this address space, if it can. Never at 0.
pub type Reach = Box<dyn Fn(&[u8]) -> Option<u32> + Send + Sync>;

/// One end of a two-way link between an address space and a far plane.
pub trait Lane: Send {
    /// Sends a slot, unless the link is full. `is_streaming` hints that more will follow.
    fn send(&self, slot: &Slot, is_streaming: bool) -> bool;
    /// Sends some whole slots from the start of `bytes` at once, if it has a quicker way to, and
    /// returns their size.
    fn send_run(&self, _bytes: &[u8]) -> usize {
        0
    }
    /// The same for taking slots, of up to `most` bytes.
    fn receive_run(&self, _most: usize, _take: &mut dyn FnMut(&[u8])) -> usize {
        0
    }
    /// Whether `send` would succeed.
    fn has_room(&self) -> bool;
    /// Takes the oldest slot, if there is one.
    fn receive(&self, slot: &mut Slot) -> bool;
    /// Whether `receive` would succeed.
    fn has_mail(&self) -> bool;
    /// Has the other end look at what has been sent and received so far.
    fn notify(&self);
    /// `send` and then `notify`, for a message's first slot. It copies little more than is used.
    fn post(&self, small: &Small, is_streaming: bool) -> bool;
    /// `receive`, for a message's first slot. It need copy little more than is used.
    #[inline]
    fn fetch(&self, small: &mut Small) -> bool {
        self.receive(&mut small.slot)
    }
    /// Says whether this end will look again without being told. It starts as not. After it says
    /// that it will not, it must look once more.
    fn set_polling(&self, is_polling: bool);
    /// Says that the other end has sent what it cannot have meant, so that the link is given up.
    fn complain(&self) {}
    /// What this end can lend: nothing, unless the two share memory.
    fn reach(&self) -> Reach {
        Box::new(|_| None)
    }
    /// Bytes that the other end has lent until their call is answered.
    fn borrow(&self, _place: u32, _size: usize) -> Option<&[u8]> {
        None
    }
    /// Makes this an owner's end, whose loop is compiled for this kind of lane.
    fn into_client(self: Box<Self>) -> Box<dyn Client>;
}
