//! Each node's successors, in two flat arrays.

use super::Shape;

#[derive(Debug, Default)]
pub struct Adjacency {
    /// Where each node's targets start, and where the last one's end.
    starts: Vec<u32>,
    targets: Vec<u32>,
}

/// Counts edges on the first pass, and stores them on the second, so that no list of them is kept.
pub struct Builder {
    adjacency: Adjacency,
    is_counting: bool,
}

impl Builder {
    #[inline]
    pub fn add(&mut self, (from, to): (u32, u32)) {
        let Adjacency { starts, targets } = &mut self.adjacency;
        let next = &mut starts[from as usize + 1];
        if !self.is_counting {
            targets[*next as usize] = to;
        }
        *next += 1;
    }
}

impl Adjacency {
    /// `edges` is called twice, and must add the same edges each time.
    pub fn new(nodes: usize, edges: impl Fn(&mut Builder)) -> Self {
        let adjacency = Self { starts: vec![0; nodes + 1], targets: Vec::new() };
        let mut builder = Builder { adjacency, is_counting: true };
        edges(&mut builder);
        let total = counts_to_starts(&mut builder.adjacency.starts);
        builder.adjacency.targets = vec![0; total as usize];
        builder.is_counting = false;
        edges(&mut builder);
        builder.adjacency
    }

    #[inline]
    pub fn of(&self, node: u32) -> &[u32] {
        let node = node as usize;
        &self.targets[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    /// Removes repeated edges.
    pub fn dedup(&mut self) {
        let (mut kept, mut start) = (0, 0);
        for end in &mut self.starts[1..] {
            let (row, first) = (start..*end as usize, kept);
            start = row.end;
            self.targets[row.clone()].sort_unstable();
            for index in row {
                if kept == first || self.targets[kept - 1] != self.targets[index] {
                    self.targets[kept] = self.targets[index];
                    kept += 1;
                }
            }
            *end = kept as u32;
        }
        self.targets.truncate(kept);
    }
}

/// The edges between groups of tasks. Most repeats are left out.
pub fn between_groups(shape: &impl Shape, group_of: &[u32], groups: usize) -> Vec<(u32, u32)> {
    // Nearly all edges repeat a pair of groups, and a few recent sources catch most of those.
    let mut recent = vec![[u32::MAX; 4]; groups];
    let mut pairs = Vec::new();
    shape.for_each_edge(|from, to| {
        let (from, to) = (group_of[from as usize], group_of[to as usize]);
        let seen = &mut recent[to as usize][from as usize % 4];
        if *seen != from {
            *seen = from;
            pairs.extend((from != to).then_some((from, to)));
        }
    });
    pairs
}

/// Replaces each count with the sum of those before it, and returns the sum of all.
pub fn counts_to_starts(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum))
}
