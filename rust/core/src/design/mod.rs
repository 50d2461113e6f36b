//! The standardized columns Z of a training set. Only a design knows how they are stored.

mod dense;
mod rounded;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::data::{Columns, Rows};
use crate::kernels::Strided;

/// Approximate products of every column with some residual vectors.
#[derive(Default)]
pub struct Scan {
    /// Vector `m` has its products at `m × stride`, divided by `scales[m]`.
    pub products: Vec<f32>,
    pub stride: usize,
    pub scales: Vec<f64>,
    /// A product is within `error × scale × (the column's norm)` of its exact value.
    pub error: f64,
}

/// What bounds the products in a scan.
#[derive(Default)]
pub struct Lengths {
    /// The square root of each row's share of the weight.
    pub roots: Vec<f64>,
    /// Each column's weighted root mean square.
    pub norms: Vec<f64>,
}

/// Columns are numbered as in the design's [`Columns`]; the next number is the column of ones.
/// Vectors cover one tile of rows, or all the tiles one after another, padding included.
pub trait Design: Sync {
    fn width(&self) -> usize;

    /// Consecutive ranges of rows, each small enough to stay in cache while it is worked on.
    fn tiles(&self) -> &[Range<usize>];

    /// Makes `columns` ready for use, and returns the slot that names each in other calls.
    fn load(&mut self, columns: &[u32]) -> Vec<u32>;

    /// Sums over slots are taken in the order of this key, which depends on the columns loaded
    /// and not on what was loaded before. Otherwise one request could change the bits of the next.
    fn rank(&self, slot: u32) -> u32;

    /// The time of one pass over `slots`, counted in dense elements.
    fn cost(&self, slots: &[u32]) -> usize;

    /// Adds `coefficient × z` to `eta` for each `(slot, coefficient)`.
    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]);

    /// `out[c × slots.len() + r] = z[slots[r]] · vectors[c]`.
    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]);

    /// `Σᵢ weights[i] × z[i]²`. `total` is the sum of the weights.
    fn square(&self, tile: usize, slot: u32, weights: &[f64], total: f64) -> f64;

    /// The exact product of every column with `residual`.
    fn correlate(&self, residual: &[f64]) -> Vec<f64>;

    /// Fills `scan` for `residuals`, whose scales it already holds.
    fn scan(&mut self, residuals: Strided, scan: &mut Scan);

    /// How many penalties to solve between two scans.
    fn window(&self) -> usize;
}

/// The design of `columns` on `rows`. `one_tile` keeps all rows together. Only scans need `lengths`.
pub fn new<'a>(
    rows: &'a Rows<'a>,
    columns: Columns,
    lengths: Lengths,
    one_tile: bool,
) -> Box<dyn Design + 'a> {
    if rows.is_sparse() {
        Box::new(sparse::Sparse::new(rows, columns))
    } else {
        Box::new(dense::Dense::new(rows, columns, lengths, one_tile))
    }
}
