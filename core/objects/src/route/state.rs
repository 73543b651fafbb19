//! What a route's lock guards: credit, the queue of held calls, and the containers.
//!
//! A call goes straight out if the queue is empty, its handle is resolved and there is credit.
//! Otherwise it joins the queue, which is the *pending creation queue*: calls leave it in order, up
//! to the first whose handle is still null. Only an out-of-order call on a resolved handle passes
//! it. A reply frees its credit when it is read from the wire, whether or not it is ever taken.
//!
//! Nothing here runs a user's code or takes another route's lock. That is left in [`State::later`].

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::task::Waker;

use smallvec::SmallVec;

use super::Receipt;
use super::claim::{Decoder, fault_from};
use super::container::{Container, Containers, Locked};
use super::gate::Gate;
use crate::directory::WeakDirectory;
use crate::handle::Proxy;
use crate::link::{Lane, Stream};
use crate::message::{Body, Extra, Head, Message};
use crate::{CallError, Epoch, PlaneStatus, desk};

/// How many calls may be held for each that may be in flight.
const HELD_PER_CREDIT: usize = 256;
/// How many bytes of arguments may be under way, beyond the call that passes this.
const MAX_BYTES: usize = 64 << 20;
/// How many calls in a row must need no doorbell before the route stops listening for one.
const QUIET_CALLS: u32 = if cfg!(loom) { 1 } else { 64 };
/// The most bytes of spare room that are kept.
const MAX_SPARE: usize = if cfg!(target_os = "none") { 64 << 10 } else { 8 << 20 };

pub enum Wire {
    Near(desk::Front, Box<dyn Fn() + Send>),
    Far(Stream<dyn Lane>),
    /// Calls fail with this.
    Closed(CallError),
}

impl Default for Wire {
    fn default() -> Self {
        Self::Closed(CallError::Closed)
    }
}

pub struct Held {
    pub message: Message,
    pub decoder: Decoder,
    /// The life of the owner's that it is for.
    pub epoch: Epoch,
    /// The handle that it is a call on, if that was null when it was made.
    pub target: Option<Arc<Proxy>>,
    /// The handles among its arguments.
    pub gate: Option<Arc<Gate>>,
}

impl Held {
    fn is_blocked(&self) -> bool {
        self.target.as_ref().is_some_and(|proxy| proxy.address.get().is_none())
            || self.gate.as_ref().is_some_and(|gate| !gate.is_open())
    }
}

/// What is left to do once the lock is free.
pub enum Later {
    Wake(Waker),
    /// A reply that no one will take.
    Discard(Message),
    Drop(Box<dyn Send>),
}

#[derive(Default)]
pub struct State {
    pub directory: WeakDirectory,
    pub plane: u16,
    pub wire: Wire,
    /// The owner's, and what calls on the objects of its earlier lives fail with.
    pub epoch: Epoch,
    pub last_loss: Option<Box<CallError>>,
    /// Whether the universe has closed it.
    pub is_over: bool,
    pub containers: Containers,
    pub later: SmallVec<Later, 2>,
    /// Whether a call can go at once, and a turn of the lock can end with nothing more to do. The
    /// end of a turn sets it, and all but a plain call's steps clear it.
    pub is_calm: bool,
    queue: VecDeque<Held>,
    pub credits: u32,
    in_flight: u32,
    /// The calls that have given their credit back, and whose replies wait for their handles.
    deferred: usize,
    /// The bytes of arguments in the queue and in flight.
    bytes: usize,
    /// How many containers are urgent.
    urgent: u32,
    /// Program threads that wait for room.
    pub crowd: Vec<Waker>,
    /// Whether the owner rings after each reply.
    pub is_listening: bool,
    quiet_calls: u32,
    /// Whether the route itself has been dropped, and only containers keep this in use.
    pub is_orphan: bool,
    #[expect(clippy::vec_box, reason = "they travel as one word")]
    spare: Vec<Box<Extra>>,
    spare_bytes: usize,
}

impl State {
    /// Locks a container for a call, and sends or holds the call.
    pub fn submit(&mut self, mut call: Held, mut locked: Locked, is_ordered: bool) -> u32 {
        if let Some(extra) = call.message.body.extra() {
            locked.bytes = extra.bytes.as_slice().len() as u32;
            self.bytes += locked.bytes as usize;
        }
        self.urgent += u32::from(locked.is_urgent);
        let is_stale = call.epoch != self.epoch;
        let is_free = call.target.is_none() && call.gate.is_none() && !is_stale;
        let may_pass = self.queue.is_empty() || !is_ordered;
        locked.is_sent = is_free && may_pass && self.can_send();
        let is_sent = locked.is_sent;
        let index = self.containers.lock(|| Container::Locked(locked), call.decoder);
        call.message.head.container = index;
        if is_sent {
            self.send(call.message);
        } else if is_stale {
            let error = if let Wire::Closed(error) = &self.wire {
                Some(error)
            } else {
                self.last_loss.as_deref()
            };
            let error = error.cloned().unwrap_or(CallError::Stale);
            self.refuse(call, error);
        } else {
            self.queue.push_back(call);
            self.pump();
        }
        index
    }

