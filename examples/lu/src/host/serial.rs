//! The baseline: the same kernels in a plain loop, on whole columns of tiles.

use codelet::TileMut;
use lu::{gemm, getrf, swap, trsm};
use matrix_market::Matrix;

/// Turns `matrix` into L and U.
pub fn factor(matrix: &mut Matrix, pivots: &mut [u32], tile: usize) {
    let n = matrix.order();
    let mut a = TileMut::new(matrix.values_mut(), n);
    for (start, pivots) in (0..n).step_by(tile).zip(pivots.chunks_mut(tile)) {
        let depth = pivots.len();
        let (mut l, mut right) = a.tile_mut(start.., start..).split_at_row(depth);
        getrf(l.tile_mut(.., ..), pivots);
        let (l, width) = (l.as_tile(), right.rows());
        for column in (0..width).step_by(tile) {
            let mut columns = right.tile_mut(column..width.min(column + tile), ..);
            swap(pivots, columns.tile_mut(.., ..));
            let (mut u, rest) = columns.split_at_column(depth);
            trsm(l.tile(.., ..depth), u.tile_mut(.., ..));
            gemm(l.tile(.., depth..), u.as_tile(), rest);
        }
    }
    for start in (tile..n).step_by(tile) {
        swap(&pivots[start..], a.tile_mut(start - tile..start, start..));
    }
}
