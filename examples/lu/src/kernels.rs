//! The kernels that compute. `tile[j][i]` is the entry in row `i` and column `j`.

use codelet::{Tile, TileMut};

use crate::arithmetic::native;

/// Up to this many columns, plain loops beat matrix products.
const NARROW: usize = 4;

/// Factors some columns in place, from the diagonal down. A zero pivot is left for the host to find.
#[codelet::kernel]
pub fn getrf(a: TileMut<f64>, pivots: &mut [u32]) {
    if pivots.len() <= NARROW {
        return getrf_narrow(a, pivots);
    }
    let half = (pivots.len() / 2).next_multiple_of(NARROW);
    let ((mut left, mut right), (first, second)) =
        (a.split_at_row(half), pivots.split_at_mut(half));
    getrf(left.tile_mut(.., ..), first);
    swap(first, right.tile_mut(.., ..));
    let ((l_top, l_rest), (mut top, mut rest)) =
        (left.split_at_column(half), right.split_at_column(half));
    trsm(l_top.as_tile(), top.tile_mut(.., ..));
    gemm(l_rest.as_tile(), top.as_tile(), rest.tile_mut(.., ..));
    getrf(rest, second);
    swap(second, l_rest);
}

/// Swaps the rows of `a` as `pivots` say, in order.
#[codelet::kernel]
pub fn swap(pivots: &[u32], mut a: TileMut<f64>) {
    for column in a.iter_mut() {
        for (row, &distance) in pivots.iter().enumerate() {
            column.swap(row, row + distance as usize);
        }
    }
}

/// b ← L⁻¹ b, where L has ones on its diagonal and is `l` below that.
#[codelet::kernel]
pub fn trsm(l: Tile<f64>, b: TileMut<f64>) {
    native::trsm(l, b);
}

/// c ← c − a b.
#[codelet::kernel]
pub fn gemm(a: Tile<f64>, b: Tile<f64>, c: TileMut<f64>) {
    native::gemm(a, b, c);
}

fn getrf_narrow(mut a: TileMut<f64>, pivots: &mut [u32]) {
    for (j, distance) in pivots.iter_mut().enumerate() {
        *distance = largest(&a[j][j..]) as u32;
        swap(&[*distance], a.tile_mut(.., j..));
        let (mut done, mut rest) = a.tile_mut(j.., j..).split_at_row(1);
        let (&mut pivot, l) = done[0].split_first_mut().expect("it starts on the diagonal");
        if pivot == 0.0 {
            continue;
        }
        l.iter_mut().for_each(|value| *value /= pivot);
        for column in rest.iter_mut() {
            let weight = column[0];
            column[1..].iter_mut().zip(&*l).for_each(|(value, term)| *value -= term * weight);
        }
    }
}

/// The index of the first value of the largest magnitude.
fn largest(values: &[f64]) -> usize {
    let (mut index, mut most) = (0, 0.0);
    for (at, value) in values.iter().enumerate() {
        if value.abs() > most {
            (index, most) = (at, value.abs());
        }
    }
    index
}
