//! From one penalty to the next: what extrapolating the path can tell before any step is taken.

use super::step::interval;
use super::{Accuracy, Solver, Strength};
use crate::kernels::{dot, larger, max_of, smaller, vectorized};
use crate::objective::Hessian;

/// An extrapolation that is this far within the tolerance has followed a straight stretch.
const STRAIGHT: f64 = 1e-5;

pub enum Outlook {
    /// The extrapolated point is the solution, with this excess.
    Solved(f64),
    /// `forecast` says which coordinates to free.
    Foreseen,
    Unknown,
}

impl Solver<'_> {
    pub(super) fn advance(&mut self, strength: Strength, accuracy: Accuracy) -> Outlook {
        let old = std::mem::replace(&mut self.strength, strength);
        self.dependent.clear();
        if strength.l2 != old.l2 {
            self.model.secants.shift_ridge(strength.l2 - old.l2, &self.terms.l2);
        }
        if strength.l1 == 0.0 || strength.l1 >= old.l1 {
            self.earlier_strength = None;
            // Where the kink has come or gone, the sides follow.
            self.side.iter_mut().zip(&self.current.b).for_each(|(side, b)| *side = b.signum());
            return Outlook::Unknown;
        }
        let reach = self
            .earlier_strength
            .replace(old)
            .map(|earlier| (old.l1 - strength.l1) / (earlier.l1 - old.l1));
        let reach = reach.filter(|&reach| reach < 3.0);
        let straight = self.extrapolate(reach, strength.l1 / old.l1);
        self.terms.violations(
            strength,
            accuracy,
            (&self.trial.b, &self.trial.slope),
            &mut self.forecast,
        );

        // A lasso path is piecewise linear, and so are its slopes. Rows would have to be revisited.
        if straight
            && self.objective.hessian() == Hessian::Constant
            && self.objective.scanner().is_none()
        {
            self.forecast
                .iter()
                .zip(&mut self.pull)
                .for_each(|(violation, size)| *size = violation.abs());
            let excess = max_of(&self.pull);
            if excess <= STRAIGHT {
                let slopes = dot(&self.current.slope, &self.direction)
                    + dot(&self.trial.slope, &self.direction);
                self.trial.loss = self.current.loss - 0.5 * slopes;
                std::mem::swap(&mut self.current, &mut self.trial);
                return Outlook::Solved(excess);
            }
        }
        // A factor predicts better than extrapolation does, but a diagonal worse.
        if reach.is_some() && !self.model.factored && self.leap() {
            Outlook::Unknown
        } else {
            Outlook::Foreseen
        }
    }

    /// Puts in `trial` the point `reach` times as far again along the path, with its slopes, and in
    /// `direction` the step there. An unknown slope is taken to `shrink` with the penalty. Returns
    /// whether all were known and no coordinate met zero or a bound. `earlier` catches up.
    fn extrapolate(&mut self, reach: Option<f64>, shrink: f64) -> bool {
        let (n, l1, terms) = (self.side.len(), self.strength.l1, &self.terms);
        let (b, slope, side) = (&self.current.b[..n], &self.current.slope[..n], &self.side[..n]);
        let (old_b, old_slope) = (&mut self.earlier.b[..n], &mut self.earlier.slope[..n]);
        let (new_b, new_slope) = (&mut self.trial.b[..n], &mut self.trial.slope[..n]);
        let (factor, lower, upper) = (&terms.l1[..n], &terms.lower[..n], &terms.upper[..n]);
        let (free, step) = (&self.model.free[..n], &mut self.direction[..n]);
        let (for_b, for_slope) = (reach.unwrap_or(0.0), reach.unwrap_or(f64::NAN));
        let mut straight = true;
        vectorized(
            #[inline(always)]
            || {
                for j in 0..n {
                    let (low, high) = interval(l1 * factor[j] * side[j], lower[j], upper[j]);
                    let moved = for_b * (b[j] - old_b[j]);
                    new_b[j] = larger(smaller(b[j] + free[j] * moved, high), low);
                    step[j] = new_b[j] - b[j];
                    straight &= new_b[j] == b[j] + moved;
                }
                for j in 0..n {
                    let ahead = slope[j] + for_slope * (slope[j] - old_slope[j]);
                    new_slope[j] = if ahead.is_nan() { shrink * slope[j] } else { ahead };
                    straight &= !ahead.is_nan();
                }
            },
        );
        old_b.copy_from_slice(b);
        old_slope.copy_from_slice(slope);
        straight
    }

    /// Moves to `trial` if that is better.
    fn leap(&mut self) -> bool {
        let better = self.current_value() > self.evaluate_trial();
        if better {
            let at_end = |&j: &usize| {
                let (low, high) = self.interval(j);
                self.model.free[j] > 0.0 && (self.trial.b[j] == low || self.trial.b[j] == high)
            };
            let stopped: Vec<usize> = (0..self.side.len()).filter(at_end).collect();
            stopped.iter().for_each(|&j| self.model.fix(j));
            self.accept(&stopped);
        } else {
            self.evaluate_current();
        }
        better
    }
}
