//! Minimises a loss plus a penalty over a working set, by active-set Newton steps.
//!
//! Each free coordinate keeps to one side of zero, where the penalty is smooth. A round frees the
//! coordinates that violate the optimality conditions, steps to the minimum of a quadratic model,
//! and fixes any coordinate that reaches zero or a bound on the way. It ends on exact gradients.

mod advance;
mod cholesky;
mod inverse;
mod lbfgs;
mod step;

use advance::Outlook;
pub use inverse::LARGEST_FACTOR;
use inverse::{Curvature, InverseHessian};

use crate::kernels::{dot, max_of, vectorized};
use crate::objective::{Coordinate, Hessian, Objective};
use crate::penalty::{Accuracy, Penalty, Strength, Terms};
use crate::{Control, Result};

/// The nonzero coefficients, sorted by coordinate.
pub type Point = Vec<(Coordinate, f64)>;

#[derive(Debug, Clone, Default)]
pub struct Solution {
    pub point: Point,
    /// The worst violation of the optimality conditions, as a multiple of its limit.
    pub kkt_ratio: f64,
    pub iterations: usize,
}

/// Rounds without any gain after which rounding error has taken over.
const PATIENCE: usize = 40;
/// The rounding of the coefficients excuses a violation only up to this share of the penalty.
const EXCUSABLE: f64 = 0.1;

/// Coefficients, with the loss and its gradient there.
#[derive(Default, Clone)]
struct Iterate {
    b: Vec<f64>,
    neg_gradient: Vec<f64>,
    loss: f64,
}

pub struct Solver<'a> {
    pub objective: &'a mut dyn Objective,
    penalty: &'a Penalty,
    control: &'a Control,
    coordinates: Vec<Coordinate>,
    terms: Terms,
    inverse: InverseHessian,
    strength: Strength,
    current: Iterate,
    trial: Iterate,
    /// The solution at the penalty before this one, from which the path is extrapolated. A gradient
    /// is NaN where it is not known.
    earlier: Iterate,
    earlier_strength: Option<Strength>,
    /// For a free coordinate, its side of zero: ±1.
    side: Vec<f64>,
    violation: Vec<f64>,
    /// The violations expected at the new penalty if no coordinate is freed.
    forecast: Vec<f64>,
    /// What the first step at the last penalty left undone because curvature changes along the
    /// way, per unit of L1 or L2 strength. The next first step allows for as much.
    drift: Vec<f64>,
    penalised_neg_gradient: Vec<f64>,
    direction: Vec<f64>,
    /// Coordinates that were found to depend on the free ones, at this penalty.
    dependent: Vec<usize>,
    /// The largest loss seen, which sets the size of rounding errors in it.
    loss_scale: f64,
}

impl<'a> Solver<'a> {
    pub fn new(
        objective: &'a mut dyn Objective,
        penalty: &'a Penalty,
        control: &'a Control,
    ) -> Self {
        Self {
            objective,
            penalty,
            control,
            coordinates: Vec::new(),
            terms: Terms::default(),
            inverse: InverseHessian::new(),
            strength: Strength::default(),
            current: Iterate::default(),
            trial: Iterate::default(),
            earlier: Iterate::default(),
            earlier_strength: None,
            side: Vec::new(),
            violation: Vec::new(),
            forecast: Vec::new(),
            drift: Vec::new(),
            penalised_neg_gradient: Vec::new(),
            direction: Vec::new(),
            dependent: Vec::new(),
            loss_scale: 0.0,
        }
    }

    pub fn coordinates(&self) -> &[Coordinate] {
        &self.coordinates
    }

