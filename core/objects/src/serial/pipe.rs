//! A lane as two streams of bytes. Each slot is a count, and then its bytes but for the zeros at
//! its end.
//!
//! Each pipe has credit of its own, so one that is not being read holds up no other.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use zerocopy::IntoBytes;

use super::Garbled;
use super::frame::{SEGMENT, Segment};
use crate::link::{Client, Lane, Slot, Small, client_on};
use crate::sys::{self, Mutex};

/// The most bytes that an end holds unread, and so the other's credit.
const WINDOW: usize = 1024;
/// The most that wait to be sent.
const OUTBOX: usize = 2 * SEGMENT;

/// Has the line polled soon. Any thread may ring it.
pub type Bell = Box<dyn Fn() + Send + Sync>;

#[derive(Default)]
struct Bytes {
    outbox: VecDeque<u8>,
    inbox: VecDeque<u8>,
    /// Those that have been sent, and whose credit has not come back.
    spent: usize,
    /// Those that have been read, and whose credit has not gone back.
    freed: usize,
}

impl Bytes {
    fn has_room(&self) -> bool {
        self.outbox.len() + 1 + size_of::<Slot>() <= OUTBOX
    }

    fn has_slot(&self) -> bool {
        self.inbox.front().is_some_and(|&size| usize::from(size) < self.inbox.len())
    }

    fn owes_credit(&self) -> bool {
        self.freed >= WINDOW / 2
    }
}

pub struct Pipe {
    bytes: Mutex<Bytes>,
    /// A copy of what those last said, so that an idle plane takes no lock.
    has_slot: AtomicBool,
    has_complaint: AtomicBool,
    bell: Arc<Bell>,
}

impl Pipe {
    pub fn new(bell: Arc<Bell>) -> Arc<Self> {
        let (bytes, has_slot, has_complaint) = Default::default();
        Arc::new(Self { bytes, has_slot, has_complaint, bell })
    }

    /// What it has to send, as the pipe with this number.
    pub fn segment(&self, pipe: u16) -> Option<Segment> {
        let own = &mut *self.bytes.lock();
        let size = own.outbox.len().min(WINDOW - own.spent).min(SEGMENT);
        (size > 0 || own.owes_credit()).then(|| {
            own.spent += size;
            let credit = core::mem::take(&mut own.freed) as u16;
            Segment { pipe, credit, bytes: own.outbox.drain(..size).collect() }
        })
    }

    pub(super) fn accept(&self, Segment { credit, bytes, .. }: &Segment) -> Result<(), Garbled> {
        let own = &mut *self.bytes.lock();
        own.spent = own.spent.checked_sub(usize::from(*credit)).ok_or(Garbled)?;
        if own.inbox.len() + own.freed + bytes.len() > WINDOW {
            return Err(Garbled);
        }
        own.inbox.extend(bytes);
        self.has_slot.store(own.has_slot(), Relaxed);
        Ok(())
    }

    /// Whether what came through it has made no sense.
    pub fn has_complaint(&self) -> bool {
        self.has_complaint.load(Relaxed)
    }
}

/// A session's pipes for calls: one for each plane that can be called.
#[derive(Clone)]
pub struct Lanes(pub(super) Vec<Arc<Pipe>>);

impl Lanes {
    /// Opens this end of the lane to a plane, once.
    pub fn to(&self, plane: u16) -> Box<dyn Lane> {
        Box::new(PipeLane::on(&self.0[usize::from(plane)]))
    }

    /// Like [`to`](Self::to), for an owner that takes no call while its replies wait for the line.
    /// They then cannot fill its heap. The caller must read them unasked.
    pub(crate) fn paced(&self, plane: u16) -> Box<dyn Lane> {
        Box::new(PipeLane { is_paced: true, ..PipeLane::on(&self.0[usize::from(plane)]) })
    }
}

pub struct PipeLane {
    pipe: Arc<Pipe>,
    is_paced: bool,
}

impl PipeLane {
    pub fn on(pipe: &Arc<Pipe>) -> Self {
        Self { pipe: pipe.clone(), is_paced: false }
    }
}

impl Lane for PipeLane {
    fn send(&self, slot: &Slot, _: bool) -> bool {
        let (bytes, own) = (slot.as_bytes(), &mut *self.pipe.bytes.lock());
        let size = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let has_room = own.has_room();
        if has_room {
            sys::in_runtime(|| own.outbox.extend([size as u8].iter().chain(&bytes[..size])));
        }
        has_room
    }

    fn post(&self, small: &Small, is_streaming: bool) -> bool {
        let is_sent = self.send(&small.slot, is_streaming);
        self.notify();
        is_sent
    }

    fn notify(&self) {
        (self.pipe.bell)();
    }

    fn has_room(&self) -> bool {
        self.pipe.bytes.lock().has_room()
    }

    fn receive(&self, slot: &mut Slot) -> bool {
        if !self.has_mail() {
            return false;
        }
        let mut own = self.pipe.bytes.lock();
        let size = own.inbox.pop_front().map_or(0, usize::from);
        *slot = Slot::default();
        slot.as_mut_bytes().iter_mut().zip(own.inbox.drain(..size)).for_each(|(to, it)| *to = it);
        own.freed += 1 + size;
        self.pipe.has_slot.store(own.has_slot(), Relaxed);
        let owes_credit = own.owes_credit();
        drop(own);
        if size > size_of::<Slot>() {
            self.complain();
        } else if owes_credit {
            self.notify();
        }
        size <= size_of::<Slot>()
    }

    fn has_mail(&self) -> bool {
        self.pipe.has_slot.load(Relaxed) && (!self.is_paced || self.has_room())
    }

    /// Whoever polls the line tells this end of every move.
    fn set_polling(&self, _: bool) {}

    fn complain(&self) {
        self.pipe.has_complaint.store(true, Relaxed);
        self.notify();
    }

    fn into_client(self: Box<Self>) -> Box<dyn Client> {
        client_on(self)
    }
}
