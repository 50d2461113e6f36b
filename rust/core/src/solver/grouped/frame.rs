//! The blocks that a round works on, each in the basis of its metric.

use std::ops::Range;

use super::lanes::{Lanes, ZERO, total};
use super::metric::{Metrics, Round};
use super::model::Model;
use crate::kernels::{Buffer, dot, larger, smaller, vectorized, zeros};
use crate::penalty::Accuracy;
use crate::solver::working_set::WorkingSet;

#[derive(Default)]
pub struct Member {
    /// Its spans of the vectors in u, and of those in b.
    pub lanes: Range<usize>,
    pub span: Range<usize>,
    /// The number of its columns.
    pub width: usize,
    pub metric: usize,
    /// Its metric's, which saves a sweep from reading that.
    pub round: Option<Round>,
    /// Its penalty is `l1` ‖u‖ + `l2` ‖u‖² / 2.
    pub l1: f64,
    pub l2: f64,
    factor: f64,
    pub norm: f64,
    /// The penalties in a row that have ended with it nonzero, as far as is known.
    pub age: u8,
    /// Whether it is zero, and its last visit found it far from moving.
    pub is_idle: bool,
    /// 1 / the violation that it may keep.
    pub gauge: f64,
    /// The lower and the upper bounds on u, if there are any.
    pub bounds: Option<Box<[Vec<Lanes>; 2]>>,
}

/// Writes the `value` at each of `positions` to the start of `out`.
#[inline(always)]
fn fill(out: &mut [Lanes], positions: &[u32], value: impl Fn(usize) -> f64) {
    out.as_flattened_mut().iter_mut().zip(positions).for_each(|(out, &j)| *out = value(j as usize));
}

impl Member {
    /// The curvature of its norm, across u.
    #[inline(always)]
    pub fn across(&self) -> f64 {
        if self.norm > 0.0 { self.l1 / self.norm } else { 0.0 }
    }
}

pub struct Frame {
    pub members: Vec<Member>,
    pub metrics: Metrics,
    pub u: Buffer<Lanes>,
    /// Where it was when it last coasted, in either way.
    pub earlier: [Buffer<Lanes>; 2],
    /// The negative gradient in b where the model was set, in each member's `lanes`.
    pub neg_gradient: Buffer<Lanes>,
    /// The members' places in the working set.
    pub positions: Vec<u32>,
    /// What the metrics' curvatures are multiples of.
    pub weight: f64,
    /// Room for the largest member: one vector in b, and four in u.
    pub values: Vec<Lanes>,
    pub spare: [Vec<Lanes>; 4],
    /// The order of a sweep, and the state of the generator that shuffles it.
    pub order: Vec<u32>,
    pub seed: u64,
    limits: Vec<f64>,
}

impl Frame {
    pub fn new() -> Self {
        let (u, earlier, neg_gradient) = (zeros(0), [zeros(0), zeros(0)], zeros(0));
        let (members, metrics, positions, values, spare, order, limits) = Default::default();
        Self {
            members,
            metrics,
            u,
            earlier,
            neg_gradient,
            positions,
            weight: 0.0,
            values,
            spare,
            order,
            seed: 0,
            limits,
        }
    }

    /// Sets the model at `current`, and admits the blocks that are nonzero, or whose gradient there or
    /// at `trial` has reached the share `near` of their penalty.
    pub fn load(
        &mut self,
        set: &WorkingSet,
        (accuracy, near): (Accuracy, f64),
        model: &mut dyn Model,
    ) {
        let (terms, strength, at) = (&set.terms, set.strength, &set.current);
        let blocks = terms.blocks(strength).expect("block descent is chosen only with blocks");
        self.limits.resize(set.coordinates.len(), 0.0);
        terms.limits(strength, accuracy, &at.b, &mut self.limits);
        let size = dot(&self.limits, &set.violation) / self.limits.len() as f64;
        self.weight = model.begin(set, larger(size, f64::MIN_POSITIVE));
        self.members.clear();
        self.positions.clear();
        self.u.clear();
        self.neg_gradient.clear();
        for block in &blocks.blocks {
            let positions = blocks.positions(block);
            let each = || positions.iter().map(|&j| j as usize);
            let is_steep = |gradient: &[f64]| {
                each().map(|j| (gradient[j] * terms.unit[j]).powi(2)).sum::<f64>().sqrt()
                    >= near * strength.l1 * block.factor
            };
            if !(each().any(|j| at.b[j] != 0.0)
                || is_steep(&at.neg_gradient)
                || is_steep(&set.trial.neg_gradient))
            {
                continue;
            }
            model.admit(set, block, positions);
            let units = each().take(block.width).map(|j| terms.unit[j]);
            let place =
                self.metrics.place((model, self.members.len()), (block, set.costs.rows), units);
            let metric = &self.metrics.all[place];
            let lanes = self.u.len()..self.u.len() + metric.curvature.len();
            self.u.resize(lanes.end, ZERO);
            self.neg_gradient.resize(lanes.end, ZERO);
            self.values.resize(self.values.len().max(lanes.len() + 1), ZERO);
            fill(&mut self.neg_gradient[lanes.clone()], positions, |j| at.neg_gradient[j]);
            let in_u = |side: &Vec<f64>| {
                let mut bounds = vec![ZERO; lanes.len()];
                fill(&mut bounds, positions, |j| side[j] / terms.unit[j]);
                bounds
            };
            self.members.push(Member {
                bounds: block.is_bounded.then(|| Box::new([&terms.lower, &terms.upper].map(in_u))),
                lanes,
                span: self.positions.len()..self.positions.len() + positions.len(),
                width: block.width,
                metric: place,
                round: metric.round,
                factor: block.factor,
                age: u8::MAX,
                ..Member::default()
            });
            self.positions.extend(positions);
        }
        self.spare.iter_mut().for_each(|spare| spare.resize(self.values.len(), ZERO));
        self.read(&at.b, &terms.unit);
        self.take_penalty(set);
    }

