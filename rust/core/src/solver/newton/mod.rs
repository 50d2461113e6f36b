//! Active-set Newton steps.
//!
//! Each free coordinate keeps to one side of zero, where the penalty is smooth. A round frees the
//! coordinates that violate the optimality conditions, steps to the minimum of a quadratic model,
//! and fixes any coordinate that reaches zero or a bound on the way.

mod cholesky;
mod inverse;
mod lbfgs;
mod step;

use inverse::InverseHessian;
pub use inverse::LARGEST_FACTOR;

use super::{Extrapolation, Minimiser, WorkingSet};
use crate::Result;
use crate::kernels::{dot, elementwise, max_of, vectorized};
use crate::objective::Hessian;
use crate::penalty::Accuracy;

/// Rounds without any gain after which rounding error has taken over.
const PATIENCE: usize = 40;
/// An extrapolation that is this far within the tolerance has followed a straight stretch.
const STRAIGHT: f64 = 1e-5;
/// After more rounds than this, ridge starts its next penalty from the extrapolated point. That
/// costs an evaluation, and saves nine in ten of them on wide, sparse Poisson data.
const SLOW: usize = 3;

pub struct Newton {
    inverse: InverseHessian,
    /// The L2 strength that the recorded steps allow for.
    ridge: f64,
    /// For a free coordinate, its side of zero: ±1.
    side: Vec<f64>,
    /// The violations expected at the new penalty if no coordinate is freed.
    forecast: Vec<f64>,
    /// What the first step at the last penalty left undone because curvature changes along the
    /// way, per unit of L1 or L2 strength. The next first step allows for as much.
    drift: Vec<f64>,
    penalised_neg_gradient: Vec<f64>,
    /// Coordinates that were found to depend on the free ones, at this penalty.
    dependent: Vec<usize>,
    /// The coordinates that are being freed.
    entrants: Vec<usize>,
    /// The rounds that the last penalty took.
    rounds: usize,
}

impl Minimiser for Newton {
    /// The factor is kept for the coordinates that stay free.
    fn renumber(&mut self, set: &WorkingSet, moved: &[Option<usize>]) {
        let len = set.coordinates.len();
        self.inverse.renumber(moved, len);
        self.inverse.costs = set.costs;
        self.side = set.current.b.iter().map(|b| b.signum()).collect();
        self.drift = vec![0.0; len];
        self.forecast.resize(len, 0.0);
        self.penalised_neg_gradient.resize(len, 0.0);
    }

    fn minimise(
        &mut self,
        set: &mut WorkingSet,
        ahead: Option<Extrapolation>,
        mut accuracy: Accuracy,
    ) -> Result<(f64, usize)> {
        self.dependent.clear();
        let shift = set.strength.l2 - std::mem::replace(&mut self.ridge, set.strength.l2);
        if shift != 0.0 {
            self.inverse.lbfgs.shift_ridge(shift, &set.terms.l2);
        }
        if set.strength.l1 == 0.0 && self.rounds > SLOW && ahead.is_some_and(|ahead| ahead.moved) {
            self.leap(set);
        }
        let ahead = ahead.filter(|_| set.strength.l1 > 0.0);
        if let Some(ahead) = ahead {
            let iterate = (&set.trial.b[..], &set.trial.neg_gradient[..]);
            set.terms.violations(set.strength, accuracy, iterate, &mut self.forecast);
            if let Some(kkt_ratio) = self.follow_straight(set, ahead) {
                return Ok((kkt_ratio, 0));
            }
        } else {
            // Where the kink has come or gone, the sides follow.
            self.side.iter_mut().zip(&set.current.b).for_each(|(side, b)| *side = b.signum());
        }
        let (mut foreseen, noise) = (ahead.is_some(), accuracy.noise);
        let (mut iterations, mut idle, mut best, mut before) = (0, 0, f64::INFINITY, f64::INFINITY);
        loop {
            set.control.check()?;
            // The first rounds try to beat the typical error, and later ones settle for its bound.
            accuracy.noise = noise.max(set.rounding_error() * f64::from(1 << iterations.min(4)));
            let (kkt_ratio, inverse) = (set.test(accuracy), &mut self.inverse);
            if kkt_ratio <= 1.0 && inverse.factored && std::mem::take(&mut accuracy.sharpen) {
                inverse.refresh(set)?;
                self.admit(set, false, kkt_ratio)?;
                self.step(set, false)?;
                continue;
            }
            if kkt_ratio <= 1.0 || iterations >= accuracy.max_iter || idle >= PATIENCE {
                self.rounds = iterations;
                return Ok((kkt_ratio, iterations));
            }
            let inside = worst_of_free(set, &inverse.free);
            if iterations == 0 {
                inverse.begin(set)?;
            } else if idle % (PATIENCE / 4) == PATIENCE / 4 - 1 {
                inverse.escalate(set)?;
            } else if inside > 1.0 && inside > 0.02 * before && (inverse.factored || iterations > 3)
            {
                inverse.charge(set)?;
            }
            self.admit(set, std::mem::take(&mut foreseen), inside)?;
            // A factor that has lost its digits can crawl for ever, gaining a little each round.
            let crawls =
                iterations > 3 * PATIENCE && self.inverse.factored && !self.inverse.is_regular();
            let gained = self.step(set, iterations == 0)? && !crawls;
            idle = if gained || kkt_ratio < 0.9 * best { 0 } else { idle + 1 };
            (iterations, best, before) = (iterations + 1, best.min(kkt_ratio), kkt_ratio);
        }
    }
}

