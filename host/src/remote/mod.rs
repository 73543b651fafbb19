//! One universe across machines.
//!
//! ```text
//!  host                                            each machine, the host too
//!  graph ─► dispatcher ── jobs, ahead of time ───► agent ─► threads and arrays
//!              ▲  └────── "forward this stock" ──►  │ ▲         │ ▲
//!              └───────── answers ──────────────────┤ │      lender
//!                                                   ▼ │         ▼ │
//!                                          stocks, to other   stolen jobs, to and from
//!                                          machines' agents   other machines
//! ```
//!
//! Every machine runs a whole runtime, and has one more seat: the *envoy*. The host's holds the
//! tickets of the program's kernels, and sends each as a job as soon as its dependencies have been
//! sent. It is an agent that counts their ends, so no dependency or data passes through the host.
//! A job runs as a frame of its own. What it spawns stays on its machine, unless another steals it.
//!
//! Calls on objects take lanes over the same links.

mod agent;
mod answers;
mod atlas;
#[allow(unsafe_code)]
mod bytes;
#[allow(unsafe_code)]
mod consignment;
mod dispatcher;
mod envoy;
#[allow(unsafe_code)]
mod guest;
mod inquest;
#[allow(unsafe_code)]
mod lender;
mod letter;
mod mesh;
mod nodes;
mod parley;
mod pulse;
#[cfg(feature = "mpi")]
mod ranks;
mod spares;
#[allow(unsafe_code)]
mod spread;
mod tally;

pub use atlas::{Abilities, Abroad, Atlas, Profile};
pub use envoy::Envoy;
pub use mesh::{Link, Mesh};
pub use nodes::{call_nodes, serve_node};
#[cfg(feature = "mpi")]
pub use ranks::{Engagement, call_ranks};
pub use spread::{Homes, Spread};
pub use tally::{Lap, Tally};

/// A machine's number in its universe.
pub type Machine = u16;

/// For a transfer between machines, with the copies at both ends.
const NANOS_PER_BYTE: f32 = 1.0;

/// The machine that runs the program.
pub const HOST: Machine = 0;
