//! What several of the examples share.

#![cfg(not(target_os = "none"))]

pub mod memory;
mod run;
pub mod testing;

pub use run::{Options, Run};
