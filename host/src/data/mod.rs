//! Where each buffer's valid copies are, and moving bytes between them.
//!
//! A copy in an array's window is a [`Replica`], and never changes once it is filled: a task that
//! writes makes a new one. So a unit that fails, or whose task is taken back, spoils nothing, and a
//! replica's memory is simply freed with its last user.

#[allow(unsafe_code)]
mod aligned;
#[allow(unsafe_code)]
mod replica;
#[allow(unsafe_code)]
mod residence;
mod space;
mod traffic;
#[allow(unsafe_code)]
mod window;

pub use aligned::copy;
pub use replica::{Depot, Lot, Replica, Transfer};
pub use residence::{Residence, envelope};
pub use space::Space;
pub use traffic::{HOST, Traffic};
pub use window::{Window, memory_file};
