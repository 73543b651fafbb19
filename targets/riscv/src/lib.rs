//! What `codelet-firmware` needs of RISC-V harts, of 32 or 64 bits, in machine mode with a CLINT.
//!
//! The timer's is the only interrupt that is taken. A doorbell only ends a `wfi`.

#![no_std]
#![cfg(all(target_os = "none", any(target_arch = "riscv32", target_arch = "riscv64")))]

/// Defines `save` and `load` for a register's slot on the stack, for the assembly after it.
macro_rules! with_slots {
    ($($line:literal),* $(,)?) => {
        concat!(
            ".macro save register, slot\n",
            cfg_select! {
                target_arch = "riscv64" => { "sd \\register, 8*\\slot(sp)\n" }
                _ => { "sw \\register, 8*\\slot(sp)\n" }
            },
            ".endm\n.macro load register, slot\n",
            cfg_select! {
                target_arch = "riscv64" => { "ld \\register, 8*\\slot(sp)\n" }
                _ => { "lw \\register, 8*\\slot(sp)\n" }
            },
            ".endm\n",
            $($line, "\n",)*
            ".purgem save\n.purgem load"
        )
    };
}

#[allow(unsafe_code)]
mod devices;
#[allow(unsafe_code)]
mod stack;
#[allow(unsafe_code)]
mod start;

pub use devices::*;
pub use stack::*;

/// The most cores of a board.
pub const CORES: usize = 16;
