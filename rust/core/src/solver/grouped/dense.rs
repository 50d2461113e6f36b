//! Products with all the columns of a dense group at once, from a copy in 16-bit integers.
//!
//! Sweeps are limited by the cache. They only choose the change from a point whose gradient is
//! exact, so rounding costs about 3e-5 of that change.

use std::ops::Range;

use pulp::Simd;

use crate::kernels::{Growing, prefetch};

/// The rows that are converted together.
const ROWS: usize = 16;
/// A column is too coarse in 16 bits if over a tenth of its nonzero values come to less than this.
const COARSE: f32 = 16.0;

type Chunk = [i16; ROWS];

/// Splits `count` vectors into even batches of up to 8, and runs `body` on each, with its `first`
/// vector and its size `N`. A batch has a sum for each vector, and these need not wait for each other.
macro_rules! in_batches {
    ($count:expr, |$first:ident, $N:ident| $body:expr) => {
        in_batches!($count, $first, $N, $body, 1 2 3 4 5 6 7 8)
    };
    ($count:expr, $first:ident, $N:ident, $body:expr, $($size:literal)*) => {{
        let mut $first = 0;
        while $first < $count {
            let left: usize = $count - $first;
            $first += match if left < 16 && left > 8 { left / 2 } else { left.min(8) } {
                $($size => {
                    const $N: usize = $size;
                    $body;
                    $N
                })*
                _ => unreachable!(),
            };
        }
    }};
}

/// Each batch of a group's columns is stored a chunk of rows at a time, so it is read in order.
pub struct Dense {
    chunks: Growing<Chunk>,
    /// What each column's integers are multiples of.
    scales: Vec<f32>,
    /// The chunks in a column.
    len: usize,
    /// The chunks that are wanted next. They are fetched while others are worked on.
    ahead: Range<usize>,
}

#[inline(always)]
fn widen(chunk: &Chunk) -> [f32; ROWS] {
    let mut values = [0.0; ROWS];
    for i in 0..ROWS {
        values[i] = f32::from(chunk[i]);
    }
    values
}

/// `sum` plus the lane-wise product of `a` and `b`.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S, a: &[f32; ROWS], b: &[f32; ROWS], mut sum: S::f32s) -> S::f32s {
    for (&a, &b) in S::as_simd_f32s(a).0.iter().zip(S::as_simd_f32s(b).0) {
        sum = simd.mul_add_e_f32s(a, b, sum);
    }
    sum
}

#[inline(always)]
fn add_multiple<S: Simd>(simd: S, factor: f32, values: &[f32; ROWS], out: &mut [f32; ROWS]) {
    for (out, &x) in S::as_mut_simd_f32s(out).0.iter_mut().zip(S::as_simd_f32s(values).0) {
        *out = simd.mul_add_e_f32s(x, simd.splat_f32s(factor), *out);
    }
}

/// Fetches as much of `ahead` as half a pass over `N` chunks reads, or a little more.
#[inline(always)]
fn fetch<const N: usize>(ahead: &mut &[Chunk]) {
    if let Some(now) = ahead.split_off(..2 * N.div_ceil(4)) {
        prefetch(now.as_flattened());
    }
}

impl Dense {
    pub fn new(rows: usize) -> Self {
        Self { chunks: Growing::new(), scales: Vec::new(), len: rows.div_ceil(ROWS), ahead: 0..0 }
    }

    /// Adds a group's `count` columns, unless outliers would leave one too coarse. Returns their numbers.
    #[inline(always)]
    pub fn push(&mut self, values: &[f32], count: usize) -> Option<Range<usize>> {
        let (start, len, stride) = (self.scales.len(), self.len, values.len() / count);
        for column in values.chunks_exact(stride) {
            let largest = column.iter().fold(1, |most, value| value.abs().to_bits().max(most));
            let scale = f32::from_bits(largest) / f32::from(i16::MAX);
            let below =
                |limit: f32| column.iter().map(|x| u32::from(x.abs() <= limit)).sum::<u32>();
            let (small, absent) = (below(COARSE * scale), below(0.0));
            if 10 * (small - absent) > stride as u32 - absent || !scale.is_normal() {
                self.scales.truncate(start);
                return None;
            }
            self.scales.push(scale);
        }
        self.chunks.grow((start + count) * len, usize::MAX);
        in_batches!(count, |first, N| for j in (first..).take(N) {
            let (column, factor) =
                (values[j * stride..].as_chunks::<ROWS>().0, 1.0 / self.scales[start + j]);
            let batch = self.chunks[(start + first) * len..][..N * len].as_chunks_mut::<N>().0;
            for (chunks, values) in batch.iter_mut().zip(column) {
                let mut chunk = [0; ROWS];
                for i in 0..ROWS {
                    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
                    chunk[i] = ((values[i] * factor + 12_582_912.0).to_bits() as u16).cast_signed();
                }
                chunks[j - first] = chunk;
            }
        });
        Some(start..start + count)
    }

    /// A hint that these columns are used after the next ones.
    pub fn expect(&mut self, columns: &Range<usize>) {
        self.ahead = columns.start * self.len..columns.end * self.len;
    }

