//! The part of `codelet` that runs everywhere: no `std`, no allocator, no clock and no threads.
//!
//! Programs name the `codelet` crate instead. This one is for the host and the targets.

#![no_std]
#![warn(missing_docs)]

pub mod area;
pub mod buffer;
pub mod call;
pub mod context;
pub mod counter;
pub mod cursor;
pub mod heartbeat;
pub mod job;
pub mod kernel;
#[allow(unsafe_code)]
pub mod loan;
#[allow(unsafe_code)]
pub mod local;
pub mod mailbox;
pub mod manager;
pub mod memory;
pub mod package;
#[allow(unsafe_code)]
pub mod prefetch;
pub mod procedure;
pub mod ring;
pub mod signature;
pub mod sleep;
mod stash;
mod sync;
#[allow(unsafe_code)]
pub mod tile;
#[allow(unsafe_code)]
pub mod unit;
pub mod view;
pub mod window;
