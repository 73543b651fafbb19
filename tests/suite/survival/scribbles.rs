//! Junk in a window. The test writes it, which the host cannot tell from a unit's doing so.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use codelet::Plane;
use codelet_tests::data::increment;
use codelet_tests::objects::Counter;
use codelet_tests::stalls::stall;
use fastrand::Rng;

use super::{KINDS, loss, process_of, restarts, window_of};
use crate::support::{Barrier, assert_usable, failure, start_prebuilt, wait_until};

#[test]
fn junk_in_a_window_fails_what_was_under_way_and_the_array_starts_afresh() {
    thread::scope(|scope| {
        for kind in KINDS {
            (0..3).for_each(|seed| _ = scope.spawn(move || scribble(kind, seed)));
            // The call's size, and its value.
            (0..2).for_each(|word| _ = scope.spawn(move || spoil_one_word(kind, word)));
        }
    });
}

/// The mailboxes and the channels of a window with one unit, which the barrier's buffer keeps mapped.
fn control_words<'a>(plane: &Plane, _: &'a Barrier) -> &'a [AtomicU32] {
    let start = std::ptr::with_exposed_provenance(window_of(plane).0.start);
    // SAFETY: the mapping is longer, and everything else takes it for atomics too.
    unsafe { std::slice::from_raw_parts(start, 64 << 10) }
}

fn spoil_one_word(kind: &str, word: usize) {
    let universe = start_prebuilt(&format!("{kind}:1"));
    let plane = universe.planes().last().unwrap();
    let counter = Counter::new_on(&plane, 0);
    let barrier = Barrier::stop(&plane);
    let (window, call) = (control_words(&plane, &barrier), counter.add(0xfff_ffff));
    let is_call =
        |words: &[AtomicU32]| words.iter().map(|it| it.load(Relaxed)).eq([4, 0x7fff_ffff]);
    window.windows(2).find(|words| is_call(words)).unwrap()[word].store(100, Relaxed);
    barrier.open();
    assert_eq!(loss(call.wait()), ("the shared memory has been written over".into(), true));
    assert_eq!(Counter::new_on(&plane, 5).get().wait(), Ok(5));
}

fn scribble(kind: &str, seed: u64) {
    let universe = start_prebuilt(&format!("{kind}:1"));
    let plane = universe.planes().last().unwrap();
    let (counter, barrier) = (Counter::new_on(&plane, 0), Barrier::on(&plane));
    let window = control_words(&plane, &barrier);
    let mut graph = universe.graph();
    let runs = graph.buffer(vec![0; 2]);
    graph.add(stall::task(barrier.latch, u32::MAX, runs));
    thread::scope(|scope| {
        let call = scope.spawn(|| {
            barrier.await_arrival();
            let (call, mut rng) = (counter.add(1), Rng::with_seed(seed));
            // It is in its task, and would do nothing about it anyway.
            process_of(&plane).freeze();
            // Junk; small numbers, which pass for counts and flags; and junk that spares the head.
            for word in &window[if seed == 2 { 128 } else { 0 }..] {
                word.store(if seed == 1 { rng.u32(..4) } else { rng.u32(..) }, Relaxed);
            }
            call.wait()
        });
        let (_, _, cause) = failure(graph.run());
        assert!(cause.ends_with(": outcome unknown") && !cause.contains("froze"), "{cause}");
        assert!(loss(call.join().unwrap()).1);
    });
    assert_eq!(graph.get(runs), [0; 2]);
    assert_eq!(Counter::new_on(&plane, 5).get().wait(), Ok(5));
    assert_usable(&universe);
}

#[test]
fn a_run_whose_results_lay_in_a_spoilt_window_fails() {
    let universe = start_prebuilt("process:1");
    let plane = universe.planes().last().unwrap();
    let (_keeper, mut graph) = (plane.share::<u8>(1).unwrap(), universe.graph());
    let data = graph.buffer(vec![0; 1000]);
    let first = graph.add(increment::task(data));
    let spoil = graph.add(|| {
        let start = std::ptr::with_exposed_provenance::<AtomicU32>(window_of(&plane).0.start);
        // SAFETY: the keeper keeps the mapping, and everything else takes it for atomics too.
        unsafe { &*start }.store(0, Relaxed);
        wait_until("it has started again", || restarts(&plane) == 1);
    });
    graph.edge(first, spoil);
    let message = "process: the shared memory has been written over, so its results are in doubt";
    assert_eq!(graph.run().unwrap_err().to_string(), message);
}
