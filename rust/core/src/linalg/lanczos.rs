//! The part of an eigendecomposition that one right-hand side needs.
//!
//! The solutions of (K + λ I) x = y, at every λ ≥ 0, lie to within rounding in the span of y, K y,
//! K² y and so on. On wide data that takes 20 to 170 terms, for 60 to 800 rows with flat, spiked or
//! power-law spectra. Lanczos's method gives an orthonormal basis Q of the span, with
//! K Q = Q T + β q eₘᵀ and T tridiagonal, and the eigenvectors of the small T stand in for those of K.

use faer::{Col, Mat, MatRef, Scale};

use super::eigen;
use crate::kernels::max_of;

/// The change in K that would make the solutions exact, as a share of the least entry on T's
/// diagonal. Against the largest, one far row would cost the others two digits.
const BACKWARD_ERROR: f64 = 8.0 * f64::EPSILON;

/// The one right-hand side that a matrix is solved for: `values`, less their part along `null`.
pub struct RightSide {
    pub values: Col<f64>,
    /// Orthonormal columns that the matrix takes to 0. Unless they are kept out of Q, resolving the
    /// rounding error along them doubles the steps.
    pub null: Mat<f64>,
}

/// |xₘ| / ‖x‖ where T x = e₁, by the recurrence from the last row of T up. Adding λ I only lowers it.
fn last_share(diagonal: &[f64], beside: &[f64]) -> f64 {
    let (mut x, mut later, mut square) = (1.0, 0.0, 1.0);
    for k in (1..diagonal.len()).rev() {
        (x, later) = (-(diagonal[k] * x + beside[k] * later) / beside[k - 1], x);
        square += x * x;
    }
    square.sqrt().recip()
}

/// Ascending values θ and orthonormal vectors V such that V (θ + λ)⁻¹ Vᵀ `side` is the solution at
/// every λ. The `matrix` is whole, and has no eigenvalue below 0. `None` if they would be over half
/// of its order, where its own decomposition is about as quick.
pub fn ritz_pairs(matrix: MatRef<f64>, side: RightSide) -> Option<(Vec<f64>, Mat<f64>)> {
    let RightSide { values: mut next, null: mut basis } = side;
    let most = matrix.nrows().saturating_sub(basis.ncols()) / 2;
    let remove =
        |part: MatRef<f64>, from: &mut Col<f64>| *from -= part * (part.transpose() * &*from);
    // The second pass removes what rounding left behind in the first.
    (0..2).for_each(|_| remove(basis.as_ref(), &mut next));
    let (first, mut diagonal, mut beside) = (basis.ncols(), Vec::new(), Vec::new());
    basis.resize_with(matrix.nrows(), first + most, |_, _| 0.0);
    let (mut length, mut least) = (next.norm_l2(), f64::INFINITY);
    for m in 0..most {
        // A step that met only rounding error leaves nothing to keep the next one orthogonal.
        if !length.is_normal() || least < f64::EPSILON * max_of(&diagonal) {
            break;
        }
        basis.col_mut(first + m).copy_from(next * Scale(length.recip()));
        let known = basis.subcols(first, m + 1);
        next = matrix * known.col(m);
        diagonal.push(known.col(m).transpose() * &next);
        // All but rounding error is along the last two.
        remove(known.get(.., m.saturating_sub(1)..), &mut next);
        remove(basis.subcols(0, first + m + 1), &mut next);
        (length, least) = (next.norm_l2(), least.min(diagonal[m]));
        beside.push(length);
        if length * last_share(&diagonal, &beside) < BACKWARD_ERROR * least {
            let entry = |i: usize, j: usize| match i.checked_sub(j) {
                Some(0) => diagonal[j],
                Some(1) => beside[j],
                _ => 0.0,
            };
            let (values, vectors) = eigen(Mat::from_fn(m + 1, m + 1, entry).as_ref()).ok()?;
            return Some((values, known * vectors));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::Solve;
    use faer::{Col, Mat, Scale, Side};

    use super::{RightSide, ritz_pairs};

    fn side(values: Col<f64>) -> RightSide {
        RightSide { null: Mat::zeros(values.nrows(), 0), values }
    }

    fn noise(i: usize, j: usize) -> f64 {
        (((i * 7919 + j * 104_729) as f64).sin() * 1e4).fract()
    }

    #[test]
    fn few_pairs_solve_every_shifted_system_as_a_factor_does() {
        let (n, identity) = (200, Mat::<f64>::identity(200, 200));
        let rotation = Mat::from_fn(n, n, noise).qr().compute_Q();
        let spectra: [fn(f64) -> f64; 4] = [
            |k| 1.0 + k / 200.0,
            |k| 1.0 / (1.0 + k),
            |k| if k < 3.0 { 1e6 / (1.0 + k) } else { 1.0 + k / 100.0 },
            |k| 1.0 + k % 3.0,
        ];
        for (spectrum, unit) in spectra.into_iter().zip([1e200, 1.0, 1e-200, 1.0]) {
            let values = Col::from_fn(n, |k| spectrum(k as f64));
            let matrix = &rotation * values.as_diagonal() * rotation.transpose();
            let y = Col::from_fn(n, |i| noise(i, n));
            let (found, vectors) =
                ritz_pairs((&matrix * Scale(unit)).as_ref(), side(y.clone())).unwrap();
            for lambda in [0.0, 1e-3, 1.0, 1e9] {
                let shrink = Col::from_fn(found.len(), |k| 1.0 / (found[k] / unit + lambda));
                let x = &vectors * (shrink.as_diagonal() * (vectors.transpose() * &y));
                let shifted = &matrix + &identity * Scale(lambda);
                let expected = shifted.llt(Side::Lower).unwrap().solve(&y);
                let condition = (values.norm_max() + lambda) / (values.min().unwrap() + lambda);
                assert!((x - &expected).norm_l2() < 1e-14 * condition * expected.norm_l2());
            }
        }
    }

    #[test]
    fn a_widely_spread_spectrum_and_a_side_of_zeros_get_none() {
        let matrix =
            Mat::from_fn(60, 60, |i, j| if i == j { (-0.35 * i as f64).exp() } else { 0.0 });
        assert!(ritz_pairs(matrix.as_ref(), side(Col::ones(60))).is_none());
        assert!(ritz_pairs(matrix.as_ref(), side(Col::zeros(60))).is_none());
    }
}
