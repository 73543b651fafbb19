//! Kernels that spawn subgraphs.

use codelet::Universe;
use codelet_tests::data::increment;
use codelet_tests::procedures::{
    Mishap, collatz, count_up, fail_in_turn, fib, leaves, plus, scramble, scramble_serially,
    stumble, sum_bytes, sum_halves, triangle,
};

use crate::support::{assert_usable, failure};

conformance!(procedures_recurse_and_fail_as_if_run_serially);

fn procedures_recurse_and_fail_as_if_run_serially(universe: &Universe) {
    results_choose_what_comes_next(universe);
    buffers_are_handed_on_and_made(universe);
    a_later_unit_orders_tasks(universe);
    a_called_kernel_fails_its_caller(universe);
    a_failure_at_any_depth_skips_dependants(universe);
    assert_usable(universe);
}

fn results_choose_what_comes_next(universe: &Universe) {
    let mut graph = universe.graph();
    let number = graph.buffer(vec![0]);
    let (steps, tree) = (graph.add(collatz::task(0, 0, number)), graph.add(fib::task(8)));
    let chain = graph.add(triangle::task(tree));
    let last = graph.add(plus::task(chain, tree));
    for (start, expected) in [(7, 16), (2, 1), (6, 8)] {
        graph.get_mut(number)[0] = start;
        graph.run().unwrap();
        assert_eq!((graph.value(steps), graph.get(number)), (expected, &[1][..]));
        assert_eq!([tree, chain, last].map(|task| graph.value(task)), [21, 231, 252]);
    }
}

fn buffers_are_handed_on_and_made(universe: &Universe) {
    let (mut lent, mut expected) = (Vec::from_iter(0..101), Vec::from_iter(0..101));
    let mut graph = universe.graph();
    let (bytes, counts) = (graph.lend_mut(&mut lent), graph.buffer(vec![0; 3]));
    let before = graph.add(sum_halves::task(20, bytes));
    graph.add(scramble::task(before, 3, bytes.range(3..90)));
    let after = graph.add(sum_halves::task(20, bytes));
    graph.add(count_up::task(10, counts.range(1..)));
    graph.add_with(counts.write(), |counts| counts.reverse());
    for _ in 0..2 {
        graph.run().unwrap();
        scramble_serially(sum_bytes(&expected), 3, &mut expected[3..90]);
        assert_eq!(graph.value(after), sum_bytes(&expected));
    }
    assert_eq!(graph.get(counts), [10, 20, 10]);
    drop(graph);
    assert_eq!(lent, expected);
}

fn a_later_unit_orders_tasks(universe: &Universe) {
    let mut graph = universe.graph();
    graph.add(fail_in_turn::task(false));
    let (task, _, cause) = failure(graph.run());
    assert_eq!([task, cause], ["0 (fail_in_turn)/0 (fail_first)", "first"]);
}

fn a_called_kernel_fails_its_caller(universe: &Universe) {
    for bad in [99, 0, 11, 15, 99] {
        let mut graph = universe.graph();
        let count = graph.add(leaves::task(bad, 0, 16));
        match graph.run() {
            Ok(_) => assert_eq!((bad, graph.value(count)), (99, 16)),
            outcome => assert_eq!(failure(outcome).2, bad.to_string()),
        }
    }
}

fn a_failure_at_any_depth_skips_dependants(universe: &Universe) {
    for (mishap, depth, expected) in [
        (Mishap::Error, 0, "as planned"),
        (Mishap::Error, 3, "as planned"),
        (Mishap::Panic, 2, ": as planned"),
        (Mishap::Unlisted, 1, "it spawned a kernel that is not listed in `image!`"),
        (Mishap::Trespass, 1, "an outer buffer, cell or result beyond what it was given"),
        (Mishap::Greed, 1, "there is no room for 1152921504606846976 bytes"),
    ] {
        let mut graph = universe.graph();
        let counts = graph.buffer(vec![0]);
        graph.add(stumble::task(mishap, depth, counts));
        graph.add(increment::task(counts));
        let (task, _, cause) = failure(graph.run());
        assert_eq!(task, vec!["0 (stumble)"; usize::from(depth) + 1].join("/"));
        assert!(cause.ends_with(expected), "{mishap:?}: {cause}");
        assert_eq!(graph.get(counts), [0]);
    }
}
