//! Telling a system that has been started again from its earlier lives.

use serde::{Deserialize, Serialize};

/// Which of its lives a system is in. Epochs wrap, so only near ones can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub(crate) u32);

impl Epoch {
    /// The epoch after so many restarts.
    pub const fn after(restarts: u32) -> Self {
        // The lowest bit is left for a window to say that the life has ended.
        Self(restarts << 1)
    }

    /// How many restarts there have been, modulo 2³¹.
    pub const fn restarts(self) -> u32 {
        self.0 >> 1
    }

    /// The epoch of the next life.
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0.wrapping_add(2))
    }

    /// The epoch of a channel between two systems, which moves on whenever either does.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    /// Whether it is the later of the two.
    pub const fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() > 0
    }
}

/// One life of one system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub system: u16,
    pub epoch: Epoch,
}
