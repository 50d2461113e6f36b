//! Small pieces of linear algebra that several layers use.

mod lanczos;
mod table;

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::traits::RealField;
use faer::{Accum, Auto, Mat, MatRef, Par, Side};
pub use lanczos::RightSide;
use lanczos::ritz_pairs;
pub use table::{DEPTH, Table};

use crate::kernels::dot;
use crate::{Error, Result};

const WHOLE: BlockStructure = BlockStructure::Rectangular;
const LOWER: BlockStructure = BlockStructure::TriangularLower;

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
    matmul(lower, LOWER, Accum::Add, a.transpose(), WHOLE, a, WHOLE, factor, Par::Seq);
}

/// A L, where L is the lower triangle of `lower`.
pub fn times_lower(a: MatRef<f64>, lower: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), a.ncols());
    matmul(&mut out, WHOLE, Accum::Add, a, WHOLE, lower, LOWER, 1.0, Par::Seq);
    out
}

/// The lower triangle of Aᵀ S A, from that of the symmetric S.
pub fn congruence(lower: MatRef<f64>, a: MatRef<f64>) -> Mat<f64> {
    let (mut half, upper) =
        (Mat::zeros(a.nrows(), a.ncols()), BlockStructure::StrictTriangularUpper);
    matmul(&mut half, WHOLE, Accum::Add, lower, LOWER, a, WHOLE, 1.0, Par::Seq);
    matmul(&mut half, WHOLE, Accum::Add, lower.transpose(), upper, a, WHOLE, 1.0, Par::Seq);
    let mut out = Mat::zeros(a.ncols(), a.ncols());
    matmul(&mut out, LOWER, Accum::Add, a.transpose(), WHOLE, &half, WHOLE, 1.0, Par::Seq);
    out
}

/// The ascending eigenvalues and the eigenvectors of a lower triangle that has none below 0.
pub fn eigen(lower: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let n = lower.nrows();
    // Divide and conquer is quicker than QR steps down to this size, on orders of 100 to 1,200.
    let params = SelfAdjointEvdParams { recursion_threshold: 24, ..Auto::<f64>::auto() }.into();
    let (mut values, mut vectors) = (Diag::<f64>::zeros(n), Mat::zeros(n, n));
    let scratch = self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, Par::Seq, params);
    let failure =
        |_| Error::Invalid("X has values too large or too small for ridge; rescale it".to_owned());
    // Scaled to a size of 1, so that nothing overflows in any units.
    let size = lower.diagonal().column_vector().norm_max();
    let (scaled, mut memory) = (lower * faer::Scale(size.recip()), MemBuffer::new(scratch));
    let (out, stack) = (Some(vectors.as_mut()), MemStack::new(&mut memory));
    self_adjoint_evd(scaled.as_ref(), values.as_mut(), out, Par::Seq, stack, params)
        .map_err(failure)?;
    // Raising an eigenvalue that is lost in rounding keeps its direction, harmlessly.
    let least = f64::EPSILON * values[n - 1];
    Ok(((0..n).map(|k| values[k].max(least) * size).collect(), vectors))
}

/// T with Tᵀ G T = I, from the lower triangle of the Gram matrix G of some standardized columns.
/// `None` if they are so collinear that T would lose more than five digits.
pub fn whitening(lower: MatRef<f64>) -> Option<Mat<f64>> {
    let n = lower.nrows();
    if n == 0 {
        return Some(Mat::new());
    }
    let (values, vectors) = eigen(lower).ok()?;
    (values[0] > 1e-5 * values[n - 1])
        .then(|| Mat::from_fn(n, n, |i, k| vectors[(i, k)] / values[k].sqrt()))
}

/// [`eigen`] of what a projection has left, if the part that it took away had the size `removed`.
/// All that is left may be rounding error. Given the one `side` that it is solved for, a whole
/// matrix gets the [`ritz_pairs`] if they are few.
pub fn eigen_of_rest(
    mut matrix: Mat<f64>,
    removed: f64,
    side: Option<RightSide>,
) -> Result<(Vec<f64>, Mat<f64>)> {
    let noise = f64::EPSILON * removed;
    (0..matrix.nrows()).for_each(|i| matrix[(i, i)] = matrix[(i, i)].max(noise));
    let few = side.and_then(|side| ritz_pairs(matrix.as_ref(), side));
    let (values, vectors) = few.map_or_else(|| eigen(matrix.as_ref()), Ok)?;
    Ok((values.into_iter().map(|value| value.max(noise)).collect(), vectors))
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
