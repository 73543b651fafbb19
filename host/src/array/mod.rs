//! Arrays: units behind a window, be they a board's cores or processes. A service thread manages
//! each.

#[allow(unsafe_code)]
mod cargo;
mod exchange;
mod firmware;
mod kind;
mod link;
#[allow(unsafe_code)]
mod machine;
mod packing;
#[allow(unsafe_code)]
mod process;
mod qemu;
mod service;
mod shelf;

use std::path::PathBuf;
use std::sync::Arc;

pub use exchange::Exchange;
pub use firmware::Program;
use kind::Board;
pub use kind::Kind;
pub use link::Blueprint;
pub use machine::Machine;
pub use process::{is_unserved_plane, serve_if_plane};
pub use service::Service;

/// One entry of a placement.
#[derive(Clone, Debug)]
pub struct Array {
    pub kind: Arc<Kind>,
    pub units: usize,
    /// How many units of this kind come before its own.
    pub first: usize,
    /// What the units run, unless that is this program.
    pub image: Option<PathBuf>,
}

impl Array {
    /// Such as `qemu-riscv64/0-3`.
    pub fn name(&self) -> String {
        match self.units {
            1 => format!("{}/{}", self.kind.name, self.first),
            units => format!("{}/{}-{}", self.kind.name, self.first, self.first + units - 1),
        }
    }

    pub fn unit_names(&self) -> impl Iterator<Item = String> {
        (self.first..self.first + self.units).map(|unit| format!("{}/{unit}", self.kind.name))
    }

    /// Whether its units are one address space, rather than one each.
    pub fn is_one_system(&self) -> bool {
        self.kind.board.is_some()
    }
}
