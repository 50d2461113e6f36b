//! Fitted linear models in the data's units, and their predictions.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::Result;
use crate::data::{Columns, Kind, Matrix, Rows};
use crate::error::{require, reserved, zeroed};
use crate::kernels::{Strided, axpy, cross, padded, vectorized, zeros};
use crate::parallel::{for_each, spans};

/// Linear predictors η = intercept + Σ value × (x - center), over the columns that any uses.
///
/// There is one predictor for each output of each model, with the outputs adjacent.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Coefficients {
    /// The columns of X, ascending.
    pub columns: Vec<u32>,
    /// The centre of each of those columns.
    pub center: Vec<f64>,
    /// What replaces a NaN in each.
    pub fill: Vec<f64>,
    /// The value of each predictor at the centres. It is -∞ for a class that the training set
    /// lacks, whose probability is 0.
    pub intercepts: Vec<f64>,
    /// The coefficients of each predictor in turn: on the columns, or on `basis` if there is one.
    pub values: Vec<f64>,
    /// For a [compact](crate::Settings::compact) path, the coefficient vectors that every predictor
    /// is a combination of, one after another. Empty otherwise.
    pub basis: Vec<f64>,
}

/// The elements of X that are read at once: 256 kB, for the second-level cache.
const TILE: usize = 1 << 15;

impl Coefficients {
    pub(crate) fn on(columns: Columns, intercepts: Vec<f64>, values: Vec<f64>) -> Self {
        let Columns { index, center, fill, .. } = columns;
        Self { columns: index, center, fill, intercepts, values, basis: Vec::new() }
    }

    /// The number of `values` that each predictor has.
    #[must_use]
    pub fn width(&self) -> usize {
        let used = self.columns.len();
        if self.basis.is_empty() { used } else { self.basis.len() / used.max(1) }
    }

    pub(crate) fn of(&self, predictors: Range<usize>) -> &[f64] {
        &self.values[predictors.start * self.width()..predictors.end * self.width()]
    }

    /// The same models with a coefficient for each column, and no basis.
    ///
    /// # Errors
    /// If they do not fit in memory.
    pub fn expanded(mut self) -> Result<Self> {
        if !self.basis.is_empty() {
            let (used, count) = (self.columns.len(), self.intercepts.len());
            let mut values = zeroed(count * used)?;
            // A band of the basis stays in cache while every model reads it.
            for band in spans(used, 1024) {
                for (m, out) in values.chunks_exact_mut(used).enumerate() {
                    for (&share, vector) in self.of(m..m + 1).iter().zip(self.basis.chunks(used)) {
                        axpy(share, &vector[band.clone()], &mut out[band.clone()]);
                    }
                }
            }
            (self.values, self.basis) = (values, Vec::new());
        }
        Ok(self)
    }

