//! Products of many columns with a few residual vectors, in 16-bit integers.

use super::lanes::{Lanes, Pair};
use super::{prefetch, vectorized};

/// The columns in a panel.
pub const PANEL: usize = 32;
/// The residual vectors that one pass over a panel serves.
pub const SCAN_GROUP: usize = 8;

/// The rows of a panel that are fetched ahead. Left to the processor, a scan that does not fit in
/// cache runs at half the speed of memory.
const AHEAD: usize = 32;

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
                    sums[m][w] = simd.add_pairs(sums[m][w], row[w], simd.splat(residual[m]));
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
