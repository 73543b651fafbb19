//! What firmware shares on every architecture. Each core is a compute unit.
//!
//! An architecture's crate sets up a stack and calls `codelet_start`. Its timer calls
//! `codelet_tick`, and a trap `codelet_trap`. It gives the functions that are used here as `arch`.

#![no_std]
#![cfg(target_os = "none")]

extern crate alloc;

#[cfg(target_arch = "arm")]
use codelet_cortex_m as arch;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
use codelet_riscv as arch;

#[allow(unsafe_code)]
mod board;
#[cfg(target_arch = "arm")]
pub mod embedded;
#[allow(unsafe_code)]
mod feed;
#[allow(unsafe_code)]
mod guard;
#[allow(unsafe_code)]
mod halt;
#[allow(unsafe_code)]
mod heap;
#[allow(unsafe_code)]
mod log;
pub mod pin;
#[doc(hidden)]
pub mod runtime;
mod serve;
pub mod standalone;
#[allow(unsafe_code)]
mod start;
pub mod test;
#[allow(unsafe_code)]
mod window;

#[cfg(target_arch = "arm")]
pub use arch::enable_interrupt;
#[doc(hidden)]
pub use defmt;
pub use feed::Feed;
pub use serve::serve;