    /// Changes the working set, which is sorted, and moves to `point`, a solution at `strength`.
    /// The factor is kept for the coordinates that stay free.
    pub fn restart(&mut self, coordinates: Vec<Coordinate>, point: &Point, strength: Strength) {
        let len = coordinates.len();
        let b = values_at(point, &coordinates);
        let mut moved: Vec<_> = positions(&coordinates, self.coordinates.iter().copied()).collect();
        let mut earlier =
            Iterate { b: vec![0.0; len], neg_gradient: vec![f64::NAN; len], loss: 0.0 };
        for (old, new) in moved.iter_mut().enumerate() {
            if let Some(j) = *new {
                (earlier.b[j], earlier.neg_gradient[j]) =
                    (self.earlier.b[old], self.earlier.neg_gradient[old]);
            }
            *new = new.filter(|&j| b[j] != 0.0);
        }
        self.inverse.renumber(&moved, len);
        self.inverse.costs = self.objective.select(&coordinates);
        self.terms = Terms::new(self.penalty, &coordinates);
        self.earlier_strength = self.earlier_strength.filter(|_| strength == self.strength);
        self.side = b.iter().map(|b| b.signum()).collect();
        self.current = Iterate { b, neg_gradient: vec![0.0; len], loss: 0.0 };
        self.trial = self.current.clone();
        self.drift = vec![0.0; len];
        for spare in [
            &mut self.violation,
            &mut self.forecast,
            &mut self.penalised_neg_gradient,
            &mut self.direction,
        ] {
            spare.resize(len, 0.0);
        }
        (self.coordinates, self.earlier, self.strength) = (coordinates, earlier, strength);
        self.evaluate_current();
    }

    fn evaluate_current(&mut self) {
        self.current.loss =
            self.objective.evaluate(&self.current.b, &mut self.current.neg_gradient);
        self.loss_scale = self.loss_scale.max(self.current.loss.abs());
    }

    fn with_inverse<T>(
        &mut self,
        action: impl FnOnce(&mut InverseHessian, &mut Curvature) -> T,
    ) -> T {
        let (terms, current, strength, control) =
            (&self.terms, &self.current, self.strength, self.control);
        action(
            &mut self.inverse,
            &mut Curvature { objective: self.objective, terms, current, strength, control },
        )
    }

    /// Solves at `strength`, from the previous solution. An objective with a scanner is left
    /// evaluated there.
    pub fn solve(&mut self, strength: Strength, mut accuracy: Accuracy) -> Result<Solution> {
        let mut foreseen = match self.advance(strength, accuracy) {
            Outlook::Solved(kkt_ratio) => return Ok(self.solution(kkt_ratio, 0)),
            Outlook::Foreseen => true,
            Outlook::Unknown => false,
        };
        let (mut iterations, mut idle, mut best, mut before) = (0, 0, f64::INFINITY, f64::INFINITY);
        let noise = accuracy.noise;
        let kkt_ratio = loop {
            self.control.check()?;
            let iterate = (&self.current.b[..], &self.current.neg_gradient[..]);
            // The first rounds try to beat the typical error, and later ones settle for its bound.
            accuracy.noise = noise.max(self.rounding_error() * f64::from(1 << iterations.min(4)));
            self.terms.violations(strength, accuracy, iterate, &mut self.violation);
            let (inside, outside) = self.worst_violations();
            let kkt_ratio = inside.max(outside);
            if kkt_ratio <= 1.0 && self.inverse.factored && std::mem::take(&mut accuracy.sharpen) {
                self.with_inverse(InverseHessian::refresh)?;
                self.admit(false, inside)?;
                self.step(false)?;
                continue;
            }
            if kkt_ratio <= 1.0 || iterations >= accuracy.max_iter || idle >= PATIENCE {
                break kkt_ratio;
            }
            if iterations == 0 {
                self.with_inverse(InverseHessian::begin)?;
            } else if idle % (PATIENCE / 4) == PATIENCE / 4 - 1 {
                self.with_inverse(InverseHessian::escalate)?;
            } else if inside > 1.0
                && inside > 0.02 * before
                && (self.inverse.factored || iterations > 3)
            {
                self.with_inverse(InverseHessian::charge)?;
            }
            self.admit(std::mem::take(&mut foreseen), inside)?;
            // A factor that has lost its digits can crawl for ever, gaining a little each round.
            let crawls =
                iterations > 3 * PATIENCE && self.inverse.factored && !self.inverse.is_regular();
            let gained = self.step(iterations == 0)? && !crawls;
            idle = if gained || kkt_ratio < 0.9 * best { 0 } else { idle + 1 };
            (iterations, best, before) = (iterations + 1, best.min(kkt_ratio), kkt_ratio);
        };
        if accuracy.noise <= noise.max(1e-4 * accuracy.floor) {
            return Ok(self.solution(kkt_ratio, iterations));
        }
        let excusable = Accuracy { tol: accuracy.tol.max(EXCUSABLE), noise, ..accuracy };
        let iterate = (&self.current.b[..], &self.current.neg_gradient[..]);
        self.terms.violations(strength, excusable, iterate, &mut self.violation);
        let (inside, outside) = self.worst_violations();
        let penalised = strength != Strength::default();
        Ok(self.solution(
            if penalised { kkt_ratio.max(inside.max(outside)) } else { kkt_ratio },
            iterations,
        ))
    }

