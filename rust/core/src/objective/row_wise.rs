//! What coordinate descent and blocks of λ need from a likelihood.

use super::{Coordinate, Gram, Likelihood, Objective, RowWise};
use crate::kernels::{POINTS, Packed, PackedColumn, Strided, axpy, padded, sum, zeros};
use crate::parallel::{map_spans, spans};

/// Cox keeps its rows in one tile. With 600 rows blocks of λ were slower, and with 2,500 quicker.
const ROWS_IN_ONE_TILE: usize = 1500;

impl Likelihood<'_, '_> {
    /// Adds up the `size` values that `part` gives for consecutive ranges of tiles, in order.
    fn over_tiles(
        &self,
        (work, size): (usize, usize),
        part: impl Fn(std::ops::Range<usize>) -> Vec<f64> + Sync,
    ) -> Vec<f64> {
        // Each range has its own values to fill in and add up.
        let ranges = (self.costs.evaluation / (32 * size + 1)).clamp(1, 16);
        let together = self.tiles.len().div_ceil(ranges).max(8);
        let mut parts = map_spans(self.tiles.len(), together, work, part).into_iter();
        let mut total = parts.next().expect("there are rows");
        parts.for_each(|part| axpy(1.0, &part, &mut total));
        total
    }
}

impl RowWise for Likelihood<'_, '_> {
    fn outputs(&self) -> usize {
        self.spans.len()
    }

    fn is_centred(&self) -> bool {
        self.centred
    }

    fn is_intercept(&self, coordinate: Coordinate) -> bool {
        coordinate.column as usize == self.design.width()
    }

    fn order(&self) -> &[u32] {
        &self.visits
    }

    fn weights(&self, output: usize) -> Vec<f64> {
        let mut weights = vec![0.0; self.loss.weights().len()];
        for tile in &self.tiles {
            self.loss.diagonal(
                tile.rows.clone(),
                &tile.state,
                output,
                &mut weights[tile.rows.clone()],
            );
        }
        weights
    }

    fn range_of_eta(&self) -> f64 {
        let (mut low, mut high) = (0f64, 0f64);
        for (t, tile) in self.tiles.iter().enumerate() {
            for terms in &self.terms {
                let mut eta = zeros(tile.rows.len());
                self.design.predict(t, terms, &mut eta);
                eta.iter().for_each(|&eta| (low, high) = (low.min(eta), high.max(eta)));
            }
        }
        high - low
    }

    fn coupling(&self, output: usize) -> Option<(Vec<f64>, &[f64])> {
        let parts = self
            .tiles
            .iter()
            .map(|tile| self.loss.coupling(tile.rows.clone(), &tile.state, output));
        Some((parts.collect::<Option<Vec<_>>>()?.concat(), self.loss.weights()))
    }

    fn coupled_product(&self, vector: &[f64]) -> Vec<f64> {
        let tile = &self.tiles[0];
        let mut product = vec![0.0; tile.rows.len()];
        self.loss.hessian_vector(tile.rows.clone(), &tile.state, (0, 0), vector, &mut product);
        product
    }

    fn couples_rows(&self) -> bool {
        self.loss.couples_rows()
    }

    fn write_ridges(&self, out: &mut [f64]) {
        out.fill(0.0);
        self.ridge_at.iter().for_each(|&(j, ridge)| out[j] = ridge);
    }

    fn pack(&self, position: usize, packed: &mut Packed) -> PackedColumn {
        self.design.pack(self.slots[position], packed)
    }

    fn suits_blocks(&self) -> Option<bool> {
        let tall = self.tiles.len() > 1
            || self.design.is_dense() && self.loss.weights().len() > ROWS_IN_ONE_TILE;
        (self.outputs() == 1 && self.ridge.is_empty()).then_some(tall)
    }

    fn evaluate_many(&self, points: Strided, neg_gradients: &mut [f64]) -> Vec<f64> {
        let (count, size) = (points.count(), self.slots.len());
        let term = |(&slot, &j): (&u32, &u32)| {
            (slot, std::array::from_fn(|m| if m < count { points.get(m)[j as usize] } else { 0.0 }))
        };
        let terms = self.visited.iter().zip(&self.visits).map(term);
        let terms: Vec<(u32, [f64; POINTS])> =
            terms.filter(|term| term.1 != [0.0; POINTS]).collect();
        // The gradients, followed by the sums of the weights.
        let total = self.over_tiles((self.costs.evaluation, count * size), |tiles| {
            let longest = self.tiles[0].rows.len();
            let [mut etas, mut state] =
                [POINTS, self.loss.state_width()].map(|width| zeros(width * longest));
            let (mut total, mut part) =
                (vec![0.0; count * (size + 1)], vec![0.0; count * (size + 1)]);
            for t in tiles {
                let (rows, len) = (&self.tiles[t].rows, self.tiles[t].rows.len());
                let etas = &mut etas[..POINTS * len];
                etas.fill(0.0);
                self.design.predict_many(t, &terms, etas);
                for (eta, weight) in etas.chunks_exact_mut(len).zip(&mut part[count * size..]) {
                    *weight = self.loss.residuals(rows.clone(), eta, &mut state);
                }
                let residuals = Strided { data: &etas[..count * len], len };
                self.design.cross(t, &self.visited, residuals, &mut part[..count * size]);
                axpy(1.0, &part, &mut total);
            }
            total
        });
        for (out, found) in
            neg_gradients.chunks_exact_mut(size).zip(total.chunks_exact(size)).take(count)
        {
            self.visits.iter().zip(found).for_each(|(&j, &value)| out[j as usize] = value);
        }
        total[count * size..].to_vec()
    }

    fn gram(&self) -> Gram {
        let (mut weights, size) = (self.weights(0), self.slots.len());
        let total = sum(&weights);
        let mut gram = Gram::zeros(size);
        if self.couples_rows() {
            let all: Vec<usize> = (0..size).collect();
            for band in spans(size, 2 * POINTS) {
                let lower = &mut gram.data[band.start * (padded(size) + 1)..];
                self.hessian_block(&all[band.start..], &all[band], lower, padded(size));
            }
            gram.data.iter_mut().for_each(|entry| *entry /= total);
            gram.mirror();
            return gram;
        }
        weights.iter_mut().for_each(|weight| *weight /= total);
        let found = self.over_tiles((self.costs.evaluation * size, size * size), |tiles| {
            self.design.gram(tiles, &self.slots, &weights)
        });
        for (out, column) in gram.data.chunks_exact_mut(padded(size)).zip(found.chunks_exact(size))
        {
            out[..size].copy_from_slice(column);
        }
        gram
    }
}
