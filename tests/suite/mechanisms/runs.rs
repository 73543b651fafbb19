//! Several runs on one universe at once.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use codelet::{Cancel, Error};

use crate::support::{Meeting, assert_usable, failure, start, tasks_run, wait_until};

#[test]
fn overlapping_runs_end_each_in_its_own_way() {
    let (universe, meeting, cancel) = (start("threads:4"), &Meeting::of(3), &Cancel::new());
    let endings = &Meeting::of(3);
    let run = |ending: &'static str| {
        let mut graph = universe.graph();
        let count = graph.cell(0);
        graph.add_with(count.write(), move |_| {
            meeting.attend();
            if ending == "cancel" {
                cancel.cancel();
            }
            endings.attend();
            if ending == "fail" { Err(ending) } else { Ok(()) }
        });
        (0..200).for_each(|_| _ = graph.add_with(count.write(), |count| *count += 1));
        if ending == "cancel" {
            graph.cancel_on(cancel);
        }
        (graph.run(), *graph.get(count))
    };
    let [done, failed, cancelled] = thread::scope(|scope| {
        let runs = ["finish", "fail", "cancel"].map(|ending| scope.spawn(move || run(ending)));
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!([done.1, failed.1, cancelled.1], [200, 0, 0]);
    assert_eq!(tasks_run(&done.0.unwrap()), 201);
    assert_eq!(failure(failed.0).2, "fail");
    assert_eq!(cancelled.0.unwrap_err(), Error::Cancelled { at_deadline: false });
}

#[test]
fn one_caller_computes_for_all_and_leaves_its_seat_to_the_next() {
    let universe = start("threads:1");
    let [is_seated, has_helped, has_left] = [(); 3].map(|()| AtomicBool::new(false));
    let (mut first, mut second) = (universe.graph(), universe.graph());
    let seated = first.add(|| is_seated.store(true, SeqCst));
    let stay = first.add(|| wait_until("it has helped", || has_helped.load(SeqCst)));
    first.blocking(stay);
    first.edge(seated, stay);

    let threads = second.cell(Vec::new());
    second.add_with(threads.write(), |threads| {
        threads.push(thread::current().id());
        has_helped.store(true, SeqCst);
    });
    let wait =
        second.add_with(threads.write(), |_| wait_until("it has left", || has_left.load(SeqCst)));
    second.blocking(wait);
    second.add_with(threads.write(), |threads| threads.push(thread::current().id()));

    let other = thread::scope(|scope| {
        let other = scope.spawn(|| (first.run().unwrap(), has_left.store(true, SeqCst)).0);
        wait_until("the other has the seat", || is_seated.load(SeqCst));
        assert_eq!(tasks_run(&second.run().unwrap()), 3);
        let id = other.thread().id();
        assert_eq!(tasks_run(&other.join().unwrap()), 2);
        id
    });
    assert_eq!(*second.get(threads), [other, thread::current().id()]);
}

#[test]
fn no_wake_up_is_lost_as_callers_come_and_go() {
    for universe in ["threads:1", "threads:2", "process:1"].map(start) {
        thread::scope(|scope| {
            for tasks in 1..=4 {
                let universe = &*universe;
                scope.spawn(move || {
                    let mut graph = universe.graph();
                    graph.procedure(move |inner| _ = inner.instances(tasks, |_| || ()));
                    (0..500).for_each(|_| {
                        assert_eq!(tasks_run(&graph.run().unwrap()), tasks as u64 + 1)
                    });
                });
            }
        });
        assert_usable(&universe);
    }
}
