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
mod remoteproc;
mod service;
mod shelf;

use std::path::PathBuf;
use std::sync::Arc;

pub use exchange::Exchange;
pub use firmware::{Build, Harness, Program, Sizes, Source, Test, Usage};
use kind::Board;
pub use kind::Kind;
pub use link::{BOOT_TIME, Blueprint, has_heartbeats, match_functions, mismatch};
pub use machine::Machine;
pub use process::{identify, is_unserved_plane, serve_if_plane};
pub use remoteproc::Pin;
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
    /// What its name starts with, on a machine other than the host.
    pub machine: String,
}

impl Array {
    /// Such as `qemu-riscv64/0-3`.
    pub fn name(&self) -> String {
        match self.units {
            1 => self.unit_name(self.first),
            units => format!("{}-{}", self.unit_name(self.first), self.first + units - 1),
        }
    }

    pub fn unit_names(&self) -> impl Iterator<Item = String> {
        (self.first..self.first + self.units).map(|unit| self.unit_name(unit))
    }

    fn unit_name(&self, unit: usize) -> String {
        format!("{}{}/{unit}", self.machine, self.kind.name)
    }

    /// Whether its units are one address space, rather than one each.
    pub fn is_one_system(&self) -> bool {
        self.kind.board.is_some()
    }
}
