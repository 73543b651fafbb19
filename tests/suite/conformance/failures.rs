//! A kernel that fails.

use codelet::{Buffer, Graph, TaskId, Universe};
use codelet_tests::data::increment;
use codelet_tests::faults::{EXCUSE, explode, refuse};

use crate::support::{assert_usable, failure};

conformance!(
    an_error_fails_the_run_and_skips_dependants,
    a_panic_fails_the_run_and_skips_dependants,
    many_failures_at_once_give_one_error,
);

fn an_error_fails_the_run_and_skips_dependants(universe: &Universe) {
    let cause = fail_and_recover(universe, "refuse", |graph, gate| graph.add(refuse::task(gate)));
    assert_eq!(cause, EXCUSE);
}

fn a_panic_fails_the_run_and_skips_dependants(universe: &Universe) {
    let cause = fail_and_recover(universe, "explode", |graph, gate| graph.add(explode::task(gate)));
    let (place, message) = cause.split_once(": ").unwrap();
    let mut lines = include_str!("../../src/faults.rs").lines();
    let line = 1 + lines.position(|line| line.contains("assert!(gate[0] == 0")).unwrap();
    assert_eq!(place, format!("panicked at tests/src/faults.rs:{line}:5"));
    assert_eq!(message, EXCUSE);
}

/// Fails a chain in its middle twice, then runs the same graph to its end. Returns the cause.
fn fail_and_recover(
    universe: &Universe,
    kernel: &str,
    add: impl Fn(&mut Graph<'_>, Buffer<u32>) -> TaskId,
) -> String {
    let mut graph = universe.graph();
    let [gate, before, after] = [1, 0, 0].map(|value| graph.buffer(vec![value]));
    let first = graph.add(increment::task(before));
    let culprit = add(&mut graph, gate);
    let dependant = graph.add(increment::task(after));
    graph.add(increment::task(after));
    graph.edge(first, culprit);
    graph.edge(culprit, dependant);

    let (task, unit, cause) = failure(graph.run());
    assert_eq!(task, format!("1 ({kernel})"));
    graph.name(culprit, "the culprit");
    assert_eq!(failure(graph.run()).0, "the culprit");
    assert_eq!([graph.get(before), graph.get(after)], [[2], [0]]);

    graph.get_mut(gate)[0] = 0;
    let report = graph.run().unwrap();
    assert_eq!([graph.get(before), graph.get(after)], [[3], [2]]);
    assert!(report.units.iter().any(|known| *known.name == unit), "{unit}");
    assert_usable(universe);
    cause
}

fn many_failures_at_once_give_one_error(universe: &Universe) {
    let mut graph = universe.graph();
    let gate = graph.buffer(vec![1]);
    for _ in 0..20 {
        graph.add(refuse::task(gate));
        graph.add(explode::task(gate));
    }
    graph.add(increment::task(gate));
    for _ in 0..3 {
        let (task, _, cause) = failure(graph.run());
        let message =
            if task.ends_with("(explode)") { cause.split_once(": ").unwrap().1 } else { &cause };
        assert_eq!(message, EXCUSE, "{task}");
        assert_eq!(graph.get(gate), [1]);
    }
    assert_usable(universe);
}
