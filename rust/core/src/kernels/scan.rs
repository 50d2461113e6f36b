//! Products of many columns with a few residual vectors, in 16-bit integers.

use pulp::Arch;
#[cfg(target_arch = "x86_64")]
use pulp::cast;

use super::arch;

/// The columns in a panel.
pub const PANEL: usize = 32;
/// The residual vectors that one pass over a panel serves.
pub const SCAN_GROUP: usize = 8;

/// Two consecutive rows of a column, which one instruction multiplies and adds.
pub type Pair = [i16; 2];
pub type PanelSums = [[i32; PANEL]; SCAN_GROUP];

/// `sums[m][j] = Σᵢ residuals[i][m] · panel[i][j]`. The caller's scaling keeps it in range.
pub fn scan_panel(panel: &[[Pair; PANEL]], residuals: &[[Pair; SCAN_GROUP]], sums: &mut PanelSums) {
    match arch() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) => simd.vectorize(
            #[inline(always)]
            || {
                strips::<16, 2>(
                    panel,
                    residuals,
                    sums,
                    #[inline(always)]
                    |sums, values, pair| {
                        let factor = simd.avx512f._mm512_set1_epi32(cast(pair));
                        let products = simd.avx512bw._mm512_madd_epi16(cast(values), factor);
                        cast(simd.avx512f._mm512_add_epi32(cast(sums), products))
                    },
                );
            },
        ),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(simd) => simd.vectorize(
            #[inline(always)]
            || {
                strips::<8, 1>(
                    panel,
                    residuals,
                    sums,
                    #[inline(always)]
                    |sums, values, pair| {
                        let factor = simd.avx._mm256_set1_epi32(cast(pair));
                        let products = simd.avx2._mm256_madd_epi16(cast(values), factor);
                        cast(simd.avx2._mm256_add_epi32(cast(sums), products))
                    },
                );
            },
        ),
        _ => strips::<8, 1>(panel, residuals, sums, |sums, values, pair| {
            let product = |j: usize, k: usize| i32::from(values[j][k]) * i32::from(pair[k]);
            std::array::from_fn(|j| sums[j] + product(j, 0) + product(j, 1))
        }),
    }
}

/// Covers the panel in strips of W registers, each of L columns.
#[inline(always)]
fn strips<const L: usize, const W: usize>(
    panel: &[[Pair; PANEL]],
    residuals: &[[Pair; SCAN_GROUP]],
    out: &mut PanelSums,
    multiply_add: impl Fn([i32; L], [Pair; L], Pair) -> [i32; L],
) {
    for first in (0..PANEL / L).step_by(W) {
        let mut sums = [[[0; L]; W]; SCAN_GROUP];
        for (row, residual) in panel.iter().zip(residuals) {
            let row = &row.as_chunks::<L>().0[first..first + W];
            for m in 0..SCAN_GROUP {
                for w in 0..W {
                    sums[m][w] = multiply_add(sums[m][w], row[w], residual[m]);
                }
            }
        }
        for m in 0..SCAN_GROUP {
            out[m].as_chunks_mut::<L>().0[first..first + W].copy_from_slice(&sums[m]);
        }
    }
}
