//! Graphs whose units die.

use std::thread;

use codelet::{Buffer, Graph, TaskId};
use codelet_tests::data::increment;
use codelet_tests::faults::crash;
use codelet_tests::objects::{Counter, Latch};
use codelet_tests::stalls::{stall, stall_once, stall_once_elsewhere, stall_with_effects};

use super::{KINDS, process_of, restart};
use crate::support::{Barrier, assert_usable, failure, start_prebuilt, tasks_run};

/// Adds work before and after a task, on data too large to travel in a job.
pub fn surround(
    graph: &mut Graph<'_>,
    add: impl FnOnce(&mut Graph<'_>, Buffer<u32>) -> TaskId,
) -> Buffer<u32> {
    let data = graph.buffer(vec![0; 1000]);
    graph.add(increment::task(data));
    add(graph, data);
    graph.add(increment::task(data));
    data
}

/// Runs a graph, and kills what runs the barrier's plane once that has reached it.
fn run_and_kill(
    graph: &mut Graph<'_>,
    barrier: &Barrier,
    plane: &codelet::Plane,
) -> Result<codelet::Report, codelet::Error> {
    thread::scope(|scope| {
        scope.spawn(|| (barrier.await_arrival(), process_of(plane).kill()));
        graph.run()
    })
}

#[test]
fn a_task_whose_unit_is_killed_runs_again_from_its_inputs() {
    for kind in KINDS {
        let universe = start_prebuilt(&format!("{kind}:1"));
        let plane = universe.planes().last().unwrap();
        let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
        let data =
            surround(&mut graph, |graph, data| graph.add(stall_once::task(barrier.latch, 1, data)));
        assert_eq!(tasks_run(&run_and_kill(&mut graph, &barrier, &plane).unwrap()), 3);
        assert_eq!(graph.get(data), [3; 1000]);
    }
}

#[test]
fn a_task_runs_again_if_the_process_that_it_was_delegated_to_is_killed() {
    let universe = start_prebuilt("process:2");
    let [first, second] = [1, 2].map(|index| universe.planes().nth(index).unwrap());
    let (bystander, barrier) = (Counter::new_on(&first, 7), Barrier::on(&second));
    let mut graph = universe.graph();
    let data = graph.buffer(vec![0; 1000]);
    graph.add(stall_once_elsewhere::task(barrier.latch, data));
    run_and_kill(&mut graph, &barrier, &second).unwrap();
    assert_eq!((graph.get(data), bystander.get().wait()), (&[2; 1000][..], Ok(7)));
}

#[test]
fn a_task_that_may_have_had_effects_is_never_run_again() {
    type Add = fn(&mut Graph<'_>, Latch, Buffer<u32>, &str) -> TaskId;
    let cases: [Add; 2] = [
        |graph, latch, data, _| graph.add(stall_with_effects::task(latch, u32::MAX, data)),
        |graph, latch, data, kind| {
            let task = graph.add(stall::task(latch, u32::MAX, data));
            (graph.pin(task, kind), task).1
        },
    ];
    for kind in KINDS {
        let universe = start_prebuilt(&format!("{kind}:1"));
        let plane = universe.planes().last().unwrap();
        for add in cases {
            let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
            let data = surround(&mut graph, |graph, data| add(graph, barrier.latch, data, kind));
            let (task, unit, cause) = failure(run_and_kill(&mut graph, &barrier, &plane));
            assert!(task.starts_with("1 (stall") && unit == plane.name(), "{task} {unit}");
            assert!(cause.ends_with(" ended (signal: 9 (SIGKILL)): outcome unknown"), "{cause}");
            assert_eq!(graph.get(data), [1; 1000]);
        }
        assert_usable(&universe);
    }
}

#[test]
fn a_task_that_keeps_crashing_processes_is_given_up_and_never_reaches_a_thread() {
    let universe = start_prebuilt("threads:1,process:1");
    let plane = universe.planes().last().unwrap();
    let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
    // The thread is kept busy only until the process has started the task.
    let busy = graph.add(|| (barrier.await_arrival(), barrier.open()).1);
    graph.priority(busy, 1);
    graph.add(crash::task(barrier.latch, process_of(&plane).id()));
    let (task, unit, cause) = failure(graph.run());
    assert_eq!([task, unit], ["1 (crash)", "process/0"]);
    assert!(cause.starts_with("process/0 ended (signal: 6 (SIGABRT)"), "{cause}");
    assert!(cause.ends_with(": outcome unknown, and given up after 4 tries"), "{cause}");
    assert_eq!(universe.snapshot().planes[1].restarts, 4);
    assert_usable(&universe);
}

#[test]
fn an_array_that_cannot_start_again_leaves_its_work_to_others_and_comes_back_when_it_can() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("image-{}", std::process::id()));
    let point_at = |program: &str| {
        _ = std::fs::remove_file(&path);
        std::os::unix::fs::symlink(program, &path).unwrap();
    };
    point_at(env!("CARGO_BIN_EXE_codelet-tests"));
    let universe = start_prebuilt(&format!("process:1={},process:1", path.display()));
    let plane = universe.context("process/0").unwrap();
    point_at("/bin/false");
    restart(&plane);
    crate::support::wait_until("it is down", || universe.snapshot().planes[1].lost.is_some());
    assert!(!super::loss(Counter::new_on(&plane, 0).get().wait()).1);
    assert_usable(&universe);

    let mut graph = universe.graph();
    let count = graph.buffer(vec![0]);
    let task = graph.add(increment::task(count));
    graph.pin(task, "process/0");
    assert_eq!(graph.run().unwrap_err().to_string(), "process: process/0 ended (exit status: 1)");
    point_at(env!("CARGO_BIN_EXE_codelet-tests"));
    graph.run().unwrap();
    assert_eq!((graph.get(count), Counter::new_on(&plane, 5).get().wait()), (&[1][..], Ok(5)));
    std::fs::remove_file(path).unwrap();
}
