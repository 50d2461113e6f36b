//! Exact sums and products of coded columns.

use std::array::from_fn;

use pulp::cast;

use super::decoder::Decoder;
use crate::kernels::{Strided, vectorized};

/// The codes of a column, with 4 bytes to spare at the end, and the value of each code.
#[derive(Clone, Copy)]
pub struct Coded<'a, T = f64> {
    pub codes: &'a [u8],
    pub values: [T; 4],
}

impl<'a, T> Coded<'a, T> {
    /// The first `count` groups of 16 codes.
    #[inline(always)]
    fn words(&self, count: usize) -> &'a [[u8; 4]] {
        &self.codes.as_chunks().0[..count]
    }
}

/// The columns that are worked on together.
const GROUP: usize = 4;

/// `sum + x`, where the bits of both are `INTEGERS` that wrap, or floats.
#[inline(always)]
fn plus<const INTEGERS: bool>(decoder: impl Decoder, sum: [f64; 8], x: [f64; 8]) -> [f64; 8] {
    if !INTEGERS {
        return decoder.mul_add_doubles(x, [1.0; 8], sum);
    }
    let [mut sum, x]: [[u64; 8]; 2] = cast([sum, x]);
    for k in 0..8 {
        sum[k] = sum[k].wrapping_add(x[k]);
    }
    cast(sum)
}

#[inline(always)]
fn add<const N: usize, const INTEGERS: bool>(
    decoder: impl Decoder,
    columns: &[Coded; N],
    out: &mut [f64],
) {
    let (pairs, rest) = out.as_chunks_mut::<8>().0.as_chunks_mut::<2>();
    let (count, mut words) = (pairs.len(), [&[][..]; N]);
    (0..N).for_each(|c| words[c] = columns[c].words(count + 1));
    for i in 0..count {
        let mut pair = pairs[i];
        for c in 0..N {
            for half in 0..2 {
                let x = decoder.doubles(columns[c].values, words[c][i], half);
                pair[half] = plus::<INTEGERS>(decoder, pair[half], x);
            }
        }
        pairs[i] = pair;
    }
    for last in rest {
        for c in 0..N {
            let x = decoder.doubles(columns[c].values, words[c][count], 0);
            *last = plus::<INTEGERS>(decoder, *last, x);
        }
    }
}

/// Adds `columns` to `out`, whose length is [`padded`](crate::kernels::padded).
pub fn add_coded(columns: &[Coded], out: &mut [f64]) {
    let (groups, rest) = columns.as_chunks::<GROUP>();
    for group in groups {
        vectorized!(|decoder| add::<GROUP, false>(decoder, group, out));
    }
    for &column in rest {
        vectorized!(|decoder| add::<1, false>(decoder, &[column], out));
    }
}

/// Adds a column of integers to `out`, whose length is padded, with wrapping.
pub fn add_coded_integers(column: Coded<u64>, out: &mut [u64]) {
    let column = Coded { codes: column.codes, values: cast(column.values) };
    let out = pulp::bytemuck::cast_slice_mut(out);
    vectorized!(|decoder| add::<1, true>(decoder, &[column], out));
}

/// Each product is summed in the same order, whatever `R` and `C` are.
#[inline(always)]
pub(super) fn products<const R: usize, const C: usize>(
    decoder: impl Decoder,
    columns: [Coded; R],
    vectors: [&[f64]; C],
) -> [[f64; R]; C] {
    let (count, odd) = (vectors[0].len() / 16, !vectors[0].len().is_multiple_of(16));
    let (mut words, mut pairs) = ([&[][..]; R], [&[][..]; C]);
    (0..R).for_each(|r| words[r] = columns[r].words(count + 1));
    (0..C).for_each(|c| pairs[c] = &vectors[c].as_chunks::<8>().0.as_chunks::<2>().0[..count]);
    let mut sums = [[[[0.0; 8]; 2]; R]; C];
    for i in 0..count {
        for r in 0..R {
            for half in 0..2 {
                let x = decoder.doubles(columns[r].values, words[r][i], half);
                for c in 0..C {
                    sums[c][r][half] =
                        decoder.mul_add_doubles(x, pairs[c][i][half], sums[c][r][half]);
                }
            }
        }
    }
    let mut totals = [[0.0; R]; C];
    for c in 0..C {
        for r in 0..R {
            let mut sum = decoder.mul_add_doubles(sums[c][r][0], [1.0; 8], sums[c][r][1]);
            if odd {
                let x = decoder.doubles(columns[r].values, words[r][count], 0);
                sum = decoder.mul_add_doubles(x, vectors[c].as_chunks::<8>().0[2 * count], sum);
            }
            totals[c][r] = sum.iter().sum();
        }
    }
    totals
}

/// `out[c × columns.len() + r] = columns[r] · vectors[c]`. The vectors' length is padded.
pub fn cross_coded(columns: &[Coded], vectors: Strided, out: &mut [f64]) {
    let count = vectors.count();
    vectorized!(|decoder| for (at, group) in columns.chunks(GROUP).enumerate() {
        let full: [Coded; GROUP] = from_fn(|r| group[r.min(group.len() - 1)]);
        let mut write = |c: usize, totals: &[f64]| {
            out[c * columns.len() + GROUP * at..][..group.len()]
                .copy_from_slice(&totals[..group.len()]);
        };
        if let [column] = *group {
            for c in 0..count {
                write(c, &products(decoder, [column], [vectors.get(c)])[0]);
            }
            continue;
        }
        for c in (0..count / 2).map(|pair| 2 * pair) {
            let [first, second] = products(decoder, full, [vectors.get(c), vectors.get(c + 1)]);
            write(c, &first);
            write(c + 1, &second);
        }
        if count % 2 == 1 {
            write(count - 1, &products(decoder, full, [vectors.get(count - 1)])[0]);
        }
    });
}
