//! Products of vectors, and of chosen columns of a matrix.

use std::array::from_fn;

use pulp::Simd;

use super::{arch, larger, prefetch};

/// The columns that are worked on together. With their sums, they fill the registers.
const GROUP: usize = 6;

/// Vectors of `len` values that lie one after another.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub data: &'a [f64],
    pub len: usize,
}

impl<'a> Strided<'a> {
    pub fn single(data: &'a [f64]) -> Self {
        Self { data, len: data.len() }
    }

    pub fn count(self) -> usize {
        self.data.len().checked_div(self.len).unwrap_or(0)
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> &'a [f64] {
        &self.data[index * self.len..][..self.len]
    }

    /// A vector as registers. Its length must be [`padded`](super::padded).
    #[inline(always)]
    fn registers<S: Simd>(self, index: usize) -> &'a [S::f64s] {
        debug_assert_eq!(self.len % super::LANES, 0);
        &S::as_simd_f64s(self.get(index)).0[..self.len / S::F64_LANES]
    }
}

#[pulp::with_simd(dot = arch())]
#[inline(always)]
pub fn dot_with<'a, S: Simd>(simd: S, a: &'a [f64], b: &'a [f64]) -> f64 {
    let ((b, b_rest), (a, a_rest)) = (S::as_simd_f64s(&b[..a.len()]), S::as_simd_f64s(a));
    let ((a_fours, a), (b_fours, b)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [simd.splat_f64s(0.0); 4];
    for (a, b) in a_fours.iter().zip(b_fours) {
        for k in 0..4 {
            sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
        }
    }
    for (&a, &b) in a.iter().zip(b) {
        sums[0] = simd.mul_add_e_f64s(a, b, sums[0]);
    }
    let total = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
    a_rest.iter().zip(b_rest).fold(simd.reduce_sum_f64s(total), |sum, (a, b)| sum + a * b)
}

#[pulp::with_simd(sum = arch())]
#[inline(always)]
pub fn sum_with<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (registers, rest) = S::as_simd_f64s(values);
    let mut total = simd.splat_f64s(0.0);
    for &register in registers {
        total = simd.add_f64s(total, register);
    }
    rest.iter().fold(simd.reduce_sum_f64s(total), |sum, value| sum + value)
}

/// The largest of `values` and 0.
#[inline]
pub fn max_of(values: &[f64]) -> f64 {
    if values.len() < 32 {
        values.iter().fold(0.0, |most, &value| larger(most, value))
    } else {
        max_of_many(values)
    }
}

#[pulp::with_simd(max_of_many = arch())]
#[inline(always)]
pub fn max_of_with<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (registers, rest) = S::as_simd_f64s(values);
    let mut most = simd.splat_f64s(0.0);
    for &register in registers {
        most = simd.max_f64s(most, register);
    }
    rest.iter().fold(simd.reduce_max_f64s(most), |most, &value| larger(most, value))
}

/// `y += factor × x`.
#[pulp::with_simd(axpy = arch())]
#[inline(always)]
pub fn axpy_with<'a, S: Simd>(_simd: S, factor: f64, x: &'a [f64], y: &'a mut [f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

#[inline(always)]
fn add_columns<S: Simd, const N: usize>(
    simd: S,
    columns: Strided,
    terms: &[(u32, f64); N],
    out: &mut [S::f64s],
) {
    let mut vectors: [&[S::f64s]; N] = [&[]; N];
    let mut factors = [simd.splat_f64s(0.0); N];
    for k in 0..N {
        vectors[k] = &columns.registers::<S>(terms[k].0 as usize)[..out.len()];
        factors[k] = simd.splat_f64s(terms[k].1);
    }
    for i in 0..out.len() {
        for k in 0..N {
            out[i] = simd.mul_add_e_f64s(vectors[k][i], factors[k], out[i]);
        }
    }
}

/// Adds `factor × columns[index]` to `out` for each `(index, factor)` in `terms`.
#[pulp::with_simd(combine = arch())]
#[inline(always)]
pub fn combine_with<'a, S: Simd>(
    simd: S,
    columns: Strided<'a>,
    terms: &'a [(u32, f64)],
    out: &'a mut [f64],
) {
    let out = S::as_mut_simd_f64s(out).0;
    let (groups, rest) = terms.as_chunks::<GROUP>();
    for group in groups {
        add_columns(simd, columns, group, out);
    }
    for &term in rest {
        add_columns(simd, columns, &[term], out);
    }
}

/// The vectors that [`combine_many`] makes at once.
pub const POINTS: usize = 8;

/// Adds the terms to registers `first..first + R` of each of the `POINTS` vectors in `out`.
#[inline(always)]
fn add_to_many<S: Simd, const R: usize>(
    simd: S,
    terms: &[(&[S::f64s], &[f64; POINTS])],
    first: usize,
    out: &mut [S::f64s],
) {
    let len = out.len() / POINTS;
    let mut sums: [[S::f64s; R]; POINTS] = from_fn(|m| from_fn(|r| out[m * len + first + r]));
    for (column, factors) in terms {
        let column = &column[first..first + R];
        for m in 0..POINTS {
            let factor = simd.splat_f64s(factors[m]);
            for r in 0..R {
                sums[m][r] = simd.mul_add_e_f64s(column[r], factor, sums[m][r]);
            }
        }
    }
    (0..POINTS).for_each(|m| out[m * len + first..][..R].copy_from_slice(&sums[m]));
}

