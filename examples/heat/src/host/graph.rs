//! The steps as a graph: a body of a few steps, repeated, and then the rest.

use codelet::{Graph, Grid, Universe};
use heat::step;

use super::plate::Plate;
use super::tiling::{Tiling, with_halos};

/// Steps overlap within a round but not across rounds, so the body is as long as this allows.
const TASKS_IN_BODY: usize = 4096;
const MOST_STEPS_IN_BODY: usize = 64;

/// A graph that advances `plates[0]`, and leaves the result in `plates[steps % 2]`.
pub fn build<'a>(
    universe: &'a Universe,
    plates: &'a mut [Plate; 2],
    tiling: Tiling,
    steps: u64,
) -> Graph<'a> {
    let mut graph = universe.graph();
    if tiling.count() == 0 {
        return graph;
    }
    let width = plates[0].width();
    let grids = plates.each_mut().map(|plate| graph.lend_grid_mut(&mut plate.values, width));
    // Among several machines each has a band of rows, so only the bands' edges cross between them.
    let (machines, side, bands) = (universe.machines(), tiling.side(), tiling.count().isqrt());
    for cells in grids.map(|grid| grid.tile(1.., 1..)) {
        graph.distribute_with(cells, [side, side], move |band, _| band * machines / bands);
    }

    // An even number, so that each round starts from the same grid.
    let period = (TASKS_IN_BODY / tiling.count()).clamp(2, MOST_STEPS_IN_BODY) as u64 & !1;
    for (rounds, steps) in [(steps / period, period), (1, steps % period)] {
        if rounds > 0 && steps > 0 {
            let task = graph.repeat(rounds, body(universe, grids, tiling, steps));
            graph.name(task, format_args!("repeat({rounds} x {steps} steps)"));
        }
    }
    graph
}

fn body(universe: &Universe, grids: [Grid<f64>; 2], tiling: Tiling, steps: u64) -> Graph<'_> {
    let mut body = universe.graph();
    let [mut old, mut new] = grids;
    for _ in 0..steps {
        for tile in tiling.tiles() {
            let [centre, above, below, left, right] =
                with_halos(&tile).map(|(rows, columns)| old.tile(rows, columns));
            body.add(step::task(centre, above, below, left, right, new.tile(tile.0, tile.1)));
        }
        (old, new) = (new, old);
    }
    body
}
