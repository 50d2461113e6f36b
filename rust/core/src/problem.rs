//! The data and the settings that many fits share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::error::require;
use crate::family::Sample;
use crate::training::{Spectrum, Summary};
use crate::{Convention, Family, Matrix, Metric, Result};

/// The most columns of sparse data for which a Gram matrix is quicker than the rows.
const SPARSE_GRAM: usize = 1200;

/// How missing values are filled, from each training set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Impute {
    /// The weighted mean.
    Mean,
    /// The weighted median.
    Median,
}

/// What screening ranks columns by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScreenBy {
    /// The score test at the null model.
    Association,
    /// The variance.
    Variance,
}

/// Weights on the classes, which multiply the rows' own.
#[derive(Debug, Clone, PartialEq)]
pub enum ClassWeight {
    /// Gives every class of a training set the same total weight.
    Balanced,
    /// One weight for each class.
    Given(Vec<f64>),
}

/// How models are fitted and scored. Vectors have one value per column, or are empty.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The distribution of the response.
    pub family: Family,
    /// The meaning of λ.
    pub convention: Convention,
    /// Whether the penalty applies to standardized columns.
    pub standardize: bool,
    /// Whether there is an intercept. Cox models ignore it.
    pub intercept: bool,
    /// Required if X has NaNs.
    pub impute: Option<Impute>,
    /// The columns that have NaNs. Medians of the others are found only to describe a model.
    pub incomplete: Vec<bool>,
    /// The columns that mark a level of a category. A rare one is scaled like a level with 5% of
    /// the rows. In held-out rows NaN stands for an unseen level, and gets the training mean.
    pub indicators: Vec<bool>,
    /// The ranking behind [`Request::screen`](crate::Request::screen).
    pub screen_by: ScreenBy,
    /// 0 leaves a column unpenalised, and infinity leaves it out.
    pub penalty_factor: Vec<f64>,
    /// Bounds on the coefficients, in the data's units. They include 0.
    pub bounds: Vec<(f64, f64)>,
    /// Weights on the classes.
    pub class_weight: Option<ClassWeight>,
    /// Shares of the penalised fit in blends with its unpenalised refit. Empty for no refit.
    pub blends: Vec<f64>,
    /// What held-out rows are scored by.
    pub metrics: Vec<Metric>,
    /// The most solver rounds at one λ.
    pub max_iter: usize,
    /// Whether a wide ridge path may be returned on a [basis](crate::Coefficients::basis).
    pub compact: bool,
}

impl Settings {
    /// Standardized columns, an intercept and glmnet's convention, scored by deviance.
    #[must_use]
    pub fn new(family: Family) -> Self {
        Self {
            family,
            convention: Convention::Glmnet,
            standardize: true,
            intercept: true,
            impute: None,
            incomplete: Vec::new(),
            indicators: Vec::new(),
            screen_by: ScreenBy::Association,
            penalty_factor: Vec::new(),
            bounds: Vec::new(),
            class_weight: None,
            blends: Vec::new(),
            metrics: vec![Metric::Deviance],
            max_iter: 10_000,
            compact: false,
        }
    }

    pub(crate) fn centres(&self) -> bool {
        self.intercept || self.family.is_cox()
    }

    pub(crate) fn is_indicator(&self, column: usize) -> bool {
        self.indicators.get(column) == Some(&true)
    }

    pub(crate) fn may_be_missing(&self, column: usize) -> bool {
        self.incomplete.get(column).copied().unwrap_or(self.impute.is_some())
    }

    pub(crate) fn factor(&self, column: u32) -> f64 {
        self.penalty_factor.get(column as usize).copied().unwrap_or(1.0)
    }
}

/// What is known about each row beside its predictors. Values must be finite.
#[derive(Debug, Clone, Copy)]
pub struct Outcomes<'a> {
    /// The responses of all rows, for each target in turn. Classes and Cox have one target.
    pub y: &'a [f64],
    /// Weights that are not negative. A row that weighs 0 is as good as absent.
    pub weights: Option<&'a [f64]>,
    /// The offsets of all rows, for each output in turn.
    pub offset: Option<&'a [f64]>,
}

impl Outcomes<'_> {
    pub(crate) fn weights_of(&self, rows: &[u32]) -> Vec<f64> {
        let pick = |weights: &[f64]| rows.iter().map(|&row| weights[row as usize]).collect();
        self.weights.map_or_else(|| vec![1.0; rows.len()], pick)
    }

    /// Gathers `rows`, out of `n`, for one target.
    #[must_use]
    pub fn sample(&self, family: Family, n: usize, target: usize, rows: &[u32]) -> Sample {
        let gather = |values: &[f64]| -> Vec<f64> {
            let mut picked = Vec::with_capacity(values.len() / n * rows.len());
            values
                .chunks(n)
                .for_each(|part| picked.extend(rows.iter().map(|&row| part[row as usize])));
            picked
        };
        Sample {
            y: gather(&self.y[target * n..][..n]),
            event: if family.is_cox() { gather(&self.y[n..]) } else { Vec::new() },
            weight: self.weights_of(rows),
            offset: self.offset.map(gather).unwrap_or_default(),
        }
    }
}

