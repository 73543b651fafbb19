//! Lanes over a serial line, which loses and changes bytes but never reorders them.
//!
//! ```text
//!   lanes ─► pipes ─► segments ─► delivery ─► frames ─► bytes
//!            credit               numbers,    CRC, COBS
//!                                 resending
//! ```
//!
//! Host and board run the same [`Line`], which has no I/O, clock or thread of its own. All that they
//! say belongs to a *session*. Within one each segment arrives once and in order, and nothing is
//! carried over to the next, so a call runs at most once.

mod delivery;
mod frame;
mod letter;
mod line;
mod pipe;
mod session;

pub use letter::{Answer, Terms};
pub use line::{Line, LinkLoss};
pub use pipe::{Bell, Lanes};
pub use session::Session;

/// The other end has sent what it cannot have meant, though its checksum was right.
struct Garbled;