    #[inline(always)]
    fn can_send(&self) -> bool {
        self.in_flight < self.credits
            && match &self.wire {
                Wire::Near(..) => true,
                Wire::Far(stream) => !stream.is_backed_up(),
                Wire::Closed(_) => false,
            }
    }

    /// Returns the bits that the call is to carry.
    #[inline(always)]
    pub fn take_credit(&mut self) -> u32 {
        self.in_flight += 1;
        if self.in_flight >= self.credits {
            self.is_calm = false;
        }
        Head::streaming(self.in_flight)
    }

    fn send(&mut self, mut message: Message) {
        message.head.code |= self.take_credit();
        match (&mut self.wire, message) {
            (Wire::Near(desk, bell), Message { head, body: Body::Near(parcel) }) => {
                if desk.send(head, |place| *place = parcel) {
                    bell();
                }
            }
            (Wire::Far(stream), message) => stream.send(message),
            _ => unreachable!("a call is packed for its route, which is open"),
        }
    }

    /// Reads the replies that have come, and sends what they let go. Returns whether any had.
    pub fn pump(&mut self) -> bool {
        let (before, mut has_moved) = (self.in_flight, false);
        while let Some(reply) = self.receive() {
            has_moved = true;
            if !self.accept(reply) {
                break;
            }
        }
        has_moved |= self.in_flight != before;
        if let Wire::Far(stream) = &mut self.wire {
            has_moved |= stream.flush();
        }
        if !self.queue.is_empty() {
            self.release_held();
        }
        if !self.crowd.is_empty() && self.has_room() {
            self.later.extend(self.crowd.drain(..).map(Later::Wake));
        }
        has_moved
    }

    /// Fills plain containers with their replies, up to one that needs more, which it returns.
    #[inline(always)]
    fn receive(&mut self) -> Option<Message> {
        let Self { wire, containers, in_flight, .. } = self;
        let mut count = |is_filled: bool| {
            *in_flight = in_flight.saturating_sub(is_filled.into());
            is_filled
        };
        match wire {
            Wire::Near(desk, _) => desk
                .receive(|index, value| {
                    count(containers.fill_plain(index, || Container::Moved(*value)))
                })
                .map(|(head, parcel)| Message { head, body: Body::Near(parcel) }),
            Wire::Far(stream) => stream.receive(|small| {
                let filled = || Container::Encoded(small.words(), small.bytes().len());
                count(containers.fill_plain(small.head().container, filled))
            }),
            Wire::Closed(_) => None,
        }
    }

    /// Returns `false` if it answers no call.
    #[inline(never)]
    fn accept(&mut self, mut reply: Message) -> bool {
        let head = reply.head;
        self.is_calm = false;
        // What a far owner writes is input.
        let Some(locked) = self.containers.locked(head.container).filter(|locked| locked.is_sent)
        else {
            if let Wire::Far(stream) = &self.wire {
                stream.lane.complain();
            }
            return false;
        };
        let is_creation = locked.errand.as_ref().is_some_and(|errand| errand.creation.is_some());
        if let (Wire::Far(stream), Some(errand)) = (&mut self.wire, &mut locked.errand)
            && head.has(Head::ABANDONED)
        {
            stream.stranded.append(&mut errand.loans);
        }
        // It is this end that had no room.
        if let Body::Failed(fault) = &mut reply.body {
            fault.error.note_run();
        }
        if head.has(Head::KEPT) && !is_creation {
            let receipt = Receipt::new(self, head.object.index);
            match fault_from(&mut reply) {
                Some(mut fault) => {
                    fault.kept = Some(receipt);
                    reply = Message::failure(fault);
                }
                None => self.later.push(Later::Drop(Box::new(receipt.signed()))),
            }
        }
        if head.has(Head::LATE) {
            self.deferred = self.deferred.saturating_sub(1);
        } else {
            self.in_flight = self.in_flight.saturating_sub(1);
        }
        if head.has(Head::DEFERRED) {
            self.deferred += 1;
            self.urge(head.container);
            // A corrupt one may have come with a receipt, which takes this lock as it is dropped.
            if !reply.is_inert() {
                self.later.push(Later::Drop(Box::new(reply)));
            }
        } else {
            self.fill(head.container, reply);
        }
        true
    }

