//! From reset to Rust, and from a trap back to it.
//!
//! A hart may not write below its own stack, so that an overflow traps however large the frame.
//! Traps run on the top of the stack, which is kept for them. Only the timer's returns.

use core::arch::global_asm;

unsafe extern "Rust" {
    safe fn codelet_trap(cause: &str, pc: usize, caller: usize, address: Option<usize>) -> !;
}

global_asm!(
    with_slots!(
        r#"
    .option push
    .option arch, +m, +a
    .section .text.entry, "ax"
    .global _start
_start:
    tail .Lstart

    .section .text.start, "ax"
.Lstart:
    csrwi mie, 0
    csrr tp, mhartid            # QEMU leaves its translated code at each read of a CSR
    lw t0, BOARD_FIRST_HART
    sub tp, tp, t0
    lw t0, BOARD_CORES
    bgeu tp, t0, .Lpark
    la t0, .Ltrap
    csrw mtvec, t0
    li t0, 1 << 13              # mstatus.FS: turn the FPU on
    csrs mstatus, t0

    la sp, BOARD_GUARD          # PMP entry 1: from the guard up to the stack
    load t0, 0
    srli t0, t0, 2
    csrw pmpaddr0, t0
    call .Lfind_stack
    srli t0, a4, 2
    csrw pmpaddr1, t0
    li t0, 0x8d << 8            # locked, so it binds machine mode; read and execute
    csrw pmpcfg0, t0
    add sp, a4, t1
    csrw mscratch, sp
    addi sp, sp, -{trap_stack}

    beqz tp, 2f
    csrwi mie, 1 << 3           # the others wait until hart 0 has set memory up, and rings
1:  wfi
    csrr t0, mip
    andi t0, t0, 1 << 3
    beqz t0, 1b
    csrwi mie, 0
    fence iorw, iorw
2:  call codelet_start

.Lpark:
    wfi
    j .Lpark

    # Sets a4 to the bottom of this hart's stack, and t1 to its size.
.Lfind_stack:
    mv t0, tp
    bnez t0, 4f
    lw t0, BOARD_CORES          # core 0's is the highest, so that it can lend from it
4:  addi t0, t0, -1
    lw t1, BOARD_STACK
    mul t0, t0, t1
    la a4, _stacks_start
    add a4, a4, t0
    ret

    .balign 4
.Ltrap:
    csrrw sp, mscratch, sp
    addi sp, sp, -144
    .set .Lslot, 0
    .irp each, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    save \each, .Lslot
    .set .Lslot, .Lslot + 1
    .endr
    csrr a0, mcause
    bgez a0, 3f

    li t0, 3 << 13              # the FPU's registers are not saved, so using one must trap
    csrrc t0, mstatus, t0
    save t0, 16
    call {on_timer}
    load t0, 16
    csrw mstatus, t0
    .set .Lslot, 0
    .irp each, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    load \each, .Lslot
    .set .Lslot, .Lslot + 1
    .endr
    addi sp, sp, 144
    csrrw sp, mscratch, sp
    mret

3:  csrr a1, mepc
    csrr a2, mtval
    mv a3, ra
    call .Lfind_stack
    add sp, a4, t1
    csrrw a5, mscratch, sp      # in case it traps again
    sltu a4, a5, a4
    call {trapped}
    .option pop"#
    ),
    trap_stack = const if cfg!(debug_assertions) { 1024 } else { 384 },
    on_timer = sym crate::devices::on_timer,
    trapped = sym trapped,
);

extern "C" fn trapped(cause: usize, pc: usize, value: usize, ra: usize, is_below_stack: bool) -> ! {
    let (cause, address) = match cause {
        _ if is_below_stack => ("stack overflow", None),
        2 => ("illegal instruction", None),
        3 => ("breakpoint", None),
        0 | 4 | 6 => ("misaligned access", Some(value)),
        1 | 5 | 7 => ("access fault", Some(value)),
        _ => ("unexpected trap", None),
    };
    codelet_trap(cause, pc, ra, address)
}
