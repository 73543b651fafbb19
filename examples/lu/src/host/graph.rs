//! The factorisation as a graph: the serial loop, with each step added as a procedure.

use codelet::{Graph, Universe};
use lu::{panel, reorder, update};
use matrix_market::Matrix;

/// A kernel's values, however much would fit: 512 KiB stay in a cache, and leave work to share.
const MOST_VALUES: usize = 1 << 16;

/// A graph that turns `matrix` into L and U, for units that have `room` for so many values.
pub fn build<'a>(
    universe: &'a Universe,
    matrix: &'a mut Matrix,
    pivots: &'a mut [u32],
    tile: usize,
    room: usize,
) -> Graph<'a> {
    let (n, mut graph) = (matrix.order(), universe.graph());
    let (a, pivots) = (graph.lend_grid_mut(matrix.values_mut(), n), graph.lend_mut(pivots));
    // Among several machines, the columns of tiles are dealt out in turn. Only the panels move.
    graph.distribute(a, [tile, n.max(1)]);
    let room = room.min(MOST_VALUES.max(3 * tile * tile)) as u32;
    let (count, columns) = (n.div_ceil(tile), |k: usize| k * tile..n.min((k + 1) * tile));
    // Column `j` of the tiles, from row `k` down.
    let below = |k: usize, j| a.tile(columns(j), k * tile..);

    for k in 0..count {
        let pivots = pivots.range(columns(k));
        let task = graph.add(panel::task(room, below(k, k), pivots));
        graph.name(task, format_args!("panel({k})"));
        for j in k + 1..count {
            let task = graph.add(update::task(room, below(k, k), pivots, below(k, j)));
            graph.name(task, format_args!("update({k},{j})"));
        }
    }
    // No update needs L in its final order, so each column takes all its later swaps at once.
    for k in 1..count {
        let task = graph.add(reorder::task(room, pivots.range(k * tile..), below(k, k - 1)));
        graph.name(task, format_args!("reorder({})", k - 1));
    }
    graph
}
