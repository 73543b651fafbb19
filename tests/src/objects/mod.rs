//! The objects that the suite calls.

mod agent;
mod counter;
mod gauge;
mod journal;
#[allow(unsafe_code)]
mod latch;
mod probe;

pub use agent::{Agent, AgentHandle};
pub use counter::{Counter, CounterHandle, Crate, Crier};
pub use gauge::{Gauge, GaugeHandle};
pub use journal::{Witness, WitnessHandle, here, note, note_and_refuse, sign, wait_in_a_task};
pub use latch::Latch;
pub use probe::{Probe, ProbeHandle, Shape, Unsendable, digest};
