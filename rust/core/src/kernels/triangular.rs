//! Solves and rotations on a lower-triangular factor L, stored by columns.
//!
//! `inverse` holds the reciprocals of the diagonal, and its length is the size of L. The columns
//! and `x` are padded; the padding of L holds finite leftovers.

use pulp::Simd;

use super::{LANES, Strided, arch, padded};

/// The part of `LANES` columns that lies below their diagonal block.
#[inline(always)]
fn below<S: Simd>(factor: Strided<'_>, first: usize, registers: usize) -> [&[S::f64s]; LANES] {
    let mut columns: [&[S::f64s]; LANES] = [&[]; LANES];
    for k in 0..LANES {
        columns[k] = &S::as_simd_f64s(&factor.get(first + k)[first + LANES..]).0[..registers];
    }
    columns
}

/// `x ← L⁻¹ x`, for each of the padded `vectors`, which lie one after another.
#[pulp::with_simd(solve_lower = arch())]
#[inline(always)]
pub fn solve_lower_with<'a, S: Simd>(
    simd: S,
    factor: Strided<'a>,
    inverse: &'a [f64],
    vectors: &'a mut [f64],
) {
    let mut vectors = vectors.chunks_exact_mut(padded(inverse.len()).max(1));
    while let Some(first) = vectors.next() {
        match (vectors.next(), vectors.next()) {
            (Some(second), Some(third)) => forward(simd, factor, inverse, [first, second, third]),
            (Some(second), None) => forward(simd, factor, inverse, [first, second]),
            (None, _) => forward(simd, factor, inverse, [first]),
        }
    }
}

#[inline(always)]
fn forward<S: Simd, const N: usize>(
    simd: S,
    factor: Strided,
    inverse: &[f64],
    mut vectors: [&mut [f64]; N],
) {
    let size = inverse.len();
    for first in (0..size).step_by(LANES) {
        let registers = (padded(size) - first - LANES) / S::F64_LANES;
        let mut solved = [[simd.splat_f64s(0.0); LANES]; N];
        let mut rests: [&mut [S::f64s]; N] = std::array::from_fn(|_| Default::default());
        for (m, x) in vectors.iter_mut().enumerate() {
            let (head, rest) = x[first..].split_at_mut(LANES);
            let mut block = [0.0; LANES];
            block.copy_from_slice(head);
            for k in 0..LANES {
                if first + k < size {
                    let column = &factor.get(first + k)[first..first + LANES];
                    block[k] *= inverse[first + k];
                    for i in k + 1..LANES {
                        block[i] -= column[i] * block[k];
                    }
                }
                solved[m][k] = simd.splat_f64s(-block[k]);
            }
            head.copy_from_slice(&block);
            rests[m] = &mut S::as_mut_simd_f64s(rest).0[..registers];
        }
        if registers > 0 {
            let columns = below::<S>(factor, first, registers);
            for i in 0..registers {
                for m in 0..N {
                    let mut sum = rests[m][i];
                    for k in 0..LANES {
                        sum = simd.mul_add_e_f64s(columns[k][i], solved[m][k], sum);
                    }
                    rests[m][i] = sum;
                }
            }
        }
    }
    vectors.iter_mut().for_each(|x| x[size..].fill(0.0));
}

