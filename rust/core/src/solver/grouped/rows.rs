//! The model of a loss that is a sum over rows, in single precision.
//!
//! H = Xᵀ C X, where C is the Hessian in η. It keeps the vector C X δ of each output. Columns are
//! packed without their weights, so that a new C costs nothing but its own rows.

use std::ops::Range;

use pulp::Simd;

use super::curvature::Curvature;
use super::dense;
use super::model::Model;
use crate::kernels::{Buffer, Packed, PackedColumn, arch, larger, prefetch, zeros};
use crate::penalty::Block;
use crate::solver::working_set::WorkingSet;

/// Sparse columns with fewer entries between them than one for this many rows are *light*.
const ROWS_PER_LIGHT_ENTRY: usize = 8;

/// The packed columns of a group.
#[derive(Clone)]
struct Group {
    columns: Range<usize>,
    /// A light group's steps touch only its own rows. The intercept takes up its columns' constants.
    light: bool,
    /// Whether any column is its packed values plus a constant.
    shifted: bool,
}

struct Member {
    group: Group,
    outputs: Range<usize>,
    /// With a weak ridge: for each coordinate, that ridge and its part of δ.
    ridges: Vec<(f64, f64)>,
}

pub struct Rows {
    packed: Packed,
    ones: PackedColumn,
    columns: Vec<PackedColumn>,
    places: Vec<Option<u32>>,
    groups: Vec<Group>,
    members: Vec<Member>,
    curvature: Curvature,
    /// A step's change in η, by output. It is zero between steps.
    eta: Buffer<f32>,
    /// The same for a group of dense columns, which is not cleared.
    dense_eta: Buffer<f32>,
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
        let curvature = Curvature::new(set.objective.rows().expect("it is chosen only with rows"));
        let (mut packed, ones) = (Packed::new(), vec![1.0; curvature.rows]);
        packed.reset(&ones, ones.len() as f64);
        Self {
            ones: packed.push_dense(std::iter::once(&ones[..])),
            packed,
            columns: Vec::new(),
            places: Vec::new(),
            groups: Vec::new(),
            members: Vec::new(),
            dense_eta: zeros(curvature.outputs * curvature.stride),
            eta: zeros(curvature.outputs * curvature.stride),
            curvature,
            unit: 1.0,
            ridges: Vec::new(),
            intercepts: Vec::new(),
            drifts: false,
            touched: 0,
        }
    }

    fn pack(&mut self, set: &WorkingSet, positions: &[u32]) -> Group {
        let (rows, first) =
            (set.objective.rows().expect("it is chosen only with rows"), self.columns.len());
        for j in positions.iter().map(|&j| j as usize) {
            let is_intercept = rows.is_intercept(set.coordinates[j]);
            self.columns.push(if is_intercept {
                self.ones
            } else {
                rows.pack(j, &mut self.packed)
            });
        }
        let columns = &self.columns[first..];
        let entries: usize = columns.iter().map(|column| self.packed.rows(column).count()).sum();
        let shifted = columns.iter().any(|column| column.constant != 0.0);
        let light = !columns.iter().any(PackedColumn::is_dense)
            && ROWS_PER_LIGHT_ENTRY * entries < self.curvature.rows
            && (rows.is_centred() || !shifted);
        Group { columns: first..self.columns.len(), light, shifted }
    }

    /// Moves each output's intercept to its minimum. Where the loss has none, a shift is free.
    #[inline(always)]
    fn recentre<S: Simd>(&mut self, simd: S) {
        let ones = self.packed.values(&self.ones);
        for (k, (_, neg_gradient, step)) in self.intercepts.iter_mut().enumerate() {
            let product = self.packed.dot(simd, &self.ones, self.curvature.product(k));
            let slope = *neg_gradient / (self.unit * self.curvature.weight) - f64::from(product);
            let shift = slope / self.curvature.share(k);
            self.curvature.add(simd, k..k + 1, |_| (ones, shift as f32));
            *step += shift * self.unit;
        }
        self.touched = 0;
    }

    /// Σ c z z' for the `pairs` of a group's columns, where `weights` holds c.
    #[inline(always)]
    fn products<S: Simd>(
        &mut self,
        simd: S,
        group: &Group,
        weights: &[f32],
        whole: bool,
    ) -> Vec<f64> {
        let (packed, columns) = (&self.packed, &self.columns[group.columns.clone()]);
        let (m, spare) = (columns.len(), &mut self.eta[..weights.len()]);
        let (centred, root) = (group.shifted && !group.light, packed.roots()[0]);
        let moment = |column| root * f64::from(packed.dot(simd, column, weights));
        let total = if centred { moment(&self.ones) } else { 0.0 };
        let shifts: Vec<(f64, f64)> = columns
            .iter()
            .map(|column| if centred { (column.constant, moment(column)) } else { (0.0, 0.0) })
            .collect();
        let mut products = vec![0.0; if whole { m * m } else { m }];
        for (j, column) in columns.iter().enumerate() {
            packed.weigh(column, weights, spare);
            for i in j..if whole { m } else { j + 1 } {
                let plain = f64::from(packed.dot(simd, &columns[i], spare));
                let ((a, mean_a), (b, mean_b)) = (shifts[i], shifts[j]);
                let value = plain + a * mean_b + b * mean_a + a * b * total;
                let value = if i == j { larger(value, 1e-6 * plain) } else { value };
                products[if whole { j * m + i } else { j }] = value;
            }
            packed.rows(column).for_each(|row| spare[row] = 0.0);
            if column.is_dense() {
                spare.fill(0.0);
            }
        }
        products
    }
}

