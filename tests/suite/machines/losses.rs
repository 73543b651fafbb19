//! A node that is lost during a graph, and comes back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use codelet_tests::data::{absorb, fill, gather};
use codelet_tests::machines::{dwell, perish};
use codelet_tests::objects::Counter;

use super::process_of;
use crate::support::{
    Lab, Process, Reports, assert_usable, failure, pairs, tasks_run, wait_for, wait_until,
};

/// Tasks that are expected to take this long are dealt to every machine, whatever its link.
const LONG: Duration = Duration::from_secs(100);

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
    assert!(cause.ends_with("and a pinned or limited task is never run twice"), "{cause}");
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

#[test]
fn a_lost_nodes_tasks_run_elsewhere_with_the_same_result() {
    let lab = Lab::of("+threads:1+threads:1+threads:1");
    let universe = lab.start();
    let mut random = fastrand::Rng::with_seed(0);
    for victim in ["a", "b", "c", "a"] {
        wait_until("it has joined again", || is_usable(&universe, victim));
        let doomed = process_of(&universe, victim);
        // The others may steal every trap that it is dealt.
        wait_until("a trap has ended it", || {
            run_among_traps(&universe, doomed, &mut random);
            Process::of(doomed).has_ended()
        });
    }
}

/// Checks the result of a random graph, some of whose tasks end that process if they run in it.
fn run_among_traps(universe: &codelet::Universe, doomed: u32, random: &mut fastrand::Rng) {
    let mut graph = universe.graph();
    let (cells, mut expected) = (graph.buffers(vec![0; 8 * 30], 8), vec![[0; 8]; 30]);
    for step in 0..600 {
        let (own, other) = (step % 30, (step + random.usize(1..30)) % 30);
        let task = graph.add(gather::task(step as u64, cells.at(other), [], cells.at(own)));
        absorb(step as u64, [&{ expected[other] }[..]], &mut expected[own]);
        if step % 20 == 19 && step > 200 {
            let trap = graph.add(perish::task(doomed));
            graph.edge(task, trap);
            graph.estimate(trap, LONG);
        }
    }
    assert_eq!(tasks_run(&graph.run().unwrap()), 620);
    assert!(cells.iter().map(|cell| graph.get(cell)).eq(&expected));
}

fn is_usable(universe: &codelet::Universe, machine: &str) -> bool {
    let mut graph = universe.graph();
    let task = graph.add(dwell::task(0));
    graph.pin(task, machine);
    graph.run().is_ok()
}

#[test]
fn no_task_of_a_node_that_has_made_calls_is_run_again() {
    let lab = Lab::of("+threads:1+threads:1");
    let (universe, plane) = (lab.start(), |name| format!("{name}/threads/0"));
    let [caller, owner] = ["a", "b"].map(|name| universe.context(&plane(name)).unwrap());
    let reports = Reports::new(&universe);
    let counter = Counter::new_on(owner, 0);
    reports.agent(&caller).add_to(counter, 1);
    reports.expect("Ok(1)");

    let (mut graph, doomed) = (universe.graph(), process_of(&universe, "a"));
    for _ in 0..8 {
        let trap = graph.add(perish::task(doomed));
        graph.estimate(trap, LONG);
    }
    // `b` may steal every trap that `a` is dealt.
    let (_, unit, cause) = failure(wait_for("a trap has ended it", || graph.run().err().map(Err)));
    assert!(unit == "a" && cause.ends_with("and it may have made calls"), "{unit}: {cause}");
}

#[test]
fn every_plane_calls_every_other_after_a_node_with_harts_has_joined_again() {
    let lab = Lab::of("process:1+threads:1,qemu-riscv64:1+threads:1");
    let universe = lab.start();
    for victim in ["a", "b", "a"] {
        let old = Process::of(process_of(&universe, &format!("{victim}/threads/0")));
        old.kill();
        wait_until("it has joined again", || old.has_ended() && is_usable(&universe, victim));
        let reports = Reports::new(&universe);
        for (caller, owner) in pairs(&universe) {
            reports.agent(&caller).add_to(Counter::new_on(owner, 6), 1);
            reports.expect("Ok(7)");
        }
    }
}