    /// The error of a least-squares gradient that comes from rounding the coefficients themselves. It
    /// matters where nearly collinear columns have huge coefficients that cancel.
    fn rounding_error(&self) -> f64 {
        let b = &self.current.b;
        let coupled = self.objective.hessian() == Hessian::Constant;
        if coupled { f64::EPSILON * dot(b, b).sqrt() } else { 0.0 }
    }

    fn solution(&self, kkt_ratio: f64, iterations: usize) -> Solution {
        let mut point = Vec::with_capacity(self.inverse.count());
        let terms = self.coordinates.iter().copied().zip(self.current.b.iter().copied());
        point.extend(terms.filter(|&(_, b)| b != 0.0));
        let kkt_ratio = if self.current.loss.is_finite() { kkt_ratio } else { f64::INFINITY };
        Solution { point, kkt_ratio, iterations }
    }

    /// The worst violation among the free coordinates, and among the fixed ones.
    fn worst_violations(&mut self) -> (f64, f64) {
        let n = self.violation.len();
        let (violation, free) = (&self.violation[..n], &self.inverse.free[..n]);
        let (inside, outside) = (&mut self.penalised_neg_gradient[..n], &mut self.direction[..n]);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..n {
                    inside[j] = violation[j].abs() * free[j];
                    outside[j] = violation[j].abs() - inside[j];
                }
            },
        );
        (max_of(inside), max_of(outside))
    }

    /// Frees the fixed coordinates that should move. `inside` is the free ones' worst violation.
    fn admit(&mut self, foreseen: bool, inside: f64) -> Result<()> {
        let settled = inside <= 1.0;
        if settled {
            self.dependent.clear();
        }
        let (violation, threshold) = if foreseen && !settled {
            (&self.forecast, 1.0)
        } else {
            (&self.violation, (0.25 * inside).max(1.0))
        };
        let (mut entrants, mut violators) = (Vec::new(), Vec::new());
        for j in (0..violation.len()).filter(|&j| self.inverse.free[j] == 0.0) {
            let (b, kinked) = (self.current.b[j], self.strength.l1 * self.terms.l1[j] > 0.0);
            let interior =
                self.terms.lower[j] < b && b < self.terms.upper[j] && (b != 0.0 || !kinked);
            if (interior || violation[j].abs() > threshold) && !self.dependent.contains(&j) {
                self.side[j] = if b == 0.0 { violation[j].signum() } else { b.signum() };
                if kinked && !interior { violators.push(j) } else { entrants.push(j) }
            }
        }
        if entrants.is_empty() && violators.is_empty() {
            return Ok(());
        }
        // The worst come first. Rounding to f32 lets the column order decide between duplicates.
        violators.sort_by_key(|&j| std::cmp::Reverse((violation[j].abs() as f32).to_bits()));
        violators.truncate(8.max(self.inverse.count() / 2));
        entrants.append(&mut violators);
        // A dependent column enters only to be exchanged for a free one, once those are optimal.
        let exchange = entrants.iter().copied().find(|&j| settled && violation[j].abs() > 1.0);
        self.with_inverse(|inverse, source| {
            let b = &source.current.b;
            inverse.admit(source, &entrants, |j| Some(j) == exchange || b[j] != 0.0)
        })?;
        self.dependent.extend(entrants.iter().filter(|&&j| self.inverse.free[j] == 0.0));
        Ok(())
    }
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
