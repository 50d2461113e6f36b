//! One step of the solver: where to go, and how far.

use super::Newton;
use crate::Result;
use crate::kernels::{axpy, dot, elementwise, larger, max_of, vectorized};
use crate::objective::Hessian;
use crate::solver::working_set::WorkingSet;

/// The share of the predicted decrease that a step must achieve.
const SUFFICIENT: f64 = 1e-4;
/// The share of a first step's shortfall that is added to the drift. All of it would overshoot.
const DAMPING: f64 = 0.6;

impl Newton {
    /// Steps towards the model's minimum, and returns whether the objective fell measurably.
    pub(super) fn step(&mut self, set: &mut WorkingSet, first: bool) -> Result<bool> {
        set.trial.b.copy_from_slice(&set.current.b);
        self.write_penalised_neg_gradient(set);
        let drifts =
            first && self.inverse.is_regular() && set.objective.hessian() == Hessian::Varying;
        let size = set.strength.l1 + set.strength.l2;
        if drifts {
            axpy(size, &self.drift, &mut self.penalised_neg_gradient);
        }
        let stopped = self.walk(set);

        let start = set.current_value();
        let noise = 16.0 * set.rounding_of_loss(start);
        set.direction.copy_from_slice(&set.trial.b);
        axpy(-1.0, &set.current.b, &mut set.direction);
        self.write_penalised_neg_gradient(set);
        let promised = dot(&self.penalised_neg_gradient, &set.direction);
        let (mut length, mut gain) = (1.0, None);
        while promised > 0.0 && length > 1e-30 {
            let fall = start - set.evaluate_trial();
            if fall + noise >= SUFFICIENT * length * promised
                || Self::still_falling(set, length, promised, fall)
            {
                gain = Some(fall);
                break;
            }
            // The minimum of the parabola through what is known, kept within reason.
            let shrink = 0.5 * length * promised / (length * promised - fall);
            length *= if shrink > 0.1 { shrink.min(0.5) } else { 0.1 };
            set.trial.b.copy_from_slice(&set.current.b);
            axpy(length, &set.direction, &mut set.trial.b);
        }

        let Some(gain) = gain else {
            set.evaluate_current();
            let corrected = !self.inverse.lbfgs.is_empty();
            self.inverse.lbfgs.clear();
            if stopped.is_empty() && !corrected && !self.inverse.fresh {
                self.inverse.refresh(set)?;
            }
            return Ok(false);
        };
        self.accept(set, &stopped);
        if drifts && size > 0.0 {
            self.write_penalised_neg_gradient(set);
            let (keep, gain) = (f64::from(length == 1.0), DAMPING / size);
            for ((drift, descent), free) in
                self.drift.iter_mut().zip(&self.penalised_neg_gradient).zip(&self.inverse.free)
            {
                *drift = keep * free * (*drift + gain * descent);
            }
        }
        if length < 0.3 && self.inverse.factored {
            self.inverse.refresh(set)?;
        }
        Ok(gain > noise)
    }

    /// Moves to the extrapolated point in `trial`, if it is better. Fixed coordinates stay put.
    pub(super) fn leap(&mut self, set: &mut WorkingSet) {
        for j in (0..set.trial.b.len()).filter(|&j| self.inverse.free[j] == 0.0) {
            set.trial.b[j] = set.current.b[j];
        }
        if set.evaluate_trial() < set.current_value() {
            self.accept(set, &[]);
        } else {
            set.evaluate_current();
        }
    }

    /// The gradient of the penalised objective, with each coordinate on its side of zero.
    fn write_penalised_neg_gradient(&mut self, set: &mut WorkingSet) {
        let n = self.penalised_neg_gradient.len();
        elementwise!(n, {
            let (b, neg_gradient, side) =
                (&set.current.b[..n], &set.current.neg_gradient[..n], &self.side[..n]);
            let (l1, l2, strength) = (&set.terms.l1[..n], &set.terms.l2[..n], set.strength);
            let descent = &mut self.penalised_neg_gradient[..n];
            for j in 0..n {
                descent[j] =
                    neg_gradient[j] - strength.l2 * l2[j] * b[j] - strength.l1 * l1[j] * side[j];
            }
        });
    }

