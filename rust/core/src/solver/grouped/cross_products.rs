//! The model of a quadratic that is known by its cross-products.

use std::ops::Range;

use super::model::{Model, Since};
use crate::kernels::{Strided, combine, padded};
use crate::penalty::Block;
use crate::solver::working_set::WorkingSet;

struct Member {
    /// Its columns of H, and its span of `places`.
    columns: Range<usize>,
    span: Range<usize>,
    width: usize,
}

#[derive(Default)]
pub struct CrossProducts {
    /// The rows of H that are kept: those of the first output, if all have the same.
    size: usize,
    /// The columns of H that have been needed, and where each block's first is among them.
    columns: Vec<f64>,
    firsts: Vec<Option<u32>>,
    /// H δ, padded after each `size` of its elements, and where it was when it last coasted.
    product: Vec<f64>,
    earlier: [Vec<f64>; 2],
    members: Vec<Member>,
    /// The members' places in `product`.
    places: Vec<usize>,
    terms: Vec<(u32, f64)>,
}

impl CrossProducts {
    /// An entry of H among a member's `columns`.
    fn entry(&self, member: &Member, i: usize, j: usize) -> f64 {
        self.columns
            [(member.columns.start + j) * padded(self.size) + self.places[member.span.start + i]]
    }
}

impl Model for CrossProducts {
    fn begin(&mut self, set: &WorkingSet, _: f64) -> f64 {
        let shared = set.objective.has_one_hessian();
        self.size = set.coordinates.partition_point(|at| at.output == 0 || !shared);
        self.product.clear();
        self.product.resize(padded(self.size) * (set.coordinates.len() / self.size), 0.0);
        self.members.clear();
        self.places.clear();
        1.0
    }

    fn renumber(&mut self) {
        *self = Self::default();
    }

    fn epoch(&self) -> usize {
        0
    }

    fn admit(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]) {
        let (size, len, start) = (self.size, padded(self.size), self.columns.len());
        let kept = &positions[..positions.partition_point(|&j| (j as usize) < size)];
        self.firsts.resize(self.firsts.len().max(block.number + 1), None);
        let first = *self.firsts[block.number].get_or_insert_with(|| {
            let rows: Vec<usize> = (0..size).collect();
            let columns: Vec<usize> = kept.iter().map(|&j| j as usize).collect();
            self.columns.resize(start + len * columns.len(), 0.0);
            set.objective.hessian_block(&rows, &columns, &mut self.columns[start..], len);
            (start / len) as u32
        }) as usize;
        let span = self.places.len()..self.places.len() + positions.len();
        self.members.push(Member { columns: first..first + kept.len(), span, width: block.width });
        for (copy, _) in positions.chunks(kept.len()).enumerate() {
            self.places.extend(kept.iter().map(|&j| copy * len + j as usize));
        }
    }

    fn diagonal(&mut self, member: usize) -> Vec<f64> {
        let member = &self.members[member];
        let columns = (0..member.columns.len()).cycle().take(member.span.len());
        columns.map(|j| self.entry(member, j, j)).collect()
    }

    fn gram(&mut self, member: usize) -> Vec<f64> {
        let (member, m) = (&self.members[member], self.members[member].width);
        let outputs = (0..member.columns.len()).step_by(m);
        let entry = |at| {
            outputs.clone().map(|first| self.entry(member, first + at % m, first + at / m)).sum()
        };
        (0..m * m).map(entry).collect()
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
        let places = &self.places[self.members[member].span.clone()];
        neg_gradient.iter_mut().zip(places).for_each(|(value, &j)| *value -= self.product[j]);
    }

    fn step(&mut self, member: usize, step: &[f64]) -> f64 {
        let Member { columns, span, .. } = &self.members[member];
        let along = |product: &[f64]| -> f64 {
            self.places[span.clone()].iter().zip(step).map(|(&j, step)| step * product[j]).sum()
        };
        let (before, len) = (along(&self.product), padded(self.size));
        for (product, step) in self.product.chunks_exact_mut(len).zip(step.chunks(columns.len())) {
            self.terms.clear();
            self.terms.extend((columns.start as u32..).zip(step.iter().copied()));
            combine(Strided { data: &self.columns, len }, &self.terms, product);
        }
        let after = along(&self.product);
        // A tiny step's part is lost in the rounding of the whole.
        if after - before > 1e-9 * after.abs() { after - before } else { 0.0 }
    }
}
