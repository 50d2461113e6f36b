//! A Newton step on the nonzero blocks, where the penalty is smooth, by conjugate gradients.
//!
//! A block's norm has the Hessian (l1 / ‖u‖) (I - s sᵀ), with s = u / ‖u‖. A block whose length
//! along s runs out on the way is fixed at zero, and a coefficient that reaches a bound is fixed
//! there. All of it is in double precision, on the objective's own Hessian.

use super::TRIAL;
use super::factor::{Factor, Layout};
use super::frame::{Frame, Member};
use super::lanes::{Lanes, ZERO};
use crate::Result;
use crate::kernels::{LANES, axpy, dot, larger};
use crate::solver::working_set::WorkingSet;

/// A step aims to leave this share of the violation, since the next one has a better model.
const FORCING: f64 = 0.02;
/// What a product costs for each element, beside the objective's part, in dense elements read.
const OVERHEAD: usize = 40;

/// What Newton steps have lately taken.
#[derive(Default)]
pub struct Effort {
    /// The products with the Hessian. A factor counts as many.
    pub products: usize,
    /// A factor up to this price is known to pay.
    affordable: f64,
}

/// The quadratic model about the frame's point. Its vectors are in u, flat.
struct Quadratic<'a> {
    frame: &'a Frame,
    u: &'a [f64],
    /// 1 for an element that may move, and else 0.
    free: Vec<f64>,
    factor: Option<Factor>,
    /// What the products have cost since the last factor.
    spent: f64,
}

/// Where a direction first meets a constraint: after `length`, in this member, at a bound if given.
struct Obstacle {
    length: f64,
    member: usize,
    bound: Option<(usize, f64)>,
}

impl Quadratic<'_> {
    /// Each member's span, and the curvature of its norm across s.
    fn members(&self) -> impl Iterator<Item = (&Member, std::ops::Range<usize>, f64)> {
        self.frame.members.iter().map(|member| {
            (member, LANES * member.lanes.start..LANES * member.lanes.end, member.across())
        })
    }

    fn mask(&self, vector: &mut [f64]) {
        vector.iter_mut().zip(&self.free).for_each(|(value, free)| *value *= free);
    }

    /// Bᵀ `gradient`.
    fn gathered(&self, gradient: &[f64]) -> Vec<f64> {
        let mut out: Vec<Lanes> = vec![ZERO; self.frame.u.len()];
        self.frame.gather(gradient, &mut out);
        out.into_flattened()
    }

    /// The Hessian times `vector`, in the free elements.
    fn times(&self, set: &mut WorkingSet, vector: &[f64]) -> Vec<f64> {
        set.direction.fill(0.0);
        self.frame.scatter(vector.as_chunks().0, &mut set.direction);
        set.objective.hessian_product(&set.direction, &mut set.spare);
        let mut product = self.gathered(&set.spare);
        for (member, span, across) in self.members() {
            let (u, vector) = (&self.u[span.clone()], &vector[span.clone()]);
            let along =
                if across > 0.0 { dot(u, vector) / (member.norm * member.norm) } else { 0.0 };
            for ((out, value), u) in product[span].iter_mut().zip(vector).zip(u) {
                *out += member.l2 * value + across * (value - along * u);
            }
        }
        self.mask(&mut product);
        product
    }

    fn layout(&self, set: &WorkingSet) -> Layout {
        Layout::new(self.frame, set, |member, at| self.free[LANES * member.lanes.start + at] > 0.0)
    }

    /// Solves by the factor, or else each block's own part of the Hessian: a diagonal, less a matrix
    /// of rank one.
    fn precondition(&self, set: &mut WorkingSet, residual: &[f64]) -> Vec<f64> {
        if let Some(factor) = &self.factor {
            self.frame.scatter(residual.as_chunks().0, &mut set.direction);
            factor.solve(&set.terms.unit, &mut set.direction);
            return self.gathered(&set.direction);
        }
        let mut out = residual.to_vec();
        for (member, span, across) in self.members() {
            let (u, out) = (&self.u[span.clone()], &mut out[span]);
            let curvature = self.frame.metrics.all[member.metric].curvature.as_flattened();
            let plain = |j: usize| self.frame.weight * curvature[j] + member.l2;
            let (mut along, mut room) = (0.0, 0.0);
            for j in 0..u.len() {
                out[j] /= plain(j) + across;
                along += u[j] * out[j];
                room += u[j] * u[j] * plain(j) / (plain(j) + across);
            }
            if across > 0.0 {
                (0..u.len())
                    .for_each(|j| out[j] += u[j] / (plain(j) + across) * (across * along / room));
            }
        }
        out
    }

    /// The largest of the members' violations, as a multiple of its limit.
    fn worst(&self, residual: &[f64]) -> f64 {
        let ratios = self.members().map(|(member, span, _)| {
            dot(&residual[span.clone()], &residual[span]).sqrt() * member.gauge
        });
        ratios.fold(0.0, larger)
    }

    fn ratio_test(&self, step: &[f64], direction: &[f64]) -> Option<Obstacle> {
        let mut first: Option<Obstacle> = None;
        for (index, (member, span, across)) in self.members().enumerate() {
            let mut meet = |length: f64, bound| {
                if length.is_finite() && first.as_ref().is_none_or(|first| length < first.length) {
                    first = Some(Obstacle { length: larger(length, 0.0), member: index, bound });
                }
            };
            let u = &self.u[span.clone()];
            let rate = dot(u, &direction[span.clone()]);
            if across > 0.0 && rate < 0.0 {
                meet((member.norm * member.norm + dot(u, &step[span.clone()])) / -rate, None);
            }
            let Some([lower, upper]) = member.bounds.as_deref() else { continue };
            for (at, j) in span.enumerate().filter(|&(_, j)| direction[j] != 0.0) {
                let bound = if direction[j] > 0.0 { upper } else { lower }.as_flattened()[at];
                meet((bound - self.u[j] - step[j]) / direction[j], Some((j, bound)));
            }
        }
        first
    }

    /// Adds to `step` until `residual` is within `target`, or an obstacle is met.
    fn conjugate_gradients(
        &mut self,
        set: &mut WorkingSet,
        (step, residual): (&mut [f64], &mut [f64]),
        target: f64,
        effort: &mut Effort,
    ) -> Result<Option<Obstacle>> {
        // The last direction, its product, and the curvature along it.
        let mut last: Option<(Vec<f64>, Vec<f64>, f64)> = None;
        let price = self.layout(set).price(set);
        for _ in 0..4 * self.frame.positions.len() + 10 {
            set.control.check()?;
            if self.worst(residual) <= target {
                break;
            }
            // As in ski rental, a factor is bought once going without has cost as much as it does.
            if self.spent > price || (self.spent == 0.0 && price < effort.affordable) {
                if self.spent > price && self.factor.is_none() {
                    effort.affordable = 2.0 * price;
                }
                (self.factor, self.spent, last) =
                    (Factor::new(self.layout(set), self.frame, set), 0.0, None);
                effort.products += TRIAL;
            }
            self.spent += (set.costs.evaluation + OVERHEAD * step.len()) as f64;
            let mut direction = self.precondition(set, residual);
            self.mask(&mut direction);
            if let Some((earlier, product, curvature)) = &last {
                axpy(-dot(product, &direction) / curvature, earlier, &mut direction);
            }
            let product = self.times(set, &direction);
            effort.products += 1;
            let (slope, curvature) = (dot(residual, &direction), dot(&product, &direction));
            if !slope.gt(&0.0) {
                break;
            }
            let best = if curvature > 0.0 { slope / curvature } else { f64::INFINITY };
            let obstacle = self.ratio_test(step, &direction).filter(|first| first.length < best);
            let length = obstacle.as_ref().map_or(best, |obstacle| obstacle.length);
            if !length.is_finite() {
                break;
            }
            axpy(length, &direction, step);
            axpy(-length, &product, residual);
            if obstacle.is_some() {
                return Ok(obstacle);
            }
            last = Some((direction, product, curvature));
        }
        Ok(None)
    }
}

