//! Lanes through a window.
//!
//! An end that is not polling must be told of each move. One inside has a doorbell. One outside is
//! *knocked* for: a count in the channel goes up, and the host's service thread passes that on.
//!
//! When a system is started again, the channel goes on to a new epoch with no one in charge. Each end
//! stops using its old lane, erases what it alone writes, and then shows the new epoch. It neither
//! sends nor receives until the other shows the same, so nothing of an old life reaches a new one.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::{Deref, Range};
use core::ptr::NonNull;

use codelet_core::mailbox::{Bells, Doorbell};
use codelet_core::memory::{Memory, words_for};
use codelet_core::package::{Endpoint, WORDS};
use codelet_core::ring::{Receiver, Sender, Spoilt};

use super::{Channel, Charter, Lane, Reach, Slot, Small};
use crate::Epoch;
use crate::message::Head;
use crate::owner::Client;
use crate::sys::{
    self,
    sync::{AtomicU32, Ordering, fence},
};

const POLLING: usize = 0;
const KNOCKS: usize = 1;
const COMPLAINT: usize = 2;
const EPOCH: usize = 3;
/// The epoch's complement, since junk there would pass for an end that has yet to begin.
const ECHO: usize = 4;
pub(super) const FIRST_LINE: [u32; 5] = [0, 0, 0, 0, !0];

/// What an end that polls shows. Any other value has it told, so junk loses no wake-up.
const IS_POLLING: u32 = 0xa5;

/// Where the rings of a new epoch count from: so near the wrap that every restart tries it.
const FIRST_COUNT: u32 = u32::MAX - 2;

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
    news: usize,
    this: Weak<Self>,
}

