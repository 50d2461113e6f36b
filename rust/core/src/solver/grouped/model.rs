//! The Hessian of the loss, as block coordinate descent needs it.

use crate::penalty::Block;
use crate::solver::working_set::WorkingSet;

/// The two changes that can be carried on: that over the last sweep, or over the last penalty.
#[derive(Clone, Copy)]
pub enum Since {
    Sweep,
    Penalty,
}

/// Keeps the product of the Hessian H with the sum δ of the steps taken since `begin`.
///
/// Its *members* are the blocks admitted since then, in order. A member's vectors have its columns
/// for each output in turn.
pub trait Model {
    /// Takes H at the point last evaluated, and forgets the members and δ. `size` is that of the
    /// gradients to come. Returns the weight that `diagonal`, `gram` and `step` are multiples of.
    fn begin(&mut self, set: &WorkingSet, size: f64) -> f64;

    /// The working set has changed.
    fn renumber(&mut self) {}

    /// Changes when H has changed too much for the metrics to stay.
    fn epoch(&self) -> usize;

    fn admit(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]);

    /// The diagonal of H in a member.
    fn diagonal(&mut self, member: usize) -> Vec<f64>;

    /// H among a member's columns, up to a factor, averaged over its outputs.
    fn gram(&mut self, member: usize) -> Vec<f64>;

    /// Takes a member's part of H δ off `neg_gradient`.
    fn subtract(&mut self, member: usize, neg_gradient: &mut [f64]);

    /// Adds `step` to a member's part of δ, and returns stepᵀ H step, or 0 if it was not measured.
    fn step(&mut self, member: usize, step: &[f64]) -> f64;

    /// A hint that a member is visited next.
    fn prefetch(&mut self, _member: usize) {}

    /// For least squares: adds to δ `share` of its change since the last call, if it can.
    fn coast(&mut self, since: Since, share: f64) -> bool;

    fn end_sweep(&mut self, _set: &WorkingSet) {}

    /// Adds to `trial` the steps that it took by itself.
    fn finish(&self, _set: &mut WorkingSet) {}
}
