//! The ranks of an MPI job. Each test here starts this program again under `mpirun`, to run tests
//! that are otherwise ignored.

use codelet::{Placement, Universe};
use codelet_tests::IMAGE;
use codelet_tests::machines::{dwell, succeed};
use mpi::collective::SystemOperation;
use mpi::topology::Color;
use mpi::traits::{Communicator, CommunicatorCollectives};
use rustix::process::Signal;

use super::process_of;
use crate::support::{Process, assert_usable, failure, prebuilt_board, start};

/// Returns whether the job succeeded, and all that it printed.
fn mpirun(ranks: usize, filter: &str) -> (bool, String) {
    // So that no rank waits for the others' builds.
    prebuilt_board();
    let mut command = example_common::testing::mpirun(ranks, std::env::current_exe().unwrap());
    if filter.ends_with("a_freeze") {
        command.env_remove("CODELET_HEARTBEATS");
    }
    let output = command.args([filter, "--ignored", "--test-threads=1", "--nocapture"]).output();
    let output = output.expect("mpirun is installed");
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

#[track_caller]
fn passes(ranks: usize, filter: &str, least: usize) {
    let (is_ok, output) = mpirun(ranks, filter);
    let passed = output.split("test result: ok. ").nth(1).and_then(|rest| rest.split(' ').next());
    assert!(
        is_ok && passed.is_some_and(|count| count.parse::<usize>().unwrap() >= least),
        "{output}"
    );
}

#[test]
fn the_conformance_suite_passes_on_three_ranks() {
    passes(3, "::three_ranks", 40);
}

#[test]
fn a_matrix_may_be_larger_than_any_ranks_memory() {
    passes(4, "inside::a_vast_matrix", 1);
}

#[test]
fn a_program_can_hand_over_a_communicator() {
    passes(4, "inside::two_halves", 1);
}

#[test]
fn a_rank_that_is_killed_ends_the_job() {
    let (is_ok, output) = mpirun(3, "inside::a_kill");
    assert!(!is_ok && output.contains("rank 2") && output.contains("signal 9"), "{output}");
}

#[test]
fn a_rank_that_is_frozen_ends_the_job() {
    let (is_ok, output) = mpirun(3, "inside::a_freeze");
    assert!(!is_ok && output.contains("rank2: rank2 was lost (it has been silent for"), "{output}");
}

mod inside {
    use super::*;

    #[test]
    #[ignore = "it is run under mpirun"]
    fn a_vast_matrix() {
        const TILE: usize = 1024;
        const TILES: usize = 20;
        const CAP: u64 = 200 << 20;
        let placement = "mpi,threads:1"
            .parse::<Placement>()
            .unwrap()
            .with_cache(16 << 20)
            .with_steal_threshold(0);
        let universe = Universe::start(&IMAGE, placement).unwrap();
        let mut graph = universe.graph();
        let (seed, grid) = (graph.grid(vec![0], 1), graph.zeroed_grid(TILE * TILES, TILE * TILES));
        assert!((grid.rows() * grid.columns()) as u64 >= 2 * CAP);
        graph.distribute(grid, [TILE, TILE]);
        let span = |at: usize| at * TILE..(at + 1) * TILE;
        // Each tile is one more than its neighbour, which is on another rank.
        for (row, column) in (0..TILES).flat_map(|row| (0..TILES).map(move |column| (row, column)))
        {
            let from = column.checked_sub(1).map_or(seed, |left| grid.tile(span(row), span(left)));
            graph.add(succeed::task(from, grid.tile(span(row), span(column))));
        }
        let report = graph.run().unwrap();
        assert!(report.units.iter().all(|unit| unit.tasks == 100), "{report}");
        let last = graph.get(grid.row(TILE * TILES - 1));
        assert!(last.iter().enumerate().all(|(at, &byte)| usize::from(byte) == 1 + at / TILE));
        for rank in 0..4 {
            let peak =
                Process::of(process_of(&universe, &format!("rank{rank}"))).peak_resident_bytes();
            assert!(peak < CAP, "rank {rank} took {peak} bytes");
        }
    }

    #[test]
    #[ignore = "it is run under mpirun"]
    fn two_halves() {
        let (library, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        let world = library.world();
        let half = world.split_by_color(Color::with_value(world.rank() % 2)).unwrap();
        let program = |universe: &Universe| {
            assert_usable(universe);
            assert_ne!(process_of(universe, "rank1"), std::process::id());
            universe.machines()
        };
        let machines =
            Universe::with_communicator(&IMAGE, "threads:1".parse().unwrap(), &half, program);
        let (own, mut sum) = (machines.unwrap(), 0);
        assert_eq!(own, (half.rank() == 0).then_some(2));
        // MPI is still the program's.
        world.all_reduce_into(&own.unwrap_or(0), &mut sum, SystemOperation::sum());
        assert_eq!(sum, 4);
    }

    fn lose_a_rank(signal: Signal) {
        let universe = start("mpi,threads:1");
        Process::of(process_of(&universe, "rank2")).signal(signal);
        let mut graph = universe.graph();
        let task = graph.add(dwell::task(0));
        graph.pin(task, "rank2");
        let (_, unit, cause) = failure(graph.run());
        eprintln!("{unit}: {cause}");
    }

    #[test]
    #[ignore = "it is run under mpirun"]
    fn a_kill() {
        lose_a_rank(Signal::KILL);
    }

    #[test]
    #[ignore = "it is run under mpirun"]
    fn a_freeze() {
        lose_a_rank(Signal::STOP);
    }
}
