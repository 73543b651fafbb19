//! The unit loop, on processors whose caches are not coherent.

use std::rc::Rc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::job::{Entry, Place, Stage};
use codelet_core::memory::Memory;
use codelet_core::package::Invocation;

use crate::array::{Answer, Array, Berth, Cargo, on_many_arrays};
use crate::stir::Script;
use crate::traffic::run_random_jobs;

const MISMATCH: &str = "its arguments do not match its signature";

fn with_and_without_local_memory(test: impl Fn(&Array<'_>)) {
    for local in [0, 2048] {
        on_many_arrays(local, |_, array| test(array));
    }
}

fn load(array: &Array<'_>, script: Script) -> Cargo {
    array.load(script, &[(Mode::Write, Area::of(2, 100), Berth::Own)])
}

fn outcome(array: &Array<'_>, call: Invocation) -> Result<u64, String> {
    array.send(0, call);
    array.answers().remove(0).outcome
}

#[test]
fn calls_delegations_failures_and_recalls_pass_through_caches() {
    on_many_arrays(0, |rng, array| run_random_jobs(rng, array, 2048));
}

#[test]
fn a_view_is_read_in_place_and_written_in_a_copy() {
    on_many_arrays(0, |_, array| {
        let (grid, view) =
            (Rc::new(array.replica(5, 70)), Area { top: 1, bottom: 4, left: 3, right: 44 });
        let loans = [Mode::Read, Mode::Write].map(|mode| (mode, view, Berth::Shared(grid.clone())));
        array.run(&[&array.load(Script::default(), &loans)]);
        let sight = array.sights().remove(0);
        let strides = [1, 4].map(|row| sight.arguments[row + 1].start - sight.arguments[row].start);
        assert_eq!((strides, sight.local_memory), ([70, 41], 0..0));
    });
}

#[test]
fn a_delegated_task_finds_every_loan_as_the_last_kernel_left_it() {
    with_and_without_local_memory(|array| {
        let grid = Rc::new(array.replica(3, 50));
        let modes = [Mode::Read, Mode::Write, Mode::Overwrite, Mode::Sum, Mode::Scratch];
        let in_each = |mode| [Berth::Body, Berth::Own].map(|berth| (mode, Area::of(2, 9), berth));
        let mut loans = modes.map(in_each).concat();
        loans.push((Mode::Write, Area::of(2, 9), Berth::Shared(grid)));
        let script = Script { route: [1, 1, 0].map(Some), ..Script::default() };
        let answer = array.run(&[&array.load(script, &loans)]).remove(0);
        assert_eq!(Vec::from_iter(array.sights().iter().map(|sight| sight.unit)), [0, 1, 1, 0]);
        assert_eq!(answer.costs.len(), 3, "a unit sends itself no package");
    });
}

#[test]
fn a_job_that_is_recalled_before_it_starts_never_runs() {
    with_and_without_local_memory(|array| {
        let [first, second, third] = [(); 3].map(|()| load(array, Script::default()));
        [&first, &second, &third].into_iter().for_each(|cargo| array.send(0, cargo.call));
        // With local memory, the unit has now fetched the second.
        assert!(array.units[0].poll());
        let recalled =
            [&first, &second].map(|cargo| cargo.job.recall(array.host.memory, Stage::Waiting));
        assert_eq!(recalled, [false, true]);
        let answers = array.answers();
        array.check(&first, &answers[0]);
        array.check(&third, &answers[2]);
        assert_eq!((&answers[1].outcome, array.sights().len()), (&Err(String::new()), 2));
    });
}

#[test]
fn a_job_that_is_recalled_midway_is_told_and_has_no_effects() {
    with_and_without_local_memory(|array| {
        for has_effects in [false, true] {
            let cargo = load(
                array,
                Script { route: [Some(1), None, None], has_effects, ..Script::default() },
            );
            array.send(0, cargo.call);
            assert!(array.units[0].poll() && cargo.job.recall(array.host.memory, Stage::Started));
            let outcome = array.answers().remove(0).outcome;
            let told = Vec::from_iter(array.sights().iter().map(|sight| sight.is_cancelled));
            let refusal = (Err("it was recalled".into()), vec![false]);
            assert_eq!(
                (outcome, told),
                if has_effects { refusal } else { (cargo.outcome, vec![false, true]) }
            );
        }
    });
}

#[test]
fn a_job_that_has_had_effects_cannot_be_recalled_even_from_the_next_unit() {
    with_and_without_local_memory(|array| {
        let cargo = load(array, Script { route: [Some(1), None, None], ..Script::default() });
        array.send(0, Invocation { function: 1, ..cargo.call });
        for unit in &array.units {
            assert!(unit.poll() && !cargo.job.recall(array.host.memory, Stage::Started));
        }
        array.check(&cargo, &array.answers()[0]);
    });
}

#[test]
fn a_call_that_is_out_of_bounds_fails_and_the_unit_serves_on() {
    with_and_without_local_memory(|array| {
        let cargo = load(array, Script::default());
        let (good, entry, memory) = (cargo.call, cargo.entries[0], array.host.memory);
        for (call, cause) in [
            (Invocation { function: 2, ..good }, "the image has no kernel 2"),
            (Invocation { job: 0, ..good }, MISMATCH),
            (Invocation { job: u32::MAX, ..good }, MISMATCH),
            (Invocation { body: u32::MAX, ..good }, MISMATCH),
            (Invocation { values: good.body + 1, ..good }, MISMATCH),
            (Invocation { values: good.values + 1, ..good }, MISMATCH),
            (Invocation { loans: u32::MAX, ..good }, MISMATCH),
        ] {
            assert_eq!(outcome(array, call), Err(cause.into()), "{call:?}");
        }
        let past_the_end = Place { at: 4 * memory.words() as u32 - 199, ..entry.place };
        for entry in [
            Entry { rows: 1 << 20, ..entry },
            Entry { place: past_the_end, ..entry },
            Entry { source: past_the_end, ..entry },
            Entry { source: Place::default(), ..entry },
        ] {
            cargo.job.set_entry(memory, 0, entry);
            assert_eq!(outcome(array, good), Err(MISMATCH.into()), "{entry:?}");
        }
        cargo.job.set_entry(memory, 0, entry);
        array.run(&[&cargo]);
    });
}

#[test]
fn an_empty_band_of_a_grid_that_is_wider_than_the_window_is_lent() {
    with_and_without_local_memory(|array| {
        let loans = [Mode::Read, Mode::Write].map(|mode| (mode, Area::of(0, 1 << 20), Berth::Body));
        array.run(&[&array.load(Script::default(), &loans)]);
    });
}

#[test]
fn a_delegation_whose_values_outgrow_the_body_fails() {
    with_and_without_local_memory(|array| {
        let call = load(array, Script { route: [Some(1), None, None], ..Script::default() }).call;
        array.send(0, Invocation { body: call.values, ..call });
        let Answer { unit, outcome, .. } = array.answers().remove(0);
        assert_eq!((unit, outcome), (0, Err(MISMATCH.into())), "it is not passed on");
    });
}
