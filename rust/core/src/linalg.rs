//! Small pieces of linear algebra that several layers use.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::traits::RealField;
use faer::{Accum, Mat, MatRef, Par, Side};

use crate::kernels::dot;

/// Subtracts the weighted mean from `values`, and returns it. A constant leaves exact zeros.
pub fn centre(values: &mut [f64], weights: &[f64], total: f64) -> f64 {
    let Some(&origin) = values.first() else { return 0.0 };
    values.iter_mut().for_each(|value| *value -= origin);
    let shift = dot(values, weights) / total;
    values.iter_mut().for_each(|value| *value -= shift);
    origin + shift
}

/// Whether values with this mean and standard deviation differ only by rounding.
pub fn is_constant(mean: f64, sd: f64) -> bool {
    sd <= 8.0 * f64::EPSILON * mean.abs()
}

/// Adds `factor × Aᵀ A` to a lower triangle.
pub fn add_squares<T: RealField>(lower: &mut Mat<T>, a: MatRef<T>, factor: T) {
    let (triangle, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(lower, triangle, Accum::Add, a.transpose(), whole, a, whole, factor, Par::Seq);
}

/// R with R Rᵀ the pseudo-inverse of `matrix`. Eigenvalues far below `size` count as 0.
pub fn inverse_root(matrix: &Mat<f64>, size: Option<f64>) -> Mat<f64> {
    let (n, least) = (matrix.nrows(), 1e-10 * size.unwrap_or_else(|| matrix.norm_max()));
    let weight = |value: f64| if value > least { 1.0 / value.sqrt() } else { 0.0 };
    if n <= 1 {
        return Mat::from_fn(n, n, |i, j| weight(matrix[(i, j)]));
    }
    let root = |eigen: faer::linalg::solvers::SelfAdjointEigen<f64>| {
        Mat::from_fn(n, n, |i, j| eigen.U()[(i, j)] * weight(eigen.S()[j]))
    };
    matrix.self_adjoint_eigen(Side::Lower).map_or_else(|_| Mat::zeros(n, n), root)
}
