//! Sweeps of coordinate descent on a quadratic: the inner loop, for any penalty made of blocks.
//!
//! With weights h that sum to 1, the quadratic in the change δ of the coefficients is
//! ½ Σ h (Σ δ x - T)² - Σ g δ. Here T is the weighted mean of Σ δ x if there is an intercept to
//! absorb it, and else 0. The vector √h Σ δ x and T are kept up to date as δ changes.

use std::ops::Range;

use pulp::Simd;

use crate::kernels::{Buffer, Packed, PackedColumn, arch, larger};

/// The most coordinates in a block.
const LARGEST_BLOCK: usize = 64;
/// The sum of `share` over the steps that T may lag by.
const LAG: f64 = 0.1;

/// A penalty that is a sum over blocks of consecutive coordinates. One column is a block of one.
pub trait BlockPenalty {
    fn coordinates(&self, block: usize) -> Range<usize>;

    /// The proximal step. Replaces the quadratic's negative gradient in `block` by the change that
    /// minimises it, or a bound on it, plus the penalty. Returns how far from optimal the block was,
    /// as a multiple of its limit.
    fn step(&mut self, block: usize, values: &mut [f64]) -> f64;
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
#[allow(clippy::elidable_lifetime_names)]
#[pulp::with_simd(take_steps = arch())]
#[inline(always)]
pub fn take_steps_with<'a, S: Simd>(simd: S, quadratic: &'a mut Quadratic, steps: &'a [f64]) {
    let Quadratic { packed, terms, change, level, centring } = quadratic;
    for (Term { column, .. }, &delta) in terms.iter().zip(steps) {
        packed.add(simd, column, delta as f32, change);
        *level += delta * column.mean * *centring;
    }
}

/// Steps once in each of `blocks`, and leaves in `restless` those that were over `calm` times
/// their limit. Returns the worst such ratio, and the work done in rows of a dense column.
#[allow(clippy::elidable_lifetime_names)]
#[pulp::with_simd(sweep = arch())]
#[inline(always)]
pub fn sweep_with<'a, S: Simd, P: BlockPenalty>(
    simd: S,
    quadratic: &'a mut Quadratic,
    penalty: &'a mut P,
    blocks: &'a [u32],
    calm: f64,
    restless: &'a mut Vec<u32>,
) -> (f64, usize) {
    let Quadratic { packed, terms, change, level, centring } = quadratic;
    let (terms, change, centring) = (&terms[..], &mut change[..], *centring);
    let (mut buffer, mut worst, mut work) = ([0.0; LARGEST_BLOCK], 0.0, 0);
    restless.clear();
    // T is read a few steps late, so that steps on short columns need not wait for each other.
    let (mut seen, mut moved, mut lag) = (*level, 0.0, 0.0);
    for blocks in blocks.chunks(64) {
        // A list would be written at an address that depends on the step, and hold up later reads.
        let mut flags = 0u64;
        for (k, &block) in blocks.iter().enumerate() {
            let terms = &terms[penalty.coordinates(block as usize)];
            let values = &mut buffer[..terms.len()];
            for (value, Term { column, neg_gradient, .. }) in values.iter_mut().zip(terms) {
                *value = (neg_gradient + column.mean * seen)
                    - f64::from(packed.dot(simd, column, change));
            }
            let ratio = penalty.step(block as usize, values);
            (worst, flags) = (larger(ratio, worst), flags | u64::from(ratio > calm) << k);
            for (&delta, Term { column, share, .. }) in values.iter().zip(terms) {
                packed.add(simd, column, delta as f32, change);
                (moved, lag, work) =
                    (moved + delta * column.mean, lag + share, work + packed.cost(column));
            }
            if lag > LAG {
                (seen, moved, lag) = (seen + moved * centring, 0.0, 0.0);
                // Keeps this a branch: as a select, it would make every step wait again.
                std::hint::black_box(());
            }
        }
        while flags != 0 {
            restless.push(blocks[flags.trailing_zeros() as usize]);
            flags &= flags - 1;
        }
    }
    *level = seen + moved * centring;
    (worst, work)
}
