//! Surviving a full heap, which Rust reports with a panic that cannot unwind here.
//!
//! Users' code runs lower down the stack than the plane's loop. When it runs out of heap, its
//! frames are left where they are for good, as a thread's are that never wakes, and the loop goes
//! on. So no destructor is skipped over memory that is then reused.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch;
use crate::board::BOARD_STACK;

/// The most stack that is kept for the plane's loop. It gets a quarter of a smaller one.
const LOOP_STACK: usize = 32 << 10;

/// Each is used by its own core alone.
struct Guard {
    /// The loop's stack pointer while users' code runs, and otherwise 0.
    saved: AtomicUsize,
    /// Where that code's stack starts, once it has run.
    base: AtomicUsize,
}

static GUARDS: [Guard; arch::CORES] =
    [const { Guard { saved: AtomicUsize::new(0), base: AtomicUsize::new(0) } }; arch::CORES];

/// Calls `body(data)`, and returns whether it came back. Calls must not nest.
///
/// LTO inlines it, so a loop of calls saves its registers once.
///
/// # Safety
/// That call is safe.
#[inline(always)]
pub unsafe fn guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool {
    let Guard { saved, base } = &GUARDS[arch::core()];
    // An unset base wraps round.
    let is_clear = base.load(Relaxed).wrapping_sub(1) < arch::stack_pointer() - arch::SAVED_BYTES;
    if saved.load(Relaxed) != 0 || !is_clear {
        begin();
    }
    // SAFETY: the caller's, and nothing lives on this core's stack below the base.
    let has_returned = unsafe { arch::call_on(base.load(Relaxed), saved.as_ptr(), body, data) };
    saved.store(0, Relaxed);
    has_returned
}

/// Sets this core's base, on its first call.
#[cold]
fn begin() {
    let Guard { saved, base } = &GUARDS[arch::core()];
    assert_eq!(saved.load(Relaxed), 0, "guards do not nest");
    assert_eq!(base.load(Relaxed), 0, "the board's `stack` is too small for the runtime");
    base.store((arch::stack_pointer() - LOOP_STACK.min(BOARD_STACK / 4)) & !15, Relaxed);
}

/// Whether this core is in users' code that can be abandoned: it holds none of the runtime's locks.
pub fn can_abandon() -> bool {
    GUARDS[arch::core()].saved.load(Relaxed) != 0
        && !crate::heap::codelet_local().is_in_runtime()
        && !crate::log::is_open()
}

/// Leaves users' code for good, if that can be done.
///
/// # Panics
/// If too much stack has been lost this way.
pub fn abandon() {
    if can_abandon() {
        let Guard { saved, base } = &GUARDS[arch::core()];
        base.store(arch::stack_pointer() & !15, Relaxed);
        // Or some later method would be blamed for overflowing what was left.
        assert!(
            saved.load(Relaxed) - base.load(Relaxed) < BOARD_STACK / 2,
            "so many calls have run out of heap that their frames fill the stack"
        );
        // SAFETY: a `call_on` on this core saved that, and has not returned.
        unsafe { arch::leave(saved.load(Relaxed)) }
    }
}
