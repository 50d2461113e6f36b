//! From one penalty to the next: what extrapolating the path can tell before any step is taken.

use super::step::interval;
use super::{Accuracy, Solver, Strength};
use crate::kernels::{dot, larger, max_of, smaller, vectorized};
use crate::objective::Hessian;

/// An extrapolation that is this far within the tolerance has followed a straight stretch.
const STRAIGHT: f64 = 1e-5;

pub enum Outlook {
    /// The extrapolated point is the solution, with this KKT ratio.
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
            self.inverse.lbfgs.shift_ridge(strength.l2 - old.l2, &self.terms.l2);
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
            (&self.trial.b, &self.trial.neg_gradient),
            &mut self.forecast,
        );

        // A lasso path is piecewise linear, and so are its gradients. Rows would have to be revisited.
        if straight
            && self.objective.hessian() == Hessian::Constant
            && self.objective.scanner().is_none()
        {
            self.forecast
                .iter()
                .zip(&mut self.penalised_neg_gradient)
                .for_each(|(violation, size)| *size = violation.abs());
            let kkt_ratio = max_of(&self.penalised_neg_gradient);
            if kkt_ratio <= STRAIGHT {
                let neg_gradients = dot(&self.current.neg_gradient, &self.direction)
                    + dot(&self.trial.neg_gradient, &self.direction);
                self.trial.loss = self.current.loss - 0.5 * neg_gradients;
                std::mem::swap(&mut self.current, &mut self.trial);
                return Outlook::Solved(kkt_ratio);
            }
        }
        // A factor predicts better than extrapolation does, but a diagonal worse.
        if reach.is_some() && !self.inverse.factored && self.leap() {
            Outlook::Unknown
        } else {
            Outlook::Foreseen
        }
    }

    /// Puts in `trial` the point `reach` times as far again along the path, with its gradients, and in
    /// `direction` the step there. An unknown gradient is taken to `shrink` with the penalty. Returns
    /// whether all were known and no coordinate met zero or a bound.
    /// The current solution becomes the `earlier` one.
    fn extrapolate(&mut self, reach: Option<f64>, shrink: f64) -> bool {
        let (n, l1, terms) = (self.side.len(), self.strength.l1, &self.terms);
        let (b, neg_gradient, side) =
            (&self.current.b[..n], &self.current.neg_gradient[..n], &self.side[..n]);
        let (old_b, old_neg_gradient) =
            (&mut self.earlier.b[..n], &mut self.earlier.neg_gradient[..n]);
        let (new_b, new_neg_gradient) = (&mut self.trial.b[..n], &mut self.trial.neg_gradient[..n]);
        let (factor, lower, upper) = (&terms.l1[..n], &terms.lower[..n], &terms.upper[..n]);
        let (free, step) = (&self.inverse.free[..n], &mut self.direction[..n]);
        let (for_b, for_gradient) = (reach.unwrap_or(0.0), reach.unwrap_or(f64::NAN));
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
                    let ahead =
                        neg_gradient[j] + for_gradient * (neg_gradient[j] - old_neg_gradient[j]);
                    new_neg_gradient[j] =
                        if ahead.is_nan() { shrink * neg_gradient[j] } else { ahead };
                    straight &= !ahead.is_nan();
                }
            },
        );
        old_b.copy_from_slice(b);
        old_neg_gradient.copy_from_slice(neg_gradient);
        straight
    }

    /// Moves to `trial` if that is better.
    fn leap(&mut self) -> bool {
        let better = self.current_value() > self.evaluate_trial();
        if better {
            let at_end = |&j: &usize| {
                let (low, high) = self.interval(j);
                self.inverse.free[j] > 0.0 && (self.trial.b[j] == low || self.trial.b[j] == high)
            };
            let stopped: Vec<usize> = (0..self.side.len()).filter(at_end).collect();
            stopped.iter().for_each(|&j| self.inverse.fix(j));
            self.accept(&stopped);
        } else {
            self.evaluate_current();
        }
        better
    }
}
