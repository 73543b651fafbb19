//! A machine's links to the others.
//!
//! The envoy waits for them all. While a lane is reading a wire itself the envoy only *naps*, since
//! being woken for every call would cost more than the call does. It also naps while small things
//! gather to be sent together, and so bounds how long they can wait.

mod lane;
mod link;
mod pipes;
mod wire;

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use lane::ends;
pub use link::{Haste, Link};
pub use pipes::{CARGO, Key, ORDERS};
#[cfg(feature = "mpi")]
pub use wire::{Sink, hung_up};
pub use wire::{Tls, Wire};

use super::Machine;
use crate::Error;
use crate::clock::{self, Nanos};
use crate::runtime::{Bell, lock};

const NAP: Duration = Duration::from_micros(500);
/// How long an orderly end may take.
const CLOSING: Duration = Duration::from_secs(2);

/// What the envoy is to deal with.
pub enum Event {
    Letter(Arc<Link>, Vec<u8>),
    /// A lane that is not polling has mail or room.
    News(Key),
    Cut(Arc<Link>),
    /// A machine has come back, and this link takes the place of the one that was cut.
    Rejoined(Arc<Link>),
}

/// What other threads leave for the envoy, and how they get its attention.
struct Porter {
    bell: Arc<Bell>,
    /// Also the envoy's thread, which needs no ringing for what it tells itself.
    events: Mutex<(Vec<Event>, Option<ThreadId>)>,
    /// Whether the envoy will flush every link within a nap, unasked.
    is_napping: AtomicBool,
    has_deferred: AtomicBool,
    is_driven: AtomicBool,
}

impl Porter {
    fn ring(&self) {
        if lock(&self.events).1 != Some(thread::current().id()) {
            self.bell.ring();
        }
    }

    fn tell(&self, event: Event) {
        let (events, envoy) = &mut *lock(&self.events);
        let is_known = matches!((&event, events.last()), (Event::News(new), Some(Event::News(old))) if new == old);
        if events.is_empty() && *envoy != Some(thread::current().id()) {
            self.bell.ring();
        }
        events.extend((!is_known).then_some(event));
    }

    /// Has the envoy look round within a nap.
    fn defer(&self) {
        self.has_deferred.store(true, Ordering::Relaxed);
        // SeqCst: either this sees the nap end, or the flush that follows that sees the link dirty.
        std::sync::atomic::fence(Ordering::SeqCst);
        if !self.is_napping.load(Ordering::Relaxed) {
            self.ring();
        }
    }

    /// Says whether a lane is reading a wire. It is only a hint, since every nap ends.
    fn set_driven(&self, is_driven: bool) {
        if self.is_driven.load(Ordering::Relaxed) != is_driven {
            self.is_driven.store(is_driven, Ordering::Relaxed);
        }
        if !is_driven && self.is_napping.load(Ordering::Relaxed) {
            self.bell.ring();
        }
    }
}

pub struct Mesh {
    pub own: Machine,
    /// Each machine's, this one's included.
    links: Box<[Mutex<Arc<Link>>]>,
    porter: Arc<Porter>,
}

impl Mesh {
    /// Links that have no wires yet, to machines with these names.
    pub fn new(own: Machine, names: &[Arc<str>]) -> Result<Self, Error> {
        let (events, is_napping, has_deferred, is_driven) = Default::default();
        let porter =
            Arc::new(Porter { bell: Bell::new()?, events, is_napping, has_deferred, is_driven });
        let link = |(name, peer): (&Arc<str>, _)| {
            Mutex::new(Arc::new(Link::new(peer, name.clone(), peer == own, porter.clone())))
        };
        Ok(Self { own, links: names.iter().zip(0..).map(link).collect(), porter })
    }

    pub fn bell(&self) -> Arc<Bell> {
        self.porter.bell.clone()
    }

    pub fn link(&self, peer: Machine) -> Arc<Link> {
        lock(&self.links[usize::from(peer)]).clone()
    }

    pub fn links(&self) -> impl ExactSizeIterator<Item = Arc<Link>> {
        self.links.iter().map(|link| lock(link).clone())
    }

