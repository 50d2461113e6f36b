//! Looks 2-bit codes up in a table of four values, by one shuffle of a register where there is one.

use std::array::from_fn;

#[cfg(target_arch = "x86_64")]
use pulp::cast;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};

/// An instruction set's way to look codes up. The defaults are for any processor.
pub trait Decoder: pulp::Simd {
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

    /// a b + c.
    #[inline(always)]
    fn mul_add_singles(self, a: [f32; 16], b: [f32; 16], mut c: [f32; 16]) -> [f32; 16] {
        let (a, b) = (Self::as_simd_f32s(&a).0, Self::as_simd_f32s(&b).0);
        for (k, c) in Self::as_mut_simd_f32s(&mut c).0.iter_mut().enumerate() {
            *c = self.mul_add_e_f32s(a[k], b[k], *c);
        }
        c
    }

    #[inline(always)]
    fn mul_add_doubles(self, a: [f64; 8], b: [f64; 8], mut c: [f64; 8]) -> [f64; 8] {
        let (a, b) = (Self::as_simd_f64s(&a).0, Self::as_simd_f64s(&b).0);
        for (k, c) in Self::as_mut_simd_f64s(&mut c).0.iter_mut().enumerate() {
            *c = self.mul_add_e_f64s(a[k], b[k], *c);
        }
        c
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
#[cfg(target_arch = "aarch64")]
impl Decoder for pulp::aarch64::Neon {}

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
}

#[cfg(target_arch = "x86_64")]
impl Decoder for V3 {
    #[inline(always)]
    fn singles(self, values: [f32; 4], word: [u8; 4]) -> [f32; 16] {
        let shifts = [[0u32, 2, 4, 6, 8, 10, 12, 14], [16, 18, 20, 22, 24, 26, 28, 30]];
        let low = self.avx2._mm256_srlv_epi32(cast([word; 8]), cast(shifts[0]));
        let high = self.avx2._mm256_srlv_epi32(cast([word; 8]), cast(shifts[1]));
        let (avx, table) = (self.avx, cast([values; 2]));
        cast([avx._mm256_permutevar_ps(table, low), avx._mm256_permutevar_ps(table, high)])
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
}
