//! Tile arithmetic for firmware: plain loops down columns, in place.

use codelet::{Tile, TileMut};

pub fn trsm(l: Tile<f64>, mut b: TileMut<f64>) {
    for column in b.iter_mut() {
        for (k, terms) in l.iter().enumerate() {
            subtract(column[k], &terms[k + 1..], &mut column[k + 1..]);
        }
    }
}

pub fn gemm(a: Tile<f64>, b: Tile<f64>, mut c: TileMut<f64>) {
    for (column, weights) in c.iter_mut().zip(b.iter()) {
        for (terms, &weight) in a.iter().zip(weights) {
            subtract(weight, terms, column);
        }
    }
}

fn subtract(weight: f64, terms: &[f64], values: &mut [f64]) {
    // As in the reference BLAS. A matrix from a file is mostly zeros.
    if weight != 0.0 {
        values.iter_mut().zip(terms).for_each(|(value, term)| *value -= term * weight);
    }
}
