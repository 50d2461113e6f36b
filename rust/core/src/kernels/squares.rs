//! The products of single-precision columns with one another.

use pulp::Simd;

use super::arch;

/// Columns are padded to a multiple of this.
pub const SINGLE_LANES: usize = 16;

/// Works on N × N products at a time, and on none that lie wholly above the diagonal.
#[inline(always)]
fn add_blocks<S: Simd, const N: usize>(simd: S, columns: &[f32], size: usize, lower: &mut [f64]) {
    let registers = S::as_simd_f32s(columns).0;
    let len = registers.len() / size;
    for j in (0..size).step_by(N) {
        for i in (j..size).step_by(N) {
            let [mut left, mut right]: [[&[S::f32s]; N]; 2] = [[&[]; N]; 2];
            for k in 0..N {
                left[k] = &registers[(i + k).min(size - 1) * len..][..len];
                right[k] = &registers[(j + k).min(size - 1) * len..][..len];
            }
            let mut sums = [[simd.splat_f32s(0.0); N]; N];
            for k in 0..len {
                for c in 0..N {
                    for r in 0..N {
                        sums[c][r] = simd.mul_add_e_f32s(left[r][k], right[c][k], sums[c][r]);
                    }
                }
            }
            let mut totals = [[0.0; N]; N];
            for c in 0..N {
                for r in 0..N {
                    totals[c][r] = simd.reduce_sum_f32s(sums[c][r]);
                }
            }
            for (out, totals) in lower[j * size..].chunks_exact_mut(size).zip(totals) {
                out[i..].iter_mut().zip(totals).for_each(|(out, total)| *out += f64::from(total));
            }
        }
    }
}

/// Adds `columns[i] · columns[j]` to `lower[j × size + i]` for i ≥ j, and for some other i. The
/// `size` columns lie one after another.
#[pulp::with_simd(add_single_squares = arch())]
#[inline(always)]
pub fn add_squares_with<'a, S: Simd>(
    simd: S,
    columns: &'a [f32],
    size: usize,
    lower: &'a mut [f64],
) {
    if S::REGISTER_COUNT >= 32 {
        add_blocks::<S, 5>(simd, columns, size, lower);
    } else {
        add_blocks::<S, 3>(simd, columns, size, lower);
    }
}
