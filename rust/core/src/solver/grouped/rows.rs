//! The model of a loss that is a sum over rows, in single precision.
//!
//! H = Xᵀ C X, where C is the Hessian in η. It keeps the vector C X δ of each output. Columns are
//! packed without their weights, so that a new C costs nothing but its own rows.

use std::ops::Range;

use pulp::Simd;

use super::columns::{Columns, Group, row_wise};
use super::curvature::Curvature;
use super::model::{Model, Since};
use crate::kernels::{Buffer, vectorized, zeros};
use crate::penalty::Block;
use crate::solver::working_set::WorkingSet;

struct Member {
    group: Group,
    outputs: Range<usize>,
    /// With a weak ridge: for each coordinate, that ridge and its part of δ.
    ridges: Vec<(f64, f64)>,
}

pub struct Rows {
    columns: Columns,
    members: Vec<Member>,
    curvature: Curvature,
    /// A step's change in η, by output. It is zero between steps.
    eta: Buffer<f32>,
    /// The same for a group of dense columns, which is not cleared.
    dense_eta: Buffer<f32>,
    /// With several responses, a step by these factors in one dense column waits for the next
    /// column's pass over the products. Their metric is exact, so its curvature is not needed.
    postponed: Option<usize>,
    factors: Vec<f32>,
    /// The vectors hold δ in multiples of this, which keeps them in the range of single precision.
    unit: f64,
    ridges: Vec<f64>,
    /// For each output: its intercept's position and negative gradient, and the step taken here.
    intercepts: Vec<(Option<usize>, f64, f64)>,
    /// Whether some member is light and shifted, and the rows they have touched since `recentre`.
    drifts: bool,
    touched: usize,
}

impl Rows {
    pub fn new(set: &WorkingSet) -> Self {
        let curvature = Curvature::new(row_wise(set));
        Self {
            columns: Columns::new(curvature.rows),
            members: Vec::new(),
            dense_eta: zeros(curvature.outputs * curvature.stride),
            eta: zeros(curvature.outputs * curvature.stride),
            postponed: None,
            factors: vec![0.0; curvature.outputs],
            curvature,
            unit: 1.0,
            ridges: Vec::new(),
            intercepts: Vec::new(),
            drifts: false,
            touched: 0,
        }
    }

    /// Takes the step that was postponed, if there is one.
    #[inline(always)]
    fn catch_up<S: Simd>(&mut self, simd: S) {
        if let Some(last) = self.postponed.take() {
            self.columns.dense.combine(simd, (&(last..last + 1), 1.0), &[1.0], &mut self.dense_eta);
            self.curvature.add(simd, 0..self.factors.len(), |k| (&self.dense_eta, self.factors[k]));
        }
    }

    /// Moves each output's intercept to its minimum. Where the loss has none, a shift is free.
    #[inline(always)]
    fn recentre<S: Simd>(&mut self, simd: S) {
        let Columns { packed, ones: column, .. } = &self.columns;
        let ones = packed.values(column);
        for (k, (_, neg_gradient, step)) in self.intercepts.iter_mut().enumerate() {
            let product = packed.dot(simd, column, self.curvature.product(k));
            let slope = *neg_gradient / (self.unit * self.curvature.weight) - f64::from(product);
            let shift = slope / self.curvature.share(k);
            self.curvature.add(simd, k..k + 1, |_| (ones, shift as f32));
            *step += shift * self.unit;
        }
        self.touched = 0;
    }

