//! A fitted model, and its predictions.

use super::checks;
use crate::error::require;
use crate::{Coefficients, Family, Fit, Matrix, Problem, Result};

/// What [`ElasticNet::fit`](crate::ElasticNet::fit) learned, in the data's units.
///
/// A model has one *output*, or one for each class of a multinomial model or each of several
/// responses.
#[derive(Debug, Clone)]
pub struct Model {
    /// The coefficients' form that predicts: centred, with the fills, on the columns in use.
    predictor: Coefficients,
    family: Family,
    width: usize,
    imputes: bool,
    uses_offset: bool,
    converged: bool,
    separated: Vec<u32>,
}

impl Model {
    pub(super) fn new(problem: &Problem, mut fit: Fit, tol: f64) -> Result<Self> {
        let leg = fit.legs.remove(0);
        Ok(Self {
            predictor: leg.coefficients.expect("coefficients were asked for").expanded()?,
            family: problem.settings.family,
            width: problem.x.columns(),
            imputes: problem.settings.impute.is_some(),
            uses_offset: problem.outcomes.offset.is_some(),
            converged: leg.violation[0] <= tol,
            separated: fit.separated,
        })
    }

    /// A coefficient for every column of X, for each output in turn.
    #[must_use]
    pub fn coefficients(&self) -> Vec<f64> {
        let mut all = vec![0.0; self.family.outputs() * self.width];
        for (output, all) in all.chunks_mut(self.width).enumerate() {
            let used = self.predictor.columns.iter().zip(self.predictor.of(output..output + 1));
            used.for_each(|(&column, &value)| all[column as usize] = value);
        }
        all
    }

    /// The intercept of each output. That of a Cox model only centres the log risk.
    #[must_use]
    pub fn intercepts(&self) -> Vec<f64> {
        let Coefficients { center, intercepts, .. } = &self.predictor;
        let at_zero = |(output, at_center): (usize, &f64)| {
            let values = self.predictor.of(output..output + 1);
            at_center - values.iter().zip(center).map(|(b, center)| b * center).sum::<f64>()
        };
        intercepts.iter().enumerate().map(at_zero).collect()
    }

    /// Whether it met its optimality conditions within [`max_iter`](crate::Settings::max_iter).
    #[must_use]
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The unpenalised columns that have no finite optimum. Unless λ is 0, they got a weak ridge.
    #[must_use]
    pub fn separated(&self) -> &[u32] {
        &self.separated
    }

    /// All the rows for each output in turn: means, probabilities (of class 1, for a binomial
    /// model), or for Cox the log risks.
    ///
    /// # Errors
    /// If `x` has other columns or unusable values, or the model was fitted with an offset.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<f64>> {
        require(!self.uses_offset, "the model was fitted with an offset; use predict_with_offset")?;
        self.means(&self.linear(x)?)
    }

    /// As [`predict`](Self::predict), for a model that was fitted with an offset.
    ///
    /// # Errors
    /// Also if `offset` lacks a finite value for each row and output.
    pub fn predict_with_offset(&self, x: &Matrix, offset: &[f64]) -> Result<Vec<f64>> {
        require(self.uses_offset, "the model was fitted without an offset; use predict")?;
        let mut eta = self.linear(x)?;
        checks::length("offset", offset.len(), &[eta.len()])?;
        checks::each("offset", offset, "finite", f64::is_finite)?;
        eta.iter_mut().zip(offset).for_each(|(eta, offset)| *eta += offset);
        self.means(&eta)
    }

    fn linear(&self, x: &Matrix) -> Result<Vec<f64>> {
        checks::length("a row of X", x.columns(), &[self.width])?;
        checks::predictors(x, self.imputes)?;
        self.predictor.predict(x, (0..x.rows() as u32).collect())
    }

    fn means(&self, eta: &[f64]) -> Result<Vec<f64>> {
        let mut means = self.family.mean(eta)?;
        // A binomial model's begin with the probabilities of class 0.
        means.drain(..means.len() - eta.len());
        Ok(means)
    }
}
