//! What is asked of one training set, and what comes back.

use std::ops::Range;
use std::sync::Arc;

use crate::coefficients::Coefficients;
use crate::fit::Decomposition;
use crate::path::{Lattice, Position, Setup};
use crate::spectrum::Spectrum;
use crate::summary::Scaling;
use crate::training::Description;

/// The values of λ that a path visits.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Lambdas {
    /// These values, which descend. Infinity alone gives the model with no penalised column.
    Given(Vec<f64>),
    /// These values, as one leg of a given grid. The next leg can go on from its [end](Fit::end).
    GivenLeg(Vec<f64>),
    /// These [legs](Lattice::leg) of the training set's own stretch of the lattice.
    Legs(Range<i32>),
}

impl Lambdas {
    /// The values, or none for legs of the lattice.
    pub(crate) fn given(&self) -> &[f64] {
        match self {
            Self::Given(lambdas) | Self::GivenLeg(lambdas) => lambdas,
            Self::Legs(_) => &[],
        }
    }
}

/// The only columns that a path may use, and their penalty factors.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Factors {
    /// Ascending. Those that the [settings](crate::Settings::penalty_factor) leave out stay out.
    pub columns: Vec<u32>,
    /// Finite, and 0 for an unpenalised column.
    pub values: Vec<f64>,
}

impl Factors {
    pub(crate) fn of(&self, column: u32) -> f64 {
        self.columns.binary_search(&column).map_or(f64::INFINITY, |at| self.values[at])
    }

    /// Whether it has enough of `width` columns to repay a scan of them all.
    pub(crate) fn has_most_of(&self, width: usize) -> bool {
        2 * self.columns.len() > width
    }
}

/// One path to fit.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Request {
    /// Which of the problem's responses.
    pub target: usize,
    /// 1 is the lasso and 0 is ridge.
    pub l1_ratio: f64,
    /// How many penalised columns to keep, if not all.
    pub screen: Option<usize>,
    /// In place of the [settings'](crate::Settings::penalty_factor). What the problem keeps of its cells stays shared.
    pub factors: Option<Arc<Factors>>,
    /// The values of λ.
    pub lambdas: Lambdas,
    /// The path ends at the first λ that uses more penalised columns than this.
    pub most_columns: Option<usize>,
    /// Where to begin, if not from the null model.
    pub start: Option<WarmStart>,
    /// The accuracy, relative to the penalty.
    pub tol: f64,
}

/// Work already done on the same training set, target and columns, that a request begins from.
///
/// It is serialisable, as is a request, so that a path can go on in another process.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct WarmStart {
    pub(crate) setup: Option<Arc<Setup>>,
    /// Where the screened columns are among the usable ones.
    pub(crate) screened: Option<Vec<usize>>,
    /// The columns' centres, scales and fills, if they took a pass over the rows to find.
    pub(crate) scaling: Option<Arc<Scaling>>,
    /// Where the last leg ended.
    pub(crate) position: Option<Arc<Position>>,
    /// A model near the first of some given λ.
    pub(crate) model: Option<Coefficients>,
    /// For wide ridge, the rotation, and the test sets whose rows it covers.
    pub(crate) rotation: Option<(Arc<Spectrum>, Vec<Vec<u32>>)>,
    /// For Gaussian ridge, whether the path was found in closed form, and its decomposition if kept.
    pub(crate) decomposed: bool,
    #[serde(skip)]
    pub(crate) decomposition: Option<Arc<Decomposition>>,
    pub(crate) only_closed: bool,
}

impl WarmStart {
    /// The work that serves Gaussian ridge for any target on the same rows. A request from it gets
    /// only the legs that have an accurate closed form, and its end keeps that work whatever its size.
    #[must_use]
    pub fn for_closed_forms(self) -> Self {
        let (scaling, decomposition) =
            (self.scaling, self.decomposition.filter(|kept| kept.is_whole()));
        Self { scaling, decomposition, decomposed: true, only_closed: true, ..Self::default() }
    }

    /// The same work, but beginning from `model`, or from the null model.
    #[must_use]
    pub fn at(self, model: Option<Coefficients>) -> Self {
        Self { model, position: None, ..self }
    }
}

