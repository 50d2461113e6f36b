//! Some of a training set's usable columns, ready to be fitted to any target.

use std::borrow::Cow;
use std::cell::OnceCell;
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
    pub columns: Arc<Columns>,
    pub penalty: Penalty,
    pub storage: Storage<'a>,
    pub spectrum: Option<Arc<Spectrum>>,
    pub decomposition: Option<Arc<Decomposition>>,
    can_decompose: OnceCell<bool>,
}

pub struct Storage<'a> {
    /// Where the columns are among the usable ones.
    pub positions: Vec<usize>,
    form: Form<'a>,
}

enum Form<'a> {
    /// That of these columns alone.
    Gram(Cow<'a, Gram>),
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
            .map_or_else(|| set.columns.clone(), |positions| set.columns.subset(positions).into());
        let penalty = set.penalty(&columns, factors);
        let form = match (set.tall_gram(), &positions) {
            (Some(gram), None) => Form::Gram(Cow::Borrowed(gram)),
            (Some(gram), Some(positions)) => Form::Gram(Cow::Owned(gram.subset(positions))),
            (None, _) => {
                let norms = penalty.columns.iter().map(|column| column.norm).collect();
                let copies = if scans { set.rounded_copies() } else { Vec::new() };
                let lengths =
                    Lengths { roots: set.roots(), norms, copies, cache: set.column_cache() };
                let one_tile = set.settings().family.is_cox();
                Form::Design(design::new(set.rows(), columns.clone(), lengths, one_tile))
            }
        };
        let positions = positions.unwrap_or_else(|| (0..columns.len()).collect());
        let storage = Storage { positions, form };
        let (spectrum, decomposition, can_decompose) = Default::default();
        Self { set, factors, columns, penalty, storage, spectrum, decomposition, can_decompose }
    }

    /// The Gram matrix of these columns, if the set is tall.
    pub fn gram(&self) -> Option<&Gram> {
        if let Form::Gram(gram) = &self.storage.form { Some(gram) } else { None }
    }

    /// Whether ridge is quicker on the principal components.
    pub fn is_worth_rotating(&self) -> bool {
        self.gram().is_none()
            && Spectrum::pays(self.set.count, &self.penalty, self.set.rows().stored(&self.columns))
    }

    /// Whether least squares with an L2 penalty on these columns has a closed form that pays.
    pub fn can_decompose(&self) -> bool {
        *self.can_decompose.get_or_init(|| {
            let (columns, free) = (&self.penalty.columns, self.penalty.unpenalised().len());
            let suits = match self.gram() {
                Some(_) => self.whitening().is_some(),
                None => self.is_worth_rotating() && self.projection().is_some(),
            };
            suits && free < columns.len() && columns.iter().all(ColumnPenalty::is_unbounded)
        })
    }

    /// On tall data, what makes the unpenalised columns orthonormal, unless they are collinear.
    pub fn whitening(&self) -> Option<Mat<f64>> {
        let (gram, free) = (self.gram()?, self.penalty.unpenalised());
        whitening(
            Mat::from_fn(free.len(), free.len(), |i, j| gram.entry(free[i], free[j])).as_ref(),
        )
    }

    /// The same from the rows.
    pub fn projection(&self) -> Option<Projection> {
        let free = self.columns.subset(&self.penalty.unpenalised());
        Projection::new(self.set.rows(), &self.set.roots(), &free)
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
        let plain = even && settings.intercept && path.solver.penalty.unpenalised().is_empty();
        let has_classes = start.outputs.len() > 1 && settings.family.classes().is_some();
        let share = |&class: &usize| if has_classes { start.intercepts[class].exp() } else { 1.0 };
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
        match &mut self.form {
            Form::Design(design) => likelihood(set, design.as_mut(), target, Hessian::Constant),
            Form::Gram(gram) => {
                let (objective, start) = set.least_squares(target, gram, &self.positions);
                (Box::new(objective), start)
            }
        }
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
    let shape = (start.outputs.len(), set.settings().centres());
    (Box::new(Likelihood::new(design, loss, shape, hessian)), start)
}
