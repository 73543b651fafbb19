//! What several of the examples share.

#![cfg_attr(target_os = "none", no_std)]
#![cfg(not(target_os = "none"))]

pub mod memory;
mod run;
pub mod testing;

pub use run::{Options, Run};
