//! How TCP links between machines come to exist. What crosses them is not known here.
//!
//! ```text
//!  host                         another machine
//!  launch ── TLS ─────────────► node ─ starts ─► runtime
//!                                 │                 │
//!  dial ──── preamble ──────────► └─ the socket ─► Lobby::accept
//!       ◄═══ TLS, and all that follows ════════════►
//! ```
//!
//! 1. A [`Node`] listens on one port. The host reads its address in the [`Machines`] file, and has
//!    it [`launch`] a *runtime*: a fresh process of an image that the node's operator listed.
//! 2. Before its `main`, the runtime joins the node over a named socket, which gives it a [`Lobby`].
//! 3. Whoever has the [`Key`] and the runtime's [`Contact`] may [`dial`] it. Each connection opens
//!    with a preamble that names a session. The node reads only that, and passes the socket itself
//!    to the runtime. Both ends then hold a [`Secured`], and the node has no part in it.
//!
//! A runtime holds its units until its process ends. The node ends it if the node itself ends, if
//! no one has dialled it soon after its launch, or if a [`relaunch`] takes its place. Noticing that
//! its host has gone is the runtime's own task.

mod client;
mod key;
#[allow(unsafe_code)]
mod lobby;
mod machines;
mod named;
mod node;
mod porch;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

pub use client::{Contact, Launched, dial, launch, relaunch};
pub use key::Key;
pub use lobby::Lobby;
#[cfg(feature = "mpi")]
pub(crate) use lobby::enrolled;
pub use machines::{Machines, NodeEntry};
pub use node::{Node, Settings};
pub use tls::Secured;
pub use wire::Wanted;

/// Where a node listens unless it is told otherwise.
pub const DEFAULT_PORT: u16 = 7440;
