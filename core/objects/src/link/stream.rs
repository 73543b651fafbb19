//! Messages of any size, as slots on a lane. Sending never waits.
//!
//! The first slot is a [`Small`], and the rest hold only bytes.
//!
//! Credit keeps messages of one slot from ever filling a lane. So a sender can be waiting for room
//! only behind a longer one, or while a late reply is due, and only then does reading tell it.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;

use zerocopy::IntoBytes;

use super::{Lane, Slot, Small};
use crate::Block;
use crate::bytes::MAX_MESSAGE;
use crate::handle::Source;
use crate::message::{Body, Extra, Head, Message, SMALL};

/// The largest buffer that is kept for the next message.
const MAX_SPARE: usize = if cfg!(target_os = "none") { 64 << 10 } else { 4 << 20 };

/// The bytes still to send that make it worth asking for slots ahead.
const LONG: usize = 512;

pub enum Received {
    Nothing,
    /// All in the slot, with no handles and no error.
    Plain,
    Other(Message),
}

pub struct Stream<L: ?Sized> {
    pub lane: Box<L>,
    pub source: Option<Arc<Source>>,
    /// What did not fit yet.
    backlog: VecDeque<Message>,
    /// How much of the first of those has gone, if its first slot has.
    sent: Option<usize>,
    /// A message that has partly come, and how many of its bytes have not.
    arriving: Option<(Message, usize)>,
    /// How many late replies are due.
    due: u32,
    spare: Option<Box<Extra>>,
    /// Replies that have been sent, and may be asked for again.
    kept: Vec<Message>,
    /// What abandoned calls at the other end were lent.
    pub stranded: Vec<Arc<Block>>,
}

impl<L: Lane + ?Sized> Stream<L> {
    pub fn new(lane: Box<L>, source: Option<Arc<Source>>) -> Self {
        Self {
            lane,
            source,
            backlog: VecDeque::new(),
            sent: None,
            arriving: None,
            due: 0,
            spare: None,
            kept: Vec::new(),
            stranded: Vec::new(),
        }
    }

    #[inline]
    pub fn is_backed_up(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Whether `receive` or `flush` would get further.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.lane.has_mail() || self.is_backed_up() && self.lane.has_room()
    }

    pub fn send(&mut self, message: Message) {
        self.backlog.push_back(message);
        self.flush();
    }

    /// Sends a message whose body is all in `small`, and returns whether it has gone at once.
    #[inline(always)]
    pub fn send_small(&mut self, head: Head, small: &mut Small) -> bool {
        small.set_head(head);
        let is_sent = !self.is_backed_up() && self.lane.post(small, head.has(Head::STREAMING));
        if !is_sent {
            self.send_later(small);
        }
        is_sent
    }

    #[cold]
    fn send_later(&mut self, small: &Small) {
        self.send(Message { head: small.head(), body: small.to_body() });
    }

    /// Sends as much of the backlog as fits, and returns whether any did.
    #[inline]
    pub fn flush(&mut self) -> bool {
        let mut has_sent = false;
        while self.is_backed_up() && self.send_slot() {
            has_sent = true;
        }
        if has_sent {
            self.lane.notify();
        }
        has_sent
    }

    #[inline(never)]
    fn send_slot(&mut self) -> bool {
        let Some(message) = self.backlog.front() else { return false };
        let bytes = message.body.bytes();
        if let Some(sent) = self.sent.as_mut().filter(|sent| bytes.len() - **sent > LONG)
            && let size @ 1.. = self.lane.send_run(&bytes[*sent..bytes.len() - 1])
        {
            *sent += size;
            return true;
        }
        let mut small = Small::default();
        let sent = match self.sent {
            None => {
                small.set_head(message.head);
                small.fill(|room| {
                    fill(room.as_mut_bytes(), bytes);
                    Some(bytes.len())
                });
                small.bytes().len()
            }
            Some(sent) => sent + fill(small.slot.as_mut_bytes(), &bytes[sent..]),
        };
        if !self.lane.send(&small.slot, bytes.len() - sent > LONG) {
            return false;
        }
        self.sent = (sent < bytes.len()).then_some(sent);
        match self.backlog.pop_front_if(|_| self.sent.is_none()) {
            Some(message) if message.head.has(Head::KEPT) => self.kept.push(message),
            Some(message) => self.recycle(message.body),
            None => {}
        }
        true
    }

