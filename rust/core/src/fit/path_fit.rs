//! One target's problem on one set of columns: from values of λ to models in the data's units.

use super::units::Units;
use crate::data::Columns;
use crate::family::Start;
use crate::objective::Objective;
use crate::path::{DECADE, Null, PathSolver, Position, RIDGE_MIXING, Scale, Setup};
use crate::penalty::{Accuracy, Penalty, Strength};
use crate::solver::{Pace, Solution};
use crate::spectrum::Spectrum;
use crate::training::TrainingSet;
use crate::{Coefficients, Control, Convention, Family, Leg, Result};

/// Up to this many columns a GLM's Hessian is factored, and a restart costs more than a stop saves.
const RIDGE_ITERATES: usize = 700;

pub struct PathFit<'a, 's> {
    pub set: &'a TrainingSet<'s>,
    pub solver: PathSolver<'a>,
    pub units: Units<'a>,
    pub null: Null,
    /// The columns that had no finite optimum, in the null model or at λ = 0.
    pub separated: Vec<u32>,
}

impl<'a, 's> PathFit<'a, 's> {
    pub fn new(
        set: &'a TrainingSet<'s>,
        objective: &'a mut dyn Objective,
        (columns, penalty): (&'a Columns, &'a Penalty),
        start: &'a Start,
        control: &'a Control,
    ) -> Self {
        let (settings, outputs) = (set.settings(), start.outputs.len());
        let intercept =
            settings.intercept && !(settings.family.is_least_squares() || settings.family.is_cox());
        let solver = PathSolver {
            objective,
            penalty,
            outputs,
            intercept,
            count: set.count,
            most_columns: usize::MAX,
            beyond: Vec::new(),
            max_iter: settings.max_iter,
            control,
        };
        let units = Units { columns, penalty, start, whole: set.tall_gram().is_some() };
        Self { set, solver, units, null: Null::default(), separated: Vec::new() }
    }

    fn is_gaussian(&self) -> bool {
        self.set.settings().family.is_least_squares()
    }

    pub fn fit_null(&mut self) -> Result<()> {
        if !self.units.start.settled {
            let null = self.solver.null(self.units.start.noise)?;
            self.adopt(null);
        }
        Ok(())
    }

    /// Takes `null` as its null model, with the weak ridge that it needed.
    pub fn adopt(&mut self, null: Null) {
        self.solver.objective.stabilise(&null.ridge);
        self.separated = null.ridge.iter().map(|term| term.0).collect();
        self.null = null;
    }

    /// Fits the null model and finds what λ means. The lattice is found only if it is to be `placed`.
    pub fn set_up(&mut self, l1_ratio: f64, placed: bool) -> Result<Setup> {
        self.fit_null()?;
        let mut neg_gradients = Vec::new();
        if placed && !self.units.start.settled {
            neg_gradients =
                self.solver.null_neg_gradient(&self.null.solution.point, l1_ratio >= RIDGE_MIXING);
        }
        let (settings, penalty) = (self.set.settings(), self.units.penalty);
        let sizes =
            (self.set.total_weight, if self.is_gaussian() { self.null.residual_rms } else { 1.0 });
        // Neither glmnet nor scikit-learn divides the L2 term by the spread of several responses.
        let convention = match (settings.convention, settings.family) {
            (Convention::Glmnet, Family::MultiTask { .. }) => Convention::Sklearn,
            (convention, _) => convention,
        };
        let scale = Scale::new((convention, l1_ratio), sizes, &neg_gradients, penalty);
        let stride = if l1_ratio < RIDGE_MIXING {
            self.ridge_stride()
        } else {
            let stride = self.set.stride(penalty.columns.len(), self.solver.outputs);
            stride.map(|stride| self.solver.in_whole_windows(stride))
        };
        let mut lattice =
            scale.lattice((&neg_gradients, self.null.floor), penalty, settings.standardize, stride);
        let variance = self.null.residual_rms.powi(2);
        if l1_ratio >= RIDGE_MIXING && stride.is_none() && self.set.goes_deep(variance) {
            lattice.iter_mut().for_each(|lattice| lattice.first_low -= 2 * DECADE);
        }
        Ok(Setup { null: self.null.clone(), scale, lattice })
    }

