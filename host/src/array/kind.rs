//! The kinds of array: those that are built in, and those that a board file describes.

pub use codelet_linker::board::Board;
use codelet_linker::board::Description;

use super::link::Launched;
use super::qemu;
use super::remoteproc::{self, Pin};
use crate::Error;
use crate::data::Window;

/// A kind of array.
#[derive(Clone, Debug)]
pub struct Kind {
    /// What its units' names start with.
    pub name: String,
    /// How a placement names it.
    pub written: String,
    /// The most units of one array.
    pub cores: usize,
    /// The most calls in flight to a plane that its memory allows.
    pub queue: u32,
    /// The bytes of its window.
    pub(super) window: u64,
    /// Those of them that are for tasks' buffers.
    pub buffer_bytes: usize,
    /// The size of each unit's local memory, or 0.
    pub local_bytes: usize,
    /// `None` for processes.
    pub(super) board: Option<Board>,
    /// What rings a remote core, in the place of its register.
    pub(crate) pin: Option<Pin>,
}

impl Kind {
    /// The kind that a placement names: a built-in one, a file, or one in `boards/`.
    pub fn find(name: &str) -> Result<Self, String> {
        let found = Description::find(name)?;
        Ok(Self {
            name: found.name,
            written: name.into(),
            cores: found.cores as usize,
            queue: found.queue,
            window: found.window,
            buffer_bytes: found.buffer_memory as usize,
            local_bytes: found.local_memory as usize,
            board: found.board,
            pin: None,
        })
    }

    /// Whether its units are processes, rather than a board's cores.
    pub fn is_process(&self) -> bool {
        self.board.is_none()
    }

    /// Its board, for what makes no sense without one.
    pub fn board(&self) -> Result<&Board, Error> {
        let refusal = || Error::Placement(format!("{} is not a board", self.name));
        self.board.as_ref().ok_or_else(refusal)
    }

    /// Starts `elf` on some of its board's cores, once `format` has prepared their window.
    pub(super) fn boot(
        &self,
        cores: usize,
        elf: &[u8],
        format: impl FnOnce(&Window),
    ) -> Result<Launched, Error> {
        let board = self.board()?;
        match (&board.qemu, &board.remoteproc) {
            (Some(table), _) => qemu::launch((self, board, table), cores, elf, format),
            (_, Some(table)) => {
                remoteproc::launch((board, table, self.pin.clone()), cores, elf, format)
                    .map_err(|it| self.error(it))
            }
            _ => Err(Error::Placement(format!(
                "{} cannot be started: its file has no `[qemu]` table, and no `[remoteproc]`",
                self.name
            ))),
        }
    }

    pub(super) fn error(&self, cause: impl ToString) -> Error {
        Error::Board { board: self.name.clone(), cause: cause.to_string() }
    }
}
