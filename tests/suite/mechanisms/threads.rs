//! How work passes between host threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::support::{
    Meeting, assert_usable, eventually, plan_exactly, start, tasks_run, total, wait_until,
};

#[test]
fn a_dependency_on_another_thread_is_released_through_a_queue() {
    let (universe, meeting) = (start("threads:2"), Meeting::of(2));
    let mut graph = universe.graph();
    let join = graph.add(|| ());
    for _ in 0..2 {
        let task = graph.add(|| meeting.attend());
        graph.edge(task, join);
    }
    plan_exactly(&mut graph, join);
    let report = graph.run().unwrap();
    // The join and the exit are counted at thread 0. Thread 1 releases one for each task it runs.
    let releases: Vec<_> = report.subsystems.iter().map(|manager| manager.releases).collect();
    assert_eq!(releases, [0, report.units[1].tasks]);
    assert_ne!(releases[1], 0);
}

#[test]
fn a_full_release_queue_is_emptied_for_a_busy_thread() {
    const FAN: u64 = 100_000;
    let (universe, meeting, leaves) = (start("threads:2"), Meeting::of(2), AtomicU64::new(0));
    let mut graph = universe.graph();
    let root = graph.add(|| meeting.attend());
    graph.add(|| {
        meeting.attend();
        wait_until("every leaf has run", || leaves.load(SeqCst) == FAN);
    });
    for _ in 0..FAN {
        let leaf = graph.add(|| _ = leaves.fetch_add(1, SeqCst));
        graph.edge(root, leaf);
    }
    plan_exactly(&mut graph, root);
    let report = graph.run().unwrap();
    assert_eq!((tasks_run(&report), leaves.load(SeqCst)), (FAN + 2, FAN));
    // With one core, the plan counts everything at one thread.
    if thread::available_parallelism().unwrap().get() > 1 {
        assert!(total(&report, |manager| manager.releases) >= FAN / 2, "{report:?}");
    }
}

#[test]
fn idle_threads_steal_from_a_busy_one() {
    for threads in [2, 3, 8] {
        let (universe, meeting) = (start(&format!("threads:{threads}")), Meeting::of(threads));
        let mut graph = universe.graph();
        // A procedure's tasks all become ready at the thread that spawned them.
        graph.procedure(|inner| (0..threads).for_each(|_| _ = inner.add(|| meeting.attend())));
        let report = graph.run().unwrap();
        let thieves = report.subsystems.iter().filter(|manager| manager.steals > 0).count();
        assert!(thieves >= threads - 1, "{report:?}");
    }
}

#[test]
fn idle_threads_sleep_and_are_woken_by_new_work() {
    let (universe, meeting) = (start("threads:4"), Meeting::of(4));
    eventually("all the idle threads slept", |pause| {
        let mut graph = universe.graph();
        let lull = graph.add(move || thread::sleep(pause));
        for _ in 0..4 {
            let [before, after] = [(); 2].map(|()| graph.add(|| meeting.attend()));
            graph.edge(before, lull);
            graph.edge(lull, after);
        }
        plan_exactly(&mut graph, lull);
        graph.run().unwrap().subsystems.iter().filter(|manager| manager.sleeps > 0).count() >= 3
    });
}

#[test]
fn no_wake_up_is_lost_as_threads_fall_asleep() {
    let (universe, meeting) = (start("threads:3"), Meeting::of(3));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut graph = universe.graph();
        let tasks = [(); 3].map(|()| graph.add(|| meeting.attend()));
        plan_exactly(&mut graph, tasks[0]);
        // About as long as a thread searches before it sleeps.
        thread::sleep(Duration::from_micros(rng.u64(..200)));
        assert_eq!(tasks_run(&graph.run().unwrap()), 3);
    }
}

#[test]
fn several_threads_can_run_graphs_on_one_universe() {
    for placement in ["threads:1", "threads:3", "qemu-riscv64:2", "threads:1,qemu-riscv64:2"] {
        let universe = start(placement);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..5).for_each(|_| assert_usable(&universe)));
            }
        });
    }
}

#[test]
fn progress_counts_tasks_while_the_run_goes_on() {
    let universe = start("threads:2");
    assert_usable(&universe);
    let mut graph = universe.graph();
    let progress = graph.progress();
    let watcher = graph.add({
        let progress = progress.clone();
        move || wait_until("the others are counted", || progress.tasks() == 10)
    });
    (0..10).for_each(|_| _ = graph.add(|| ()));
    plan_exactly(&mut graph, watcher);
    graph.run().unwrap();
    assert_eq!(progress.tasks(), 11);
}

#[test]
fn the_longest_path_goes_first() {
    let (universe, order) = (start("threads:1"), Mutex::new(Vec::new()));
    let mut graph = universe.graph();
    let [_, head, _, tail] = [3, 1, 5, 6].map(|millis| {
        let order = &order;
        let task = graph.add(move || order.lock().unwrap().push(millis));
        graph.estimate(task, Duration::from_millis(millis));
        task
    });
    graph.edge(head, tail);
    graph.run().unwrap();
    assert_eq!(*order.lock().unwrap(), [1, 6, 5, 3]);
}

#[test]
fn many_threads_share_release_queues_and_lose_nothing() {
    const THREADS: u64 = 20;
    const LEAVES: u64 = 500;
    let (universe, meeting) = (start(&format!("threads:{THREADS}")), Meeting::of(THREADS as _));
    let (roots, leaves) = (AtomicU64::new(0), AtomicU64::new(0));
    let mut graph = universe.graph();
    // Every thread has one of these, and they all release every leaf at once.
    let root = || {
        meeting.attend();
        roots.fetch_add(1, SeqCst);
    };
    let firsts = Vec::from_iter((0..THREADS).map(|_| graph.add(root)));
    for _ in 0..LEAVES {
        let leaf = graph.add(|| _ = leaves.fetch_add(roots.load(SeqCst), SeqCst));
        firsts.iter().for_each(|&first| graph.edge(first, leaf));
    }
    plan_exactly(&mut graph, firsts[0]);
    let report = graph.run().unwrap();
    assert_eq!(leaves.load(SeqCst), LEAVES * THREADS);
    assert!(report.subsystems.iter().all(|manager| manager.releases > 0));
}
