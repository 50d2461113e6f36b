//! A likelihood on sparse columns at `POINTS` points abreast.

use std::array::from_fn;

use super::Likelihood;
use crate::design::{Bars, ByEntries, Steep};
use crate::kernels::{Abreast, GappedColumn, GappedColumns, ModelRow, POINTS, sum, zeros};
use crate::objective::{EntryWise, Sums};
use crate::parallel::spans;

/// The rows whose values are turned over at once, for a loss that takes one point at a time.
const BAND: usize = 256;

impl Likelihood<'_, '_> {
    fn columns(&self) -> &dyn ByEntries {
        self.design.by_entries().expect("it is offered only with such a design")
    }
}

impl EntryWise for Likelihood<'_, '_> {
    fn height(&self) -> usize {
        self.loss.weights().len()
    }

    fn is_centred(&self) -> bool {
        self.centred
    }

    fn evaluate(
        &self,
        terms: (&[u32], &[Abreast]),
        residuals: &mut [Abreast],
        rows: &mut [ModelRow],
    ) -> Sums {
        residuals.fill([0.0; POINTS]);
        let level = self.columns().predict_abreast(terms, residuals);
        residuals[self.height()] = [0.0; POINTS];
        let [mut etas, mut weights, mut state] =
            [POINTS, POINTS, self.loss.state_width()].map(|width| zeros(width * BAND));
        let mut sums = Sums::default();
        for band in spans(self.height(), BAND) {
            let (len, residuals) = (band.len(), &mut residuals[band.clone()]);
            for (m, (eta, weights)) in
                etas.chunks_mut(BAND).zip(weights.chunks_mut(BAND)).enumerate()
            {
                let (eta, weights) = (&mut eta[..len], &mut weights[..len]);
                eta.iter_mut().zip(&*residuals).for_each(|(eta, row)| *eta = row[m] + level[m]);
                sums.losses[m] += self.loss.evaluate(band.clone(), eta, &mut state);
                self.loss.diagonal(band.clone(), &state, (0, 0), weights);
                sums.weights[m] += sum(weights);
                sums.residuals[m] += sum(eta);
            }
            let (etas, weights) = (&etas[..POINTS * BAND], &weights[..POINTS * BAND]);
            for (i, (residual, row)) in (0..BAND).zip(residuals.iter_mut().zip(&mut rows[band])) {
                *residual = from_fn(|m| etas[m * BAND + i]);
                row.weight = from_fn(|m| weights[m * BAND + i] as f32);
            }
        }
        sums
    }

    fn steep(&self, residuals: (&[Abreast], Abreast), bars: Bars) -> Steep {
        self.columns().steep(residuals, bars)
    }

    fn pack(&self, column: u32, store: &mut GappedColumns) -> (GappedColumn, f64) {
        self.columns().gapped(column, store)
    }
}
