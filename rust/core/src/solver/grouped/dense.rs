//! Products with all the columns of a dense group at once, in single precision.

use pulp::Simd;

#[inline(always)]
fn some_dots<'v, S: Simd, const N: usize>(
    simd: S,
    one: &[S::f32s],
    other: impl Fn(usize) -> &'v [f32],
    out: &mut impl FnMut(usize, f32),
    first: usize,
) {
    let mut others: [&[S::f32s]; N] = [&[]; N];
    for k in 0..N {
        others[k] = &S::as_simd_f32s(other(first + k)).0[..one.len()];
    }
    let mut sums = [simd.splat_f32s(0.0); N];
    for i in 0..one.len() {
        for k in 0..N {
            sums[k] = simd.mul_add_e_f32s(one[i], others[k][i], sums[k]);
        }
    }
    for k in 0..N {
        out(first + k, simd.reduce_sum_f32s(sums[k]));
    }
}

/// Hands `out` each k below `count`, with `one · other(k)`.
#[inline(always)]
pub fn dots<'v, S: Simd>(
    simd: S,
    one: &[f32],
    (count, other): (usize, impl Fn(usize) -> &'v [f32]),
    mut out: impl FnMut(usize, f32),
) {
    let (one, mut first) = (S::as_simd_f32s(one).0, 0);
    while first < count {
        // Several sums at a time, since each waits for itself.
        let left = count - first;
        let now = left.div_ceil(left.div_ceil(5));
        match now {
            1 => some_dots::<S, 1>(simd, one, &other, &mut out, first),
            2 => some_dots::<S, 2>(simd, one, &other, &mut out, first),
            3 => some_dots::<S, 3>(simd, one, &other, &mut out, first),
            4 => some_dots::<S, 4>(simd, one, &other, &mut out, first),
            _ => some_dots::<S, 5>(simd, one, &other, &mut out, first),
        }
        first += now;
    }
}

/// `out` = Σ `scale` × `factors[j]` × column j of `columns`, which are as long as `out`.
#[inline(always)]
pub fn combine<S: Simd>(
    simd: S,
    columns: &[f32],
    (factors, scale): (&[f64], f64),
    out: &mut [f32],
) {
    let len = out.len();
    let out = S::as_mut_simd_f32s(out).0;
    out.fill(simd.splat_f32s(0.0));
    for (columns, factors) in columns.chunks(2 * len).zip(factors.chunks(2)) {
        let first = &S::as_simd_f32s(columns).0[..out.len()];
        let second = &S::as_simd_f32s(&columns[columns.len() - len..]).0[..out.len()];
        let a = simd.splat_f32s((scale * factors[0]) as f32);
        let b = simd.splat_f32s(factors.get(1).map_or(0.0, |factor| scale * factor) as f32);
        for i in 0..out.len() {
            out[i] = simd.mul_add_e_f32s(first[i], a, simd.mul_add_e_f32s(second[i], b, out[i]));
        }
    }
}
