//! The smooth part of a problem, as a function of the coefficients on standardized columns.

mod gram;
mod likelihood;

pub use gram::{Gram, LeastSquares};
pub use likelihood::Likelihood;

use crate::design::{Bars, Scan, Steep};
use crate::kernels::{
    Abreast, GappedColumn, GappedColumns, ModelRow, Packed, PackedColumn, Strided,
};

/// One coefficient. The column after the last stands for the intercept.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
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
    /// What each column of the Hessian costs beside its entries.
    pub hessian_column: usize,
    /// The number of rows that an evaluation reads.
    pub rows: usize,
    /// One pass serves several outputs, so an evaluation is quicker than its count suggests.
    pub shared: bool,
}

/// Vectors are indexed by position in the working set.
pub trait Objective {
    fn hessian(&self) -> Hessian;

    /// Whether its outputs all have the same Hessian, and do not act on each other.
    fn has_one_hessian(&self) -> bool {
        self.rows().is_some() && self.hessian() != Hessian::Varying
    }

    /// Sets the working set, which is sorted.
    fn select(&mut self, coordinates: &[Coordinate]) -> Costs;

    /// Returns the loss at `b`, and writes its negative gradient.
    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64;

    /// A hint that these points will be evaluated in turn, perhaps with others between them.
    fn foresee(&mut self, _points: &[Vec<f64>]) {}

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

    /// Writes the Hessian times `vector`.
    fn hessian_product(&self, vector: &[f64], out: &mut [f64]);

    /// Writes the diagonal of the Hessian.
    fn diagonal(&self, out: &mut [f64]);

    /// The root mean square of the residuals at the point last evaluated.
    fn residual_size(&self) -> f64;

    /// The exact negative gradient in every column at the point last evaluated, one output after another.
    fn full_neg_gradient(&self) -> Vec<f64>;

    /// How gradients outside the working set are checked. `None` if leaving columns out saves nothing.
    fn scanner(&mut self) -> Option<&mut dyn Scanner> {
        None
    }

    /// Its rows, unless it is known only by their cross-products.
    fn rows(&self) -> Option<&dyn RowWise> {
        None
    }

    /// How it serves several penalties at once, if it can.
    fn blockwise(&self) -> Option<&dyn Blockwise> {
        None
    }

    /// The same, if its columns are sparse.
    fn entry_wise(&self) -> Option<&dyn EntryWise> {
        None
    }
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

/// An objective that is a sum over rows. Weights are its second derivatives in η at the point last
/// evaluated.
pub trait RowWise {
    fn outputs(&self) -> usize;

    /// Whether a shift of η is free: there is an intercept, or the loss ignores one.
    fn is_centred(&self) -> bool;

    fn is_intercept(&self, coordinate: Coordinate) -> bool;

    /// The working set's positions, in the order that is quickest to visit.
    fn order(&self) -> &[u32];

    fn weights(&self, output: usize) -> Vec<f64>;

    /// The length of the range that holds 0 and every η, less its offset and starting intercept.
    fn range_of_eta(&self) -> f64;

    /// The [coupling](crate::family::Loss::coupling) of an output, and the rows' own weights.
    fn coupling(&self, output: usize) -> Option<(Vec<f64>, &[f64])>;

    /// Whether the Hessian in η has terms between rows, so that `weights` only bound it.
    fn couples_rows(&self) -> bool;

    /// If so, that Hessian times `vector`.
    fn coupled_product(&self, vector: &[f64]) -> Vec<f64>;

    /// Writes what the loss adds to each coordinate's curvature beside its rows.
    fn write_ridges(&self, out: &mut [f64]);

    /// Adds the column of a coordinate to `packed`.
    fn pack(&self, position: usize, packed: &mut Packed) -> PackedColumn;
}

/// A likelihood on a working set that has the same columns in every output. Weights are as for
/// [`RowWise`], and their sums run over all rows and outputs.
pub trait Blockwise {
    /// Whether its methods are matrix products over many rows.
    fn is_quick(&self) -> bool;

    /// Whether its Hessian is a product of dense columns, and so stays quick on thousands of them.
    fn is_dense(&self) -> bool;

    /// Writes the negative gradient at each of up to [`POINTS`](crate::kernels::POINTS) points, in
    /// one pass over the rows. Returns the sum of the weights at each.
    fn evaluate_many(&self, points: Strided, neg_gradients: &mut [f64]) -> Vec<f64>;

    /// The Hessian to single precision, divided by the sum of the weights, and that sum. It must be
    /// frozen at the point last evaluated.
    fn gram(&self) -> (Gram, f64);
}

/// A likelihood of one output, with independent rows and sparse columns, at several points abreast.
/// It needs no working set.
pub trait EntryWise {
    /// Its rows, padding included. Residuals have one more, which is 0.
    fn height(&self) -> usize;

    /// As [`RowWise::is_centred`].
    fn is_centred(&self) -> bool;

    /// Writes the residuals and the weights at the coefficients of some columns.
    fn evaluate(
        &self,
        terms: (&[u32], &[Abreast]),
        residuals: &mut [Abreast],
        rows: &mut [ModelRow],
    ) -> Sums;

    /// The columns that reach their `bars`, and their negative gradients.
    fn steep(&self, residuals: (&[Abreast], Abreast), bars: Bars) -> Steep;

    /// Adds a column's entries to `store`. It has the constant in every row beside them.
    fn pack(&self, column: u32, store: &mut GappedColumns) -> (GappedColumn, f64);
}

/// Each point's sums over the rows.
#[derive(Default)]
pub struct Sums {
    pub losses: Abreast,
    pub weights: Abreast,
    pub residuals: Abreast,
}
