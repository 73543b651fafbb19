//! The doorbells and the clock of the `virt` machine.

use core::arch::asm;
use core::time::Duration;

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;

/// The CLINT's software interrupt bits, a word for each hart.
const MSIP: *mut u32 = 0x0200_0000 as _;
/// The UART's transmit register. Any byte wakes the host.
const UART: *mut u8 = 0x1000_0000 as _;
/// `time` counts at 10 MHz.
const NANOS_PER_TICK: u64 = 100;

pub struct Doorbells;

impl Doorbell for Doorbells {
    fn ring(&self, endpoint: Endpoint) {
        order_with_devices();
        match endpoint.as_unit() {
            // SAFETY: a device register of this machine, which no Rust value overlaps.
            Some(hart) => unsafe { MSIP.wrapping_add(hart).write_volatile(1) },
            // SAFETY: as above.
            None => unsafe { UART.write_volatile(0) },
        }
    }
}

/// Sleeps until this hart's doorbell has been rung, and clears it.
pub fn wait_for_doorbell() {
    // SAFETY: `wfi` only waits; the start-up code lets the software interrupt end it, untaken.
    // MSIP is a device register of this machine, which no Rust value overlaps.
    unsafe {
        asm!("wfi");
        MSIP.wrapping_add(hart_id()).write_volatile(0);
    }
    order_with_devices();
}

pub fn now() -> Duration {
    let ticks: u64;
    // SAFETY: reads a counter.
    unsafe { asm!("rdtime {}", out(reg) ticks, options(nomem, nostack)) };
    Duration::from_nanos(ticks * NANOS_PER_TICK)
}

pub fn hart_id() -> usize {
    let id;
    // SAFETY: reads a register that only the start-up code writes.
    unsafe { asm!("mv {}, tp", out(reg) id, options(nomem, nostack, pure)) };
    id
}

/// Rust's fences order memory alone, and a doorbell is a device.
fn order_with_devices() {
    // SAFETY: a fence changes no state.
    unsafe { asm!("fence iorw, iorw", options(nostack)) };
}