    #[inline(always)]
    fn subtract_product<S: Simd>(&mut self, simd: S, member: usize, out: &mut [f64]) {
        if !self.members[member].group.is_single() {
            self.catch_up(simd);
        }
        let Self { curvature, members, .. } = self;
        let Columns { packed, dense, ones, all, .. } = &mut self.columns;
        let (member, scale) = (&members[member], self.unit * curvature.weight);
        let Group { columns, light, shifted, .. } = &member.group;
        out.iter_mut().zip(&member.ridges).for_each(|(out, (ridge, moved))| *out -= ridge * moved);
        if let Some(columns) = &member.group.dense {
            let (vectors, column) = (curvature.products_from(member.outputs.start), columns.start);
            return if let Some(last) = self.postponed.take() {
                let added = (last, &self.factors[..]);
                dense.add_then_dot::<S, true>(simd, added, (column, scale), vectors, out);
            } else if columns.len() == 1 {
                dense.add_then_dot::<S, false>(simd, (column, &[]), (column, scale), vectors, out);
            } else {
                dense.subtract_dots(simd, (columns, scale), (vectors.1, vectors.2), out);
            };
        }
        let columns = &all[columns.clone()];
        for (k, out) in member.outputs.clone().zip(out.chunks_exact_mut(columns.len())) {
            let product = curvature.product(k);
            let of_constant = match (shifted, light) {
                (false, _) => 0.0,
                (true, true) => self.intercepts[k].1,
                (true, false) => scale * f64::from(packed.dot(simd, ones, product)),
            };
            for (out, column) in out.iter_mut().zip(columns) {
                *out -= scale * f64::from(packed.dot(simd, column, product))
                    + column.constant * of_constant;
            }
        }
    }

    #[inline(always)]
    fn take_step<S: Simd>(&mut self, simd: S, member: usize, step: &[f64]) -> f64 {
        self.catch_up(simd);
        let Self { curvature, eta, dense_eta, members, .. } = self;
        let Columns { packed, dense, ones, all, .. } = &mut self.columns;
        let Member { group, outputs, ridges } = &mut members[member];
        let (columns, per_unit) = (&all[group.columns.clone()], 1.0 / self.unit);
        let (stride, len, first) = (curvature.stride, packed.vector_len(), outputs.start);
        let square = if let Some(column) = group.dense.as_ref().filter(|_| group.is_single()) {
            if outputs.len() > 1 && !curvature.is_coupled() {
                for (factor, step) in self.factors.iter_mut().zip(step) {
                    *factor = (step * per_unit) as f32;
                }
                self.postponed = Some(column.start);
                return 0.0;
            }
            dense.combine(simd, (column, 1.0), &[1.0], dense_eta);
            curvature
                .add(simd, outputs.clone(), |k| (dense_eta, (step[k - first] * per_unit) as f32))
        } else if let Some(columns) = &group.dense {
            for (at, k) in outputs.clone().enumerate() {
                let (step, eta) = (&step[at * columns.len()..], &mut dense_eta[k * stride..]);
                dense.combine(simd, (columns, per_unit), step, eta);
            }
            curvature.add(simd, outputs.clone(), |k| (&dense_eta[k * stride..], 1.0))
        } else {
            for (k, step) in outputs.clone().zip(step.chunks_exact(columns.len())) {
                let (eta, mut shift) = (&mut eta[k * stride..][..len], 0.0);
                for (column, step) in columns.iter().zip(step) {
                    packed.add(simd, column, (step * per_unit) as f32, eta);
                    shift += step * column.constant;
                }
                if group.light {
                    self.intercepts[k].2 -= shift;
                } else {
                    packed.add(simd, ones, (shift * per_unit) as f32, eta);
                }
            }
            if group.light {
                let touched = columns.iter().flat_map(|column| packed.rows(column));
                curvature.take_rows(touched.inspect(|_| self.touched += 1), outputs.clone(), eta)
            } else {
                let square = curvature.add(simd, outputs.clone(), |k| (&eta[k * stride..], 1.0));
                outputs.clone().for_each(|k| eta[k * stride..][..packed.roots().len()].fill(0.0));
                square
            }
        };
        let mut square = f64::from(square) * self.unit * self.unit;
        for ((ridge, moved), step) in ridges.iter_mut().zip(step) {
            (*moved, square) = (*moved + step, square + *ridge * step * step / curvature.weight);
        }
        if self.drifts && self.touched > self.curvature.rows / 2 {
            self.recentre(simd);
        }
        square
    }
}

