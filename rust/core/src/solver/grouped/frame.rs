//! The blocks that a round works on, each in the basis of its metric.

use std::ops::Range;

use super::lanes::{Lanes, ZERO, total};
use super::metric::Metrics;
use super::model::Model;
use crate::kernels::{LANES, larger, smaller, vectorized};
use crate::penalty::Accuracy;
use crate::solver::working_set::WorkingSet;

/// A zero block is swept if its gradient has reached this share of its penalty.
const NEAR: f64 = 0.98;

pub struct Member {
    /// Its spans of the vectors in u, and of those in b.
    pub lanes: Range<usize>,
    pub span: Range<usize>,
    pub metric: usize,
    /// Its penalty is `l1` ‖u‖ + `l2` ‖u‖² / 2.
    pub l1: f64,
    pub l2: f64,
    pub norm: f64,
    /// 1 / the violation that it may keep.
    pub gauge: f64,
    /// The lower and the upper bounds on u, if there are any.
    pub bounds: Option<Box<[Vec<Lanes>; 2]>>,
}

#[derive(Default)]
pub struct Frame {
    pub members: Vec<Member>,
    pub u: Vec<Lanes>,
    /// Where the last sweep but one left it.
    pub earlier: Vec<Lanes>,
    /// The members' places in the working set, and the negative gradient at `current` there.
    pub positions: Vec<u32>,
    pub neg_gradient: Vec<f64>,
    /// What the metrics' curvatures are multiples of.
    pub weight: f64,
    /// Room for the largest member: one vector in b, and three in u.
    pub values: Vec<f64>,
    pub spare: [Vec<Lanes>; 3],
    /// The order of a sweep, and the state of the generator that shuffles it.
    pub order: Vec<u32>,
    pub seed: u64,
    limits: Vec<f64>,
}

impl Frame {
    /// Sets the model at `current`, admits the blocks that are nonzero or may become so, and moves
    /// to `trial`.
    pub fn load(
        &mut self,
        set: &WorkingSet,
        accuracy: Accuracy,
        (model, metrics): (&mut dyn Model, &mut Metrics),
    ) {
        let (terms, strength, at) = (&set.terms, set.strength, &set.current);
        let blocks = terms.blocks(strength).expect("block descent is chosen only with blocks");
        self.limits.resize(set.coordinates.len(), 0.0);
        terms.limits(strength, accuracy, &at.b, &mut self.limits);
        let size = self.limits.iter().zip(&set.violation).map(|(limit, ratio)| limit * ratio);
        self.weight = model.begin(set, size.fold(f64::MIN_POSITIVE, f64::max));
        self.members.clear();
        self.u.clear();
        self.positions.clear();
        for block in &blocks.blocks {
            let (positions, l1) = (blocks.positions(block), strength.l1 * block.factor);
            let each = || positions.iter().map(|&j| j as usize);
            let is_steep = |gradient: &[f64]| {
                each().map(|j| (gradient[j] * terms.unit[j]).powi(2)).sum::<f64>().sqrt()
                    >= NEAR * l1
            };
            if !(each().any(|j| at.b[j] != 0.0)
                || is_steep(&at.neg_gradient)
                || is_steep(&set.trial.neg_gradient))
            {
                continue;
            }
            model.admit(set, block, positions);
            let units = each().take(block.width).map(|j| terms.unit[j]);
            let metric = metrics.place((model, self.members.len()), block, units);
            let len = metrics.all[metric].curvature.len();
            let bounds = [&terms.lower, &terms.upper];
            let in_u = |side: &Vec<f64>| {
                let mut lanes = vec![ZERO; len];
                let pairs = lanes.as_flattened_mut().iter_mut().zip(each());
                pairs.for_each(|(bound, j)| *bound = side[j] / terms.unit[j]);
                lanes
            };
            let limits = each().take(block.width).map(|j| self.limits[j] * terms.unit[j]);
            self.members.push(Member {
                lanes: self.u.len()..self.u.len() + len,
                span: self.positions.len()..self.positions.len() + positions.len(),
                metric,
                l1,
                l2: strength.l2 * block.factor,
                norm: 0.0,
                gauge: 1.0 / limits.fold(f64::INFINITY, smaller),
                bounds: block.is_bounded.then(|| Box::new(bounds.map(in_u))),
            });
            self.u.resize(self.u.len() + len, ZERO);
            self.positions.extend(positions);
        }
        self.neg_gradient.clear();
        self.neg_gradient.extend(self.positions.iter().map(|&j| at.neg_gradient[j as usize]));
        let longest = self.members.iter().map(|member| member.lanes.len()).max().unwrap_or(0);
        self.values.resize((longest + 1) * LANES, 0.0);
        self.spare.iter_mut().for_each(|spare| spare.resize(longest, ZERO));
        self.order = (0..self.members.len() as u32).collect();
        self.start_at_trial(set, model, metrics);
    }

