//! What every solver works on: some coordinates, a point on them, and the test of that point.

use crate::Control;
use crate::kernels::{axpy, dot, elementwise, larger, max_of, smaller};
use crate::objective::{Coordinate, Costs, Hessian, Objective};
use crate::penalty::{Accuracy, Strength, Terms};

/// Coefficients, with the loss and its negative gradient there.
#[derive(Default, Clone)]
pub struct Iterate {
    pub b: Vec<f64>,
    pub neg_gradient: Vec<f64>,
    pub loss: f64,
}

impl Iterate {
    fn evaluate(&mut self, objective: &mut dyn Objective, tilt: &[f64]) {
        self.loss = objective.evaluate(&self.b, &mut self.neg_gradient);
        if !tilt.is_empty() {
            self.add_linear_term(tilt);
        }
    }

    pub fn add_linear_term(&mut self, tilt: &[f64]) {
        self.loss -= dot(tilt, &self.b);
        axpy(1.0, tilt, &mut self.neg_gradient);
    }
}

pub struct WorkingSet<'a> {
    pub objective: &'a mut dyn Objective,
    pub control: &'a Control,
    pub coordinates: Vec<Coordinate>,
    pub terms: Terms,
    pub costs: Costs,
    pub strength: Strength,
    /// What is added to the objective's negative gradient: a linear term. Usually empty.
    pub tilt: Vec<f64>,
    pub current: Iterate,
    pub trial: Iterate,
    /// The solution at the penalty before this one, from which the path is extrapolated. A gradient
    /// is NaN where it is not known.
    pub earlier: Iterate,
    pub earlier_strength: Option<Strength>,
    /// What [`Self::test`] found for each coordinate.
    pub violation: Vec<f64>,
    /// From `current` to `trial`, at full length.
    pub direction: Vec<f64>,
    pub spare: Vec<f64>,
    /// The largest loss seen, which sets the size of rounding errors in it.
    pub loss_scale: f64,
}

impl<'a> WorkingSet<'a> {
    pub fn new(objective: &'a mut dyn Objective, control: &'a Control) -> Self {
        Self {
            objective,
            control,
            coordinates: Vec::new(),
            terms: Terms::default(),
            costs: Costs::default(),
            strength: Strength::default(),
            tilt: Vec::new(),
            current: Iterate::default(),
            trial: Iterate::default(),
            earlier: Iterate::default(),
            earlier_strength: None,
            violation: Vec::new(),
            direction: Vec::new(),
            spare: Vec::new(),
            loss_scale: 0.0,
        }
    }

    pub fn evaluate_current(&mut self) {
        self.current.evaluate(self.objective, &self.tilt);
        self.loss_scale = self.loss_scale.max(self.current.loss.abs());
    }

    /// The penalised objective at `current`.
    pub fn current_value(&mut self) -> f64 {
        self.current.loss + self.terms.value(self.strength, &self.current.b, &mut self.spare)
    }

    /// Returns the penalised objective at `trial`.
    pub fn evaluate_trial(&mut self) -> f64 {
        self.trial.evaluate(self.objective, &self.tilt);
        self.trial.loss + self.terms.value(self.strength, &self.trial.b, &mut self.spare)
    }

    /// Puts `trial` at `current`.
    pub fn stay(&mut self) {
        self.trial.b.copy_from_slice(&self.current.b);
        self.trial.neg_gradient.copy_from_slice(&self.current.neg_gradient);
    }

    /// How far one rounding can move the objective, which is near `value`.
    pub fn rounding_of_loss(&mut self, value: f64) -> f64 {
        self.loss_scale = self.loss_scale.max(self.objective.magnitude());
        f64::EPSILON * self.loss_scale.max(value.abs())
    }

    /// Moves to `trial`, or part of the way, if one of `tries` ever shorter steps is no worse.
    /// If it moves, returns whether the objective fell by more than rounding error.
    pub fn settle(&mut self, tries: usize) -> Option<bool> {
        let start = self.current_value();
        // The error of a sum over the rows grows with them.
        let noise = (self.costs.rows as f64 / 4.0).max(64.0) * self.rounding_of_loss(start);
        for _ in 0..tries {
            let fall = start - self.evaluate_trial();
            if fall >= -noise {
                std::mem::swap(&mut self.current, &mut self.trial);
                return Some(fall > noise);
            }
            self.trial.b.iter_mut().for_each(|b| *b *= 0.5);
            axpy(0.5, &self.current.b, &mut self.trial.b);
        }
        self.evaluate_current();
        None
    }

