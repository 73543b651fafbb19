//! Calls between processors whose caches are not coherent. Any clean or invalidation that is left
//! out shows as wrong bytes, or as a machine that sleeps with a call unanswered.

use codelet_objects::CallError;
use fastrand::Rng;

use crate::ledger::Ledger;
use crate::machine::{POOL, on_many_universes};

fn bytes(rng: &mut Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(..=most)).map(|_| rng.u8(..)).collect()
}

#[test]
fn calls_of_any_size_arrive_whole_and_in_order_between_any_two_systems() {
    on_many_universes(|machine| {
        let ledgers = Vec::from_iter((0..9).map(|pair| {
            machine.on(pair / 3, || Ledger::open_on(machine.plane(pair / 3, pair % 3), 1))
        }));
        let mut contents = vec![vec![1]; 9];
        for _ in 0..6 {
            let mut calls = Vec::new();
            for _ in 0..machine.rng.usize(1..30) {
                // The ring holds 220 bytes.
                let (pair, most) = (machine.rng.usize(..9), [30, 500][machine.rng.usize(..2)]);
                let new = bytes(machine.rng, most);
                let call = machine.on(pair / 3, || ledgers[pair].replace(&new));
                calls.push((call, std::mem::replace(&mut contents[pair], new)));
            }
            machine.rng.shuffle(&mut calls);
            calls.into_iter().for_each(|(call, old)| assert_eq!(machine.finish(call), Ok(old)));
        }
    });
}

#[test]
fn a_handle_comes_back_from_a_third_system() {
    on_many_universes(|machine| {
        let content = bytes(machine.rng, 300);
        let mut ledger = Ledger::open_on(machine.plane(0, 0), 1);
        ledger.replace(&content);
        for _ in 0..12 {
            let to = machine.rng.usize(..3);
            ledger =
                machine.finish(machine.on(0, || ledger.copy_to(machine.plane(0, to)))).unwrap();
        }
        assert_eq!(machine.finish(machine.on(0, || ledger.replace(&[]))), Ok(content));
    });
}

/// A late reply has given its credit back, so short replies can fill the ring ahead of it.
#[test]
fn a_late_reply_gets_past_a_full_ring() {
    on_many_universes(|machine| {
        let ledger = machine.on(1, || Ledger::open_on(machine.plane(1, 2), 1));
        for _ in 0..30 {
            let late = machine.on(1, || ledger.copy_to(machine.plane(1, 0)));
            let others = machine.rng.usize(4..24);
            machine.on(1, || (0..others).for_each(|_| drop(ledger.ready())));
            assert_eq!(machine.finish(late).unwrap().owner(), "host");
        }
    });
}

#[test]
fn a_lent_buffer_is_read_in_place_as_it_was_last_written() {
    on_many_universes(|machine| {
        for round in 0..12 {
            let (guest, len) = (1 + round % 2, machine.rng.usize(16..=4 * POOL));
            let plane = machine.plane(0, guest);
            let mut shared = plane.share::<u8>(len).unwrap();
            machine.rng.fill(shared.get_mut().unwrap());
            let call = machine.on(0, || Ledger::open_on(plane, 1).inspect(&shared));
            let (address, copy) = machine.finish(call).unwrap();
            assert_eq!(machine.caches[guest].word_at(address), machine.layout.jobs());
            assert_eq!(copy, *shared);
        }
    });
}

#[test]
fn a_guest_hears_that_another_is_lost() {
    on_many_universes(|machine| {
        let ledger = Ledger::open_on(machine.plane(1, 2), 1);
        assert_eq!(machine.finish(ledger.push(2)), Ok(vec![1, 2]));
        machine.announce_loss(2);
        // By its answer, the guest has looked round.
        machine.finish(Ledger::open_on(machine.plane(0, 1), 1).ready()).unwrap();
        let (plane, cause) = ("b".into(), "it has ended".into());
        let lost = CallError::Lost { plane, cause, may_have_run: false };
        assert_eq!(machine.finish(ledger.push(3)), Err(lost));
    });
}

#[test]
fn only_an_object_that_a_shared_reference_cannot_spoil_is_steady() {
    use std::cell::{Cell, RefCell};

    use codelet_objects::{Steadiness, Unsteady};
    let verdicts = [
        Steadiness::<(Vec<String>, crate::ledger::LedgerHandle)>::IS_STEADY,
        Steadiness::<Cell<u8>>::IS_STEADY,
        Steadiness::<Vec<Box<RefCell<u8>>>>::IS_STEADY,
        Steadiness::<*const u8>::IS_STEADY,
        Steadiness::<spin::mutex::SpinMutex<u8>>::IS_STEADY,
    ];
    assert_eq!(verdicts, [true, false, false, false, false]);
}
