//! What kernel procedures cost in memory, and when they share their work.

use codelet::{Graph, Universe};
use codelet_tests::procedures::{
    collatz, count_up, fail_in_turn, meet_in_pairs, never_fail, scramble, sum_halves, triangle,
};

use crate::support::{failure, peak_bytes, prebuilt, prebuilt_board, start, tasks_run, wait_until};

/// With one thread the caller does all the work, and so all the allocating.
fn peak_of<'env>(universe: &'env Universe, build: impl FnOnce(&mut Graph<'env>)) -> usize {
    let mut graph = universe.graph();
    build(&mut graph);
    peak_bytes(|| _ = graph.run().unwrap())
}

#[test]
fn tail_recursion_loops_and_streams_take_constant_memory() {
    fn descend(graph: &mut Graph<'_>, depth: u64) {
        if depth > 0 {
            graph.procedure(move |inner| descend(inner, depth - 1));
        }
    }
    let universe = start("threads:1");
    let builds: [for<'env> fn(&'env Universe, &mut Graph<'env>, u64); 5] = [
        |_, graph, depth| descend(graph, depth),
        |_, graph, rounds| {
            let count = graph.buffer(vec![0]);
            graph.add(count_up::task(rounds, count));
        },
        // It hands on a result, and takes as many steps to halve its number as there are doublings.
        |_, graph, rounds| {
            let number = graph.buffer(vec![1 << (rounds / 50 + 1)]);
            graph.add(collatz::task(0, 0, number));
        },
        |universe, graph, rounds| {
            let mut body = universe.graph();
            body.procedure(|inner| _ = inner.add(|| ()));
            graph.repeat(rounds, body);
        },
        |_, graph, items| {
            let sum = graph.cell(0);
            graph.stream(3, 0..items, sum.write(), move |frame, item| {
                frame.add_with(sum.write(), move |sum| *sum += item);
            });
        },
    ];
    for (case, build) in builds.into_iter().enumerate() {
        let [short, long] =
            [50, 3000].map(|size| peak_of(&universe, |graph| build(&universe, graph, size)));
        assert!(long < short + 10_000, "case {case}: {short} bytes, and then {long}");
    }
}

#[test]
fn a_tree_of_procedures_takes_memory_for_its_depth_and_not_its_size() {
    let universe = start("threads:1");
    let peaks = |depth: u8| {
        let sum = peak_of(&universe, |graph| {
            let bytes = graph.zeroed(1 << depth);
            graph.add(sum_halves::task(1, bytes));
        });
        let with_buffers = peak_of(&universe, |graph| {
            let bytes = graph.zeroed(8);
            graph.add(scramble::task(0, depth, bytes));
        });
        [sum, with_buffers]
    };
    for (shallow, deep) in peaks(5).into_iter().zip(peaks(10)) {
        assert!(deep < 3 * shallow, "{shallow} bytes, and for 32 times the tasks {deep}");
    }
}

#[test]
fn quick_kernels_come_to_be_called_and_never_overflow_the_stack() {
    for placement in ["threads:1", prebuilt_board()] {
        let universe = start(placement);
        let tasks_for = |n: u64| {
            let mut graph = universe.graph();
            let sum = graph.add(triangle::task(n));
            let report = graph.run().unwrap();
            assert_eq!(graph.value(sum), n * (n + 1) / 2);
            tasks_run(&report)
        };
        // As calls alone, 200 levels would overflow the test's stack or a hart's. As tasks alone,
        // they would be 401.
        wait_until("most levels are called", || tasks_for(1) == 1 && tasks_for(200) < 350);
    }
}

#[test]
fn kernels_recurse_deeper_than_a_stack_would() {
    const DEPTH: u64 = 10_000;
    let universe = start("threads:2");
    let mut graph = universe.graph();
    let sum = graph.add(triangle::task(DEPTH));
    graph.run().unwrap();
    assert_eq!(graph.value(sum), DEPTH * (DEPTH + 1) / 2);
}

#[test]
fn two_slow_spawned_kernels_run_at_once_however_often_they_have_run() {
    for placement in ["threads:2".into(), prebuilt("qemu-riscv64:2")] {
        let universe = start(&placement);
        let mut graph = universe.graph();
        let met = graph.add(meet_in_pairs::task());
        for _ in 0..12 {
            let report = graph.run().unwrap();
            assert_eq!((graph.value(met), tasks_run(&report)), (2, 4));
        }
    }
}

#[test]
fn what_follows_a_called_procedure_waits_for_what_that_has_spawned() {
    let universe = start("threads:1");
    for _ in 0..10 {
        let mut graph = universe.graph();
        let practice = graph.add(never_fail::task(100));
        let task = graph.add(fail_in_turn::task(true));
        graph.edge(practice, task);
        assert_eq!(failure(graph.run()).2, "first");
    }
}
