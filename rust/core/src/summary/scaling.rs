//! The centre, spread and fill of each column, from the training rows alone.

use std::ops::Range;

use super::narrow::Narrow;
use crate::data::{Columns, Kind, Rows};
use crate::kernels::{sum, vectorized, zeros};
use crate::linalg::is_constant;
use crate::parallel::{for_each, spans};
use crate::{Error, Result};

/// The columns that are read together.
const BAND: usize = 512;

/// The weighted mean and standard deviation of each column, after filling.
#[derive(Default, Clone, serde::Serialize, serde::Deserialize)]
pub struct Scaling {
    pub mean: Vec<f64>,
    /// 0 for a constant column.
    pub sd: Vec<f64>,
    pub fill: Vec<f64>,
}

/// Each column's weighted sums over its observed values. They are taken about an `origin` among
/// those values, so that nothing cancels; it is NaN if there are none.
pub struct Sums<V = Vec<f64>> {
    total: f64,
    origin: V,
    /// The weight of each column's missing values.
    missing: V,
    first: V,
    second: V,
}

/// The sums that a cell keeps.
pub type KeptSums = Sums<Narrow>;

impl From<Sums> for KeptSums {
    fn from(Sums { total, origin, missing, first, second }: Sums) -> Self {
        let [origin, missing, first, second] = [origin, missing, first, second].map(Narrow::new);
        Self { total, origin, missing, first, second }
    }
}

impl KeptSums {
    /// The mean and the standard deviation of a column with no missing value.
    pub fn moments(&self, j: usize) -> (f64, f64) {
        let (shift, square) = (self.first.get(j) / self.total, self.second.get(j) / self.total);
        (self.origin.get(j) + shift, (square - shift * shift).max(0.0).sqrt())
    }

    fn each(&self) -> [&Narrow; 4] {
        [&self.origin, &self.missing, &self.first, &self.second]
    }
}

impl Sums {
    pub fn of_rows(rows: &Rows, weights: &[f64]) -> Self {
        let (total, p) = (sum(weights), rows.width());
        let origin = Self::origins(rows, weights);
        let mut sums = Self {
            total,
            origin,
            missing: vec![0.0; p],
            first: vec![0.0; p],
            second: vec![0.0; p],
        };
        let columns =
            Columns { center: sums.origin.clone(), ..Columns::raw((0..p as u32).collect()) };
        for (run, kind) in rows.runs(&columns.index) {
            match kind {
                Kind::Dense => sums.add_dense(rows, weights, &columns, run),
                Kind::Calls => sums.add_calls(rows, weights, &columns.index[run]),
                _ => sums.add_sparse(rows, weights, run),
            }
        }
        sums
    }

    /// For each column an observed value, or NaN if there is none. It comes from the heaviest row
    /// if possible, which cannot lie more than √n deviations from the mean. A sparse column that
    /// is mostly zeros gets 0.
    pub fn origins(rows: &Rows, weights: &[f64]) -> Vec<f64> {
        let n = rows.len();
        let heaviest = (0..n).fold(0, |best, i| if weights[i] > weights[best] { i } else { best });
        let mut whole = Vec::new();
        let of_column = |j: u32| {
            let mut value = f64::NAN;
            if matches!(rows.kind(j), Kind::Dense | Kind::Calls) && n > 0 {
                rows.values(heaviest..heaviest + 1, j, |_, found| value = found);
            } else if !rows.is_mostly_full(j) {
                value = 0.0;
            }
            if value.is_nan() {
                whole.clear();
                whole.resize(n, 0.0);
                rows.entries(j, |i, found| whole[i] = found);
                let mut values = whole[heaviest..].iter().chain(&whole[..heaviest]).copied();
                value = values.find(|value| !value.is_nan()).unwrap_or(f64::NAN);
            }
            value
        };
        (0..rows.width() as u32).map(of_column).collect()
    }

    /// The sums of the union of `parts`, of `p` columns, about the origins of the heaviest.
    pub fn merge(mut parts: Vec<&KeptSums>, p: usize) -> Self {
        parts.sort_by(|a, b| b.total.total_cmp(&a.total));
        let (mut all, mut rooms) = ([(); 4].map(|()| Vec::with_capacity(p)), [[0.0; BAND]; 4]);
        for band in spans(p, BAND) {
            for (all, own) in all.iter_mut().zip(parts[0].each()) {
                all.extend_from_slice(own.read(band.clone(), &mut rooms[0]));
            }
            for part in &parts[1..] {
                let mut theirs = part.each().into_iter();
                let theirs = rooms
                    .each_mut()
                    .map(|room| theirs.next().expect("there are four").read(band.clone(), room));
                add_sums(all.each_mut().map(|all| &mut all[band.clone()]), theirs, part.total);
            }
        }
        let [origin, missing, first, second] = all;
        Self { total: parts.iter().map(|part| part.total).sum(), origin, missing, first, second }
    }

