//! Calls and graphs while units are killed at random. `ci/soak` asks for many more of both.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use codelet::{CallError, Placement, Plane, Universe};
use codelet_tests::IMAGE;
use codelet_tests::data::increment;
use codelet_tests::objects::Counter;
use fastrand::Rng;

use super::process_of;
use crate::support::{PATIENCE, prebuilt, wait_until};

/// How many calls each caller keeps in flight.
const DEPTH: usize = 200;

#[derive(Default)]
struct Tally {
    answered: AtomicU64,
    lost: AtomicU64,
    is_over: AtomicBool,
}

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn no_call_is_lost_repeated_or_reordered_and_no_graph_goes_wrong_among_random_kills() {
    let (kills, calls) = (setting("SOAK_KILLS", 15), setting("SOAK_CALLS", 30_000));
    let placement = prebuilt("threads:1,process:2,qemu-riscv64:1");
    // With no stealing, the plan gives each array its share, however slow that is.
    let placement = placement.parse::<Placement>().unwrap().with_steal_threshold(0);
    let universe = &Universe::start(&IMAGE, placement).unwrap();
    let (planes, tally) = (Vec::from_iter(universe.planes().skip(1)), &Tally::default());
    let (mut rng, start, mut delays) =
        (Rng::with_seed(setting("SOAK_SEED", 1)), Instant::now(), Vec::new());
    let graphs = thread::scope(|scope| {
        let losses = Vec::from_iter(planes.iter().map(|plane| {
            let (loss, losses) = mpsc::channel();
            scope.spawn(move || call(plane, tally, &loss));
            losses
        }));
        let graphs = scope.spawn(|| run_graphs(universe, tally));
        // The others must end even if this fails.
        let killer = scope.spawn(move || {
            let mut is_patient = vec![false; losses.len()];
            for kill in 1..=kills {
                wait_until("the calls go on", || {
                    tally.answered.load(SeqCst) >= calls * kill / kills
                });
                let victim = rng.usize(..losses.len());
                let plane = universe.planes().nth(1 + victim).unwrap();
                // Every other kill waits for it to serve, or its array would be left down.
                is_patient[victim] ^= true;
                if is_patient[victim] {
                    wait_until("it serves", || Counter::new_on(&plane, 0).ready().wait().is_ok());
                }
                let process = process_of(&plane);
                thread::sleep(Duration::from_micros(rng.u64(..2000)));
                let killed = Instant::now();
                process.kill();
                // An earlier kill may have failed more than one counter.
                let mut heard =
                    std::iter::repeat_with(|| losses[victim].recv_timeout(PATIENCE).unwrap());
                delays.extend(heard.find_map(|heard| heard.checked_duration_since(killed)));
            }
            delays
        });
        let delays = killer.join();
        tally.is_over.store(true, SeqCst);
        (graphs.join().unwrap(), delays.unwrap())
    });
    let (graphs, mut delays) = graphs;
    delays.sort();
    println!(
        "{kills} kills in {:.0?}: {} calls answered in order, {} failed with their units, {graphs} graphs right",
        start.elapsed(),
        tally.answered.load(SeqCst),
        tally.lost.load(SeqCst),
    );
    println!(
        "a waiter heard after {:.1?} in the median, {:.1?} at most",
        delays[delays.len() / 2],
        delays[delays.len() - 1]
    );
}

/// Counts on one counter after another, and says when each was found to be lost.
fn call(plane: &Plane, tally: &Tally, losses: &mpsc::Sender<Instant>) {
    while !tally.is_over.load(SeqCst) {
        let (counter, mut in_flight) = (Counter::new_on(plane, 0), VecDeque::new());
        for count in 1.. {
            in_flight.resize_with(DEPTH, || counter.add(1));
            match in_flight.pop_front().unwrap().wait() {
                Ok(answer) => assert_eq!(answer, count),
                Err(CallError::Lost { .. }) => break,
                Err(error) => panic!("{error}"),
            }
            if count % 100 == 0 {
                tally.answered.fetch_add(100, SeqCst);
                if tally.is_over.load(SeqCst) {
                    return;
                }
            }
        }
        _ = losses.send(Instant::now());
        tally.lost.fetch_add(DEPTH as u64, SeqCst);
        // None runs after one that was lost.
        assert!(
            in_flight.into_iter().all(|call| matches!(call.wait(), Err(CallError::Lost { .. })))
        );
    }
}

/// Returns how many it ran.
fn run_graphs(universe: &Universe, tally: &Tally) -> u32 {
    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; 8 * 4096], 4096);
    (0..3).flat_map(|_| counts.iter()).for_each(|count| _ = graph.add(increment::task(count)));
    let mut runs = 0;
    while !tally.is_over.load(SeqCst) {
        graph.run().unwrap();
        runs += 1;
        let checked = counts.at(runs as usize % 8);
        assert!(graph.get(checked).iter().all(|&count| count == 3 * runs));
        thread::sleep(Duration::from_millis(2));
    }
    assert!(counts.iter().all(|count| graph.get(count) == [3 * runs; 4096]));
    runs
}