    /// Unlocks a container.
    fn fill(&mut self, index: u32, mut reply: Message) {
        let Container::Locked(locked) = self.containers.empty(index) else { unreachable!() };
        let Locked { is_abandoned, is_quiet, is_urgent, bytes, waker, errand, .. } = locked;
        self.bytes -= bytes as usize;
        self.urgent -= u32::from(is_urgent);
        if let Some(waker) = waker {
            self.later.push(Later::Wake(waker));
        }
        if let Some(extra) = reply.body.extra() {
            // The loans end here, since a block runs no user's code when it is dropped.
            extra.loans.clear();
        }
        if let Some(mut errand) = errand {
            errand.end(&mut reply);
            self.later.push(Later::Drop(errand));
        }
        if !is_abandoned {
            return self.containers.set(index, || Container::Filled(reply));
        }
        self.containers.free(index);
        if is_quiet && !reply.is_inert() {
            return self.later.push(Later::Drop(Box::new(reply)));
        }
        self.dispose(reply);
    }

    /// Gets rid of a reply that no one will take.
    pub fn dispose(&mut self, reply: Message) {
        match reply.body {
            _ if !reply.is_inert() => self.later.push(Later::Discard(reply)),
            Body::Near(parcel) => {
                parcel.into_extra().into_iter().for_each(|extra| self.keep(extra))
            }
            _ => {}
        }
    }

    fn release_held(&mut self) {
        while let Some(front) = self.queue.front() {
            let closure =
                if let Wire::Closed(error) = &self.wire { Some(error.clone()) } else { None };
            if closure.is_none() && (front.is_blocked() || !self.can_send()) {
                break;
            }
            let Some(mut call) = self.queue.pop_front() else { break };
            let index = call.message.head.container;
            match closure.map_or_else(|| call.complete(), Err) {
                Ok(()) => {
                    self.containers.locked(index).expect("a held call has one").is_sent = true;
                    self.send(call.message);
                    // Any release that this brings about is queued after the call.
                    if call.target.is_some() || call.gate.is_some() {
                        self.later.push(Later::Drop(Box::new((call.target, call.gate))));
                    }
                }
                Err(error) => self.refuse(call, error),
            }
        }
    }

    #[cold]
    fn refuse(&mut self, call: Held, error: CallError) {
        self.fill(call.message.head.container, Message::failure(error));
        self.later.push(Later::Drop(Box::new(call)));
    }

    /// Has the reply to a call dealt with as soon as it comes.
    pub fn urge(&mut self, index: u32) {
        if let Some(locked) = self.containers.locked(index) {
            self.urgent += u32::from(!core::mem::replace(&mut locked.is_urgent, true));
        }
    }

    /// Whether anything depends on the owner's next move.
    pub fn must_listen(&self) -> bool {
        let is_backed_up = matches!(&self.wire, Wire::Far(stream) if stream.is_backed_up());
        self.urgent > 0 || !self.queue.is_empty() || !self.crowd.is_empty() || is_backed_up
    }

    /// Ends a turn of the lock: has the owner ring after each reply, or in time stop doing so.
    pub fn listen(&mut self, must_listen: bool) {
        self.quiet_calls = if must_listen { 0 } else { self.quiet_calls + 1 };
        let is_listening = self.quiet_calls < QUIET_CALLS;
        if core::mem::replace(&mut self.is_listening, is_listening) == is_listening {
            return;
        }
        match &self.wire {
            Wire::Near(desk, _) => desk.set_polling(!is_listening),
            Wire::Far(stream) => stream.lane.set_polling(!is_listening),
            Wire::Closed(_) => {}
        }
        // What came before the owner could know rang no bell.
        self.pump();
    }

    /// Tells the owner, which starts by assuming otherwise, that replies are not awaited.
    pub fn stop_listening(&mut self) {
        (self.is_listening, self.quiet_calls) = (true, QUIET_CALLS);
        self.listen(false);
    }

    /// Whether the next call may have to wait.
    pub fn is_crowded(&self) -> bool {
        !self.can_send()
            || !self.queue.is_empty()
            || self.bytes >= MAX_BYTES
            || self.deferred >= self.credits as usize
    }

    /// Whether the queue can take another call.
    pub fn can_hold(&self) -> bool {
        self.queue.len() + self.deferred < self.credits as usize * HELD_PER_CREDIT
            && self.bytes < MAX_BYTES
    }

