//! What the two ends tell each other on pipe 0.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{CallError, Epoch, Roster};

/// The host's one letter, which opens a session.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    /// The universe.
    pub roster: Roster,
    /// Which of its systems the board is, and in which life.
    pub system: u16,
    /// It moves on with each session.
    pub epoch: Epoch,
    /// The last region that the board has told of, which it may have forgotten in a reset.
    pub last_region: u32,
}

/// The board's letters.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Calls may follow. For each of its functions: the fingerprint, and that of the name.
    Welcome(Vec<[u64; 2]>),
    /// Why it cannot join.
    Refusal(CallError),
    /// It has made regions up to this one. The letter overtakes the reply that names the region.
    Region(u32),
}
