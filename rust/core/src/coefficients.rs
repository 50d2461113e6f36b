//! Fitted linear models in the data's units, and their predictions.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::data::{Columns, Rows};
use crate::error::require;
use crate::kernels::{Strided, axpy, cross, padded, zeros};
use crate::parallel::{for_each, spans};
use crate::{Matrix, Result};

/// Linear predictors η = intercept + Σ value × (x - center), over the columns that any uses.
///
/// There is one predictor for each output of each model, with the outputs adjacent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Coefficients {
    /// The columns of X, ascending.
    pub columns: Vec<u32>,
    /// The centre of each of those columns.
    pub center: Vec<f64>,
    /// What replaces a NaN in each.
    pub fill: Vec<f64>,
    /// The value of each predictor at the centres.
    pub intercepts: Vec<f64>,
    /// The coefficients of each predictor in turn.
    pub values: Vec<f64>,
}

/// The elements of X that are read at once.
const TILE: usize = 1 << 15;

impl Coefficients {
    pub(crate) fn of(&self, predictors: Range<usize>) -> &[f64] {
        &self.values[predictors.start * self.columns.len()..predictors.end * self.columns.len()]
    }

    /// Model `m` alone, where each has `outputs` predictors.
    pub(crate) fn model(&self, m: usize, outputs: usize) -> Self {
        let predictors = m * outputs..(m + 1) * outputs;
        Self {
            columns: self.columns.clone(),
            center: self.center.clone(),
            fill: self.fill.clone(),
            intercepts: self.intercepts[predictors.clone()].to_vec(),
            values: self.of(predictors).to_vec(),
        }
    }

    /// Checks that these fit a matrix with `width` columns.
    pub(crate) fn validate(&self, width: usize) -> Result<()> {
        let used = self.columns.len();
        let consistent = [self.center.len(), self.fill.len()] == [used; 2]
            && self.values.len() == used * self.intercepts.len()
            && self.columns.is_sorted_by(|a, b| a < b)
            && self.columns.last().is_none_or(|&last| (last as usize) < width);
        require(consistent, "the coefficients do not match the columns of X")
    }

    /// Predicts `rows` of `x`, without offsets: all the rows for each predictor in turn.
    ///
    /// # Errors
    /// If a row or a column is not in `x`.
    pub fn predict(&self, x: Matrix, rows: Vec<u32>) -> Result<Vec<f64>> {
        self.validate(x.columns())?;
        let mut seen = vec![false; x.rows()];
        let distinct = |&row: &u32| {
            seen.get_mut(row as usize).is_some_and(|seen| !std::mem::replace(seen, true))
        };
        require(rows.iter().all(distinct), "rows must be distinct rows of X")?;
        Ok(self.predict_rows(&Rows::new(x, rows), 0..self.intercepts.len(), true))
    }

    /// With `separable`, each predictor gets the same bits whatever others come with it.
    pub(crate) fn predict_rows(
        &self,
        rows: &Rows,
        predictors: Range<usize>,
        separable: bool,
    ) -> Vec<f64> {
        let (n, used) = (rows.len(), self.columns.len());
        let mut eta = Vec::with_capacity(n * predictors.len());
        self.intercepts[predictors.clone()]
            .iter()
            .for_each(|&level| eta.resize(eta.len() + n, level));
        if !eta.is_empty() && used > 0 {
            let (center, fill) = (self.center.clone(), self.fill.clone());
            let columns =
                Columns { index: self.columns.clone(), center, factor: vec![1.0; used], fill };
            let values = MatRef::from_column_major_slice(
                self.of(predictors.clone()),
                used,
                predictors.len(),
            );
            if rows.is_sparse() {
                add_sparse(rows, &columns, values, &mut eta);
            } else {
                add_dense(rows, &columns, values, separable, &mut eta);
            }
        }
        eta
    }
}

fn add_dense(
    rows: &Rows,
    columns: &Columns,
    values: MatRef<f64>,
    separable: bool,
    eta: &mut [f64],
) {
    let (n, count) = (rows.len(), values.ncols());
    let width = padded(columns.len()).min(TILE / 32);
    let (height, share) = (TILE / width, 8 * TILE / width);
    let mut rest = MatMut::from_column_major_slice_mut(eta, n, count);
    let mut parts = Vec::new();
    for span in spans(n, share) {
        let (part, later) = rest.split_at_row_mut(span.len());
        parts.push((span.start, part));
        rest = later;
    }
    for_each(&mut parts, n * columns.len(), |_, (first, eta)| {
        let height = height.min(eta.nrows());
        let (mut tile, mut vectors) =
            (zeros(height * width), zeros(if separable { count * width } else { 0 }));
        let (order, mut products): (Vec<u32>, _) =
            ((0..height as u32).collect(), vec![0.0; height * count]);
        for span in spans(columns.len(), width) {
            let values = values.subrows(span.start, span.len());
            for (vector, column) in vectors.chunks_exact_mut(width).zip(values.col_iter()) {
                vector
                    .iter_mut()
                    .zip(column.iter().chain(std::iter::repeat(&0.0)))
                    .for_each(|(out, &b)| *out = b);
            }
            for part in spans(eta.nrows(), height) {
                let len = part.len();
                rows.read_tile(
                    *first + part.start..*first + part.end,
                    columns,
                    span.clone(),
                    &mut tile,
                    width,
                );
                let mut out = eta.as_mut().subrows_mut(part.start, len);
                if separable {
                    let [tile, vectors] =
                        [&tile, &vectors].map(|data| Strided { data, len: width });
                    cross(tile, &order[..len], vectors, &mut products);
                    out += MatRef::from_column_major_slice(&products[..len * count], len, count);
                } else {
                    let tile = MatRef::from_row_major_slice(&tile[..len * width], len, width);
                    matmul(out, Accum::Add, tile.subcols(0, span.len()), values, 1.0, Par::Seq);
                }
            }
        }
    });
}

fn add_sparse(rows: &Rows, columns: &Columns, values: MatRef<f64>, eta: &mut [f64]) {
    let (n, count) = (rows.len(), values.ncols());
    let (mut by_row, mut levels, mut b) =
        (vec![0.0; n * count], vec![0.0; count], vec![0.0; count]);
    let mut entries = Vec::new();
    for j in 0..columns.len() {
        b.iter_mut().zip(values.row(j).iter()).for_each(|(b, &value)| *b = value);
        entries.clear();
        rows.entries(columns.index[j], |i, value| entries.push((i, columns.read(j, value))));
        // A full column is centred as it is read, since its mean may be far above its spread.
        let zero = if entries.len() == n { 0.0 } else { columns.read(j, 0.0) };
        axpy(zero, &b, &mut levels);
        for &(i, value) in &entries {
            axpy(value - zero, &b, &mut by_row[i * count..][..count]);
        }
    }
    for (m, eta) in eta.chunks_exact_mut(n).enumerate() {
        eta.iter_mut().enumerate().for_each(|(i, eta)| *eta += by_row[i * count + m] + levels[m]);
    }
}
