//! The shipped container, desk, biased lock and pending creation queue, under races.
//!
//! A caller that has entered the plane has its calls held when the queue is full. Any other waits.

use std::sync::Arc;

use codelet_objects::{CallError, Pending, Plane};

use crate::ledger::Ledger;
use crate::threads::{block_on, model, one_plane, spawn, thread};

fn poll<R>(mut pending: Pending<R>) -> R {
    loop {
        match pending.try_take() {
            Some(result) => return result.unwrap(),
            None => thread::yield_now(),
        }
    }
}

#[test]
fn a_slot_carries_a_call_there_and_its_result_back_and_is_then_reused() {
    model(2, || {
        let (plane, server, stop) = one_plane();
        let owner = spawn(|| server.spin());
        // One fits in the slot, and the other does not.
        let (small, large) = (Box::new(1), [2_u64; 8]);
        assert_eq!(poll(plane.run(move || small)), 1.into());
        assert_eq!(poll(plane.run(move || large)), [2; 8]);
        poll(plane.run(stop));
        owner.join().unwrap();
    });
}

#[test]
fn a_call_wakes_its_owner_and_a_filled_container_wakes_its_caller() {
    model(2, || {
        let (plane, server, stop) = one_plane();
        let owner = spawn(|| server.serve());
        assert_eq!(block_on(plane.run(|| 7)), Ok(7));
        plane.run(stop);
        owner.join().unwrap();
    });
}

#[test]
fn a_program_thread_sleeps_until_its_result_has_come() {
    model(2, || {
        let (plane, server, stop) = one_plane();
        let owner = spawn(|| server.serve());
        assert_eq!(plane.run(|| (stop(), 7).1).wait(), Ok(7));
        owner.join().unwrap();
    });
}

#[test]
fn a_program_thread_sleeps_until_a_full_queue_has_room() {
    model(1, || {
        let (plane, server, stop) = one_plane();
        let calls = [1, 2].map(|number| plane.run(move || number));
        let owner = spawn(|| server.serve());
        plane.run(stop);
        owner.join().unwrap();
        assert_eq!(calls.map(poll), [1, 2]);
    });
}

#[test]
fn a_result_that_is_abandoned_as_it_arrives_is_dropped_once() {
    model(3, || {
        let (plane, server, stop) = one_plane();
        let token = Arc::new(());
        let result = token.clone();
        let pending = plane.run(move || (stop(), result));
        let owner = spawn(|| server.serve());
        drop(pending);
        owner.join().unwrap();
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn a_result_can_be_taken_while_its_route_is_dropped() {
    model(3, || {
        let (plane, server, stop) = one_plane();
        let mut pending = plane.run(|| (stop(), Box::new(7)).1);
        server.serve();
        let taker = spawn(move || pending.try_take());
        drop(plane);
        assert_eq!(taker.join().unwrap(), Some(Ok(7.into())));
    });
}

/// Under loom, the thread that makes a route is its lock's favourite at once.
#[test]
fn the_favourite_and_two_others_take_turns_at_the_lock() {
    model(2, || {
        let (plane, server, stop) = one_plane();
        let call = |plane: &Plane, number: u32| {
            let _entered = plane.enter();
            plane.run(move || number)
        };
        let others = [1, 2].map(|number| {
            let plane = plane.clone();
            spawn(move || call(&plane, number))
        });
        let own = call(&plane, 0);
        let [one, two] = others.map(|other| other.join().unwrap());
        let _entered = plane.enter();
        plane.run(stop);
        server.serve();
        assert_eq!([own, one, two].map(poll), [0, 1, 2]);
    });
}

#[test]
fn held_calls_are_released_in_order_though_their_caller_never_looks() {
    model(1, || {
        let (plane, server, stop) = one_plane();
        let owner = spawn(|| server.serve());
        let _entered = plane.enter();
        let ledger = Ledger::open_on(&plane, 1);
        let calls = [ledger.push(2), ledger.push(3)];
        plane.run(stop);
        owner.join().unwrap();
        assert_eq!(calls.map(poll), [vec![1, 2], vec![1, 2, 3]]);
    });
}

#[test]
fn a_second_creation_and_a_failed_one_keep_the_order_of_the_queue() {
    model(1, || {
        let (plane, server, stop) = one_plane();
        let owner = spawn(|| server.serve());
        let _entered = plane.enter();
        let [good, bad] = [1, 0].map(|first| Ledger::open_on(&plane, first));
        let (first, failed, second) = (good.push(2), bad.push(9), good.replace(&[]));
        plane.run(stop);
        owner.join().unwrap();
        assert_eq!([first, second].map(poll), [[1, 2]; 2]);
        let (constructor, cause) = ("Ledger::open".into(), "it is zero".into());
        assert_eq!(block_on(failed), Err(CallError::Construction { constructor, cause }));
    });
}

#[test]
fn two_threads_call_an_object_while_it_is_constructed() {
    model(1, || {
        let (plane, server, stop) = one_plane();
        let _entered = plane.enter();
        let ledger = Ledger::open_on(&plane, 1);
        let owner = spawn(|| server.serve());
        let other = spawn({
            let (plane, ledger) = (plane.clone(), ledger.unordered());
            move || (plane.enter(), ledger.push(2)).1
        });
        let own = ledger.push(2);
        let other = other.join().unwrap();
        plane.run(stop);
        owner.join().unwrap();
        let mut results = [own, other].map(poll);
        results.sort();
        assert_eq!(results, [vec![1, 2], vec![1, 2, 2]]);
    });
}

#[test]
fn a_loan_ends_only_after_its_owner_has_read_it() {
    model(1, || {
        let (plane, server, stop) = one_plane();
        let _entered = plane.enter();
        let (ledger, mut shared) = (Ledger::open_on(&plane, 1), plane.share::<u8>(3).unwrap());
        shared.get_mut().unwrap().fill(1);
        let call = ledger.inspect(&shared);
        plane.run(stop);
        let owner = spawn(|| server.serve());
        assert_eq!(block_on(call), Ok((shared.as_ptr().addr(), vec![1; 3])));
        shared.get_mut().unwrap().fill(2);
        owner.join().unwrap();
    });
}