    /// For each γ of `relax` in turn, γ × each model + (1 - γ) × its unpenalised refit. The refits
    /// are the second half of these models.
    #[must_use]
    pub fn relaxed(&self, relax: &[f64]) -> Self {
        let mix = |values: &[f64]| {
            let (fits, refits) = values.split_at(values.len() / 2);
            // The intercept of an absent class is -∞ in both.
            let mixed = |gamma: f64, b: f64, refit: f64| {
                if b == refit { b } else { b + (1.0 - gamma) * (refit - b) }
            };
            let at = |&gamma: &f64| fits.iter().zip(refits).map(move |(&b, &r)| mixed(gamma, b, r));
            relax.iter().flat_map(at).collect()
        };
        Self { intercepts: mix(&self.intercepts), values: mix(&self.values), ..self.model(0, 0) }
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
            basis: self.basis.clone(),
        }
    }

    /// Checks that these fit a matrix with `width` columns.
    pub(crate) fn validate(&self, width: usize) -> Result<()> {
        let used = self.columns.len();
        let consistent = [self.center.len(), self.fill.len()] == [used; 2]
            && self.values.len() == self.width() * self.intercepts.len()
            && self.columns.is_sorted_by(|a, b| a < b)
            && self.columns.last().is_none_or(|&last| (last as usize) < width);
        require(consistent, "the coefficients do not match the columns of X")
    }

    /// Predicts `rows` of `x`, without offsets: all the rows for each predictor in turn.
    ///
    /// # Errors
    /// If a row or a column is not in `x`, or the predictions do not fit in memory.
    pub fn predict(&self, x: &Matrix, rows: Vec<u32>) -> Result<Vec<f64>> {
        self.validate(x.columns())?;
        let mut seen = vec![false; x.rows()];
        let distinct = |&row: &u32| {
            seen.get_mut(row as usize).is_some_and(|seen| !std::mem::replace(seen, true))
        };
        require(rows.iter().all(distinct), "rows must be distinct rows of X")?;
        if !self.basis.is_empty() {
            return self.clone().expanded()?.predict(x, rows);
        }
        let (rows, count) = (Rows::new(x, rows), self.intercepts.len());
        let mut eta = reserved(rows.len().saturating_mul(count))?;
        // Sparse rows need a second copy of the predictions that are made together.
        let together = if rows.is_sparse() { TILE * TILE / 64 / rows.len().max(1) } else { count };
        for predictors in spans(count, together.max(1)) {
            self.predict_rows(&rows, predictors, true, &mut eta);
        }
        Ok(eta)
    }

    /// Appends the predictions of models with no basis to `out`. With `separable`, each predictor
    /// gets the same bits whatever others come with it.
    pub(crate) fn predict_rows(
        &self,
        rows: &Rows,
        predictors: Range<usize>,
        separable: bool,
        out: &mut Vec<f64>,
    ) {
        let (n, used, first) = (rows.len(), self.columns.len(), out.len());
        for &level in &self.intercepts[predictors.clone()] {
            out.resize(out.len() + n, level);
        }
        let (eta, count) = (&mut out[first..], predictors.len());
        if eta.is_empty() {
            return;
        }
        let (center, fill) = (self.center.clone(), self.fill.clone());
        let all = Columns { index: self.columns.clone(), center, factor: vec![1.0; used], fill };
        let values = MatRef::from_column_major_slice(self.of(predictors), used, count);
        // Neighbouring blocks that are read the same way are read together.
        let runs: Vec<_> = rows.runs(&self.columns).collect();
        for alike in runs.chunk_by(|a, b| a.1.is_tiled() == b.1.is_tiled()) {
            let run = alike[0].0.start..alike[alike.len() - 1].0.end;
            let values = values.subrows(run.start, run.len());
            let part = (run.len() < used).then(|| all.subset(&run.collect::<Vec<_>>()));
            if alike[0].1.is_tiled() {
                add_dense(rows, part.as_ref().unwrap_or(&all), values, separable, eta);
            } else {
                add_sparse(rows, part.as_ref().unwrap_or(&all), values, eta);
            }
        }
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
                vector.iter_mut().zip(column.iter()).for_each(|(out, &b)| *out = b);
                vector[span.len()..].fill(0.0);
            }
            for part in spans(eta.nrows(), height) {
                let (len, read) = (part.len(), *first + part.start..*first + part.end);
                rows.read_tile(read, columns, span.clone(), &mut tile, width);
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
    let (mut entries, mut average) = (Vec::new(), vec![0.0; count]);
    for (run, kind) in rows.runs(&columns.index) {
        average.fill(0.0);
        for j in run.clone() {
            b.iter_mut().zip(values.row(j).iter()).for_each(|(b, &value)| *b = value);
            entries.clear();
            rows.entries(columns.index[j], |i, value| entries.push((i, columns.read(j, value))));
            // A full column is centred as it is read, since its mean may be far above its spread.
            let is_full = kind == Kind::Sparse && entries.len() == n;
            let zero = if is_full { 0.0 } else { columns.read(j, 0.0) };
            vectorized!({
                let add = |factor: f64, out: &mut [f64]| {
                    out.iter_mut().zip(&b).for_each(|(out, b)| *out += factor * b);
                };
                add(zero, &mut levels);
                add(columns.fill[j], &mut average);
                entries.iter().for_each(|&(i, value)| add(value - zero, &mut by_row[i * count..]));
            });
        }
        if let Kind::Level(_) = kind {
            let marked =
                rows.levels(columns.index[run.start]).1.zip(by_row.chunks_exact_mut(count));
            marked
                .filter(|(level, _)| level.is_none())
                .for_each(|(_, out)| axpy(1.0, &average, out));
        }
    }
    // A few rows at a time, so that turning them over stays in cache.
    for part in spans(n, 64) {
        for (m, eta) in eta.chunks_exact_mut(n).enumerate() {
            part.clone().for_each(|i| eta[i] += by_row[i * count + m] + levels[m]);
        }
    }
}
