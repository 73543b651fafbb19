//! Calls within the host's address space: what they allocate, and many callers at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use codelet::{CallError, Pending, Plane};
use codelet_tests::objects::{Counter, Probe, Unsendable};

use crate::support::{
    Barrier, Reports, allocations, start, start_with_two_slots, unplaced, wait_until,
};

#[test]
fn a_value_is_moved_to_its_owner_and_back() {
    let universe = start("threads:2");
    for probe in universe.planes().map(Probe::new_on) {
        let value = Unsendable(vec![1, 2, 3]);
        let address = value.0.as_ptr();
        let value = probe.bounce(value).wait().unwrap();
        assert_eq!((value.0.as_ptr(), &value.0[..]), (address, &[1, 2, 3][..]));
    }
}

#[track_caller]
fn assert_allocates_nothing<R>(plane: &Plane, call: impl Fn() -> Pending<R>) {
    const DEPTH: usize = 16;
    let rounds = |rounds| {
        for _ in 0..rounds {
            let calls = [(); DEPTH].map(|()| call());
            // Each is taken, or dropped unread.
            calls.into_iter().skip(1).step_by(2).for_each(|call| drop(call.wait().unwrap()));
        }
    };
    let on_both_sides = || (plane.run(allocations).wait().unwrap(), allocations());
    // Warm for the deepest queue and the longest wait.
    let barrier = Barrier::stop(plane);
    let mut calls = Vec::from_iter((0..2 * DEPTH).map(|_| call()));
    assert!(calls[0].wait_timeout(Duration::from_millis(1)).is_err());
    drop((barrier, calls));
    rounds(2);

    let before = on_both_sides();
    rounds(100);
    assert_eq!(on_both_sides(), before);
}

#[test]
fn a_warm_call_allocates_nothing_on_either_side() {
    let universe = start("threads:2");
    for plane in universe.planes() {
        let (counter, probe) = (Counter::new_on(&plane, 0), Probe::new_on(&plane));
        let (long, shared) = (vec![7; 2000], plane.share::<u64>(2000).unwrap());
        assert_allocates_nothing(&plane, || counter.add(1));
        assert_allocates_nothing(&plane, || plane.run(|| 7));
        assert_allocates_nothing(&plane, || probe.reverse([1; 32]));
        assert_allocates_nothing(&plane, || probe.digest(&[1, 2]));
        assert_allocates_nothing(&plane, || probe.address_of(&long));
        assert_allocates_nothing(&plane, || probe.address_of(&shared));
    }
}

/// Makes `calls` calls on a thread of its own while their plane is stopped, and returns how many
/// bytes that thread had allocated when it had to wait, after `limit` of them.
fn outrun(barrier: Barrier, limit: usize, calls: usize, call: impl Fn() + Sync) -> usize {
    let (made, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
    thread::scope(|scope| {
        let _barrier = barrier;
        scope.spawn(|| {
            for _ in 0..calls {
                call();
                bytes.store(allocations().1, SeqCst);
                made.fetch_add(1, SeqCst);
            }
        });
        wait_until("the limit is reached", || made.load(SeqCst) >= limit);
        thread::sleep(Duration::from_millis(20));
        assert_eq!(made.load(SeqCst), limit);
        bytes.load(SeqCst)
    })
}

#[test]
fn a_program_thread_takes_bounded_memory_behind_a_slow_owner() {
    let universe = start("threads:1");
    let plane = universe.context("threads/0").unwrap();
    let probe = Probe::new_on(&plane);
    for (words, limit, calls) in [(1 << 7, 255, 5000), (1 << 20, 8, 12)] {
        let words = vec![0; words];
        let bytes = outrun(Barrier::stop(&plane), limit, calls, || drop(probe.address_of(&words)));
        assert!(bytes <= limit * (size_of_val(&words[..]) + 1024), "{bytes}");
    }
}

#[test]
fn a_program_thread_holds_only_so_many_calls_behind_a_slow_constructor() {
    let universe = start_with_two_slots("threads:1");
    let plane = universe.context("threads/0").unwrap();
    let barrier = Barrier::on(&plane);
    let counter = Counter::behind_on(&plane, barrier.latch, 0);
    outrun(barrier, 512, 2000, || drop(counter.add(1)));
    assert_eq!(counter.get().wait(), Ok(2000));
}

/// One thread calls often enough in a row to be given the route's lock for free, and the others
/// keep taking it back.
#[test]
fn threads_that_interrupt_a_routes_favourite_lose_no_call() {
    let universe = start("threads:2");
    let counter = Counter::new_on(universe.context("threads/1").unwrap(), 0);
    let is_over = AtomicBool::new(false);
    let calls = thread::scope(|scope| {
        let favourite = scope.spawn(|| {
            let calls = (0..).take_while(|_| !is_over.load(SeqCst));
            calls.map(|_| drop(counter.add(1))).count() as u64
        });
        let interrupt = || {
            for _ in 0..200 {
                thread::sleep(Duration::from_millis(2));
                counter.add(1 << 32);
            }
        };
        let outcomes = [(); 2].map(|()| scope.spawn(interrupt)).map(|thread| thread.join());
        is_over.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
        favourite.join().unwrap()
    });
    assert_eq!(counter.get().wait(), Ok((400 << 32) + calls));
}

#[test]
fn a_panic_in_a_closure_or_a_continuation_fails_only_its_own_result() {
    let universe = start("threads:1");
    let plane = universe.context("threads/0").unwrap();
    let message = |call: Pending<()>| unplaced(call.wait().unwrap_err());
    assert_eq!(message(plane.run(|| panic!("no"))), "`a closure` on threads/0 panicked: no");
    assert_eq!(
        message(plane.run(|| ()).map(|()| panic!("no"))),
        "`then` on threads/0 panicked: no"
    );
    assert_eq!(plane.run(|| 1).wait(), Ok(1));
}

#[test]
fn an_object_that_calls_itself_for_ever_starves_no_one_and_lets_its_universe_end() {
    let universe = start("threads:1");
    let plane = universe.context("threads/0").unwrap();
    let agent = Reports::new(&universe).agent(&plane);
    agent.echo_for_ever(agent.clone());
    assert_eq!(Counter::new_on(&plane, 1).get().wait(), Ok(1));
    drop(universe);
    assert_eq!(agent.ready().wait(), Err(CallError::Closed));
}
