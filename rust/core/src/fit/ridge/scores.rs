//! The held-out scores of a block of ridge targets.

use super::decomposition::Components;
use super::moments::sums;
use super::{Block, Path};
use crate::fit::{Fitter, HeldOut};
use crate::kernels::{axpy, sum};
use crate::linalg::{Table, centre};
use crate::score::correlation;
use crate::{Metric, Result};

/// A sum below this share of the terms that it is the difference of has lost too many of its digits.
const CANCELLED: f64 = 1e-5;

/// The weighted mean and variance of y, less any offset, on a test set.
#[derive(Clone, Copy)]
struct Observed {
    mean: f64,
    variance: f64,
}

impl Observed {
    /// Only the rows can tell a constant y from one that varies in its last digits.
    fn varies(self) -> bool {
        self.variance > f64::EPSILON * self.mean * self.mean
    }
}

impl Fitter<'_> {
    /// Whether a score follows from the first two moments of the predictions and y.
    pub(super) fn is_quadratic(&self, metric: Metric) -> bool {
        matches!(metric, Metric::Deviance | Metric::Mse)
            || (metric == Metric::Correlation && !self.set.has_offset())
    }
}

impl Block<'_, '_, '_> {
    /// Appends the scores on test set `at` to those of every leg.
    pub(super) fn score(&self, at: usize, paths: &mut [Path]) -> Result<()> {
        let (test, metrics) = (&self.fitter.tests[at], &self.fitter.problem.settings.metrics);
        let form = self.decomposition.tests[at].as_ref().map(|form| {
            let observed = self.observe(test, form.rows.as_ref());
            (&form.moments, form.moments.sum_apart(&self.coefficients), observed)
        });
        let mut terms = Vec::new();
        for Path { row, penalties, leg, .. } in paths {
            let (row, count) = (*row, penalties.len());
            let (mut scores, mut rest) = (vec![f64::NAN; metrics.len() * count], Vec::new());
            if let Some((moments, apart, (observed, covariances))) = &form {
                let c = self.coefficients.row(row);
                moments.terms(c, apart.row(row), covariances.row(row), &mut terms);
                let [variance, covariance, mean, square] =
                    sums(&self.decomposition.eigenvalues, &terms, penalties);
                let y = observed[row];
                for m in 0..count {
                    let bias = y.mean - self.targets[row].intercept - mean[m];
                    let error = y.variance - 2.0 * covariance[m] + variance[m] + bias * bias;
                    let mut kept = true;
                    for (k, &metric) in metrics.iter().enumerate() {
                        scores[k * count + m] = if metric == Metric::Correlation {
                            kept &= y.varies() && variance[m] >= CANCELLED * square[m];
                            correlation::of_sums(covariance[m], variance[m], y.variance)
                        } else {
                            kept &= error >= CANCELLED * (y.variance + square[m]);
                            error
                        };
                    }
                    rest.extend((!kept).then_some(m));
                }
            } else {
                rest.extend(0..count);
            }
            if !rest.is_empty() {
                let chosen: Vec<f64> = rest.iter().map(|&m| penalties[m]).collect();
                let found = self.score_rows(test, row, &chosen)?;
                for (scores, found) in scores.chunks_mut(count).zip(found.chunks(rest.len())) {
                    rest.iter().zip(found).for_each(|(&m, &score)| scores[m] = score);
                }
            }
            leg.scores.extend(scores);
        }
        Ok(())
    }

    /// Scores by metric and penalty, from each row's prediction.
    fn score_rows(&self, test: &HeldOut, row: usize, penalties: &[f64]) -> Result<Vec<f64>> {
        let (models, target) = (penalties.iter().map(|&l2| (row, l2)), self.requests[row].target);
        let (models, matrix) = match &self.decomposition.components {
            Components::Wide(spectrum) => (self.on_components(models), Some(spectrum.matrix()?)),
            Components::Tall { .. } => (self.on_columns(models)?, None),
        };
        Ok(test.score_rows(target, (&models, penalties.len()), matrix.as_ref(), true))
    }

    /// Each target's y on a test set, and its covariance there with each component.
    fn observe(&self, test: &HeldOut, components: Option<&Table>) -> (Vec<Observed>, Table) {
        let (count, mut observed) = (self.requests.len(), Vec::new());
        if let Some(components) = components {
            let mut weighted = Table::zeros(count, components.count());
            for (row, request) in self.requests.iter().enumerate() {
                let mut sample = self.fitter.problem.sample(request.target, test.rows().list());
                axpy(-1.0, &sample.offset, &mut sample.y);
                let total = sum(&sample.weight);
                let mean = centre(&mut sample.y, &sample.weight, total);
                let variance = super::targets::weigh(&sample, total, weighted.row_mut(row));
                observed.push(Observed { mean, variance });
            }
            return (observed, weighted.times(components));
        }
        let (Some(moments), Components::Tall { loadings, .. }) =
            (test.moments(), &self.decomposition.components)
        else {
            unreachable!("only a tall set's tests are known by their cross-products")
        };
        let response = |row: usize| &moments.responses[self.requests[row].target];
        let product = |row: usize, j: usize| {
            response(row).products[self.selection.columns.index[j] as usize] / moments.weight
        };
        observed.extend(
            (0..count)
                .map(response)
                .map(|y| Observed { mean: y.mean, variance: y.square / moments.weight }),
        );
        (observed, Table::from_fn(count, loadings.count(), product).times(loadings))
    }
}
