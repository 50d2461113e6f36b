//! Minimises a loss plus a penalty over a working set, at one penalty after another.
//!
//! Coordinate [descent] is the base solver. [Newton](newton) steps take over where a factor of the
//! Hessian is cheap, or where descent crawls. Both start from the solution before, and both stop on
//! the same test of exact gradients. A penalty on blocks of coefficients has [its own](grouped) pair.

mod abreast;
mod descent;
mod grouped;
mod newton;
mod pace;
mod working_set;

pub use abreast::SolverAbreast;
use descent::Descent;
use grouped::BlockDescent;
pub use newton::LARGEST_FACTOR;
use newton::Newton;
pub use pace::Pace;
use working_set::{Extrapolation, Iterate, WorkingSet};

use crate::kernels::axpy;
use crate::objective::{Coordinate, Objective};
use crate::penalty::{Accuracy, Penalty, Strength, Terms};
use crate::settings::Method;
use crate::{Control, Result};

/// The rounding of the coefficients excuses a violation only up to this share of the penalty.
const EXCUSABLE: f64 = 0.1;

/// The nonzero coefficients, sorted by coordinate.
pub type Point = Vec<(Coordinate, f64)>;

#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Solution {
    pub point: Point,
    /// The worst violation of the optimality conditions, as a multiple of its limit.
    pub kkt_ratio: f64,
    pub iterations: usize,
}

/// A way to move the working set's point to the minimum at its penalty.
trait Minimiser {
    /// The working set has changed: old coordinate `j` is now at `moved[j]`, if it is nonzero.
    fn renumber(&mut self, set: &WorkingSet, moved: &[Option<usize>]);

    /// Returns the worst KKT ratio reached, and the rounds taken. `ahead` describes `set.trial`.
    fn minimise(
        &mut self,
        set: &mut WorkingSet,
        ahead: Option<Extrapolation>,
        accuracy: Accuracy,
    ) -> Result<(f64, usize)>;
}

pub struct Solver<'a> {
    set: WorkingSet<'a>,
    penalty: &'a Penalty,
    pub pace: Pace,
    descent: Descent,
    /// Made when it is first needed, and dropped while descent runs.
    newton: Option<Newton>,
    grouped: Option<BlockDescent>,
    /// The penalties that were announced, and are still to be solved at.
    announced: &'a [Strength],
}

impl<'a> Solver<'a> {
    pub fn new(
        objective: &'a mut dyn Objective,
        penalty: &'a Penalty,
        pace: Pace,
        control: &'a Control,
    ) -> Self {
        let set = WorkingSet::new(objective, control);
        let descent = Descent::default();
        Self { set, penalty, pace, descent, newton: None, grouped: None, announced: &[] }
    }

    pub fn coordinates(&self) -> &[Coordinate] {
        &self.set.coordinates
    }

    pub fn objective(&mut self) -> &mut dyn Objective {
        self.set.objective
    }

    /// Changes the working set, which is sorted, and moves to `point`, a solution at `strength`.
    pub fn restart(&mut self, coordinates: Vec<Coordinate>, point: &Point, strength: Strength) {
        let (set, len, b) = (&mut self.set, coordinates.len(), values_at(point, &coordinates));
        let mut moved: Vec<_> = positions(&coordinates, set.coordinates.iter().copied()).collect();
        let mut earlier =
            Iterate { b: vec![0.0; len], neg_gradient: vec![f64::NAN; len], loss: 0.0 };
        for (old, new) in moved.iter_mut().enumerate() {
            if let Some(j) = *new {
                earlier.b[j] = set.earlier.b[old];
                earlier.neg_gradient[j] = set.earlier.neg_gradient[old];
            }
            *new = new.filter(|&j| b[j] != 0.0);
        }
        set.costs = set.objective.select(&coordinates);
        set.terms = Terms::new(self.penalty, &coordinates);
        set.earlier_strength = set.earlier_strength.filter(|_| strength == set.strength);
        set.current = Iterate { b, neg_gradient: vec![0.0; len], loss: 0.0 };
        set.trial = set.current.clone();
        for vector in [&mut set.violation, &mut set.direction, &mut set.spare] {
            vector.resize(len, 0.0);
        }
        (set.coordinates, set.earlier, set.strength) = (coordinates, earlier, strength);
        set.evaluate_current();
        self.descent.renumber(set, &moved);
        self.grouped.iter_mut().for_each(|grouped| grouped.renumber(set, &moved));
        self.newton.iter_mut().for_each(|newton| newton.renumber(set, &moved));
    }