    /// Has the envoy take up a new link to a machine that it has lost, or is about to.
    pub fn renew(&self, peer: Machine, epoch: u32) -> Arc<Link> {
        let old = self.link(peer);
        old.cut("it has started afresh".into());
        let link = Arc::new(Link::new(peer, old.name.clone(), false, self.porter.clone()));
        link.epoch.store(epoch, Ordering::Relaxed);
        self.porter.tell(Event::Rejoined(link.clone()));
        link
    }

    /// Has the envoy look round soon.
    pub fn nudge(&self) {
        self.porter.defer();
    }
}

/// The envoy's own hold on the links.
pub struct Watch {
    mesh: Arc<Mesh>,
    pub links: Vec<Arc<Link>>,
    /// When a wire last had anything.
    last_heard: Nanos,
}

impl Watch {
    /// For the envoy's thread.
    pub fn new(mesh: Arc<Mesh>) -> Self {
        lock(&mesh.porter.events).1 = Some(thread::current().id());
        Self { links: mesh.links().collect(), mesh, last_heard: clock::now() }
    }

    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.mesh.porter.events).0)
    }

    pub fn has_events(&self) -> bool {
        !lock(&self.mesh.porter.events).0.is_empty()
    }

    /// Returns the link whose place this takes.
    pub fn replace(&mut self, link: &Arc<Link>) -> Arc<Link> {
        *lock(&self.mesh.links[usize::from(link.peer)]) = link.clone();
        std::mem::replace(&mut self.links[usize::from(link.peer)], link.clone())
    }

    pub fn flush(&self) {
        for link in self.links.iter().filter(|link| link.is_dirty.load(Ordering::Relaxed)) {
            link.push(&mut link.lock());
        }
    }

    /// Reads the wires, once they or the bell have something or the time is up. While `is_busy`,
    /// letters are awaited, and are not left to the lanes.
    pub fn wait(&mut self, timeout: Option<Duration>, is_busy: bool) {
        let porter = &*self.mesh.porter;
        let is_driven = porter.is_driven.swap(false, Ordering::Relaxed) && !is_busy;
        let is_napping = porter.has_deferred.swap(false, Ordering::Relaxed) || is_driven;
        porter.is_napping.store(is_napping, Ordering::Relaxed);

        let live = || self.links.iter().filter(|link| link.loss().is_none());
        let wired = Vec::from_iter(live().filter_map(|link| Some((link, link.socket.get()?))));
        let sockets = wired.iter().filter_map(|(link, socket)| Some((link, socket.as_ref()?)));
        let mut files = vec![PollFd::new(&*porter.bell, PollFlags::IN)];
        files.extend(sockets.clone().filter(|_| !is_driven).map(|(link, socket)| {
            let out = link.is_dirty.load(Ordering::Relaxed) && !is_napping;
            let flags = if out { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            PollFd::from_borrowed_fd(socket.as_fd(), flags)
        }));
        // The longer that wires without sockets have been quiet, the less often they are polled.
        let pause = ((clock::now() - self.last_heard) / 16).clamp(1_000, 4_000_000);
        let is_polled = sockets.count() < wired.len() && !is_driven;
        let limits =
            [timeout, is_napping.then_some(NAP), is_polled.then(|| Duration::from_nanos(pause))];
        let timeout = limits.into_iter().flatten().min();
        // After a signal the envoy looks round, and waits again.
        let _ = poll(&mut files, timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref());

        porter.is_napping.store(false, Ordering::Relaxed);
        // SeqCst: pairs with `Porter::defer`.
        std::sync::atomic::fence(Ordering::SeqCst);
        let mut are_ready = files.iter().map(|file| !file.revents().is_empty());
        if are_ready.next() == Some(true) {
            porter.bell.silence();
        }
        let mut has_heard = false;
        for (link, socket) in &wired {
            if socket.is_none() || are_ready.next() != Some(false) {
                let state = &mut *link.lock();
                has_heard |= link.pull(state) || state.is_sending();
            }
        }
        if has_heard {
            self.last_heard = clock::now();
        }
    }

    /// Sends what is left, and cuts every link.
    pub fn close(self) {
        let (deadline, mut open) = (Instant::now() + CLOSING, self.links.clone());
        while Instant::now() < deadline {
            open.retain(|link| !link.close());
            if open.is_empty() {
                break;
            }
            thread::sleep(Duration::from_micros(100));
        }
        self.links.iter().for_each(|link| link.cut("the universe has closed".into()));
        // They hold links, which hold the porter.
        drop(self.take_events());
    }
}
