//! The Hessian of the loss, as block coordinate descent needs it.

use std::ops::Range;

use crate::kernels::{Strided, combine, padded};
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

/// The model of least squares that is known by its cross-products.
#[derive(Default)]
pub struct CrossProducts {
    /// The columns of H that have been needed, and where each block's first is among them.
    columns: Vec<f64>,
    firsts: Vec<Option<u32>>,
    product: Vec<f64>,
    earlier: [Vec<f64>; 2],
    /// Each member's first column, and its span of `positions`.
    members: Vec<(u32, Range<usize>)>,
    positions: Vec<u32>,
    terms: Vec<(u32, f64)>,
}

impl Model for CrossProducts {
    fn begin(&mut self, set: &WorkingSet, _: f64) -> f64 {
        self.product.clear();
        self.product.resize(padded(set.coordinates.len()), 0.0);
        self.members.clear();
        self.positions.clear();
        1.0
    }

    fn renumber(&mut self) {
        *self = Self::default();
    }

    fn epoch(&self) -> usize {
        0
    }

    fn admit(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]) {
        let (len, start) = (self.product.len(), self.columns.len());
        self.firsts.resize(self.firsts.len().max(block.number + 1), None);
        let first = *self.firsts[block.number].get_or_insert_with(|| {
            let rows: Vec<usize> = (0..set.coordinates.len()).collect();
            let columns: Vec<usize> = positions.iter().map(|&j| j as usize).collect();
            self.columns.resize(start + len * columns.len(), 0.0);
            set.objective.hessian_block(&rows, &columns, &mut self.columns[start..], len);
            (start / len) as u32
        });
        self.members.push((first, self.positions.len()..self.positions.len() + positions.len()));
        self.positions.extend(positions);
    }

    fn diagonal(&mut self, member: usize) -> Vec<f64> {
        let (first, span) = self.members[member].clone();
        let columns = self.columns.chunks_exact(self.product.len()).skip(first as usize);
        self.positions[span].iter().zip(columns).map(|(&j, column)| column[j as usize]).collect()
    }

    fn gram(&mut self, member: usize) -> Vec<f64> {
        let (first, span) = self.members[member].clone();
        let columns = self.columns.chunks_exact(self.product.len()).skip(first as usize);
        let positions = &self.positions[span];
        let columns = columns.take(positions.len());
        columns.flat_map(|column| positions.iter().map(|&j| column[j as usize])).collect()
    }

    fn coast(&mut self, since: Since, share: f64) -> bool {
        let earlier = &mut self.earlier[since as usize];
        earlier.resize(self.product.len(), 0.0);
        for (now, earlier) in self.product.iter_mut().zip(earlier) {
            *now += share * (*now - std::mem::replace(earlier, *now));
        }
        true
    }

    fn subtract(&mut self, member: usize, neg_gradient: &mut [f64]) {
        for (value, &j) in
            neg_gradient.iter_mut().zip(&self.positions[self.members[member].1.clone()])
        {
            *value -= self.product[j as usize];
        }
    }

    fn step(&mut self, member: usize, step: &[f64]) -> f64 {
        let (first, span) = self.members[member].clone();
        let along = |product: &[f64]| -> f64 {
            self.positions[span.clone()]
                .iter()
                .zip(step)
                .map(|(&j, step)| step * product[j as usize])
                .sum()
        };
        let (before, len) = (along(&self.product), self.product.len());
        self.terms.clear();
        self.terms.extend((first..).zip(step.iter().copied()));
        combine(Strided { data: &self.columns, len }, &self.terms, &mut self.product);
        let after = along(&self.product);
        // A tiny step's part is lost in the rounding of the whole.
        if after - before > 1e-9 * after.abs() { after - before } else { 0.0 }
    }
}