impl<W, D> Switchboard<W, D>
where
    W: Deref<Target: Mapped> + Send + Sync + 'static,
    D: Doorbell + Send + Sync + 'static,
{
    /// The channels of a window that has been formatted with `charter`.
    pub fn new(charter: Charter, bells: Bells<W, D>) -> Arc<Self> {
        let (channels, news) =
            (charter.channels(bells.layout).collect(), charter.news(bells.layout));
        Arc::new_cyclic(|this| Self { charter, bells, channels, news, this: this.clone() })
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
    pub fn lane(&self, caller: u16, owner: u16, is_caller: bool) -> Box<dyn Lane> {
        self.lane_in(Epoch::default(), caller, owner, is_caller)
    }

    /// Like [`lane`](Self::lane), once for each of the channel's [epochs](Epoch::with). It writes
    /// nothing until it is first used.
    pub fn lane_in(&self, epoch: Epoch, caller: u16, owner: u16, is_caller: bool) -> Box<dyn Lane> {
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
        let (board, is_open) = (self.this.upgrade().expect("`new` shares it"), Cell::new(false));
        let stage = Cell::new(Stage::New);
        Box::new(MailLane {
            board,
            own,
            other,
            outbox,
            inbox,
            peers,
            may_borrow,
            epoch,
            stage,
            is_open,
        })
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

    /// Tells the systems inside which life one is in, and whether that has ended. Only the host calls
    /// this, one call at a time.
    pub fn announce(&self, system: u16, epoch: Epoch, has_ended: bool) {
        let memory = &*self.bells.memory;
        self.charter.set_standing(memory, self.bells.layout, system, (epoch, has_ended));
        memory.publish(self.news, memory.load(self.news, Ordering::Relaxed).wrapping_add(1));
        self.charter.units().for_each(|plane| self.wake(plane));
    }

    /// A number that changes with each announcement.
    #[inline]
    pub fn news(&self) -> u32 {
        self.bells.memory.observe(self.news)
    }

    /// What was last announced of a system.
    pub fn standing(&self, system: u16) -> (Epoch, bool) {
        let word = self.bells.memory.observe(self.news + 1 + usize::from(system));
        (Epoch(word & !1), word & 1 == 1)
    }

    /// Whether a call waits for a plane inside, or a reply that its system has asked to be woken for.
    pub fn has_mail_for(&self, plane: u16) -> bool {
        let (memory, system) = (&*self.bells.memory, self.charter.roster.homes().nth(plane.into()));
        self.channels.iter().any(|channel| {
            let is_caller = Some(channel.caller) == system;
            let ((line, _), (_, inbox)) = (channel.end(is_caller), channel.end(!is_caller));
            (channel.owner == plane || is_caller && memory.observe(line + POLLING) != IS_POLLING)
                && inbox.has_message(memory)
        })
    }

    /// Whether no end has complained, and every channel looks as only its ends could have left it.
    /// One that is changing epochs may look wrong for a moment.
    pub fn is_intact(&self) -> bool {
        let (memory, homes) = (&*self.bells.memory, Vec::from_iter(self.charter.roster.homes()));
        self.channels.iter().all(|channel| {
            let home = homes[usize::from(channel.owner)];
            let epoch = self.standing(channel.caller).0.with(self.standing(home).0);
            let ends = [true, false].map(|is_caller| channel.end(is_caller));
            let is_settled = ends.iter().all(|(line, _)| memory.observe(line + EPOCH) == epoch.0);
            ends.iter().all(|&(line, ring)| {
                [0, IS_POLLING].contains(&memory.observe(line + POLLING))
                    && memory.observe(line + EPOCH) == !memory.observe(line + ECHO)
                    && (!is_settled
                        || memory.observe(line + COMPLAINT) == 0 && ring.is_intact(memory))
            })
        })
    }
}

struct MailLane<W, D> {
    board: Arc<Switchboard<W, D>>,
    /// The lines of this end and of the other.
    own: usize,
    other: usize,
    outbox: Sender<WORDS, true>,
    inbox: Receiver<WORDS, true>,
    /// The units at the other end, unless that is outside.
    peers: Option<Range<u16>>,
    may_borrow: bool,
    epoch: Epoch,
    stage: Cell<Stage>,
    /// Whether both ends have shown that epoch, and nothing has been found wrong since.
    is_open: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    /// This end has shown its epoch.
    Begun,
    /// It has met junk, and passes nothing more.
    Spoilt,
}

impl<W: Deref<Target: Mapped>, D: Doorbell> MailLane<W, D> {
    #[inline]
    fn memory(&self) -> &W::Target {
        &self.board.bells.memory
    }

    #[inline(always)]
    fn is_open(&self) -> bool {
        self.is_open.get() || self.try_to_open()
    }

    #[cold]
    fn try_to_open(&self) -> bool {
        let memory = self.memory();
        if self.stage.get() == Stage::Spoilt {
            return false;
        }
        let is_new = self.stage.replace(Stage::Begun) == Stage::New;
        // A window is formatted for the first epoch.
        if is_new && memory.observe(self.own + EPOCH) != self.epoch.0 {
            self.outbox.restart(memory, FIRST_COUNT);
            self.inbox.restart(memory, FIRST_COUNT);
            [POLLING, COMPLAINT].iter().for_each(|word| memory.publish(self.own + word, 0));
            // "This end is ready".
            memory.publish(self.own + ECHO, !self.epoch.0);
            memory.publish(self.own + EPOCH, self.epoch.0);
            self.ring();
        }
        // Pairs with "this end is ready" above. Either word will do, since a cache may write junk over
        // before the host has seen it, and no one would then tell this end to look again.
        let shows = |word, value| memory.observe(self.other + word) == value;
        self.is_open.set(shows(EPOCH, self.epoch.0) || shows(ECHO, !self.epoch.0));
        self.is_open.get()
    }

    #[inline(always)]
    fn send_with(&self, slot: &Slot, is_short: bool, is_streaming: bool) -> bool {
        if !self.is_open() {
            return false;
        }
        let memory = self.memory();
        if is_streaming {
            self.outbox.prepare(memory);
        }
        let Self { outbox, .. } = self;
        let is_sent =
            if is_short { outbox.send_short(memory, slot) } else { outbox.send(memory, slot) };
        is_sent || self.lacks_room()
    }

    /// Gives `false`. If junk is why the ring looks full, no one would say when it has room.
    #[inline(never)]
    fn lacks_room(&self) -> bool {
        if self.outbox.is_misled() {
            self.spoil();
        }
        false
    }

    #[cold]
    fn spoil(&self) {
        self.stage.set(Stage::Spoilt);
        self.is_open.set(false);
        self.memory().publish(self.own + COMPLAINT, 1);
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
        self.send_with(slot, false, is_streaming)
    }

    #[inline(always)]
    fn post(&self, small: &Small, is_streaming: bool) -> bool {
        let is_sent = self.send_with(&small.slot, small.is_short(), is_streaming);
        if is_sent {
            self.notify();
        }
        is_sent
    }

    #[inline(always)]
    fn fetch(&self, small: &mut Small) -> bool {
        let has_come = self.receive(&mut small.slot);
        if has_come && small.head().has(Head::STREAMING) {
            self.inbox.expect(self.memory());
        }
        has_come
    }

    fn has_room(&self) -> bool {
        self.is_open() && (self.outbox.has_room(self.memory()) || self.lacks_room())
    }

    #[inline(always)]
    fn receive(&self, slot: &mut Slot) -> bool {
        self.is_open()
            && self.inbox.receive(self.memory(), slot).unwrap_or_else(|Spoilt| {
                self.spoil();
                false
            })
    }

    #[inline(always)]
    fn has_mail(&self) -> bool {
        self.is_open() && self.inbox.has_message(self.memory())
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
        if self.memory().load(self.other + POLLING, Ordering::Relaxed) != IS_POLLING {
            self.ring();
        }
    }

    fn set_polling(&self, is_polling: bool) {
        // Beginning an epoch would undo this.
        self.is_open();
        self.memory().publish(self.own + POLLING, if is_polling { IS_POLLING } else { 0 });
        match is_polling {
            false if self.board.charter.has_barrier => sys::heavy_fence(true),
            false => fence(Ordering::SeqCst),
            true => {}
        }
    }

    fn complain(&self) {
        self.spoil();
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
