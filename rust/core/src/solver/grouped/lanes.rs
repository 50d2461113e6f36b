//! Short vectors, padded with zeros so that the loops over a block have no remainder.

use crate::kernels::LANES;

pub type Lanes = [f64; LANES];
pub const ZERO: Lanes = [0.0; LANES];

/// Σ `term(i, k)` over `len` sets of lanes.
#[inline(always)]
pub fn total(len: usize, term: impl Fn(usize, usize) -> f64) -> f64 {
    let mut sums = ZERO;
    for i in 0..len {
        for k in 0..LANES {
            sums[k] += term(i, k);
        }
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

/// Sets each lane of `out` to `value(i, k, the old value)`.
#[inline(always)]
pub fn update(out: &mut [Lanes], value: impl Fn(usize, usize, f64) -> f64) {
    for (i, out) in out.iter_mut().enumerate() {
        let mut lanes = *out;
        for k in 0..LANES {
            lanes[k] = value(i, k, lanes[k]);
        }
        *out = lanes;
    }
}

/// `out` = Σ `factors[j]` × row j of `matrix`, whose rows are as long as `out`.
#[inline(always)]
pub fn combine(matrix: &[Lanes], factors: &[f64], out: &mut [Lanes]) {
    let len = out.len();
    for (i, out) in out.iter_mut().enumerate() {
        let mut sums = ZERO;
        for (j, factor) in factors.iter().enumerate() {
            let row = &matrix[j * len + i];
            for k in 0..LANES {
                sums[k] += factor * row[k];
            }
        }
        *out = sums;
    }
}
