//! Products with columns of 2-bit codes, four to a byte with the first in the low bits.
//!
//! A code is looked up in a table of four values by one shuffle of a register, so centring,
//! scaling and filling cost nothing.

use std::array::from_fn;
use std::sync::Arc;

use pulp::cast;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};

use crate::kernels::{Strided, arch};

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

/// An instruction set's way to look codes up. The defaults are for any processor.
trait Decoder: Copy {
    /// The values of the 16 codes in `word`.
    #[inline(always)]
    fn singles(self, values: [f32; 4], word: [u8; 4]) -> [f32; 16] {
        from_fn(|k| select(values, u32::from_le_bytes(word), k))
    }

    /// The values of the first or the second eight.
    #[inline(always)]
    fn doubles(self, values: [f64; 4], word: [u8; 4], half: usize) -> [f64; 8] {
        from_fn(|k| select(values, u32::from_le_bytes(word), 8 * half + k))
    }

    #[inline(always)]
    fn mul_add_singles(self, a: [f32; 16], b: [f32; 16], c: [f32; 16]) -> [f32; 16] {
        from_fn(|k| a[k] * b[k] + c[k])
    }

    #[inline(always)]
    fn mul_add_doubles(self, a: [f64; 8], b: [f64; 8], c: [f64; 8]) -> [f64; 8] {
        from_fn(|k| a[k] * b[k] + c[k])
    }
}

/// The value of code `k`, by tests of bits, which a compiler can turn into vector selects.
#[inline(always)]
fn select<T: Copy>(values: [T; 4], word: u32, k: usize) -> T {
    let odd = word & (1 << (2 * k)) != 0;
    let pick = |even: T, other: T| std::hint::select_unpredictable(odd, other, even);
    let (low, high) = (pick(values[0], values[1]), pick(values[2], values[3]));
    std::hint::select_unpredictable(word & (2 << (2 * k)) != 0, high, low)
}

impl Decoder for pulp::Scalar {}

#[cfg(target_arch = "x86_64")]
impl Decoder for V4 {
    #[inline(always)]
    fn singles(self, values: [f32; 4], word: [u8; 4]) -> [f32; 16] {
        let shifts = cast([0u32, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]);
        let codes = self.avx512f._mm512_srlv_epi32(cast([word; 16]), shifts);
        cast(self.avx512f._mm512_permutevar_ps(cast([values; 4]), codes))
    }

    #[inline(always)]
    fn doubles(self, values: [f64; 4], word: [u8; 4], half: usize) -> [f64; 8] {
        let shifts = [[0u64, 2, 4, 6, 8, 10, 12, 14], [16, 18, 20, 22, 24, 26, 28, 30]];
        let codes = self.avx512f._mm512_srlv_epi64(cast([word; 16]), cast(shifts[half]));
        // The shuffle reads three bits, and the table is repeated so that the third has no effect.
        cast(self.avx512f._mm512_permutexvar_pd(codes, cast([values; 2])))
    }

    #[inline(always)]
    fn mul_add_singles(self, a: [f32; 16], b: [f32; 16], c: [f32; 16]) -> [f32; 16] {
        cast(self.avx512f._mm512_fmadd_ps(cast(a), cast(b), cast(c)))
    }

    #[inline(always)]
    fn mul_add_doubles(self, a: [f64; 8], b: [f64; 8], c: [f64; 8]) -> [f64; 8] {
        cast(self.avx512f._mm512_fmadd_pd(cast(a), cast(b), cast(c)))
    }
}

/// Two registers: the expression with `$k` at 0 and at 1.
#[cfg(target_arch = "x86_64")]
macro_rules! both {
    ($k:ident => $register:expr) => {
        cast([
            {
                let $k = 0;
                $register
            },
            {
                let $k = 1;
                $register
            },
        ])
    };
}

#[cfg(target_arch = "x86_64")]
impl Decoder for V3 {
    #[inline(always)]
    fn singles(self, values: [f32; 4], word: [u8; 4]) -> [f32; 16] {
        let shifts = [[0u32, 2, 4, 6, 8, 10, 12, 14], [16, 18, 20, 22, 24, 26, 28, 30]];
        both!(k => {
            let codes = self.avx2._mm256_srlv_epi32(cast([word; 8]), cast(shifts[k]));
            self.avx._mm256_permutevar_ps(cast([values; 2]), codes)
        })
    }