impl Model for Rows {
    fn begin(&mut self, set: &WorkingSet, size: f64) -> f64 {
        let rows = row_wise(set);
        self.curvature.begin(rows, set.objective.hessian());
        self.unit = size / self.curvature.weight;
        self.ridges.resize(set.coordinates.len(), 0.0);
        rows.write_ridges(&mut self.ridges);
        let intercept = |output: u32| {
            let last = set.coordinates.partition_point(|at| at.output <= output).checked_sub(1);
            let position = last.filter(|&j| rows.is_intercept(set.coordinates[j]));
            (position, position.map_or(0.0, |j| set.current.neg_gradient[j]), 0.0)
        };
        self.intercepts = (0..rows.outputs() as u32).map(intercept).collect();
        self.members.clear();
        (self.drifts, self.touched, self.postponed) = (false, 0, None);
        self.curvature.weight
    }

    fn epoch(&self) -> usize {
        self.curvature.epoch
    }

    fn admit(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]) {
        let unpenalised = positions.iter().filter(|_| block.factor == 0.0);
        let ridges = unpenalised.map(|&j| (self.ridges[j as usize], 0.0)).collect();
        let group = self.columns.group(set, block, positions);
        self.drifts |= group.light && group.shifted;
        self.members.push(Member { group, outputs: block.outputs.clone(), ridges });
    }

    fn diagonal(&mut self, member: usize) -> Vec<f64> {
        let (group, mut diagonal) = (self.members[member].group.clone(), Vec::new());
        for k in self.members[member].outputs.clone() {
            if diagonal.is_empty() || self.curvature.is_coupled() {
                let weights = self.curvature.diagonal(k..k + 1);
                diagonal.extend(self.columns.products(&group, &weights, false));
            } else {
                diagonal.extend_from_within(..group.columns.len());
            }
        }
        for (value, (ridge, _)) in diagonal.iter_mut().zip(&self.members[member].ridges) {
            *value += ridge / self.curvature.weight;
        }
        diagonal
    }

    fn gram(&mut self, member: usize) -> Vec<f64> {
        let group = self.members[member].group.clone();
        let weights = self.curvature.diagonal(self.members[member].outputs.clone());
        let mut gram = self.columns.products(&group, &weights, true);
        let diagonal = gram.iter_mut().step_by(group.columns.len() + 1);
        for (value, (ridge, _)) in diagonal.zip(&self.members[member].ridges) {
            *value += ridge / self.curvature.weight;
        }
        gram
    }

    fn subtract(&mut self, member: usize, neg_gradient: &mut [f64]) {
        vectorized!(|simd| self.subtract_product(simd, member, neg_gradient));
    }

    fn step(&mut self, member: usize, step: &[f64]) -> f64 {
        vectorized!(|simd| self.take_step(simd, member, step))
    }

    fn prefetch(&mut self, member: usize) {
        if let Some(columns) = &self.members[member].group.dense {
            self.columns.dense.expect(columns);
        }
    }

    fn coast(&mut self, since: Since, share: f64) -> bool {
        vectorized!(|simd| self.catch_up(simd));
        // The intercepts' own steps are not carried on.
        if !self.drifts {
            self.curvature.coast(since, share as f32);
        }
        !self.drifts
    }

    fn end_sweep(&mut self, set: &WorkingSet) {
        vectorized!(|simd| self.catch_up(simd));
        if self.drifts {
            vectorized!(|simd| self.recentre(simd));
        }
        self.curvature.couple_rows(row_wise(set));
    }

    fn finish(&self, set: &mut WorkingSet) {
        for &(position, _, step) in &self.intercepts {
            position.iter().for_each(|&j| set.trial.b[j] += step);
        }
    }
}
