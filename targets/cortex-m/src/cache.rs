//! Keeping the window in step with a Cortex-M7's data cache, if the program has turned that on.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Register;

pub(crate) const CCR: Register = Register(0xe000_ed14);
const DATA_CACHE: usize = 1 << 16;
/// Cleans and invalidates the line with an address.
const DCCIMVAC: Register = Register(0xe000_ef70);
const LINE: usize = 32;

/// As the last `clean` found it. Each call's answer and each beat has one.
static IS_CACHED: AtomicBool = AtomicBool::new(false);

/// Writes cached bytes back.
///
/// QEMU 7 drops the fences of a machine with one CPU, but takes a lock to read a device. So asking
/// about the cache each time also keeps later loads behind this store.
#[inline]
pub fn clean(address: usize, bytes: usize) {
    order_with_devices();
    IS_CACHED.store(CCR.get() & DATA_CACHE != 0, Relaxed);
    invalidate(address, bytes);
}

/// Forgets cached bytes. Each line has one writer, so it does no harm to write them back first.
#[inline]
pub fn invalidate(address: usize, bytes: usize) {
    #[cold]
    fn flush(address: usize, bytes: usize) {
        order_with_devices();
        (address & !(LINE - 1)..address + bytes).step_by(LINE).for_each(|line| DCCIMVAC.set(line));
        refetch_instructions();
    }
    if IS_CACHED.load(Relaxed) {
        flush(address, bytes);
    }
}

/// Waits for every access so far, to memory or a device.
#[inline(always)]
pub fn order_with_devices() {
    // SAFETY: a barrier changes no state.
    unsafe { asm!("dsb", options(nostack, preserves_flags)) };
}

/// Makes the core see code that has been copied, and settings that have changed.
#[inline(always)]
pub fn refetch_instructions() {
    // SAFETY: barriers change no state.
    unsafe { asm!("dsb", "isb", options(nostack, preserves_flags)) };
}
