//! Relaying between two windows. The host copies slots without reading them, and each channel has
//! a bridge of its own, so a slow destination holds up no other.

use alloc::boxed::Box;

use super::{Lane, Slot};

/// The outer ends of one channel in two windows. It never polls, so both ends knock.
pub struct Bridge(pub [Box<dyn Lane>; 2]);

impl Bridge {
    /// Has both lanes begin their epoch, and copies what has come already.
    pub fn open(&self) {
        self.0.iter().for_each(|lane| lane.set_polling(false));
        self.relay();
    }

    /// Copies what has come and fits, both ways.
    pub fn relay(&self) {
        let [one, other] = &self.0;
        let (mut has_moved, mut slot) = (false, Slot::default());
        for (from, to) in [(one, other), (other, one)] {
            while to.has_room() && from.receive(&mut slot) {
                has_moved |= to.send(&slot, false);
            }
        }
        if has_moved {
            self.0.iter().for_each(|lane| lane.notify());
        }
    }
}
