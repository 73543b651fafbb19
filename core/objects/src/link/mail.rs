//! Lanes through a window.
//!
//! An end that is not polling must be told of each move. One inside has a doorbell. One outside is
//! *knocked* for: a count in the channel goes up, and the host's service thread passes that on.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, Range};
use core::ptr::NonNull;

use codelet_core::mailbox::{Bells, Doorbell};
use codelet_core::memory::{Memory, words_for};
use codelet_core::package::{Endpoint, WORDS};
use codelet_core::ring::{Receiver, Sender};

use super::small::Trimmed;
use super::{Channel, Charter, Lane, Reach, Slot, Small};
use crate::owner::Client;
use crate::sys::{
    self,
    sync::{AtomicU32, Ordering, fence},
};

const POLLING: usize = 0;
const KNOCKS: usize = 1;

/// A window whose bytes can be used where they lie.
///
/// # Safety
/// If there is a `base`, all the memory's words can be read through it.
pub unsafe trait Mapped: Memory + Sync {
    /// Its first word.
    fn base(&self) -> Option<NonNull<u32>>;
}

// SAFETY: an atomic is laid out as its integer, but for loom's.
unsafe impl Mapped for [AtomicU32] {
    fn base(&self) -> Option<NonNull<u32>> {
        (!cfg!(loom)).then(|| NonNull::from(self).cast())
    }
}

/// One address space's access to the channels of a window.
pub struct Switchboard<W, D> {
    /// What the window serves.
    pub charter: Charter,
    /// The window, and its doorbells.
    pub bells: Bells<W, D>,
    /// Sorted by caller, then owner.
    channels: Vec<Channel>,
    losses: usize,
}

impl<W, D> Switchboard<W, D>
where
    W: Deref<Target: Mapped> + Send + Sync + 'static,
    D: Doorbell + Send + Sync + 'static,
{
    /// The channels of a window that has been formatted with `charter`.
    pub fn new(charter: Charter, bells: Bells<W, D>) -> Arc<Self> {
        let (channels, losses) =
            (charter.channels(bells.layout).collect(), charter.losses(bells.layout));
        Arc::new(Self { charter, bells, channels, losses })
    }

    /// The channels that have one end outside.
    pub fn outward_channels(&self) -> impl Iterator<Item = Channel> {
        let (systems, planes) = (&self.charter.inside, self.charter.units());
        let is_outward = move |channel: &Channel| {
            systems.contains(&channel.caller) != planes.contains(&channel.owner)
        };
        self.channels.iter().copied().filter(is_outward)
    }

    /// Opens one end of a channel, once.
    ///
    /// # Panics
    /// If the window has no such channel.
    pub fn lane(self: &Arc<Self>, caller: u16, owner: u16, is_caller: bool) -> Box<dyn Lane> {
        let key = |channel: &Channel| (channel.caller, channel.owner);
        let found = self.channels.binary_search_by_key(&(caller, owner), key);
        let channel = self.channels[found.expect("the window has the channel")];
        let ((own, outbox), (other, inbox)) = (channel.end(is_caller), channel.end(!is_caller));
        let (planes, units) = (self.charter.roster.planes_of(caller), self.charter.units());
        let peers = if is_caller { owner..owner + 1 } else { planes };
        let peers = units
            .contains(&peers.start)
            .then(|| peers.start - units.start..peers.end - units.start);
        let memory = &*self.bells.memory;
        let (outbox, inbox) = (outbox.sender(memory), inbox.receiver(memory));
        // Only the host lends.
        let may_borrow = caller == 0 && !is_caller;
        Box::new(MailLane { board: self.clone(), own, other, outbox, inbox, peers, may_borrow })
    }

    /// How often the end of a channel that is inside has knocked for the other.
    pub fn knocks(&self, channel: Channel) -> u32 {
        let is_caller = self.charter.inside.contains(&channel.caller);
        self.bells.memory.observe(channel.end(is_caller).0 + KNOCKS)
    }

    /// Wakes a plane inside.
    pub fn wake(&self, plane: u16) {
        self.bells.wake(Endpoint::unit(usize::from(plane - self.charter.units().start)));
    }

    /// Tells the systems inside that one has ended. Only the host calls this, one call at a time.
    pub fn announce_loss(&self, system: u16) {
        let memory = &*self.bells.memory;
        memory.publish(self.losses + 1 + usize::from(system), 1);
        memory.publish(self.losses, memory.load(self.losses, Ordering::Relaxed).wrapping_add(1));
        self.charter.units().for_each(|plane| self.wake(plane));
    }

    /// A number that changes with each loss.
    #[inline]
    pub fn losses(&self) -> u32 {
        self.bells.memory.observe(self.losses)
    }

    /// Whether a system has ended.
    pub fn is_lost(&self, system: u16) -> bool {
        self.bells.memory.observe(self.losses + 1 + usize::from(system)) != 0
    }
}

