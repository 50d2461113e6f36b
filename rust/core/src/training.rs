//! A training set, and everything that is learned from it before the penalty comes in.

use std::cell::OnceCell;
use std::sync::Arc;

use crate::data::{ColumnCache, Columns, Kind, Rows};
use crate::design::Rounded;
use crate::error::require;
use crate::family::{Cox, Sample, Start, class_shares};
use crate::kernels::{padded, sum};
use crate::linalg::is_constant;
use crate::objective::{Gram, LeastSquares};
use crate::penalty::{ColumnPenalty, Penalty};
use crate::problem::Problem;
use crate::settings::{ClassWeight, Convention, Impute, Settings};
use crate::summary::{Moments, Scaling, Sums, medians};
use crate::{Control, Factors, Result};

/// A level with under this share of the rows is scaled like one with this share. Scaled by its own
/// small deviation it would be nearly unpenalised, and would fit noise.
const RARE: f64 = 0.05;

/// What a training set says about each column of X.
#[derive(Debug, Clone, Default)]
pub struct Description {
    /// What is subtracted from the column.
    pub center: Vec<f64>,
    /// What it is then divided by, to give the column that the penalty applies to.
    pub scale: Vec<f64>,
    /// What replaces a missing value. Empty without imputation.
    pub fill: Vec<f64>,
}

pub struct TrainingSet<'a> {
    problem: &'a Problem<'a>,
    pub cells: &'a [u32],
    /// Tall Gaussian data seldom needs its rows.
    rows: OnceCell<Rows<'a>>,
    /// The weight of each class, or nothing.
    pub class_weights: Vec<f64>,
    pub total_weight: f64,
    pub count: usize,
    pub scaling: Arc<Scaling>,
    /// The columns that vary and may be used, standardized.
    pub columns: Columns,
    /// For tall Gaussian data, the moments, and the Gram matrix of `columns`.
    tall: Option<(Moments, Gram)>,
}

impl<'a> TrainingSet<'a> {
    /// With `describe`, every column gets its fill, even one that X has complete. Otherwise a
    /// `known` scaling is taken as it is.
    pub fn new(
        problem: &'a Problem<'a>,
        cells: &'a [u32],
        (describe, known): (bool, Option<Arc<Scaling>>),
        control: &Control,
    ) -> Result<Self> {
        let settings = &problem.settings;
        let mut set = Self {
            problem,
            cells,
            rows: OnceCell::new(),
            class_weights: class_weights(problem, cells),
            total_weight: 0.0,
            count: 0,
            scaling: Arc::default(),
            columns: Columns::default(),
            tall: None,
        };
        let (known, mut scaling) = (known.filter(|_| !describe), Scaling::default());
        let wanted = |j: usize| {
            !matches!(problem.x.kind(j), Kind::Level(_)) && (describe || settings.may_be_missing(j))
        };
        let medians = (settings.impute == Some(Impute::Median) && known.is_none())
            .then(|| medians(set.rows(), &set.weights(), wanted));
        let empty =
            "a training set has no row with a positive weight; change sample_weight or the folds";
        let summaries = cells.iter().filter_map(|&cell| problem.summaries.get(cell as usize));
        let mut moments = None;
        if problem.is_tall(cells) {
            let whole = if problem.merges(cells) {
                None
            } else {
                problem.moments_of(std::iter::once(cells), control)?.pop()
            };
            let kept = summaries.filter_map(|summary| summary.moments.get());
            let mut parts: Vec<&Moments> =
                whole.as_ref().map_or_else(|| kept.collect(), |whole| vec![whole]);
            parts.retain(|part| part.count > 0);
            require(!parts.is_empty(), empty)?;
            let fill = medians.unwrap_or_else(|| Moments::observed_means(&parts));
            let all =
                Moments::merge(&parts.iter().map(|part| part.filled(&fill)).collect::<Vec<_>>());
            for (j, &fill) in fill.iter().enumerate() {
                scaling.push(
                    all.origin[j] + all.means[j],
                    all.scatter[(j, j)] / all.weight,
                    fill,
                )?;
            }
            (set.total_weight, set.count, moments) = (all.weight, all.count, Some(all));
        } else {
            let weights = set.weights();
            require(!weights.is_empty(), empty)?;
            (set.total_weight, set.count) = (sum(&weights), weights.len());
            if known.is_none() {
                let sums = if problem.merges(cells) {
                    Sums::merge(summaries.filter_map(|summary| summary.sums.get()).collect())
                } else {
                    Sums::of_rows(set.rows(), &weights)
                };
                scaling = Scaling::of_sums(&sums, medians.as_deref())?;
            }
        }
        require(
            settings.convention != Convention::Textbook
                || !settings.standardize
                || set.total_weight > 1.0
                || set.count == 1,
            "convention=\"textbook\" divides by the sum of the weights minus 1, so each training set's \
             sample_weight must sum to more than 1; scale the weights up",
        )?;
        set.scaling = known.unwrap_or_else(|| {
            for (span, _) in problem.x.layout().filter(|(_, kind)| matches!(kind, Kind::Level(_))) {
                // An unseen level then gets the average effect.
                scaling.fill[span.clone()].copy_from_slice(&scaling.mean[span]);
            }
            Arc::new(scaling)
        });
        set.columns = set.usable_columns();
        set.tall = moments.map(|mut moments| {
            let gram = set.gram(&moments);
            moments.scatter = faer::Mat::new();
            (moments, gram)
        });
        Ok(set)
    }

