//! codelet's Cholesky graph: typed kernels on buffers, from which it infers the edges.

use cholesky::{gemm, potrf, syrk, trsm};
use codelet::{Buffers, Universe};

use super::Graph;
use crate::Result;
use crate::workload::cholesky::{Cholesky, SIDE, Step, TILE_LEN};

pub struct Factorisation<'a> {
    graph: codelet::Graph<'a>,
    tiles: Buffers<f64>,
}

impl<'a> Factorisation<'a> {
    pub fn new(universe: &'a Universe, cholesky: &Cholesky) -> Self {
        let mut graph = universe.graph();
        let tiles = graph.buffers(vec![0.0; cholesky.tile_count() * TILE_LEN], TILE_LEN);
        let tile = |index: u32| tiles.at(index as usize);
        for &step in &cholesky.steps {
            match step {
                Step::Potrf { first_row, a } => graph.add(potrf::task(SIDE, first_row, tile(a))),
                Step::Trsm { l, b } => graph.add(trsm::task(SIDE, tile(l), tile(b))),
                Step::Syrk { a, c } => graph.add(syrk::task(SIDE, tile(a), tile(c))),
                Step::Gemm { a, b, c } => graph.add(gemm::task(SIDE, tile(a), tile(b), tile(c))),
            };
        }
        Self { graph, tiles }
    }
}

impl Graph for Factorisation<'_> {
    fn run(&mut self) -> Result<()> {
        self.graph.run()?;
        Ok(())
    }

    fn tile(&mut self, index: usize) -> Option<&mut [f64]> {
        Some(self.graph.get_mut(self.tiles.at(index)))
    }
}
