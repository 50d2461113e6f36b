//! The smooth part of a problem, as a function of the coefficients on standardized columns.

mod gram;
mod likelihood;

pub use gram::{Gram, LeastSquares};
pub use likelihood::Likelihood;

use crate::design::Scan;

/// One coefficient. The column after the last stands for the intercept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coordinate {
    pub output: u32,
    pub column: u32,
}

/// What the solver may assume about the Hessian.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hessian {
    Varying,
    Constant,
    ConstantDiagonal,
}

/// The time that operations on the working set take, counted in dense elements read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Costs {
    pub evaluation: usize,
    pub hessian_entry: usize,
    /// The number of rows that an evaluation reads.
    pub rows: usize,
}

/// Vectors are indexed by position in the working set.
pub trait Objective {
    fn hessian(&self) -> Hessian;

    /// Sets the working set, which is sorted.
    fn select(&mut self, coordinates: &[Coordinate]) -> Costs;

    /// Returns the loss at `b`, and writes its negative gradient.
    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64;

    /// The size of the terms that the loss is a difference of, if that can far exceed the loss.
    fn magnitude(&self) -> f64 {
        0.0
    }

    /// Adds `ridge × b² / 2` to the loss for each `(column, ridge)`, in ascending order of column,
    /// from the next `select` on. Least squares always has an optimum, and is never asked to.
    fn stabilise(&mut self, _ridge: &[(u32, f64)]) {}

    /// Takes the Hessian at the point last evaluated, until the next call.
    fn freeze_hessian(&mut self);

    /// Writes a block of the Hessian, with `stride` from one of its columns to the next.
    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize);

    /// Writes the diagonal of the Hessian.
    fn diagonal(&self, out: &mut [f64]);

    /// The root mean square of the residuals at the point last evaluated.
    fn residual_size(&self) -> f64;

    /// The exact negative gradient in every column at the point last evaluated, one output after another.
    fn full_neg_gradient(&self) -> Vec<f64>;

    /// How gradients outside the working set are checked. `None` if leaving columns out saves nothing.
    fn scanner(&mut self) -> Option<&mut dyn Scanner>;
}

/// Finds the gradients of all columns at several points in one pass.
pub trait Scanner {
    /// How many points to gather for one pass.
    fn window(&self) -> usize;

    /// Keeps the residuals of the point last evaluated.
    fn remember(&mut self);

    /// Scans the kept residuals, each point's outputs in turn, and forgets them.
    fn scan(&mut self, scan: &mut Scan);
}