    pub fn settings(&self) -> &'a Settings {
        &self.problem.settings
    }

    pub fn bytes_of_scaling(&self) -> usize {
        3 * size_of_val(&self.scaling.mean[..])
    }

    /// Columns that other training sets have read, unless there is only this one.
    pub fn column_cache(&self) -> Option<&ColumnCache<'a>> {
        (self.problem.summaries.len() > 1).then_some(&self.problem.cache)
    }

    /// The rounded copies of its cells, if they are shared and made.
    pub fn rounded_copies(&self) -> Vec<Arc<Rounded>> {
        let copy = |&cell: &u32| self.problem.summaries.get(cell as usize)?.rounded.get().cloned();
        // Each cell's products are scaled for each class, which small cells do not repay.
        let classes = self.settings().family.classes();
        let present = classes.map_or(0, |classes| self.sample(0).classes_present(classes).len());
        let shared =
            self.problem.shares_rounded(self.cells) && self.count >= 8 * present * self.cells.len();
        let copies = shared.then(|| self.cells.iter().map(copy).collect());
        copies.flatten().unwrap_or_default()
    }

    /// The lattice points in each leg of an L1 path on `width` columns, if it is worth solving in
    /// short legs. Each leg is a chance to stop, and costs a new start.
    pub fn stride(&self, width: usize, outputs: usize) -> Option<i32> {
        // Few rows or columns, or many rows for each column, leave no dear, overfitted tail to save.
        let stops = self.settings().short_legs && (64..=8 * width).contains(&self.count);
        if width < 30 || !(stops || self.settings().limited) {
            return None;
        }
        let (problem, size) = (self.problem, self.count * width * outputs);
        let restarts_cheaply =
            problem.shares_rounded(self.cells) && 2 * width >= problem.x.columns();
        Some(match () {
            () if self.tall.is_some() => 25,
            // A start costs a pass over the columns, and the tail goes with the square of the rows.
            // On 400 × 4,000 calls, legs of 5 save a quarter of the time.
            () if size >= 1_000_000 && self.count.pow(2) >= 30 * width && restarts_cheaply => 5,
            () if size < 5_000_000 || width < problem.x.columns() / 2 => 10,
            () if 2 * problem.x.packed() > problem.x.columns() => 5,
            // Each start makes a rounded copy of its own.
            () if !problem.x.is_sparse() && !problem.shares_rounded(self.cells) => 15,
            () => 5,
        })
    }

    pub fn has_offset(&self) -> bool {
        self.problem.outcomes.offset.is_some()
    }

    pub fn rows(&self) -> &Rows<'a> {
        self.rows.get_or_init(|| Rows::new(&self.problem.x, self.ordered(self.cells)))
    }

    /// The rows of `cells` that weigh anything, in the order that the family needs.
    pub fn ordered(&self, cells: &[u32]) -> Vec<u32> {
        let (mut rows, y) = (self.problem.rows_of(cells), self.problem.outcomes.y);
        if self.settings().family.is_cox() {
            self.problem.outcomes.sort_by_risk(self.problem.x.rows(), &mut rows);
        } else if !self.class_weights.is_empty() {
            rows.retain(|&row| {
                class_shares(y[row as usize])
                    .iter()
                    .any(|&(class, _)| self.class_weights[class] > 0.0)
            });
        }
        rows
    }

    /// A target on `rows`, under this set's class weights.
    pub fn weighted(&self, target: usize, rows: &[u32]) -> Sample {
        let mut sample = self.problem.sample(target, rows);
        if !self.class_weights.is_empty() {
            sample.weigh_classes(&self.class_weights);
        }
        sample
    }

    pub fn sample(&self, target: usize) -> Sample {
        self.weighted(target, self.rows().list())
    }

    pub fn weights(&self) -> Vec<f64> {
        self.sample(0).weight
    }

    fn is_level(&self, j: usize) -> bool {
        matches!(self.problem.x.kind(j), Kind::Level(_))
    }

    fn center(&self, j: usize) -> f64 {
        if self.settings().centres() { self.scaling.mean[j] } else { 0.0 }
    }

    fn factor(&self, column: u32, factors: Option<&Factors>) -> f64 {
        factors.map_or_else(|| self.settings().factor(column), |factors| factors.of(column))
    }

    /// A column's standard deviation on the scale that the penalty applies to.
    fn unit(&self, j: usize, factors: Option<&Factors>) -> f64 {
        let (settings, sd) = (self.settings(), self.scaling.sd[j]);
        if !settings.standardize {
            return sd;
        }
        let floored = self.is_level(j) && self.factor(j as u32, factors) > 0.0;
        let unit = if floored { (sd / (RARE * (1.0 - RARE)).sqrt()).min(1.0) } else { 1.0 };
        match settings.convention {
            Convention::Textbook => unit * (1.0 - 1.0 / self.total_weight).sqrt(),
            _ => unit,
        }
    }

    fn usable_columns(&self) -> Columns {
        let Scaling { sd, fill, .. } = &*self.scaling;
        let mut index: Vec<u32> = (0..sd.len() as u32)
            .filter(|&j| sd[j as usize] > 0.0 && self.settings().factor(j).is_finite())
            .collect();
        if self.settings().family.is_cox()
            && let Some(mut compared) = Cox::comparisons(&self.sample(0))
        {
            index.retain(|&j| compared.varies(self.rows(), j, fill[j as usize]));
        }
        let all = || index.iter().map(|&j| j as usize);
        Columns {
            center: all().map(|j| self.center(j)).collect(),
            factor: all().map(|j| 1.0 / sd[j]).collect(),
            fill: all().map(|j| fill[j]).collect(),
            index,
        }
    }

    /// The penalty on some of the usable columns, under a request's `factors`.
    pub fn penalty(&self, columns: &Columns, factors: Option<&Factors>) -> Penalty {
        let settings = self.settings();
        let of_column = |&column: &u32| {
            let (j, mut penalty) = (column as usize, ColumnPenalty::FREE);
            (penalty.factor, penalty.unit) = (self.factor(column, factors), self.unit(j, factors));
            if let Some((lower, upper)) = settings.bounds.get(j) {
                (penalty.lower, penalty.upper) =
                    (lower * self.scaling.sd[j], upper * self.scaling.sd[j]);
            }
            if !settings.centres() {
                penalty.norm = (self.scaling.mean[j] / self.scaling.sd[j]).hypot(1.0);
            }
            penalty
        };
        let factors = factors.map_or(&settings.penalty_factor, |factors| &factors.values);
        let factors = factors.iter().copied().filter(|factor| factor.is_normal());
        Penalty::new(
            columns.index.iter().map(of_column).collect(),
            factors.reduce(f64::min).unwrap_or(1.0),
        )
    }

    /// The means of the usable columns once standardized: 0 if they are centred.
    fn standardized_means(&self) -> Vec<f64> {
        let columns = &self.columns;
        (0..columns.len())
            .map(|j| columns.read(j, self.scaling.mean[columns.index[j] as usize]))
            .collect()
    }

    fn gram(&self, moments: &Moments) -> Gram {
        let (Columns { index, factor, .. }, means) = (&self.columns, self.standardized_means());
        let (mut gram, stride) = (Gram::zeros(index.len()), padded(index.len()));
        for j in 0..index.len() {
            let (scatter, scale) =
                (moments.scatter.col_as_slice(index[j] as usize), factor[j] / moments.weight);
            for (i, out) in gram.data[j * stride..][..index.len()].iter_mut().enumerate().skip(j) {
                *out = scatter[index[i] as usize] * scale * factor[i] + means[i] * means[j];
            }
        }
        gram.mirror();
        gram
    }

    /// The Gram matrix of the usable columns, if the set is fitted from it.
    pub fn tall_gram(&self) -> Option<&Gram> {
        self.tall.as_ref().map(|(_, gram)| gram)
    }

    /// Least squares for a target, on `gram`: that of the usable columns at `positions`.
    pub fn least_squares<'g>(
        &self,
        target: usize,
        gram: &'g Gram,
        positions: &[usize],
    ) -> (LeastSquares<'g>, Start) {
        let (moments, _) = self.tall.as_ref().expect("only a tall set has a Gram matrix");
        let (response, means) = (&moments.responses[target], self.standardized_means());
        let (intercept, level) =
            if self.settings().intercept { (response.mean, 0.0) } else { (0.0, response.mean) };
        let product = |&j: &usize| {
            response.products[self.columns.index[j] as usize] * self.columns.factor[j]
                / moments.weight
                + means[j] * level
        };
        let square = response.square / moments.weight + level * level;
        let start = Start::single(intercept, is_constant(intercept, square.sqrt()));
        (LeastSquares::new(gram, positions.iter().map(product).collect(), square), start)
    }

    pub fn describe(&self, factors: Option<&Factors>) -> Description {
        let (sd, columns) = (&self.scaling.sd, 0..self.scaling.sd.len());
        Description {
            center: columns.clone().map(|j| self.center(j)).collect(),
            scale: columns
                .map(|j| if sd[j] > 0.0 { sd[j] / self.unit(j, factors) } else { 1.0 })
                .collect(),
            fill: if self.settings().impute.is_some() {
                self.scaling.fill.clone()
            } else {
                Vec::new()
            },
        }
    }
}

/// A class that is absent from the training set gets weight 1 when they are balanced.
fn class_weights(problem: &Problem, cells: &[u32]) -> Vec<f64> {
    match (&problem.settings.class_weight, problem.settings.family.classes()) {
        (Some(ClassWeight::Given(weights)), Some(classes)) => {
            (0..classes).map(|k| weights.get(k).copied().unwrap_or(1.0)).collect()
        }
        (Some(ClassWeight::Balanced), Some(classes)) => {
            let (sample, mut totals) =
                (problem.sample(0, &problem.rows_of(cells)), vec![0.0; classes]);
            for (&y, weight) in sample.y.iter().zip(&sample.weight) {
                for (class, share) in class_shares(y) {
                    totals[class] += share * weight;
                }
            }
            let even = sum(&totals) / totals.iter().filter(|&&total| total > 0.0).count() as f64;
            totals.iter().map(|&total| if total > 0.0 { even / total } else { 1.0 }).collect()
        }
        _ => Vec::new(),
    }
}
