//! Calling lower down the stack, and coming back without returning.

use core::arch::asm;

/// What [`call_on`] pushes.
pub const SAVED_BYTES: usize = 32;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reads a register.
    unsafe { asm!("mv {}, sp", out(reg) sp, options(nomem)) };
    sp
}

/// Calls `body(data)` with its stack at `base`, and returns `false` if it [left](leave) instead.
/// It saves only the registers that Rust cannot be told are lost.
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
    // SAFETY: the caller's. Either way of coming to the label restores sp, s0 and s1, and every
    // other register is declared lost.
    unsafe {
        asm!(
            with_slots!(
                "addi sp, sp, -32",
                "save s0, 0",
                "save s1, 1",
                "lla t0, 2f",
                "save t0, 2",
                "mv s0, sp",
            ),
            "mv sp, a3",
            cfg_select! { target_arch = "riscv64" => { "sd s0, (a2)" } _ => { "sw s0, (a2)" } },
            with_slots!(
                "jalr a1",
                "mv sp, s0",
                "li a0, 1",
                "2: load s0, 0",
                "load s1, 1",
                "addi sp, sp, 32",
            ),
            inout("a0") data => has_returned,
            in("a1") body,
            in("a2") saved,
            in("a3") base,
            out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _, out("s7") _,
            out("s8") _, out("s9") _, out("s10") _, out("s11") _,
            out("fs0") _, out("fs1") _, out("fs2") _, out("fs3") _, out("fs4") _, out("fs5") _,
            out("fs6") _, out("fs7") _, out("fs8") _, out("fs9") _, out("fs10") _, out("fs11") _,
            clobber_abi("C"),
        );
    }
    has_returned != 0
}

/// Makes a [`call_on`] return `false`.
///
/// # Safety
/// It wrote `saved` on this core, and has not returned. The frames since then are never reused.
pub unsafe fn leave(saved: usize) -> ! {
    // SAFETY: the caller's.
    unsafe {
        asm!(
            with_slots!("mv sp, a0", "load t0, 2", "li a0, 0", "jr t0"),
            in("a0") saved,
            options(noreturn),
        );
    }
}
