//! Harts with 64 KiB each.

use codelet::{Report, Universe};
use codelet_tests::data::increment;
use codelet_tests::dma::dma_bytes;
use codelet_tests::parts::{add_to, count_up, sum_of, survey};
use codelet_tests::units::relay;

use crate::support::{Barrier, links, start_prebuilt};

const KIB: usize = 1024;
/// Items in a kibibyte.
const K: usize = KIB / 4;

fn hart(index: usize) -> String {
    format!("qemu-local/{index}")
}

/// In whole kibibytes, since each task's values add a few bytes.
fn staged(report: &Report) -> Vec<usize> {
    let harts = report.units.iter().filter(|unit| unit.name.starts_with("qemu"));
    harts.map(|unit| unit.staged_bytes as usize / KIB).collect()
}

/// Runs a task with `2 * pairs + 4` arguments, and returns what it found.
fn survey_with(universe: &Universe, pairs: usize, len: usize) -> (u32, u32) {
    let mut graph = universe.graph();
    let (tile, out, sum) = (graph.zeroed_grid(30, 30), graph.zeroed(len), graph.zeroed(len));
    let items = Vec::from_iter(0..(pairs * len) as u32);
    let (from, to) = (graph.buffer(items.clone()), graph.zeroed(items.len()));
    let (inputs, outputs) = (from.chunks(len), to.chunks(len));
    let task = graph.add(survey::task(tile.tile(3..9, 1..20), inputs, outputs, out, len, sum));
    (0..2).for_each(|_| _ = graph.run().unwrap());
    assert_eq!(graph.get(to), items);
    graph.value(task)
}

#[test]
fn every_argument_lies_in_local_memory_however_many_there_are() {
    let universe = start_prebuilt("qemu-local:2");
    for (pairs, len) in [(1, 1), (1, 12 * K), (6, 300), (7, 300), (20, 300), (100, 5)] {
        assert_eq!(survey_with(&universe, pairs, len), (2 * pairs as u32 + 4, 64 << 10));
    }
    for placement in ["threads:1", "process:1"] {
        assert_eq!(survey_with(&start_prebuilt(placement), 1, 300), (0, 0));
    }
}

#[test]
fn tiles_are_kept_while_there_is_room_and_the_firmwares_engine_moves_them() {
    let universe = start_prebuilt("qemu-local:1");
    let mut moved = 0;
    // Three tiles fit, and five push each other out.
    for (count, again) in [(3, 0), (5, 80)] {
        let mut graph = universe.graph();
        let tiles = graph.buffer(vec![1; count * 16 * K]).chunks(16 * K);
        let sums = Vec::from_iter(tiles.map(|tile| graph.add(sum_of::task(tile.into()))));
        sums.windows(2).for_each(|pair| graph.edge(pair[0], pair[1]));
        let [first, second] = [(); 2].map(|()| graph.run().unwrap());
        assert_eq!([staged(&first), staged(&second)], [[16 * count], [again]]);
        assert_eq!(links(&second), []);
        assert!(sums.iter().all(|&sum| graph.value(sum) == 16 * K as u64));
        moved += first.units.iter().chain(&second.units).map(|it| it.staged_bytes).sum::<u64>();
    }
    let mut graph = universe.graph();
    let bytes = graph.add(dma_bytes::task());
    graph.run().unwrap();
    assert_eq!(graph.value(bytes), moved);
}

