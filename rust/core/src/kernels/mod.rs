//! The inner loops, compiled for each vector instruction set and chosen at run time.

mod abreast;
pub mod bytes;
pub mod calls;
mod coded;
mod elementary;
mod lanes;
mod memory;
mod packed;
mod paged;
mod products;
mod scan;
mod sparse;
mod squares;
#[cfg(test)]
pub mod tests;
mod triangular;

pub use abreast::{Abreast, GappedColumn, GappedColumns, ModelRow, add_abreast};
use aligned_vec::{AVec, ConstAlign};
pub use coded::{look_up, tally, transpose};
pub use elementary::{Exponential, exp, ln, ln_1p};
pub use lanes::{Byte, Pair};
pub use memory::Growing;
pub use packed::{Packed, PackedColumn, WIDTH as PACKED_WIDTH};
pub use products::{
    POINTS, Strided, axpy, combine, combine_many, cross, cross_before, dot, max_of, sum,
};
use pulp::Arch;
pub use scan::{PANEL, PanelScale, Part, Residuals, SCAN_GROUP, scan_band};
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

/// Evaluates an expression with the widest instructions at hand, which `|simd| expression` is given.
/// It is the body of a closure, and what it calls must be `#[inline(always)]` to get them too.
#[rustfmt::skip]
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {{
        use $crate::kernels::{arch, compiled_for};
        match arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => compiled_for($simd, #[inline(always)] || $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => compiled_for($simd, #[inline(always)] || $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => compiled_for($simd, #[inline(always)] || $body),
            _ => {
                let $simd = pulp::Scalar;
                compiled_for($simd, #[inline(always)] || $body)
            }
        }
    }};
    (move || $body:expr) => { $crate::kernels::dispatch(true, #[inline(always)] move || $body) };
    ($body:expr) => { $crate::kernels::dispatch(true, #[inline(always)] || $body) };
}
pub(crate) use vectorized;

/// As [`vectorized`], for loops over `len` elements that add nothing up. Short ones are quicker
/// without the call, and without wide loads that must wait for narrow stores.
#[rustfmt::skip]
macro_rules! elementwise {
    ($len:expr, $body:expr) => { $crate::kernels::dispatch($len >= 32, #[inline(always)] || $body) };
}
pub(crate) use elementwise;

/// The bound makes a closure `FnOnce` alone. Any other is called through a shim, which is not
/// inlined if it is large, and is then compiled without the vector instructions.
#[inline(always)]
pub fn compiled_for<T>(simd: impl pulp::Simd, body: impl FnOnce() -> T) -> T {
    simd.vectorize(body)
}

#[inline(always)]
pub fn dispatch<T>(wide: bool, body: impl FnOnce() -> T) -> T {
    if wide { arch().dispatch(body) } else { body() }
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
