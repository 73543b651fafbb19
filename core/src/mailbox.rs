//! One endpoint's mailboxes and doorbells. The host and every unit use the same code.

use core::cell::Cell;
use core::ops::Deref;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::memory::Memory;
use crate::package::{Endpoint, Package, WORDS};
use crate::ring::{Receiver, Sender, Spoilt};
use crate::sleep::{Activity, Lookout};
use crate::window::{Layout, MAX_UNITS};

/// How an endpoint interrupts another.
pub trait Doorbell {
    /// Wakes `endpoint`, or makes its next sleep end at once.
    fn ring(&self, endpoint: Endpoint);
}

impl<D: Deref<Target: Doorbell>> Doorbell for D {
    fn ring(&self, endpoint: Endpoint) {
        (**self).ring(endpoint);
    }
}

/// Rings the doorbells behind one window, when their endpoints sleep.
pub struct Bells<W, D> {
    /// The window.
    pub memory: W,
    /// Its layout.
    pub layout: Layout,
    doorbell: D,
    /// Each endpoint's last sleep for which it was rung. A race here only rings it twice.
    rung: [AtomicU32; MAX_UNITS + 1],
}

impl<W: Deref<Target: Memory>, D: Doorbell> Bells<W, D> {
    /// The bells of a window that has been formatted.
    pub fn new(memory: W, layout: Layout, doorbell: D) -> Self {
        Self { memory, layout, doorbell, rung: Default::default() }
    }

    /// Rings an endpoint's doorbell, even if it has been rung for this sleep.
    pub fn ring(&self, endpoint: Endpoint) {
        self.doorbell.ring(endpoint);
    }

    /// Sees to it that `endpoint` looks at what has been published so far.
    pub fn wake(&self, endpoint: Endpoint) {
        let sighting = Lookout::new(&*self.memory).sight(self.layout.presence(endpoint));
        let rung = &self.rung[usize::from(endpoint.0)];
        if let Some(sleep) = sighting.sleep().filter(|&sleep| rung.load(Relaxed) != sleep) {
            rung.store(sleep, Relaxed);
            self.doorbell.ring(endpoint);
        }
    }
}

/// A mailbox held something that its sender should not have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("endpoint {} sent a malformed package", .0.0)]
pub struct Malformed(pub Endpoint);

struct Peer {
    outbox: Sender<WORDS, true>,
    inbox: Receiver<WORDS, true>,
}

/// An endpoint's link to all the others behind one window.
pub struct Port<W, D> {
    bells: Bells<W, D>,
    /// Whose port this is.
    pub endpoint: Endpoint,
    peers: heapless::Vec<Peer, { MAX_UNITS + 1 }>,
    /// Who is polled first, so that a talkative peer starves no other.
    first: Cell<usize>,
}

impl<W, D> Deref for Port<W, D> {
    type Target = Bells<W, D>;

    fn deref(&self) -> &Bells<W, D> {
        &self.bells
    }
}

impl<W: Deref<Target: Memory>, D: Doorbell> Port<W, D> {
    /// Opens `endpoint`'s port, once for each formatting of the window.
    pub fn open(memory: W, layout: Layout, endpoint: Endpoint, doorbell: D) -> Self {
        let peers = layout.endpoints().map(|peer| Peer {
            outbox: layout.mailbox(endpoint, peer).sender(&*memory),
            inbox: layout.mailbox(peer, endpoint).receiver(&*memory),
        });
        let peers = peers.collect();
        Self { bells: Bells::new(memory, layout, doorbell), endpoint, peers, first: Cell::new(0) }
    }

    /// Sends a package, and wakes its destination. Returns `false` if the mailbox is full.
    #[must_use]
    pub fn send(&self, package: &Package) -> bool {
        let peer = &self.peers[usize::from(package.destination.0)];
        let is_sent = peer.outbox.send(&*self.memory, &package.encode());
        self.wake(package.destination);
        is_sent
    }

    /// Takes a package. Each sender's packages come in order, and every endpoint that one names
    /// exists.
    pub fn receive(&self) -> Result<Option<Package>, Malformed> {
        let first = self.first.get();
        for index in (first..self.peers.len()).chain(0..first) {
            if let Some(package) = self.receive_from(Endpoint(index as u16)).transpose() {
                self.first.set((index + 1) % self.peers.len());
                return package.map(Some);
            }
        }
        Ok(None)
    }

    /// Like [`receive`](Self::receive), from one sender.
    #[inline]
    pub fn receive_from(&self, source: Endpoint) -> Result<Option<Package>, Malformed> {
        let inbox = &self.peers[usize::from(source.0)].inbox;
        let mut words = [0; WORDS];
        if !inbox.receive(&*self.memory, &mut words).map_err(|Spoilt| Malformed(source))? {
            return Ok(None);
        }
        let package = Package::decode(&words).filter(|package| {
            (package.source, package.destination) == (source, self.endpoint)
                && usize::from(package.reply.to.0) < self.peers.len()
        });
        package.map(Some).ok_or(Malformed(source))
    }

    /// Empties the mailboxes to and from a peer that has ended, for one that takes its place.
    pub fn forget(&mut self, peer: Endpoint) {
        let (memory, layout) = (&*self.bells.memory, self.bells.layout);
        let (outbox, inbox) =
            (layout.mailbox(self.endpoint, peer), layout.mailbox(peer, self.endpoint));
        // So near the wrap that every restart tries it.
        [outbox, inbox].iter().for_each(|ring| ring.format(memory, u32::MAX - 1));
        self.peers[usize::from(peer.0)] =
            Peer { outbox: outbox.sender(memory), inbox: inbox.receiver(memory) };
    }

    /// Whether the settings and this endpoint's mailboxes look as only their writers could have left
    /// them.
    pub fn is_intact(&self) -> bool {
        let (memory, layout, own) = (&*self.memory, self.layout, self.endpoint);
        let mut rings = layout
            .endpoints()
            .flat_map(|peer| [layout.mailbox(own, peer), layout.mailbox(peer, own)]);
        Layout::read(memory) == Some(layout) && rings.all(|ring| ring.is_intact(memory))
    }

    /// Whether a package waits.
    pub fn has_mail(&self) -> bool {
        self.peers.iter().any(|peer| peer.inbox.has_message(&*self.memory))
    }

    /// Calls `block`, which waits for this endpoint's doorbell, unless a package waits or there
    /// is other work.
    pub fn sleep(&self, has_other_work: impl FnOnce() -> bool, block: impl FnOnce()) {
        let presence = self.layout.presence(self.endpoint);
        let has_work = || self.has_mail() || has_other_work();
        presence.sleep(&*self.memory, Activity::Waiting, has_work, block);
        presence.announce(&*self.memory, Activity::Working);
    }
}
