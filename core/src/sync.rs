//! The one place where loom is swapped in, so that its models check the shipped code.

#[cfg(not(loom))]
pub use core::hint::spin_loop;
#[cfg(not(loom))]
pub use core::sync::atomic::{AtomicU32, Ordering, compiler_fence as light_fence, fence};

#[cfg(loom)]
pub use loom::hint::spin_loop;
// A light fence is only ever paired with a barrier that makes it a full one, so loom gets that.
#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, Ordering, fence, fence as light_fence};
