//! The doorbells, the clock and the timer, which are all the CLINT's.

use core::arch::asm;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

unsafe extern "C" {
    safe static BOARD_CLINT: usize;
    safe static BOARD_FIRST_HART: usize;
    safe static BOARD_HAS_RDTIME: usize;
    safe fn codelet_tick();
}

/// Offsets in the CLINT. The first two have a register for each hart.
const MSIP: usize = 0;
const MTIMECMP: usize = 0x4000;
const MTIME: usize = 0xbff8;

/// Bits of `mie` and `mip`, and of `mstatus`.
const SOFTWARE: usize = 1 << 3;
const TIMER: usize = 1 << 7;
const ENABLED: usize = 1 << 3;

/// The ticks between timer interrupts, or 0. Every hart sets the same.
static PERIOD: AtomicUsize = AtomicUsize::new(0);

fn register(offset: usize) -> *mut u32 {
    ptr::with_exposed_provenance_mut(BOARD_CLINT + offset)
}

fn set_doorbell(core: usize, value: u32) {
    // SAFETY: a device register of this board, which no Rust value overlaps.
    unsafe { register(MSIP + 4 * (BOARD_FIRST_HART + core)).write_volatile(value) }
}

/// This core's index among the board's.
#[inline(always)]
pub fn core() -> usize {
    let index;
    // SAFETY: reads a register that only the start-up code writes.
    unsafe { asm!("mv {}, tp", out(reg) index, options(nomem, nostack, pure)) };
    index
}

/// Whether this may be a program's own interrupt handler, of which there are none here.
#[inline(always)]
pub fn is_in_handler() -> bool {
    false
}

/// Rings a core's doorbell.
pub fn ring(core: usize) {
    set_doorbell(core, 1);
}

/// Sleeps until this core's doorbell has been rung, and clears it. If the timer comes first, it is
/// off for the rest of the sleep.
pub fn wait_for_doorbell() {
    let (mut pending, mut has_timer_stopped) = (0_usize, false);
    // SAFETY: with interrupts off, a pending one ends the `wfi` and is not taken.
    unsafe {
        asm!("csrci mstatus, {}", "csrsi mie, {}", const ENABLED, const SOFTWARE);
        while pending & SOFTWARE == 0 {
            asm!("wfi", "csrr {}, mip", out(reg) pending);
            if pending & TIMER != 0 {
                asm!("csrc mie, {}", in(reg) TIMER);
                has_timer_stopped = true;
            }
        }
        set_doorbell(core(), 0);
        order_with_devices();
        if has_timer_stopped {
            set_timer();
        }
        asm!("csrci mie, {}", "csrsi mstatus, {}", const SOFTWARE, const ENABLED);
    }
}

/// Sleeps for good.
pub fn stop() -> ! {
    loop {
        // SAFETY: with no interrupt enabled, nothing ends the wait.
        unsafe { asm!("csrwi mie, 0", "wfi") }
    }
}

/// The clock.
#[inline]
pub fn ticks() -> u64 {
    let half = |is_upper: bool| -> usize {
        let value;
        // SAFETY: reads a counter, in the way that this board has.
        unsafe {
            match (BOARD_HAS_RDTIME != 0, is_upper) {
                (true, false) => asm!("rdtime {}", out(reg) value, options(nomem, nostack)),
                (true, true) => asm!("csrr {}, 0xc81", out(reg) value, options(nomem, nostack)),
                _ => value = register(MTIME).cast::<usize>().add(is_upper.into()).read_volatile(),
            }
        }
        value
    };
    if cfg!(target_arch = "riscv64") {
        return half(false) as u64;
    }
    loop {
        let (upper, lower) = (half(true), half(false));
        if half(true) == upper {
            return (upper as u64) << 32 | lower as u64;
        }
    }
}

/// Calls `codelet_tick` once in each `period` of ticks, if there is one, while this core is awake.
pub fn start_timer(period: Option<usize>) {
    PERIOD.store(period.unwrap_or(0), Relaxed);
    set_timer();
    // SAFETY: the start-up code has set the handler.
    unsafe { asm!("csrsi mstatus, {}", const ENABLED) };
}

/// Interrupts must be off, since the time is set in halves.
fn set_timer() {
    let period @ 1.. = PERIOD.load(Relaxed) else { return };
    let (next, compare) =
        (ticks() + period as u64, register(MTIMECMP + 8 * (BOARD_FIRST_HART + core())));
    // SAFETY: this hart's own device register, and its own interrupt.
    unsafe {
        compare.write_volatile(next as u32);
        compare.add(1).write_volatile((next >> 32) as u32);
        asm!("csrs mie, {}", in(reg) TIMER);
    }
}

pub(crate) extern "C" fn on_timer() {
    codelet_tick();
    set_timer();
}

/// Rust's fences order memory alone, and a doorbell is a device.
#[inline]
pub fn order_with_devices() {
    // SAFETY: a fence changes no state.
    unsafe { asm!("fence iorw, iorw", options(nostack)) };
}

/// Makes this core see code that has been copied.
pub fn refetch_instructions() {
    // SAFETY: a fence changes no state.
    unsafe { asm!("fence.i", options(nostack)) };
}

/// The window must be coherent or uncached.
#[inline(always)]
pub fn clean(_address: usize, _bytes: usize) {}

/// As for [`clean`].
#[inline(always)]
pub fn invalidate(_address: usize, _bytes: usize) {}