    #[inline(always)]
    fn doubles(self, values: [f64; 4], word: [u8; 4], half: usize) -> [f64; 8] {
        // The low and the high 32 bits of the values are looked up apart, and then interleaved.
        let shifts = [[0u32, 2, 8, 10, 4, 6, 12, 14], [16, 18, 24, 26, 20, 22, 28, 30]];
        let codes = self.avx2._mm256_srlv_epi32(cast([word; 8]), cast(shifts[half]));
        let [a, b, c, d]: [[u32; 2]; 4] = cast(values);
        let low = self.avx._mm256_permutevar_ps(cast([[a[0], b[0], c[0], d[0]]; 2]), codes);
        let high = self.avx._mm256_permutevar_ps(cast([[a[1], b[1], c[1], d[1]]; 2]), codes);
        cast([self.avx._mm256_unpacklo_ps(low, high), self.avx._mm256_unpackhi_ps(low, high)])
    }

    #[inline(always)]
    fn mul_add_singles(self, a: [f32; 16], b: [f32; 16], c: [f32; 16]) -> [f32; 16] {
        let [a, b, c]: [[std::arch::x86_64::__m256; 2]; 3] = cast([a, b, c]);
        both!(k => self.fma._mm256_fmadd_ps(a[k], b[k], c[k]))
    }

    #[inline(always)]
    fn mul_add_doubles(self, a: [f64; 8], b: [f64; 8], c: [f64; 8]) -> [f64; 8] {
        let [a, b, c]: [[std::arch::x86_64::__m256d; 2]; 3] = cast([a, b, c]);
        both!(k => self.fma._mm256_fmadd_pd(a[k], b[k], c[k]))
    }
}

/// Evaluates `$body` with the processor's best [`Decoder`].
macro_rules! decoding {
    ($decoder:ident => $body:expr) => {
        match arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($decoder) => $decoder.vectorize(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($decoder) => $decoder.vectorize(
                #[inline(always)]
                || $body,
            ),
            _ => {
                let $decoder = pulp::Scalar::new();
                $body
            }
        }
    };
}

/// The columns that are worked on together.
const GROUP: usize = 4;

#[inline(always)]
fn fold<const N: usize>(
    decoder: impl Decoder,
    columns: &[Coded; N],
    out: &mut [f64],
    step: impl Fn([f64; 8], [f64; 8]) -> [f64; 8],
) {
    let (pairs, rest) = out.as_chunks_mut::<8>().0.as_chunks_mut::<2>();
    let (count, mut words) = (pairs.len(), [&[][..]; N]);
    (0..N).for_each(|c| words[c] = columns[c].words(count + 1));
    for i in 0..count {
        let mut pair = pairs[i];
        for c in 0..N {
            for half in 0..2 {
                pair[half] =
                    step(pair[half], decoder.doubles(columns[c].values, words[c][i], half));
            }
        }
        pairs[i] = pair;
    }
    for last in rest {
        for c in 0..N {
            *last = step(*last, decoder.doubles(columns[c].values, words[c][count], 0));
        }
    }
}

