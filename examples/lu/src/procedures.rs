//! The procedures, which cut work on whole columns into kernels of at most `room` values each.
//!
//! They call each other as functions, so all that one task spawns is one subgraph.

use core::ops::Range;

use codelet::{Buffer, Frame, Grid, Read};

use crate::{gemm, getrf, swap, trsm};

/// Factors some columns, from the diagonal down.
#[codelet::kernel]
pub fn panel(room: u32, a: Grid<f64>, pivots: Buffer<u32>, frame: &mut Frame) {
    let (width, height) = (a.rows(), a.columns());
    if width == 1 || width * (height + 1) <= room as usize {
        frame.spawn(getrf::task(a, pivots));
        return;
    }
    let half = width / 2;
    let (left, right) = (a.tile(..half, ..), a.tile(half.., ..));
    let (first, second) = pivots.split_at(half);
    panel(room, left, first, frame);
    update(room, left.read(), first.read(), right, frame);
    panel(room, right.tile(.., half..), second, frame);
    reorder(room, second.read(), left.tile(.., half..), frame);
}

/// Applies the factored panel `l` to the same rows of some columns on its right.
#[codelet::kernel]
pub fn update(
    room: u32,
    l: Read<Grid<f64>>,
    pivots: Read<Buffer<u32>>,
    a: Grid<f64>,
    frame: &mut Frame,
) {
    let (depth, width) = (l.rows(), a.rows());
    reorder(room, pivots, a, frame);
    let u = a.tile(.., ..depth);
    frame.spawn(trsm::task(l.tile(.., ..depth), u));
    let height = (room as usize).saturating_sub(depth * width) / (depth + width);
    for rows in cut(depth..a.columns(), height) {
        frame.spawn(gemm::task(l.tile(.., rows.clone()), u, a.tile(.., rows)));
    }
}

/// Swaps rows. Any row below may be chosen, so each kernel takes a strip of full height.
#[codelet::kernel]
pub fn reorder(room: u32, pivots: Read<Buffer<u32>>, a: Grid<f64>, frame: &mut Frame) {
    let room = room as usize;
    // The pivots need room too, beside one column at least.
    for batch in cut(0..pivots.len(), room.saturating_sub(a.columns()).max(16)) {
        let a = a.tile(.., batch.start..);
        for strip in cut(0..a.rows(), room.saturating_sub(batch.len()) / a.columns()) {
            frame.spawn(swap::task(pivots.range(batch.clone()), a.tile(strip, ..)));
        }
    }
}

/// Pieces of `len`, or of one if there is no room even for that: the runtime then says what lacks.
fn cut(whole: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let (len, end) = (len.max(1), whole.end);
    whole.step_by(len).map(move |start| start..end.min(start + len))
}
