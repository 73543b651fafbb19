//! Calling lower down the stack, and coming back without returning.

use core::arch::asm;

/// What [`call_on`] pushes.
pub const SAVED_BYTES: usize = 32;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, sp", out(reg) sp, options(nomem, preserves_flags)) };
    sp
}

/// Calls `body(data)` with its stack at `base`, and returns `false` if it [left](leave) instead.
///
/// # Safety
/// That call is safe, `saved` can be written, and nothing lives below `base`, which is aligned.
#[inline(always)]
pub unsafe fn call_on(
    base: usize,
    saved: *mut usize,
    body: unsafe extern "C" fn(*mut ()),
    data: *mut (),
) -> bool {
    let has_returned: usize;
    // SAFETY: the caller's. Either way of coming to the label restores sp, r6 and r7, and every
    // other register is declared lost.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            "adr r4, 2f",
            "adds r4, #1",
            "push {{r4, r5}}",
            "mov r4, sp",
            "str r4, [r2]",
            "mov sp, r3",
            "blx r1",
            "mov sp, r4",
            "pop {{r4, r5}}",
            "movs r0, #1",
            ".balign 4",
            "2: pop {{r6, r7}}",
            inout("r0") data => has_returned,
            inout("r1") body => _,
            inout("r2") saved => _,
            inout("r3") base => _,
            out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r11") _,
            out("r12") _, out("lr") _,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
        );
    }
    has_returned != 0
}

/// Makes a [`call_on`] return `false`.
///
/// # Safety
/// It wrote `saved`, and has not returned. The frames since then are never reused.
pub unsafe fn leave(saved: usize) -> ! {
    // SAFETY: the caller's.
    unsafe {
        asm!("mov sp, r0", "pop {{r4, r5}}", "movs r0, #0", "bx r4", in("r0") saved, options(noreturn))
    }
}