    /// Sets `u` from the coefficients `b`.
    fn read(&mut self, b: &[f64], unit: &[f64]) {
        vectorized!({
            for member in &mut self.members {
                let (u, metric) =
                    (&mut self.u[member.lanes.clone()], &self.metrics.all[member.metric]);
                let positions = &self.positions[member.span.clone()];
                if metric.is_rotated() {
                    fill(&mut self.values, positions, |j| b[j] / (unit[j] * unit[j]));
                    metric.gradient_in_u(&self.values, u);
                } else {
                    // Divided as the bounds are, so that a coefficient that is at one stays there.
                    fill(u, positions, |j| b[j] / unit[j]);
                }
                member.norm = total(u.len(), |i, k| u[i][k] * u[i][k]).sqrt();
            }
        });
    }

    /// Moves from `current` to `trial`.
    pub fn leap(&mut self, set: &WorkingSet, model: &mut dyn Model) {
        let (from, to) = (&set.current.b, &set.trial.b);
        if from == to {
            return;
        }
        for (index, member) in
            self.members.iter().enumerate().filter(|(_, member)| member.norm > 0.0)
        {
            fill(&mut self.values, &self.positions[member.span.clone()], |j| to[j] - from[j]);
            model.prefetch((index + 1).min(self.members.len() - 1));
            model.step(index, &self.values.as_flattened()[..member.span.len()]);
        }
        self.read(to, &set.terms.unit);
    }

    /// Goes on to the working set's penalty, with the limits at `trial`.
    pub fn penalise(&mut self, set: &WorkingSet, accuracy: Accuracy) {
        set.terms.limits(set.strength, accuracy, &set.trial.b, &mut self.limits);
        self.take_penalty(set);
    }

    fn take_penalty(&mut self, set: &WorkingSet) {
        for member in &mut self.members {
            let columns = self.positions[member.span.start..][..member.width].iter();
            let limits = columns.map(|&j| self.limits[j as usize] * set.terms.unit[j as usize]);
            member.gauge = 1.0 / limits.fold(f64::INFINITY, smaller);
            (member.l1, member.l2) =
                (set.strength.l1 * member.factor, set.strength.l2 * member.factor);
            member.age = if member.norm > 0.0 { member.age.saturating_add(1) } else { 0 };
        }
    }

    /// Writes B `u` to the members' places in `out`.
    pub fn scatter(&self, u: &[Lanes], out: &mut [f64]) {
        let mut values = self.values.clone();
        vectorized!({
            for member in &self.members {
                self.metrics.all[member.metric]
                    .coefficients_in_b(&u[member.lanes.clone()], &mut values);
                let positions = &self.positions[member.span.clone()];
                positions
                    .iter()
                    .zip(values.as_flattened())
                    .for_each(|(&j, &value)| out[j as usize] = value);
            }
        });
    }

    /// Writes Bᵀ times the members' places in `gradient` to `out`.
    pub fn gather(&self, gradient: &[f64], out: &mut [Lanes]) {
        let mut values = self.values.clone();
        vectorized!({
            for member in &self.members {
                fill(&mut values, &self.positions[member.span.clone()], |j| gradient[j]);
                self.metrics.all[member.metric]
                    .gradient_in_u(&values, &mut out[member.lanes.clone()]);
            }
        });
    }

    /// Writes the point that it has reached to `trial`.
    pub fn store(&self, set: &mut WorkingSet) {
        set.trial.b.copy_from_slice(&set.current.b);
        self.scatter(&self.u, &mut set.trial.b);
        for member in &self.members {
            let Some([lower, upper]) = member.bounds.as_deref() else { continue };
            let u = self.u[member.lanes.clone()].as_flattened();
            for (at, j) in
                self.positions[member.span.clone()].iter().map(|&j| j as usize).enumerate()
            {
                let (low, high) = (set.terms.lower[j], set.terms.upper[j]);
                set.trial.b[j] = match u[at] {
                    u if u <= lower.as_flattened()[at] => low,
                    u if u >= upper.as_flattened()[at] => high,
                    _ => larger(smaller(set.trial.b[j], high), low),
                };
            }
        }
    }
}
