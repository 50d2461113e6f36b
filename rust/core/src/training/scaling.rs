//! The centre, spread and fill of each column, from the training rows alone.

use crate::data::{Columns, Rows};
use crate::kernels::{sum, vectorized, zeros};
use crate::parallel::{map_spans, spans};
use crate::{Error, Result};

/// Whether values with this mean and standard deviation differ only by rounding.
pub fn is_constant(mean: f64, sd: f64) -> bool {
    sd <= 8.0 * f64::EPSILON * mean.abs()
}

/// The weighted mean and standard deviation of each column, after filling.
#[derive(Default)]
pub struct Scaling {
    pub mean: Vec<f64>,
    /// 0 for a constant column.
    pub sd: Vec<f64>,
    pub fill: Vec<f64>,
}

/// A column's sums over its observed values, taken about one of them so that nothing cancels.
#[derive(Clone, Copy, Default)]
struct Sums {
    origin: f64,
    missing: f64,
    first: f64,
    second: f64,
}

impl Scaling {
    /// Adds a column.
    pub fn push(&mut self, mean: f64, variance: f64, fill: f64) -> Result<()> {
        let underflows = variance < 1e-290 && mean != 0.0 && mean.abs() < 1e-140;
        if underflows || !variance.is_finite() {
            return Err(Error::ColumnRange(self.mean.len()));
        }
        let sd = variance.max(0.0).sqrt();
        self.mean.push(mean);
        self.sd.push(if is_constant(mean, sd) { 0.0 } else { sd });
        self.fill.push(fill);
        Ok(())
    }

    /// Missing values are filled with `medians`, or else with the mean.
    pub fn of_rows(rows: &Rows, weights: &[f64], medians: Option<&[f64]>) -> Result<Self> {
        let total = sum(weights);
        let sums = if rows.is_sparse() {
            sparse_sums(rows, weights, total)
        } else {
            dense_sums(rows, weights)
        };
        let mut scaling = Self::default();
        for (j, sums) in sums.iter().enumerate() {
            let (observed, missing) = (total - sums.missing, sums.missing / total);
            if sums.origin.is_nan() {
                scaling.push(0.0, 0.0, 0.0)?;
                continue;
            }
            let shift = sums.first / observed;
            let fill = medians.map_or(sums.origin + shift, |medians| medians[j]);
            let gap = if missing > 0.0 { (fill - sums.origin) - shift } else { 0.0 };
            let variance =
                (sums.second - sums.first * shift) / total + missing * (1.0 - missing) * gap * gap;
            scaling.push(sums.origin + (shift + missing * gap), variance, fill)?;
        }
        Ok(scaling)
    }
}

/// For each column of a dense matrix, an observed value, or NaN if there is none. It comes from
/// the heaviest row if possible, which cannot lie more than √n deviations from the mean.
pub fn origins(rows: &Rows, weights: &[f64]) -> Vec<f64> {
    let heaviest =
        (0..weights.len()).fold(0, |best, i| if weights[i] > weights[best] { i } else { best });
    let observed = |j: u32| {
        let mut values = std::iter::once(heaviest).chain(0..rows.len()).map(|i| rows.get(i, j));
        values.find(|value| !value.is_nan()).unwrap_or(f64::NAN)
    };
    (0..rows.width() as u32).map(observed).collect()
}

fn dense_sums(rows: &Rows, weights: &[f64]) -> Vec<Sums> {
    let (n, p) = (rows.len(), rows.width());
    let columns =
        Columns { center: origins(rows, weights), ..Columns::raw((0..p as u32).collect()) };
    let parts = map_spans(p, 512, n * p, |span| {
        let width = span.len();
        let mut tile = zeros(4 * width);
        let [mut missing, mut first, mut second] = [(); 3].map(|()| zeros::<f64>(width));
        for part in spans(n, 4) {
            rows.read_tile(part.clone(), &columns, span.clone(), &mut tile, width);
            let (missing, first, second) =
                (&mut missing[..width], &mut first[..width], &mut second[..width]);
            vectorized(
                #[inline(always)]
                || {
                    for (row, &weight) in tile.chunks_exact(width).zip(&weights[part]) {
                        for j in 0..width {
                            let value = if row[j].is_nan() { 0.0 } else { row[j] };
                            missing[j] += if row[j].is_nan() { weight } else { 0.0 };
                            first[j] += weight * value;
                            second[j] += weight * value * value;
                        }
                    }
                },
            );
        }
        let sums =
            |(j, &origin)| Sums { origin, missing: missing[j], first: first[j], second: second[j] };
        columns.center[span].iter().enumerate().map(sums).collect::<Vec<_>>()
    });
    parts.concat()
}

fn sparse_sums(rows: &Rows, weights: &[f64], total: f64) -> Vec<Sums> {
    let mut entries = Vec::new();
    let of_column = |j: u32| {
        entries.clear();
        rows.entries(j, |i, value| entries.push((weights[i], value)));
        let mut sums = Sums::default();
        let mut zeros = 0.0;
        if entries.len() == rows.len() {
            let observed = entries.iter().filter(|(_, value)| !value.is_nan());
            sums.origin =
                observed.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(f64::NAN, |entry| entry.1);
        } else if 2 * entries.len() > rows.len() {
            sums.origin =
                entries.iter().map(|entry| entry.1).find(|value| !value.is_nan()).unwrap_or(0.0);
            zeros = total - entries.iter().map(|entry| entry.0).sum::<f64>();
        }
        for &(weight, value) in entries.iter().chain(&[(zeros.max(0.0), 0.0)]) {
            if value.is_nan() {
                sums.missing += weight;
            } else {
                sums.first += weight * (value - sums.origin);
                sums.second += weight * (value - sums.origin).powi(2);
            }
        }
        sums
    };
    (0..rows.width() as u32).map(of_column).collect()
}
