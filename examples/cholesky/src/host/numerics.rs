//! What the host computes outside the graph: checks on A before, and measures of L after.

use factorisation::view;
use faer::{
    Accum, Par,
    linalg::matmul::triangular::{
        self,
        BlockStructure::{Rectangular, TriangularLower, TriangularUpper},
    },
};
use matrix_market::{Matrix, lower_triangle};

/// How far a(i, j) and a(j, i) may differ, as a share of √(a(i, i) a(j, j)). That bounds both in a
/// positive definite matrix, so the test does not depend on the units of any row.
const SYMMETRY_TOLERANCE: f64 = 1e-12;

/// A seeded symmetric matrix, positive definite because its diagonal dominates.
pub fn generate(order: usize, seed: u64) -> Matrix {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut matrix = Matrix::zeros(order);
    for (row, column) in lower_triangle(order) {
        let value = random.f64() - 0.5 + if row == column { order as f64 } else { 0.0 };
        matrix[(row, column)] = value;
        matrix[(column, row)] = value;
    }
    matrix
}

/// The kernels read one triangle, so they would factor an unsymmetric matrix without complaint.
pub fn check_symmetric(a: &Matrix) -> Result<(), String> {
    let roots: Vec<f64> = diagonal(a).map(|value| value.abs().sqrt()).collect();
    for (i, j) in lower_triangle(a.order()) {
        let (lower, upper) = (a[(i, j)], a[(j, i)]);
        if (lower - upper).abs() > SYMMETRY_TOLERANCE * roots[i] * roots[j] {
            let (i, j) = (i + 1, j + 1);
            return Err(format!(
                "not symmetric positive definite: \
                 entry ({i}, {j}) is {lower:?} but ({j}, {i}) is {upper:?}"
            ));
        }
    }
    Ok(())
}

/// The first row whose pivot is within rounding error of zero: n ε a(i, i).
///
/// The zero pivot of a singular matrix may round to either side. If it rounds up, the residual is
/// small and the log-determinant is noise.
pub fn first_vanishing_pivot(a: &Matrix, l: &Matrix) -> Option<usize> {
    let threshold = (a.order() as f64 * f64::EPSILON).sqrt();
    diagonal(a).zip(diagonal(l)).position(|(entry, root)| root <= threshold * entry.sqrt())
}

/// ln det(L Lᵀ)
pub fn log_determinant(l: &Matrix) -> f64 {
    2.0 * diagonal(l).map(f64::ln).sum::<f64>()
}

/// ‖A − L Lᵀ‖ / ‖A‖ in the Frobenius norm. It works in place, since the matrices may be large.
pub fn relative_residual(mut a: Matrix, mut l: Matrix) -> f64 {
    // A power of two brings A's largest entry near one without rounding, so that neither the
    // product nor the norms leave the range. Its square could, hence two multiplications.
    let largest = diagonal(&a).fold(0.0, f64::max);
    let scale = 2f64.powi(-(largest.log2() / 2.0) as i32);
    a.values_mut().iter_mut().for_each(|value| *value = *value * scale * scale);
    l.values_mut().iter_mut().for_each(|value| *value *= scale);

    let (mut a, l) = (view(&mut a), view(&mut l));
    let norm = a.norm_l2();
    triangular::matmul(
        a.as_mut(),
        Rectangular,
        Accum::Add,
        l.as_ref(),
        TriangularLower,
        l.as_ref().transpose(),
        TriangularUpper,
        -1.0,
        Par::Seq,
    );
    a.norm_l2() / norm
}

fn diagonal(matrix: &Matrix) -> impl Iterator<Item = f64> {
    (0..matrix.order()).map(|i| matrix[(i, i)])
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
    fn the_residual_is_the_same_at_both_ends_of_the_range() {
        // A has norm 10, and L Lᵀ equals it.
        let (a, l) = ([1.0, 3.0, 3.0, 9.0], [1.0, 3.0, 0.0, 0.0]);
        for root in [1.0, 2f64.powi(510), 2f64.powi(-537)] {
            let residual = |a: [f64; 4], l: [f64; 4]| {
                relative_residual(matrix(a.map(|x| x * root * root)), matrix(l.map(|x| x * root)))
            };
            assert_eq!(residual(a, l), 0.0);
            assert_eq!(residual(a, [1.0, 3.0, 0.0, 2.0]), 0.4);
            assert_eq!(residual(a, [0.0; 4]), 1.0);
        }
    }

    #[test]
    fn the_residual_covers_both_triangles() {
        let residual = relative_residual(matrix([1.0; 4]), matrix([1.0, 0.0, 0.0, 1.0]));
        assert_eq!(residual, 2f64.sqrt() / 2.0);
    }

    #[test]
    fn symmetry_is_judged_against_the_rows_own_scale() {
        assert_eq!(check_symmetric(&matrix([1.0, 0.1 + 0.2, 0.3, 1.0])), Ok(()));
        assert_eq!(check_symmetric(&matrix([1.0, 1e-17, 0.0, 1.0])), Ok(()));
        assert_eq!(
            check_symmetric(&matrix([1.0, 1e-17, 0.0, 1e-30])).unwrap_err(),
            "not symmetric positive definite: entry (2, 1) is 1e-17 but (1, 2) is 0.0"
        );
    }

    #[test]
    fn a_pivot_vanishes_by_cancellation_and_not_by_being_small() {
        let l = matrix([1.0, 1.0, 0.0, f64::EPSILON.sqrt()]);
        assert_eq!(first_vanishing_pivot(&matrix([1.0, 1.0, 1.0, 1.0]), &l), Some(1));
        let (a, l) = (matrix([1.0, 0.0, 0.0, 1e-300]), matrix([1.0, 0.0, 0.0, 1e-150]));
        assert_eq!(first_vanishing_pivot(&a, &l), None);
    }

    #[test]
    fn a_generated_matrix_is_symmetric_and_follows_its_seed() {
        assert_eq!(check_symmetric(&generate(9, 1)), Ok(()));
        assert_eq!(generate(9, 1), generate(9, 1));
        assert_ne!(generate(9, 1), generate(9, 2));
    }
}
