//! Safe code that tries to get at memory which something else still uses.

use std::{mem, thread};

use codelet::{Cancel, Error, Graph};
use codelet_tests::data::increment;
use codelet_tests::objects::{Probe, digest};
use codelet_tests::stalls::stall;

use super::{KINDS, restart};
use crate::support::{Barrier, start_prebuilt};

#[test]
fn a_forgotten_graph_never_touches_what_it_borrowed() {
    for kind in KINDS {
        let (universe, mut items) = (start_prebuilt(&format!("{kind}:1")), vec![0; 1000]);
        let mut graph = universe.graph();
        let buffer = graph.lend_mut(&mut items);
        graph.add(increment::task(buffer));
        graph.run().unwrap();
        mem::forget(graph);
        assert_eq!(items, [1; 1000]);
        items.fill(7);
        // This brings home whatever the array is thought to have the only copy of.
        restart(&universe.planes().last().unwrap());
        crate::support::assert_usable(&universe);
        assert_eq!(items, [7; 1000]);
    }
}

#[test]
fn a_task_that_outlives_its_cancelled_graph_writes_nothing_that_was_borrowed() {
    for kind in KINDS {
        let (universe, mut items) = (start_prebuilt(&format!("{kind}:1")), vec![0; 1000]);
        let (barrier, cancel) = (Barrier::on(&universe.planes().last().unwrap()), Cancel::new());
        let mut graph = universe.graph();
        let buffer = graph.lend_mut(&mut items);
        graph.add(stall::task(barrier.latch, u32::MAX, buffer));
        graph.cancel_on(&cancel);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| (barrier.await_arrival(), cancel.cancel()));
            graph.run()
        });
        assert_eq!(outcome.unwrap_err(), Error::Cancelled { at_deadline: false });
        drop(graph);
        items.fill(7);
        // The task goes on, and has ended by the time that the next have.
        drop(barrier);
        crate::support::assert_usable(&universe);
        assert_eq!(items, [7; 1000]);
    }
}

#[test]
fn forgetting_a_call_or_its_buffer_does_not_end_the_loan() {
    for placement in ["threads:2", "process:1", "qemu-riscv64:1"] {
        let universe = start_prebuilt(placement);
        let plane = universe.planes().last().unwrap();
        let (probe, mut shared) = (Probe::new_on(&plane), plane.share::<u64>(64).unwrap());
        probe.ready().wait().unwrap();
        shared.get_mut().unwrap().fill(3);
        let barrier = Barrier::stop(&plane);
        mem::forget(probe.digest(&shared));
        assert!(shared.get_mut().is_none());
        let call = probe.digest(&shared);
        drop(shared);
        plane.share::<u64>(64).unwrap().get_mut().unwrap().fill(4);
        drop(barrier);
        assert_eq!(call.wait(), Ok(digest(&[3; 64])));
    }
}

/// `Graph::get` lends a cell that need not be `Sync`, so two threads must not share a graph.
#[test]
fn a_graph_cannot_be_shared_between_threads() {
    struct Check<T>(std::marker::PhantomData<T>);
    trait Otherwise {
        fn is_sync() -> bool {
            false
        }
    }
    impl<T> Otherwise for Check<T> {}
    impl<T: Sync> Check<T> {
        fn is_sync() -> bool {
            true
        }
    }
    assert_eq!(
        [Check::<Graph<'_>>::is_sync(), Check::<codelet::Universe>::is_sync()],
        [false, true]
    );
}
