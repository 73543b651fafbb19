//! The host side of `codelet`: the universe, graphs, the planner, threads and boards.
//!
//! Programs name the `codelet` crate instead, which re-exports all of this.

#![cfg(not(target_os = "none"))]
#![warn(missing_docs)]

mod array;
mod clock;
mod data;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod description;
mod error;
mod graph;
mod log;
#[doc(hidden)]
pub mod net;
mod placement;
mod plan;
mod remote;
mod report;
mod runtime;
mod sentry;
mod serial;
mod snapshot;
mod topology;
mod trace;
mod universe;

#[doc(hidden)]
pub use array::serve_if_plane;
pub use error::Error;
pub use graph::{Access, Buffers, Cell, Data, Graph, Lends, Loan, Passed, Work, with};
#[doc(hidden)]
pub use log::{Level, log};
#[cfg(feature = "mpi")]
pub use mpi;
pub use placement::{Communication, Placement};
pub use report::{LinkReport, Progress, Report, SubsystemReport, UnitReport};
pub use runtime::{Cancel, Limit};
pub use snapshot::{Snapshot, SubsystemStatus, UnitActivity, UnitStatus, Wait};
pub use trace::Trace;
pub use universe::Universe;

/// For the tool's commands on boards.
#[doc(hidden)]
pub mod boards {
    pub use codelet_linker::board::{BUILT_IN, DEVICE_TREES, Description};

    pub use crate::array::{Build, Harness, Kind, Program, Sizes, Source, Test, Usage};
}
