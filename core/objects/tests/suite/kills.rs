//! A guest that dies at each of its stores in turn, and junk where messages should be.

use std::cell::Cell;

use codelet_objects::{CallError, Pending};

use crate::ledger::{Ledger, LedgerHandle};
use crate::machine::{Machine, on_many_universes};

const VICTIM: usize = 2;

/// How many kinds of machine there are. They share the places to die among them.
const MACHINES: u32 = 36;

/// A caller's ledger on the victim, each call's expected result, and a ledger that the victim is to
/// open on the caller.
struct Errands {
    ledger: LedgerHandle,
    calls: Vec<(Pending<Vec<u8>>, Vec<u8>)>,
    copy: Pending<LedgerHandle>,
}

/// Uses short messages, messages longer than the ring, held calls, late replies and kept ones.
fn start_errands(machine: &Machine<'_>, caller: usize, mark: u8) -> Errands {
    machine.on(caller, || {
        let (ledger, long) = (Ledger::open_on(machine.plane(caller, VICTIM), mark), [mark; 250]);
        let calls = vec![
            (ledger.push(2), vec![mark, 2]),
            (ledger.replace(&long), vec![mark, 2]),
            (ledger.replace(&[3]), long.into()),
            (ledger.push(4), vec![3, 4]),
        ];
        // The victim sends handles in a call and in a reply, to their owner or to a third system.
        let [own, third] = [caller, usize::from(mark % 2)].map(|it| machine.plane(caller, it));
        ledger.send_to(Ledger::open_on(own, 1), third.clone());
        Errands { copy: ledger.copy_to(third), ledger, calls }
    })
}

#[test]
fn whenever_a_guest_dies_every_call_ends_truthfully_and_the_next_life_serves() {
    let (machines, deaths) = (Cell::new(0), Cell::new(0));
    on_many_universes(|machine| {
        let first = machines.replace(machines.get() + 1);
        for (stores, mark) in (first..).step_by(MACHINES as usize).zip(1..) {
            machine.restart(VICTIM, stores);
            let errands = [0, 1].map(|caller| start_errands(machine, caller, mark));
            while machine.step_any() && !(machine.has_died(VICTIM) && machine.rng.u8(..8) == 0) {}
            let has_died = machine.has_died(VICTIM);
            if has_died {
                machine.restart(VICTIM, u32::MAX);
                deaths.set(deaths.get() + 1);
            }
            for (caller, errands) in errands.into_iter().enumerate() {
                check(machine, caller, errands, has_died);
            }
            // It may not live through their last releases.
            if !has_died {
                machine.restart(VICTIM, u32::MAX);
            }
            while machine.step_any() {}
            assert_eq!([0, 1].map(|caller| machine.objects(caller)), [0; 2]);
            assert!(machine.is_intact());
            if !has_died {
                break;
            }
        }
    });
    assert!(machines.get() == MACHINES && deaths.get() > 500, "{deaths:?}");
}

fn check(machine: &mut Machine<'_>, caller: usize, errands: Errands, has_died: bool) {
    let mut has_failed = false;
    for (call, expected) in errands.calls {
        match machine.finish(call) {
            Ok(result) => assert!(result == expected && !has_failed),
            Err(CallError::Lost { .. }) if has_died => has_failed = true,
            Err(error) => panic!("{error}"),
        }
    }
    let copy = machine.finish(errands.copy);
    if let Ok(copy) = &copy {
        assert_eq!(machine.finish(machine.on(caller, || copy.push(5))), Ok(vec![3, 4, 5]));
    }
    if has_died {
        // This one has the same place and generation.
        let new = machine.on(caller, || Ledger::open_on(machine.plane(caller, VICTIM), 9));
        assert_eq!(machine.finish(machine.on(caller, || new.push(1))), Ok(vec![9, 1]));
        let stale = machine.finish(machine.on(caller, || errands.ledger.push(0)));
        assert!(matches!(stale, Err(CallError::Lost { may_have_run: false, .. })), "{stale:?}");
        assert_eq!(machine.finish(machine.on(caller, || new.push(2))), Ok(vec![9, 1, 2]));
    }
}

