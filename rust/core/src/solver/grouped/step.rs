//! The minimum of a diagonal quadratic plus the penalty, over one block.

use super::frame::Member;
use super::lanes::{Lanes, total, update};
use super::metric::{Metric, Round};
use crate::kernels::{larger, smaller};
use crate::solver::descent::NEAR;

/// Moves `u` to its minimum, and replaces the negative gradient in `values` by that step, in b.
/// Returns the violation before it, and the curvature that the metric expects along it.
#[inline(always)]
pub fn step(
    (member, metric, weight): (&mut Member, &Metric, f64),
    u: &mut [Lanes],
    values: &mut [Lanes],
    [gradient, curvature, new, step]: [&mut [Lanes]; 4],
) -> (f64, f64) {
    let len = u.len();
    match member.round {
        Some(Round { unit, .. }) => update(gradient, |i, k, _| unit * values[i][k]),
        None => metric.gradient_in_u(values, gradient),
    }
    let ratio = violation(member, u, gradient) * member.gauge;
    if ratio == 0.0 {
        return (0.0, 0.0);
    }
    if let Some(Round { unit, curvature }) = member.round {
        update(gradient, |i, k, gradient| gradient + weight * curvature * u[i][k]);
        let length = total(len, |i, k| gradient[i][k] * gradient[i][k]).sqrt();
        let inverse = 1.0 / (weight * curvature + member.l2);
        let scale = larger(inverse - inverse * member.l1 / length, 0.0);
        update(step, |i, k, _| scale * gradient[i][k] - u[i][k]);
        update(&mut values[..len], |i, k, _| unit * step[i][k]);
        update(u, |i, k, _| scale * gradient[i][k]);
        member.norm = scale * length;
        return (ratio, curvature * total(len, |i, k| step[i][k] * step[i][k]));
    }
    let expected = &metric.curvature[..len];
    update(gradient, |i, k, gradient| gradient + weight * expected[i][k] * u[i][k]);
    update(curvature, |i, k, _| weight * expected[i][k] + member.l2);
    minimise(member, gradient, curvature, new);
    update(step, |i, k, _| new[i][k] - u[i][k]);
    u.copy_from_slice(new);
    metric.coefficients_in_b(step, values);
    (ratio, total(len, |i, k| expected[i][k] * step[i][k] * step[i][k]))
}

/// The length of the least subgradient at `u`. Notes whether the member is idle.
#[inline(always)]
fn violation(member: &mut Member, u: &[Lanes], neg_gradient: &[Lanes]) -> f64 {
    let pull = member.l2 + member.across();
    let descent = |i: usize, k: usize| neg_gradient[i][k] - pull * u[i][k];
    let square = match member.bounds.as_deref() {
        None => total(u.len(), |i, k| descent(i, k) * descent(i, k)),
        Some([lower, upper]) => total(u.len(), |i, k| {
            let held =
                if descent(i, k) > 0.0 { u[i][k] >= upper[i][k] } else { u[i][k] <= lower[i][k] };
            if held { 0.0 } else { descent(i, k) * descent(i, k) }
        }),
    };
    member.is_idle = member.norm == 0.0 && square.sqrt() < NEAR * member.l1;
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
