//! The link to one machine. Any thread may send on it or read from it, and none ever waits for it.

use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::pipes::{ANSWERS, Arrival, Key, ORDERS, Pipes};
use super::{Event, Porter, Wire};
use crate::clock::Nanos;
use crate::remote::Machine;
use crate::remote::inquest::Findings;
use crate::runtime::lock;

/// What may wait is sent anyway once there is this much, so that both ends work at once.
const GATHERED: usize = 6 << 10;

/// When something is to be sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Haste {
    Now,
    /// With whatever follows it, or else within a nap.
    Soon,
}

#[derive(Default)]
pub(super) struct State {
    wire: Option<Box<dyn Wire>>,
    pub pipes: Pipes,
    batch: Vec<u8>,
    /// Who waits for each answer.
    askers: VecDeque<Sender<Vec<u8>>>,
}

impl State {
    pub fn is_sending(&self) -> bool {
        self.wire.as_ref().is_some_and(|wire| wire.is_sending())
    }
}

pub struct Link {
    pub peer: Machine,
    /// The peer's, for errors.
    pub name: Arc<str>,
    /// Whether the peer is this machine itself.
    is_own: bool,
    pub(super) porter: Arc<Porter>,
    state: Mutex<State>,
    pub(super) socket: OnceLock<Option<Arc<TcpStream>>>,
    /// Whether it has bytes that the wire has not seen to. It is written with the lock.
    pub(super) is_dirty: AtomicBool,
    /// Whether anything has come since this was last cleared.
    pub has_spoken: AtomicBool,
    /// The latest estimate of a letter's way there and back.
    round_trip: AtomicU64,
    /// Tells the peer from others that have had its place.
    pub(super) epoch: AtomicU32,
    loss: OnceLock<String>,
    /// What is known of the peer, once it is lost and every other machine has been asked.
    pub verdict: OnceLock<Findings>,
}

impl Link {
    pub(super) fn new(peer: Machine, name: Arc<str>, is_own: bool, porter: Arc<Porter>) -> Self {
        let (state, socket, is_dirty, has_spoken, round_trip, epoch, loss, verdict) =
            Default::default();
        Self {
            peer,
            name,
            is_own,
            porter,
            state,
            socket,
            is_dirty,
            has_spoken,
            round_trip,
            epoch,
            loss,
            verdict,
        }
    }

