//! Stopping a run, whatever it is waiting for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use codelet::{Cancel, Error, Graph, Limit};
use codelet_tests::objects::Counter;
use codelet_tests::stalls::{await_cancellation, space, stall, stall_with_effects};

use crate::support::{
    Barrier, Meeting, assert_usable, prebuilt_board, start, tasks_run, wait_until,
};

const CANCELLED: Error = Error::Cancelled { at_deadline: false };
const LATE: Error = Error::Cancelled { at_deadline: true };

/// Runs a graph, and cancels it from another thread once `wait` returns.
#[track_caller]
fn cancel_after(graph: &mut Graph<'_>, wait: impl FnOnce() + Send) {
    let cancel = Cancel::new();
    graph.cancel_on(&cancel);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| (wait(), cancel.cancel()));
        graph.run()
    });
    assert_eq!(outcome.unwrap_err(), CANCELLED);
    graph.cancel_on(&Cancel::new());
}

#[test]
fn a_run_that_is_stopped_from_the_start_runs_nothing_and_can_run_later() {
    let (universe, cancel) = (start("threads:2"), Cancel::new());
    let mut graph = universe.graph();
    let runs = graph.cell(0);
    graph.add_with(runs.write(), |runs| *runs += 1);
    assert_eq!(graph.run_until(Instant::now() - Duration::from_secs(1)).unwrap_err(), LATE);
    graph.run_for(Duration::from_secs(3600)).unwrap();
    graph.run_for(Duration::MAX).unwrap();
    cancel.cancel();
    graph.cancel_on(&cancel);
    (0..2).for_each(|_| assert_eq!(graph.run().unwrap_err(), CANCELLED));
    assert_eq!(*graph.get(runs), 2);

    // Only the outermost graph's is heeded.
    let mut outer = universe.graph();
    outer.compose(&mut graph);
    assert_eq!(tasks_run(&outer.run().unwrap()), 2);
}

#[test]
fn a_task_that_cancels_skips_the_rest_of_its_cluster_but_a_started_task_is_waited_for() {
    let (universe, cancel, meeting) = (start("threads:2"), Cancel::new(), Meeting::of(2));
    let mut graph = universe.graph();
    let (has_ended, later) = (graph.cell(false), graph.cell(0));
    graph.add_with(has_ended.write(), |has_ended| {
        meeting.attend();
        wait_until("it is cancelled", || cancel.is_cancelled());
        // Nothing says when a run that failed to wait would have returned.
        thread::sleep(Duration::from_millis(5));
        *has_ended = true;
    });
    let task = graph.add_with(later.write(), |_| (meeting.attend(), cancel.cancel()).1);
    (0..100).for_each(|_| _ = graph.add_with(later.write(), |later| *later += 1));
    graph.estimate(task, Duration::from_nanos(20));
    graph.cancel_on(&cancel);
    assert_eq!(graph.run().unwrap_err(), CANCELLED);
    assert_eq!((*graph.get(has_ended), *graph.get(later)), (true, 0));
}

#[test]
fn waits_for_calls_permits_and_transfers_end_and_spoil_no_later_run() {
    let universe = start("threads:1,process:1");
    let plane = universe.planes().last().unwrap();
    let (counter, limit, rounds) = (Counter::new_on(&plane, 0), Limit::new(1), AtomicUsize::new(0));
    let (barrier, is_held, is_over) =
        (Barrier::stop(&plane), AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut other = universe.graph();
            let holder = other.add(|| {
                is_held.store(true, SeqCst);
                wait_until("the test lets go", || is_over.load(SeqCst));
            });
            other.limit(holder, &limit);
            other.blocking(holder);
            other.run().unwrap();
        });
        wait_until("another run has the permit", || is_held.load(SeqCst));

        let (mut graph, mut waits) = (universe.graph(), universe.graph());
        let ended = graph.cell(0);
        let status =
            |(): &mut (), ()| if is_over.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending };
        let tasks = [
            waits.call((), |()| counter.add(1), |_, ()| ()),
            waits.input(counter.add(1), (), |_, ()| ()),
            waits.communicate((), |()| (), status),
            waits.add(|| ()),
        ];
        waits.limit(tasks[3], &limit);
        let last = waits.add_with(ended.write(), |ended| *ended += 1);
        tasks.into_iter().for_each(|task| waits.edge(task, last));
        // With one thread, this runs when all the others are waiting.
        let witness = waits.add(|| _ = rounds.fetch_add(1, SeqCst));
        waits.priority(witness, -1);
        graph.compose(waits);

        cancel_after(&mut graph, || wait_until("they all wait", || rounds.load(SeqCst) == 1));
        assert_eq!(graph.run_for(Duration::from_millis(10)).unwrap_err(), LATE);
        assert_eq!(*graph.get(ended), 0);
        is_over.store(true, SeqCst);
        barrier.open();
        assert_eq!((tasks_run(&graph.run().unwrap()), *graph.get(ended)), (7, 1));
    });
}

