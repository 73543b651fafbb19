//! A unit's local memory, filled by a DMA engine that copies only when it is waited for.

use std::rc::Rc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::job::{ALIGN, MAX_STAGED};

use crate::array::{Array, Berth, Cargo, Lent, Replica, VALUES, on_many_arrays};
use crate::stir::Script;
use crate::traffic::run_random_jobs;

const TILE: usize = 512;

fn tiles<const N: usize>(array: &Array<'_>) -> [Rc<Replica>; N] {
    [(); N].map(|()| Rc::new(array.replica(4, TILE as u64 / 4)))
}

fn whole(mode: Mode, replica: &Rc<Replica>) -> Lent {
    (mode, replica.area, Berth::Shared(replica.clone()))
}

fn reader(array: &Array<'_>, tile: &Rc<Replica>) -> Cargo {
    array.load(Script::default(), &[whole(Mode::Read, tile)])
}

/// Runs a job, and returns how many tiles were moved for it.
fn moved(array: &Array<'_>, cargo: &Cargo) -> usize {
    let bytes = array.run(&[cargo])[0].costs[0].staged as usize - VALUES;
    assert!(bytes.is_multiple_of(TILE));
    bytes / TILE
}

#[test]
fn any_job_that_fits_runs_with_its_arguments_in_local_memory() {
    for local in [640, 2560] {
        on_many_arrays(local, |rng, array| {
            run_random_jobs(rng, array, local);
            for sight in array.sights() {
                let room = &sight.local_memory;
                assert_eq!(room.len(), local);
                let is_local =
                    |rows: &std::ops::Range<_>| room.start <= rows.start && rows.end <= room.end;
                assert!(sight.arguments.iter().all(is_local), "{sight:?}");
            }
        });
    }
}

#[test]
fn a_job_that_cannot_fit_fails_and_the_unit_serves_on() {
    let own = |bytes| (Mode::Write, Area::of(1, bytes as u64), Berth::Own);
    on_many_arrays(VALUES + 20 * ALIGN, |_, array| {
        let too_much = [vec![own(20 * ALIGN + 1)], vec![own(1); MAX_STAGED + 1]];
        let mut refused = too_much.map(|loans| array.load(Script::default(), &loans));
        for cargo in &mut refused {
            cargo.outcome = Err("its arguments do not match its signature".into());
        }
        let just = [vec![own(20 * ALIGN)], vec![own(1); MAX_STAGED]];
        let [largest, longest] = just.map(|loans| array.load(Script::default(), &loans));
        array.run(&[&refused[0], &largest, &refused[1], &longest]);
    });
}

#[test]
fn the_next_job_is_on_its_way_while_a_kernel_runs_if_both_fit() {
    let job = VALUES + TILE;
    for (local, early) in [(2 * job, job), (2 * job - ALIGN, 0)] {
        on_many_arrays(local, |_, array| {
            let cargoes = tiles::<4>(array).map(|tile| reader(array, &tile));
            let answers = array.run(&cargoes.each_ref());
            let under_way = Vec::from_iter(array.sights().iter().map(|sight| sight.under_way));
            assert_eq!(under_way, [early, early, early, 0]);
            let costs = answers.iter().map(|answer| answer.costs[0]);
            let costs = costs.map(|costs| (costs.staged as usize, costs.staged_early as usize));
            assert_eq!(Vec::from_iter(costs), [(job, 0), (job, early), (job, early), (job, early)]);
        });
    }
}

#[test]
fn a_job_that_has_been_fetched_still_counts_as_mail() {
    on_many_arrays(4 * TILE, |_, array| {
        let (cargoes, unit) = (tiles::<2>(array).map(|tile| reader(array, &tile)), &array.units[0]);
        cargoes.iter().for_each(|cargo| array.send(0, cargo.call));
        assert_eq!([unit.poll(), unit.port().has_mail(), unit.has_mail()], [true, false, true]);
        assert_eq!([unit.poll(), unit.has_mail()], [true, false]);
    });
}

#[test]
fn tiles_are_kept_and_the_least_recently_used_makes_room() {
    on_many_arrays(VALUES + 3 * TILE, |_, array| {
        let tiles = tiles::<4>(array);
        let moves =
            [0, 0, 1, 2, 0, 1, 3, 0, 1, 2].map(|tile| moved(array, &reader(array, &tiles[tile])));
        assert_eq!(moves, [1, 0, 1, 1, 0, 0, 1, 0, 0, 1]);
    });
}

#[test]
fn a_result_is_kept_for_the_next_task_and_what_it_replaced_is_not() {
    on_many_arrays(8 * TILE, |_, array| {
        let [old] = tiles(array);
        let writer = |tile| array.load(Script::default(), &[whole(Mode::Write, tile)]);
        let first = writer(&old);
        let second = writer(&first.made[0]);
        assert_eq!([&first, &second].map(|cargo| moved(array, cargo)), [2, 1]);
        let tiles = [&second.made[0], &first.made[0], &old];
        assert_eq!(tiles.map(|tile| moved(array, &reader(array, tile))), [0, 1, 1]);
    });
}

#[test]
fn only_what_is_read_comes_in_and_only_results_go_out() {
    on_many_arrays(8 * TILE, |_, array| {
        let modes = [Mode::Read, Mode::Write, Mode::Overwrite, Mode::Sum, Mode::Scratch];
        let job =
            |mode| array.load(Script::default(), &[(mode, Area::of(1, TILE as u64), Berth::Own)]);
        assert_eq!(modes.map(|mode| moved(array, &job(mode))), [1, 2, 1, 1, 0]);
    });
}

#[test]
fn a_kept_tile_is_spoilt_neither_by_a_failure_nor_for_the_job_beside_it() {
    on_many_arrays(8 * TILE, |_, array| {
        let [tile] = tiles(array);
        for fails in [false, true] {
            let writer =
                array.load(Script { fails, ..Script::default() }, &[whole(Mode::Write, &tile)]);
            let [before, after] = [(); 2].map(|()| reader(array, &tile));
            array.run(&[&before]);
            array.run(&[&writer, &after]);
            let writer =
                array.load(Script { fails, ..Script::default() }, &[whole(Mode::Write, &tile)]);
            array.run(&[&before, &writer, &after]);
        }
    });
}

#[test]
fn more_tiles_than_the_unit_can_list_are_forgotten_oldest_first() {
    on_many_arrays(100 * ALIGN, |_, array| {
        let grid = Rc::new(array.replica(80, 4));
        let fetched = |top| {
            let row = |top| {
                (
                    Mode::Read,
                    Area { top, bottom: top + 1, ..grid.area },
                    Berth::Shared(grid.clone()),
                )
            };
            let cargo = array.load(Script::default(), &Vec::from_iter((top..top + 16).map(row)));
            (array.run(&[&cargo])[0].costs[0].staged as usize - VALUES) / 4
        };
        assert_eq!([0, 16, 32, 48, 64, 32, 0].map(fetched), [16, 16, 16, 16, 16, 0, 16]);
    });
}
