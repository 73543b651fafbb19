//! Tile arithmetic for the host: faer's blocked routines, which pick SIMD instructions at run time.
//! Each runs on the calling thread, since the graph is what spreads the work.

// A tile has other tasks' items between its rows, so faer cannot have it as a slice.
#![allow(unsafe_code)]

use codelet::{Tile, TileMut};
use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::{matmul::matmul, triangular_solve::solve_unit_lower_triangular_in_place},
};

pub fn trsm(l: Tile<f64>, b: TileMut<f64>) {
    solve_unit_lower_triangular_in_place(view(l), view_mut(b), Par::Seq);
}

pub fn gemm(a: Tile<f64>, b: Tile<f64>, c: TileMut<f64>) {
    matmul(view_mut(c), Accum::Add, view(a), view(b), -1.0, Par::Seq);
}

fn view(tile: Tile<'_, f64>) -> MatRef<'_, f64> {
    let (rows, columns, stride) = (tile.columns(), tile.rows(), tile.stride() as isize);
    // SAFETY: these are just the tile's items, which it borrows for as long.
    unsafe { MatRef::from_raw_parts(tile.as_ptr(), rows, columns, 1, stride) }
}

fn view_mut(mut tile: TileMut<'_, f64>) -> MatMut<'_, f64> {
    let (rows, columns, stride) = (tile.columns(), tile.rows(), tile.stride() as isize);
    // SAFETY: as above. The borrow is exclusive, and the tile is consumed.
    unsafe { MatMut::from_raw_parts_mut(tile.as_mut_ptr(), rows, columns, 1, stride) }
}
