//! What the firmware and its host share: a motor, and an object that any plane can own.
//!
//! ```text
//!   encoder's interrupt ─ Feed ─► Motor ◄─ serial line ─ host
//!                                   └─► the drive's register
//! ```

#![no_std]

extern crate alloc;

#[cfg(feature = "plain")]
#[allow(unsafe_code)]
pub mod board;

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use codelet::{LinkLoss, Outlet, Published};

codelet::image!(Motor, Notebook, codelet::Sink);

/// The peripheral that a motor owns.
pub trait Drive {
    fn set_duty(&mut self, duty: u8);
    fn duty(&self) -> u8;
}

pub struct Motor {
    drive: Box<dyn Drive>,
    pulses: u32,
    watcher: Option<Outlet<u32>>,
    losses: u32,
    last_loss: String,
}

#[codelet::value]
#[derive(Debug)]
pub struct Status {
    pub speed: u8,
    pub pulses: u32,
    /// How many hosts have gone, and why the last did.
    pub losses: u32,
    pub last_loss: String,
}

/// Only the firmware has a drive to make one with, so this is no part of the object's interface.
impl Motor {
    pub fn new(drive: impl Drive + 'static) -> Self {
        let (pulses, watcher, losses, last_loss) = Default::default();
        Self { drive: Box::new(drive), pulses, watcher, losses, last_loss }
    }
}

#[codelet::object(published)]
impl Motor {
    pub fn set_speed(&mut self, speed: u8) {
        self.drive.set_duty(speed);
    }

    pub fn status(&self) -> Status {
        let Self { pulses, losses, .. } = *self;
        Status { speed: self.drive.duty(), pulses, losses, last_loss: self.last_loss.clone() }
    }

    /// Streams the count of pulses as it grows.
    pub fn watch(&mut self, outlet: Outlet<u32>) {
        self.watcher = Some(outlet);
    }

    /// The encoder's interrupt posts this call.
    pub fn count(&mut self, pulses: u32) {
        self.pulses = self.pulses.wrapping_add(pulses);
        self.watcher.iter_mut().for_each(|watcher| watcher.send(&[self.pulses]));
        self.watcher.take_if(|watcher| watcher.is_closed());
    }
}

impl Published for Motor {
    fn link_lost(&mut self, cause: LinkLoss) {
        self.set_speed(0);
        (self.watcher, self.losses, self.last_loss) = (None, self.losses + 1, cause.to_string());
    }
}

/// Keeps what it is given, in order. The firmware publishes one, and a host can make more.
#[derive(Default)]
pub struct Notebook(Vec<u8>);

#[codelet::object]
impl Notebook {
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns how many bytes it then has.
    pub fn write(&mut self, bytes: &[u8]) -> u32 {
        self.0.extend(bytes);
        self.0.len() as u32
    }

    pub fn take(&mut self) -> Vec<u8> {
        core::mem::take(&mut self.0)
    }

    /// Moves what it has to another, and says what became of that.
    pub fn pass_to(&mut self, other: NotebookHandle, receipt: NotebookHandle) {
        let sent = other.write(&self.take());
        receipt.ready().then(async move |()| {
            let outcome = sent.await.map_or_else(|error| error.to_string(), |_| "passed".into());
            receipt.write(outcome.as_bytes()).await
        });
    }

    /// How many bytes the board's heap has left.
    pub fn free_heap(&self) -> u32 {
        cfg_select! {
            feature = "plain" => { board::HEAP.free() as u32 }
            _ => { 0 }
        }
    }
}

impl Published for Notebook {
    fn link_lost(&mut self, _: LinkLoss) {}
}
