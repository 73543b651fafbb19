//! Owned objects, and calls that are delegated to their owners. Programs name `codelet` instead.
//!
//! Each address space has a [`Directory`] of every plane, and in it one *route* to each. A route
//! keeps its calls' containers and their order, and all that address space's callers share it. At
//! the far end an [`Owner`] keeps the objects. Only the encoding differs with distance: a *near*
//! call moves its arguments through a desk, and a *far* one sends bytes down a lane.
//!
//! Unlike `codelet-core` this needs a heap, since objects do.

#![no_std]
#![warn(missing_docs)]

#[cfg(target_has_atomic = "ptr")]
extern crate alloc;
#[cfg(not(target_has_atomic = "ptr"))]
extern crate codelet_alloc as alloc;
#[cfg(not(target_os = "none"))]
extern crate std;

mod builtin;
mod bytes;
mod closing;
#[allow(unsafe_code)]
mod desk;
mod directory;
mod encoding;
mod epoch;
mod error;
mod handle;
pub mod link;
#[allow(unsafe_code)]
mod lock;
mod message;
mod method;
mod owner;
#[allow(unsafe_code)]
mod parcel;
mod pending;
mod plane;
mod pointer;
mod rejoin;
mod resident;
mod route;
pub mod serial;
#[allow(unsafe_code)]
mod shared;
mod status;
pub mod sys;
mod task;

pub use directory::{Directory, Roster, Setup, SystemEntry};
pub use encoding::{Slices, Value};
pub use epoch::Epoch;
pub use error::{CallError, Fault};
pub use handle::RawHandle;
pub use method::{Method, Object, Operation, Serve, serve};
pub use owner::{Inboxes, Owner, Published, Steadiness, Target, Unsteady};
pub use pending::Pending;
pub use plane::{Plane, Space, System};
pub use pointer::{Pointer, Region};
pub use resident::Resident;
pub use shared::{Block, Lend, Loan, Shared};
pub use status::PlaneStatus;
pub use {postcard_schema, serde};
