//! A node that is lost during a graph, and comes back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use codelet_tests::data::fill;
use codelet_tests::machines::dwell;

use super::process_of;
use crate::support::{Lab, Process, assert_usable, failure, wait_until};

#[test]
fn a_lost_node_fails_its_tasks_and_those_that_wait_for_them_and_then_joins_again() {
    let lab = Lab::of("+threads:1+threads:1");
    let universe = lab.start();
    let (mut graph, old) = (universe.graph(), process_of(&universe, "b"));
    let endless = graph.add(dwell::task(1 << 40));
    let (quick, after) = (graph.add(dwell::task(0)), graph.add(dwell::task(0)));
    graph.edge(endless, after);
    [(endless, "b"), (quick, "a"), (after, "a")]
        .into_iter()
        .for_each(|(task, place)| graph.pin(task, place));

    let progress = graph.progress();
    let (task, unit, cause) = thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the run has begun", || progress.tasks() > 0);
            Process::of(old).kill();
        });
        failure(graph.run())
    });
    assert_eq!([task, unit], ["0 (dwell)", "b"]);
    assert!(cause.starts_with("it was lost: "), "{cause}");
    assert_usable(&universe);

    let mut graph = universe.graph();
    let tasks = ["a", "b", "a"].map(|place| (graph.add(dwell::task(0)), place));
    tasks.iter().for_each(|&(task, place)| graph.pin(task, place));
    tasks.windows(2).for_each(|pair| graph.edge(pair[0].0, pair[1].0));
    wait_until("it has joined again", || graph.run().is_ok());
    assert_ne!(graph.value(tasks[1].0), old);
}

#[test]
fn data_that_only_a_lost_node_had_is_never_made_up() {
    let lab = Lab::of("+threads:1+threads:1");
    let universe = lab.start();
    let mut graph = universe.graph();
    let [fetched, left] = [(); 2].map(|()| graph.zeroed::<u8>(1000));
    for buffer in [fetched, left] {
        let task = graph.add(fill::task(1, buffer));
        graph.pin(task, "b");
    }
    graph.run().unwrap();
    let (bytes, old) = (graph.get(fetched).to_vec(), process_of(&universe, "b"));
    Process::of(old).kill();
    wait_until("it has ended", || Process::of(old).has_ended());

    let panic = catch_unwind(AssertUnwindSafe(|| graph.get(left).len())).unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("the only copy of its data was on b, which is lost"), "{message}");
    assert_eq!(graph.get(fetched), bytes);
    wait_until("it has joined again", || {
        failure(graph.run()).2.contains("the only copy of its data was on b")
    });
}