/// `x ← L⁻ᵀ x`. The padding of `x` must be 0.
#[pulp::with_simd(solve_upper = arch())]
#[inline(always)]
pub fn solve_upper_with<'a, S: Simd>(
    simd: S,
    factor: Strided<'a>,
    inverse: &'a [f64],
    x: &'a mut [f64],
) {
    let size = inverse.len();
    let x = &mut x[..padded(size)];
    for first in (0..size).step_by(LANES).rev() {
        let (head, rest) = x[first..].split_at_mut(LANES);
        let mut block = [0.0; LANES];
        block.copy_from_slice(head);
        let rest = S::as_simd_f64s(rest).0;
        if !rest.is_empty() {
            let columns = below::<S>(factor, first, rest.len());
            let mut sums = [simd.splat_f64s(0.0); LANES];
            for i in (0..rest.len()).rev() {
                for k in 0..LANES {
                    sums[k] = simd.mul_add_e_f64s(columns[k][i], rest[i], sums[k]);
                }
            }
            for k in 0..LANES {
                block[k] -= simd.reduce_sum_f64s(sums[k]);
            }
        }
        for k in (0..LANES).rev() {
            if first + k < size {
                let column = &factor.get(first + k)[first..first + LANES];
                for i in (k + 1..LANES).rev() {
                    block[k] -= column[i] * block[i];
                }
                block[k] *= inverse[first + k];
            }
        }
        head.copy_from_slice(&block);
    }
}

/// `out += A x`, from the lower triangle of the symmetric A, which is whole. That is half the
/// reading, and the reading is what takes the time. `x` is padded with zeros.
#[pulp::with_simd(add_symmetric = arch())]
#[inline(always)]
pub fn add_symmetric_with<'a, S: Simd>(
    simd: S,
    matrix: Strided<'a>,
    x: &'a [f64],
    out: &'a mut [f64],
) {
    let size = matrix.count();
    for first in (0..size).step_by(LANES) {
        let (head, rest) = out[first..].split_at_mut(LANES);
        let (own, later) = x[first..].split_at(LANES);
        for k in 0..LANES.min(size - first) {
            let column = &matrix.get(first + k)[first..first + LANES];
            (0..LANES).for_each(|i| head[i] += column[i] * own[k]);
        }
        let rest = S::as_mut_simd_f64s(rest).0;
        if !rest.is_empty() {
            let later = &S::as_simd_f64s(later).0[..rest.len()];
            let columns = below::<S>(matrix, first, rest.len());
            let mut sums = [simd.splat_f64s(0.0); LANES];
            for i in 0..rest.len() {
                let mut sum = rest[i];
                for k in 0..LANES {
                    sum = simd.mul_add_e_f64s(columns[k][i], simd.splat_f64s(own[k]), sum);
                    sums[k] = simd.mul_add_e_f64s(columns[k][i], later[i], sums[k]);
                }
                rest[i] = sum;
            }
            (0..LANES).for_each(|k| head[k] += simd.reduce_sum_f64s(sums[k]));
        }
    }
}

/// Deletes row and column `index` of L Lᵀ. Givens rotations fold that column of L into the later
/// ones, which move up and left by one as they are rotated. `spare` holds a column. If `solved` is
/// L⁻¹ x, it becomes the same for the new L and the rest of x.
#[pulp::with_simd(rotate_out = arch())]
#[inline(always)]
pub fn rotate_out_with<'a, S: Simd>(
    _simd: S,
    data: &'a mut [f64],
    stride: usize,
    inverse: &'a mut [f64],
    index: usize,
    spare: &'a mut [f64],
    solved: &'a mut [f64],
) {
    let size = inverse.len();
    for column in data.chunks_exact_mut(stride).take(index) {
        column.copy_within(index + 1..size, index);
    }
    spare[..size].copy_from_slice(&data[index * stride..][..size]);
    let mut carried = solved[index];
    for j in index + 1..size {
        let (left, right) = data[(j - 1) * stride..].split_at_mut(stride);
        let reciprocal = 1.0 / (right[j] * right[j] + spare[j] * spare[j]).sqrt();
        let (cos, sin) = (right[j] * reciprocal, spare[j] * reciprocal);
        inverse[j - 1] = reciprocal;
        (solved[j - 1], carried) =
            (cos * solved[j] + sin * carried, cos * carried - sin * solved[j]);
        let pairs = right[j..size].iter().zip(&mut spare[j..size]);
        for (new, (&old, folded)) in left[j - 1..size - 1].iter_mut().zip(pairs) {
            *new = cos * old + sin * *folded;
            *folded = cos * *folded - sin * old;
        }
    }
    solved[size - 1] = 0.0;
}
