//! Cutting tasks to fit the units' memory.

use codelet::Universe;

/// How many `f64`s a task of a few arguments can take on any unit.
pub fn room(universe: &Universe) -> usize {
    /// For a task's plain values, and for aligning each of its buffers.
    const OVERHEAD: usize = 1536;
    universe.task_memory().unwrap_or(usize::MAX).saturating_sub(OVERHEAD) / size_of::<f64>()
}
