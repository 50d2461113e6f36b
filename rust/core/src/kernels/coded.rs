//! Sums by category. A row's N values lie together, as do a level's, so that with N = 8 each is
//! one aligned vector.

use pulp::Simd;

use super::{LANES, arch, vectorized};

type Block = [[f64; LANES]; LANES];

/// Calls `write(k, the transpose of read(k))` for each k below `count`. Mark both `#[inline(always)]`.
#[inline(always)]
pub fn transpose(count: usize, read: impl Fn(usize) -> Block, mut write: impl FnMut(usize, Block)) {
    match arch() {
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V4(simd) => simd.vectorize(
            #[inline(always)]
            || {
                let low = pulp::cast([0u64, 8, 1, 9, 2, 10, 3, 11]);
                let high = pulp::cast([4u64, 12, 5, 13, 6, 14, 7, 15]);
                for k in 0..count {
                    let mut rows: [std::arch::x86_64::__m512d; LANES] = pulp::cast(read(k));
                    // Three perfect shuffles of the 64 values exchange their rows and columns.
                    for _ in 0..3 {
                        let old = rows;
                        for r in 0..LANES / 2 {
                            let (a, b) = (old[r], old[r + LANES / 2]);
                            rows[2 * r] = simd.avx512f._mm512_permutex2var_pd(a, low, b);
                            rows[2 * r + 1] = simd.avx512f._mm512_permutex2var_pd(a, high, b);
                        }
                    }
                    write(k, pulp::cast(rows));
                }
            },
        ),
        _ => (0..count).for_each(|k| {
            let block = read(k);
            write(k, std::array::from_fn(|r| std::array::from_fn(|c| block[c][r])));
        }),
    }
}

/// `total += values`.
#[inline(always)]
fn add<S: Simd, const N: usize>(simd: S, total: &mut [f64; N], values: &[f64; N]) {
    let ((total, total_rest), (values, rest)) =
        (S::as_mut_simd_f64s(total), S::as_simd_f64s(values));
    total.iter_mut().zip(values).for_each(|(total, &value)| *total = simd.add_f64s(*total, value));
    total_rest.iter_mut().zip(rest).for_each(|(total, value)| *total += value);
}

/// Sets each of `rows` to `level` plus the entries of `table` that its codes name.
pub fn look_up<const N: usize>(
    categories: &[&[u32]],
    table: &[[f64; N]],
    level: [f64; N],
    rows: &mut [[f64; N]],
) {
    vectorized!(|simd| for (i, row) in rows.iter_mut().enumerate() {
        let mut total = level;
        for codes in categories {
            add(simd, &mut total, &table[codes[i] as usize]);
        }
        *row = total;
    });
}

/// Adds each of `rows` to the entries of `table` that its codes name.
pub fn tally<const N: usize>(categories: &[&[u32]], rows: &[[f64; N]], table: &mut [[f64; N]]) {
    // Categories take turns, so that a common level's additions do not wait for each other.
    vectorized!(|simd| for (i, &row) in rows.iter().enumerate() {
        for codes in categories {
            add(simd, &mut table[codes[i] as usize], &row);
        }
    });
}
