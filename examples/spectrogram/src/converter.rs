//! Stands for an analogue-to-digital converter: the MPS2's timer 0, whose interrupt plays a
//! recording a few samples at a time, as a converter with a FIFO would.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use codelet::Feed;

use crate::FRAME;

pub static SAMPLES: Feed<8192> = Feed::new();

/// Marks a frame's first word. Each other has 15 bits of its sample's index, and the sample.
pub const NEW_FRAME: u32 = 1 << 31;

const BURST: usize = 32;
const CLOCK: u32 = 25_000_000;
const INTERRUPT: u8 = 8;

#[derive(Clone, Copy)]
enum Register {
    Control = 0x4000_0000,
    Reload = 0x4000_0008,
    Clear = 0x4000_000c,
}

impl Register {
    fn set(self, value: u32) {
        // SAFETY: a register of the timer, which nothing else uses.
        unsafe {
            core::ptr::with_exposed_provenance_mut::<u32>(self as usize).write_volatile(value)
        }
    }
}

static RECORDING: spin::Once<Vec<i16>> = spin::Once::new();
static PLAYED: AtomicUsize = AtomicUsize::new(0);

/// Returns `false` if it has been started before.
pub fn start(recording: Vec<i16>, rate: u32) -> bool {
    if RECORDING.is_completed() {
        return false;
    }
    RECORDING.call_once(|| recording);
    codelet::enable_interrupt(INTERRUPT);
    Register::Reload.set(CLOCK * BURST as u32 / rate.max(1));
    const RUNS_AND_INTERRUPTS: u32 = 0b1001;
    Register::Control.set(RUNS_AND_INTERRUPTS);
    true
}

pub fn stop() {
    Register::Control.set(0);
}

// A frame opens with a word for its number, so that the reader sees which have been lost. After the
// recording comes silence, until the reader has seen the end.
codelet::interrupt!(8, || {
    Register::Clear.set(1);
    let (first, recording) = (PLAYED.load(Relaxed), RECORDING.get().map_or(&[][..], Vec::as_slice));
    if first.is_multiple_of(FRAME) {
        SAMPLES.post(NEW_FRAME | (first / FRAME) as u32);
    }
    for index in first..first + BURST {
        let sample = recording.get(index).copied().unwrap_or(0);
        SAMPLES.post(((index as u32) << 16 | u32::from(sample as u16)) & !NEW_FRAME);
    }
    PLAYED.store(first + BURST, Relaxed);
});
