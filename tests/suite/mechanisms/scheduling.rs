//! Pins, priorities and stealing, and what each manager reports of them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use codelet::{Graph, Report, SubsystemReport, TaskId};
use codelet_tests::data::increment;
use codelet_tests::procedures::{meet, sum_halves};
use codelet_tests::results::spell;
use codelet_tests::stalls::{space, stall};
use codelet_tests::units::locate;

use crate::support::{
    Barrier, Meeting, eventually, prebuilt, start, start_stealing_below, total, wait_until,
};

fn each(report: &Report, count: impl Fn(&SubsystemReport) -> u64) -> Vec<u64> {
    report.subsystems.iter().map(count).collect()
}

fn note<'env>(graph: &mut Graph<'env>, order: &'env Mutex<String>, letter: char) -> TaskId {
    graph.add(move || order.lock().unwrap().push(letter))
}

#[test]
fn priority_goes_first_and_passes_to_what_a_task_awaits_and_spawns() {
    let (universe, order) = (start("threads:1"), &Mutex::default());
    let mut graph = universe.graph();
    let [last, long, short, needed, urgent, first] =
        ['z', 'l', 's', 'n', 'u', 'a'].map(|letter| note(&mut graph, order, letter));
    let [deep, hurried, held] =
        ['d', 'h', 'y'].map(|letter| graph.procedure(move |inner| _ = note(inner, order, letter)));
    graph.edge(needed, urgent);
    for (task, priority) in
        [(last, i8::MIN), (held, -1), (urgent, 1), (hurried, 2), (first, i8::MAX)]
    {
        graph.priority(task, priority);
    }
    for (task, millis) in
        [(last, 900), (deep, 100), (long, 50), (short, 10), (needed, 1), (urgent, 1)]
    {
        graph.estimate(task, Duration::from_millis(millis));
    }
    graph.run().unwrap();
    assert_eq!(*order.lock().unwrap(), "ahnudlsyz");
}

#[test]
fn a_pin_that_cannot_be_kept_is_refused() {
    let universe = start("threads:1,process:1");
    for (place, cause) in [
        ("threads/1", "it is pinned to \"threads/1\", and there is no such unit"),
        ("proc", "it is pinned to \"proc\", and there is no such unit"),
        ("process", "only a host thread can run a closure or a blocking task"),
    ] {
        let mut graph = universe.graph();
        let task = graph.add(|| ());
        graph.pin(task, place);
        assert_eq!(graph.run().unwrap_err().to_string(), format!("task 0 cannot run: {cause}"));
    }
}

#[test]
fn an_idle_thread_leaves_pinned_tasks_to_a_busy_one() {
    let (universe, ended) = (start("threads:2"), &AtomicUsize::new(0));
    let mut graph = universe.graph();
    let busy = graph.add(|| wait_until("the free ones end", || ended.load(SeqCst) == 10));
    let pinned = graph.instances(5, |_| || assert_eq!(ended.load(SeqCst), 10));
    graph.instances(10, |_| || _ = ended.fetch_add(1, SeqCst));
    for (task, priority) in [(busy, 2), (pinned, 1)] {
        graph.pin(task, "threads/1");
        graph.priority(task, priority);
    }
    assert_eq!(each(&graph.run().unwrap(), |manager| manager.tasks), [10, 6]);
}

#[test]
fn at_a_threshold_of_zero_work_stays_where_it_was_spawned() {
    let universe = start_stealing_below(0, "threads:2,process:2");
    let mut graph = universe.graph();
    let slow = graph.procedure(|inner| {
        inner.instances(10, |_| || thread::sleep(Duration::from_millis(2)));
    });
    let bytes = graph.zeroed(8);
    let tree = graph.add(sum_halves::task(1, bytes));
    graph.pin(slow, "threads/1");
    graph.pin(tree, "process");
    let report = graph.run().unwrap();
    // The array gives back what it finds that threads do far better.
    assert_eq!(
        (total(&report, |manager| manager.steals), total(&report, |manager| manager.tasks)),
        (0, 41)
    );
    assert!(report.subsystems[1].tasks >= 11, "{report}");
}

#[test]
fn above_a_threshold_of_one_a_manager_steals_before_it_has_run_out() {
    for (threshold, steals_early) in [(1, false), (4, true)] {
        let universe = start_stealing_below(threshold, "threads:2");
        let (order, meeting) = (&Mutex::<String>::default(), &Meeting::of(2));
        let mut graph = universe.graph();
        // Thread 1 is kept in a task, with urgent ones behind it.
        let victim = graph.procedure(move |inner| {
            let busy = inner.add(move || {
                meeting.attend();
                wait_until("the others end", || order.lock().unwrap().len() == 10);
            });
            inner.pin(busy, "threads/1");
            inner.priority(busy, 1);
            (0..8).for_each(|_| _ = note(inner, order, 's'));
        });
        graph.pin(victim, "threads/1");
        graph.priority(victim, 1);
        let start = graph.add(|| meeting.attend());
        let own = [(); 2].map(|()| graph.procedure(move |inner| _ = note(inner, order, 'o')));
        own.into_iter().for_each(|task| graph.edge(start, task));
        own.into_iter().chain([start]).for_each(|task| graph.pin(task, "threads/0"));
        let report = graph.run().unwrap();
        let order = order.lock().unwrap();
        assert_eq!(order.starts_with("oo"), !steals_early, "{order}");
        assert!(report.subsystems[0].steals >= 8, "{report}");
    }
}