#[test]
fn data_passes_from_hart_to_hart_and_tasks_follow_it() {
    let universe = start_prebuilt("qemu-local:4");
    let mut graph = universe.graph();
    let (terms, totals) = (graph.zeroed(16 * K), graph.zeroed(16 * K));
    let fills = [terms, totals].map(|to| graph.add(count_up::task(u32::MAX, to)));
    let sum = graph.add(add_to::task(terms, totals));
    [fills[0], fills[1], sum].into_iter().zip(0..).for_each(|(it, at)| graph.pin(it, &hart(at)));
    (0..5).for_each(|_| _ = graph.add(increment::task(totals)));
    let report = graph.run().unwrap();
    assert_eq!(links(&report), []);
    // The third takes two tiles in, and sends one out after each of its six tasks.
    assert_eq!(staged(&report), [16, 16, 2 * 16 + 6 * 16, 0]);
    assert!(graph.get(totals).iter().zip(0..).all(|(&total, index)| total == 2 * index + 5));

    // A delegated task comes back to harts that have had an older copy of its buffer.
    let mut graph = universe.graph();
    let route = graph.buffer(vec![[9; 2]; 50]);
    let task = graph.add(relay::task(0, route));
    graph.pin(task, &hart(1));
    assert_eq!(links(&graph.run().unwrap()), [("host", "qemu-local/0-3", 400)]);
    assert_eq!(graph.get(route), Vec::from_iter((1..51).map(|stop| [stop % 4, 4])));
}

#[test]
fn the_next_tasks_arguments_are_staged_early_if_both_fit() {
    let universe = start_prebuilt("qemu-local:2");
    for (size, early) in [(30, 30), (33, 0)] {
        let barrier = Barrier::stop(&universe.context(&hart(0)).unwrap());
        let mut graph = universe.graph();
        let tiles = graph.buffers(vec![1; 2 * size * K], size * K);
        for tile in tiles.iter() {
            let task = graph.add(increment::task(tile));
            graph.pin(task, &hart(0));
        }
        // Jobs are sent in order, so both are in the first hart's mailbox when this has run.
        let (last, input) = (graph.add(|| ()), graph.zeroed(K));
        let witness = graph.add(increment::task(input));
        graph.pin(witness, &hart(1));
        let open = graph.add(|| barrier.open());
        graph.edge(last, witness);
        graph.edge(witness, open);
        let report = graph.run().unwrap();
        let unit = report.units.iter().find(|unit| *unit.name == hart(0)).unwrap();
        assert_eq!((staged(&report)[0], unit.staged_early_bytes as usize / KIB), (4 * size, early));
        assert!(tiles.iter().all(|tile| graph.get(tile).iter().all(|&item| item == 2)));
    }
}

#[test]
fn long_tasks_are_staged_early_too() {
    let universe = start_prebuilt("qemu-local:2");
    let barrier = Barrier::on(&universe.context(&hart(0)).unwrap());
    let mut graph = universe.graph();
    let (nothing, no_totals) = (graph.zeroed_grid(0, 0), graph.zeroed(0));
    let long = graph.add(codelet_tests::parts::linger::task(barrier.latch, nothing, no_totals));
    graph.pin(long, &hart(0));
    let has_started = graph.add(|| barrier.await_arrival());
    for _ in 0..2 {
        let tile = graph.zeroed(16 * K);
        let task = graph.add(increment::task(tile));
        graph.pin(task, &hart(0));
        graph.edge(has_started, task);
    }
    // Nothing ends meanwhile, so the array has no reason to think that tasks are brief.
    let other = Barrier::on(&universe.context(&hart(1)).unwrap());
    let latch = other.latch;
    let (no_tile, no_sum) = (graph.zeroed_grid(0, 0), graph.zeroed(0));
    let witness = graph.add(codelet_tests::parts::linger::task(latch, no_tile, no_sum));
    graph.pin(witness, &hart(1));
    let later = graph.add(|| ());
    graph.edge(has_started, later);
    graph.edge(later, witness);
    let barrier = &barrier;
    let open = graph.add(move || {
        other.await_arrival();
        barrier.open();
        other.open();
    });
    graph.edge(later, open);
    let report = graph.run().unwrap();
    let unit = report.units.iter().find(|unit| *unit.name == hart(0)).unwrap();
    assert_eq!(unit.staged_early_bytes as usize / KIB, 16);
}
