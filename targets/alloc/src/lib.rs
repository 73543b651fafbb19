//! Stands in for `alloc` on cores with no compare-and-swap, where that lacks `Arc` and `Wake`.
//!
//! This `Arc` cannot be a method's `self`, and does not coerce to `Arc<dyn Trait>`.

#![no_std]
#![cfg(not(target_has_atomic = "ptr"))]

extern crate alloc as original;

pub use original::*;

pub mod sync {
    pub use portable_atomic_util::{Arc, Weak};
}

pub mod task {
    pub use portable_atomic_util::task::Wake;
}
