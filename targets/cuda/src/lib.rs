//! The kernel that stays resident on a GPU. Each thread block is a compute unit, but for the last,
//! which is the *porter*.
//!
//! A block's first thread, its *lead*, runs the same loop as a board's core does. While that would
//! sleep, it claims strands of [batches](codelet_core::batch), and shares their wide steps among its
//! *lanes*.
//!
//! Only `ptx` knows the hardware. The rest builds anywhere, so that threads can test it.

#![no_std]
#![cfg(all(target_has_atomic = "64", not(loom)))]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]

extern crate alloc;

#[allow(unsafe_code)]
mod block;
mod porter;
#[allow(unsafe_code)]
mod post;
#[cfg(target_arch = "nvptx64")]
#[allow(unsafe_code)]
mod ptx;
#[allow(unsafe_code)]
mod strands;
mod voice;

use core::sync::atomic::{AtomicU32, AtomicU64};

pub use block::resident;
pub use codelet_core::log::Level;
#[cfg(target_arch = "nvptx64")]
pub use ptx::Ptx;
pub use voice::{halt, log};

/// What a thread needs of its GPU. Its atomics need to reach only that GPU's own threads, which
/// Rust's cannot say.
pub trait Hardware: 'static {
    /// The index of this thread's block.
    fn block() -> usize;
    /// This thread's index in that block.
    fn thread() -> usize;
    /// How many threads a block has.
    fn threads() -> usize;
    /// Waits for all the block's threads that have not ended. Each then sees what all have written.
    fn meet();
    /// A clock that all blocks share.
    fn nanos() -> u64;
    /// Comes between two polls.
    fn pause();
    /// Ends this thread.
    fn exit() -> !;
    /// Subtracts 1, and gives the old value.
    fn count_down(word: &AtomicU64, acquires: bool) -> u64;
    /// Adds 1, with no ordering.
    fn count_up(word: &AtomicU32);
    /// A release fence.
    fn release();
}
