//! The inner loop: each block in turn moves to the minimum of the model plus its penalty.

use std::slice::from_ref;

use super::frame::{Frame, Member};
use super::lanes::{Lanes, ZERO, total, update};
use super::metric::Metrics;
use super::model::Model;
use crate::kernels::{larger, prefetch, smaller, vectorized};

/// Descent converges while a step meets under twice the curvature that its metric expected. Past
/// this multiple the metric is raised, and the block steps again.
const OVERSHOOT: f64 = 1.7;
/// A block that was within this share of the target sits out the short passes.
const CALM: f64 = 0.8;

impl Frame {
    /// Steps once in every member, and then in those that are still far from `target` while they are
    /// few. Returns the worst violation that the first pass met, as a multiple of its limit.
    pub fn sweep(&mut self, model: &mut dyn Model, metrics: &mut Metrics, target: f64) -> f64 {
        let mut order = std::mem::take(&mut self.order);
        let (first, mut restless) = self.pass(&mut order, model, metrics, CALM * target);
        let (mut worst, mut visits) = (first, 0);
        while worst > target && 4 * restless.len() < 3 * order.len() && visits < 2 * order.len() {
            visits += restless.len();
            (worst, restless) = self.pass(&mut restless, model, metrics, CALM * CALM * target);
        }
        self.order = order;
        first
    }

    /// Carries every block on by `share` of its change since the last call, if the model can.
    pub fn coast(&mut self, model: &mut dyn Model, metrics: &Metrics, share: f64) {
        if self.members.iter().any(|member| member.bounds.is_some()) || !model.coast(share) {
            return;
        }
        self.earlier.resize(self.u.len(), ZERO);
        vectorized(
            #[inline(always)]
            || {
                for (index, member) in self.members.iter_mut().enumerate() {
                    let (u, earlier) = (
                        &mut self.u[member.lanes.clone()],
                        &mut self.earlier[member.lanes.clone()],
                    );
                    for (now, earlier) in u.iter_mut().zip(earlier.iter_mut()) {
                        let before = std::mem::replace(earlier, *now);
                        update(std::slice::from_mut(now), |_, k, now| {
                            now + share * (now - before[k])
                        });
                    }
                    let turned = total(u.len(), |i, k| u[i][k] * earlier[i][k]) <= 0.0;
                    member.norm = total(u.len(), |i, k| u[i][k] * u[i][k]).sqrt();
                    // A block stops at zero.
                    if turned && member.norm > 0.0 && member.l1 > 0.0 {
                        update(u, |_, _, value| -value);
                        metrics.all[member.metric].coefficients_in_b(u, &mut self.values);
                        model.step(index, &self.values[..member.span.len()]);
                        update(u, |_, _, _| 0.0);
                        member.norm = 0.0;
                    }
                }
            },
        );
    }

    /// Steps once in each of `members`. Returns the worst violation, and those that were over `calm`.
    fn pass(
        &mut self,
        members: &mut [u32],
        model: &mut dyn Model,
        metrics: &mut Metrics,
        calm: f64,
    ) -> (f64, Vec<u32>) {
        // Groups that share a strong factor take several times as many sweeps in a fixed order.
        for k in 1..members.len() {
            self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            members.swap(k, (((self.seed >> 32) * (k as u64 + 1)) >> 32) as usize);
        }
        vectorized(
            #[inline(always)]
            || {
                let (mut worst, mut restless) = (0.0, Vec::new());
                for (at, &member) in members.iter().enumerate() {
                    // The processor cannot foresee a shuffled order.
                    if let Some(&[next, after]) = members.get(at + 1..at + 3) {
                        prefetch(from_ref(&self.members[after as usize].metric));
                        let Member { lanes, span, metric, .. } = &self.members[next as usize];
                        prefetch(&self.u[lanes.start]);
                        prefetch(from_ref(&self.neg_gradient[span.start]));
                        metrics.all[*metric].prefetch();
                        model.prefetch(next as usize);
                    }
                    let (ratio, mut overshot) = self.visit(member as usize, model, metrics);
                    for _ in 0..3 {
                        overshot = overshot && self.visit(member as usize, model, metrics).1;
                    }
                    worst = larger(ratio, worst);
                    if ratio > calm {
                        restless.push(member);
                    }
                }
                (worst, restless)
            },
        )
    }

