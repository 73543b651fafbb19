//! Fibonacci numbers by plain recursion, with a task for every call and no cut-off.

use codelet::{Frame, Later, Universe};

use crate::Result;

/// Starts so many workers, and gives the measurement a function that computes `fib(n)` on them.
pub type Start = fn(usize, Measure) -> Result<f64>;
pub type Measure<'a> = &'a (dyn Fn(&dyn Fn(u32) -> Result<u64>) -> Result<f64> + Sync);

pub fn serial(n: u32) -> u64 {
    (0..n).fold((0, 1), |(this, next), _| (next, this + next)).0
}

pub fn start_ours(threads: usize, measure: Measure) -> Result<f64> {
    let universe = Universe::start(&IMAGE, format!("threads:{threads}").parse()?)?;
    measure(&|n| ours(&universe, n))
}

fn ours(universe: &Universe, n: u32) -> Result<u64> {
    let mut graph = universe.graph();
    let result = graph.add(fib::task(n));
    graph.run()?;
    Ok(graph.value(result))
}

#[codelet::kernel]
fn fib(n: u32, frame: &mut Frame) -> Later<u64> {
    if n < 2 {
        return u64::from(n).into();
    }
    let (a, b) = (frame.spawn(fib::task(n - 1)), frame.spawn(fib::task(n - 2)));
    frame.spawn(add::task(a, b))
}

#[codelet::kernel]
fn add(a: u64, b: u64) -> u64 {
    a + b
}

codelet::image!(fib, add);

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
