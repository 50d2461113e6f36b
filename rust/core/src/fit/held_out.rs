//! Scores the models of a path on a task's test sets.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use faer::{Mat, MatRef};

use crate::data::{Kind, Rows};
use crate::kernels::{sum, vectorized};
use crate::linalg::times_lower;
use crate::parallel::{spans, spans_of};
use crate::score::{FoldScorer, Observed, Predicted, Scorer};
use crate::summary::Moments;
use crate::training::TrainingSet;
use crate::{Coefficients, Matrix, Problem, Settings};

/// A score that cancels to this share of its terms still has ten digits.
const CANCELLED: f64 = 1e-6;
/// The most linear predictors that are held at once: 8 MB.
const PREDICTIONS: usize = 1 << 20;

pub struct HeldOut<'a> {
    problem: &'a Problem<'a>,
    set: &'a TrainingSet<'a>,
    cells: &'a [u32],
    rows: OnceCell<Rows<'a>>,
    /// The moments of the test set, if its scores are quicker to find from them.
    moments: Option<Cow<'a, Moments>>,
}

impl<'a> HeldOut<'a> {
    pub fn new(problem: &'a Problem<'a>, set: &'a TrainingSet<'a>, cells: &'a [u32]) -> Self {
        let moments = problem
            .tests_by_moments(set.cells, cells)
            .then(|| problem.summaries[cells[0] as usize].moments.get())
            .flatten()
            .filter(|moments| moments.count > 0)
            .map(|moments| moments.filled(&set.scaling.fill));
        let mut test = Self { problem, set, cells, rows: OnceCell::new(), moments };
        let levels = problem.x.layout().any(|(_, kind)| matches!(kind, Kind::Level(_)));
        if levels && test.moments.is_some() && test.rows().has_unseen_level() {
            test.moments = None;
        }
        test
    }

    pub fn rows(&self) -> &Rows<'a> {
        self.rows.get_or_init(|| Rows::new(&self.problem.x, self.set.ordered(self.cells)))
    }

    pub(super) fn moments(&self) -> Option<&Moments> {
        self.moments.as_deref()
    }

    pub fn weight(&self) -> f64 {
        let of_rows = || sum(&self.set.weighted(0, self.rows().list()).weight);
        self.moments().map_or_else(of_rows, |moments| moments.weight)
    }

    /// The scores of one training set's `tests`, by test, metric, `relax` and λ. `models` are
    /// followed by their refits if there is `relax`. They apply to `rotated` if it is given, and else
    /// to X.
    pub fn score(
        tests: &[Self],
        target: usize,
        models: &Coefficients,
        rotated: Option<&Matrix>,
    ) -> Vec<f64> {
        let Some(first) = tests.first() else { return Vec::new() };
        let settings = &first.problem.settings;
        let relaxed = (!settings.relax.is_empty()).then(|| models.relaxed(&settings.relax));
        let models = relaxed.as_ref().unwrap_or(models);
        if settings.metrics.iter().any(|metric| metric.needs_training_rows(settings.family)) {
            return Self::score_beside_training(tests, target, models, rotated);
        }
        let score = |test: &Self| {
            test.moments()
                .and_then(|moments| from_moments(moments, target, models, settings))
                .unwrap_or_else(|| test.score_rows(target, models, rotated, false))
        };
        tests.iter().flat_map(score).collect()
    }

    /// With `separable`, a model's scores do not depend on the models that come with it.
    pub(super) fn score_rows(
        &self,
        target: usize,
        models: &Coefficients,
        rotated: Option<&Matrix>,
        separable: bool,
    ) -> Vec<f64> {
        let (settings, list) = (&self.problem.settings, self.rows().list());
        let mut scorer = Scorer::new(settings.family, self.set.weighted(target, list));
        let moved = rotated.map(|x| Rows::new(x, list.to_vec()));
        let (rows, outputs) = (moved.as_ref().unwrap_or(self.rows()), settings.family.outputs());
        let count = models.intercepts.len() / outputs;
        let mut table = vec![f64::NAN; settings.metrics.len() * count];
        for_each_model(models, 0..count, rows, (outputs, separable), |m, eta| {
            for (k, &metric) in settings.metrics.iter().enumerate() {
                table[k * count + m] = scorer.score(metric, eta);
            }
        });
        table
    }

    /// For a Cox deviance. The training rows are predicted and scored once, apart from every test.
    fn score_beside_training(
        tests: &[Self],
        target: usize,
        models: &Coefficients,
        rotated: Option<&Matrix>,
    ) -> Vec<f64> {
        let Self { problem, set, .. } = tests[0];
        let (family, metrics) = (problem.settings.family, &problem.settings.metrics);
        let moved = |rows: &Rows| Rows::new(rotated.unwrap_or(&problem.x), rows.list().to_vec());
        let (training, sample) = (moved(set.rows()), |rows: &[u32]| set.weighted(target, rows));
        let mut alone = Scorer::new(family, sample(training.list()));
        let fold = |test: &Self| {
            let rows = moved(test.rows());
            let both = [rows.list(), training.list()].concat();
            (FoldScorer::without_training(family, &both, rows.len(), sample), rows)
        };
        let mut folds: Vec<_> = tests.iter().map(fold).collect();

        let count = models.intercepts.len();
        let mut table = vec![f64::NAN; tests.len() * metrics.len() * count];
        let (n, mut trained, mut both) = (training.len(), Vec::new(), Vec::new());
        for part in spans(count, at_once(n)) {
            trained.clear();
            models.predict_rows(&training, part.clone(), false, &mut trained);
            let of_model = |m: usize| &trained[(m - part.start) * n..][..n];
            let totals: Vec<f64> = part.clone().map(|m| alone.deviance(of_model(m))).collect();
            for (at, (scorer, rows)) in folds.iter_mut().enumerate() {
                for_each_model(models, part.clone(), rows, (1, false), |m, eta| {
                    both.clear();
                    both.extend_from_slice(eta);
                    both.extend_from_slice(of_model(m));
                    for (k, &metric) in metrics.iter().enumerate() {
                        table[(at * metrics.len() + k) * count + m] =
                            scorer.score_beside(metric, &both, totals[m - part.start]);
                    }
                });
            }
        }
        table
    }
}