#[allow(clippy::elidable_lifetime_names)]
#[pulp::with_simd(products = arch())]
#[inline(always)]
fn products_with<'a, S: Simd>(
    simd: S,
    rows: &'a mut Rows,
    group: &'a Group,
    weights: &'a [f32],
    whole: bool,
) -> Vec<f64> {
    rows.products(simd, group, weights, whole)
}

#[pulp::with_simd(recentre = arch())]
#[inline(always)]
fn recentre_with<S: Simd>(simd: S, rows: &mut Rows) {
    rows.recentre(simd);
}

#[allow(clippy::elidable_lifetime_names)]
#[pulp::with_simd(subtract = arch())]
#[inline(always)]
fn subtract_with<'a, S: Simd>(simd: S, rows: &'a Rows, member: &'a Member, out: &'a mut [f64]) {
    let (Rows { packed, curvature, .. }, Group { columns, light, shifted }) = (rows, &member.group);
    let (columns, scale) = (&rows.columns[columns.clone()], rows.unit * curvature.weight);
    let (len, m, first) = (packed.roots().len(), columns.len(), member.outputs.start);
    let run = packed.run(columns).filter(|_| !shifted);
    if let Some(values) = run.filter(|_| m == 1) {
        let products = (member.outputs.len(), |k| curvature.product(first + k));
        dense::dots(simd, values, products, |k, dot| out[k] -= scale * f64::from(dot));
    }
    for (k, out) in
        member.outputs.clone().zip(out.chunks_exact_mut(m)).filter(|_| m > 1 || run.is_none())
    {
        if let Some(values) = run {
            let columns = (m, |j| &values[j * len..]);
            dense::dots(simd, &curvature.product(k)[..len], columns, |j, dot| {
                out[j] -= scale * f64::from(dot);
            });
            continue;
        }
        let product = curvature.product(k);
        let of_constant = match (shifted, light) {
            (false, _) => 0.0,
            (true, true) => rows.intercepts[k].1,
            (true, false) => scale * f64::from(packed.dot(simd, &rows.ones, product)),
        };
        for (out, column) in out.iter_mut().zip(columns) {
            *out -= scale * f64::from(packed.dot(simd, column, product))
                + column.constant * of_constant;
        }
    }
    out.iter_mut().zip(&member.ridges).for_each(|(out, (ridge, moved))| *out -= ridge * moved);
}