/// Steps from the point of `frame`, which is `current`, and returns whether the objective fell
/// measurably.
pub fn step(frame: &mut Frame, set: &mut WorkingSet, effort: &mut Effort) -> Result<bool> {
    set.objective.freeze_hessian();
    let u = frame.u.as_flattened().to_vec();
    let mut model = Quadratic { frame, u: &u, free: Vec::new(), factor: None, spent: 0.0 };
    let (mut residual, mut free) = (model.gathered(&set.current.neg_gradient), vec![0.0; u.len()]);
    for (member, span, across) in model.members() {
        axpy(-(member.l2 + across), &u[span.clone()], &mut residual[span.clone()]);
        for (at, j) in span.enumerate().filter(|_| member.norm > 0.0 || member.l1 == 0.0) {
            let inside = |[lower, upper]: &[Vec<Lanes>; 2]| {
                lower.as_flattened()[at] < u[j] && u[j] < upper.as_flattened()[at]
            };
            free[j] = f64::from(member.bounds.as_deref().is_none_or(inside));
        }
    }
    model.free = free;
    model.mask(&mut residual);
    let target = (FORCING * model.worst(&residual)).max(0.3);

    let (mut step, mut fixed) = (vec![0.0; u.len()], Vec::new());
    // Fixing a block drops what it had moved across s, which may undo the descent. This is the
    // step before that was first done.
    let mut safe = None;
    while let Some(obstacle) =
        model.conjugate_gradients(set, (&mut step, &mut residual), target, effort)?
    {
        if let Some((j, bound)) = obstacle.bound {
            model.free[j] = 0.0;
            fixed.push((j, bound));
        } else {
            safe.get_or_insert_with(|| step.clone());
            let (lanes, mut jump) = (&frame.members[obstacle.member].lanes, vec![0.0; u.len()]);
            for j in LANES * lanes.start..LANES * lanes.end {
                (jump[j], step[j], model.free[j]) = (-u[j] - step[j], -u[j], 0.0);
                fixed.push((j, 0.0));
            }
            axpy(-1.0, &model.times(set, &jump), &mut residual);
        }
        model.mask(&mut residual);
    }

    let mut attempt = |step: &[f64], fixed: &[(usize, f64)], tries: usize| {
        let point = frame.u.as_flattened_mut();
        point.iter_mut().zip(u.iter().zip(step)).for_each(|(point, (u, step))| *point = u + step);
        fixed.iter().for_each(|&(j, value)| point[j] = value);
        frame.store(set);
        set.settle(tries)
    };
    let outcome = attempt(&step, &fixed, if safe.is_some() { 1 } else { 40 });
    Ok(outcome.or_else(|| attempt(&safe?, &[], 40)) == Some(true))
}
