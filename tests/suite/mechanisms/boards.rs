//! How work and data pass between the host and a board's harts.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use codelet::Report;
use codelet_tests::data::{absorb, gather, increment};
use codelet_tests::faults::refuse;
use codelet_tests::objects::note_and_refuse;
use codelet_tests::parts::linger;
use codelet_tests::units::{BOARD, THREAD, locate, relay};

use crate::support::{Barrier, Journal, failure, start, try_start, wait_until};

/// The part of a board's window that is for tasks' buffers.
const WINDOW: usize = 256 << 20;

fn traffic(report: &Report) -> (u64, u64) {
    report
        .links
        .iter()
        .fold((0, 0), |(transfers, bytes), link| (transfers + link.transfers, bytes + link.bytes))
}

#[test]
fn a_report_names_every_unit_and_manager() {
    let report = start("qemu-riscv64:2,threads:2,qemu-riscv64:1").graph().run().unwrap();
    let units: Vec<_> = report.units.iter().map(|unit| &*unit.name).collect();
    let managers: Vec<_> = report.subsystems.iter().map(|manager| &*manager.name).collect();
    assert_eq!(
        units,
        ["threads/0", "threads/1", "qemu-riscv64/0", "qemu-riscv64/1", "qemu-riscv64/2"]
    );
    assert_eq!(managers, ["threads/0", "threads/1", "qemu-riscv64/0-1", "qemu-riscv64/2"]);
}

#[test]
fn communication_tasks_take_every_buffer_in_and_only_written_ones_out() {
    // Several steps of a communication task, and part of another.
    let (input, mut expected) = (vec![7; 1_000_003], [0; 10]);
    absorb(0, [&input[..]], &mut expected);
    let universe = start("qemu-riscv64:1");
    let mut graph = universe.graph();
    let (input, out) = (graph.buffer(input), graph.buffer(vec![0; 10]));
    graph.add(gather::task(0, input, [], out));
    assert_eq!(traffic(&graph.run().unwrap()), (3, 1_000_003 + 2 * 10));
    assert_eq!(graph.get(out), expected);
}

#[test]
fn a_hart_delegates_to_another_without_the_host() {
    let universe = start("qemu-riscv64:3");
    let mut graph = universe.graph();
    let route = graph.buffer(vec![[9; 2]; 5]);
    graph.add(relay::task(0, route));
    let report = graph.run().unwrap();
    assert_eq!(graph.get(route), [0, 1, 2, 0, 1].map(|hart| [hart, 3]));
    assert_eq!(traffic(&report), (2, 2 * 40), "the buffer stays on the board throughout");
    assert_eq!(Vec::from_iter(report.units.iter().map(|unit| unit.tasks)), [1, 0, 0]);
}

#[test]
fn an_array_steals_a_procedures_kernel_from_a_busy_thread_but_never_a_closure() {
    let (universe, result) = (start("threads:1,qemu-riscv64:2"), AtomicU32::new(0));
    let mut graph = universe.graph();
    // A procedure's tasks all become ready at the thread that spawned them.
    graph.procedure(|inner| {
        let place = inner.buffer(vec![0]);
        let kernel = inner.add(locate::task(0, place));
        // Long enough to try a board for.
        inner.estimate(kernel, Duration::from_millis(5));
        inner.add_with(place.read(), |place| result.store(place[0], SeqCst));
        for progress in vec![inner.progress(); 3] {
            // The procedure itself is the first task to be counted.
            let busy = inner.add(move || wait_until("the kernel has run", || progress.tasks() > 1));
            // More urgent than the kernel, to the thread and to a thief alike.
            inner.estimate(busy, Duration::from_secs(1));
        }
    });
    let report = graph.run().unwrap();
    assert_eq!((result.load(SeqCst), report.subsystems[1].steals), (BOARD, 1));
    assert_eq!(report.units[0].tasks, 5);
}

