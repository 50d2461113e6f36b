//! Kernels for genotype calls: 2-bit codes, four to a byte with the first in the low bits.
//!
//! Each column has a table of the four codes' values, so centring, scaling and filling cost nothing.

mod decoder;
mod descent;
mod products;
mod scan;
#[cfg(test)]
mod tests;

pub use descent::CodedColumns;
pub use products::{Coded, add_coded, add_coded_integers, cross_coded};
pub use scan::{BLOCK_ROWS, CallBlock, CallSums, scan_calls};
