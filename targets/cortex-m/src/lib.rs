//! What `codelet-firmware` needs of one ARMv6-M or ARMv7-M core.

#![no_std]
#![cfg(all(target_os = "none", target_arch = "arm"))]

#[allow(unsafe_code)]
mod cache;
#[allow(unsafe_code)]
mod devices;
#[allow(unsafe_code)]
mod stack;
#[allow(unsafe_code)]
mod start;

pub use cache::*;
pub use devices::*;
pub use stack::*;

/// The most cores of a board.
pub const CORES: usize = 1;

/// A register of the core's own, or one that the board's file gives.
#[derive(Clone, Copy)]
struct Register(usize);

#[allow(unsafe_code)]
impl Register {
    #[inline(always)]
    fn get(self) -> usize {
        // SAFETY: a device register, which no Rust value overlaps.
        unsafe { core::ptr::with_exposed_provenance::<usize>(self.0).read_volatile() }
    }

    #[inline(always)]
    fn set(self, value: usize) {
        // SAFETY: as above.
        unsafe { core::ptr::with_exposed_provenance_mut::<usize>(self.0).write_volatile(value) }
    }
}
