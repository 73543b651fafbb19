//! Objects, and the ways of waiting for them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use codelet::{Plane, Universe};
use codelet_bench_counter::Counter;

use super::check;
use crate::Result;

fn owner(universe: &Universe) -> Result<Plane> {
    Ok(universe.context("process/0").or_else(|_| universe.context("threads/0"))?)
}

/// Makes them all, calls each, and drops them all.
pub fn objects(universe: &Universe, count: usize) -> Result<()> {
    let plane = owner(universe)?;
    let counters = Vec::from_iter((0..count).map(|_| Counter::new_on(&plane)));
    let totals = Vec::from_iter(counters.iter().map(|counter| counter.add(1)));
    let sum = totals.into_iter().map(|total| total.wait()).sum::<std::result::Result<u64, _>>()?;
    drop(counters);
    // It follows every release.
    Counter::new_on(&plane).add(0).wait()?;
    check(sum, count as u64)
}

pub fn awaited(universe: &Universe, calls: usize) -> Result<()> {
    let counter = Counter::new_on(owner(universe)?);
    pollster::block_on(async {
        for total in 1..=calls as u64 {
            check(counter.add(1).await?, total)?;
        }
        Ok(())
    })
}

pub fn continued(universe: &Universe, calls: usize) -> Result<()> {
    let counter = Counter::new_on(owner(universe)?);
    let last = (1..calls).fold(counter.add(1), |before, _| {
        let counter = counter.clone();
        before.then(move |_| counter.add(1))
    });
    check(last.wait()?, calls as u64)
}

/// One call at a time, while another program's threads want every core.
pub fn beside_busy_threads(universe: &Universe, calls: usize) -> Result<()> {
    let (counter, is_over) = (Counter::new_on(owner(universe)?), AtomicBool::new(false));
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let keep_busy = || {
            while !is_over.load(Relaxed) {
                std::hint::spin_loop();
            }
        };
        (0..cores).for_each(|_| _ = scope.spawn(keep_busy));
        let outcome = (1..=calls as u64).try_for_each(|total| check(counter.add(1).wait()?, total));
        is_over.store(true, Relaxed);
        outcome
    })
}
