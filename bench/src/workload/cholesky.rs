//! The tiled factorisation of `examples/cholesky`, with its kernels.

use std::cell::UnsafeCell;

use cholesky::{gemm, potrf, syrk, trsm};

use crate::contenders::Graph;
use crate::shape::Shape;

/// The rows, and columns, of a tile.
pub const SIDE: u32 = 32;
pub const TILE_LEN: usize = (SIDE * SIDE) as usize;

/// A kernel and its tiles.
#[derive(Clone, Copy)]
pub enum Step {
    Potrf { first_row: u32, a: u32 },
    Trsm { l: u32, b: u32 },
    Syrk { a: u32, c: u32 },
    Gemm { a: u32, b: u32, c: u32 },
}

/// The tiles that a task uses. `peers/peer.hpp` declares the same struct.
#[repr(C)]
pub struct Uses {
    written: u32,
    reads: u32,
    read: [u32; 2],
}

impl Step {
    fn uses(self) -> Uses {
        match self {
            Self::Potrf { a, .. } => Uses { written: a, reads: 0, read: [0; 2] },
            Self::Trsm { l: a, b: c } | Self::Syrk { a, c } => {
                Uses { written: c, reads: 1, read: [a, 0] }
            }
            Self::Gemm { a, b, c } => Uses { written: c, reads: 2, read: [a, b] },
        }
    }
}

/// Aligned only as the allocator does it, like the `Vec` that codelet's graph holds.
struct Tile(UnsafeCell<[f64; TILE_LEN]>);

// SAFETY: the graph's edges order any two tasks that share a tile, unless both only read it.
unsafe impl Sync for Tile {}

pub struct Cholesky {
    /// In the order of the serial loop.
    pub steps: Vec<Step>,
    pub uses: Vec<Uses>,
    tiles_per_side: u32,
    /// The lower triangle, column by column.
    tiles: Vec<Tile>,
}

impl Cholesky {
    pub fn new(tiles_per_side: u32) -> Self {
        let tile = |i, j| j * tiles_per_side - j * (j + 1) / 2 + i;
        let mut steps = Vec::new();
        for k in 0..tiles_per_side {
            let later = k + 1..tiles_per_side;
            steps.push(Step::Potrf { first_row: k * SIDE, a: tile(k, k) });
            steps.extend(later.clone().map(|i| Step::Trsm { l: tile(k, k), b: tile(i, k) }));
            for j in later {
                steps.push(Step::Syrk { a: tile(j, k), c: tile(j, j) });
                let gemm = |i| Step::Gemm { a: tile(i, k), b: tile(j, k), c: tile(i, j) };
                steps.extend((j + 1..tiles_per_side).map(gemm));
            }
        }
        let uses = steps.iter().map(|step| step.uses()).collect();
        let tiles = lower_triangle(tiles_per_side).map(|_| Tile([0.0; TILE_LEN].into())).collect();
        Self { steps, uses, tiles_per_side, tiles }
    }

    pub fn tile_count(&self) -> usize {
        self.tiles.len()
    }

    /// A task follows the last writer of each of its tiles. That is every edge, because a tile is
    /// never written again once another tile's task has read it.
    pub fn shape(&self) -> Shape {
        let mut writers = vec![None; self.tiles.len()];
        Shape::new(self.steps.len() as u32, 1, |task| {
            let Uses { written, reads, read } = self.uses[task as usize];
            let writer = |at: u32| writers[read[at as usize] as usize].filter(|_| at < reads);
            [writer(0), writer(1), writers[written as usize].replace(task)]
        })
    }

    /// Not inlined, so that the short bodies beside it save no registers for it.
    #[inline(never)]
    pub fn run(&self, task: usize) {
        // SAFETY: every scheduler keeps to the edges of `shape`, and a step's tiles are distinct.
        let read = |tile: u32| unsafe { &*self.tiles[tile as usize].0.get() };
        // SAFETY: as above.
        let write = |tile: u32| unsafe { &mut *self.tiles[tile as usize].0.get() };
        match self.steps[task] {
            // A failure leaves the tile unfinished, which fails the check.
            Step::Potrf { first_row, a } => _ = potrf(SIDE, first_row, write(a)),
            Step::Trsm { l, b } => trsm(SIDE, read(l), write(b)),
            Step::Syrk { a, c } => syrk(SIDE, read(a), write(c)),
            Step::Gemm { a, b, c } => gemm(SIDE, read(a), read(b), write(c)),
        }
    }

    /// Writes a matrix that follows from `salt`. Its diagonal dominates, so it is positive definite.
    pub fn fill(&self, graph: &mut dyn Graph, salt: u32) {
        let order = f64::from(self.tiles_per_side * SIDE);
        let mut random = fastrand::Rng::with_seed(salt.into());
        self.for_each_tile(graph, |(i, j), tile| {
            tile.fill_with(|| random.f64() - 0.5);
            if i == j {
                tile.iter_mut().step_by(SIDE as usize + 1).for_each(|value| *value += order);
            }
        });
    }

    /// Covers every bit. The edges fix the order of each tile's updates, and so their rounding.
    pub fn digest(&self, graph: &mut dyn Graph) -> u64 {
        let mut digest = 0;
        self.for_each_tile(graph, |_, tile| {
            digest = tile.iter().map(|value| value.to_bits()).fold(digest, super::mix);
        });
        digest
    }

    fn for_each_tile(&self, graph: &mut dyn Graph, mut visit: impl FnMut((u32, u32), &mut [f64])) {
        for (index, place) in lower_triangle(self.tiles_per_side).enumerate() {
            // SAFETY: tasks run only while their graph is borrowed for the run.
            let shared = || unsafe { (*self.tiles[index].0.get()).as_mut_slice() };
            visit(place, graph.tile(index).unwrap_or_else(shared));
        }
    }
}

fn lower_triangle(side: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..side).flat_map(move |column| (column..side).map(move |row| (row, column)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lower triangle's entries, by row and column.
    fn entries(cholesky: &Cholesky) -> Vec<Vec<f64>> {
        let side = SIDE as usize;
        let order = cholesky.tiles_per_side as usize * side;
        let mut rows = vec![vec![0.0; order]; order];
        cholesky.for_each_tile(&mut || Ok(()), |(i, j), tile| {
            for (at, &value) in tile.iter().enumerate() {
                rows[i as usize * side + at % side][j as usize * side + at / side] = value;
            }
        });
        rows.iter_mut().enumerate().for_each(|(row, values)| values.truncate(row + 1));
        rows
    }

    #[test]
    fn the_factor_multiplies_back_to_the_matrix() {
        let cholesky = Cholesky::new(3);
        cholesky.fill(&mut || Ok(()), 1);
        let a = entries(&cholesky);
        (0..cholesky.steps.len()).for_each(|task| cholesky.run(task));
        let l = entries(&cholesky);
        for (i, j) in lower_triangle(3 * SIDE).map(|(i, j)| (i as usize, j as usize)) {
            let product: f64 = l[i].iter().zip(&l[j]).map(|(x, y)| x * y).sum();
            assert!((product - a[i][j]).abs() < 1e-12, "({i}, {j})");
        }
    }

    #[test]
    fn three_tiles_a_side_make_the_graph_that_the_example_draws() {
        let shape = Cholesky::new(3).shape();
        let lists: Vec<_> = shape.tasks().map(|task| shape.predecessors(task)).collect();
        assert_eq!(lists, [&[][..], &[0], &[0], &[1], &[1, 2], &[2], &[3], &[4, 6], &[5, 7], &[8]]);
    }
}