    #[inline(always)]
    fn batch<const N: usize>(&self, first: usize) -> (&[[Chunk; N]], &[f32]) {
        let chunks = &self.chunks[first * self.len..][..N * self.len];
        (chunks.as_chunks().0, &self.scales[first..][..N])
    }

    /// Takes `scale` times each column's product with each of `vectors`, which are `stride` apart, off
    /// `out`.
    #[inline(always)]
    pub fn subtract_dots<S: Simd>(
        &mut self,
        simd: S,
        (columns, scale): (&Range<usize>, f64),
        (vectors, stride): (&[f32], usize),
        out: &mut [f64],
    ) {
        let (zero, mut ahead) = (simd.splat_f32s(0.0), &self.chunks[self.ahead.clone()]);
        for k in 0..out.len() / columns.len() {
            in_batches!(columns.len(), |first, N| {
                let ((batch, scales), mut sums) =
                    (self.batch::<N>(columns.start + first), [zero; N]);
                for (chunks, values) in batch.iter().zip(vectors[k * stride..].as_chunks().0) {
                    fetch::<N>(&mut ahead);
                    for j in 0..N {
                        sums[j] = multiply_add(simd, &widen(&chunks[j]), values, sums[j]);
                    }
                }
                subtract_sums(simd, sums, (scales, scale), &mut out[k * columns.len() + first..]);
            });
        }
        self.ahead.start = self.ahead.end - ahead.len();
    }

    /// As `subtract_dots` for one column. If `ADDS`, the same pass first adds `weights × factors[k]`
    /// times the column `added` to the k-th vector.
    #[inline(always)]
    pub fn add_then_dot<S: Simd, const ADDS: bool>(
        &self,
        simd: S,
        (added, factors): (usize, &[f32]),
        (column, scale): (usize, f64),
        (weights, vectors, stride): (&[f32], &mut [f32], usize),
        out: &mut [f64],
    ) {
        let ((column, scales), (added, added_scales)) =
            (self.batch::<1>(column), self.batch::<1>(added));
        let (weights, added) =
            (&weights.as_chunks::<ROWS>().0[..column.len()], &added[..column.len()]);
        let ahead = &self.chunks[self.ahead.clone()];
        prefetch(ahead[..ahead.len().min(32)].as_flattened());
        in_batches!(out.len(), |first, N| {
            let (mut rest, mut sums) = (&mut vectors[first * stride..], [simd.splat_f32s(0.0); N]);
            let (mut multiples, mut vectors) = ([0.0; N], [(); N].map(|()| &mut [][..]));
            for k in 0..N {
                let vector = rest.split_off_mut(..stride).expect("each output has a vector");
                vectors[k] = &mut vector.as_chunks_mut::<ROWS>().0[..column.len()];
                multiples[k] = if ADDS { factors[first + k] * added_scales[0] } else { 0.0 };
            }
            for i in 0..column.len() {
                let (values, mut weighed) = (widen(&column[i][0]), widen(&added[i][0]));
                (0..ROWS).for_each(|row| weighed[row] *= weights[i][row]);
                for k in 0..N {
                    let mut vector = vectors[k][i];
                    if ADDS {
                        add_multiple(simd, multiples[k], &weighed, &mut vector);
                        vectors[k][i] = vector;
                    }
                    sums[k] = multiply_add(simd, &values, &vector, sums[k]);
                }
            }
            subtract_sums(simd, sums, (&[scales[0]; N], scale), &mut out[first..]);
        });
    }

    /// `out` = Σ `scale` × `factors[j]` × column j.
    #[inline(always)]
    pub fn combine<S: Simd>(
        &mut self,
        simd: S,
        (columns, scale): (&Range<usize>, f64),
        factors: &[f64],
        out: &mut [f32],
    ) {
        let mut ahead = &self.chunks[std::mem::take(&mut self.ahead)];
        in_batches!(columns.len(), |first, N| {
            let (batch, scales) = self.batch::<N>(columns.start + first);
            let mut multiples = [0.0; N];
            for j in 0..N {
                multiples[j] = (scale * factors[first + j]) as f32 * scales[j];
            }
            for (chunks, out) in batch.iter().zip(out.as_chunks_mut::<ROWS>().0) {
                fetch::<N>(&mut ahead);
                let mut sums = if first == 0 { [0.0; ROWS] } else { *out };
                for j in 0..N {
                    add_multiple(simd, multiples[j], &widen(&chunks[j]), &mut sums);
                }
                *out = sums;
            }
        });
    }
}

#[inline(always)]
fn subtract_sums<S: Simd, const N: usize>(
    simd: S,
    sums: [S::f32s; N],
    (scales, scale): (&[f32], f64),
    out: &mut [f64],
) {
    let (mut totals, scales, out) = ([0.0; N], &scales[..N], &mut out[..N]);
    for k in 0..N {
        totals[k] = simd.reduce_sum_f32s(sums[k]) * scales[k];
    }
    for k in 0..N {
        out[k] -= scale * f64::from(totals[k]);
    }
}