#[test]
fn a_thread_steals_from_a_busy_array() {
    let universe = start("threads:1,qemu-riscv64:1");
    let barrier = Barrier::on(&universe.context("qemu-riscv64/0").unwrap());
    let mut graph = universe.graph();
    // More than the hart's queue holds, so that the array cannot even look at the others.
    for _ in 0..5 {
        let (nothing, no_totals) = (graph.zeroed_grid(0, 0), graph.zeroed(0));
        let task = graph.add(linger::task(barrier.latch, nothing, no_totals));
        graph.pin(task, "qemu-riscv64/0");
        graph.priority(task, 1);
    }
    let (is_busy, places) = (graph.add(|| barrier.await_arrival()), graph.buffer(vec![0; 8]));
    for place in places.chunks(1) {
        let task = graph.add(locate::task(0, place));
        graph.edge(is_busy, task);
    }
    graph.add_with(places.read(), |_| barrier.open());
    let report = graph.run().unwrap();
    assert_eq!(graph.get(places), [THREAD; 8]);
    // The plan gives the array at least its half.
    assert!(report.subsystems[0].steals >= 4, "{report}");
}

#[test]
fn one_graph_passes_data_from_a_thread_to_harts_and_back() {
    let universe = start("threads:1,qemu-riscv64:4");
    let mut graph = universe.graph();
    let (progress, counts) = (graph.progress(), graph.buffer(vec![0; 3]));
    let first = graph.add_with(counts.write(), |counts| counts.copy_from_slice(&[10, 20, 30]));
    let kernels = [(); 5].map(|()| graph.add(increment::task(counts)));
    graph.add_with(counts.write(), |counts| counts.reverse());
    // This keeps the thread from the kernels, and so must be the first that it starts.
    let busy = graph.add(move || wait_until("the kernels have run", || progress.tasks() == 6));
    graph.edge(first, busy);
    graph.estimate(busy, Duration::from_secs(1));
    kernels.into_iter().for_each(|kernel| graph.estimate(kernel, Duration::ZERO));

    let report = graph.run().unwrap();
    assert_eq!(graph.get(counts), [35, 25, 15]);
    assert_eq!(report.units[0].tasks, 3);
    assert!(report.subsystems[1].releases > 0, "{report:?}");
}

#[test]
fn a_kernel_too_large_for_the_window_runs_on_a_thread() {
    let universe = start("threads:1,qemu-riscv64:4");
    let mut graph = universe.graph();
    // Its pages are never touched.
    let gate = graph.buffer(vec![0; WINDOW / 4]);
    (0..20).for_each(|_| _ = graph.add(refuse::task(gate)));
    let report = graph.run().unwrap();
    assert_eq!((report.units[0].tasks, traffic(&report)), (20, (0, 0)));
}

#[test]
fn jobs_that_do_not_fit_the_window_together_take_turns() {
    let universe = start("qemu-riscv64:2");
    let mut graph = universe.graph();
    for _ in 0..2 {
        let gate = graph.buffer(vec![0; WINDOW / 2 / 4]);
        graph.add(refuse::task(gate));
    }
    assert_eq!(traffic(&graph.run().unwrap()), (2, WINDOW as u64));
}

#[test]
fn a_job_that_is_waiting_for_room_never_starts_once_its_run_has_failed() {
    let universe = start("qemu-riscv64:2");
    let mut graph = universe.graph();
    for _ in 0..4 {
        // Tasks that read the same buffer would share one copy.
        let ballast = graph.zeroed(WINDOW / 2);
        graph.add(note_and_refuse::task(ballast));
    }
    assert_eq!(failure(graph.run()).2, "refused");
    let events = universe.planes().flat_map(|plane| Journal::of(&plane).take());
    assert_eq!(Vec::from_iter(events), ["started"]);
}

#[test]
fn kernels_are_matched_by_signature_and_not_by_their_place_in_the_image() {
    codelet::image!(locate, increment);
    let universe = try_start(&IMAGE, "qemu-riscv64:1").unwrap();
    let mut graph = universe.graph();
    let place = graph.buffer(vec![0]);
    graph.add(locate::task(0, place));
    graph.add(increment::task(place));
    graph.run().unwrap();
    assert_eq!(graph.get(place), [BOARD + 1]);
}
