//! The integer instructions of scans, for each instruction set.

use std::array::from_fn;

use pulp::bytemuck::Pod;
use pulp::cast;

/// Two consecutive rows of a column, which one instruction multiplies and adds.
pub type Pair = [i16; 2];

pub trait Byte: Pod + Sync + Into<i16> {
    #[cfg(target_arch = "x86_64")]
    const SIGNED: bool = false;
}

impl Byte for u8 {}
impl Byte for i8 {
    #[cfg(target_arch = "x86_64")]
    const SIGNED: bool = true;
}

/// Arithmetic on registers of L columns, of which there is room for W to a residual.
pub trait Lanes<const L: usize, const W: usize>: Copy {
    /// Adds the inner product of each of `values` with its factor.
    #[inline(always)]
    fn add_pairs(self, sums: [i32; L], values: [Pair; L], factors: [Pair; L]) -> [i32; L] {
        let product = |j: usize, k: usize| i32::from(values[j][k]) * i32::from(factors[j][k]);
        from_fn(|j| sums[j] + product(j, 0) + product(j, 1))
    }

    #[inline(always)]
    fn splat(self, pair: Pair) -> [Pair; L] {
        [cast::<Pair, u32>(pair); L].map(cast)
    }

    #[inline(always)]
    fn interleave<T: Byte>(self, first: [T; L], second: [T; L]) -> [[T; 2]; L] {
        from_fn(|j| [first[j], second[j]])
    }

    #[inline(always)]
    fn widen<T: Byte>(self, pairs: [[T; 2]; L]) -> [Pair; L] {
        from_fn(|j| [pairs[j][0].into(), pairs[j][1].into()])
    }

    #[inline(always)]
    fn total(self, sums: [i32; L]) -> i64 {
        sums.iter().map(|&sum| i64::from(sum)).sum()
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
    fn add_pairs(self, sums: [i32; 16], values: [Pair; 16], factors: [Pair; 16]) -> [i32; 16] {
        let products = self.avx512bw._mm512_madd_epi16(cast(values), cast(factors));
        cast(self.avx512f._mm512_add_epi32(cast(sums), products))
    }

    #[inline(always)]
    fn interleave<T: Byte>(self, first: [T; 16], second: [T; 16]) -> [[T; 2]; 16] {
        let (a, b) = (cast(first), cast(second));
        cast([self.sse2._mm_unpacklo_epi8(a, b), self.sse2._mm_unpackhi_epi8(a, b)])
    }

    #[inline(always)]
    fn widen<T: Byte>(self, pairs: [[T; 2]; 16]) -> [Pair; 16] {
        let (simd, bytes) = (self.avx512bw, cast(pairs));
        cast(if T::SIGNED {
            simd._mm512_cvtepi8_epi16(bytes)
        } else {
            simd._mm512_cvtepu8_epi16(bytes)
        })
    }

    #[inline(always)]
    fn total(self, sums: [i32; 16]) -> i64 {
        let (simd, [low, high]) = (self.avx512f, cast(sums));
        let (low, high) = (simd._mm512_cvtepi32_epi64(low), simd._mm512_cvtepi32_epi64(high));
        simd._mm512_reduce_add_epi64(simd._mm512_add_epi64(low, high))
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
    fn add_pairs(self, sums: [i32; 8], values: [Pair; 8], factors: [Pair; 8]) -> [i32; 8] {
        let products = self.avx2._mm256_madd_epi16(cast(values), cast(factors));
        cast(self.avx2._mm256_add_epi32(cast(sums), products))
    }

    #[inline(always)]
    fn interleave<T: Byte>(self, first: [T; 8], second: [T; 8]) -> [[T; 2]; 8] {
        cast(self.sse2._mm_unpacklo_epi8(cast([first; 2]), cast([second; 2])))
    }

    #[inline(always)]
    fn widen<T: Byte>(self, pairs: [[T; 2]; 8]) -> [Pair; 8] {
        let (simd, bytes) = (self.avx2, cast(pairs));
        cast(if T::SIGNED {
            simd._mm256_cvtepi8_epi16(bytes)
        } else {
            simd._mm256_cvtepu8_epi16(bytes)
        })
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