    /// The stopping test. Writes each coordinate's violation of the optimality conditions at
    /// `current`, as a multiple of its limit, and returns the worst.
    pub fn test(&mut self, accuracy: Accuracy) -> f64 {
        let iterate = (&self.current.b[..], &self.current.neg_gradient[..]);
        self.terms.violations(self.strength, accuracy, iterate, &mut self.violation);
        self.spare.iter_mut().zip(&self.violation).for_each(|(size, signed)| *size = signed.abs());
        max_of(&self.spare)
    }

    /// The error of a least-squares gradient that comes from rounding the coefficients themselves.
    /// It matters where nearly collinear columns have huge coefficients that cancel.
    pub fn rounding_error(&self) -> f64 {
        let b = &self.current.b;
        let coupled = self.objective.hessian() == Hessian::Constant;
        if coupled { f64::EPSILON * dot(b, b).sqrt() } else { 0.0 }
    }

    /// Moves to a new penalty. If it is a step down the path, the current solution becomes the
    /// earlier one, and `trial` is the path carried on in a straight line, with its gradients.
    pub fn advance(&mut self, strength: Strength) -> Option<Extrapolation> {
        let old = std::mem::replace(&mut self.strength, strength);
        let place = |at: Strength| strength.place_of(at);
        if strength == Strength::default() || place(strength) >= place(old) {
            self.earlier_strength = self.earlier_strength.filter(|_| strength == old);
            return None;
        }
        let reach = |earlier| (place(old) - place(strength)) / (place(earlier) - place(old));
        let reach = self
            .earlier_strength
            .replace(old)
            .map(reach)
            .filter(|&reach| reach > 0.0 && reach < 3.0);
        let straight =
            self.extrapolate(reach, if old.l1 > 0.0 { strength.l1 / old.l1 } else { 1.0 });
        Some(Extrapolation { moved: reach.is_some(), straight })
    }

    /// Goes `reach` times as far again as the last step, stopping each coordinate at zero or a
    /// bound. An unknown gradient is taken to `shrink` with the penalty. Returns whether all were
    /// known and no coordinate was stopped.
    fn extrapolate(&mut self, reach: Option<f64>, shrink: f64) -> bool {
        let (n, terms) = (self.coordinates.len(), &self.terms);
        // A block has its kink only where all its coordinates are zero.
        let blocks = terms.blocks(self.strength);
        let l1 = if blocks.is_some() { 0.0 } else { self.strength.l1 };
        let (for_b, for_gradient) = (reach.unwrap_or(0.0), reach.unwrap_or(f64::NAN));
        let Self { current, earlier, trial, direction, .. } = self;
        // Slices that are made outside the closure keep its loops from being vectorised.
        let straight = elementwise!(n, {
            let (l1, for_b, for_gradient, shrink) = (l1, for_b, for_gradient, shrink);
            let (b, old_b, new_b) = (&current.b[..n], &earlier.b[..n], &mut trial.b[..n]);
            let (factor, lower, upper) = (&terms.l1[..n], &terms.lower[..n], &terms.upper[..n]);
            let (step, mut straight) = (&mut direction[..n], true);
            for j in 0..n {
                let (b, lower, upper, kinked) = (b[j], lower[j], upper[j], l1 * factor[j] > 0.0);
                let low = if kinked & (b >= 0.0) { 0.0 } else { lower };
                let high = if kinked & (b <= 0.0) { 0.0 } else { upper };
                let ahead = b + for_b * (b - old_b[j]);
                let new = larger(smaller(ahead, high), low);
                (new_b[j], step[j]) = (new, new - b);
                straight &= new == ahead;
            }
            let known = current.neg_gradient.iter().zip(&earlier.neg_gradient);
            for (new, (&gradient, &old)) in trial.neg_gradient.iter_mut().zip(known) {
                let ahead = gradient + for_gradient * (gradient - old);
                *new = if ahead.is_nan() { shrink * gradient } else { ahead };
                straight &= !ahead.is_nan();
            }
            straight
        });
        let (b, new_b) = (&current.b, &mut trial.b);
        for (block, partition) in
            blocks.iter().flat_map(|all| all.blocks.iter().zip(std::iter::repeat(all)))
        {
            let each = || partition.positions(block).iter().map(|&j| j as usize);
            if block.factor > 0.0 && each().map(|j| b[j] * new_b[j]).sum::<f64>() <= 0.0 {
                each().for_each(|j| new_b[j] = 0.0);
            }
        }
        earlier.b.copy_from_slice(b);
        earlier.neg_gradient.copy_from_slice(&current.neg_gradient);
        straight
    }
}

/// What is known about the extrapolated point.
#[derive(Clone, Copy)]
pub struct Extrapolation {
    /// There was an earlier solution to extrapolate from.
    pub moved: bool,
    /// Its gradients are extrapolated too, and no coordinate met zero or a bound.
    pub straight: bool,
}
