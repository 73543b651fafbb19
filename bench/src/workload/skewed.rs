//! Makes a few tasks long, and different ones in each run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::MultiplyAdd;
use crate::shape::Shape;

const ONE_IN: usize = 100;
const TIMES_LONGER: u32 = 1000;

pub struct Skewed {
    pub(super) short: MultiplyAdd,
    is_long: Vec<AtomicBool>,
}

impl Skewed {
    pub fn new(shape: &Shape, steps: u32) -> Self {
        let is_long = shape.tasks().map(|_| AtomicBool::new(false)).collect();
        Self { short: MultiplyAdd::new(shape, steps), is_long }
    }

    /// Picks the long tasks of a run. They are as many in every run, and the same for everyone.
    pub fn draw(&self, run: usize) {
        let mut tasks: Vec<_> = self.is_long.iter().collect();
        fastrand::Rng::with_seed(run as u64).shuffle(&mut tasks);
        let long = tasks.len().div_ceil(ONE_IN);
        tasks.iter().enumerate().for_each(|(rank, task)| task.store(rank < long, Relaxed));
    }

    /// A long task repeats the body, each time after the last, so its output is a short one's.
    #[inline(never)]
    pub fn run(&self, task: usize, seed: u32) {
        let repeats = if self.is_long[task].load(Relaxed) { TIMES_LONGER } else { 1 };
        (0..repeats).for_each(|_| self.short.run(task, seed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shape::Pattern;

    #[test]
    fn each_run_has_its_own_hundredth_of_the_tasks() {
        let skewed = Skewed::new(&Shape::rows(Pattern::Stencil, 10, 100), 1);
        let long = |run| {
            skewed.draw(run);
            (0..1000).filter(|&task| skewed.is_long[task].load(Relaxed)).collect::<Vec<_>>()
        };
        let runs = [0, 1, 2].map(long);
        assert_eq!(runs.each_ref().map(Vec::len), [10; 3]);
        assert!(runs[0] != runs[1] && runs[0] != runs[2]);
        assert_eq!(long(0), runs[0]);
    }
}