    fn add_dense(&mut self, rows: &Rows, weights: &[f64], columns: &Columns, run: Range<usize>) {
        let n = rows.len();
        let [missing, first, second] = [&mut self.missing, &mut self.first, &mut self.second]
            .map(|sums| sums[run.clone()].chunks_mut(BAND));
        let spans_in_run =
            spans(run.len(), BAND).map(|span| run.start + span.start..run.start + span.end);
        let mut bands: Vec<_> = spans_in_run.zip(missing.zip(first).zip(second)).collect();
        for_each(&mut bands, n * run.len(), |_, (span, ((missing, first), second))| {
            let width = span.len();
            let mut tile = zeros(4 * width);
            let (missing, first, second) =
                (&mut missing[..width], &mut first[..width], &mut second[..width]);
            for part in spans(n, 4) {
                rows.read_tile(part.clone(), columns, span.clone(), &mut tile, width);
                vectorized!({
                    for (row, &weight) in tile.chunks_exact(width).zip(&weights[part]) {
                        for j in 0..width {
                            let value = if row[j].is_nan() { 0.0 } else { row[j] };
                            missing[j] += if row[j].is_nan() { weight } else { 0.0 };
                            first[j] += weight * value;
                            second[j] += weight * value * value;
                        }
                    }
                });
            }
        });
    }

    fn add_calls(&mut self, rows: &Rows, weights: &[f64], columns: &[u32]) {
        let tallies = rows.calls(columns[0]).tally(columns, weights);
        for (&j, tally) in columns.iter().zip(tallies) {
            tally.into_iter().for_each(|(value, weight)| self.add(j as usize, weight, value));
        }
    }

    fn add(&mut self, j: usize, weight: f64, value: f64) {
        if value.is_nan() {
            self.missing[j] += weight;
        } else if weight != 0.0 {
            self.first[j] += weight * (value - self.origin[j]);
            self.second[j] += weight * (value - self.origin[j]).powi(2);
        }
    }

    fn add_sparse(&mut self, rows: &Rows, weights: &[f64], run: Range<usize>) {
        for j in run {
            let (mut zeros, mut stored) = (self.total, 0);
            rows.entries(j as u32, |i, value| {
                (zeros, stored) = (zeros - weights[i], stored + 1);
                self.add(j, weights[i], value);
            });
            if stored < rows.len() {
                self.add(j, zeros, 0.0);
            }
        }
    }
}

/// Adds the sums of some rows that weigh `total`, moved to the origins of those so far.
fn add_sums(all: [&mut [f64]; 4], part: [&[f64]; 4], total: f64) {
    vectorized!(move || {
        let p = all[0].len();
        let [origin, missing, first, second] = all.map(|sums| &mut sums[..p]);
        let [origins, absent, ones, squares] = part.map(|sums| &sums[..p]);
        for j in 0..p {
            let (mine, theirs) = (origin[j], origins[j]);
            origin[j] = if mine.is_nan() { theirs } else { mine };
            let step = if (theirs - mine).is_nan() { 0.0 } else { theirs - mine };
            let moved = step * (total - absent[j]);
            second[j] += squares[j] + step * (2.0 * ones[j] + moved);
            first[j] += ones[j] + moved;
            missing[j] += absent[j];
        }
    });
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
    pub fn of_sums(sums: &Sums, medians: Option<&[f64]>) -> Result<Self> {
        let [mean, sd, fill] = [(); 3].map(|()| Vec::with_capacity(sums.origin.len()));
        let (mut scaling, share) = (Self { mean, sd, fill }, 1.0 / sums.total);
        for (j, &origin) in sums.origin.iter().enumerate() {
            if origin.is_nan() {
                scaling.push(0.0, 0.0, 0.0)?;
                continue;
            }
            let absent = sums.missing[j];
            let (shift, missing) = (sums.first[j] / (sums.total - absent), absent * share);
            let fill = medians.map_or(origin + shift, |medians| medians[j]);
            let gap = if missing > 0.0 { (fill - origin) - shift } else { 0.0 };
            let within = (sums.second[j] - sums.first[j] * shift) * share;
            scaling.push(
                origin + (shift + missing * gap),
                within + missing * (1.0 - missing) * gap * gap,
                fill,
            )?;
        }
        Ok(scaling)
    }
}
