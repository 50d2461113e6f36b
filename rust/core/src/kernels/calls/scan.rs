//! Products of columns of PLINK's 2-bit codes with vectors of 16-bit integers.
//!
//! The sums are exact, so they do not depend on the order of the rows, nor on the calls in rows
//! where a vector is 0.

use std::array::from_fn;

use pulp::Simd;
use pulp::bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};

use crate::kernels::{prefetch, vectorized};
use crate::parallel::spans;

/// The rows in a block, which take 64 bytes of a column.
pub const BLOCK_ROWS: usize = 256;
/// The blocks whose sum is sure to fit in 32 bits.
const SAFE_BLOCKS: usize = 64;

/// A block of a vector. Row `8 × lane + k` is at `[k][lane]`, where a shift puts its code.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct CallBlock([[i16; 32]; 8]);

impl CallBlock {
    pub fn set(blocks: &mut [Self], row: usize, value: i16) {
        blocks[row / BLOCK_ROWS].0[row % 8][row % BLOCK_ROWS / 8] = value;
    }
}

/// A vector's sums over a column: times the count of allele A1, and over the missing calls.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct CallSums {
    pub alleles: i64,
    pub missing: i64,
}

/// Fills `out[r × vectors.len() + m]` for `columns[r]` and `vectors[m]`, which have equally many blocks.
pub fn scan_calls(columns: &[&[u8]], vectors: &[Vec<CallBlock>], out: &mut [CallSums]) {
    out.fill(CallSums::default());
    vectorized!(|simd| scan(simd, columns, vectors, out));
}

/// An instruction set with the registers for `C` columns to share each load.
trait Pairs<const C: usize>: Simd {
    /// Multiplies 16-bit lanes, and adds each two neighbours.
    #[inline(always)]
    fn pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        let (mut sums, both) = ([a], [a, b]);
        let (a, b) = cast_slice::<_, [i16; 2]>(&both).split_at(Self::U32_LANES);
        for ((sum, a), b) in cast_slice_mut::<_, i32>(&mut sums).iter_mut().zip(a).zip(b) {
            *sum = i32::from(a[0]) * i32::from(b[0]) + i32::from(a[1]) * i32::from(b[1]);
        }
        sums[0]
    }
}

impl Pairs<2> for pulp::Scalar {}
#[cfg(target_arch = "aarch64")]
impl Pairs<2> for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
impl Pairs<4> for pulp::x86::V4 {
    #[inline(always)]
    fn pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        pulp::cast(self.avx512bw._mm512_madd_epi16(pulp::cast(a), pulp::cast(b)))
    }
}

#[cfg(target_arch = "x86_64")]
impl Pairs<2> for pulp::x86::V3 {
    #[inline(always)]
    fn pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        pulp::cast(self.avx2._mm256_madd_epi16(pulp::cast(a), pulp::cast(b)))
    }
}

/// The blocks of some columns, and of the next ones, which are fetched from memory meanwhile.
type Group<'a, const C: usize> = [[&'a [[u8; 64]]; C]; 2];

#[inline(always)]
fn scan<S: Pairs<C>, const C: usize>(
    simd: S,
    columns: &[&[u8]],
    vectors: &[Vec<CallBlock>],
    out: &mut [CallSums],
) {
    let count = vectors.len();
    for (group, out) in out.chunks_mut(C * count).enumerate() {
        for blocks in spans(vectors[0].len(), SAFE_BLOCKS) {
            let column = |r: usize| {
                &columns[(C * group + r).min(columns.len() - 1)].as_chunks().0[blocks.clone()]
            };
            let columns: Group<C> = [from_fn(column), from_fn(|r| column(C + r))];
            for some in spans(count, 4) {
                let vector = |m: usize| &vectors[some.start + m][blocks.clone()];
                let out = (&mut out[some.start..], count);
                match some.len() {
                    1 => add::<S, C, 1>(simd, columns, from_fn(vector), out),
                    2 => add::<S, C, 2>(simd, columns, from_fn(vector), out),
                    3 => add::<S, C, 3>(simd, columns, from_fn(vector), out),
                    _ => add::<S, C, 4>(simd, columns, from_fn(vector), out),
                }
            }
        }
    }
}

#[inline(always)]
fn add<S: Pairs<C>, const C: usize, const M: usize>(
    simd: S,
    columns: Group<C>,
    vectors: [&[CallBlock]; M],
    (out, stride): (&mut [CallSums], usize),
) {
    let (alleles, has_missing) = pass::<S, C, M, false>(simd, columns, vectors);
    let missing =
        if has_missing { pass::<S, C, M, true>(simd, columns, vectors).0 } else { [[0; M]; C] };
    for (r, out) in out.chunks_mut(stride).enumerate() {
        for m in 0..M {
            out[m].alleles += i64::from(alleles[r][m]);
            out[m].missing += i64::from(missing[r][m]);
        }
    }
}

/// The products with the counts of A1, or with the marks of `MISSING` calls, and whether any is.
#[inline(always)]
fn pass<S: Pairs<C>, const C: usize, const M: usize, const MISSING: bool>(
    simd: S,
    [columns, next]: Group<C>,
    vectors: [&[CallBlock]; M],
) -> ([[i32; M]; C], bool) {
    let (zero, one, two) = (simd.splat_u32s(0), simd.splat_u32s(1), simd.splat_u32s(2));
    let (low_bits, first_codes) = (simd.splat_u32s(0x5555_5555), simd.splat_u32s(0x0003_0003));
    let (mut sums, mut seen, width) = ([[zero; M]; C], zero, size_of::<S::u32s>());
    // Unrolled, the shifts are reordered until the sums no longer fit in registers.
    let shifts = std::hint::black_box(8);
    for block in 0..vectors[0].len() {
        if !MISSING {
            (0..C).for_each(|r| prefetch(&next[r][block]));
        }
        for part in 0..64 / width {
            let mut counts = [zero; C];
            for r in 0..C {
                // The codes 00, 01, 10 and 11 stand for 2, missing, 1 and 0.
                let word = pod_read_unaligned(&columns[r][block][part * width..][..width]);
                let low = simd.and_u32s(word, low_bits);
                let high = simd.and_u32s(simd.wrapping_dyn_shr_u32s(word, one), low_bits);
                let missing = simd.and_u32s(low, simd.not_u32s(high));
                let alleles = simd.sub_u32s(simd.not_u32s(word), simd.xor_u32s(high, low_bits));
                seen = simd.or_u32s(seen, missing);
                counts[r] = if MISSING { missing } else { simd.sub_u32s(alleles, missing) };
            }
            for k in (0..shifts).map(|k: usize| k % 8) {
                for r in 0..C {
                    let x = simd.and_u32s(counts[r], first_codes);
                    counts[r] = simd.wrapping_dyn_shr_u32s(counts[r], two);
                    for m in 0..M {
                        let lanes: &[u8] = cast_slice(&vectors[m][block].0[k]);
                        let lanes = pod_read_unaligned(&lanes[part * width..][..width]);
                        sums[r][m] = simd.add_u32s(sums[r][m], simd.pairs(x, lanes));
                    }
                }
            }
        }
    }
    let mut totals = [[0; M]; C];
    for r in 0..C {
        for m in 0..M {
            totals[r][m] = cast_slice::<_, i32>(&[sums[r][m]]).iter().sum();
        }
    }
    (totals, cast_slice::<_, u32>(&[seen]).iter().fold(0, |any, lane| any | lane) != 0)
}
