//! Surviving a full heap, which Rust reports with a panic that cannot unwind here.
//!
//! Users' code runs lower down the stack than the plane's loop. When it runs out of heap, its
//! frames are left where they are for good, as a thread's are that never wakes, and the loop goes
//! on. So no destructor is skipped over memory that is then reused.

use core::arch::asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use codelet_core::window::MAX_UNITS;

use crate::devices::hart_id;

/// The stack that is kept for the plane's loop.
const LOOP_STACK: usize = 256 << 10;

/// The most stack that may lie between the loop and users' code: half of a hart's.
const MOST_LOST: usize = 4 << 20;

/// Each is used by its own hart alone.
struct Guard {
    /// The loop's stack pointer while users' code runs, and otherwise 0.
    saved: AtomicUsize,
    /// Where that code's stack starts, once it has run.
    base: AtomicUsize,
}

static GUARDS: [Guard; MAX_UNITS] =
    [const { Guard { saved: AtomicUsize::new(0), base: AtomicUsize::new(0) } }; MAX_UNITS];

/// Calls `body(data)`, and returns whether it came back. Calls must not nest.
///
/// It saves only the registers that Rust cannot be told are lost. LTO inlines it, so a loop of
/// calls saves the rest once.
///
/// # Safety
/// That call is safe.
#[unsafe(no_mangle)]
unsafe fn codelet_guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool {
    let Guard { saved, base } = &GUARDS[hart_id()];
    if saved.load(Relaxed) != 0 || base.load(Relaxed) == 0 {
        begin();
    }
    let has_returned: usize;
    // SAFETY: the caller's, and nothing lives on this hart's stack below the base. Either way of
    // coming to the label restores sp, s0 and s1, and every other register is declared lost.
    unsafe {
        asm!(
            "addi sp, sp, -32",
            "sd s0, 0(sp)",
            "sd s1, 8(sp)",
            "lla t0, 2f",
            "sd t0, 16(sp)",
            "sd sp, (a2)",
            "mv s0, sp",
            "mv sp, a3",
            "jalr a1",
            "mv sp, s0",
            "li a0, 1",
            "2: ld s0, 0(sp)",
            "ld s1, 8(sp)",
            "addi sp, sp, 32",
            inout("a0") data => has_returned,
            in("a1") body,
            in("a2") saved.as_ptr(),
            in("a3") base.load(Relaxed),
            out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _, out("s7") _,
            out("s8") _, out("s9") _, out("s10") _, out("s11") _,
            out("fs0") _, out("fs1") _, out("fs2") _, out("fs3") _, out("fs4") _, out("fs5") _,
            out("fs6") _, out("fs7") _, out("fs8") _, out("fs9") _, out("fs10") _, out("fs11") _,
            clobber_abi("C"),
        );
    }
    saved.store(0, Relaxed);
    has_returned != 0
}

/// Sets this hart's base, on its first call.
#[cold]
fn begin() {
    let Guard { saved, base } = &GUARDS[hart_id()];
    assert_eq!(saved.load(Relaxed), 0, "guards do not nest");
    base.store(stack_pointer() - LOOP_STACK, Relaxed);
}

#[inline(always)]
fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reads a register.
    unsafe { asm!("mv {}, sp", out(reg) sp, options(nomem)) };
    sp
}

/// Whether this hart is in users' code that can be abandoned: it holds none of the runtime's locks.
pub fn can_abandon() -> bool {
    GUARDS[hart_id()].saved.load(Relaxed) != 0
        && !crate::heap::codelet_local().is_in_runtime()
        && !crate::log::is_open()
}

/// Leaves users' code for good, if that can be done.
///
/// # Panics
/// If too much stack has been lost this way.
pub fn abandon() {
    if can_abandon() {
        let Guard { saved, base } = &GUARDS[hart_id()];
        base.store(stack_pointer(), Relaxed);
        // Or some later method would be blamed for overflowing what was left.
        assert!(
            saved.load(Relaxed) - base.load(Relaxed) < MOST_LOST,
            "so many calls have run out of heap that their frames fill the stack"
        );
        // SAFETY: a `codelet_guard` on this hart saved that, with its label, and has not returned.
        unsafe {
            asm!(
                "mv sp, a0",
                "ld t0, 16(sp)",
                "li a0, 0",
                "jr t0",
                in("a0") saved.load(Relaxed),
                options(noreturn),
            );
        }
    }
}
