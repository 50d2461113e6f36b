//! One model, tuned and fitted: the plain use of [`run`].

mod checks;
mod model;
#[cfg(test)]
mod tests;

pub use model::Model;

use crate::error::require;
use crate::{
    Control, DECADE, Detail, Family, Fit, Lambdas, Matrix, Metric, Outcomes, Problem, RIDGE_MIXING,
    Request, Result, Settings, Task, lattice_value, pool, run,
};

/// The accuracy of a [`Model`], relative to the penalty. Tuning uses that of [`Request::new`].
const MODEL_TOL: f64 = 1e-8;

/// A penalised model to [tune](Self::cross_validate) and [fit](Self::fit), on the current rayon pool.
///
/// Both take y as a slice, or as [`Outcomes`] to add weights or offsets.
#[derive(Debug, Clone)]
pub struct ElasticNet {
    /// 1 is the lasso and 0 is ridge.
    pub l1_ratio: f64,
    /// The penalties to tune, descending. With `None` they are 25 to a decade, from the least at
    /// which no column enters: down 2 decades, or 4 with more rows than columns, or 6 for ridge.
    pub lambdas: Option<Vec<f64>>,
    /// The family, penalty factors, bounds and so on. `relax` and `metrics` must stay as they are.
    pub settings: Settings,
}

/// The cross-validated deviance at each λ.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    /// The penalties, descending.
    pub lambdas: Vec<f64>,
    /// The mean deviance of the held-out rows, which for a Gaussian model is the squared error.
    pub deviance: Vec<f64>,
    /// The λ with the least deviance; of several, the largest.
    pub best_lambda: f64,
    /// Whether every fit met its optimality conditions within [`Settings::max_iter`].
    pub converged: bool,
}

impl ElasticNet {
    /// A model with the default [`Settings`] and grid.
    #[must_use]
    pub fn new(family: Family, l1_ratio: f64) -> Self {
        Self { l1_ratio, lambdas: None, settings: Settings::new(family) }
    }

    /// Holds out each fold in turn, and scores a path that is fitted on the others.
    ///
    /// `folds` has each row's fold, counting from 0. Give related rows the same one. The best
    /// deviance is optimistic, since it chose λ: assess the model on other rows.
    ///
    /// # Errors
    /// If the data, the folds or the settings cannot be used. The message says why.
    pub fn cross_validate<'a>(
        &self,
        x: &Matrix<'a>,
        y: impl Into<Outcomes<'a>>,
        folds: &'a [u32],
    ) -> Result<Curve> {
        let problem = self.problem(x, y.into(), folds)?;
        let mut held_out = problem.cells_except(&[]);
        held_out.retain(|&fold| !problem.rows_of(&[fold]).is_empty());
        require(held_out.len() > 1, "folds must name at least 2 folds whose rows have weight")?;

        let lambdas = self.lambdas.clone().map_or_else(|| self.grid(&problem), Ok)?;
        let request = Request::new(self.l1_ratio, Lambdas::Given(lambdas.clone()));
        let task = |&fold: &u32| {
            let (train, requests) = (problem.cells_except(&[fold]), vec![request.clone()]);
            (&problem, Task { train, tests: vec![vec![fold]], requests, detail: Detail::Scores })
        };
        let tasks: Vec<_> = held_out.iter().map(task).collect();
        let reports = run(&tasks, rayon::current_num_threads(), &Control::default())?;

        let legs = || reports.iter().map(|report| &report.fits[0].legs[0]);
        let scores: Vec<f64> = legs().flat_map(|leg| leg.scores.iter().copied()).collect();
        let weights: Vec<f64> = reports.iter().map(|report| report.test_weights[0]).collect();
        let [deviance, _] = pool(&scores, &weights, false);
        let converged = legs().flat_map(|leg| &leg.violation).all(|&miss| miss <= request.tol);
        let least = deviance.iter().copied().fold(f64::INFINITY, f64::min);
        require(least.is_finite(), "no λ has a finite deviance; use folds that are more alike")?;
        let best_lambda = lambdas[deviance.iter().position(|&each| each == least).unwrap_or(0)];
        Ok(Curve { lambdas, deviance, best_lambda, converged })
    }

    /// Fits all the rows at one λ. At 0 there is no penalty.
    ///
    /// # Errors
    /// If the data, λ or the settings cannot be used. The message says why.
    pub fn fit<'a>(
        &self,
        x: &Matrix<'a>,
        y: impl Into<Outcomes<'a>>,
        lambda: f64,
    ) -> Result<Model> {
        let cells = vec![0; x.rows()];
        let problem = self.problem(x, y.into(), &cells)?;
        let request = Request::new(self.l1_ratio, Lambdas::Given(vec![lambda]));
        let fit = fit_all_rows(&problem, Request { tol: MODEL_TOL, ..request })?;
        Model::new(&problem, fit, MODEL_TOL)
    }

    fn problem<'a>(
        &self,
        x: &Matrix<'a>,
        y: Outcomes<'a>,
        cells: &'a [u32],
    ) -> Result<Problem<'a>> {
        let plain = self.settings.relax.is_empty() && self.settings.metrics == [Metric::Deviance];
        require(plain, "ElasticNet takes neither relax nor metrics; use run for those")?;
        checks::settings(&self.settings, x.columns())?;
        checks::shapes(self.settings.family, x, &y, cells)?;
        checks::predictors(x, self.settings.impute.is_some())?;
        checks::outcomes(self.settings.family, &y, x.rows())?;
        Problem::new(x.clone(), y, cells, self.settings.clone())
    }

    fn grid(&self, problem: &Problem) -> Result<Vec<f64>> {
        let request = Request::new(self.l1_ratio, Lambdas::Legs(0..0));
        // Without a lattice no column can enter, so any λ gives the same model.
        let Some(lattice) = fit_all_rows(problem, request)?.lattice else { return Ok(vec![1.0]) };
        let deeper = self.l1_ratio >= RIDGE_MIXING && problem.x.rows() > problem.x.columns();
        let lowest = lattice.top - lattice.depth - if deeper { 2 * DECADE } else { 0 };
        Ok((lowest..=lattice.top).rev().map(lattice_value).collect())
    }
}

fn fit_all_rows(problem: &Problem, request: Request) -> Result<Fit> {
    let (train, requests) = (problem.cells_except(&[]), vec![request]);
    let task = Task { train, tests: Vec::new(), requests, detail: Detail::Coefficients };
    Ok(run(&[(problem, task)], 1, &Control::default())?.remove(0).fits.remove(0))
}

impl<'a, Y: AsRef<[f64]> + ?Sized> From<&'a Y> for Outcomes<'a> {
    /// Responses with no weights or offsets.
    fn from(y: &'a Y) -> Self {
        Self { y: y.as_ref(), weights: None, offset: None }
    }
}
