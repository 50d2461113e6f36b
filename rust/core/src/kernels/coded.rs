//! Sums by category. A row's N values lie together, as do a level's, so that with N = 8 each is
//! one aligned vector.

use pulp::Simd;

use super::arch;

/// `total += values`.
#[inline(always)]
fn add<S: Simd, const N: usize>(simd: S, total: &mut [f64; N], values: &[f64; N]) {
    let ((total, total_rest), (values, rest)) =
        (S::as_mut_simd_f64s(total), S::as_simd_f64s(values));
    total.iter_mut().zip(values).for_each(|(total, &value)| *total = simd.add_f64s(*total, value));
    total_rest.iter_mut().zip(rest).for_each(|(total, value)| *total += value);
}

/// Sets each of `rows` to `level` plus the entries of `table` that its codes name.
#[pulp::with_simd(look_up = arch())]
#[inline(always)]
pub fn look_up_with<'a, S: Simd, const N: usize>(
    simd: S,
    categories: &'a [&'a [u32]],
    table: &'a [[f64; N]],
    level: [f64; N],
    rows: &'a mut [[f64; N]],
) {
    for (i, row) in rows.iter_mut().enumerate() {
        let mut total = level;
        for codes in categories {
            add(simd, &mut total, &table[codes[i] as usize]);
        }
        *row = total;
    }
}

/// Adds each of `rows` to the entries of `table` that its codes name.
#[pulp::with_simd(tally = arch())]
#[inline(always)]
pub fn tally_with<'a, S: Simd, const N: usize>(
    simd: S,
    categories: &'a [&'a [u32]],
    rows: &'a [[f64; N]],
    table: &'a mut [[f64; N]],
) {
    // Categories take turns, so that a common level's additions do not wait for each other.
    for (i, &row) in rows.iter().enumerate() {
        for codes in categories {
            add(simd, &mut table[codes[i] as usize], &row);
        }
    }
}
