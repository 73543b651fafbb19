//! What the linker script says of the board: its memories, its doorbell and its clock.

use core::ptr;
use core::time::Duration;

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;

use crate::arch;

unsafe extern "C" {
    pub safe static BOARD_CORES: usize;
    pub safe static BOARD_STACK: usize;
    /// Each of these is a start and an end.
    pub safe static BOARD_BSS: [usize; 2];
    pub safe static BOARD_HEAP: [usize; 2];
    pub safe static BOARD_WINDOW: [usize; 2];
    /// Of lists, which follow their lengths. Each entry is a source, a destination and a size.
    pub safe static BOARD_COPIES: usize;
    /// Each entry is a register's address, and a value for it.
    pub safe static BOARD_SETUP: usize;
    /// A store, or else 0 and the function that rings with a pin.
    safe static BOARD_RING_HOST: [usize; 2];
    /// The clock's ticks in a second, and a tick's length in 65536ths of a nanosecond.
    safe static BOARD_CLOCK: usize;
    safe static BOARD_TICK: usize;
}

/// # Safety
/// The linker script has put so many entries after `length`.
pub unsafe fn list<const N: usize>(length: &'static usize) -> &'static [[usize; N]] {
    // The symbol covers only the length, so the pointer must not derive from it.
    let first = ptr::with_exposed_provenance(ptr::from_ref(length).addr() + size_of::<usize>());
    // SAFETY: the caller's.
    unsafe { core::slice::from_raw_parts(first, *length) }
}

/// # Safety
/// The board's file gives this as a store to a device.
pub unsafe fn store([address, value]: [usize; 2]) {
    // SAFETY: the caller's.
    unsafe { ptr::with_exposed_provenance_mut::<u32>(address).write_volatile(value as u32) }
}

/// Rings a core, which then sees all that this one has written.
pub fn ring(core: usize) {
    Doorbells.ring(Endpoint::unit(core));
}

pub struct Doorbells;

impl Doorbell for Doorbells {
    fn ring(&self, endpoint: Endpoint) {
        arch::order_with_devices();
        match (endpoint.as_unit(), BOARD_RING_HOST) {
            (Some(core), _) => arch::ring(core),
            // SAFETY: `codelet::doorbell!` has defined it with this type.
            (None, [0, pin]) => unsafe {
                core::mem::transmute::<*const (), extern "C" fn()>(ptr::with_exposed_provenance(
                    pin,
                ))()
            },
            // SAFETY: the board's own.
            (None, register) => unsafe { store(register) },
        }
    }
}

pub fn now() -> Duration {
    let (ticks, length) = (arch::ticks(), BOARD_TICK as u64);
    Duration::from_nanos((ticks >> 16) * length + (((ticks & 0xffff) * length) >> 16))
}

/// A period in the clock's ticks, and at most a second.
pub fn ticks_in(period: Duration) -> usize {
    BOARD_CLOCK / 1000 * period.as_millis().min(1000) as usize
}
