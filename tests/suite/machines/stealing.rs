//! Idle machines take what another's procedures have spawned.

use codelet::{Report, Universe};
use codelet_tests::machines::dwell_in_many;

use super::{process_of, subsystem};
use crate::support::{Lab, eventually, start_stealing_below};

/// Has `a` spawn some tasks, and returns the processes that they ran in.
fn spawn_on_a(universe: &Universe, micros: u64) -> (Vec<u32>, Report) {
    let mut graph = universe.graph();
    let spaces = graph.buffer(vec![0; 24]);
    let task = graph.add(dwell_in_many::task(micros, spaces));
    graph.pin(task, "a");
    let report = graph.run().unwrap();
    let mut spaces = graph.get(spaces).to_vec();
    spaces.sort_unstable();
    spaces.dedup();
    (spaces, report)
}

#[test]
fn the_host_and_a_node_steal_from_another_node() {
    let lab = Lab::of("threads:1+threads:1+threads:1");
    let universe = lab.start();
    let mut all = ["host", "a", "b"].map(|machine| process_of(&universe, machine));
    all.sort_unstable();
    eventually("every machine had some", |pause| {
        let (spaces, report) = spawn_on_a(&universe, pause.as_micros() as u64);
        assert_eq!(report.units.iter().map(|unit| unit.tasks).sum::<u64>(), 49);
        let have_stolen = ["threads/0", "b"].map(|name| subsystem(&report, name).steals > 0);
        assert!(spaces != all || have_stolen == [true; 2]);
        spaces == all
    });
}

#[test]
fn with_a_threshold_of_zero_no_machine_steals() {
    let lab = Lab::of("threads:1+threads:1");
    let universe = start_stealing_below(0, &lab.file);
    assert_eq!(spawn_on_a(&universe, 2000).0, [process_of(&universe, "a")]);
}
