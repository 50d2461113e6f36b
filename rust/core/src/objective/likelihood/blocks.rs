//! A likelihood at several points in one pass, and the rough Hessian that a block of λ shares.

use std::ops::Range;

use super::Likelihood;
use crate::Control;
use crate::kernels::{POINTS, Strided, axpy, padded, sum, zeros};
use crate::objective::{Blockwise, Gram, RowWise};
use crate::parallel::for_each;

/// Cox keeps its rows in one tile. With 600 rows blocks of λ were slower, and with 2,500 quicker.
const ROWS_IN_ONE_TILE: usize = 1500;

impl Likelihood<'_, '_> {
    /// The tiles to take together, where each range of them has `size` values to fill in and add up.
    fn together(&self, size: usize) -> usize {
        let ranges = (self.costs.evaluation / (32 * size + 1)).clamp(1, 16);
        self.tiles.len().div_ceil(ranges).max(8)
    }

    /// Evaluates up to `POINTS` points of a single output in one pass, and keeps their tiles.
    pub(super) fn evaluate_ahead(&mut self, points: &[Vec<f64>]) {
        let slices: Vec<_> = points.iter().map(Vec::as_slice).collect();
        let terms = self.terms_of(&slices, self.spans[0].clone());
        let mut found: Vec<_> =
            self.tiles.iter().map(|tile| vec![tile.clone(); points.len()]).collect();
        for_each(&mut found, self.costs.evaluation, |t, tiles| {
            let (len, size) = (tiles[0].rows.len(), self.slots.len());
            let (mut etas, mut products) = (zeros(POINTS * len), vec![0.0; points.len() * size]);
            self.design.predict_many(t, &terms, &mut etas);
            for (tile, eta) in tiles.iter_mut().zip(etas.chunks_exact_mut(len)) {
                tile.loss = self.loss.evaluate(tile.rows.clone(), eta, &mut tile.state);
                tile.residual.copy_from_slice(eta);
            }
            let residuals = Strided { data: &etas[..points.len() * len], len };
            self.design.cross(t, &self.visited, residuals, &mut products);
            for (m, tile) in tiles.iter_mut().enumerate() {
                tile.neg_gradient.copy_from_slice(&products[m * size..][..size]);
            }
        });
        for point in points.iter().rev() {
            self.foreseen.push((point.clone(), found.iter_mut().filter_map(Vec::pop).collect()));
        }
    }

    /// Zᵀ diag(`weights` / `total`) Z, on the columns that every output has.
    fn squares(&self, mut weights: Vec<f64>, total: f64) -> Vec<f64> {
        weights.iter_mut().for_each(|weight| *weight /= total);
        let slots = &self.slots[self.spans[0].clone()];
        let (together, work) =
            (self.together(slots.len().pow(2)), self.costs.evaluation * slots.len());
        self.over_tiles(together, work, |tiles| self.design.gram(tiles, slots, &weights))
    }

    /// As [`Loss::residuals`](crate::family::Loss::residuals), for point `m` of `etas`, which has
    /// `POINTS` vectors for each output in turn.
    fn residuals(&self, rows: &Range<usize>, m: usize, etas: &mut [f64], spare: &mut [f64]) -> f64 {
        let len = rows.len();
        if self.outputs() == 1 {
            return self.loss.residuals(rows.clone(), &mut etas[m * len..][..len], spare);
        }
        let (together, state) = spare.split_at_mut(self.outputs() * len);
        for (out, eta) in together.chunks_mut(len).zip(etas[m * len..].chunks(POINTS * len)) {
            out.copy_from_slice(&eta[..len]);
        }
        let weight = self.loss.residuals(rows.clone(), together, state);
        for (found, out) in together.chunks(len).zip(etas[m * len..].chunks_mut(POINTS * len)) {
            out[..len].copy_from_slice(found);
        }
        weight
    }
}

impl Blockwise for Likelihood<'_, '_> {
    fn is_quick(&self) -> bool {
        self.tiles.len() > 1
            || self.design.is_dense() && self.loss.weights().len() > ROWS_IN_ONE_TILE
    }

