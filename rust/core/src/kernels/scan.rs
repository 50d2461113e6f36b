//! Products of many columns with a few residual vectors, in 16-bit integers.

use std::array::from_fn;

#[cfg(target_arch = "x86_64")]
use pulp::cast;

use super::{prefetch, vectorized};

/// The columns in a panel.
pub const PANEL: usize = 32;
/// The residual vectors that one pass over a panel serves.
pub const SCAN_GROUP: usize = 8;

/// The rows of a panel that are fetched ahead. Left to the processor, a scan that does not fit in
/// cache runs at half the speed of memory.
const AHEAD: usize = 32;

/// Two consecutive rows of a column, which one instruction multiplies and adds.
pub type Pair = [i16; 2];

/// Up to `SCAN_GROUP` residual vectors on some rows, rounded.
pub struct Residuals {
    pub pairs: Vec<[Pair; SCAN_GROUP]>,
    /// For each vector, what its integer products and a panel's shifts are to be multiplied by.
    pub unit: [f32; SCAN_GROUP],
    pub total: [f32; SCAN_GROUP],
}

/// What a panel's integer products are to be multiplied by, and what its centres add.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct PanelScale {
    pub units: [f32; PANEL],
    pub shifts: [f32; PANEL],
}

/// Some rows of a band of columns, with the residuals there. The scaling keeps sums in range.
pub struct Part<'a> {
    /// The panels one after another, each as long as the residuals.
    pub panels: &'a [[Pair; PANEL]],
    pub scales: &'a [PanelScale],
    pub residuals: &'a [Residuals],
}

/// Writes to `outputs[m][j]` the product of residual `m` and column `j`, summed over `parts`.
pub fn scan_band(parts: &[Part], outputs: &mut [&mut [f32]]) {
    vectorized!(|simd| panels(simd, parts, outputs));
}

/// Arithmetic on registers of L columns, of which there is room for W to a residual.
trait Lanes<const L: usize, const W: usize>: Copy {
    /// Adds each column's product with `pair`.
    #[inline(always)]
    fn add_pairs(self, sums: [i32; L], values: [Pair; L], pair: Pair) -> [i32; L] {
        let product = |j: usize, k: usize| i32::from(values[j][k]) * i32::from(pair[k]);
        from_fn(|j| sums[j] + product(j, 0) + product(j, 1))
    }

    /// `sums × units`.
    #[inline(always)]
    fn convert(self, sums: [i32; L], units: [f32; L]) -> [f32; L] {
        from_fn(|j| sums[j] as f32 * units[j])
    }

    /// `sums + factor × values`.
    #[inline(always)]
    fn add_scaled(self, sums: [f32; L], factor: f32, values: [f32; L]) -> [f32; L] {
        from_fn(|j| sums[j] + factor * values[j])
    }
}

impl Lanes<8, 1> for pulp::Scalar {}
#[cfg(target_arch = "aarch64")]
impl Lanes<8, 1> for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
impl Lanes<16, 2> for pulp::x86::V4 {
    #[inline(always)]
    fn add_pairs(self, sums: [i32; 16], values: [Pair; 16], pair: Pair) -> [i32; 16] {
        let factor = self.avx512f._mm512_set1_epi32(cast(pair));
        let products = self.avx512bw._mm512_madd_epi16(cast(values), factor);
        cast(self.avx512f._mm512_add_epi32(cast(sums), products))
    }

    #[inline(always)]
    fn convert(self, sums: [i32; 16], units: [f32; 16]) -> [f32; 16] {
        cast(self.avx512f._mm512_mul_ps(self.avx512f._mm512_cvtepi32_ps(cast(sums)), cast(units)))
    }

    #[inline(always)]
    fn add_scaled(self, sums: [f32; 16], factor: f32, values: [f32; 16]) -> [f32; 16] {
        let factor = self.avx512f._mm512_set1_ps(factor);
        cast(self.avx512f._mm512_fmadd_ps(factor, cast(values), cast(sums)))
    }
}

#[cfg(target_arch = "x86_64")]
impl Lanes<8, 1> for pulp::x86::V3 {
    #[inline(always)]
    fn add_pairs(self, sums: [i32; 8], values: [Pair; 8], pair: Pair) -> [i32; 8] {
        let products =
            self.avx2._mm256_madd_epi16(cast(values), self.avx._mm256_set1_epi32(cast(pair)));
        cast(self.avx2._mm256_add_epi32(cast(sums), products))
    }

    #[inline(always)]
    fn convert(self, sums: [i32; 8], units: [f32; 8]) -> [f32; 8] {
        cast(self.avx._mm256_mul_ps(self.avx._mm256_cvtepi32_ps(cast(sums)), cast(units)))
    }

    #[inline(always)]
    fn add_scaled(self, sums: [f32; 8], factor: f32, values: [f32; 8]) -> [f32; 8] {
        cast(self.fma._mm256_fmadd_ps(self.avx._mm256_set1_ps(factor), cast(values), cast(sums)))
    }
}

/// Takes the parts in turn, so that memory is read in long runs.
#[inline(always)]
fn panels<const L: usize, const W: usize>(
    simd: impl Lanes<L, W>,
    parts: &[Part],
    outputs: &mut [&mut [f32]],
) {
    for out in outputs.iter_mut() {
        out.fill(0.0);
    }
    for part in parts {
        for at in 0..part.scales.len() {
            for (outputs, residuals) in outputs.chunks_mut(SCAN_GROUP).zip(part.residuals) {
                if 2 * outputs.len() <= SCAN_GROUP {
                    strips::<L, W, { SCAN_GROUP / 2 }>(simd, (part, at), residuals, outputs);
                } else {
                    strips::<L, W, SCAN_GROUP>(simd, (part, at), residuals, outputs);
                }
            }
        }
    }
}

/// Covers panel `at` in strips of W registers, each of L columns, for M of the `residuals`.
#[inline(always)]
fn strips<const L: usize, const W: usize, const M: usize>(
    simd: impl Lanes<L, W>,
    (part, at): (&Part, usize),
    Residuals { pairs, unit, total }: &Residuals,
    outputs: &mut [&mut [f32]],
) {
    let (rows, scale) = (&part.panels[at * pairs.len()..], &part.scales[at]);
    for first in (0..PANEL / L).step_by(W) {
        let mut sums = [[[0; L]; W]; M];
        for (i, (row, residual)) in rows.iter().zip(pairs).enumerate() {
            rows.get(i + AHEAD).inspect(|row| prefetch(&row[first * L..][..W * L]));
            let row = &row.as_chunks::<L>().0[first..first + W];
            for m in 0..M {
                for w in 0..W {
                    sums[m][w] = simd.add_pairs(sums[m][w], row[w], residual[m]);
                }
            }
        }
        for m in 0..M {
            let Some(out) = outputs.get_mut(m) else { break };
            let out = &mut out[at * PANEL..].as_chunks_mut::<L>().0[first..first + W];
            for w in 0..W {
                let units = scale.units.as_chunks::<L>().0[first + w];
                let shifts = scale.shifts.as_chunks::<L>().0[first + w];
                let shifted = simd.add_scaled(out[w], total[m], shifts);
                out[w] = simd.add_scaled(shifted, unit[m], simd.convert(sums[m][w], units));
            }
        }
    }
}
