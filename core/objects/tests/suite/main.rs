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

use codelet_objects::{CallError, Lend, Object, Pending, Plane};

mod __private {
    pub use codelet_core::buffer::Mode;
    pub use codelet_core::kernel::{Fingerprint, Function, Item, Service};
    pub use codelet_core::signature;
    pub use codelet_objects::{
        Fault, Method, Operation, RawHandle, Slices, Steadiness, Target, Unsteady, postcard_schema,
        serde, serve,
    };
}