struct MailLane<W, D> {
    board: Arc<Switchboard<W, D>>,
    /// The lines of this end and of the other.
    own: usize,
    other: usize,
    outbox: Sender<WORDS>,
    inbox: Receiver<WORDS>,
    /// The units at the other end, unless that is outside.
    peers: Option<Range<u16>>,
    may_borrow: bool,
}

impl<W: Deref<Target: Mapped>, D: Doorbell> MailLane<W, D> {
    #[inline]
    fn memory(&self) -> &W::Target {
        &self.board.bells.memory
    }

    #[inline(always)]
    fn send_through(&self, view: &(impl Memory + ?Sized), slot: &Slot, is_streaming: bool) -> bool {
        if is_streaming {
            self.outbox.prepare(view);
        }
        self.outbox.send(view, *slot).is_ok()
    }

    #[inline(never)]
    fn ring(&self) {
        let Some(peers) = self.peers.clone() else {
            let knocks = self.memory().load(self.own + KNOCKS, Ordering::Relaxed);
            self.memory().publish(self.own + KNOCKS, knocks.wrapping_add(1));
            return self.board.bells.wake(Endpoint::HOST);
        };
        peers.for_each(|unit| self.board.bells.wake(Endpoint::unit(unit.into())));
    }
}

impl<W, D> Lane for MailLane<W, D>
where
    W: Deref<Target: Mapped> + Send + Sync + 'static,
    D: Doorbell + Send + Sync + 'static,
{
    #[inline(always)]
    fn send(&self, slot: &Slot, is_streaming: bool) -> bool {
        self.send_through(self.memory(), slot, is_streaming)
    }

    #[inline(always)]
    fn post(&self, small: &Small, is_streaming: bool) -> bool {
        let is_sent = self.send_through(&Trimmed(self.memory()), &small.slot, is_streaming);
        if is_sent {
            self.notify();
        }
        is_sent
    }

    #[inline(always)]
    fn fetch(&self, small: &mut Small) -> bool {
        self.inbox.receive_into(&Trimmed(self.memory()), &mut small.slot)
    }

    fn has_room(&self) -> bool {
        self.outbox.has_room(self.memory())
    }

    fn receive(&self, slot: &mut Slot) -> bool {
        self.inbox.receive_into(self.memory(), slot)
    }

    #[inline(always)]
    fn has_mail(&self) -> bool {
        self.inbox.has_message(self.memory())
    }

    #[inline(always)]
    fn notify(&self) {
        // Pairs with `set_polling`, as the two fences of `codelet_core::sleep` do.
        if self.board.charter.has_barrier {
            sys::light_fence()
        } else {
            fence(Ordering::SeqCst)
        }
        self.memory().invalidate(self.other + POLLING, 1);
        if self.memory().load(self.other + POLLING, Ordering::Relaxed) == 0 {
            self.ring();
        }
    }

    fn set_polling(&self, is_polling: bool) {
        self.memory().publish(self.own + POLLING, is_polling.into());
        match is_polling {
            false if self.board.charter.has_barrier => sys::heavy_fence(true),
            false => fence(Ordering::SeqCst),
            true => {}
        }
    }

    fn reach(&self) -> Reach {
        let board = self.board.clone();
        Box::new(move |bytes| {
            let memory = &*board.bells.memory;
            let at = bytes.as_ptr().addr().checked_sub(memory.base()?.addr().get())? / 4;
            let words = words_for(bytes.len());
            (at + words <= memory.words()).then(|| {
                memory.clean(at, words);
                at as u32
            })
        })
    }

    fn borrow(&self, place: u32, size: usize) -> Option<&[u8]> {
        let (memory, at, words) = (self.memory(), place as usize, words_for(size));
        let is_inside =
            at >= self.board.bells.layout.jobs() && words <= memory.words().checked_sub(at)?;
        let base = memory.base().filter(|_| is_inside && self.may_borrow)?;
        memory.invalidate(at, words);
        // SAFETY: the bytes lie within the window, which this lane keeps. The host is trusted to
        // leave what it lends alone.
        Some(unsafe { core::slice::from_raw_parts(base.add(at).cast().as_ptr(), size) })
    }

    fn into_client(self: Box<Self>) -> Box<dyn Client> {
        crate::owner::client_on(self)
    }
}
