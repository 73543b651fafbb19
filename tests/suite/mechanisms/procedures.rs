//! A codelet that spawns a subgraph.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use codelet::Graph;
use codelet_tests::data::increment;

use crate::support::{assert_usable, failure, start, tasks_run, unplaced};

const PLACEMENTS: [&str; 4] = ["threads:1", "threads:2", "threads:8", "threads:1,qemu-riscv64:2"];

#[test]
fn dependants_wait_for_a_subgraph_that_is_built_for_each_run() {
    for universe in PLACEMENTS.map(start) {
        let (events, mut size) = (&Mutex::new(Vec::new()), 0);
        let note = |event| move || events.lock().unwrap().push(event);
        let mut graph = universe.graph();
        let (before, after) = (graph.add(note("before")), graph.add(note("after")));
        let procedure = graph.procedure(move |inner| {
            (0..size).for_each(|_| _ = inner.add(note("inner")));
            size += 10;
        });
        graph.edge(before, procedure);
        graph.edge(procedure, after);
        for size in [0, 10, 20] {
            graph.run().unwrap();
            let expected = [vec!["before"], vec!["inner"; size], vec!["after"]].concat();
            assert_eq!(std::mem::take(&mut *events.lock().unwrap()), expected);
        }
    }
}

#[test]
fn procedures_recurse() {
    fn fibonacci<'env>(graph: &mut Graph<'env>, n: u64, sum: &'env AtomicU64) {
        graph.procedure(move |inner| match n {
            0 | 1 => _ = sum.fetch_add(n, SeqCst),
            _ => [1, 2].into_iter().for_each(|less| fibonacci(inner, n - less, sum)),
        });
    }
    for universe in PLACEMENTS.map(start) {
        let sum = AtomicU64::new(0);
        let mut graph = universe.graph();
        fibonacci(&mut graph, 16, &sum);
        assert_eq!((tasks_run(&graph.run().unwrap()), sum.load(SeqCst)), (3193, 987));
    }
}

#[test]
fn procedures_nest_deeper_than_a_stack_would_and_unwind_in_order() {
    fn nest<'env>(graph: &mut Graph<'env>, depth: u64, unwound: &'env AtomicU64) {
        let after = graph.add(move || assert_eq!(unwound.fetch_add(1, SeqCst), depth));
        if depth > 0 {
            let below = graph.procedure(move |inner| nest(inner, depth - 1, unwound));
            graph.edge(below, after);
        }
    }
    // More than a frame's 16-bit depth can count.
    const DEPTH: u64 = 70_000;
    let (universe, unwound) = (start("threads:2"), AtomicU64::new(0));
    let mut graph = universe.graph();
    nest(&mut graph, DEPTH, &unwound);
    graph.run().unwrap();
    assert_eq!(unwound.load(SeqCst), DEPTH + 1);
}

#[test]
fn a_failure_in_a_procedure_fails_the_run_and_skips_its_dependants() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }
    type Build = fn(&mut Graph<'_>) -> Result<(), &'static str>;
    let cases: [(Build, &str, &str); 7] = [
        (
            |inner| {
                let task = inner.add(|| Err("no luck"));
                inner.name(task, "inner");
                Ok(())
            },
            "outer/inner",
            "no luck",
        ),
        (|_| Err("no plan"), "outer", "no plan"),
        (|_| panic!("no plan"), "outer", "panicked: no plan"),
        (
            |inner| {
                inner.procedure(|innermost| {
                    let task = innermost.add(|| Err("no luck"));
                    innermost.name(task, "innermost");
                });
                Ok(())
            },
            "outer/.../innermost",
            "no luck",
        ),
        (
            |inner| {
                let task = inner.add(|| ());
                inner.edge(task, task);
                Ok(())
            },
            "outer",
            "the graph has a cycle: 0 -> 0",
        ),
        (
            |inner| {
                let count = inner.lend(&[0]);
                inner.add(increment::task(count));
                Ok(())
            },
            "outer",
            "task 0 (increment) cannot run: it writes a buffer that was lent only for reading",
        ),
        (
            |inner| {
                let bomb = Bomb;
                inner.add(move || _ = std::hint::black_box(&bomb));
                Ok(())
            },
            "outer",
            "panicked: in drop",
        ),
    ];
    for universe in PLACEMENTS.map(start) {
        for (build, expected_task, expected_cause) in cases {
            let mut graph = universe.graph();
            let (outer, count) = (graph.procedure(build), graph.buffer(vec![0]));
            let dependant = graph.add(increment::task(count));
            graph.edge(outer, dependant);
            graph.name(outer, "outer");
            let (task, _, cause) = failure(graph.run());
            assert_eq!([task, unplaced(cause)], [expected_task, expected_cause]);
            assert_eq!(graph.get(count), [0]);
        }
        assert_usable(&universe);
    }
}
