//! One universe across machines.

mod calls;
mod data;
mod images;
mod losses;
#[cfg(feature = "mpi")]
mod ranks;
mod stealing;

use codelet::{Report, Universe};
use codelet_tests::stalls::space;

/// The process that runs a machine's tasks.
fn process_of(universe: &Universe, machine: &str) -> u32 {
    let mut graph = universe.graph();
    let task = graph.add(space::task());
    graph.pin(task, machine);
    graph.run().unwrap();
    graph.value(task)
}

/// The bytes that went from each place to each other.
fn moved(report: &Report) -> Vec<(&str, &str, u64)> {
    report.links.iter().map(|link| (&*link.from, &*link.to, link.bytes)).collect()
}

fn subsystem<'a>(report: &'a Report, name: &str) -> &'a codelet::SubsystemReport {
    report.subsystems.iter().find(|subsystem| *subsystem.name == *name).unwrap()
}
