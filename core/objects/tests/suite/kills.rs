//! A guest that dies at each of its stores in turn, and junk where messages should be.

use std::cell::Cell;

use codelet_core::memory::Memory;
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
        Errands { copy: ledger.copy_to(machine.plane(caller, caller)), ledger, calls }
    })
}

#[test]
fn whenever_a_guest_dies_every_call_ends_truthfully_and_the_next_life_serves() {
    let (machines, deaths) = (Cell::new(0), Cell::new(0));
    on_many_universes(|machine| {
        let (first, mut strays) = (machines.replace(machines.get() + 1), [0; 2]);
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
                strays[caller] += usize::from(check(machine, caller, errands, has_died));
            }
            // It may not live through their last releases.
            if !has_died {
                machine.restart(VICTIM, u32::MAX);
            }
            while machine.step_any() {}
            assert!((0..2).all(|caller| machine.objects(caller) <= strays[caller]));
            assert!(machine.is_intact());
            if !has_died {
                break;
            }
        }
    });
    assert!(machines.get() == MACHINES && deaths.get() > 500, "{deaths:?}");
}

/// Returns whether a handle may have been lost on its way, which leaves its object behind.
fn check(machine: &mut Machine<'_>, caller: usize, errands: Errands, has_died: bool) -> bool {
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
    copy.is_err() && !has_failed
}

/// The simulated memory fails an access that is out of range, and a loop that never ends.
#[test]
fn junk_in_the_channels_never_crashes_an_end_or_keeps_it_spinning() {
    let noticed = Cell::new(0);
    on_many_universes(|machine| {
        let mut errands = Vec::new();
        for mark in 1..8 {
            errands.extend([0, 1].map(|caller| start_errands(machine, caller, mark)));
            for _ in 0..60 {
                machine.step_any();
                let (at, scribbler) =
                    (machine.rng.usize(machine.channel_words()), &machine.caches[VICTIM]);
                for at in (at..machine.channel_words().end).take(machine.rng.usize(1..8)) {
                    let (old, rng) = (scribbler.observe(at), &mut *machine.rng);
                    let junk =
                        [rng.u32(..), rng.u32(..16), old ^ 1 << rng.u32(..32), old.wrapping_add(4)];
                    scribbler.publish(at, junk[rng.usize(..4)]);
                }
            }
        }
        assert!((0..10_000).any(|_| !machine.step_any()), "it never came to rest");
        noticed.set(noticed.get() + u32::from(!machine.is_intact()));
        for Errands { calls, mut copy, .. } in errands {
            calls.into_iter().for_each(|(mut call, _)| _ = call.try_take());
            copy.try_take();
        }
    });
    assert!(noticed.get() > MACHINES * 3 / 4, "{noticed:?}");
}
