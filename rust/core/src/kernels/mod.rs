//! The inner loops, compiled for each vector instruction set and chosen at run time.

// The dispatch macro needs every lifetime named.
#![allow(clippy::elidable_lifetime_names)]

pub mod calls;
mod coded;
mod elementary;
mod memory;
mod packed;
mod products;
mod scan;
mod sparse;
mod squares;
#[cfg(test)]
mod tests;
mod triangular;

use aligned_vec::{AVec, ConstAlign};
pub use coded::{look_up, tally, transpose};
pub use elementary::{exp, ln, ln_1p};
pub use memory::grow;
pub use packed::{Packed, PackedColumn, WIDTH as PACKED_WIDTH};
pub use products::{
    POINTS, Strided, axpy, combine, combine_many, cross, cross_before, dot, max_of, sum,
};
use pulp::Arch;
pub use scan::{PANEL, Pair, PanelScale, Part, Residuals, SCAN_GROUP, scan_band};
pub use sparse::{Entries, gather_dot, gather_dots, scatter_add};
pub use squares::{SINGLE_LANES, add_single_squares};
pub use triangular::{add_symmetric, rotate_out, solve_lower, solve_upper};

/// Vectors are padded to a multiple of this, so that loops have no remainder.
pub const LANES: usize = 8;

/// A vector that starts on a cache line.
pub type Buffer<T = f64> = AVec<T, ConstAlign<64>>;

pub fn zeros<T: Copy + Default>(len: usize) -> Buffer<T> {
    let mut buffer = Buffer::with_capacity(64, len);
    buffer.resize(len, T::default());
    buffer
}

pub fn padded(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

#[inline(always)]
pub fn arch() -> Arch {
    #[cfg(test)]
    if let Some(level) = tests::LEVEL.get() {
        return level;
    }
    Arch::new()
}

/// Runs plain loops with the widest instructions at hand. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(body: impl FnOnce() -> T) -> T {
    arch().dispatch(body)
}

/// Makes a closure `FnOnce` alone. Any other is called through a shim, which is not inlined if it
/// is large, and is then compiled without the vector instructions.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn once<T, F: FnOnce() -> T>(body: F) -> F {
    body
}

/// As [`vectorized`], for loops over `len` elements that add nothing up. Short ones are quicker
/// without the call, and without wide loads that must wait for narrow stores.
#[inline(always)]
pub fn elementwise<T>(len: usize, body: impl FnOnce() -> T) -> T {
    if len < 32 { body() } else { vectorized(body) }
}

/// Asks for `values` to be brought into cache. Rows of a fold are scattered, and the processor
/// cannot guess where the next one starts.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, and it reads nothing.
        #[allow(unsafe_code)]
        unsafe {
            _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast());
        }
    }
}

/// The larger value, in one instruction: unlike `f64::max` it returns `b` if either is NaN.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The counterpart of [`larger`].
#[inline(always)]
pub fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}
