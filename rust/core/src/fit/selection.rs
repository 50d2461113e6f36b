//! Some of a training set's usable columns, ready to be fitted to any target.

mod grouping;

use std::sync::Arc;

use faer::Mat;

use super::Decomposition;
use super::path_fit::PathFit;
use crate::data::Columns;
use crate::design::{self, Design, Lengths};
use crate::family::Start;
use crate::linalg::whitening;
use crate::objective::{Gram, Hessian, Likelihood, Objective};
use crate::path::{association, top_columns};
use crate::penalty::{ColumnPenalty, Penalty};
use crate::spectrum::{Projection, Spectrum};
use crate::training::TrainingSet;
use crate::{Control, Factors, Family, Result, ScreenBy};

pub struct Selection<'a> {
    set: &'a TrainingSet<'a>,
    factors: Option<&'a Factors>,
    pub columns: Columns,
    pub penalty: Penalty,
    pub storage: Storage<'a>,
    pub spectrum: Option<Arc<Spectrum>>,
    pub decomposition: Option<Arc<Decomposition>>,
}

pub struct Storage<'a> {
    /// Where the columns are among the usable ones.
    pub positions: Vec<usize>,
    form: Form<'a>,
}

enum Form<'a> {
    Gram(&'a Gram),
    GramSubset(Gram),
    Design(Box<dyn Design + 'a>),
}

impl<'a> Selection<'a> {
    /// All the usable columns that `factors` allow.
    pub fn all(set: &'a TrainingSet<'a>, factors: Option<&'a Factors>) -> Self {
        let allowed = |factors: &Factors| -> Vec<usize> {
            factors.columns.iter().filter_map(|j| set.columns.index.binary_search(j).ok()).collect()
        };
        let positions = factors.map(allowed).filter(|kept| kept.len() < set.columns.len());
        let scans = factors.is_none_or(|factors| factors.has_most_of(set.scaling.sd.len()));
        Self::new(set, factors, positions, scans)
    }

    /// The usable columns at `positions`, under the same factors.
    pub fn part(&self, positions: Vec<usize>) -> Self {
        Self::new(self.set, self.factors, Some(positions), false)
    }

    /// Where the unpenalised columns and the `count` best others are among the usable ones.
    pub fn top(&self, merit: &[f64], count: usize) -> Vec<usize> {
        let best = top_columns(merit, &self.penalty, count);
        best.into_iter().map(|at| self.storage.positions[at]).collect()
    }

    /// If it `scans`, its columns are checked on the rounded copies of all the columns.
    fn new(
        set: &'a TrainingSet<'a>,
        factors: Option<&'a Factors>,
        positions: Option<Vec<usize>>,
        scans: bool,
    ) -> Self {
        let columns = positions
            .as_ref()
            .map_or_else(|| set.columns.clone(), |positions| set.columns.subset(positions));
        let penalty = grouping::penalty(set, &columns, factors);
        let form = match (set.tall_gram(), &positions) {
            (Some(gram), None) => Form::Gram(gram),
            (Some(gram), Some(positions)) => Form::GramSubset(gram.subset(positions)),
            (None, _) => {
                let roots = set.weights().iter().map(|w| (w / set.total_weight).sqrt()).collect();
                let norms = penalty.columns.iter().map(|column| column.norm).collect();
                let copies = if scans { set.rounded_copies() } else { Vec::new() };
                let one_tile = set.settings().family.is_cox();
                Form::Design(design::new(
                    set.rows(),
                    columns.clone(),
                    Lengths { roots, norms, copies, cache: set.column_cache() },
                    one_tile,
                ))
            }
        };
        let positions = positions.unwrap_or_else(|| (0..columns.len()).collect());
        Self {
            set,
            factors,
            columns,
            penalty,
            storage: Storage { positions, form },
            spectrum: None,
            decomposition: None,
        }
    }

    /// Whether ridge is quicker on the principal components.
    pub fn is_worth_rotating(&self) -> bool {
        matches!(self.storage.form, Form::Design(_))
            && Spectrum::pays(self.set.count, &self.penalty, self.set.rows().stored(&self.columns))
    }

    /// Whether least squares with an L2 penalty on these columns has a closed form that pays.
    pub fn can_decompose(&self) -> bool {
        let (columns, free) = (&self.penalty.columns, self.unpenalised().len());
        let is_tall = self.set.tall_gram().is_some();
        free < columns.len()
            && columns.iter().all(ColumnPenalty::is_unbounded)
            && (is_tall || self.is_worth_rotating())
            && (free == 0
                || if is_tall { self.whitening().is_some() } else { self.projection().is_some() })
    }

    pub fn unpenalised(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|&j| self.penalty.columns[j].factor == 0.0).collect()
    }

    /// On tall data, what makes the unpenalised columns orthonormal, unless they are collinear.
    pub fn whitening(&self) -> Option<Mat<f64>> {
        let (gram, free) = (self.set.tall_gram()?.columns(), self.unpenalised());
        let at = |k: usize| self.storage.positions[free[k]];
        whitening(Mat::from_fn(free.len(), free.len(), |i, j| gram.get(at(j))[at(i)]).as_ref())
    }

    /// The same from the rows, if there are such columns.
    pub fn projection(&self) -> Option<Projection> {
        let (set, free) = (self.set, Some(self.unpenalised()).filter(|free| !free.is_empty())?);
        let roots: Vec<f64> = set.weights().iter().map(|w| (w / set.total_weight).sqrt()).collect();
        Projection::new(set.rows(), &roots, &self.columns.subset(&free))
    }

    /// What screening ranks the columns by.
    pub fn merit(&mut self, target: usize, control: &Control) -> Result<Vec<f64>> {
        let (set, settings) = (self.set, self.set.settings());
        if settings.screen_by == ScreenBy::Variance {
            return Ok(self.columns.index.iter().map(|&j| set.scaling.sd[j as usize]).collect());
        }
        let (mut objective, start) = self.storage.objective(set, target);
        if start.settled {
            return Ok(vec![0.0; self.columns.len()]);
        }
        let mut path =
            PathFit::new(set, objective.as_mut(), (&self.columns, &self.penalty), &start, control);
        path.fit_null()?;
        let neg_gradients = path.solver.objective.full_neg_gradient();
        let even = match settings.family {
            Family::Gaussian | Family::MultiTask { .. } => true,
            Family::Cox { .. } => false,
            _ => !set.has_offset(),
        };
        let plain = even && settings.intercept && path.solver.unpenalised().is_empty();
        let share = |&class: &usize| {
            if start.outputs.len() > 1 && settings.family.classes().is_some() {
                start.intercepts[class].exp()
            } else {
                1.0
            }
        };
        let shares: Vec<f64> = start.outputs.iter().map(share).collect();
        association(&mut path.solver, (&path.null, &neg_gradients), plain.then_some(&shares))
    }
}

impl Storage<'_> {
    pub fn objective(
        &mut self,
        set: &TrainingSet,
        target: usize,
    ) -> (Box<dyn Objective + '_>, Start) {
        let gram = match &mut self.form {
            Form::Design(design) => {
                return likelihood(set, design.as_mut(), target, Hessian::Constant);
            }
            Form::Gram(gram) => &**gram,
            Form::GramSubset(gram) => &*gram,
        };
        let (objective, start) = set.least_squares(target, gram, &self.positions);
        (Box::new(objective), start)
    }
}

/// A target's loss on `design`, whose Hessian is `gaussian` for that family.
pub fn likelihood<'o>(
    set: &TrainingSet,
    design: &'o mut (dyn Design + '_),
    target: usize,
    gaussian: Hessian,
) -> (Box<dyn Objective + 'o>, Start) {
    let family = set.settings().family;
    let (loss, start) = family.loss(set.sample(target), set.settings().intercept);
    let hessian = if family.is_least_squares() { gaussian } else { Hessian::Varying };
    (
        Box::new(Likelihood::new(
            design,
            loss,
            (start.outputs.len(), set.settings().centres()),
            hessian,
        )),
        start,
    )
}
