//! What the host computes outside the graph. `factors` holds U, and L below its diagonal.

use codelet::TileMut;
use factorisation::view;
use faer::{
    Accum, Par,
    linalg::matmul::triangular::{
        self,
        BlockStructure::{Rectangular, TriangularUpper, UnitTriangularLower},
    },
};
use matrix_market::Matrix;

/// A seeded matrix of uniform entries. Its diagonal is like the rest, so most rows get swapped.
pub fn generate(order: usize, seed: u64) -> Matrix {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut matrix = Matrix::zeros(order);
    matrix.values_mut().fill_with(|| random.f64() - 0.5);
    matrix
}

/// Finds the first column that has overflowed, or whose pivot may be nothing but rounding error.
///
/// The zero pivot of a singular matrix seldom comes out as zero. The residual is then small and the
/// log-determinant is noise. The bound, n ε Σ |l(k, j) u(j, k)|, follows each row's and column's scale.
pub fn check(factors: &Matrix) -> Result<(), String> {
    let n = factors.order();
    let precision = n as f64 * f64::EPSILON;
    for (k, column) in factors.values().chunks(n).enumerate() {
        let number = k + 1;
        if !column.iter().all(|value| value.is_finite()) {
            return Err(format!("the factors overflow double precision in column {number}"));
        }
        if column[k] == 0.0 {
            return Err(format!("the matrix is singular: the pivot of column {number} is zero"));
        }
        let error: f64 = (0..k).map(|j| (factors[(k, j)] * column[j]).abs() * precision).sum();
        if column[k].abs() <= error {
            return Err(format!(
                "the matrix is singular to working precision: \
                 the pivot of column {number} is within rounding error of zero"
            ));
        }
    }
    Ok(())
}

/// ln |det A|
pub fn log_determinant(factors: &Matrix) -> f64 {
    (0..factors.order()).map(|k| factors[(k, k)].abs().ln()).sum()
}

/// ‖P A − L U‖ / ‖A‖ in the Frobenius norm. It works in place, since the matrices may be large.
pub fn relative_residual(mut a: Matrix, mut factors: Matrix, pivots: &[u32]) -> f64 {
    let n = a.order();
    lu::swap(pivots, TileMut::new(a.values_mut(), n));

    // A power of two brings A's largest entry near one without rounding, so that the norms stay in
    // range. That power itself may not be, hence two multiplications by its root.
    let largest = a.values().iter().fold(0.0, |most, value| value.abs().max(most));
    let root = 2f64.powi(-(largest.log2() / 2.0) as i32);
    let u =
        factors.values_mut().chunks_mut(n).enumerate().flat_map(|(k, column)| &mut column[..=k]);
    u.chain(a.values_mut()).for_each(|value| *value = *value * root * root);

    let (mut a, factors) = (view(&mut a), view(&mut factors));
    let norm = a.norm_l2();
    triangular::matmul(
        a.as_mut(),
        Rectangular,
        Accum::Add,
        factors.as_ref(),
        UnitTriangularLower,
        factors.as_ref(),
        TriangularUpper,
        -1.0,
        Par::Seq,
    );
    a.norm_l2() / norm
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix(columns: [f64; 4]) -> Matrix {
        let mut matrix = Matrix::zeros(2);
        matrix.values_mut().copy_from_slice(&columns);
        matrix
    }

    #[test]
    fn the_residual_sees_wrong_factors_and_wrong_pivots_at_any_scale() {
        for scale in [1.0, 2f64.powi(1020), 2f64.powi(-1020)] {
            // A has norm 5.
            let residual = |corner: f64, pivots: [u32; 2]| {
                let factors = matrix([4.0 * scale, 0.5, 2.0 * scale, corner * scale]);
                relative_residual(
                    matrix([2.0, 4.0, -1.0, 2.0].map(|x| x * scale)),
                    factors,
                    &pivots,
                )
            };
            assert_eq!(residual(-2.0, [1, 0]), 0.0);
            assert_eq!(residual(-1.0, [1, 0]), 0.2);
            assert!(residual(-2.0, [0, 0]) > 1.0);
        }
    }
}
