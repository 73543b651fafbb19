//! Heat spreading through a square plate, by a five-point stencil. Two grids take turns as the old
//! and the new. Each tile's task waits only for itself and its neighbours, a step earlier:
//!
//! ```text
//! step k     (0,0)   (0,1)   (0,2)  ...               +--------+
//!              | \   / | \   / |                      | above  |
//!              |  \ /  |  \ /  |               +------+--------+-------+
//!              |   X   |   X   |               | left | centre | right |  -->  out
//!              |  / \  |  / \  |               +------+--------+-------+
//!              v v   v v v   v v                      | below  |
//! step k+1   (0,0)   (0,1)   (0,2)  ...               +--------+
//!
//! | is a whole tile, X one row or column              one task
//! ```
//!
//! Nothing here sends a halo. A task names the thin parts that it reads, and the runtime moves those
//! that its unit lacks.

#![no_std]

use codelet::{Out, Tile, TileOut};

/// Advances one tile by a step. The four halos are the rows and columns that touch `centre`.
#[codelet::kernel]
pub fn step(
    centre: Tile<f64>,
    above: Tile<f64>,
    below: Tile<f64>,
    left: Tile<f64>,
    right: Tile<f64>,
    out: TileOut<f64>,
) {
    out.fill_rows(|row, out| {
        let up = if row == 0 { &above[0] } else { &centre[row - 1] };
        let down = if row + 1 == centre.rows() { &below[0] } else { &centre[row + 1] };
        step_row(up, &centre[row], down, [left[row][0], right[row][0]], out);
    });
}

codelet::image!(step);

fn step_row(up: &[f64], here: &[f64], down: &[f64], [left, right]: [f64; 2], out: Out<f64>) {
    let last = here.len() - 1;
    if last == 0 {
        out.fill_from([blend(here[0], up[0], down[0], left, right)]);
        return;
    }
    // With the two ends apart, the loop has no branches, and vectorises.
    let (first, rest) = out.split_at(1);
    let (inner, end) = rest.split_at(last - 1);
    let sides = here.iter().zip(&here[2..]);
    let items = here[1..].iter().zip(&up[1..]).zip(&down[1..]).zip(sides);
    first.fill_from([blend(here[0], up[0], down[0], left, here[1])]);
    inner.fill_from(
        items.map(|(((&here, &up), &down), (&left, &right))| blend(here, up, down, left, right)),
    );
    end.fill_from([blend(here[last], up[last], down[last], here[last - 1], right)]);
}

/// Rust neither reorders nor fuses these operations, so every processor gets the same bits.
#[inline(always)]
fn blend(here: f64, up: f64, down: f64, left: f64, right: f64) -> f64 {
    0.5 * here + 0.125 * ((up + down) + (left + right))
}
