//! Taking tasks back from an array that is slow or stuck.

use std::thread;
use std::time::Duration;

use codelet::{Graph, TaskId};
use codelet_tests::stalls::{call_and_stall, space, stall, stall_and_call, stall_with_effects};

use crate::support::{
    Barrier, Journal, assert_usable, prebuilt, start, start_stealing_below, wait_until,
};

/// Keeps the one thread from the kernels until the array has started one.
fn keep_thread_until<'env>(graph: &mut Graph<'env>, barrier: &'env Barrier) -> TaskId {
    let task = graph.add(|| barrier.await_arrival());
    graph.priority(task, 1);
    task
}

#[test]
fn a_stuck_boards_tasks_are_run_by_a_thread_and_its_results_discarded() {
    let placement = prebuilt("threads:1,qemu-riscv64:1");
    for tasks in [1, 10] {
        let universe = start(&placement);
        let barrier = Barrier::on(&universe.planes().last().unwrap());
        let mut graph = universe.graph();
        let runs = graph.buffers(vec![0; 2 * tasks], 2);
        runs.iter().for_each(|runs| _ = graph.add(stall::task(barrier.latch, space(), runs)));
        keep_thread_until(&mut graph, &barrier);
        let report = graph.run().unwrap();
        let [thread, board] = &report.subsystems[..] else { panic!("{report}") };
        assert_eq!((thread.tasks, board.tasks), (tasks as u64 + 1, 0));
        assert!(board.recalls > 0, "{report:?}");

        // The board is still stuck, and holds up no later run.
        assert_usable(&universe);
        barrier.open();
        let mut later = universe.graph();
        let task = later.add(space::task());
        later.pin(task, "qemu-riscv64");
        later.run().unwrap();
        assert!(runs.iter().all(|runs| graph.get(runs) == [1, 0]));
    }
}

#[test]
fn a_started_task_stays_if_it_is_pinned_or_has_effects_or_is_on_a_process() {
    for (array, case) in [
        ("qemu-riscv64", "pinned to a unit"),
        ("qemu-riscv64", "pinned to a kind"),
        ("qemu-riscv64", "effects"),
        ("qemu-riscv64", "a call"),
        ("qemu-riscv64", "limited"),
        ("process", "plain"),
    ] {
        let universe = start(&prebuilt(&format!("threads:1,{array}:1")));
        let barrier = Barrier::on(&universe.planes().last().unwrap());
        let mut graph = universe.graph();
        let runs = graph.buffer(vec![0; 2]);
        let task = match case {
            "effects" => graph.add(stall_with_effects::task(barrier.latch, space(), runs)),
            "a call" => graph.add(call_and_stall::task(barrier.latch, space(), runs)),
            _ => graph.add(stall::task(barrier.latch, space(), runs)),
        };
        match case {
            "pinned to a unit" => graph.pin(task, &format!("{array}/0")),
            "pinned to a kind" => graph.pin(task, array),
            "limited" => graph.limit(task, &codelet::Limit::new(1)),
            _ => {}
        }
        let busy = keep_thread_until(&mut graph, &barrier);
        // The thread is idle meanwhile, for many times what a recall takes.
        let open = graph.add(|| (thread::sleep(Duration::from_millis(50)), barrier.open()).1);
        graph.blocking(open);
        graph.edge(busy, open);
        let report = graph.run().unwrap();
        assert_eq!((graph.get(runs), report.subsystems[1].recalls), (&[0, 1][..], 0), "{case}");
    }
}

#[test]
fn a_task_that_has_been_recalled_cannot_make_a_call() {
    let universe = start(&prebuilt("threads:1,qemu-riscv64:1"));
    let hart = universe.planes().last().unwrap();
    let (barrier, mut graph) = (Barrier::on(&hart), universe.graph());
    let runs = graph.buffer(vec![0; 2]);
    graph.add(stall_and_call::task(barrier.latch, space(), runs));
    keep_thread_until(&mut graph, &barrier);
    graph.run().unwrap();
    barrier.open();
    let refusal = "the task that made the call has been recalled";
    assert_eq!((graph.get(runs), Journal::of(&hart).take()), (&[1, 0][..], vec![refusal.into()]));
}

#[test]
fn a_task_that_is_queued_behind_a_stuck_one_goes_to_an_idle_unit() {
    // The other hart, and then another board.
    for placement in ["qemu-riscv64:2", "qemu-riscv64:1,qemu-riscv64:1"] {
        let universe = start(&prebuilt(placement));
        // Another board may steal them all before one is queued there.
        wait_until("one is recalled", || {
            let barrier = &Barrier::on(&universe.context("qemu-riscv64/0").unwrap());
            let mut graph = universe.graph();
            let (runs, progress) = (graph.buffer(vec![0; 2]), graph.progress());
            let stuck = graph.add(stall::task(barrier.latch, space(), runs));
            graph.pin(stuck, "qemu-riscv64/0");
            graph.priority(stuck, 1);
            graph.instances(20, |_| space::task());
            graph.add(move || {
                wait_until("all the others have run", || progress.tasks() == 20);
                barrier.open();
            });
            let report = graph.run().unwrap();
            assert_eq!(Vec::from_iter(report.units.iter().map(|unit| unit.tasks)), [1, 1, 20]);
            report.subsystems[1].recalls > 0
        });
    }
}

#[test]
fn nothing_is_recalled_where_nothing_is_stolen() {
    let universe = start_stealing_below(0, &prebuilt("threads:1,qemu-riscv64:1"));
    let barrier = Barrier::on(&universe.planes().last().unwrap());
    let mut graph = universe.graph();
    let runs = graph.buffers(vec![0; 4], 2);
    runs.iter().for_each(|runs| _ = graph.add(stall::task(barrier.latch, space(), runs)));
    let report = thread::scope(|scope| {
        scope.spawn(|| {
            barrier.await_arrival();
            thread::sleep(Duration::from_millis(30));
            barrier.open();
        });
        graph.run().unwrap()
    });
    assert_eq!(Vec::from_iter(report.subsystems.iter().map(|manager| manager.tasks)), [1, 1]);
}

#[test]
fn a_task_whose_awaited_result_is_too_large_for_an_array_runs_on_a_thread() {
    use codelet_tests::results::{parse_word, split_words};
    // With no stealing, the plan gives the array one of the two.
    let universe = start_stealing_below(0, &prebuilt("threads:1,process-tiny:1"));
    let mut graph = universe.graph();
    let words = graph.add(split_words::task(["7"; 20_000].join(" ")));
    let numbers = [0, 1].map(|index| graph.add(parse_word::task(words, 10, index)));
    let report = graph.run().unwrap();
    assert_eq!((numbers.map(|number| graph.value(number)), report.units[0].tasks), ([7; 2], 3));
}