#[test]
fn blocking_tasks_that_are_waiting_for_a_thread_are_skipped() {
    let (universe, cancel, started) = (start("threads:1"), Cancel::new(), AtomicUsize::new(0));
    let mut graph = universe.graph();
    let tasks = graph.instances(1000, |_| {
        || {
            started.fetch_add(1, SeqCst);
            while !cancel.is_cancelled() {
                thread::sleep(Duration::from_millis(20));
            }
        }
    });
    graph.blocking(tasks);
    graph.priority(tasks, 1);
    graph.add(|| cancel.cancel());
    graph.cancel_on(&cancel);
    assert_eq!(graph.run().unwrap_err(), CANCELLED);
    assert!(started.load(SeqCst) <= 500, "{started:?} started, and there are 500 threads");
}

#[test]
fn a_pinned_kernel_is_told_on_every_kind_of_unit() {
    for placement in ["threads:1", "process:1", prebuilt_board()] {
        let universe = start(placement);
        let plane = universe.planes().last().unwrap();
        let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
        let task = graph.add(await_cancellation::task(barrier.latch));
        graph.pin(task, plane.name());
        barrier.open();
        cancel_after(&mut graph, || barrier.await_arrival());
        assert_usable(&universe);
    }
}

#[test]
fn a_stuck_arrays_tasks_are_abandoned_however_many_are_behind_them() {
    for placement in ["process:1", prebuilt_board()] {
        let universe = start(placement);
        for tasks in [1, 20] {
            let barrier = Barrier::on(&universe.planes().last().unwrap());
            let mut graph = universe.graph();
            let runs = graph.buffers(vec![0; 2 * tasks], 2);
            for runs in runs.iter().chain(runs.iter()) {
                graph.add(stall::task(barrier.latch, space(), runs));
            }
            cancel_after(&mut graph, || barrier.await_arrival());
            assert_eq!(graph.run_for(Duration::from_millis(5)).unwrap_err(), LATE);
            assert!(runs.iter().all(|runs| graph.get(runs) == [0, 0]));
            // What the abandoned task goes on to write is discarded.
            barrier.open();
            graph.run().unwrap();
            assert!(runs.iter().all(|runs| graph.get(runs) == [0, 2]));
        }
    }
}

#[test]
fn a_task_that_is_pinned_or_has_effects_is_not_abandoned() {
    for placement in ["process:1", prebuilt_board()] {
        let universe = start(placement);
        let plane = universe.planes().last().unwrap();
        for is_pinned in [true, false] {
            let (barrier, cancel, mut graph) =
                (Barrier::on(&plane), Cancel::new(), universe.graph());
            let runs = graph.buffer(vec![0; 2]);
            if is_pinned {
                let task = graph.add(stall::task(barrier.latch, space(), runs));
                graph.pin(task, plane.name());
            } else {
                graph.add(stall_with_effects::task(barrier.latch, space(), runs));
            }
            graph.cancel_on(&cancel);
            thread::scope(|scope| {
                let run = scope.spawn(|| graph.run());
                barrier.await_arrival();
                cancel.cancel();
                // Nothing says when a run that failed to wait would have returned.
                thread::sleep(Duration::from_millis(30));
                barrier.open();
                assert_eq!(run.join().unwrap().unwrap_err(), CANCELLED);
            });
            assert_eq!(graph.get(runs), [0, 1]);
        }
    }
}
