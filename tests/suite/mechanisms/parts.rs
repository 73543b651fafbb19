//! Tasks are ordered only where their parts overlap.

use codelet::{Graph, Grid};
use codelet_tests::parts::{contribute, linger, step_inside};
use fastrand::Rng;

use crate::support::{Barrier, Meeting, start, start_prebuilt};

#[test]
fn tiles_that_touch_and_share_what_they_read_run_at_once() {
    let (universe, meeting) = (start("threads:4"), &Meeting::of(4));
    let mut graph = universe.graph();
    let grid = graph.zeroed_grid::<u32>(5, 4);
    for (row, column, mark) in [(1, 0, 1), (1, 2, 2), (3, 0, 3), (3, 2, 4)] {
        let (shared, own) = (grid.row(0), grid.tile(row..row + 2, column..column + 2));
        graph.add_with((shared.read(), own.write()), move |(_, mut own)| {
            meeting.attend();
            own.iter_mut().for_each(|row| row.fill(mark));
        });
    }
    let middle = graph.cell(Vec::new());
    graph.add_with((grid.tile(2..4, 1..3).read(), middle.write()), |(tile, middle)| {
        middle.extend(tile.iter().flatten().copied());
    });
    graph.run().unwrap();
    assert_eq!(*graph.get(middle), [1, 2, 3, 4]);
}

#[test]
fn harts_write_interleaved_tiles_and_add_to_one_sum_at_once() {
    let universe = start_prebuilt("qemu-riscv64:2");
    let units = ["qemu-riscv64/0", "qemu-riscv64/1"];
    let barriers = units.map(|unit| Barrier::on(&universe.context(unit).unwrap()));
    let mut graph = universe.graph();
    let (grid, totals) = (graph.grid(vec![5; 400], 20), graph.zeroed(50));
    for (index, columns) in [0..9, 9..20].into_iter().enumerate() {
        let task = graph.add(linger::task(barriers[index].latch, grid.tile(.., columns), totals));
        graph.pin(task, units[index]);
    }
    graph.add(|| {
        barriers.iter().for_each(Barrier::await_arrival);
        barriers.iter().for_each(Barrier::open);
    });
    graph.run().unwrap();
    assert_eq!(graph.get(grid).as_slice().unwrap(), [6; 400]);
    assert_eq!(graph.get(totals), [2.0; 50]);
}

#[test]
fn a_slow_term_lets_only_a_few_rooms_of_its_sum_pile_up() {
    let universe = start("threads:2");
    let barrier = Barrier::on(&universe.context("threads/0").unwrap());
    let progress = universe.graph().progress();
    let mut graph = universe.graph();
    let (tile, totals, started) = (graph.zeroed_grid(1, 1), graph.zeroed(1), graph.cell(0));
    let slow = graph.add(linger::task(barrier.latch, tile, totals));
    graph.pin(slow, "threads/0");
    let gate = graph.add(|| barrier.await_arrival());
    let mut others = Vec::from_iter((0..50).map(|_| graph.add(contribute::task(1.0, totals))));
    // It runs when no term can.
    let last = graph.add_with(started.write(), |started| {
        *started = progress.tasks();
        barrier.open();
    });
    graph.priority(last, -1);
    others.push(last);
    others.iter().for_each(|&task| graph.edge(gate, task));
    others.into_iter().chain([gate]).for_each(|task| graph.pin(task, "threads/1"));
    graph.run().unwrap();
    assert!((3..=8).contains(graph.get(started)), "{}", graph.get(started));
    assert_eq!(graph.get(totals), [51.0]);
}

fn is_refused(mut graph: Graph<'_>) -> bool {
    match graph.run() {
        Ok(_) => false,
        Err(error) if error.to_string().ends_with("at least once as `&mut`") => true,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_task_is_refused_just_if_it_writes_what_another_of_its_arguments_overlaps() {
    let (universe, mut rng, mut refusals) = (start("threads:1"), Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut graph = universe.graph();
        let grids: [Grid<u8>; 2] = [(); 2].map(|()| graph.zeroed_grid(6, 8));
        let (mut reads, mut writes, mut users) = (Vec::new(), Vec::new(), [[[0; 8]; 6]; 2]);
        let mut written = Vec::new();
        for _ in 0..rng.usize(2..8) {
            let (grid, top, left) = (rng.usize(..2), rng.usize(..6), rng.usize(..8));
            let (rows, columns) = (top..rng.usize(top..=6), left..rng.usize(left..=8));
            let (tile, is_written) = (grids[grid].tile(rows.clone(), columns.clone()), rng.bool());
            if is_written {
                writes.push(tile.write())
            } else {
                reads.push(tile.read())
            }
            for (row, column) in rows.flat_map(|row| columns.clone().map(move |at| (row, at))) {
                users[grid][row][column] += 1;
                written.extend(is_written.then_some((grid, row, column)));
            }
        }
        let clashes = written.iter().any(|&(grid, row, column)| users[grid][row][column] > 1);
        let uses = format!("{reads:?} {writes:?}");
        graph.add_with((reads, writes), |_| ());
        assert_eq!(is_refused(graph), clashes, "{uses}");
        refusals += usize::from(clashes);
    }
    assert!((200..1800).contains(&refusals), "{refusals}");

    // A kernel too, and in a subgraph, which knows the grid only by its handle.
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let grid = graph.zeroed_grid(6, 6);
    body.add(step_inside::task(grid, grid.tile(1..5, 1..5)));
    graph.compose(body);
    assert!(is_refused(graph));
}