    /// Whether a program thread may make a call. Behind a null handle it is held, since the program
    /// may be what the constructor waits for. Otherwise it waits for credit, and takes no memory.
    pub fn has_room(&self) -> bool {
        matches!(self.wire, Wire::Closed(_))
            || !self.is_crowded()
            || self.can_hold() && self.queue.front().is_some_and(Held::is_blocked)
    }

    /// The calls that wait in the queue, and the bytes that are under way.
    pub fn backlog(&self) -> (usize, usize) {
        (self.queue.len(), self.bytes)
    }

    /// The calls that have not been answered.
    pub fn unanswered(&self) -> usize {
        self.queue.len() + self.deferred + self.in_flight as usize
    }

    /// Whether the program has given up on a call that is still unanswered.
    pub fn is_overdue(&mut self) -> bool {
        let mut all = self.containers.indices();
        all.any(|index| self.containers.locked(index).is_some_and(|locked| locked.is_overdue))
    }

    /// Whether something waits for a call that it was waiting for when this was last asked.
    pub fn has_lingering_call(&mut self) -> bool {
        let mut has_one = false;
        for index in self.containers.indices() {
            let is_awaited = |locked: &&mut Locked| {
                (locked.waker.is_some() || !self.crowd.is_empty()) && !locked.is_overdue
            };
            if let Some(locked) = self.containers.locked(index).filter(is_awaited) {
                has_one |= core::mem::replace(&mut locked.has_lingered, true);
            }
        }
        has_one
    }

    /// Gives up on every call that something waits for.
    pub fn mark_awaited_overdue(&mut self) {
        for index in self.containers.indices() {
            self.containers
                .locked(index)
                .into_iter()
                .for_each(|locked| locked.is_overdue |= locked.waker.is_some());
        }
    }

    /// Fails every call, now and from now on. `error` is told whether the owner may have had it.
    /// Returns whether it was open.
    pub fn close(&mut self, error: impl Fn(bool) -> CallError) -> bool {
        self.pump();
        if matches!(self.wire, Wire::Closed(_)) {
            return false;
        }
        let wire = core::mem::replace(&mut self.wire, Wire::Closed(error(false)));
        self.later.push(Later::Drop(Box::new(wire)));
        for index in self.containers.indices() {
            if self.containers.locked(index).is_some_and(|locked| locked.is_sent) {
                self.fill(index, Message::failure(error(true)));
            }
        }
        (self.in_flight, self.deferred) = (0, 0);
        self.pump();
        true
    }

    /// Follows `close`.
    pub fn reopen(&mut self, epoch: Epoch, stream: Stream<dyn Lane>) {
        if let Wire::Closed(loss) = core::mem::replace(&mut self.wire, Wire::Far(stream)) {
            self.last_loss = Some(Box::new(loss));
        }
        self.epoch = epoch;
        self.stop_listening();
    }

    pub fn status(&mut self) -> PlaneStatus {
        let awaited = self.containers.indices().filter(|&index| {
            matches!(self.containers.get(index), Container::Locked(Locked { waker: Some(_), .. }))
        });
        PlaneStatus {
            waiters: (awaited.count() + self.crowd.len()) as u64,
            restarts: self.epoch.restarts(),
            lost: match &self.wire {
                Wire::Closed(CallError::Lost { cause, .. }) => Some(cause.clone()),
                Wire::Closed(error) => Some(error.to_string()),
                Wire::Near(..) | Wire::Far(_) => None,
            },
            calls_in_flight: (self.in_flight as usize + self.deferred) as u64,
            calls_held: self.queue.len() as u64,
            bytes: self.bytes as u64,
            ..PlaneStatus::default()
        }
    }

    /// Room that an earlier call has finished with.
    pub fn reuse(&mut self) -> Option<Box<Extra>> {
        if self.spare.is_empty() {
            self.pump();
        }
        let spent = if let Wire::Far(stream) = &mut self.wire { stream.reuse() } else { None };
        let mut extra =
            spent.or_else(|| self.spare.pop().inspect(|extra| self.spare_bytes -= extra.size()))?;
        extra.bytes.clear();
        Some(extra)
    }

    pub fn keep(&mut self, extra: Box<Extra>) {
        if self.spare_bytes + extra.size() <= MAX_SPARE && self.spare.len() <= self.credits as usize
        {
            self.spare_bytes += extra.size();
            self.spare.push(extra);
        }
    }
}

impl Held {
    /// Fills in the addresses that were not known when the call was made.
    fn complete(&mut self) -> Result<(), CallError> {
        let target = self.target.as_ref().map(|proxy| proxy.resolved()).transpose()?;
        self.message.head.object = target.unwrap_or(self.message.head.object);
        self.gate.as_ref().map_or(Ok(()), |gate| gate.seal(&mut self.message))
    }
}