/// Data whose rows are divided into *cells*. Every training and test set is a union of cells.
pub struct Problem<'a> {
    pub(crate) x: Matrix<'a>,
    pub(crate) outcomes: Outcomes<'a>,
    pub(crate) settings: Settings,
    labels: &'a [u32],
    /// The number of rows in each cell.
    sizes: Vec<usize>,
    /// What is known of each cell, from its own rows, once a training set has been merged from it.
    pub(crate) summaries: Vec<Summary>,
    /// For wide ridge, the rotation of each training set whose coefficients were asked for, by its
    /// cells and its columns. The refit that follows needs it again.
    pub(crate) spectra: Mutex<HashMap<[Vec<u32>; 2], Arc<Spectrum>>>,
}

impl<'a> Problem<'a> {
    /// `labels` gives the cell of each row, counting from 0.
    ///
    /// # Errors
    /// If the lengths of the arrays disagree, or a class code is out of range.
    pub fn new(
        x: Matrix<'a>,
        outcomes: Outcomes<'a>,
        labels: &'a [u32],
        settings: Settings,
    ) -> Result<Self> {
        let (n, p, family) = (x.rows(), x.columns(), settings.family);
        require(n > 0 && labels.len() == n, "there must be rows, each with a cell label")?;
        let single = family.is_cox() || family.classes().is_some();
        let (len, width) = (outcomes.y.len(), n * family.response_width());
        require(
            len >= width && len % width == 0 && (len == width || !single),
            "y has the wrong length",
        )?;
        require(
            outcomes.weights.is_none_or(|weights| weights.len() == n),
            "weights has the wrong length",
        )?;
        let offsets = n * family.outputs();
        require(
            outcomes.offset.is_none_or(|offset| offset.len() == offsets),
            "offset has the wrong length",
        )?;
        let per_column = [
            settings.penalty_factor.len(),
            settings.bounds.len(),
            settings.incomplete.len(),
            settings.indicators.len(),
        ];
        require(
            per_column.iter().all(|&len| len == 0 || len == p),
            "a setting must have a value per column",
        )?;
        if let Some(classes) = family.classes() {
            let is_code = |y: &f64| (0.0..classes as f64).contains(y) && y.fract() == 0.0;
            require(outcomes.y.iter().all(is_code), "y must hold class codes")?;
        }
        let mut sizes = vec![0; labels.iter().max().map_or(0, |&last| last as usize + 1)];
        labels.iter().for_each(|&cell| sizes[cell as usize] += 1);
        let summaries = sizes.iter().map(|_| Summary::default()).collect();
        Ok(Self { x, outcomes, settings, labels, sizes, summaries, spectra: Mutex::default() })
    }

    pub(crate) fn targets(&self) -> usize {
        self.outcomes.y.len() / (self.x.rows() * self.settings.family.response_width())
    }

    /// Every cell but those `left_out`.
    #[must_use]
    pub fn cells_except(&self, left_out: &[u32]) -> Vec<u32> {
        let mut kept = vec![true; self.sizes.len()];
        for &cell in left_out {
            kept.get_mut(cell as usize).into_iter().for_each(|kept| *kept = false);
        }
        (0..kept.len() as u32).filter(|&cell| kept[cell as usize]).collect()
    }

    /// The number of rows in `cells`, whatever they weigh.
    pub(crate) fn size(&self, cells: &[u32]) -> usize {
        cells.iter().filter_map(|&cell| self.sizes.get(cell as usize)).sum()
    }

    /// The rows of `cells` that weigh anything, in order.
    pub(crate) fn rows_of(&self, cells: &[u32]) -> Vec<u32> {
        let mut chosen = vec![0u8; self.sizes.len()];
        cells
            .iter()
            .filter(|&&cell| (cell as usize) < self.sizes.len())
            .for_each(|&cell| chosen[cell as usize] = 1);
        // Without a branch, which shuffled folds would make unpredictable.
        let (mut rows, mut count) = (vec![0; self.size(cells) + 1], 0);
        for (row, &cell) in self.labels.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(chosen[cell as usize]);
        }
        rows.truncate(count);
        if let Some(weights) = self.outcomes.weights {
            rows.retain(|&row| weights[row as usize] > 0.0);
        }
        rows
    }

    pub(crate) fn sample(&self, target: usize, rows: &[u32]) -> Sample {
        self.outcomes.sample(self.settings.family, self.x.rows(), target, rows)
    }

    /// Whether the training set `cells` is fitted from its cross-products. Like every choice of
    /// method, this depends on shapes and settings alone.
    pub(crate) fn is_tall(&self, cells: &[u32]) -> bool {
        let p = self.x.columns();
        let suits = !self.x.is_sparse() || (p <= SPARSE_GRAM && self.settings.impute.is_none());
        self.settings.family == Family::Gaussian && p <= self.size(cells) && suits
    }

    /// Whether what it needs to know is merged from the summaries of its cells, which are kept.
    pub(crate) fn merges(&self, cells: &[u32]) -> bool {
        // How much of sparse X is stored depends on the values of held-out rows, so it has no say.
        let dense = if self.x.is_sparse() { 0 } else { self.x.stored() / 4 };
        let affordable = self.summary_size(cells) <= dense.max(16 << 20);
        let plain =
            (!self.x.is_sparse() || self.is_tall(cells)) && self.settings.class_weight.is_none();
        plain && affordable && 8 * cells.len() <= self.size(cells)
    }

    /// The number of values in the summaries that the training set `cells` would be merged from.
    pub(crate) fn summary_size(&self, cells: &[u32]) -> usize {
        let p = self.x.columns();
        self.sizes.len() * p * if self.is_tall(cells) { p } else { 4 }
    }
}
