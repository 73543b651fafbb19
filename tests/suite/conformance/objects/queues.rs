//! Full queues. With two calls in flight, 512 can be held.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use codelet::{CallError, Pending, Plane};
use codelet_tests::objects::{AgentHandle, Counter};

use crate::support::{Barrier, Reports, pairs, start_with_two_slots, wait_until};

conformance!(by_placement:
    a_full_queue_refuses_a_method_with_its_size_and_loses_nothing,
    a_full_queue_gives_a_constructors_arguments_back,
    a_full_queue_makes_a_program_thread_wait,
    two_planes_that_flood_each_other_both_finish,
    two_planes_that_flood_each_other_for_handles_both_finish,
    many_program_threads_share_a_handle,
);

fn a_full_queue_refuses_a_method_with_its_size_and_loses_nothing(placement: &str) {
    let universe = start_with_two_slots(placement);
    let reports = Reports::new(&universe);
    let (first, last) = (universe.planes().next().unwrap(), universe.planes().last().unwrap());
    for (caller, owner) in [(&first, &last), (&last, &first), (&last, &last)] {
        let (counter, start) = (Counter::new_on(owner, 0), Barrier::on(caller));
        let agent = reports.agent(caller);
        agent.ready().wait().unwrap();
        let filling = agent.fill_queue(start.latch, counter.clone());
        // The handle has arrived, which it could not once its owner is stopped.
        start.await_arrival();
        let stopped = (caller != owner).then(|| Barrier::stop(owner));
        start.open();
        let (made, error, arguments) = filling.wait().unwrap();
        let full = CallError::QueueFull { plane: owner.name().into(), calls: 512, bytes: 0 };
        assert_eq!((error, arguments), (format!("{full:?}"), Some((made,))));
        // Other calls from that address space may have had the two slots.
        assert!((512..=514).contains(&made), "{made}");
        drop(stopped);
        wait_until("every call has run", || counter.get().wait() == Ok(made));
    }
}

fn a_full_queue_gives_a_constructors_arguments_back(placement: &str) {
    let universe = start_with_two_slots(placement);
    // A plane serves none of its own calls while it is in a method.
    let agent = Reports::new(&universe).agent(&universe.planes().last().unwrap());
    let (made, error, arguments) = agent.fill_queue_with_counters().wait().unwrap().unwrap();
    assert!(error.starts_with("Some(Err(QueueFull"), "{error}");
    assert!((512..=514).contains(&made), "{made}");
    assert_eq!(arguments, (3 * made,));
}

fn a_full_queue_makes_a_program_thread_wait(placement: &str) {
    let universe = start_with_two_slots(placement);
    for plane in universe.planes() {
        let (counter, made) = (Counter::new_on(&plane, 0), AtomicU64::new(0));
        thread::scope(|scope| {
            let _barrier = Barrier::stop(&plane);
            scope.spawn(|| {
                for count in 0..50 {
                    counter.step(count);
                    made.fetch_add(1, SeqCst);
                }
            });
            wait_until("the free slot is taken", || made.load(SeqCst) > 0);
            thread::sleep(Duration::from_millis(2));
            assert_eq!(made.load(SeqCst), 1);
        });
        assert_eq!(counter.get().wait(), Ok(50));
    }
}

fn two_planes_that_flood_each_other_both_finish(placement: &str) {
    flood_both_ways(placement, "Ok(200)", |agent, (plane, _)| {
        agent.flood(Counter::new_on(plane, 0), 200)
    });
}

fn two_planes_that_flood_each_other_for_handles_both_finish(placement: &str) {
    flood_both_ways(placement, "Ok(435)", |agent, (_, peer)| {
        agent.flood_for_handles(peer.clone(), 30)
    });
}

/// For each two planes, has each one's agent flood the other's plane and agent at once.
fn flood_both_ways(
    placement: &str,
    report: &str,
    flood: fn(&AgentHandle, (&Plane, &AgentHandle)) -> Pending<()>,
) {
    let universe = start_with_two_slots(placement);
    let reports = Reports::new(&universe);
    for (one, other) in pairs(&universe).iter().filter(|(one, other)| one.name() <= other.name()) {
        let agents = [one, other].map(|plane| reports.agent(plane));
        let floods = [flood(&agents[0], (other, &agents[1])), flood(&agents[1], (one, &agents[0]))];
        reports.expect_all(&[report; 2]);
        assert_eq!(floods.map(Pending::wait), [Ok(()), Ok(())]);
    }
}

fn many_program_threads_share_a_handle(placement: &str) {
    let universe = start_with_two_slots(placement);
    let counter = Counter::new_on(universe.planes().last().unwrap(), 0);
    let call = || {
        let calls = Vec::from_iter((0..100).map(|_| counter.add(1)));
        Vec::from_iter(calls.into_iter().map(|call| call.wait().unwrap()))
    };
    let counts =
        thread::scope(|scope| [(); 6].map(|()| scope.spawn(call)).map(|t| t.join().unwrap()));
    assert!(counts.iter().all(|counts| counts.is_sorted()));
    let mut counts = counts.concat();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=600));
}