#[test]
fn arrays_release_each_others_tasks_and_sleep_until_then() {
    let universe = start(&prebuilt("threads:1,process:1,qemu-riscv64:2"));
    eventually("every manager slept", |pause| {
        let mut graph = universe.graph();
        let count = graph.buffer(vec![0]);
        for place in ["process", "qemu-riscv64/1", "process", "qemu-riscv64/0", "threads"] {
            let task = graph.add(increment::task(count));
            graph.pin(task, place);
        }
        let lull = graph.add_with(count.write(), move |_| thread::sleep(pause));
        graph.blocking(lull);
        for place in ["qemu-riscv64", "process"] {
            let task = graph.add(increment::task(count));
            graph.pin(task, place);
        }
        let report = graph.run().unwrap();
        assert_eq!((graph.get(count), each(&report, |it| it.tasks)), (&[7][..], vec![2, 3, 3]));
        assert!(
            report.subsystems[1].releases >= 2 && report.subsystems[2].releases >= 3,
            "{report:?}"
        );
        report.subsystems.iter().all(|manager| manager.sleeps > 0)
    });
}

#[test]
fn an_array_steals_from_a_stuck_one_of_another_kind() {
    let universe = start(&prebuilt("process:1,qemu-riscv64:1"));
    let barrier = &Barrier::on(&universe.context("process/0").unwrap());
    let mut graph = universe.graph();
    let (runs, progress) = (graph.buffer(vec![0; 2]), graph.progress());
    let stuck = graph.add(stall::task(barrier.latch, space(), runs));
    graph.instances(30, spell::task);
    graph.pin(stuck, "process/0");
    graph.priority(stuck, 1);
    graph.add(move || {
        wait_until("the rest have run", || progress.tasks() == 30);
        barrier.open();
    });
    let report = graph.run().unwrap();
    assert_eq!(each(&report, |manager| manager.tasks), [1, 1, 30]);
    assert!(report.subsystems[2].steals >= 10, "{report}");
}

#[test]
fn instances_run_at_once_one_to_a_hart() {
    let universe = start(&prebuilt("qemu-riscv64:2"));
    let mut graph = universe.graph();
    graph.instances(2, |_| meet::task());
    let report = graph.run().unwrap();
    assert_eq!(Vec::from_iter(report.units.iter().map(|unit| unit.tasks)), [1, 1]);
    assert_eq!([each(&report, |it| it.tasks), each(&report, |it| it.steals)], [[2], [0]]);
}

#[test]
fn a_board_that_has_proved_slow_at_a_kernel_is_not_given_it() {
    let universe = start(&prebuilt("threads:1,qemu-riscv64:1"));
    let add = |graph: &mut Graph<'_>, count| {
        let places = graph.zeroed(count);
        graph.instances(count, |instance| locate::task(50_000, instance.part(places)))
    };
    // It does get one if the thread seems stuck, as one that has lost its core does.
    let is_left_out = (0..4).any(|_| {
        let (mut trial, mut graph) = (universe.graph(), universe.graph());
        for place in ["threads", "qemu-riscv64"] {
            let task = add(&mut trial, 2);
            trial.pin(task, place);
        }
        trial.run().unwrap();
        add(&mut graph, 20);
        // The board has time to take one, and less than it would need for it.
        let busy = graph.add(|| thread::sleep(Duration::from_millis(30)));
        graph.priority(busy, 1);
        let board = &graph.run().unwrap().subsystems[1];
        board.tasks + board.recalls == 0
    });
    assert!(is_left_out);
}

#[test]
fn a_board_is_not_tried_in_a_run_that_is_too_short_to_repay_that() {
    // It is tried if the thread seems stuck, as one that has lost its core does.
    let is_left_out = (0..40).any(|_| {
        let universe = start(&prebuilt("threads:1,qemu-riscv64:1"));
        let mut graph = universe.graph();
        let places = graph.zeroed(4);
        graph.instances(4, |instance| locate::task(0, instance.part(places)));
        let busy = graph.add(|| thread::sleep(Duration::from_millis(1)));
        graph.priority(busy, 1);
        let board = &graph.run().unwrap().subsystems[1];
        board.tasks + board.recalls == 0
    });
    assert!(is_left_out);
}