    /// Moves `trial` to the model's minimum, fixing the coordinates that reach zero or a bound,
    /// and returns those. With a factor the direction is found again after each of them.
    fn walk(&mut self, set: &mut WorkingSet) -> Vec<usize> {
        let (mut stopped, mut left) = (Vec::new(), None);
        loop {
            set.direction.copy_from_slice(&self.penalised_neg_gradient);
            self.inverse.apply(&mut set.direction, left);
            let ratio = self.ratio_test(set);
            if ratio < 1.0 {
                axpy(1.0, &set.direction, &mut set.trial.b);
                return stopped;
            }
            // A diagonal model has no coupling to respect, so every coordinate goes as far as it can.
            let (length, first) =
                if self.inverse.factored { (1.0 / ratio, ratio) } else { (1.0, 1.0) };
            axpy(length, &set.direction, &mut set.trial.b);
            for j in (0..set.violation.len()).rev() {
                if set.violation[j] >= first {
                    let (low, high) = self.interval(set, j);
                    set.trial.b[j] = if set.direction[j] > 0.0 { high } else { low };
                    self.inverse.fix(j);
                    stopped.push(j);
                }
            }
            if length == 1.0 {
                return stopped;
            }
            self.penalised_neg_gradient.iter_mut().for_each(|descent| *descent *= 1.0 - length);
            left = Some(1.0 - length);
        }
    }

    /// The values that coordinate `j` may take on its side of zero.
    fn interval(&self, set: &WorkingSet, j: usize) -> (f64, f64) {
        let kink = set.strength.l1 * set.terms.l1[j] * self.side[j];
        interval(kink, set.terms.lower[j], set.terms.upper[j])
    }

    /// Writes to `violation` how many times over `direction` would use up each coordinate's room,
    /// and returns the most.
    fn ratio_test(&mut self, set: &mut WorkingSet) -> f64 {
        let n = self.penalised_neg_gradient.len();
        elementwise!(n, {
            let (b, direction, side) = (&set.trial.b[..n], &set.direction[..n], &self.side[..n]);
            let (lower, upper) = (&set.terms.lower[..n], &set.terms.upper[..n]);
            let (l1, strength, ratio) = (&set.terms.l1[..n], set.strength, &mut set.violation[..n]);
            for j in 0..n {
                let (low, high) = interval(strength.l1 * l1[j] * side[j], lower[j], upper[j]);
                let (above, below) = (high - b[j], b[j] - low);
                let room = larger(if direction[j] > 0.0 { above } else { below }, 0.0);
                // `larger` turns the NaN of 0 / 0 into 0.
                ratio[j] = larger(direction[j].abs() / room, 0.0);
            }
        });
        max_of(&set.violation)
    }

    /// Judges a step by its gradients, which stay accurate when losses differ only by rounding.
    fn still_falling(set: &WorkingSet, length: f64, promised: f64, fall: f64) -> bool {
        let turned = |j: usize| {
            let ridge = set.strength.l2 * set.terms.l2[j] * length * set.direction[j];
            (set.current.neg_gradient[j] - set.trial.neg_gradient[j] + ridge) * set.direction[j]
        };
        let negligible = 1e-9 * set.loss_scale;
        let allowed = if length * promised < negligible { 1.9 * promised } else { promised };
        fall > -negligible && (0..set.direction.len()).map(turned).sum::<f64>() <= allowed
    }

    /// Makes `trial` current. The step there teaches the model, apart from the `stopped` coordinates.
    fn accept(&mut self, set: &mut WorkingSet, stopped: &[usize]) {
        std::mem::swap(&mut set.current, &mut set.trial);
        self.inverse.fresh = false;
        if self.inverse.is_exact(set.objective.hessian(), set.strength.l2) {
            return;
        }
        let (n, ridge, new, old) =
            (self.penalised_neg_gradient.len(), set.strength.l2, &set.current, &set.trial);
        let (b, neg_gradient, l2) = (&new.b[..n], &new.neg_gradient[..n], &set.terms.l2[..n]);
        let (old_b, old_neg_gradient) = (&old.b[..n], &old.neg_gradient[..n]);
        self.inverse.learn(stopped, |step, change| {
            let (step, change) = (&mut step[..n], &mut change[..n]);
            vectorized!({
                for j in 0..n {
                    step[j] = b[j] - old_b[j];
                    change[j] = old_neg_gradient[j] - neg_gradient[j] + ridge * l2[j] * step[j];
                }
            });
        });
    }
}

/// `kink` has the sign of the coordinate's side of zero, or is 0 if it may cross.
#[inline(always)]
fn interval(kink: f64, lower: f64, upper: f64) -> (f64, f64) {
    (if kink > 0.0 { 0.0 } else { lower }, if kink < 0.0 { 0.0 } else { upper })
}
