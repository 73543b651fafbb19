//! What several of the examples share.

#![cfg_attr(target_os = "none", no_std)]

pub mod memory;
#[cfg(not(target_os = "none"))]
mod run;
#[cfg(not(target_os = "none"))]
pub mod testing;

#[cfg(not(target_os = "none"))]
pub use run::{Options, Run};
