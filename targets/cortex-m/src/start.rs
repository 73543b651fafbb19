//! From reset to Rust, and from a fault back to it. The linker script makes the vector table.
//!
//! The stack is at the bottom of RAM, and the MPU, if there is one, makes what lies below it
//! read-only. A fault starts again at the top of the stack, and never returns.

use core::arch::global_asm;

use crate::Register;
use crate::cache::{CCR, refetch_instructions};

unsafe extern "C" {
    /// Each is a start and an end.
    safe static BOARD_GUARD: [usize; 2];
    safe static BOARD_TEXT: [usize; 2];
    safe fn codelet_start() -> !;
}

unsafe extern "Rust" {
    safe fn codelet_trap(cause: &str, pc: usize, caller: usize, address: Option<usize>) -> !;
}

const MPU_TYPE: Register = Register(0xe000_ed90);
const MPU_CTRL: Register = Register(0xe000_ed94);
const MPU_RBAR: Register = Register(0xe000_ed9c);
const MPU_RASR: Register = Register(0xe000_eda0);
const CFSR: Register = Register(0xe000_ed28);
/// The address of a memory management fault, and of a bus fault.
const MMFAR: Register = Register(0xe000_ed34);
const BFAR: Register = Register(0xe000_ed38);

const IS_V6: bool = cfg!(not(target_has_atomic = "ptr"));

global_asm!(
    r#"
    .section .text.start, "ax"
    .global _start
    .thumb_func
_start:
    ldr r0, =_stacks_end        @ a loader may have jumped here
    mov sp, r0
    .if {has_fpu}
    ldr r0, =0xe000ed88         @ CPACR: turn the FPU on
    ldr r1, =0xf << 20
    str r1, [r0]
    dsb
    isb
    .endif
    bl {started}

    .global _codelet_fault
    .thumb_func
_codelet_fault:
    .if {has_fpu}
    ldr r0, =0xe000ef34         @ FPCCR: never save the FPU's registers on the old stack
    movs r1, #0
    str r1, [r0]
    .endif
    mov r2, sp
    ldr r3, =_stacks_start
    cmp r2, r3
    blo 1f
    ldr r0, [r2, #24]           @ the pc and lr that the fault has pushed
    ldr r1, [r2, #20]
    b 2f
1:  movs r0, #0                 @ it had no room for them, but r7 leads to a return address
    movs r1, #0
    cmp r7, r3
    blo 2f
    ldr r4, =_stacks_end
    cmp r7, r4
    bhs 2f
    ldr r1, [r7, #4]
2:  ldr r4, =_stacks_end
    mov sp, r4
    bl {faulted}
    .ltorg
    "#,
    has_fpu = const cfg!(target_abi = "eabihf") as u8,
    started = sym started,
    faulted = sym faulted,
);

extern "C" fn started() -> ! {
    if IS_V6 {
        // As on a real core, where the bit is always set: trap a misaligned access.
        CCR.set(CCR.get() | 1 << 3);
    }
    let [start, end] = BOARD_GUARD;
    if end - start >= 256 && MPU_TYPE.get() & 0xff00 != 0 {
        const REGION_0: usize = 1 << 4;
        const READ_ONLY_MEMORY: usize = 0b110 << 24 | 1 << 17;
        const WITH_DEFAULT_MAP: usize = 1 << 2;
        MPU_RBAR.set(start | REGION_0);
        MPU_RASR.set(READ_ONLY_MEMORY | ((end - start).ilog2() as usize - 1) << 1 | 1);
        MPU_CTRL.set(WITH_DEFAULT_MAP | 1);
        refetch_instructions();
    }
    codelet_start()
}

extern "C" fn faulted(pc: usize, lr: usize, sp: usize, floor: usize) -> ! {
    /// The most that one instruction pushes.
    const LONGEST_PUSH: usize = 128;
    let caller = lr & !1;
    if sp < floor + LONGEST_PUSH {
        // With no pc, the call that went too deep is the best that is known.
        let pc = if pc == 0 { caller.saturating_sub(2) } else { pc };
        codelet_trap("stack overflow", pc, caller, None);
    }
    // ARMv6-M does not say why, but the instruction does.
    let status = if IS_V6 { 0 } else { CFSR.get() };
    let has = |bits: usize| status & bits != 0;
    // SAFETY: the linker script says that this is code.
    let opcode = (BOARD_TEXT[0]..BOARD_TEXT[1])
        .contains(&pc)
        .then(|| unsafe { core::ptr::with_exposed_provenance::<u8>(pc | 1).read_volatile() });
    let (cause, address) = match opcode {
        Some(0xbe) => ("breakpoint", None),
        _ if opcode == Some(0xde) || has(0b1111 << 16) => ("illegal instruction", None),
        _ if has(1 << 24) => ("misaligned access", None),
        _ if has(1 << 7) => ("access fault", Some(MMFAR.get())),
        _ if has(1 << 15) => ("access fault", Some(BFAR.get())),
        _ if IS_V6 || has(0xffff) => ("access fault", None),
        _ => ("unexpected exception", None),
    };
    codelet_trap(cause, pc, caller, address)
}
