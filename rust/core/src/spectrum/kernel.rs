//! The products of rows with the training rows, and their eigenvectors.

use faer::{Mat, MatRef};

use crate::data::{Columns, Rows};
use crate::linalg::{DEPTH, RightSide, Table, eigen_of_rest, whitening};
use crate::parallel::{map_spans, spans_of};
use crate::{Control, Result};

/// The lower triangle of Z Zᵀ on the first of `sets`, the training rows, and below it the products
/// of each other set with those rows. An entry depends on its two rows alone.
pub fn kernel(sets: &[&Rows], columns: &Columns, control: &Control) -> Result<Table> {
    let (n, p, all) = (sets[0].len(), columns.len(), sets.iter().map(|rows| rows.len()).sum());
    let parts = (p / (16 * n)).clamp(1, 8).next_power_of_two();
    let mut parts = map_spans(p, p.div_ceil(parts), n * p, |span| {
        let (mut kernel, mut tile) = (Table::zeros(all, n), Table::zeros(all, DEPTH));
        for part in spans_of(span, DEPTH).take_while(|_| control.check().is_ok()) {
            let ((values, stride), mut first) = (tile.strided_mut(), 0);
            for rows in sets {
                let out = &mut values[first * stride..];
                rows.read_tile(0..rows.len(), columns, part.clone(), out, stride);
                first += rows.len();
            }
            tile.add_row_products(part.len(), &mut kernel);
        }
        kernel
    });
    control.check()?;
    let mut kernel = parts.remove(0);
    for mut part in parts {
        crate::kernels::axpy(1.0, part.strided_mut().0, kernel.strided_mut().0);
    }
    Ok(kernel)
}

/// T such that the columns of U T are orthonormal, and those columns.
fn orthonormal(columns: MatRef<f64>) -> Option<(Mat<f64>, Mat<f64>)> {
    let once = whitening((columns.transpose() * columns).as_ref())?;
    // The second pass removes what rounding left behind in the first.
    let rough = columns * &once;
    let again = whitening((rough.transpose() * &rough).as_ref())?;
    Some((once * &again, rough * again))
}

/// Some columns U of the training rows, each multiplied by the root of its row's share of weight.
pub struct Projection {
    /// T, and the orthonormal Q = U T.
    pub whitening: Mat<f64>,
    pub basis: Mat<f64>,
}

/// The eigenvectors V of P K P, where P = I - Q Qᵀ.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
    /// Qᵀ K V.
    pub overlap: Mat<f64>,
    /// The trace of Qᵀ K Q.
    pub removed: f64,
}

impl Projection {
    /// `None` if the columns are collinear.
    pub fn new(train: &Rows, roots: &[f64], columns: &Columns) -> Option<Self> {
        let (n, q) = (train.len(), columns.len());
        let mut values = vec![0.0; n * q];
        train.read_tile(0..n, columns, 0..q, &mut values, q);
        let weighted = Mat::from_fn(n, q, |i, k| values[i * q + k] * roots[i]);
        orthonormal(weighted.as_ref()).map(|(whitening, basis)| Self { whitening, basis })
    }

    /// One that leaves `count` columns as they are, and takes nothing out of `rows` rows.
    pub fn none(rows: usize, count: usize) -> Self {
        Self { whitening: Mat::identity(count, count), basis: Mat::zeros(rows, count) }
    }

    /// `kernel` is whole. It and the `side` are weighted as the columns are.
    pub fn eigen(&self, mut kernel: Mat<f64>, side: Option<RightSide>) -> Result<Eigen> {
        let q = &self.basis;
        let along = q.transpose() * &kernel;
        let within = &along * q;
        let removed = within.diagonal().column_vector().sum().max(0.0);
        if removed > 0.0 {
            let half = q * (&along - within * q.transpose() * faer::Scale(0.5));
            kernel -= &half + half.transpose();
        }
        let beside = |side: RightSide| RightSide { null: faer::concat![[side.null, q]], ..side };
        let (values, vectors) = eigen_of_rest(kernel, removed, side.map(beside))?;
        // The eigenvectors of 0 include Q itself, which must not count twice.
        let vectors = &vectors - q * (q.transpose() * &vectors);
        Ok(Eigen { values, overlap: along * &vectors, vectors, removed })
    }
}