    fn is_dense(&self) -> bool {
        self.design.is_dense()
    }

    fn evaluate_many(&self, points: Strided, neg_gradients: &mut [f64]) -> Vec<f64> {
        let (count, size, outputs) = (points.count(), self.slots.len(), self.outputs());
        let points: Vec<_> = (0..count).map(|m| points.get(m)).collect();
        let terms: Vec<_> =
            self.spans.iter().map(|span| self.terms_of(&points, span.clone())).collect();
        // Each output's gradients at every point, followed by the sums of the weights.
        let total = self.over_tiles(self.together(count * size), self.costs.evaluation, |tiles| {
            let [mut etas, mut spare] = [POINTS * outputs, outputs + self.loss.state_width()]
                .map(|width| zeros(width * self.tiles[0].rows.len()));
            let (mut total, mut part) =
                (vec![0.0; count * (size + 1)], vec![0.0; count * (size + 1)]);
            for t in tiles {
                let (rows, len) = (&self.tiles[t].rows, self.tiles[t].rows.len());
                let etas = &mut etas[..POINTS * outputs * len];
                for (etas, terms) in etas.chunks_exact_mut(POINTS * len).zip(&terms) {
                    etas.fill(0.0);
                    self.design.predict_many(t, terms, etas);
                }
                for (m, weight) in part[count * size..].iter_mut().enumerate() {
                    *weight = self.residuals(rows, m, etas, &mut spare);
                }
                for (etas, span) in etas.chunks_exact(POINTS * len).zip(&self.spans) {
                    let residuals = Strided { data: &etas[..count * len], len };
                    let out = &mut part[count * span.start..count * span.end];
                    self.design.cross(t, &self.visited[span.clone()], residuals, out);
                }
                axpy(1.0, &part, &mut total);
            }
            total
        });
        for (m, out) in neg_gradients.chunks_exact_mut(size).take(count).enumerate() {
            for span in &self.spans {
                let found = &total[count * span.start + m * span.len()..];
                let places = self.visits[span.clone()].iter();
                places.zip(found).for_each(|(&j, &value)| out[j as usize] = value);
            }
        }
        total[count * size..].to_vec()
    }

    fn gram(&self) -> (Gram, f64) {
        let (size, width) = (self.slots.len(), self.spans[0].len());
        let (mut gram, stride) = (Gram::zeros(size), padded(size));
        let total = (0..self.outputs()).map(|output| sum(&self.weights(output))).sum();
        let mut add = |sign: f64, squares: &[f64], (k, l): (usize, usize)| {
            let columns = gram.data[l * width * stride + k * width..].chunks_mut(stride);
            squares.chunks(width).zip(columns).for_each(|(column, out)| axpy(sign, column, out));
        };
        if self.couples_rows() {
            gram = Gram::of(self, size, &Control::default());
            gram.data.iter_mut().for_each(|entry| *entry /= total);
        } else if self.outputs() == 1 {
            add(1.0, &self.squares(self.weights(0), total), (0, 0));
        } else {
            // A class's own block is the sum of those that it has with the others. So a shift of
            // every class has no curvature, however the squares are rounded.
            let classes: Vec<_> = (0..self.outputs()).filter_map(|k| self.coupling(k)).collect();
            for (k, (one, weights)) in classes.iter().enumerate() {
                for (l, (other, _)) in classes[..k].iter().enumerate() {
                    let both = one.iter().zip(other).zip(*weights).map(|((p, q), w)| p * q * w);
                    let squares = self.squares(both.collect(), total);
                    for (sign, at) in [(1.0, (k, k)), (1.0, (l, l)), (-1.0, (k, l)), (-1.0, (l, k))]
                    {
                        add(sign, &squares, at);
                    }
                }
            }
        }
        // Along a flat direction, rounding would send the quadratic's minimum ever further off.
        let diagonal = gram.data.iter_mut().step_by(stride + 1);
        diagonal.for_each(|own| *own *= 1.0 + f64::from(f32::EPSILON));
        (gram, total)
    }
}