    /// Gives it its wire, once, and what has been read from that already.
    pub fn attach(self: &Arc<Self>, wire: Box<dyn Wire>, read: &[u8], epoch: u32) {
        let mut state = self.lock();
        if self.loss().is_some() || self.socket.set(wire.socket()).is_err() {
            return;
        }
        self.epoch.store(epoch, Relaxed);
        let State { pipes, askers, .. } = &mut *state;
        let outcome = pipes.read(read, |arrival| self.deliver(arrival, askers));
        state.wire = Some(wire);
        self.is_dirty.store(true, Relaxed);
        self.check(&mut state, outcome);
        self.porter.ring();
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Why it has been cut, if it has.
    pub fn loss(&self) -> Option<&str> {
        self.loss.get().map(String::as_str)
    }

    /// Whether anything has come on the lanes of these calling systems.
    pub fn has_had_calls(&self, systems: Range<u16>) -> bool {
        self.lock().pipes.used().any(|key| systems.contains(&super::ends(key).0))
    }

    pub fn epoch(&self) -> u32 {
        self.epoch.load(Relaxed)
    }

    pub fn round_trip(&self) -> Nanos {
        self.round_trip.load(Relaxed)
    }

    /// One long sample is more likely a lost time slice than a change.
    pub fn note_round_trip(&self, sample: Nanos) {
        let old = self.round_trip();
        self.round_trip.store(if old == 0 { sample } else { sample.min(old + old / 4) }, Relaxed);
    }

    pub fn post(self: &Arc<Self>, pipe: Key, letter: Vec<u8>, haste: Haste) {
        self.post_with(&mut self.lock(), pipe, letter, haste);
    }

    /// Posts a letter that has an answer. If the link is cut, none comes.
    pub fn ask(self: &Arc<Self>, letter: Vec<u8>) -> Receiver<Vec<u8>> {
        let ((asker, answer), mut state) = (mpsc::channel(), self.lock());
        state.askers.extend(self.loss().is_none().then_some(asker));
        self.post_with(&mut state, ORDERS, letter, Haste::Now);
        answer
    }

    /// Answers the oldest question.
    pub fn answer(self: &Arc<Self>, bytes: Vec<u8>) {
        self.post(ANSWERS, bytes, Haste::Now);
    }

    fn post_with(self: &Arc<Self>, state: &mut State, pipe: Key, letter: Vec<u8>, haste: Haste) {
        if self.is_own {
            self.deliver(Arrival::Letter(pipe, letter), &mut state.askers);
        } else if self.loss().is_none() {
            state.pipes.post(pipe, letter);
            self.dispatch(state, haste);
        }
    }

    /// Sees to it that what has been queued is sent.
    #[inline]
    pub(super) fn dispatch(self: &Arc<Self>, state: &mut State, haste: Haste) {
        let was_dirty = self.is_dirty.load(Relaxed);
        let is_due = haste == Haste::Now || state.pipes.backlog >= GATHERED;
        if is_due && self.push(state) {
            return;
        }
        if !was_dirty {
            self.is_dirty.store(true, Relaxed);
            self.porter.defer();
        }
    }

    /// Sends what the wire will take, and returns whether that was all.
    pub(super) fn push(self: &Arc<Self>, state: &mut State) -> bool {
        /// The rest is left to the envoy, which reads between its turns.
        const MOST_BATCHES: usize = 16;
        let State { wire: Some(wire), pipes, batch, .. } = state else { return false };
        let mut push = || {
            for _ in 0..MOST_BATCHES {
                match wire.flush()? {
                    true if pipes.has_frames() => pipes.next_batch(batch),
                    is_ready => return Ok(is_ready),
                }
                wire.send(batch)?;
            }
            wire.flush().map(|is_ready| is_ready && !pipes.has_frames())
        };
        let outcome = push();
        let is_all = self.check(state, outcome).unwrap_or(true);
        if is_all {
            self.is_dirty.store(false, Relaxed);
        }
        is_all
    }

    /// Reads from the wire, and returns whether anything had come.
    pub(super) fn pull(self: &Arc<Self>, state: &mut State) -> bool {
        let State { wire: Some(wire), pipes, askers, .. } = state else { return false };
        let outcome =
            wire.receive(&mut |bytes| pipes.read(bytes, |arrival| self.deliver(arrival, askers)));
        let has_come = self.check(state, outcome) == Some(true);
        if has_come {
            self.has_spoken.store(true, Relaxed);
        }
        has_come
    }

    fn deliver(self: &Arc<Self>, arrival: Arrival, askers: &mut VecDeque<Sender<Vec<u8>>>) {
        match arrival {
            Arrival::Letter(ANSWERS, bytes) => drop(askers.pop_front().map(|to| to.send(bytes))),
            Arrival::Letter(_, letter) => self.porter.tell(Event::Letter(self.clone(), letter)),
            Arrival::News(key) => self.porter.tell(Event::News(key)),
        }
    }

    fn check<T>(self: &Arc<Self>, state: &mut State, outcome: io::Result<T>) -> Option<T> {
        outcome.map_err(|cause| self.cut_with(state, cause.to_string())).ok()
    }

    /// Ends the link, unless it has ended.
    pub fn cut(self: &Arc<Self>, cause: String) {
        self.cut_with(&mut self.lock(), cause);
    }

    #[cold]
    fn cut_with(self: &Arc<Self>, state: &mut State, cause: String) {
        state.wire = None;
        state.askers.clear();
        self.is_dirty.store(false, Relaxed);
        if self.loss.set(cause).is_ok() {
            self.porter.tell(Event::Cut(self.clone()));
        }
    }

    /// Takes a step towards an orderly end, and returns whether that has come.
    pub(super) fn close(self: &Arc<Self>) -> bool {
        let mut state = self.lock();
        let is_sent = self.push(&mut state);
        let is_closed = state.wire.as_mut().is_none_or(|wire| is_sent && wire.close());
        if !is_sent {
            self.pull(&mut state);
        }
        is_closed
    }
}
