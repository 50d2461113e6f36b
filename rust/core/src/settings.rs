//! How models are fitted and scored.

use crate::family::Family;
use crate::score::Metric;

/// The map from λ to the penalty: see `docs/objective.md`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Convention {
    /// Mean loss, with the L2 term divided by the Gaussian response's standard deviation.
    Glmnet,
    /// Mean loss, as scikit-learn's `ElasticNet`.
    Sklearn,
    /// Summed deviance, on columns scaled by their sample standard deviation.
    Textbook,
}

/// A way to minimise the objective. All meet the same accuracy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Coordinate descent. Least squares from cross-products, and wide ridge, never use it.
    Descent,
    /// Active-set Newton steps.
    Newton,
    /// Newton steps for a block of λ together, with all columns in the working set.
    Blocks,
    /// Coordinate descent at several λ abreast, for one output on sparse columns.
    Abreast,
}

/// How missing values are filled, from each training set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impute {
    /// The weighted mean.
    Mean,
    /// The weighted median.
    Median,
}

/// What screening ranks columns by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// The ranking behind [`Request::screen`](crate::Request::screen).
    pub screen_by: ScreenBy,
    /// 0 leaves a column unpenalised, and infinity leaves it out.
    pub penalty_factor: Vec<f64>,
    /// A number below the width of X for each column. Columns with the same number are penalised
    /// by their norm, times the root of their count, and must have the same factor or infinity.
    pub groups: Vec<u32>,
    /// Whether the coefficients of a column, or of a group, are penalised by their norm over all
    /// the outputs.
    pub joint: bool,
    /// Bounds on the coefficients, in the data's units. They include 0.
    pub bounds: Vec<(f64, f64)>,
    /// Weights on the classes.
    pub class_weight: Option<ClassWeight>,
    /// Each γ to score: γ × the penalised fit + (1 - γ) × its unpenalised refit. Empty for no refit.
    pub relax: Vec<f64>,
    /// What held-out rows are scored by.
    pub metrics: Vec<Metric>,
    /// The most solver rounds at one λ.
    pub max_iter: usize,
    /// Whether a wide ridge path may be returned on a [basis](crate::Coefficients::basis).
    pub compact: bool,
    /// Whether the lattice is cut into short [legs](crate::Lattice::leg) where stopping early would pay.
    pub short_legs: bool,
    /// Whether Gaussian ridge is decomposed even where that is slower for one target. Among many
    /// targets, each then has the same bits whether it is solved in a block or alone.
    pub always_decompose: bool,
    /// Whether paths will end at a number of columns, so that short legs pay on any shape.
    pub limited: bool,
    /// The solver to use wherever it can be, in place of whichever is expected to be quicker.
    pub method: Option<Method>,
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
            screen_by: ScreenBy::Association,
            penalty_factor: Vec::new(),
            groups: Vec::new(),
            joint: false,
            bounds: Vec::new(),
            class_weight: None,
            relax: Vec::new(),
            metrics: vec![Metric::Deviance],
            max_iter: 10_000,
            compact: false,
            short_legs: false,
            always_decompose: false,
            limited: false,
            method: None,
        }
    }

    pub(crate) fn centres(&self) -> bool {
        self.intercept || self.family.is_cox()
    }

    pub(crate) fn may_be_missing(&self, column: usize) -> bool {
        self.incomplete.get(column).copied().unwrap_or(self.impute.is_some())
    }

    pub(crate) fn factor(&self, column: u32) -> f64 {
        self.penalty_factor.get(column as usize).copied().unwrap_or(1.0)
    }
}
