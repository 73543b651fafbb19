//! Fibonacci numbers by plain recursion, with a task for every call and no cut-off.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use codelet::{Graph, Image, Universe};

use crate::Result;

/// Starts so many workers, and gives the measurement a function that computes `fib(n)` on them.
pub type Start = fn(usize, Measure) -> Result<f64>;
pub type Measure<'a> = &'a (dyn Fn(&dyn Fn(u32) -> Result<u64>) -> Result<f64> + Sync);

pub fn serial(n: u32) -> u64 {
    (0..n).fold((0, 1), |(this, next), _| (next, this + next)).0
}

pub fn start_ours(threads: usize, measure: Measure) -> Result<f64> {
    let universe = Universe::start(&Image::EMPTY, format!("threads:{threads}").parse()?)?;
    measure(&|n| ours(&universe, n))
}

fn ours(universe: &Universe, n: u32) -> Result<u64> {
    /// Adds the tasks that add `fib(n)` to `total`.
    fn expand(graph: &mut Graph, n: u32, total: &Arc<AtomicU64>) {
        if n < 2 {
            total.fetch_add(n.into(), Relaxed);
            return;
        }
        let (sum, total) = (Arc::new(AtomicU64::new(0)), total.clone());
        let calls = [n - 1, n - 2].map(|n| {
            let sum = sum.clone();
            graph.procedure(move |inner| expand(inner, n, &sum))
        });
        let add = graph.add(move || _ = total.fetch_add(sum.load(Relaxed), Relaxed));
        calls.into_iter().for_each(|call| graph.edge(call, add));
    }

    let (mut graph, result) = (universe.graph(), Arc::default());
    expand(&mut graph, n, &result);
    graph.run()?;
    Ok(result.load(Relaxed))
}

pub fn start_rayon(threads: usize, measure: Measure) -> Result<f64> {
    // Driven from a worker, which saves two wake-ups a run.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    pool.install(|| measure(&|n| Ok(joined(n))))
}

fn joined(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| joined(n - 1), || joined(n - 2));
    a + b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyone_finds_the_same_numbers() {
        let expected = [(0, 0), (1, 1), (2, 1), (12, 144)];
        for (n, value) in expected {
            assert_eq!(serial(n), value);
            for start in [start_ours, start_rayon] {
                assert_eq!(start(2, &|fib| Ok(fib(n)? as f64)).unwrap(), value as f64);
            }
        }
    }
}