/// How many models to predict together, if each has `len` linear predictors.
fn at_once(len: usize) -> usize {
    (PREDICTIONS / len.max(1)).max(8)
}

/// Visits the linear predictors of each of the models `which`, unless there are no rows.
fn for_each_model(
    models: &Coefficients,
    which: Range<usize>,
    rows: &Rows,
    (outputs, separable): (usize, bool),
    mut visit: impl FnMut(usize, &[f64]),
) {
    let (len, mut etas) = (rows.len() * outputs, Vec::new());
    for part in spans_of(which, at_once(len)).filter(|_| len > 0) {
        etas.clear();
        models.predict_rows(rows, part.start * outputs..part.end * outputs, separable, &mut etas);
        part.zip(etas.chunks_exact(len)).for_each(|(m, eta)| visit(m, eta));
    }
}

/// Mean squared errors or correlations, by metric and model, averaged over the responses. `None`
/// if cancellation has spoilt any.
fn from_moments(
    moments: &Moments,
    target: usize,
    models: &Coefficients,
    Settings { family, metrics, .. }: &Settings,
) -> Option<Vec<f64>> {
    let responses = moments.of_target(target, family.responses());
    let (used, count, outputs) = (models.columns.len(), models.intercepts.len(), responses.len());
    let columns = || models.columns.iter().map(|&j| j as usize);
    let part = (used < moments.origin.len()).then(|| {
        let mut lower = Mat::zeros(used, used);
        for (k, j) in columns().enumerate() {
            let (whole, out) = (moments.scatter.col_as_slice(j), lower.col_as_slice_mut(k));
            out[k..]
                .iter_mut()
                .zip(&models.columns[k..])
                .for_each(|(x, &i)| *x = whole[i as usize]);
        }
        lower
    });
    let lower = part.as_ref().unwrap_or(&moments.scatter);
    // Predictors × columns, so that each sum over the columns is taken for all of them at once.
    let values = MatRef::from_row_major_slice(&models.values, count, used).to_owned();
    let halves = times_lower(values.as_ref(), lower.as_ref());
    let mut sums = [(); 4].map(|()| vec![0.0; count]);
    vectorized!({
        let [triangle, diagonal, shifts, products] = sums.each_mut().map(|v| &mut v[..count]);
        for (k, j) in columns().enumerate() {
            let (b, half) = (&values.col_as_slice(k)[..count], &halves.col_as_slice(k)[..count]);
            let shift = (moments.origin[j] - models.center[k]) + moments.means[j];
            let square = lower[(k, k)];
            (0..count).for_each(|m| triangle[m] += b[m] * half[m]);
            (0..count).for_each(|m| diagonal[m] += b[m] * b[m] * square);
            (0..count).for_each(|m| shifts[m] += b[m] * shift);
            if let [response] = responses {
                let product = response.products[j];
                (0..count).for_each(|m| products[m] += b[m] * product);
            } else {
                let each = products.iter_mut().zip(b).zip(responses.iter().cycle());
                each.for_each(|((sum, b), response)| *sum += b * response.products[j]);
            }
        }
    });
    let [triangle, diagonal, shifts, products] = sums;
    let (length, share) = (count / outputs, moments.weight.recip());
    let mut table = vec![0.0; metrics.len() * length];
    for (m, response) in (0..count).zip(responses.iter().cycle()) {
        let y = Observed { mean: response.mean, variance: response.square / moments.weight };
        let predicted = Predicted {
            bias: y.mean - models.intercepts[m] - shifts[m],
            // bᵀ S b is twice bᵀ (the lower triangle) b, less the terms of the diagonal.
            variance: (2.0 * triangle[m] - diagonal[m]) * share,
            covariance: products[m] * share,
            terms: diagonal[m] * share,
        };
        for (k, &metric) in metrics.iter().enumerate() {
            let score = predicted.score(metric, y, CANCELLED)?;
            table[k * length + m / outputs] += score / outputs as f64;
        }
    }
    Some(table)
}