    /// Takes messages in order. Those that are plain go to `accept`, until it refuses one. The first
    /// other is returned.
    #[inline(always)]
    pub fn receive(&mut self, mut accept: impl FnMut(&Small) -> bool) -> Option<Message> {
        let mut small = Small::default();
        loop {
            match self.receive_into(&mut small) {
                Received::Nothing => return None,
                Received::Plain if accept(&small) => {}
                Received::Plain => {
                    return Some(Message { head: small.head(), body: small.to_body() });
                }
                Received::Other(message) => return Some(message),
            }
        }
    }

    /// Takes a message, once all of it has come. One that there is no room for comes as an error.
    #[inline(always)]
    pub fn receive_into(&mut self, small: &mut Small) -> Received {
        const UNUSUAL: u32 =
            Head::FAILED | Head::HANDLES | Head::DEFERRED | Head::LATE | Head::KEPT | Head::RECEIPT;
        let message = if self.arriving.is_some() {
            self.receive_rest(false)
        } else if !self.lane.fetch(small) {
            return Received::Nothing;
        } else if small.size() <= SMALL && !small.head().has(UNUSUAL) && self.due == 0 {
            return Received::Plain;
        } else {
            self.receive_unusual(small)
        };
        message.map_or(Received::Nothing, Received::Other)
    }

    #[inline(never)]
    fn receive_unusual(&mut self, small: &Small) -> Option<Message> {
        let head = small.head();
        self.due = self.due.saturating_add(head.has(Head::DEFERRED).into());
        if self.due > 0 {
            self.due -= u32::from(head.has(Head::LATE));
            self.lane.notify();
        }
        match small.size() {
            ..=SMALL if !head.has(Head::HANDLES) => Some(Message { head, body: small.to_body() }),
            size => self.receive_large(head, size, small.bytes()),
        }
    }

    fn receive_large(&mut self, head: Head, size: usize, start: &[u8]) -> Option<Message> {
        if size > MAX_MESSAGE {
            self.lane.complain();
        }
        let mut extra = self.reuse().unwrap_or_default();
        extra.bytes.clear();
        extra.source = self.source.clone().filter(|_| head.has(Head::HANDLES));
        let body = match extra.bytes.reserve(size).and_then(|()| extra.bytes.extend(start)) {
            Ok(()) => Body::Large(extra),
            Err(error) => Body::Failed(error.into()),
        };
        self.arriving = Some((Message { head, body }, size - start.len()));
        self.receive_rest(true)
    }

    #[inline(never)]
    fn receive_rest(&mut self, mut has_read: bool) -> Option<Message> {
        let (message, missing) = self.arriving.as_mut()?;
        let mut slot = Slot::default();
        let mut keep = |bytes: &[u8]| {
            if let Body::Large(extra) = &mut message.body {
                extra.bytes.extend(bytes).expect("the room is reserved");
            }
        };
        while *missing > 0 {
            let mut size =
                if *missing > LONG { self.lane.receive_run(*missing, &mut keep) } else { 0 };
            if size == 0 {
                if !self.lane.receive(&mut slot) {
                    break;
                }
                size = size_of::<Slot>().min(*missing);
                keep(&slot.as_bytes()[..size]);
            }
            *missing -= size;
            has_read = true;
        }
        if has_read {
            self.lane.notify();
        }
        self.arriving.take_if(|(_, missing)| *missing == 0).map(|(message, _)| message)
    }

    /// Keeps a body's buffer for a later message.
    #[inline]
    pub fn recycle(&mut self, body: Body) {
        if let Body::Large(mut extra) = body
            && extra.size() <= MAX_SPARE
        {
            extra.source = None;
            self.spare = Some(extra);
        }
    }

    pub fn take_kept(&mut self, serial: u32) -> Option<Message> {
        self.kept.extract_if(.., |message| message.head.object.index == serial).next()
    }

    pub fn reuse(&mut self) -> Option<Box<Extra>> {
        self.spare.take()
    }
}

/// Copies as much as fits, and returns how much that was.
#[inline]
fn fill(room: &mut [u8], bytes: &[u8]) -> usize {
    let size = room.len().min(bytes.len());
    room[..size].copy_from_slice(&bytes[..size]);
    size
}
