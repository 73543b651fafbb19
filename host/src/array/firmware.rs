//! Getting what an array runs. For a board that is a file, or a build of the current project.

mod build;
mod elf;
mod harness;
mod lines;
mod logs;
mod strings;
mod workshop;

use std::path::Path;

pub use build::{Build, Source};
use codelet_core::kernel::Image;
use defmt_decoder::Table;
pub use elf::{Sizes, Usage};
pub use harness::{Harness, Test};
pub use logs::Logs;

use super::{Array, Kind};
use crate::Error;
use crate::description::Limited;

const LONGEST_FILE: u64 = 1 << 30;

/// A board's firmware. Processes need none.
#[derive(Default)]
pub struct Program {
    /// The whole file.
    pub elf: Vec<u8>,
    /// The format strings of its logs, unless it has none.
    pub logs: Option<Table>,
}

impl Program {
    /// What an array's units run, which is built if the placement names no file.
    pub fn load(array: &Array, image: &Image) -> Result<Self, Error> {
        let kind = &*array.kind;
        match (&array.image, image.project, &kind.board) {
            (None, None, _) => {
                let cause = format!("{} runs an image, and this program has none", kind.name);
                Err(Error::Placement(cause))
            }
            (Some(path), _, None) if !path.is_file() => {
                Err(Error::Placement(format!("there is no program {path:?}")))
            }
            (_, _, None) => Ok(Self::default()),
            (Some(path), ..) => Self::open(kind, path),
            (None, Some(project), Some(_)) => {
                // An unoptimised host is being worked on, and wants its firmware soon.
                let build = if cfg!(debug_assertions) { Build::Quick } else { Build::Best };
                Self::open(kind, &build.run(kind, Source::from(project))?)
            }
        }
    }

    /// Reads firmware that was linked for this kind's board.
    pub fn open(kind: &Kind, path: &Path) -> Result<Self, Error> {
        let elf = Limited::read_whole(path, LONGEST_FILE).map_err(|cause| refusal(path, cause))?;
        elf::check(&elf, kind.board()?).map_err(|cause| refusal(path, cause))?;
        let logs = strings::read(&elf).map_err(|cause| refusal(path, cause))?;
        Ok(Self { elf, logs })
    }

    /// The built-in board that a file was linked for, if it was for one.
    pub fn built_in_board(path: &Path) -> Option<String> {
        elf::built_in(elf::map_id(&Limited::read_whole(path, LONGEST_FILE).ok()?)?)
    }

    /// Puts the source line into a unit's report of a trap. Any other message stays as it is.
    pub fn explain(&self, message: &str) -> String {
        lines::explain(&self.elf, message).unwrap_or_else(|| message.into())
    }
}

fn refusal(path: &Path, cause: impl ToString) -> Error {
    Error::Placement(format!("cannot use {path:?} as firmware: {}", cause.to_string()))
}
