//! From reset to Rust, and from a trap back to it.
//!
//! A hart is denied all memory below its own stack, so that an overflow traps however large the
//! frame. A trap starts again at the top of the stack, and never returns.

use core::arch::global_asm;

global_asm!(
    r#"
    .option push
    .option arch, +m, +a
    .section .text.entry, "ax"
    .global _start
_start:
    tail .Lstart

    .section .text.start, "ax"
.Lstart:
    csrr tp, mhartid            # QEMU leaves its translated code at each read of a CSR
    call .Lfind_stack
    la t0, .Ltrap
    csrw mtvec, t0
    li t0, 1 << 13              # mstatus.FS: turn the FPU on
    csrs mstatus, t0
    csrwi mie, 1 << 3           # MSIE: the doorbell ends a wfi

    li t0, 0x20000000 >> 2      # PMP entry 1: from above the devices up to the stack
    csrw pmpaddr0, t0
    sub t0, sp, t1
    srli t0, t0, 2
    csrw pmpaddr1, t0
    li t0, 0x88 << 8            # locked, so it binds machine mode; no access
    csrw pmpcfg0, t0

    la t2, .Lis_zeroed
    csrr t0, mhartid
    bnez t0, 3f
    la t0, _bss_start           # hart 0 zeroes .bss, which real RAM does not do
    la t1, _bss_end
1:  bgeu t0, t1, 2f
    sd zero, (t0)
    addi t0, t0, 8
    j 1b
2:  fence w, w
    li t0, 1
    sw t0, (t2)
    call {started}
3:  lw t0, (t2)
    bnez t0, 4f
    wfi                         # until hart 0 rings
    j 3b
4:  fence r, rw
    call {started}

    .balign 4
.Ltrap:
    mv a3, sp
    call .Lfind_stack
    csrr a0, mcause
    csrr a1, mepc
    csrr a2, mtval
    sub a4, sp, t1
    call {trapped}

    # Sets sp to the top of this hart's stack, and t1 to its size. Parks a hart that has none.
.Lfind_stack:
    csrr t0, mhartid
    lui t1, %hi(_cores)
    addi t1, t1, %lo(_cores)
    bgeu t0, t1, 5f
    lui t1, %hi(_stack_size)
    addi t0, t0, 1
    mul t0, t0, t1
    la sp, _stacks_start
    add sp, sp, t0
    ret
5:  wfi
    j 5b

    .section .data
    .balign 4
.Lis_zeroed:
    .word 0
    .option pop
    "#,
    started = sym crate::hart::started,
    trapped = sym crate::hart::trapped,
);
