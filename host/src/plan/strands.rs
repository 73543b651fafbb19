//! Fusing runs of tasks that the program added as a chain, such as a row of a table.
//!
//! Level order would take one task from each of many chains in turn, and miss the cache on every
//! one. A *strand* is a run of consecutive tasks whose levels rise within one band of levels, so
//! strands of neighbouring chains line up. The graph of strands is planned in the tasks' place.

use std::ops::Range;

use super::levels::Levels;
use super::{Shape, adjacency};

/// Shorter strands save less than finding them costs.
const SHORTEST: u32 = 4;

pub struct Strands {
    /// Each strand's first task, and the number of tasks.
    starts: Vec<u32>,
    edges: Vec<(u32, u32)>,
    weights: Vec<f32>,
}

impl Strands {
    /// Strands of at most `longest` tasks, and their levels, if some keep `units` busy.
    pub fn find(
        shape: &impl Shape,
        levels: &Levels,
        units: usize,
        mut longest: u32,
    ) -> Option<(Self, Levels)> {
        let tasks = shape.tasks() as f32;
        // The longest path may grow, so long as it stays short of one unit's share.
        let share = if units == 1 { f32::INFINITY } else { tasks / (1.5 * units as f32) };
        let allowed = share.max(1.1 * levels.depth as f32);
        while longest >= SHORTEST {
            let strands = Self::cut(shape, &levels.of_task, longest.ilog2())?;
            // Tasks that were added out of order can tie strands in a cycle.
            let levels = Levels::of(&strands).ok()?;
            let path = levels.depth as f32 * strands.mean_length();
            if path <= allowed {
                return Some((strands, levels));
            }
            longest = ((1 << longest.ilog2()) as f32 * allowed / path) as u32;
        }
        None
    }

    fn cut(shape: &impl Shape, levels: &[u32], band_bits: u32) -> Option<Self> {
        let most = levels.len() / SHORTEST as usize * 4 / 3;
        let mut starts = vec![0];
        for (&[before, level], task) in levels.array_windows().zip(1..) {
            if level <= before || level >> band_bits != before >> band_bits {
                starts.push(task);
                if starts.len() > most {
                    return None;
                }
            }
        }
        starts.push(levels.len() as u32);

        let ranges = || starts.array_windows().map(|&[start, end]| start..end);
        let mut strand_of = Vec::with_capacity(levels.len());
        for (tasks, strand) in ranges().zip(0..) {
            strand_of.resize(tasks.end as usize, strand);
        }
        let edges = adjacency::between_groups(shape, &strand_of, starts.len());
        let weights = ranges().map(|tasks| shape.weight(tasks)).collect();
        (most > 0).then_some(Self { starts, edges, weights })
    }

    pub fn mean_length(&self) -> f32 {
        self.starts[self.tasks()] as f32 / self.tasks() as f32
    }

    pub fn tasks_of(&self, strand: u32) -> Range<u32> {
        self.starts[strand as usize]..self.starts[strand as usize + 1]
    }
}

impl Shape for Strands {
    fn tasks(&self) -> usize {
        self.weights.len()
    }

    fn for_each_edge(&self, mut visit: impl FnMut(u32, u32)) {
        self.edges.iter().for_each(|&(from, to)| visit(from, to));
    }

    fn weight(&self, strands: impl ExactSizeIterator<Item = u32>) -> f32 {
        strands.map(|strand| self.weights[strand as usize]).sum()
    }

    fn has_weights(&self) -> bool {
        true
    }
}
