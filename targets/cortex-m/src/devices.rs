//! The doorbell, and SysTick as both the clock and the timer.
//!
//! SysTick stops once a sleep has outlasted its period, so the clock leaves out long sleeps.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::Register;

unsafe extern "C" {
    safe static BOARD_INTERRUPT: usize;
    /// How many pairs of a register and a value follow.
    safe static BOARD_CLEAR: usize;
    safe fn codelet_tick();
}

const SYST_CSR: Register = Register(0xe000_e010);
const SYST_RVR: Register = Register(0xe000_e014);
const SYST_CVR: Register = Register(0xe000_e018);
const ICSR: Register = Register(0xe000_ed04);
const NVIC_ISER: usize = 0xe000_e100;
const NVIC_ICER: usize = 0xe000_e180;
/// With the core's own clock, and the interrupt.
const STOPPED: usize = 0b110;
const RUNNING: usize = 0b111;
const IS_TICK_PENDING: usize = 1 << 26;
const LONGEST_PERIOD: usize = 1 << 24;

static IS_RUNG: AtomicBool = AtomicBool::new(false);
static IS_BEATING: AtomicBool = AtomicBool::new(false);
static PERIOD: AtomicUsize = AtomicUsize::new(0);
/// The periods that have ended. Only SysTick's handler writes it.
static PERIODS: AtomicUsize = AtomicUsize::new(0);

/// This core's index among the board's.
#[inline(always)]
pub fn core() -> usize {
    0
}

/// Whether the core is handling an interrupt or a fault.
#[inline(always)]
pub fn is_in_handler() -> bool {
    let exception: usize;
    // SAFETY: reads a register, which is the same throughout a function.
    unsafe {
        asm!("mrs {}, ipsr", out(reg) exception, options(nomem, nostack, pure, preserves_flags))
    };
    exception != 0
}

/// Lets an interrupt be taken, by the handler that `codelet::interrupt!` has defined for it.
pub fn enable_interrupt(number: u8) {
    Register(NVIC_ISER + usize::from(number / 32) * 4).set(1 << (number % 32));
}

/// Ends the core's sleep, or its next.
pub fn ring(_core: usize) {
    IS_RUNG.store(true, Relaxed);
}

/// Sleeps until the doorbell has been rung, and clears it.
pub fn wait_for_doorbell() {
    let (start, mut has_timer_stopped) = (PERIODS.load(Relaxed), false);
    // SAFETY: a masked interrupt still ends a `wfi`, so none is lost between the look and the wait.
    unsafe {
        asm!("cpsid i");
        while !IS_RUNG.load(Relaxed) {
            if !has_timer_stopped && PERIODS.load(Relaxed) != start {
                SYST_CSR.set(STOPPED);
                has_timer_stopped = true;
            }
            asm!("dsb", "wfi", "cpsie i", "isb", "cpsid i");
        }
        IS_RUNG.store(false, Relaxed);
        asm!("cpsie i");
    }
    if has_timer_stopped {
        SYST_CSR.set(RUNNING);
    }
}

/// Sleeps for good.
pub fn stop() -> ! {
    SYST_CSR.set(0);
    (0..8).for_each(|word| Register(NVIC_ICER + 4 * word).set(usize::MAX));
    loop {
        // SAFETY: it only waits.
        unsafe { asm!("wfi") }
    }
}

/// The clock.
pub fn ticks() -> u64 {
    let period = PERIOD.load(Relaxed);
    loop {
        let (periods, was_pending) = (PERIODS.load(Relaxed), ICSR.get() & IS_TICK_PENDING);
        let left = SYST_CVR.get();
        if ICSR.get() & IS_TICK_PENDING == was_pending && PERIODS.load(Relaxed) == periods {
            // A period ends as the count reaches 0, perhaps before its interrupt is taken.
            let into_period = if left == 0 { 0 } else { period - left };
            let periods = periods as u64 + u64::from(was_pending != 0);
            return monotonic(periods * period as u64 + into_period as u64);
        }
    }
}

/// An emulator's count can wrap a little before it raises the interrupt.
fn monotonic(ticks: u64) -> u64 {
    static LATEST: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    let [lower, upper] = LATEST.each_ref().map(|half| half.load(Relaxed) as u64);
    let ticks = ticks.max(upper << 32 | lower);
    LATEST[0].store(ticks as usize, Relaxed);
    LATEST[1].store((ticks >> 32) as usize, Relaxed);
    ticks
}

/// Starts the clock, and the doorbell. Calls `codelet_tick` at least once in each `period` of ticks,
/// if there is one, while the core is awake.
pub fn start_timer(period: Option<usize>) {
    IS_BEATING.store(period.is_some(), Relaxed);
    let period = period.map_or(LONGEST_PERIOD, |period| period.min(LONGEST_PERIOD));
    PERIOD.store(period, Relaxed);
    SYST_RVR.set(period - 1);
    SYST_CVR.set(0);
    SYST_CSR.set(RUNNING);
    enable_interrupt(BOARD_INTERRUPT as u8);
}

#[unsafe(no_mangle)]
extern "C" fn _codelet_systick() {
    PERIODS.store(PERIODS.load(Relaxed).wrapping_add(1), Relaxed);
    if IS_BEATING.load(Relaxed) {
        codelet_tick();
    }
}

#[unsafe(no_mangle)]
extern "C" fn _codelet_doorbell() {
    let word = |index| Register((&raw const BOARD_CLEAR).addr() + 4 + 4 * index).get();
    (0..BOARD_CLEAR).for_each(|pair| Register(word(2 * pair)).set(word(2 * pair + 1)));
    IS_RUNG.store(true, Relaxed);
}
