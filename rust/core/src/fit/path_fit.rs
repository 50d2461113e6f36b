//! One target's problem on one set of columns: from values of λ to models in the data's units.

use super::units::Units;
use crate::data::Columns;
use crate::family::Start;
use crate::objective::Objective;
use crate::path::{Null, PathSolver, Scale};
use crate::penalty::{Accuracy, Penalty, Strength};
use crate::solver::Solution;
use crate::training::TrainingSet;
use crate::{Coefficients, Control, Family, Leg, Result, Settings};

pub struct PathFit<'a> {
    settings: &'a Settings,
    count: usize,
    total_weight: f64,
    pub solver: PathSolver<'a>,
    pub units: Units<'a>,
    pub null: Null,
    /// The columns that had no finite optimum, in the null model or at λ = 0.
    pub separated: Vec<u32>,
}

impl<'a> PathFit<'a> {
    pub fn new(
        set: &'a TrainingSet<'_>,
        objective: &'a mut dyn Objective,
        (columns, penalty): (&'a Columns, &'a Penalty),
        start: &'a Start,
        control: &'a Control,
    ) -> Self {
        let (settings, outputs) = (set.settings(), start.outputs.len());
        let intercept =
            settings.intercept && !matches!(settings.family, Family::Gaussian | Family::Cox { .. });
        let solver = PathSolver {
            objective,
            penalty,
            outputs,
            intercept,
            max_iter: settings.max_iter,
            control,
        };
        let units = Units { columns, penalty, start, whole: set.tall_gram().is_some() };
        let (count, total_weight) = (set.count, set.total_weight);
        Self {
            settings,
            count,
            total_weight,
            solver,
            units,
            null: Null::default(),
            separated: Vec::new(),
        }
    }

    fn is_gaussian(&self) -> bool {
        self.settings.family == Family::Gaussian
    }

    /// Fits the null model. With `gradients` it finds those too: only the leading ones, if true.
    pub fn fit_null(&mut self, neg_gradients: Option<bool>) -> Result<()> {
        if !self.units.start.settled {
            self.null = self.solver.null(self.units.start.noise)?;
            self.separated = self.null.ridge.iter().map(|term| term.0).collect();
            if let Some(leading) = neg_gradients {
                self.null.neg_gradient =
                    self.solver.null_neg_gradient(&self.null.solution.point, leading);
            }
        }
        Ok(())
    }

    pub fn scale(&self, l1_ratio: f64) -> Scale {
        let sizes =
            (self.total_weight, if self.is_gaussian() { self.null.residual_rms } else { 1.0 });
        Scale::new((self.settings.convention, l1_ratio), sizes, &self.null, self.units.penalty)
    }

    fn accuracy(&self, tol: f64, sharpen: bool) -> Accuracy {
        let (floor, noise) = (self.null.floor, self.units.start.noise);
        Accuracy { tol, floor, noise, max_iter: self.solver.max_iter, sharpen }
    }

    /// The solutions at `lambdas`, from a model near the first of them or else from the null model.
    pub fn solve(
        &mut self,
        from: Option<&Coefficients>,
        (scale, lambdas): (&Scale, &[f64]),
        tol: f64,
    ) -> Result<Vec<Solution>> {
        let (point, strength) = match from {
            Some(model) => {
                (self.units.point(model, self.solver.intercept), scale.strength(lambdas[0]))
            }
            None => (self.null.solution.point.clone(), Strength { l1: scale.entry, l2: 0.0 }),
        };
        let (strengths, positions) = scale.schedule(strength, lambdas);
        let accuracy =
            self.accuracy(tol, from.is_some() && lambdas.len() == 1 && !self.is_gaussian());
        // λ = 0 is left as asked, without the weak ridge on separated columns.
        let unpenalised = lambdas.last() == Some(&0.0);
        let steadied = strengths.len() - usize::from(unpenalised && !self.null.ridge.is_empty());
        let mut solutions =
            self.solver.trace((&point, strength), &strengths[..steadied], accuracy)?;
        if unpenalised {
            self.solver.objective.stabilise(&[]);
            let from = solutions.last().map_or(&point, |solution| &solution.point);
            let last = self.solver.trace((from, strength), &strengths[steadied..], accuracy)?;
            solutions.extend(last);
            let found = self.solver.separated(&solutions[solutions.len() - 1].point);
            self.separated.extend(found.iter().map(|term| term.0));
            self.solver.objective.stabilise(&self.null.ridge);
        }
        Ok(positions.into_iter().map(|at| std::mem::take(&mut solutions[at])).collect())
    }

    /// Relaxes the solutions if asked to, notes their accuracy in `leg`, and returns them as models.
    pub fn models(
        &mut self,
        mut solutions: Vec<Solution>,
        tol: f64,
        leg: &mut Leg,
    ) -> Result<Coefficients> {
        let count = solutions.len();
        leg.iterations = solutions.iter().map(|solution| solution.iterations).collect();
        if !self.settings.relax.is_empty() {
            let limit = if self.units.start.settled { 0 } else { self.count.saturating_sub(2) };
            let refits = self.solver.relax(&solutions, limit, self.accuracy(tol, false))?;
            solutions.extend(refits);
        }
        leg.violation = vec![0.0; count];
        for (m, solution) in solutions.iter_mut().enumerate() {
            leg.violation[m % count] = leg.violation[m % count].max(solution.kkt_ratio * tol);
            self.solver.balance(&mut solution.point, m >= count);
        }
        Ok(self.units.coefficients(&solutions))
    }
}
