//! The host's end of a stream.

use std::marker::PhantomData;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use zerocopy::IntoBytes;

use super::{Outlet, Sink};
use crate::{CallError, Directory, Plain};

/// Some items of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Block<T> {
    /// How many blocks were lost just before this one.
    pub lost: u64,
    /// Empty if this only reports a loss at the end of the stream.
    pub items: Vec<T>,
}

/// A stream's blocks, in order. `next` waits, so only a program's own thread may call it.
pub struct Blocks<T> {
    queue: Receiver<Block<u8>>,
    /// `None` once the end has been reported.
    end: Option<End>,
    items: PhantomData<fn() -> T>,
}

/// Once a stream is finished: the blocks that were lost after its last.
type End = Arc<OnceLock<u64>>;

#[doc(hidden)]
pub struct Queue {
    blocks: SyncSender<Block<u8>>,
    lost: u64,
    end: End,
}

impl Queue {
    pub(super) fn put(&mut self, lost: u64, bytes: &[u8]) -> bool {
        let lost = std::mem::take(&mut self.lost).saturating_add(lost);
        match self.blocks.try_send(Block { lost, items: bytes.into() }) {
            Ok(()) => {}
            Err(TrySendError::Full(_)) => self.lost = lost.saturating_add(1),
            Err(TrySendError::Disconnected(_)) => return false,
        }
        true
    }

    pub(super) fn finish(self, lost: u64) {
        self.end.get_or_init(|| self.lost.saturating_add(lost));
    }
}

impl<T: Plain> Blocks<T> {
    /// Opens a stream, in which `depth` blocks can be on their way, and as many wait to be read.
    pub fn open(universe: &Directory, depth: u16) -> Result<(Outlet<T>, Self), CallError> {
        let (depth, end) = (depth.max(1), End::default());
        let (blocks, queue) = mpsc::sync_channel(depth.into());
        let plane = universe.planes().find(|plane| plane.is_near());
        let plane = plane.expect("every address space has a plane");
        let sink = Sink::new_on(plane, Queue { blocks, lost: 0, end: end.clone() });
        sink.ready().wait()?;
        let (in_flight, lost, is_closed, items) = Default::default();
        let outlet = Outlet { sink, depth: depth.into(), in_flight, lost, is_closed, items };
        Ok((outlet, Self { queue, end: Some(end), items: PhantomData }))
    }
}

impl<T: Plain> Iterator for Blocks<T> {
    type Item = Result<Block<T>, CallError>;

    fn next(&mut self) -> Option<Self::Item> {
        if codelet_objects::sys::is_plane() {
            return self.end.take().map(|_| Err(CallError::WaitInMethod));
        }
        let Ok(Block { lost, items: bytes }) = self.queue.recv() else {
            return match self.end.take()?.get() {
                Some(0) => None,
                Some(&lost) => Some(Ok(Block { lost, items: Vec::new() })),
                None => Some(Err(CallError::Invalid(
                    "the stream's outlet was dropped or lost before it had finished".into(),
                ))),
            };
        };
        let mut items = Vec::from_iter((0..bytes.len() / size_of::<T>()).map(|_| T::new_zeroed()));
        let room = items.as_mut_bytes();
        room.copy_from_slice(&bytes[..room.len()]);
        Some(Ok(Block { lost, items }))
    }
}
