//! The dependency graphs, apart from what their tasks do.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Which tasks of the row before a task depends on, besides the one above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    /// Its left and right neighbours, without wrapping round.
    Stencil,
    /// Its partner in a butterfly, whose stages repeat. The width is a power of two, at least 2.
    Fft,
    /// Two seeded draws, which may coincide with each other or with the task above.
    Random,
}

/// A graph whose tasks are numbered in a topological order.
pub struct Shape {
    /// Where each task's predecessors start in `edges`, then the length of `edges`.
    offsets: Vec<u32>,
    edges: Vec<u32>,
    sinks: Range<u32>,
}

impl Shape {
    pub fn rows(pattern: Pattern, width: u32, rows: u32) -> Self {
        let mut seed = 1_u64;
        let mut draw = || {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as u32 % width
        };
        Self::grid(width, rows, width, |row, column| {
            let Some(above) = row.checked_sub(1) else { return [None; 3] };
            let columns = match pattern {
                Pattern::Stencil => [column, column.saturating_sub(1), (column + 1).min(width - 1)],
                Pattern::Fft => [column, column, column ^ (1 << (above % width.ilog2()))],
                Pattern::Random => [column, draw(), draw()],
            };
            columns.map(|column| Some(above * width + column))
        })
    }

    /// A square in which each task follows the one above it and the one to its left.
    pub fn wavefront(side: u32) -> Self {
        Self::grid(side, side, 1, |row, column| {
            let task = row * side + column;
            [(row > 0).then(|| task - side), (column > 0).then(|| task - 1)]
        })
    }

    fn grid<const MOST: usize>(
        width: u32,
        rows: u32,
        sinks: u32,
        mut predecessors: impl FnMut(u32, u32) -> [Option<u32>; MOST],
    ) -> Self {
        Self::new(width * rows, sinks, |task| predecessors(task / width, task % width))
    }

    /// A graph whose last `sinks` tasks have no successor. Repeated predecessors are merged.
    pub fn new<const MOST: usize>(
        tasks: u32,
        sinks: u32,
        mut predecessors: impl FnMut(u32) -> [Option<u32>; MOST],
    ) -> Self {
        // Growing would leave freed memory that a contender could use without being charged.
        let mut offsets = Vec::with_capacity(tasks as usize + 1);
        let mut edges = Vec::with_capacity(tasks as usize * MOST);
        offsets.push(0);
        for task in 0..tasks {
            let mut found = predecessors(task);
            found.sort_unstable();
            edges.extend(found.chunk_by(PartialEq::eq).filter_map(|repeats| repeats[0]));
            offsets.push(edges.len() as u32);
        }
        Self { offsets, edges, sinks: tasks - sinks..tasks }
    }

    pub fn tasks(&self) -> Range<u32> {
        0..self.sinks.end
    }

    /// The tasks that nothing follows. Every other task has a path to one of them.
    pub fn sinks(&self) -> Range<u32> {
        self.sinks.clone()
    }

    pub fn predecessors(&self, task: u32) -> &[u32] {
        let task = task as usize;
        &self.edges[self.offsets[task] as usize..self.offsets[task + 1] as usize]
    }

    /// The offsets and edges behind [`Self::predecessors`].
    pub fn arrays(&self) -> (&[u32], &[u32]) {
        (&self.offsets, &self.edges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lists(shape: &Shape, tasks: Range<u32>) -> Vec<&[u32]> {
        tasks.map(|task| shape.predecessors(task)).collect()
    }

    #[test]
    fn stencil_takes_three_neighbours_and_stops_at_the_sides() {
        let shape = Shape::rows(Pattern::Stencil, 4, 3);
        assert_eq!(lists(&shape, 0..4), [&[0_u32; 0]; 4]);
        assert_eq!(lists(&shape, 8..12), [&[4, 5][..], &[4, 5, 6], &[5, 6, 7], &[6, 7]]);
    }

    #[test]
    fn fft_doubles_its_stride_then_starts_again() {
        let shape = Shape::rows(Pattern::Fft, 4, 4);
        assert_eq!(lists(&shape, 4..8), [[0, 1], [0, 1], [2, 3], [2, 3]]);
        assert_eq!(lists(&shape, 8..12), [[4, 6], [5, 7], [4, 6], [5, 7]]);
        assert_eq!(lists(&shape, 12..16), [[8, 9], [8, 9], [10, 11], [10, 11]]);
    }

    #[test]
    fn random_takes_the_task_above_and_two_seeded_draws() {
        let shape = Shape::rows(Pattern::Random, 64, 128);
        assert_eq!(lists(&shape, 64..67), [[0, 22, 25], [1, 12, 38], [2, 26, 51]]);
        for task in 64..8192 {
            let predecessors = shape.predecessors(task);
            assert!(predecessors.contains(&(task - 64)));
            assert!(predecessors.iter().all(|before| before / 64 + 1 == task / 64));
            assert!(predecessors.is_sorted_by(|a, b| a < b));
        }
    }

    #[test]
    fn wavefront_follows_above_and_left() {
        let shape = Shape::wavefront(3);
        assert_eq!(
            lists(&shape, shape.tasks()),
            [&[][..], &[0], &[1], &[0], &[1, 3], &[2, 4], &[3], &[4, 6], &[5, 7]]
        );
    }

    #[test]
    fn sinks_are_exactly_the_tasks_without_successors() {
        let patterns = [Pattern::Stencil, Pattern::Fft, Pattern::Random];
        let rows = patterns.map(|pattern| Shape::rows(pattern, 8, 5));
        for shape in rows.iter().chain([&Shape::wavefront(5)]) {
            let unfollowed = shape.tasks().filter(|task| !shape.edges.contains(task));
            assert_eq!(unfollowed.collect::<Vec<_>>(), shape.sinks().collect::<Vec<_>>());
        }
    }
}