    /// As [`TrainingSet::stride`]. Ridge has a dear tail only where it has no decomposition or
    /// factor to work from: its iterations then grow with the condition number.
    fn ridge_stride(&self) -> Option<i32> {
        let (set, Units { columns, penalty, .. }) = (self.set, &self.units);
        let iterates = columns.len() > RIDGE_ITERATES
            && set.tall_gram().is_none()
            && !Spectrum::pays(set.count, penalty, set.rows().stored(columns));
        (set.settings().short_legs && iterates).then_some(10)
    }

    /// Where a path begins: at `model`, which is near the solution at `lambda`, or at the null model.
    pub fn position(&self, scale: &Scale, model: Option<(&Coefficients, f64)>) -> Position {
        let (point, strength) = match model {
            Some((model, lambda)) => {
                (self.units.point(model, self.solver.intercept), scale.strength(lambda))
            }
            None => (self.null.solution.point.clone(), Strength { l1: scale.entry, l2: 0.0 }),
        };
        Position::new(point, strength, Pace::new(self.set.settings().method))
    }

    /// The solution at `lambda`, from a `model` near it.
    pub fn polish(
        &mut self,
        model: &Coefficients,
        (scale, lambda): (&Scale, f64),
        tol: f64,
    ) -> Result<Solution> {
        let mut position = self.position(scale, Some((model, lambda)));
        Ok(self.solve(&mut position, (scale, &[lambda]), tol)?.remove(0))
    }

    fn accuracy(&self, tol: f64, sharpen: bool) -> Accuracy {
        let (floor, noise) = (self.null.floor, self.units.start.noise);
        Accuracy { tol, floor, noise, max_iter: self.solver.max_iter, sharpen }
    }

    /// The solutions at `lambdas`, from `position`, which moves on to the last. They are fewer if
    /// the path reaches its most columns.
    pub fn solve(
        &mut self,
        position: &mut Position,
        (scale, lambdas): (&Scale, &[f64]),
        tol: f64,
    ) -> Result<Vec<Solution>> {
        let (strengths, places) = scale.schedule(position.strength, lambdas);
        let polishes = strengths == [position.strength];
        let accuracy = self.accuracy(tol, polishes && !self.is_gaussian());
        // λ = 0 is left as asked, without the weak ridge on separated columns.
        let unpenalised = lambdas.last() == Some(&0.0);
        let steadied = strengths.len() - usize::from(unpenalised && !self.null.ridge.is_empty());
        let mut solutions = self.solver.trace(position, &strengths[..steadied], accuracy)?;
        if unpenalised && solutions.len() == steadied {
            self.solver.objective.stabilise(&[]);
            solutions.extend(self.solver.trace(position, &strengths[steadied..], accuracy)?);
            self.separated.extend(self.solver.separated(&position.point).iter().map(|term| term.0));
            self.solver.objective.stabilise(&self.null.ridge);
        }
        Ok(places.into_iter().map_while(|at| solutions.get_mut(at).map(std::mem::take)).collect())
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
        let selected =
            |solution: &Solution| PathSolver::selected(self.units.penalty, &solution.point) as u32;
        leg.selected = solutions.iter().map(selected).collect();
        if !self.set.settings().relax.is_empty() {
            let limit = if self.units.start.settled { 0 } else { self.set.count.saturating_sub(2) };
            let accuracy = self.accuracy(tol, false);
            let mut refits = self.solver.relax(&solutions, limit, accuracy)?;
            leg.separated =
                self.solver.steady(&solutions, &mut refits, &self.null.ridge, accuracy)?;
            let index = &self.units.columns.index;
            leg.separated.iter_mut().flatten().for_each(|j| *j = index[*j as usize]);
            solutions.extend(refits);
        }
        leg.violation = vec![0.0; count];
        for (m, solution) in solutions.iter_mut().enumerate() {
            leg.violation[m % count] = leg.violation[m % count].max(solution.kkt_ratio * tol);
            if !self.is_gaussian() {
                self.solver.balance(&mut solution.point, m >= count);
            }
        }
        Ok(self.units.coefficients(&solutions))
    }
}