/// Adds `columns` to `out`, whose length is [`padded`](super::padded).
pub fn add_coded(columns: &[Coded], out: &mut [f64]) {
    let (groups, rest) = columns.as_chunks::<GROUP>();
    decoding!(decoder => {
        for group in groups {
            fold(decoder, group, out, #[inline(always)] |sum, x| decoder.mul_add_doubles(x, [1.0; 8], sum));
        }
        for &column in rest {
            fold(decoder, &[column], out, #[inline(always)] |sum, x| decoder.mul_add_doubles(x, [1.0; 8], sum));
        }
    });
}

/// Adds a column of integers to `out`, whose length is padded, with wrapping.
pub fn add_coded_integers(column: Coded<u64>, out: &mut [u64]) {
    let column = Coded { codes: column.codes, values: cast(column.values) };
    let out = pulp::bytemuck::cast_slice_mut(out);
    decoding!(decoder => fold(decoder, &[column], out, #[inline(always)] |sum, x| {
        let [mut sum, x]: [[u64; 8]; 2] = cast([sum, x]);
        for k in 0..8 {
            sum[k] = sum[k].wrapping_add(x[k]);
        }
        cast(sum)
    }));
}

/// Each product is summed in the same order, whatever `R` and `C` are.
#[inline(always)]
fn products<const R: usize, const C: usize>(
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
    decoding!(decoder => for (at, group) in columns.chunks(GROUP).enumerate() {
        let full: [Coded; GROUP] = from_fn(|r| group[r.min(group.len() - 1)]);
        let mut write = |c: usize, totals: &[f64]| {
            out[c * columns.len() + GROUP * at..][..group.len()].copy_from_slice(&totals[..group.len()]);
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

/// 64 rows, as descent takes them.
type Line = [[f32; 16]; 4];

/// Columns √h x for descent, where x is coded. The codes are shared with the design.
#[derive(Default)]
pub struct CodedColumns {
    columns: Vec<(Arc<[u8]>, [f32; 4])>,
    /// h and √h. The first `even` lines have one value throughout, and need not be read.
    weights: Vec<f64>,
    roots: Vec<Aligned>,
    even: usize,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Line);

impl CodedColumns {
    pub fn clear(&mut self) {
        self.columns.clear();
    }

    /// Adds a column, and returns its place with Σ h x and Σ h x². `roots` has √h, padded.
    pub fn push(&mut self, codes: Arc<[u8]>, values: [f64; 4], roots: &[f64]) -> (u32, [f64; 2]) {
        if self.columns.is_empty() {
            self.weights = roots.iter().map(|root| root * root).collect();
            let line = |roots: &[f64]| {
                Aligned(from_fn(|k| {
                    from_fn(|i| roots.get(16 * k + i).map_or(0.0, |&root| root as f32))
                }))
            };
            self.roots = roots.chunks(64).map(line).collect();
            self.even = roots.iter().take_while(|&&root| root == roots[0]).count() / 64;
        }
        let powers = [values, values.map(|x| x * x)].map(|values| Coded { codes: &codes, values });
        let [moments] = decoding!(decoder => products(decoder, powers, [&self.weights]));
        self.columns.push((codes, values.map(|x| x as f32)));
        (self.columns.len() as u32 - 1, moments)
    }

    #[inline(always)]
    fn column(&self, place: u32) -> (&[[[u8; 4]; 4]], [f32; 4]) {
        let (codes, values) = &self.columns[place as usize];
        (&codes.as_chunks().0.as_chunks().0[..self.roots.len()], *values)
    }

    /// `column · vector`.
    pub fn dot(&self, place: u32, vector: &[f32]) -> f32 {
        let ((lines, values), even) = (self.column(place), self.even);
        let vector: &[Line] = &vector.as_chunks().0.as_chunks().0[..lines.len()];
        let rooted = values.map(|value| value * self.roots[0].0[0][0]);
        decoding!(decoder => {
            let mut sums = [[0.0; 16]; 4];
            for (words, v) in lines[..even].iter().zip(vector) {
                for k in 0..4 {
                    sums[k] = decoder.mul_add_singles(decoder.singles(rooted, words[k]), v[k], sums[k]);
                }
            }
            for ((words, v), roots) in lines[even..].iter().zip(&vector[even..]).zip(&self.roots[even..]) {
                for k in 0..4 {
                    let x = decoder.mul_add_singles(decoder.singles(values, words[k]), roots.0[k], [-0.0; 16]);
                    sums[k] = decoder.mul_add_singles(x, v[k], sums[k]);
                }
            }
            let [a, b, c, d] = sums;
            let (ab, cd) = (decoder.mul_add_singles(a, [1.0; 16], b), decoder.mul_add_singles(c, [1.0; 16], d));
            let mut sum = decoder.mul_add_singles(ab, [1.0; 16], cd);
            for width in [8, 4, 2, 1] {
                for k in 0..width {
                    sum[k] += sum[k + width];
                }
            }
            sum[0]
        })
    }

    /// `vector += factor × column`.
    pub fn add(&self, place: u32, factor: f32, vector: &mut [f32]) {
        let ((lines, values), even) = (self.column(place), self.even);
        let vector: &mut [Line] = &mut vector.as_chunks_mut().0.as_chunks_mut().0[..lines.len()];
        let (values, root) = (values.map(|value| value * factor), self.roots[0].0[0][0]);
        decoding!(decoder => {
            for (words, v) in lines[..even].iter().zip(&mut *vector) {
                for k in 0..4 {
                    v[k] = decoder.mul_add_singles(decoder.singles(values, words[k]), [root; 16], v[k]);
                }
            }
            for ((words, v), roots) in lines[even..].iter().zip(&mut vector[even..]).zip(&self.roots[even..]) {
                for k in 0..4 {
                    v[k] = decoder.mul_add_singles(decoder.singles(values, words[k]), roots.0[k], v[k]);
                }
            }
        });
    }
}
