//! Calls with no platform beneath them: between threads, which `--cfg loom` turns into models, and
//! through simulated caches.

// The macros name the crate that users do.
extern crate self as codelet;

#[cfg(not(loom))]
#[path = "../../../tests/suite/cached.rs"]
mod cached;
#[cfg(not(loom))]
mod far;
#[cfg(not(loom))]
mod hostile;
#[cfg(not(loom))]
mod kills;
#[allow(unsafe_code)]
mod lanes;
#[path = "../../../tests/suite/latch.rs"]
mod latch;
mod ledger;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod machine;
mod near;
#[cfg(not(loom))]
mod serial;
mod threads;
#[cfg_attr(loom, allow(unsafe_code))]
mod words;

include!("prelude.rs");