/// The simulated memory fails an access that is out of range, and a loop that never ends.
#[test]
fn junk_in_the_channels_never_crashes_an_end_or_keeps_it_spinning() {
    on_many_universes(|machine| {
        let mut errands = Vec::new();
        for mark in 1..8 {
            errands.extend([0, 1].map(|caller| start_errands(machine, caller, mark)));
            for _ in 0..60 {
                machine.step_any();
                let (at, end) =
                    (machine.rng.usize(machine.channel_words()), machine.channel_words().end);
                for at in (at..end).take(machine.rng.usize(1..8)) {
                    let (old, rng) = (machine.word(at), &mut *machine.rng);
                    let junk =
                        [rng.u32(..), rng.u32(..16), old ^ 1 << rng.u32(..32), old.wrapping_add(4)];
                    let junk = junk[rng.usize(..4)];
                    machine.scribble(at, junk);
                }
            }
        }
        assert!((0..10_000).any(|_| !machine.step_any()), "it never came to rest");
        assert!(!machine.is_intact());
        for Errands { calls, mut copy, .. } in errands {
            calls.into_iter().for_each(|(mut call, _)| _ = call.try_take());
            copy.try_take();
        }
    });
}

/// Each round spoils one of the words that the last few steps have written: a size, a flag, a value,
/// a count or an epoch.
#[test]
fn after_one_stray_store_each_call_has_its_right_result_or_the_window_is_found_spoilt() {
    let found = Cell::new(0);
    on_many_universes(|machine| {
        for mark in 1..=12 {
            machine.restart_host();
            machine.restart(VICTIM, u32::MAX);
            let errands = [0, 1].map(|caller| start_errands(machine, caller, mark));
            (0..machine.rng.usize(..60)).for_each(|_| _ = machine.step_any());
            let before = Vec::from_iter(machine.channel_words().map(|at| (at, machine.word(at))));
            (0..4).for_each(|_| _ = machine.step_any());
            let written = before.into_iter().filter(|&(at, old)| machine.word(at) != old);
            let written = Vec::from_iter(written);
            let Some((at, _)) = machine.rng.choice(written) else { continue };
            let junk = machine.rng.u32(..);
            machine.scribble(at, junk);

            while machine.step_any() {}
            let mut is_stuck = false;
            for Errands { calls, mut copy, .. } in errands {
                for (mut call, expected) in calls {
                    let result = call.try_take();
                    is_stuck |= result.is_none();
                    assert!(result.is_none_or(|result| result == Ok(expected)), "word {at}");
                }
                is_stuck |= copy.try_take().map(Result::unwrap).is_none();
            }
            assert!(!is_stuck || !machine.is_intact(), "word {at}");
            found.set(found.get() + u32::from(is_stuck));
        }
    });
    assert!(found.get() > 100, "{found:?}");
}

/// Nothing is ever cleared, so each life finds the last one's calls and replies where they were left.
#[test]
fn the_host_starts_a_hundred_times_over_what_its_last_life_left_and_none_of_that_is_acted_on() {
    let machines = Cell::new(0);
    on_many_universes(|machine| {
        // One with each size of line lives long.
        let lives = if machines.replace(machines.get() + 1) < 3 { 100 } else { 2 };
        for mark in 1..=lives {
            let _old = [0, 1].map(|caller| start_errands(machine, caller, mark));
            (0..machine.rng.usize(..80)).for_each(|_| _ = machine.step_any());
            machine.restart_host();
            assert_eq!([0, 1, 2].map(|system| machine.objects(system)), [0; 3]);

            let new = start_errands(machine, 0, mark + 100);
            check(machine, 0, new, false);
            while machine.step_any() {}
            assert_eq!([0, 1, 2].map(|system| machine.objects(system)), [0; 3]);
            assert!(machine.is_intact());
        }
    });
}
