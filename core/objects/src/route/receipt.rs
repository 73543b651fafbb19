//! The caller's side of a result that its owner keeps, because one of them may have no room for it.

use super::Route;
use super::claim::Decoder;
use super::container::Locked;
use super::state::{Held, State};
use crate::Epoch;
use crate::directory::WeakDirectory;
use crate::message::{Address, Body, Head, Message};

/// What a caller says of a kept result. It travels in place of a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It has come, and its handles are the caller's.
    Received,
    /// No one will ask for it.
    Unwanted,
    /// Send it again.
    Again,
}

/// The right to a kept result. Dropping it lets the owner drop that.
pub struct Receipt {
    directory: WeakDirectory,
    plane: u16,
    epoch: Epoch,
    serial: u32,
    verdict: Verdict,
    /// Whether the program has been told that there was no room.
    pub is_told: bool,
}

impl Receipt {
    pub(super) fn new(state: &State, serial: u32) -> Self {
        let (directory, plane, epoch) = (state.directory.clone(), state.plane, state.epoch);
        Self { directory, plane, epoch, serial, verdict: Verdict::Unwanted, is_told: false }
    }

    pub(super) fn signed(mut self) -> Self {
        self.verdict = Verdict::Received;
        self
    }

    /// Returns the route's container for the result, unless the universe has gone.
    pub(super) fn ask_again(mut self, decoder: Decoder) -> Option<u32> {
        self.verdict = Verdict::Again;
        self.send(Locked::default(), decoder)
    }

    fn send(&self, locked: Locked, decoder: Decoder) -> Option<u32> {
        let directory = self.directory.upgrade()?;
        let Route { cell, .. } = **directory.route(self.plane)?;
        let (code, epoch) = (Head::RECEIPT | self.verdict as u32, self.epoch);
        let head =
            Head { container: 0, code, object: Address { index: self.serial, generation: 0 } };
        let message = Message { head, body: Body::EMPTY };
        let call = Held { message, decoder, epoch, target: None, gate: None };
        Some(cell.with(|state| state.submit(call, locked, false)))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.verdict != Verdict::Again {
            self.send(
                Locked { is_abandoned: true, is_quiet: true, ..Locked::default() },
                Decoder::NONE,
            );
        }
    }
}

impl core::fmt::Debug for Receipt {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "result {} of plane {}", self.serial, self.plane)
    }
}
