//! Kernels for genotype calls at 2 bits each.

#[expect(dead_code, reason = "descent does not use its part yet")]
mod products;
mod scan;

pub use products::{Coded, add_coded, add_coded_integers, cross_coded};
pub use scan::{BLOCK_ROWS, CallBlock, CallSums, scan_calls};
