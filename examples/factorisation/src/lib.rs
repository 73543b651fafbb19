//! What the `cholesky` and `lu` commands share: where the matrix comes from, and what is printed.

#![cfg_attr(target_os = "none", no_std)]
#![cfg(not(target_os = "none"))]

mod input;
mod summary;

use faer::MatMut;
pub use input::{Input, check_tile, least_tile, row_count};
use matrix_market::Matrix;
pub use summary::Summary;

/// A matrix as faer takes it.
pub fn view(matrix: &mut Matrix) -> MatMut<'_, f64> {
    let order = matrix.order();
    MatMut::from_column_major_slice_mut(matrix.values_mut(), order, order)
}
