//! `exp` and `ln` without branches or tables, so that loops over them vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::{larger, smaller};

/// ln 2 in two parts. The first has 32 trailing zero bits, so its integer multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xFFFF_FFFF);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
/// Adding 1.5 × 2⁵² rounds to an integer and leaves it in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// eˣ as 2ᵏ eʳ, with |r| ≤ ½ ln 2. It is 0 below -708 and stops growing at 700.
#[derive(Clone, Copy)]
pub struct Exponential {
    pub power: f64,
    pub remainder: f64,
}

impl Exponential {
    #[inline(always)]
    pub fn of(x: f64) -> Self {
        let clamped = smaller(700.0, larger(-708.0, x));
        let rounded = clamped * LOG2_E + ROUNDER;
        let k = rounded - ROUNDER;
        let power = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
        let remainder = (clamped - k * LN_2_HIGH) - k * LN_2_LOW;
        Self { power: if x < -708.0 { 0.0 } else { power }, remainder }
    }

    /// A numerator, and a denominator near 1, so that a formula in eˣ can share one division.
    #[inline(always)]
    pub fn fraction(self) -> (f64, f64) {
        // Padé's approximant of degree 6 is within 10⁻¹⁸ of eʳ.
        let (r, square) = (self.remainder, self.remainder * self.remainder);
        let even = square * (5.0 / 44.0 + square * (1.0 / 792.0 + square * (1.0 / 665_280.0)));
        let odd = r * (0.5 + square * (1.0 / 66.0 + square * (1.0 / 15_840.0)));
        ((1.0 + (even + odd)) * self.power, 1.0 + (even - odd))
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        let (numerator, denominator) = self.fraction();
        numerator / denominator
    }
}

/// eˣ within a few units in the last place, over the range of [`Exponential`].
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    Exponential::of(x).value()
}

/// k ln 2 + ln((1 + s) / (1 - s)), for |s| ≤ 0.172.
#[inline(always)]
fn logarithm(k: f64, s: f64) -> f64 {
    // Horner's rule on alternate terms of Σ s²ᵐ / (2m + 1), which halves the chain of dependencies.
    let (square, mut even, mut odd) = (s * s, 1.0 / 17.0, 1.0 / 19.0);
    for divisor in [13.0, 9.0, 5.0, 1.0] {
        even = even * (square * square) + 1.0 / divisor;
        odd = odd * (square * square) + 1.0 / (divisor + 2.0);
    }
    k * LN_2 + 2.0 * s * (even + odd * square)
}

/// ln x, for positive normal x.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2ᵏ m, with m in [√½, √2).
    let lowest = FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - lowest);
    let k = f64::from_bits(ROUNDER.to_bits() | (shifted >> 52)) - (ROUNDER + 1023.0);
    let m = f64::from_bits((shifted & ((1 << 52) - 1)) + lowest);
    logarithm(k, (m - 1.0) / (m + 1.0))
}

/// ln(1 + x), for a fraction x in [0, 1], accurate for tiny x.
#[inline(always)]
pub fn ln_1p((numerator, denominator): (f64, f64)) -> f64 {
    let k = if numerator > 0.414 * denominator { 1.0 } else { 0.0 };
    logarithm(k, (numerator - k * denominator) / (numerator + (2.0 + k) * denominator))
}
