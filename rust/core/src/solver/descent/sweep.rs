//! Sweeps of coordinate descent on a quadratic: the inner loop.
//!
//! With weights h that sum to 1, the quadratic in the change δ of the coefficients is
//! ½ Σ h (Σ δ x - T)² - Σ g δ. Here T is the weighted mean of Σ δ x if there is an intercept to
//! absorb it, and else 0. The vector √h Σ δ x and T are kept up to date as δ changes.

use pulp::Simd;

use crate::kernels::{Buffer, Packed, PackedColumn, arch, larger, smaller};

/// The sum of `share` over the steps that T may lag by.
const LAG: f64 = 0.1;

/// A coefficient, and what its step needs, in the units of the quadratic.
#[derive(Clone, Copy, Default)]
pub struct Coefficient {
    pub b: f64,
    /// The quadratic's second derivative, and 1 / (that + the ridge).
    pub curvature: f64,
    pub inverse: f64,
    pub l1: f64,
    pub lower: f64,
    pub upper: f64,
    /// What turns a step into the violation that caused it, as a multiple of its limit.
    pub gauge: f64,
}

impl Coefficient {
    /// Moves to the minimum of the quadratic plus the penalty, and returns the change.
    #[inline(always)]
    fn step(&mut self, neg_gradient: f64) -> f64 {
        let pulled = neg_gradient + self.curvature * self.b;
        let best = (pulled - larger(smaller(pulled, self.l1), -self.l1)) * self.inverse;
        let new = larger(smaller(best, self.upper), self.lower);
        new - std::mem::replace(&mut self.b, new)
    }
}

/// A coordinate's part in the quadratic.
#[derive(Clone, Copy)]
pub struct Term {
    pub column: PackedColumn,
    /// The negative gradient at δ = 0.
    pub neg_gradient: f64,
    /// The part of the column's square that its mean accounts for.
    pub share: f64,
}

impl Term {
    pub fn new(column: PackedColumn) -> Self {
        let share = column.mean * column.mean / larger(column.square, f64::MIN_POSITIVE);
        Self { column, neg_gradient: 0.0, share }
    }
}

pub struct Quadratic {
    pub packed: Packed,
    pub terms: Vec<Term>,
    /// √h Σ δ x.
    pub change: Buffer<f32>,
    pub level: f64,
    /// 1 if T follows the mean, and else 0.
    pub centring: f64,
}

/// Adds a step to each coefficient.
#[pulp::with_simd(take_steps = arch())]
#[inline(always)]
pub fn take_steps_with<'a, S: Simd>(simd: S, quadratic: &'a mut Quadratic, steps: &'a [f64]) {
    let Quadratic { packed, terms, change, level, centring } = quadratic;
    for (Term { column, .. }, &delta) in terms.iter().zip(steps) {
        packed.add(simd, column, delta as f32, change);
        *level += delta * column.mean * *centring;
    }
}

/// Steps once in each of `order`, and leaves in `restless` those that were over `calm` times
/// their limit. Returns the worst such ratio, and the work done in rows of a dense column.
#[pulp::with_simd(sweep = arch())]
#[inline(always)]
pub fn sweep_with<'a, S: Simd>(
    simd: S,
    quadratic: &'a mut Quadratic,
    coefficients: &'a mut [Coefficient],
    order: &'a [u32],
    calm: f64,
    restless: &'a mut Vec<u32>,
) -> (f64, usize) {
    let Quadratic { packed, terms, change, level, centring } = quadratic;
    let (terms, change, centring) = (&terms[..], &mut change[..], *centring);
    let (mut worst, mut work) = (0.0, 0);
    restless.clear();
    // T is read a few steps late, so that steps on short columns need not wait for each other.
    let (mut seen, mut moved, mut lag) = (*level, 0.0, 0.0);
    // Each step reaches the vector in the pass that takes the next product.
    let Some(&first) = order.first() else { return (worst, work) };
    let mut step = (&terms[first as usize].column, 0.0);
    for run in order.chunks(64) {
        // A list would be written at an address that depends on the step, and hold up later reads.
        let mut flags = 0u64;
        for (k, &j) in run.iter().enumerate() {
            let (Term { column, neg_gradient, share }, coefficient) =
                (&terms[j as usize], &mut coefficients[j as usize]);
            let later = &terms[*run.get(k + 1).unwrap_or(&j) as usize].column;
            let product = f64::from(packed.add_then_dot(simd, step, [column, later], change));
            let delta = coefficient.step((neg_gradient + column.mean * seen) - product);
            let ratio = delta.abs() * coefficient.gauge;
            (worst, flags) = (larger(ratio, worst), flags | u64::from(ratio > calm) << k);
            step = (column, delta as f32);
            (moved, lag, work) =
                (moved + delta * column.mean, lag + share, work + packed.cost(column));
            if lag > LAG {
                (seen, moved, lag) = (seen + moved * centring, 0.0, 0.0);
                // Keeps this a branch: as a select, it would make every step wait again.
                std::hint::black_box(());
            }
        }
        while flags != 0 {
            restless.push(run[flags.trailing_zeros() as usize]);
            flags &= flags - 1;
        }
    }
    packed.add(simd, step.0, step.1, change);
    *level = seen + moved * centring;
    (worst, work)
}
