//! Exact products of columns of bytes with a few vectors of 16-bit integers.

use std::array::from_fn;

use super::lanes::{Byte, Lanes};
use super::{PANEL, Pair, SCAN_GROUP, prefetch, vectorized};

/// The most columns of one call.
pub const BAND: usize = 1024;
/// So many products of a byte with a 16-bit integer add up to less than 2³¹.
const TERMS: usize = 256;
/// The rows that are read side by side.
pub const STREAMS: usize = 8;
/// The rows that are fetched ahead.
const AHEAD: usize = 2 * STREAMS;

/// For each vector, its product with each column.
pub type Totals = [[f64; BAND]];

/// `values` in whole pieces of N, and the rest padded with zeros.
#[inline(always)]
fn pieces<T: Byte, const N: usize>(values: &[T]) -> (&[[T; N]], [T; N]) {
    let ((whole, rest), mut last) = (values.as_chunks(), [T::zeroed(); N]);
    if !rest.is_empty() {
        last[..rest.len()].copy_from_slice(rest);
    }
    (whole, last)
}

/// Adds to `totals` the products of columns that are given as `rows`, two for each of `vectors`.
/// Their number is a multiple of `STREAMS`.
pub fn across_rows<T: Byte>(rows: &[&[T]], vectors: &[[Pair; SCAN_GROUP]], totals: &mut Totals) {
    if 2 * totals.len() <= SCAN_GROUP {
        vectorized!(|simd| across::<T, _, _, { SCAN_GROUP / 2 }>(simd, rows, vectors, totals));
    } else {
        vectorized!(|simd| across::<T, _, _, SCAN_GROUP>(simd, rows, vectors, totals));
    }
}

#[inline(always)]
fn across<T: Byte, const L: usize, const W: usize, const M: usize>(
    simd: impl Lanes<L, W>,
    rows: &[&[T]],
    vectors: &[[Pair; SCAN_GROUP]],
    totals: &mut Totals,
) {
    let whole = rows[0].len() / L;
    for start in (0..rows.len()).step_by(TERMS) {
        let mut band = vec![[[0; L]; M]; whole + 1];
        for i in (start..rows.len().min(start + TERMS)).step_by(STREAMS) {
            let (mut streams, mut last) = ([&[][..]; STREAMS], [[T::zeroed(); L]; STREAMS]);
            for k in 0..STREAMS {
                (streams[k], last[k]) = pieces(rows[i + k]);
                streams[k] = &streams[k][..whole];
            }
            let (vectors, later) = (&vectors[i / 2..], &rows[rows.len().min(i + AHEAD)..]);
            let vectors: [_; STREAMS / 2] = from_fn(|k| vectors[k]);
            for (j, sums) in band[..whole].iter_mut().enumerate() {
                // Each turn asks for its share of the lines that a later group of rows has here.
                for row in later.iter().skip(j % (64 / L) * L / 8).take(L / 8) {
                    prefetch(&row[j * L..][..1]);
                }
                add_rows(simd, |k| streams[k][j], &vectors, sums);
            }
            add_rows(simd, |k| last[k], &vectors, &mut band[whole]);
        }
        for (j, sums) in band.iter().enumerate().take(BAND / L) {
            for (totals, sums) in totals.iter_mut().zip(sums) {
                let totals = &mut totals.as_chunks_mut::<L>().0[j];
                *totals = from_fn(|k| totals[k] + f64::from(sums[k]));
            }
        }
    }
}

#[inline(always)]
fn add_rows<T: Byte, const L: usize, const W: usize, const M: usize>(
    simd: impl Lanes<L, W>,
    row: impl Fn(usize) -> [T; L],
    vectors: &[[Pair; SCAN_GROUP]; STREAMS / 2],
    out: &mut [[i32; L]; M],
) {
    let mut sums = *out;
    for k in 0..STREAMS / 2 {
        let values = simd.widen(simd.interleave(row(2 * k), row(2 * k + 1)));
        for m in 0..M {
            sums[m] = simd.add_pairs(sums[m], values, simd.splat(vectors[k][m]));
        }
    }
    *out = sums;
}

/// Adds to `totals` the products of the columns that start at each of `columns`. `vectors` has their
/// rows, `PANEL` pairs at a time.
pub fn down_columns<T: Byte>(
    columns: &[&[T]],
    vectors: &[[[Pair; PANEL]; SCAN_GROUP]],
    totals: &mut Totals,
) {
    if 2 * totals.len() <= SCAN_GROUP {
        vectorized!(|simd| down::<T, _, _, { SCAN_GROUP / 2 }>(simd, columns, vectors, totals));
    } else {
        vectorized!(|simd| down::<T, _, _, SCAN_GROUP>(simd, columns, vectors, totals));
    }
}

#[inline(always)]
fn down<T: Byte, const L: usize, const W: usize, const M: usize>(
    simd: impl Lanes<L, W>,
    columns: &[&[T]],
    vectors: &[[[Pair; PANEL]; SCAN_GROUP]],
    totals: &mut Totals,
) {
    let run = TERMS * L / (2 * PANEL);
    for (j, column) in columns.iter().enumerate() {
        // The last piece runs on into the next column, where the vectors have zeros.
        let column = &column[..column.len().min(2 * PANEL * vectors.len())];
        let (whole, last) = pieces::<T, { 2 * PANEL }>(column);
        for (start, vectors) in (0..).step_by(run).zip(vectors.chunks(run)) {
            let mut sums = [[0; L]; M];
            for (at, vectors) in (start..).zip(vectors) {
                let pairs = whole.get(at).unwrap_or(&last).as_chunks().0;
                for (k, &pairs) in pairs.as_chunks().0.iter().enumerate() {
                    let values = simd.widen(pairs);
                    for m in 0..M {
                        sums[m] = simd.add_pairs(sums[m], values, vectors[m].as_chunks().0[k]);
                    }
                }
            }
            for m in 0..M {
                totals.get_mut(m).into_iter().for_each(|out| out[j] += simd.total(sums[m]) as f64);
            }
        }
    }
}