/// [`combine`] for `POINTS` vectors, which lie one after another in `out`, each with its factors.
#[pulp::with_simd(combine_many = arch())]
#[inline(always)]
pub fn combine_many_with<'a, S: Simd>(
    simd: S,
    columns: Strided<'a>,
    terms: &'a [(u32, [f64; POINTS])],
    out: &'a mut [f64],
) {
    let (out, len) = (S::as_mut_simd_f64s(out).0, columns.len / S::F64_LANES);
    // No more columns at a time than the prefetcher can follow.
    for group in terms.chunks(16) {
        let mut vectors: [(&[S::f64s], &[f64; POINTS]); 16] = [(&[], &[0.0; POINTS]); 16];
        for (vector, (slot, factors)) in vectors.iter_mut().zip(group) {
            *vector = (columns.registers::<S>(*slot as usize), factors);
        }
        let mut first = 0;
        while S::REGISTER_COUNT >= 32 && first + 3 <= len {
            add_to_many::<S, 3>(simd, &vectors[..group.len()], first, out);
            first += 3;
        }
        for first in first..len {
            add_to_many::<S, 1>(simd, &vectors[..group.len()], first, out);
        }
    }
}

/// All R × C inner products, each summed in the same order whatever R and C are. Meanwhile
/// the vectors `ahead` are brought into cache.
#[inline(always)]
fn block<S: Simd, const R: usize, const C: usize, const A: usize>(
    simd: S,
    (columns, chosen): (Strided, &[u32]),
    (vectors, first): (Strided, usize),
    mut ahead: [&[S::f64s]; A],
    out: &mut [f64],
    stride: usize,
) {
    let len = columns.len / S::F64_LANES;
    let mut left: [&[S::f64s]; R] = [&[]; R];
    let mut right: [&[S::f64s]; C] = [&[]; C];
    for r in 0..R {
        left[r] = &columns.registers::<S>(chosen[r.min(chosen.len() - 1)] as usize)[..len];
    }
    for c in 0..C {
        right[c] = &vectors.registers::<S>(first + c)[..len];
    }
    for a in 0..A {
        ahead[a] = &ahead[a][..len];
    }
    let zero = simd.splat_f64s(0.0);
    let mut sums: [[S::f64s; R]; C] = from_fn(|_| [zero; R]);
    for i in 0..len {
        for a in 0..A {
            prefetch(&ahead[a][i..=i]);
        }
        for c in 0..C {
            for r in 0..R {
                sums[c][r] = simd.mul_add_e_f64s(left[r][i], right[c][i], sums[c][r]);
            }
        }
    }
    for c in 0..C {
        let mut totals = [0.0; R];
        for r in 0..R {
            totals[r] = simd.reduce_sum_f64s(sums[c][r]);
        }
        let out = &mut out[(first + c) * stride..];
        if chosen.len() == R {
            out[..R].copy_from_slice(&totals);
        } else {
            out[..chosen.len()].copy_from_slice(&totals[..chosen.len()]);
        }
    }
}

/// `out[c × chosen.len() + r] = columns[chosen[r]] · vectors[c]`.
#[pulp::with_simd(cross = arch())]
#[inline(always)]
pub fn cross_with<'a, S: Simd>(
    simd: S,
    columns: Strided<'a>,
    chosen: &'a [u32],
    vectors: Strided<'a>,
    out: &'a mut [f64],
) {
    // From the last column back, since `combine` has just left those in cache.
    for (at, group) in chosen.chunks(GROUP).enumerate().rev() {
        cross_from(simd, (columns, group), (vectors, 0), &mut out[GROUP * at..], chosen.len());
    }
}

/// The products of one group of columns with the vectors from number `c` on.
#[inline(always)]
fn cross_from<S: Simd>(
    simd: S,
    left: (Strided, &[u32]),
    (vectors, mut c): (Strided, usize),
    out: &mut [f64],
    stride: usize,
) {
    let count = vectors.count();
    while S::REGISTER_COUNT >= 32 && c + 4 <= count {
        block::<S, GROUP, 4, 0>(simd, left, (vectors, c), [], out, stride);
        c += 4;
    }
    while c + 2 <= count {
        block::<S, GROUP, 2, 0>(simd, left, (vectors, c), [], out, stride);
        c += 2;
    }
    if c < count {
        block::<S, GROUP, 1, 0>(simd, left, (vectors, c), [], out, stride);
    }
}

/// [`cross`] for four vectors or more. It is limited by arithmetic, which leaves time to bring the
/// same columns of the `next` matrix into cache. They must be as long.
#[pulp::with_simd(cross_before = arch())]
#[inline(always)]
pub fn cross_before_with<'a, S: Simd>(
    simd: S,
    matrices: [Strided<'a>; 2],
    chosen: &'a [u32],
    vectors: Strided<'a>,
    out: &'a mut [f64],
) {
    let [columns, next] = matrices;
    if S::REGISTER_COUNT < 32 {
        return cross_with(simd, columns, chosen, vectors, out);
    }
    let width = if vectors.count() >= POINTS { 4 } else { 2 };
    for (at, group) in chosen.chunks(GROUP).enumerate() {
        let (left, out) = ((columns, group), &mut out[GROUP * at..]);
        for half in 0..2 {
            let mut ahead: [&[S::f64s]; GROUP / 2] = [&[]; GROUP / 2];
            for a in 0..GROUP / 2 {
                let column = group[(half * GROUP / 2 + a).min(group.len() - 1)];
                ahead[a] = next.registers::<S>(column as usize);
            }
            if width == 4 {
                block::<S, GROUP, 4, _>(simd, left, (vectors, 4 * half), ahead, out, chosen.len());
            } else {
                block::<S, GROUP, 2, _>(simd, left, (vectors, 2 * half), ahead, out, chosen.len());
            }
        }
        cross_from(simd, left, (vectors, 2 * width), out, chosen.len());
    }
}
