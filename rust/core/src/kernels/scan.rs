//! Single-precision products of many columns with a few residual vectors.

use pulp::Simd;

use super::arch;

/// The columns in a panel, which is stored row by row.
pub const PANEL: usize = 32;
/// The residual vectors that one pass over a panel serves.
pub const SCAN_GROUP: usize = 8;

/// `out[m][j] = Σᵢ residuals[i][m] × panel[i][j]`.
#[pulp::with_simd(scan_panel = arch())]
#[inline(always)]
pub fn scan_panel_with<'a, S: Simd>(
    simd: S,
    panel: &'a [[f32; PANEL]],
    residuals: &'a [[f32; SCAN_GROUP]],
    out: &'a mut [[f32; PANEL]],
) {
    if S::REGISTER_COUNT >= 32 {
        strips::<S, 2>(simd, panel, residuals, out);
    } else {
        strips::<S, 1>(simd, panel, residuals, out);
    }
}

/// Covers the panel in strips that are W registers wide.
#[inline(always)]
fn strips<S: Simd, const W: usize>(
    simd: S,
    panel: &[[f32; PANEL]],
    residuals: &[[f32; SCAN_GROUP]],
    out: &mut [[f32; PANEL]],
) {
    for first in (0..PANEL / S::F32_LANES).step_by(W) {
        let mut sums = [[simd.splat_f32s(0.0); W]; SCAN_GROUP];
        for (row, residual) in panel.iter().zip(residuals) {
            let row = &S::as_simd_f32s(row).0[first..first + W];
            for m in 0..SCAN_GROUP {
                let factor = simd.splat_f32s(residual[m]);
                for w in 0..W {
                    sums[m][w] = simd.mul_add_e_f32s(row[w], factor, sums[m][w]);
                }
            }
        }
        for m in 0..SCAN_GROUP {
            S::as_mut_simd_f32s(&mut out[m]).0[first..first + W].copy_from_slice(&sums[m]);
        }
    }
}
