//! The core's tests, and under `--cfg loom` its models instead.
//!
//! `cargo +nightly miri test -p codelet-core --test suite -- tile:: view:: loan:: local:: unit::`
//! checks the `unsafe` code.

#[cfg(not(loom))]
mod area;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod array;
#[cfg(not(loom))]
mod cached;
#[cfg(miri)]
#[allow(unsafe_code)]
mod coherent;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod dma;
#[cfg(not(loom))]
mod job;
#[cfg(loom)]
mod latch;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod loan;
#[cfg(not(loom))]
mod local;
#[cfg(not(loom))]
mod mailbox;
#[cfg(not(loom))]
mod manager;
#[cfg(loom)]
mod models;
#[cfg(not(loom))]
mod package;
#[cfg(not(loom))]
mod ring;
#[cfg(not(loom))]
mod simulator;
#[cfg(not(loom))]
mod stir;
mod support;
#[cfg(not(loom))]
mod tile;
#[cfg(not(loom))]
mod traffic;
#[cfg(not(loom))]
mod unit;
#[cfg(not(loom))]
mod view;
#[cfg(not(loom))]
mod window;
