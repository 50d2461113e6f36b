//! What coordinate descent needs from a likelihood.

use super::Likelihood;
use crate::kernels::{Packed, PackedColumn, zeros};
use crate::objective::{Coordinate, RowWise};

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
            let out = &mut weights[tile.rows.clone()];
            self.loss.diagonal(tile.rows.clone(), &tile.state, (output, output), out);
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
}