    fn start_at_trial(&mut self, set: &WorkingSet, model: &mut dyn Model, metrics: &Metrics) {
        let (b, leaps) = (&set.trial.b, set.trial.b != set.current.b);
        for (index, member) in self.members.iter_mut().enumerate() {
            let positions = self.positions[member.span.clone()].iter().map(|&j| j as usize);
            let (u, values) = (&mut self.u[member.lanes.clone()], &mut self.values);
            if leaps {
                let step = &mut values[..member.span.len()];
                step.iter_mut()
                    .zip(positions.clone())
                    .for_each(|(step, j)| *step = b[j] - set.current.b[j]);
                model.step(index, step);
            }
            if member.bounds.is_some() {
                // Divided as the bounds were, so that a coefficient that is at one stays there.
                let pairs = u.as_flattened_mut().iter_mut().zip(positions);
                pairs.for_each(|(u, j)| *u = b[j] / set.terms.unit[j]);
            } else {
                values[member.span.len()..][..LANES].fill(0.0);
                values.iter_mut().zip(positions).for_each(|(value, j)| *value = b[j]);
                let values = &mut values[..member.span.len() + LANES];
                vectorized(
                    #[inline(always)]
                    || metrics.all[member.metric].coefficients_in_u(values, u),
                );
            }
            member.norm = total(u.len(), |i, k| u[i][k] * u[i][k]).sqrt();
        }
    }

    /// Writes B `u` to the members' places in `out`.
    pub fn scatter(&self, metrics: &Metrics, u: &[Lanes], out: &mut [f64]) {
        let mut values = self.values.clone();
        vectorized(
            #[inline(always)]
            || {
                for member in &self.members {
                    metrics.all[member.metric]
                        .coefficients_in_b(&u[member.lanes.clone()], &mut values);
                    let positions = &self.positions[member.span.clone()];
                    positions.iter().zip(&values).for_each(|(&j, &value)| out[j as usize] = value);
                }
            },
        );
    }

    /// Writes Bᵀ times the members' places in `gradient` to `out`.
    pub fn gather(&self, metrics: &Metrics, gradient: &[f64], out: &mut [Lanes]) {
        let mut values = vec![0.0; self.values.len()];
        vectorized(
            #[inline(always)]
            || {
                for member in &self.members {
                    let positions = &self.positions[member.span.clone()];
                    values
                        .iter_mut()
                        .zip(positions)
                        .for_each(|(value, &j)| *value = gradient[j as usize]);
                    metrics.all[member.metric]
                        .gradient_in_u(&values, &mut out[member.lanes.clone()]);
                }
            },
        );
    }

    /// Writes the point that it has reached to `trial`.
    pub fn store(&self, set: &mut WorkingSet, metrics: &Metrics) {
        set.trial.b.copy_from_slice(&set.current.b);
        self.scatter(metrics, &self.u, &mut set.trial.b);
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
