//! The held-out scores of a block of ridge targets.

use super::decomposition::Components;
use super::moments::sums;
use super::{Block, Path};
use crate::Result;
use crate::fit::HeldOut;
use crate::kernels::{axpy, sum};
use crate::linalg::{Table, centre};
use crate::score::{Observed, Predicted};

/// The least share of its terms that a score may cancel to. Partial fractions have cost digits already.
const CANCELLED: f64 = 1e-5;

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
                    let predicted = Predicted {
                        bias: y.mean - self.targets[row].intercept - mean[m],
                        variance: variance[m],
                        covariance: covariance[m],
                        terms: square[m],
                    };
                    let kept = metrics.iter().enumerate().try_for_each(|(k, &metric)| {
                        predicted
                            .score(metric, y, CANCELLED)
                            .map(|score| scores[k * count + m] = score)
                    });
                    rest.extend(kept.is_none().then_some(m));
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
        Ok(test.score_rows(target, &models, matrix.as_ref(), true))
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
        for y in (0..count).map(response) {
            observed.push(Observed { mean: y.mean, variance: y.square / moments.weight });
        }
        (observed, Table::from_fn(count, loadings.count(), product).times(loadings))
    }
}
