//! A runtime for machines with many unlike cores.
//!
//! Write a kernel once, in `no_std` Rust, and wire it into a dataflow graph. The placement string
//! alone decides whether it runs on host threads or on bare-metal cores.
//!
//! ```
//! #[codelet::kernel]
//! pub fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
//! }
//!
//! codelet::image!(axpy);
//!
//! # fn main() -> Result<(), codelet::Error> {
//! let universe = codelet::Universe::start(&IMAGE, "threads:2".parse()?)?;
//! let mut graph = universe.graph();
//! let (x, y) = (graph.buffer(vec![1.0, 2.0]), graph.buffer(vec![10.0, 20.0]));
//! graph.add(axpy::task(2.0, x, y));
//! graph.add(axpy::task(1.0, y, x)); // after the first: edges follow from `&` and `&mut`
//! graph.run()?;
//! assert_eq!(graph.get(x), [13.0, 26.0]);
//! # Ok(())
//! # }
//! ```

#![no_std]
#![warn(missing_docs)]

extern crate alloc;
// For the objects that this crate defines itself.
extern crate self as codelet;
#[cfg(not(target_os = "none"))]
extern crate std;

#[cfg(not(target_os = "none"))]
pub mod cli;
mod firmware;
mod macros;
mod outlet;

pub use codelet_core::buffer::{Buffer, Grid, Handle, Instance, Plain, Read, Write};
pub use codelet_core::call::{Added, Arg, Call, Later, Task, TaskId};
pub use codelet_core::context::Context;
pub use codelet_core::kernel::{Image, Kernel, Outcome};
pub use codelet_core::loan::{Inputs, Outputs, Rows};
pub use codelet_core::local::{CpuCopy, Dma};
pub use codelet_core::procedure::Frame;
pub use codelet_core::tile::{Tile, TileMut};
pub use codelet_core::view::{Out, Scratch, Sum, TileOut};
#[cfg(target_os = "none")]
pub use codelet_firmware::{
    Feed,
    standalone::{Graph, GraphError, Standalone},
    test::Core,
};
#[cfg(all(target_os = "none", target_arch = "arm"))]
pub use codelet_firmware::{embedded::Embedded, enable_interrupt};
#[cfg(all(feature = "mpi", not(target_os = "none")))]
pub use codelet_host::mpi;
#[cfg(not(target_os = "none"))]
pub use codelet_host::{
    Access, Buffers, Cancel, Cell, Communication, Data, Error, Graph, Lends, Limit, LinkReport,
    Loan, Passed, Placement, Progress, Report, Snapshot, SubsystemReport, SubsystemStatus, Trace,
    UnitActivity, UnitReport, UnitStatus, Universe, Wait, Work, with,
};
pub use codelet_macros::{kernel, object, value};
pub use codelet_objects::{
    CallError, Directory, Lend, Object, Pending, Plane, PlaneStatus, Pointer, Published, Region,
    Shared, Space, System, Value, serial::LinkLoss,
};
#[cfg(not(target_os = "none"))]
pub use outlet::{Block, Blocks};
pub use outlet::{Outlet, Sink};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use codelet_core::buffer::{Mode, Use};
    pub use codelet_core::call::{Argument, ArgumentList};
    pub use codelet_core::kernel::{
        Fingerprint, Function, Item, Project, Service, Traits, decode, table,
    };
    pub use codelet_core::procedure::Pace;
    pub use codelet_core::signature;
    pub use codelet_core::view::merge;
    #[cfg(target_os = "none")]
    pub use codelet_firmware as firmware;
    #[cfg(not(target_os = "none"))]
    pub use codelet_host::boards;
    #[cfg(not(target_os = "none"))]
    pub use codelet_host::{Level, log, serve_if_plane};
    pub use codelet_objects::{
        Fault, Method, Operation, RawHandle, Slices, Steadiness, Target, Unsteady, postcard_schema,
        serde, serve,
    };
    #[cfg(target_os = "none")]
    pub use defmt;
}

/// Has `cargo test` run the manual's code.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/graphs.md")]
    mod graphs {}
    #[doc = include_str!("../../docs/control.md")]
    mod control {}
    #[doc = include_str!("../../docs/data.md")]
    mod data {}
    #[doc = include_str!("../../docs/objects.md")]
    mod objects {}
    #[doc = include_str!("../../docs/boards.md")]
    mod boards {}
    #[doc = include_str!("../../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../../docs/clusters.md")]
    mod clusters {}
    #[doc = include_str!("../../docs/coming-from.md")]
    mod coming_from {}
    #[doc = include_str!("../../docs/tracing.md")]
    mod tracing {}
    #[doc = include_str!("../../docs/tutorial.md")]
    mod tutorial {}
}