    /// Tells it the solution before the current one, to extrapolate from, unless it knows one.
    pub fn recall(&mut self, point: &Point, strength: Strength) {
        let set = &mut self.set;
        if set.earlier_strength.is_none() {
            (set.earlier.b, set.earlier_strength) =
                (values_at(point, &set.coordinates), Some(strength));
            set.earlier.neg_gradient.fill(f64::NAN);
        }
    }

    /// Tells it that the next solves are at these penalties.
    pub fn announce(&mut self, strengths: &'a [Strength]) {
        self.announced = strengths;
    }

    /// From now on, takes `tilt · b` off the objective.
    pub fn tilt(&mut self, tilt: Vec<f64>) {
        let (set, mut change) = (&mut self.set, tilt.clone());
        axpy(-1.0, &std::mem::replace(&mut set.tilt, tilt), &mut change);
        set.current.add_linear_term(&change);
        set.earlier.add_linear_term(&change);
        set.loss_scale = set.loss_scale.max(set.current.loss.abs());
    }

    /// Solves at `strength`, from the previous solution. An objective with a scanner is left
    /// evaluated there.
    pub fn solve(&mut self, strength: Strength, accuracy: Accuracy) -> Result<Solution> {
        let set = &mut self.set;
        let (mut ahead, mut iterations) = (set.advance(strength), 0);
        let is_grouped = set.terms.blocks(strength).is_some();
        self.announced.split_off_first();
        if !is_grouped && let Some(budget) = self.pace.budget_for_descent(set) {
            self.newton = None;
            self.descent.budget = budget;
            let (kkt_ratio, rounds) = self.descent.minimise(set, ahead.take(), accuracy)?;
            let finished = kkt_ratio <= 1.0 || rounds >= accuracy.max_iter;
            if self.pace.record(set, budget - self.descent.budget, finished) {
                return Ok(self.solution(kkt_ratio, rounds));
            }
            (self.descent, iterations) = (Descent::default(), rounds);
        }
        let minimiser: &mut dyn Minimiser = if is_grouped {
            let forced = self.pace.forced() == Some(Method::Newton);
            let grouped = self.grouped.get_or_insert_with(|| BlockDescent::new(set, forced));
            if ahead.is_some() {
                grouped.draft(set, self.announced, accuracy)?;
            }
            grouped
        } else {
            self.newton.get_or_insert_with(|| Newton::new(set))
        };
        let rest = Accuracy { max_iter: accuracy.max_iter - iterations, ..accuracy };
        let (mut kkt_ratio, rounds) = minimiser.minimise(set, ahead, rest)?;
        let rounded = 16.0 * set.rounding_error() > accuracy.noise.max(1e-4 * accuracy.floor);
        if rounded && strength != Strength::default() {
            let excusable = Accuracy { tol: accuracy.tol.max(EXCUSABLE), ..accuracy };
            kkt_ratio = kkt_ratio.max(set.test(excusable));
        }
        Ok(self.solution(kkt_ratio, iterations + rounds))
    }

    fn solution(&self, kkt_ratio: f64, iterations: usize) -> Solution {
        let Iterate { b, loss, .. } = &self.set.current;
        let kkt_ratio = if loss.is_finite() { kkt_ratio } else { f64::INFINITY };
        Solution { point: point_of(&self.set.coordinates, b), kkt_ratio, iterations }
    }
}

/// The nonzero ones of `b`.
pub fn point_of(coordinates: &[Coordinate], b: &[f64]) -> Point {
    // Without a branch, since zeros fall unpredictably.
    let blank = (Coordinate { output: 0, column: 0 }, 0.0);
    let (mut point, mut count) = (vec![blank; b.iter().filter(|&&b| b != 0.0).count() + 1], 0);
    for (&coordinate, &b) in coordinates.iter().zip(b) {
        point[count] = (coordinate, b);
        count += usize::from(b != 0.0);
    }
    point.truncate(count);
    point
}

/// The value of `point` at each of `coordinates`, which are sorted.
pub fn values_at(point: &Point, coordinates: &[Coordinate]) -> Vec<f64> {
    let mut b = vec![0.0; coordinates.len()];
    for (j, &(_, value)) in positions(coordinates, point.iter().map(|term| term.0)).zip(point) {
        if let Some(j) = j {
            b[j] = value;
        }
    }
    b
}

/// The position in `sorted` of each of `wanted`, which is sorted too.
fn positions(
    sorted: &[Coordinate],
    wanted: impl Iterator<Item = Coordinate>,
) -> impl Iterator<Item = Option<usize>> {
    let mut at = 0;
    wanted.map(move |coordinate| {
        while sorted.get(at).is_some_and(|&other| other < coordinate) {
            at += 1;
        }
        (sorted.get(at) == Some(&coordinate)).then_some(at)
    })
}
