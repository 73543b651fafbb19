//! How a GPU's kernel ends: when it is idle, when it traps, and with its host.

use std::thread;
use std::time::Duration;

use codelet::Universe;
use codelet_tests::data::increment;
use codelet_tests::faults::stray;
use codelet_tests::objects::Counter;
use codelet_tests::stalls::pass_and_count;

use crate::support::{
    Barrier, Process, Scenario, assert_usable, failure, prebuilt, start_prebuilt, wait_for,
    wait_until,
};

super::on_cuda!(
    an_idle_kernel_ends_and_comes_back_with_its_objects_and_buffers,
    a_trap_names_its_task_and_what_was_lost_with_it,
    a_launcher_that_is_killed_or_frozen_fails_its_batch,
);

/// These tests run one at a time.
fn launcher() -> Process {
    let is_its = |child: &Process| child.read("cmdline") == "codelet cuda\0";
    wait_for("it has started", || Process::own().children().into_iter().find(is_its))
}

fn an_idle_kernel_ends_and_comes_back_with_its_objects_and_buffers() {
    let universe = start_prebuilt("cuda:2");
    let (counter, mut graph) =
        (Counter::new_on(universe.planes().last().unwrap(), 0), universe.graph());
    let count = graph.buffer(vec![0]);
    graph.add(increment::task(count));
    // The launcher polls for as long as the kernel runs.
    let switches = || {
        launcher().read("status").lines().find(|it| it.starts_with("voluntary")).map(String::from)
    };
    let await_end = || {
        wait_until("the kernel ends", || {
            let before = switches();
            thread::sleep(Duration::from_millis(50));
            before.is_some() && before == switches()
        });
    };
    for round in 1..=2 {
        await_end();
        assert_eq!(counter.add(1).wait(), Ok(round));
        await_end();
        graph.run().unwrap();
    }
    assert_eq!(graph.get(count), [2]);
}

fn a_trap_names_its_task_and_what_was_lost_with_it() {
    let universe = start_prebuilt("cuda:2");
    for place in ["cuda", "cuda/1"] {
        let mut graph = universe.graph();
        let (gate, data) = (graph.buffer(vec![1]), graph.buffer(vec![7; 100]));
        let first = graph.add(increment::task(data));
        let culprit = graph.add(stray::task(gate, data));
        [first, culprit].into_iter().for_each(|task| graph.pin(task, place));
        let (task, _, cause) = failure(graph.run());
        assert!(task == "1 (stray)" && cause.contains("outcome unknown"), "{task}: {cause}");
        // A batch is lost whole.
        assert_eq!(graph.get(data), [if place == "cuda" { 7 } else { 8 }; 100]);
        assert_usable(&universe);
    }
    let mut graph = universe.graph();
    let (gate, data) = (graph.buffer(vec![0]), graph.buffer(vec![7; 100]));
    graph.add(stray::task(gate, data));
    graph.run().unwrap();
    graph.get_mut(gate)[0] = 1;
    assert_eq!(failure(graph.run()).0, "0 (stray)");
    graph.get_mut(gate)[0] = 0;
    let (.., cause) = failure(graph.run());
    assert!(cause.contains("a buffer of 1 x 400 bytes was on the GPU, and is lost"), "{cause}");
}

fn a_launcher_that_is_killed_or_frozen_fails_its_batch() {
    let universe: &Universe = &start_prebuilt("cuda:1");
    for (stop, word) in [(Process::kill as fn(Process), "ended"), (Process::freeze, "froze")] {
        let (barrier, mut graph) =
            (Barrier::on(&universe.planes().last().unwrap()), universe.graph());
        let count = graph.buffer(vec![0]);
        let task = graph.add(pass_and_count::task(barrier.latch, count));
        graph.pin(task, "cuda");
        let (task, _, cause) = thread::scope(|scope| {
            scope.spawn(|| (barrier.await_arrival(), stop(launcher())));
            failure(graph.run())
        });
        assert!(task == "0 (pass_and_count)" && cause.contains(word), "{task}: {cause}");
        assert_usable(universe);
    }
}

#[test]
#[ignore = "`ci/gpu` runs it, since a stand-in's logs go another way"]
fn cuda_logs_and_a_kernel_that_is_stuck_ends_with_its_host() {
    crate::process::assert_logs(":", &prebuilt("cuda:1"), &crate::process::logs_from("cuda/0"));

    let scenario = Scenario::start("outlive-a-hang", &prebuilt("cuda:2"));
    scenario.skip_to_ending("hanging");
    let launcher = scenario.only_child();
    scenario.process().kill();
    wait_until("the launcher has ended", || launcher.has_ended());
}