    /// Returns the member's violation before its step, and whether that step went too far.
    #[inline(always)]
    fn visit(&mut self, index: usize, model: &mut dyn Model, metrics: &mut Metrics) -> (f64, bool) {
        let member = &mut self.members[index];
        let (metric, u) = (&mut metrics.all[member.metric], &mut self.u[member.lanes.clone()]);
        let (len, count, weight) = (u.len(), member.span.len(), self.weight);
        let [gradient, curvature, step] = &mut self.spare;
        let (gradient, curvature, step) =
            (&mut gradient[..len], &mut curvature[..len], &mut step[..len]);
        self.values[..count].copy_from_slice(&self.neg_gradient[member.span.clone()]);
        model.subtract(index, &mut self.values[..count]);
        metric.gradient_in_u(&self.values, gradient);
        let ratio = violation(member, u, gradient) * member.gauge;
        if ratio == 0.0 {
            return (0.0, false);
        }

        let (expected, l2) = (&metric.curvature[..len], member.l2);
        update(gradient, |i, k, gradient| gradient + weight * expected[i][k] * u[i][k]);
        update(curvature, |i, k, _| weight * expected[i][k] + l2);
        step.copy_from_slice(u);
        if metric.is_round {
            let length = total(len, |i, k| gradient[i][k] * gradient[i][k]).sqrt();
            member.norm = larger(length - member.l1, 0.0) / curvature[0][0];
            let scale = if member.norm > 0.0 { member.norm / length } else { 0.0 };
            update(u, |i, k, _| scale * gradient[i][k]);
        } else {
            minimise(member, gradient, curvature, u);
        }
        update(step, |i, k, old| u[i][k] - old);
        let foreseen = total(len, |i, k| expected[i][k] * step[i][k] * step[i][k]);
        metric.coefficients_in_b(step, &mut self.values);
        let met = model.step(index, &self.values[..count]);
        let overshot = met > OVERSHOOT * foreseen && foreseen > 0.0;
        if overshot {
            update(&mut metric.curvature, |_, _, value| value * (met / foreseen));
        }
        (ratio, overshot)
    }
}

/// The length of the least subgradient at `u`.
#[inline(always)]
fn violation(member: &Member, u: &[Lanes], neg_gradient: &[Lanes]) -> f64 {
    let pull = if member.norm > 0.0 { member.l2 + member.l1 / member.norm } else { 0.0 };
    let descent = |i: usize, k: usize| neg_gradient[i][k] - pull * u[i][k];
    let square = match member.bounds.as_deref() {
        None => total(u.len(), |i, k| descent(i, k) * descent(i, k)),
        Some([lower, upper]) => total(u.len(), |i, k| {
            let held =
                if descent(i, k) > 0.0 { u[i][k] >= upper[i][k] } else { u[i][k] <= lower[i][k] };
            if held { 0.0 } else { descent(i, k) * descent(i, k) }
        }),
    };
    larger(square.sqrt() - if member.norm > 0.0 { 0.0 } else { member.l1 }, 0.0)
}

/// Minimises Σ (d u² / 2 - c u) + l1 ‖u‖ within the member's bounds, and updates its norm.
///
/// If the minimum has the norm t > 0, it is u = c t / (d t + l1), clipped to the bounds.
#[inline(always)]
fn minimise(member: &mut Member, c: &mut [Lanes], d: &[Lanes], u: &mut [Lanes]) {
    let (len, l1) = (u.len(), member.l1);
    let bounds = member.bounds.as_deref();
    if let Some([lower, upper]) = bounds {
        update(
            c,
            |i, k, c| if (if c > 0.0 { upper } else { lower })[i][k] == 0.0 { 0.0 } else { c },
        );
    }
    let (c, d) = (&c[..len], &d[..len]);
    let mut t = 1.0;
    if l1 > 0.0 {
        if !total(len, |i, k| c[i][k] * c[i][k]).gt(&(l1 * l1)) {
            member.norm = 0.0;
            return update(u, |_, _, _| 0.0);
        }
        t = norm_of_minimum((c, d), l1, member.norm, u);
    }
    let free = |t: f64, i: usize, k: usize| c[i][k] * t / (d[i][k] * t + l1);
    if let Some([lower, upper]) = bounds {
        let clipped =
            |t: f64, i: usize, k: usize| larger(smaller(free(t, i, k), upper[i][k]), lower[i][k]);
        if l1 > 0.0 && total(len, |i, k| (free(t, i, k) - clipped(t, i, k)).abs()) > 0.0 {
            // ‖u‖ / t falls as t grows, and clipping has only lowered its root.
            let mut low = 0.0;
            while t - low > 1e-14 * t {
                let middle = low.midpoint(t);
                let longer = total(len, |i, k| clipped(middle, i, k).powi(2)) > middle * middle;
                (low, t) = if longer { (middle, t) } else { (low, middle) };
            }
        }
        update(u, |i, k, _| clipped(t, i, k));
    } else {
        update(u, |i, k, _| free(t, i, k));
    }
    member.norm = total(len, |i, k| u[i][k] * u[i][k]).sqrt();
}

/// The root of (Σ c² / (d t + l1)²)^-½ = 1, by Newton's method from `t`. The left side is concave,
/// and a straight line if all d are equal, so one or two steps usually do.
#[inline(always)]
fn norm_of_minimum((c, d): (&[Lanes], &[Lanes]), l1: f64, mut t: f64, spare: &mut [Lanes]) -> f64 {
    for _ in 0..50 {
        update(spare, |i, k, _| 1.0 / (d[i][k] * t + l1));
        let term = |i: usize, k: usize| (c[i][k] * spare[i][k]).powi(2);
        let square = total(spare.len(), term);
        let slope = total(spare.len(), |i, k| term(i, k) * (d[i][k] * spare[i][k]));
        let step = (square.sqrt() - 1.0) * square / slope;
        t = larger(t + step, 0.0);
        // The error that is left is about the square of the step.
        if step.abs() < 0.05 * t {
            break;
        }
    }
    t
}
