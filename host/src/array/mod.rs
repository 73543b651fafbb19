//! Arrays: units behind a window, be they a board's cores or processes. A service thread manages
//! each.

mod exchange;
mod firmware;
mod jobs;
mod link;
#[allow(unsafe_code)]
mod machine;
#[allow(unsafe_code)]
mod process;
mod qemu;
mod service;
mod space;

use std::path::PathBuf;

use codelet_linker::MemoryMap;

pub use exchange::Exchange;
pub use firmware::Program;
pub use link::Blueprint;
pub use process::{is_unserved_plane, serve_if_plane};
pub use service::Service;

use crate::Error;

/// The words of every window that jobs can take.
pub const JOB_WORDS: usize = (256 << 20) / 4;

/// A kind of array.
#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// The bytes of its window.
    window: u64,
    /// `None` for processes.
    board: Option<Board>,
}

#[derive(Debug)]
struct Board {
    memory: MemoryMap,
    target: &'static str,
    emulator: &'static str,
    /// The command that installs the emulator.
    install: &'static str,
}

pub static KINDS: [Kind; 2] = [
    Kind { name: "process", window: 2 << 30, board: None },
    Kind {
        name: "qemu-riscv64",
        window: codelet_linker::QEMU_RISCV64.window,
        board: Some(Board {
            memory: codelet_linker::QEMU_RISCV64,
            target: "riscv64gc-unknown-none-elf",
            emulator: "qemu-system-riscv64",
            install: "apt-get install qemu-system-misc",
        }),
    },
];

impl Kind {
    fn error(&self, cause: impl ToString) -> Error {
        Error::Board { board: self.name.into(), cause: cause.to_string() }
    }
}

/// One entry of a placement.
#[derive(Clone, Debug)]
pub struct Array {
    pub kind: &'static Kind,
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
