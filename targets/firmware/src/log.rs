//! The defmt sink. Each core has its own stream, so logging takes no lock.

use core::cell::{RefCell, RefMut};

use codelet_core::package::Chunk;

use crate::{arch, start};

struct Stream {
    encoder: defmt::Encoder,
    /// defmt writes a few bytes at a time, and a package holds many.
    staged: Chunk,
    is_open: bool,
}

struct Streams([RefCell<Stream>; arch::CORES]);

// SAFETY: `own` gives a core only its own stream, and refuses an interrupt handler.
unsafe impl Sync for Streams {}

static STREAMS: Streams = Streams(
    [const {
        RefCell::new(Stream {
            encoder: defmt::Encoder::new(),
            staged: Chunk::new(),
            is_open: false,
        })
    }; arch::CORES],
);

fn own() -> RefMut<'static, Stream> {
    STREAMS.0[start::own_index()].borrow_mut()
}

/// Whether this core is in the middle of a message.
pub fn is_open() -> bool {
    STREAMS.0[start::own_index()].try_borrow().map_or(true, |stream| stream.is_open)
}

fn stage(staged: &mut Chunk, bytes: &[u8]) {
    for &byte in bytes {
        if staged.push(byte).is_err() {
            send(staged);
            staged.extend([byte]);
        }
    }
}

fn send(staged: &mut Chunk) {
    if let Some(unit) = start::unit() {
        unit.log(staged);
    }
    staged.clear();
}

pub struct Logger;

// SAFETY: a core that acquires twice panics, and cores share no state.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        let Stream { encoder, staged, is_open } = &mut *own();
        assert!(!core::mem::replace(is_open, true), "logged while formatting a log message");
        encoder.start_frame(|bytes| stage(staged, bytes));
    }

    unsafe fn write(bytes: &[u8]) {
        let Stream { encoder, staged, .. } = &mut *own();
        encoder.write(bytes, |bytes| stage(staged, bytes));
    }

    unsafe fn release() {
        let Stream { encoder, staged, is_open } = &mut *own();
        encoder.end_frame(|bytes| stage(staged, bytes));
        send(staged);
        *is_open = false;
    }

    // Every frame is sent as it ends.
    unsafe fn flush() {}
}
