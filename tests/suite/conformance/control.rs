//! Conditions, loops, streams, limits and cancellation, around kernels.

use std::thread;
use std::time::Duration;

use codelet::{Access, Cancel, Error, Limit, Universe};
use codelet_tests::data::{absorb, fill, gather, increment};
use codelet_tests::faults::{EXCUSE, refuse};
use codelet_tests::procedures::{count_up, fib, hail};

use crate::support::{Meeting, assert_usable, failure, run_with_timeline, tasks_run};

conformance!(control_flow_steers_kernels);

fn control_flow_steers_kernels(universe: &Universe) {
    a_loop_and_its_condition_see_what_kernels_wrote(universe);
    a_stream_keeps_its_serial_stage_in_order(universe);
    a_limit_keeps_kernels_apart_and_outlives_a_failure(universe);
    endless_work_is_cancelled(universe);
    overlapping_runs_count_their_own_tasks(universe);
    assert_usable(universe);
}

fn a_loop_and_its_condition_see_what_kernels_wrote(universe: &Universe) {
    let (mut graph, mut step) = (universe.graph(), universe.graph());
    let (number, parities) = (graph.buffer(vec![0]), graph.buffer(vec![0; 2]));
    let next = step.add(hail::task(number));
    step.procedure_with((next, parities.write().passed()), move |inner, (next, ())| {
        inner.add(increment::task(parities.chunks(1).nth(next as usize % 2).unwrap()));
    });
    graph.repeat_while(number.read(), |number| number != [1], step);
    for (start, expected) in [(7, [11, 5]), (1, [11, 5]), (4, [12, 6])] {
        graph.get_mut(number)[0] = start;
        graph.run().unwrap();
        assert_eq!(graph.get(parities), expected);
    }
}

fn a_stream_keeps_its_serial_stage_in_order(universe: &Universe) {
    let (mut graph, mut expected) = (universe.graph(), [0; 8]);
    let digest = graph.buffer(vec![0; 8]);
    // Some frames take far longer than those after them.
    let size = |item: u64| if item.is_multiple_of(4) { 20_000 } else { 3 };
    graph.stream(4, 0..16, digest.write(), move |frame, item| {
        let own = frame.zeroed(size(item));
        frame.add(fill::task(item, own));
        frame.add(gather::task(item, own, [], digest));
    });
    graph.run().unwrap();
    for item in 0..16 {
        let mut own = vec![0; size(item)];
        fill(item, &mut own);
        absorb(item, [&own[..]], &mut expected);
    }
    assert_eq!(graph.get(digest), expected);
}

fn a_limit_keeps_kernels_apart_and_outlives_a_failure(universe: &Universe) {
    let (limit, mut graph) = (Limit::new(1), universe.graph());
    let gate = graph.buffer(vec![1]);
    for _ in 0..12 {
        let task = graph.add(refuse::task(gate));
        graph.limit(task, &limit);
    }
    assert_eq!(failure(graph.run()).2, EXCUSE);
    graph.get_mut(gate)[0] = 0;
    let mut spans = run_with_timeline(&mut graph);
    spans.sort_by_key(|span| span.start);
    assert!(spans.is_sorted_by(|one, next| one.end <= next.start), "{spans:?}");
}

fn endless_work_is_cancelled(universe: &Universe) {
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let [looped, streamed, recursed, after] = [(); 4].map(|()| graph.buffer(vec![0]));
    body.add(increment::task(looped));
    let endless = [
        graph.repeat(u64::MAX, body),
        graph.stream(3, 0_u64.., streamed.write(), move |frame, _| {
            frame.add(increment::task(streamed));
        }),
        graph.add(count_up::task(u64::MAX, recursed)),
        graph.add(fib::task(90)).into(),
    ];
    for task in endless {
        let dependant = graph.add(increment::task(after));
        graph.edge(task, dependant);
    }
    for millis in [0, 5, 30] {
        let outcome = graph.run_for(Duration::from_millis(millis));
        assert_eq!(outcome.unwrap_err(), Error::Cancelled { at_deadline: true });
    }
    let cancel = Cancel::new();
    graph.cancel_on(&cancel);
    thread::scope(|scope| {
        scope.spawn(|| {
            // There is no sign to wait for: `fib` can keep a lone unit, and then no task ends.
            thread::sleep(Duration::from_millis(20));
            cancel.cancel();
        });
        assert_eq!(graph.run().unwrap_err(), Error::Cancelled { at_deadline: false });
    });
    assert_eq!(graph.get(after), [0]);
}

fn overlapping_runs_count_their_own_tasks(universe: &Universe) {
    let meeting = &Meeting::of(3);
    thread::scope(|scope| {
        for rounds in [3, 10, 20] {
            scope.spawn(move || {
                let mut graph = universe.graph();
                let count = graph.buffer(vec![0]);
                let meet = graph.add_with(count.write(), |_| meeting.attend());
                graph.blocking(meet);
                graph.add(count_up::task(rounds, count));
                assert_eq!(tasks_run(&graph.run().unwrap()), 2 * rounds + 2);
                assert_eq!(graph.get(count), [rounds as u32]);
            });
        }
    });
}
