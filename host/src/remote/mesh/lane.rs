//! Lanes over a link.
//!
//! A lane that has just been used reads the wire itself, so a call and its reply need no other
//! thread. Otherwise the envoy reads for it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use codelet_objects::Epoch;
use codelet_objects::link::{Client, Lane, Slot, Small, client_on};
use zerocopy::IntoBytes;

use super::pipes::{BATCH, Era, Key, Signal};
use super::{Haste, Link};

const SLOT: usize = size_of::<Slot>();

/// How often a lane reads the wire in vain before it leaves that to the envoy. It is a system call,
/// and a busy thread looks for calls between any two tasks.
const KEENNESS: u32 = 500;

pub fn key(caller: u16, owner: u16) -> Key {
    u32::from(caller) << 16 | u32::from(owner)
}

pub fn ends(key: Key) -> (u16, u16) {
    ((key >> 16) as u16, key as u16)
}

struct NetLane {
    link: Arc<Link>,
    pipe: usize,
    era: Era,
    signal: Arc<Signal>,
    /// Whole slots that have come, and how many of their bytes have been taken.
    mail: RefCell<Vec<u8>>,
    taken: Cell<usize>,
    keenness: Cell<u32>,
    /// Whether it has had mail since it last found none. The wire is then likely to be empty.
    is_sated: Cell<bool>,
    is_polling: Cell<bool>,
}

impl Link {
    /// Opens this machine's end of the lane from a system to a plane, once for each of their
    /// epochs. An earlier lane sends no more.
    pub fn lane(self: &Arc<Self>, epochs: [Epoch; 2], caller: u16, owner: u16) -> Box<dyn Lane> {
        let pipes = &mut self.lock().pipes;
        let (pipe, era) = (pipes.index(key(caller, owner)), Era::of(epochs));
        // The other end hears of that with the first bytes, which is soon enough.
        pipes.begin(pipe, era);
        let (link, signal) = (self.clone(), pipes.all[pipe].signal.clone());
        let (mail, taken, keenness, is_sated, is_polling) = Default::default();
        Box::new(NetLane { link, pipe, era, signal, mail, taken, keenness, is_sated, is_polling })
    }
}

impl NetLane {
    /// Queues as many whole slots as there is room for, and returns their size.
    #[inline]
    fn write(&self, bytes: &[u8], haste: Haste) -> usize {
        let state = &mut *self.link.lock();
        let size = bytes.len().min(state.pipes.all[self.pipe].room(self.era)) / SLOT * SLOT;
        if size > 0 {
            state.pipes.write(self.pipe, &bytes[..size]);
            self.link.dispatch(state, haste);
        }
        self.keenness.set(KEENNESS);
        size
    }

    /// Gives `take` up to `most` bytes of mail, and returns how many.
    #[inline]
    fn read(&self, most: usize, take: impl FnOnce(&[u8])) -> usize {
        if !self.has_mail() {
            return 0;
        }
        let (mail, start) = (self.mail.borrow(), self.taken.get());
        let size = most.min(mail.len() - start);
        take(&mail[start..][..size]);
        self.taken.set(start + size);
        size
    }

    #[inline(never)]
    fn collect(&self) -> bool {
        let (link, state) = (&self.link, &mut *self.link.lock());
        // Whatever was gathering has no more to wait for.
        if link.is_dirty.load(Relaxed) {
            link.push(state);
        }
        let has_mail = self.signal.has_mail.load(Relaxed);
        if !has_mail && !self.is_sated.replace(false) && self.keenness.get() > 0 {
            link.pull(state);
            self.keenness.set(self.keenness.get() - 1);
            if self.is_polling.get() {
                link.porter.set_driven(self.keenness.get() > 0);
            }
        }
        if !self.signal.has_mail.load(Relaxed) {
            return false;
        }
        let (mail, pipe) = (&mut *self.mail.borrow_mut(), &mut state.pipes.all[self.pipe]);
        mail.clear();
        self.taken.set(0);
        if pipe.their_era != self.era {
            if pipe.remains.0 == self.era {
                *mail = std::mem::take(&mut pipe.remains.1);
                mail.truncate(mail.len() / SLOT * SLOT);
            }
            return !mail.is_empty();
        }
        self.signal.has_mail.store(false, Relaxed);
        let inbox = &mut pipe.inbox;
        std::mem::swap(mail, inbox);
        inbox.extend(mail.drain(mail.len() / SLOT * SLOT..));
        if state.pipes.take(self.pipe, mail.len()) {
            link.dispatch(state, Haste::Now);
        }
        self.keenness.set(KEENNESS);
        self.is_sated.set(true);
        !mail.is_empty()
    }
}

impl Lane for NetLane {
    fn send(&self, slot: &Slot, _: bool) -> bool {
        self.write(slot.as_bytes(), Haste::Soon) > 0
    }

    fn send_run(&self, bytes: &[u8]) -> usize {
        // Each piece is then still in the cache when it is sealed. It fills one batch.
        self.write(&bytes[..bytes.len().min(BATCH - SLOT)], Haste::Soon)
    }

    #[inline]
    fn post(&self, small: &Small, is_streaming: bool) -> bool {
        self.write(small.slot.as_bytes(), if is_streaming { Haste::Soon } else { Haste::Now }) > 0
    }

    fn notify(&self) {
        if self.link.is_dirty.load(Relaxed) {
            self.link.push(&mut self.link.lock());
        }
    }

    fn has_room(&self) -> bool {
        self.link.lock().pipes.all[self.pipe].room(self.era) >= SLOT
    }

    #[inline]
    fn receive(&self, slot: &mut Slot) -> bool {
        self.read(SLOT, |bytes| slot.as_mut_bytes().copy_from_slice(bytes)) > 0
    }

    fn receive_run(&self, most: usize, take: &mut dyn FnMut(&[u8])) -> usize {
        self.read(most / SLOT * SLOT, take)
    }

    #[inline]
    fn has_mail(&self) -> bool {
        self.taken.get() < self.mail.borrow().len()
            || (self.keenness.get() > 0 || self.signal.has_mail.load(Relaxed)) && self.collect()
    }

    fn set_polling(&self, is_polling: bool) {
        self.link.lock().pipes.all[self.pipe].is_polling = is_polling;
        if self.is_polling.replace(is_polling) && !is_polling && self.keenness.get() > 0 {
            self.link.porter.set_driven(false);
        }
    }

    fn into_client(self: Box<Self>) -> Box<dyn Client> {
        client_on(self)
    }
}
