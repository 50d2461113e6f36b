//! A training set, and everything that is learned from it before the penalty comes in.

mod penalty;
mod tall;

use std::cell::OnceCell;
use std::sync::Arc;

use tall::Tall;

use crate::data::{ColumnCache, Columns, Kind, Rows};
use crate::design::Rounded;
use crate::error::require;
use crate::family::{Cox, Sample, class_shares};
use crate::kernels::sum;
use crate::problem::Problem;
use crate::settings::{ClassWeight, Convention, Impute, Settings};
use crate::summary::{Scaling, Summary, Sums, medians};
use crate::{Control, DECADE, Factors, Result};

const EMPTY: &str =
    "a training set has no row with a positive weight; change sample_weight or the folds";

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
    pub columns: Arc<Columns>,
    tall: Option<Tall>,
}

impl<'a> TrainingSet<'a> {
    /// With `describe`, every column gets its fill, even one that X has complete. Otherwise a
    /// `known` scaling is taken as it is.
    pub fn new(
        problem: &'a Problem<'a>,
        cells: &'a [u32],
        describe: bool,
        known: Option<Arc<Scaling>>,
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
            columns: Arc::default(),
            tall: None,
        };
        let (known, mut scaling) = (known.filter(|_| !describe), Scaling::default());
        let wanted = |j: usize| {
            !matches!(problem.x.kind(j), Kind::Level(_)) && (describe || settings.may_be_missing(j))
        };
        let medians = (settings.impute == Some(Impute::Median) && known.is_none()).then(|| {
            let cells: Option<Vec<_>> =
                set.summaries().map(|s| s.middles.get()?.as_deref()).collect();
            let cells = cells.filter(|_| problem.merges(set.cells)).unwrap_or_default();
            medians(set.rows(), &set.weights(), &cells, wanted)
        });
        let mut moments = None;
        if problem.is_tall(cells) {
            let (all, fill) = set.moments(medians, control)?;
            for (j, fill) in fill.into_iter().enumerate() {
                let variance = all.scatter[(j, j)] / all.weight;
                scaling.push(all.origin[j] + all.means[j], variance, fill)?;
            }
            (set.total_weight, set.count, moments) = (all.weight, all.count, Some(all));
        } else {
            let weights = set.weights();
            require(!weights.is_empty(), EMPTY)?;
            (set.total_weight, set.count) = (sum(&weights), weights.len());
            if known.is_none() {
                let sums = if problem.merges(cells) {
                    let parts = set.summaries().filter_map(|summary| summary.sums.get());
                    Sums::merge(parts.collect(), problem.x.columns())
                } else {
                    Sums::of_rows(set.rows(), &weights)
                };
                scaling = Scaling::of_sums(&sums, medians.as_deref())?;
            }
        }
        let by_sample_sd = settings.convention == Convention::Textbook && settings.standardize;
        require(
            !by_sample_sd || set.total_weight > 1.0 || set.count == 1,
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
        set.columns = Arc::new(set.usable_columns());
        set.tall = moments.map(|moments| Tall::new(&set.columns, &set.scaling.mean, moments));
        Ok(set)
    }

    pub fn settings(&self) -> &'a Settings {
        &self.problem.settings
    }

    /// Its scaling, if that took a pass over the rows to find.
    pub fn dear_scaling(&self) -> Option<Arc<Scaling>> {
        self.tall.is_none().then(|| self.scaling.clone())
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
        // Each cell's products are scaled for each class, which small cells do not repay.
        let enough = || self.count >= 8 * self.classes().unwrap_or(0) * self.cells.len();
        let copies = || self.summaries().map(|summary| summary.rounded.get().cloned()).collect();
        let shared = self.problem.shares_rounded(self.cells) && enough();
        shared.then(copies).flatten().unwrap_or_default()
    }

    fn summaries(&self) -> impl Iterator<Item = &'a Summary> {
        self.cells.iter().filter_map(|&cell| self.problem.summaries.get(cell as usize))
    }

    /// How many classes its rows have, if the family has classes.
    fn classes(&self) -> Option<usize> {
        self.settings()
            .family
            .classes()
            .map(|classes| self.sample(0).classes_present(classes).len())
    }

    /// The lattice points in each leg of an L1 path on `width` columns, if it is worth solving in
    /// short legs. Each leg is a chance to stop, and costs a new start.
    pub fn stride(&self, width: usize, outputs: usize) -> Option<i32> {
        // Few rows or columns, or many rows for each column, leave no dear, overfitted tail to save.
        let stops = self.settings().short_legs && (64..=8 * width).contains(&self.count);
        if width < 30 || !(stops || self.settings().limited) {
            return None;
        } else if self.tall.is_some() {
            // A start merges the cross-products again, or makes them, and each λ then costs little.
            return Some(if self.problem.merges(self.cells) { DECADE } else { 2 * DECADE });
        } else if self.count * width * outputs < 1_000_000 {
            // The fixed cost of a start outweighs the rest.
            return Some(10);
        }
        // Legs lengthen if a start must copy the columns, and shorten if the tail, whose cost goes with
        // the square of the rows, outweighs a pass over them. Set on default grids for dense, imputed,
        // sparse and packed data, from 200 × 50,000 to 1,500 × 5,000.
        let (x, shared) = (&self.problem.x, self.problem.shares_rounded(self.cells));
        let in_place = shared || x.is_sparse() || 2 * x.packed() > x.columns();
        let copies = !in_place || 2 * width < x.columns();
        let dear_tail = self.count.pow(2) >= 8 * width;
        Some(10 + 5 * i32::from(copies) - 5 * i32::from(dear_tail))
    }

    /// Whether the first leg of an L1 path takes in the two decades that most runs go on to. On
    /// little data they cost less than a new start, and with so many rows that a full fit loses
    /// under 1% to noise, tuning seldom ends before them. `variance` is that of the null residuals.
    pub fn goes_deep(&self, variance: f64) -> bool {
        let (width, family) = (self.problem.x.columns(), self.settings().family);
        if family.is_least_squares() {
            let little = width < 30 && self.count <= 2000;
            return self.tall.is_some() && (little || self.count >= 100 * width);
        }
        // Where a class or an event is rare, a row tells less than one of two even classes.
        self.count as f64 * (4.0 * variance).min(1.0) >= (100 * width * family.outputs()) as f64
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
            let counts = |(class, _): (usize, f64)| self.class_weights[class] > 0.0;
            rows.retain(|&row| class_shares(y[row as usize]).into_iter().any(counts));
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

    /// The root of each row's share of the weight.
    pub fn roots(&self) -> Vec<f64> {
        self.weights().iter().map(|weight| (weight / self.total_weight).sqrt()).collect()
    }

    fn center(&self, j: usize) -> f64 {
        if self.settings().centres() { self.scaling.mean[j] } else { 0.0 }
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

    pub fn describe(&self, factors: Option<&Factors>) -> Description {
        let Scaling { sd, fill, .. } = &*self.scaling;
        let scale = |j: usize| if sd[j] > 0.0 { sd[j] / self.unit(j, factors) } else { 1.0 };
        Description {
            center: (0..sd.len()).map(|j| self.center(j)).collect(),
            scale: (0..sd.len()).map(scale).collect(),
            fill: if self.settings().impute.is_some() { fill.clone() } else { Vec::new() },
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