#[allow(clippy::elidable_lifetime_names)]
#[pulp::with_simd(take_step = arch())]
#[inline(always)]
fn take_step_with<'a, S: Simd>(simd: S, rows: &'a mut Rows, member: usize, step: &'a [f64]) -> f64 {
    let Rows { packed, curvature, eta, dense_eta, members, .. } = rows;
    let Member { group, outputs, ridges } = &mut members[member];
    let (columns, per_unit) = (&rows.columns[group.columns.clone()], 1.0 / rows.unit);
    let (stride, len, first) = (curvature.stride, packed.vector_len(), outputs.start);
    let run = packed.run(columns).filter(|_| !group.shifted);
    let square = if let Some(values) = run.filter(|_| columns.len() == 1) {
        curvature.add_column(simd, outputs.clone(), values, |k| (step[k - first] * per_unit) as f32)
    } else if let Some(values) = run {
        for (k, step) in outputs.clone().zip(step.chunks_exact(columns.len())) {
            let eta = &mut dense_eta[k * stride..][..packed.roots().len()];
            dense::combine(simd, values, (step, per_unit), eta);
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
                rows.intercepts[k].2 -= shift;
            } else {
                packed.add(simd, &rows.ones, (shift * per_unit) as f32, eta);
            }
        }
        if group.light {
            let touched = columns.iter().flat_map(|column| packed.rows(column));
            curvature.take_rows(touched.inspect(|_| rows.touched += 1), outputs.clone(), eta)
        } else {
            let square = curvature.add(simd, outputs.clone(), |k| (&eta[k * stride..], 1.0));
            outputs.clone().for_each(|k| eta[k * stride..][..packed.roots().len()].fill(0.0));
            square
        }
    };
    let mut square = f64::from(square) * rows.unit * rows.unit;
    for ((ridge, moved), step) in ridges.iter_mut().zip(step) {
        (*moved, square) = (*moved + step, square + *ridge * step * step / curvature.weight);
    }
    if rows.drifts && rows.touched > rows.curvature.rows / 2 {
        rows.recentre(simd);
    }
    square
}

impl Model for Rows {
    fn begin(&mut self, set: &WorkingSet, size: f64) -> f64 {
        let rows = set.objective.rows().expect("it is chosen only with rows");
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
        (self.drifts, self.touched) = (false, 0);
        self.curvature.weight
    }

    fn epoch(&self) -> usize {
        self.curvature.epoch
    }

    fn admit(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]) {
        self.places.resize(self.places.len().max(block.group + 1), None);
        let place = *self.places[block.group].get_or_insert(self.groups.len() as u32) as usize;
        if place == self.groups.len() {
            let group = self.pack(set, &positions[..block.width]);
            self.groups.push(group);
        }
        let unpenalised = positions.iter().filter(|_| block.factor == 0.0);
        let ridges = unpenalised.map(|&j| (self.ridges[j as usize], 0.0)).collect();
        let group = self.groups[place].clone();
        self.drifts |= group.light && group.shifted;
        self.members.push(Member { group, outputs: block.outputs.clone(), ridges });
    }

    fn diagonal(&mut self, member: usize) -> Vec<f64> {
        let (group, mut diagonal) = (self.members[member].group.clone(), Vec::new());
        for k in self.members[member].outputs.clone() {
            if diagonal.is_empty() || self.curvature.is_coupled() {
                let weights = self.curvature.diagonal(k..k + 1);
                diagonal.extend(products(self, &group, &weights, false));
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
        let mut gram = products(self, &group, &weights, true);
        let diagonal = gram.iter_mut().step_by(group.columns.len() + 1);
        for (value, (ridge, _)) in diagonal.zip(&self.members[member].ridges) {
            *value += ridge / self.curvature.weight;
        }
        gram
    }

    fn subtract(&self, member: usize, neg_gradient: &mut [f64]) {
        subtract(self, &self.members[member], neg_gradient);
    }

    fn step(&mut self, member: usize, step: &[f64]) -> f64 {
        take_step(self, member, step)
    }

    fn prefetch(&self, member: usize) {
        let column = &self.columns[self.members[member].group.columns.start];
        if column.has_values() {
            let values = self.packed.values(column);
            prefetch(&values[..values.len().min(256)]);
        }
    }

    fn coast(&mut self, share: f64) -> bool {
        // The intercepts' own steps are not carried on.
        if !self.drifts {
            self.curvature.coast(share as f32);
        }
        !self.drifts
    }

    fn end_sweep(&mut self, set: &WorkingSet) {
        if self.drifts {
            recentre(self);
        }
        self.curvature.couple_rows(set.objective.rows().expect("it is chosen only with rows"));
    }

    fn finish(&self, set: &mut WorkingSet) {
        for &(position, _, step) in &self.intercepts {
            position.iter().for_each(|&j| set.trial.b[j] += step);
        }
    }
}
