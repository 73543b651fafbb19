//! The object that the tests call, and the image that has it.

use std::time::Duration;

use codelet_core::context::Site;
use codelet_core::kernel::{Image, Item};
use codelet_objects::Plane;

pub static IMAGE: Image = Image { functions: Ledger::FUNCTIONS, project: None };

pub fn site() -> Site {
    Site { image: &IMAGE, unit: 0, units: 1, clock: || Duration::ZERO }
}

/// Keeps the bytes of its calls, in the order in which they ran.
pub struct Ledger(Vec<u8>);

#[codelet_macros::object]
impl Ledger {
    pub fn open(first: u8) -> Result<Self, &'static str> {
        if first == 0 { Err("it is zero") } else { Ok(Self(vec![first])) }
    }

    pub fn push(&mut self, byte: u8) -> Vec<u8> {
        self.0.push(byte);
        self.0.clone()
    }

    /// Returns what it had before.
    pub fn replace(&mut self, bytes: &[u8]) -> Vec<u8> {
        std::mem::replace(&mut self.0, bytes.into())
    }

    /// Returns where the bytes lie, and a copy.
    pub fn inspect(&self, bytes: &[u8]) -> (usize, Vec<u8>) {
        (bytes.as_ptr().addr(), bytes.into())
    }

    /// Has another drop a handle that it is sent.
    pub fn send_to(&self, other: LedgerHandle, plane: Plane) {
        other.take(Ledger::open_on(plane, 1));
    }

    pub fn take(&self, other: LedgerHandle) {
        other.push(2);
    }

    /// Opens another, with this one's bytes.
    pub fn copy_to(&self, plane: Plane) -> LedgerHandle {
        let copy = Ledger::open_on(plane, 1);
        copy.replace(&self.0);
        copy
    }
}