/// The worst violation among the `free` coordinates.
fn worst_of_free(set: &mut WorkingSet, free: &[f64]) -> f64 {
    vectorized!({
        for ((size, violation), free) in set.spare.iter_mut().zip(&set.violation).zip(free) {
            *size = violation.abs() * free;
        }
    });
    max_of(&set.spare)
}

impl Newton {
    pub fn new(set: &WorkingSet) -> Self {
        let mut newton = Self {
            inverse: InverseHessian::new(),
            ridge: set.strength.l2,
            side: Vec::new(),
            forecast: Vec::new(),
            drift: Vec::new(),
            penalised_neg_gradient: Vec::new(),
            dependent: Vec::new(),
            entrants: Vec::new(),
            rounds: 0,
        };
        newton.renumber(set, &[]);
        newton
    }

    /// A lasso path is piecewise linear, and so are its gradients. Moves to the extrapolated point
    /// if it is the solution, unless rows would have to be revisited, and returns its KKT ratio.
    fn follow_straight(&self, set: &mut WorkingSet, ahead: Extrapolation) -> Option<f64> {
        let linear =
            set.objective.hessian() == Hessian::Constant && set.objective.scanner().is_none();
        if !(ahead.straight && linear) {
            return None;
        }
        set.spare.iter_mut().zip(&self.forecast).for_each(|(size, signed)| *size = signed.abs());
        let kkt_ratio = Some(max_of(&set.spare)).filter(|&worst| worst <= STRAIGHT)?;
        let slopes = [&set.current, &set.trial].map(|at| dot(&at.neg_gradient, &set.direction));
        set.trial.loss = set.current.loss - slopes[0].midpoint(slopes[1]);
        std::mem::swap(&mut set.current, &mut set.trial);
        Some(kkt_ratio)
    }

    /// Frees the fixed coordinates that should move. `inside` is the free ones' worst violation.
    fn admit(&mut self, set: &mut WorkingSet, foreseen: bool, inside: f64) -> Result<()> {
        let settled = inside <= 1.0;
        if settled {
            self.dependent.clear();
        }
        let (violation, threshold) = if foreseen && !settled {
            (&self.forecast, 1.0)
        } else {
            (&set.violation, (0.25 * inside).max(1.0))
        };
        // Nearly all fixed coordinates stay so, which a branch on `free` alone could not foresee.
        let (n, l1, terms) = (violation.len(), set.strength.l1, &set.terms);
        elementwise!(n, {
            let (b, factor, free) = (&set.current.b[..n], &terms.l1[..n], &self.inverse.free[..n]);
            let (l1, threshold, violation, out) =
                (l1, threshold, &violation[..n], &mut set.spare[..n]);
            for j in 0..n {
                let stays =
                    (b[j] == 0.0) & (l1 * factor[j] > 0.0) & (violation[j].abs() <= threshold);
                out[j] = if stays { 1.0 } else { free[j] };
            }
        });
        // Those at a kink or a bound come last.
        let (entrants, mut smooth) = (&mut self.entrants, 0);
        entrants.clear();
        for (j, _) in set.spare.iter().enumerate().filter(|(_, passed)| **passed == 0.0) {
            let (b, kinked) = (set.current.b[j], l1 * terms.l1[j] > 0.0);
            let interior = terms.lower[j] < b && b < terms.upper[j] && (b != 0.0 || !kinked);
            if (interior || violation[j].abs() > threshold) && !self.dependent.contains(&j) {
                self.side[j] = if b == 0.0 { violation[j].signum() } else { b.signum() };
                let last = kinked && !interior;
                entrants.insert(if last { entrants.len() } else { smooth }, j);
                smooth += usize::from(!last);
            }
        }
        if entrants.is_empty() {
            return Ok(());
        }
        // The worst come first. Rounding to f32 lets the column order decide between duplicates.
        entrants[smooth..]
            .sort_by_key(|&j| std::cmp::Reverse((violation[j].abs() as f32).to_bits()));
        entrants.truncate(smooth + 8.max(self.inverse.count() / 2));
        // A dependent column enters only to be exchanged for a free one, once those are optimal.
        let exchange = entrants.iter().copied().find(|&j| settled && violation[j].abs() > 1.0);
        self.inverse.admit(set, entrants, exchange)?;
        self.dependent.extend(entrants.iter().filter(|&&j| self.inverse.free[j] == 0.0));
        Ok(())
    }
}