impl std::fmt::Debug for WarmStart {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("WarmStart").field("model", &self.model).finish_non_exhaustive()
    }
}

/// How much of a fit to return beside its scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Nothing more.
    Scores,
    /// The coefficients.
    Coefficients,
    /// The coefficients and a [`Description`].
    Description,
}

/// Paths to fit on one training set, which is prepared once for all of them.
#[derive(Debug, Clone)]
pub struct Task {
    /// The cells to train on.
    pub train: Vec<u32>,
    /// The cells of each test set.
    pub tests: Vec<Vec<u32>>,
    /// The paths. Those with the same factors, target and screen should be adjacent.
    pub requests: Vec<Request>,
    /// What to return.
    pub detail: Detail,
}

impl Task {
    /// Whether a later task is likely to begin from this one's work.
    pub(crate) fn is_refitted(&self) -> bool {
        self.detail > Detail::Scores && self.requests.iter().any(|request| request.length() > 1)
    }
}

impl Request {
    /// A path for the first target on all columns, from the null model, to an accuracy of 1e-3.
    #[must_use]
    pub fn new(l1_ratio: f64, lambdas: Lambdas) -> Self {
        Self {
            target: 0,
            l1_ratio,
            screen: None,
            factors: None,
            lambdas,
            most_columns: None,
            start: None,
            tol: 1e-3,
        }
    }

    pub(crate) fn may_continue(&self) -> bool {
        !matches!(self.lambdas, Lambdas::Given(_))
    }

    /// Whether it is from [`WarmStart::for_closed_forms`].
    pub(crate) fn is_only_closed(&self) -> bool {
        self.start.as_ref().is_some_and(|start| start.only_closed)
    }

    /// About how many values of λ are solved.
    pub(crate) fn length(&self) -> usize {
        match &self.lambdas {
            Lambdas::Given(lambdas) | Lambdas::GivenLeg(lambdas) => lambdas.len(),
            Lambdas::Legs(legs) => 25 * legs.len() + if legs.contains(&0) { 75 } else { 0 },
        }
    }
}

/// The fits at consecutive values of λ.
#[derive(Debug, Clone, Default)]
pub struct Leg {
    /// The lattice index of the first λ, or 0 for given values.
    pub first: i32,
    /// Held-out scores, indexed by test set, metric, `relax` and λ, with λ fastest.
    pub scores: Vec<f64>,
    /// The worst violation at each λ. The accuracy asked for was met where it is at most `tol`.
    pub violation: Vec<f64>,
    /// The penalised columns in use at each λ.
    pub selected: Vec<u32>,
    /// With `relax`, the columns of X that had no finite optimum in the refit at each λ.
    pub separated: Vec<Vec<u32>>,
    /// The solver rounds at each λ.
    pub iterations: Vec<usize>,
    /// A model for each λ, followed by their unpenalised refits if there is `relax`.
    pub coefficients: Option<Coefficients>,
}

/// The answer to a [`Request`].
#[derive(Debug, Clone, Default)]
pub struct Fit {
    /// The training set's own stretch. If legs were asked for and this is `None`, no column can
    /// enter: there is one leg of one model, which holds at every λ.
    pub lattice: Option<Lattice>,
    /// One leg for given values, or those asked for.
    pub legs: Vec<Leg>,
    /// What the next legs go on from. For other values of λ, move it with [`WarmStart::at`].
    pub end: WarmStart,
    /// The columns that screening kept, if asked to describe.
    pub screened: Option<Vec<u32>>,
    /// The columns that have no finite optimum without a penalty. Unpenalised ones were given a
    /// weak ridge, except at λ = 0.
    pub separated: Vec<u32>,
}

/// The answer to a [`Task`].
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// One for each request.
    pub fits: Vec<Fit>,
    /// The weight of each test set, class weights included.
    pub test_weights: Vec<f64>,
    /// The weight of each class in this training set, if classes are weighted.
    pub class_weights: Vec<f64>,
    /// Present for [`Detail::Description`].
    pub description: Option<Description>,
    /// The time that the task took.
    pub seconds: f64,
}
