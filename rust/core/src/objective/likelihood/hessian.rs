//! The frozen Hessian of a likelihood: its blocks, its products and its diagonal.

use std::ops::Range;

use super::{Likelihood, Tile};
use crate::kernels::{Strided, axpy, sum, zeros};
use crate::objective::Objective;
use crate::parallel::spans;

impl Likelihood<'_, '_> {
    /// Adds the share of some tiles in a block of the Hessian. The block's rows all belong to
    /// output `to`, and it is stored column after column.
    fn block(&self, tiles: Range<usize>, to: usize, rows: &[u32], columns: &[usize]) -> Vec<f64> {
        let longest = self.tiles[0].rows.len();
        let batch = ((1 << 17) / longest).clamp(1, columns.len());
        let mut total = vec![0.0; rows.len() * columns.len()];
        let [mut plain, mut curved] = [longest, batch * longest].map(zeros);
        let mut products = vec![0.0; rows.len() * batch];
        for t in tiles {
            let (tile, len) = (&self.tiles[t], self.tiles[t].rows.len());
            for part in spans(columns.len(), batch) {
                for (&j, out) in columns[part.clone()].iter().zip(curved.chunks_exact_mut(len)) {
                    let (plain, outputs) = (&mut plain[..len], (self.output_of(j), to));
                    plain.fill(0.0);
                    self.design.predict(t, &[(self.slots[j], 1.0)], plain);
                    self.loss.hessian_vector(tile.rows.clone(), &tile.frozen, outputs, plain, out);
                }
                let vectors = Strided { data: &curved[..part.len() * len], len };
                self.design.cross(t, rows, vectors, &mut products);
                axpy(1.0, &products, &mut total[part.start * rows.len()..part.end * rows.len()]);
            }
        }
        total
    }

    pub(super) fn write_block(
        &self,
        rows: &[usize],
        columns: &[usize],
        out: &mut [f64],
        stride: usize,
    ) {
        for to in 0..self.spans.len() {
            let places: Vec<usize> =
                (0..rows.len()).filter(|&r| self.output_of(rows[r]) == to).collect();
            let slots: Vec<u32> = places.iter().map(|&r| self.slots[rows[r]]).collect();
            if slots.is_empty() {
                continue;
            }
            let work = self.costs.hessian_entry * slots.len() * columns.len();
            let together = self.tiles.len().div_ceil(16);
            let total =
                self.over_tiles(together, work, |tiles| self.block(tiles, to, &slots, columns));
            for (out, column) in out.chunks_mut(stride).zip(total.chunks_exact(slots.len())) {
                places.iter().zip(column).for_each(|(&r, &value)| out[r] = value);
            }
        }
        for &(j, ridge) in &self.ridge_at {
            let find = |among: &[usize]| among.iter().position(|&other| other == j);
            if let Some((c, r)) = find(columns).and_then(|c| Some((c, find(rows)?))) {
                out[c * stride + r] += ridge;
            }
        }
    }

    pub(super) fn write_product(&self, vector: &[f64], out: &mut [f64]) {
        let (outputs, shared) = (self.spans.len(), self.shared_terms(vector));
        let mut terms = vec![Vec::new(); outputs];
        self.write_terms(vector, &mut terms);
        let total = self.over_tiles(1, self.costs.evaluation, |tiles| {
            let (t, Tile { rows, frozen, .. }) = (tiles.start, &self.tiles[tiles.start]);
            let (len, mut part) = (rows.len(), vec![0.0; vector.len()]);
            let [mut etas, mut curved, mut spare] = [outputs * len, outputs * len, len].map(zeros);
            self.predict(t, (&terms, &shared), &mut etas);
            for (to, curved) in curved.chunks_exact_mut(len).enumerate() {
                let acts = |from: usize| from == to || !self.has_one_hessian();
                for (from, eta) in etas.chunks_exact(len).enumerate().filter(|at| acts(at.0)) {
                    self.loss.hessian_vector(rows.clone(), frozen, (from, to), eta, &mut spare);
                    axpy(1.0, &spare, curved);
                }
            }
            self.cross(t, &curved, &mut part);
            part
        });
        self.visits.iter().zip(total).for_each(|(&j, value)| out[j as usize] = value);
        self.ridge_at.iter().for_each(|&(j, ridge)| out[j] += ridge * vector[j]);
    }

    pub(super) fn write_diagonal(&self, out: &mut [f64]) {
        out.fill(0.0);
        self.ridge_at.iter().for_each(|&(j, ridge)| out[j] = ridge);
        for (t, tile) in self.tiles.iter().enumerate() {
            let mut weights = zeros(tile.rows.len());
            for (output, span) in self.spans.iter().enumerate() {
                self.loss.diagonal(tile.rows.clone(), &tile.frozen, (output, output), &mut weights);
                let total = sum(&weights);
                for j in span.clone() {
                    out[j] += self.design.square(t, self.slots[j], &weights, total);
                }
            }
        }
    }
}
