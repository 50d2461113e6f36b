//! One step of the solver: where to go, and how far.

use super::{InverseHessian, Solver};
use crate::Result;
use crate::kernels::{axpy, dot, larger, max_of, vectorized};
use crate::objective::Hessian;

/// The share of the predicted decrease that a step must achieve.
const SUFFICIENT: f64 = 1e-4;
/// The share of a first step's shortfall that is added to the drift. All of it would overshoot.
const DAMPING: f64 = 0.6;

impl Solver<'_> {
    /// Steps towards the model's minimum, and returns whether the objective fell measurably.
    pub(super) fn step(&mut self, first: bool) -> Result<bool> {
        self.trial.b.copy_from_slice(&self.current.b);
        self.write_penalised_neg_gradient();
        let drifts =
            first && self.inverse.is_regular() && self.objective.hessian() == Hessian::Varying;
        let size = self.strength.l1 + self.strength.l2;
        if drifts {
            axpy(size, &self.drift, &mut self.penalised_neg_gradient);
        }
        let stopped = self.walk();

        let start = self.current_value();
        self.loss_scale = self.loss_scale.max(self.objective.magnitude());
        let noise = 16.0 * f64::EPSILON * self.loss_scale.max(start.abs());
        self.direction.copy_from_slice(&self.trial.b);
        axpy(-1.0, &self.current.b, &mut self.direction);
        self.write_penalised_neg_gradient();
        let promised = dot(&self.penalised_neg_gradient, &self.direction);
        let (mut length, mut gain) = (1.0, None);
        while promised > 0.0 && length > 1e-30 {
            let fall = start - self.evaluate_trial();
            if fall + noise >= SUFFICIENT * length * promised
                || self.still_falling(length, promised, fall)
            {
                gain = Some(fall);
                break;
            }
            // The minimum of the parabola through what is known, kept within reason.
            let shrink = 0.5 * length * promised / (length * promised - fall);
            length *= if shrink > 0.1 { shrink.min(0.5) } else { 0.1 };
            self.trial.b.copy_from_slice(&self.current.b);
            axpy(length, &self.direction, &mut self.trial.b);
        }

        let Some(gain) = gain else {
            self.evaluate_current();
            let corrected = !self.inverse.lbfgs.is_empty();
            self.inverse.lbfgs.clear();
            if stopped.is_empty() && !corrected && !self.inverse.fresh {
                self.with_inverse(InverseHessian::refresh)?;
            }
            return Ok(false);
        };
        self.accept(&stopped);
        if drifts && size > 0.0 {
            self.write_penalised_neg_gradient();
            let (keep, gain) = (f64::from(length == 1.0), DAMPING / size);
            for ((drift, descent), free) in
                self.drift.iter_mut().zip(&self.penalised_neg_gradient).zip(&self.inverse.free)
            {
                *drift = keep * free * (*drift + gain * descent);
            }
        }
        if length < 0.3 && self.inverse.factored {
            self.with_inverse(InverseHessian::refresh)?;
        }
        Ok(gain > noise)
    }

    /// The gradient of the penalised objective, with each coordinate on its side of zero.
    fn write_penalised_neg_gradient(&mut self) {
        let (n, strength) = (self.penalised_neg_gradient.len(), self.strength);
        let (b, neg_gradient, side) =
            (&self.current.b[..n], &self.current.neg_gradient[..n], &self.side[..n]);
        let (l1, l2, descent) =
            (&self.terms.l1[..n], &self.terms.l2[..n], &mut self.penalised_neg_gradient[..n]);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..n {
                    descent[j] = neg_gradient[j]
                        - strength.l2 * l2[j] * b[j]
                        - strength.l1 * l1[j] * side[j];
                }
            },
        );
    }

    /// Moves `trial` to the model's minimum, fixing the coordinates that reach zero or a bound,
    /// and returns those. With a factor the direction is found again after each of them.
    fn walk(&mut self) -> Vec<usize> {
        let mut stopped = Vec::new();
        loop {
            self.direction.copy_from_slice(&self.penalised_neg_gradient);
            self.inverse.apply(&mut self.direction);
            let ratio = self.ratio_test();
            if ratio < 1.0 {
                axpy(1.0, &self.direction, &mut self.trial.b);
                return stopped;
            }
            // A diagonal model has no coupling to respect, so every coordinate goes as far as it can.
            let (length, first) =
                if self.inverse.factored { (1.0 / ratio, ratio) } else { (1.0, 1.0) };
            axpy(length, &self.direction, &mut self.trial.b);
            for j in (0..self.violation.len()).rev() {
                if self.violation[j] >= first {
                    let (low, high) = self.interval(j);
                    self.trial.b[j] = if self.direction[j] > 0.0 { high } else { low };
                    self.inverse.fix(j);
                    stopped.push(j);
                }
            }
            if length == 1.0 {
                return stopped;
            }
            self.penalised_neg_gradient.iter_mut().for_each(|descent| *descent *= 1.0 - length);
        }
    }

    /// The values that coordinate `j` may take on its side of zero.
    pub(super) fn interval(&self, j: usize) -> (f64, f64) {
        let kink = self.strength.l1 * self.terms.l1[j] * self.side[j];
        interval(kink, self.terms.lower[j], self.terms.upper[j])
    }

    /// Writes to `violation` how many times over `direction` would use up each coordinate's room,
    /// and returns the most.
    fn ratio_test(&mut self) -> f64 {
        let (n, strength) = (self.penalised_neg_gradient.len(), self.strength);
        let (b, direction, side) = (&self.trial.b[..n], &self.direction[..n], &self.side[..n]);
        let (l1, lower, upper) =
            (&self.terms.l1[..n], &self.terms.lower[..n], &self.terms.upper[..n]);
        let ratio = &mut self.violation[..n];
        vectorized(
            #[inline(always)]
            || {
                for j in 0..n {
                    let (low, high) = interval(strength.l1 * l1[j] * side[j], lower[j], upper[j]);
                    let (above, below) = (high - b[j], b[j] - low);
                    let room = larger(if direction[j] > 0.0 { above } else { below }, 0.0);
                    // `larger` turns the NaN of 0 / 0 into 0.
                    ratio[j] = larger(direction[j].abs() / room, 0.0);
                }
            },
        );
        max_of(ratio)
    }

    pub(super) fn current_value(&mut self) -> f64 {
        self.current.loss + self.terms.value(self.strength, &self.current.b, &mut self.violation)
    }

    /// Returns the penalised objective at `trial`.
    pub(super) fn evaluate_trial(&mut self) -> f64 {
        self.trial.loss = self.objective.evaluate(&self.trial.b, &mut self.trial.neg_gradient);
        self.trial.loss + self.terms.value(self.strength, &self.trial.b, &mut self.violation)
    }

    /// Judges a step by its gradients, which stay accurate when losses differ only by rounding.
    fn still_falling(&self, length: f64, promised: f64, fall: f64) -> bool {
        let turned = |j: usize| {
            let ridge = self.strength.l2 * self.terms.l2[j] * length * self.direction[j];
            (self.current.neg_gradient[j] - self.trial.neg_gradient[j] + ridge) * self.direction[j]
        };
        let negligible = 1e-9 * self.loss_scale;
        let allowed = if length * promised < negligible { 1.9 * promised } else { promised };
        fall > -negligible && (0..self.direction.len()).map(turned).sum::<f64>() <= allowed
    }

    /// Makes `trial` current. The step there teaches the model, apart from the `stopped` coordinates.
    pub(super) fn accept(&mut self, stopped: &[usize]) {
        std::mem::swap(&mut self.current, &mut self.trial);
        self.inverse.fresh = false;
        if self.inverse.is_exact(self.objective.hessian(), self.strength.l2) {
            return;
        }
        let (n, ridge, new, old) =
            (self.penalised_neg_gradient.len(), self.strength.l2, &self.current, &self.trial);
        let (b, neg_gradient, l2) = (&new.b[..n], &new.neg_gradient[..n], &self.terms.l2[..n]);
        let (old_b, old_neg_gradient) = (&old.b[..n], &old.neg_gradient[..n]);
        self.inverse.learn(stopped, |step, change| {
            let (step, change) = (&mut step[..n], &mut change[..n]);
            vectorized(
                #[inline(always)]
                || {
                    for j in 0..n {
                        step[j] = b[j] - old_b[j];
                        change[j] = old_neg_gradient[j] - neg_gradient[j] + ridge * l2[j] * step[j];
                    }
                },
            );
        });
    }
}

/// `kink` has the sign of the coordinate's side of zero, or is 0 if it may cross.
#[inline(always)]
pub(super) fn interval(kink: f64, lower: f64, upper: f64) -> (f64, f64) {
    (if kink > 0.0 { 0.0 } else { lower }, if kink < 0.0 { 0.0 } else { upper })
}
