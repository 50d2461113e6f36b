//! Sparse storage, centred implicitly: a column is its stored entries plus a constant.

use std::ops::Range;

use super::{Design, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{Strided, gather_dot, padded, scatter_add, sum};

pub struct Sparse {
    tile: [Range<usize>; 1],
    starts: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
    constant: Vec<f64>,
}

impl Sparse {
    pub fn new(source: &Rows, columns: &Columns) -> Self {
        let n = source.len();
        let (mut starts, mut constant) = (vec![0], Vec::new());
        let (mut rows, mut values) = (Vec::new(), Vec::new());
        for j in 0..columns.len() {
            let (start, zero) = (starts[j], columns.read(j, 0.0));
            source.entries(columns.index[j], |i, value| {
                rows.push(i as u32);
                values.push(columns.read(j, value));
            });
            if 2 * (rows.len() - start) > n {
                // A nearly full column may have a mean far above its spread, and implicit
                // centring would cancel. Storing it whole at most doubles it.
                let mut whole = vec![zero; n];
                rows.drain(start..)
                    .zip(values.drain(start..))
                    .for_each(|(i, z)| whole[i as usize] = z);
                rows.extend(0..n as u32);
                values.extend(whole);
                constant.push(0.0);
            } else {
                values[start..].iter_mut().for_each(|value| *value -= zero);
                constant.push(zero);
            }
            starts.push(rows.len());
        }
        starts.push(rows.len());
        constant.push(1.0);
        Self { tile: [0..padded(n)], starts, rows, values, constant }
    }

    #[inline(always)]
    fn column(&self, slot: u32) -> (&[u32], &[f64], f64) {
        let j = slot as usize;
        let span = self.starts[j]..self.starts[j + 1];
        (&self.rows[span.clone()], &self.values[span], self.constant[j])
    }

    #[inline(always)]
    fn product(&self, slot: u32, vector: &[f64], total: f64) -> f64 {
        let (rows, values, constant) = self.column(slot);
        gather_dot(rows, values, vector) + constant * total
    }
}

impl Design for Sparse {
    fn width(&self) -> usize {
        self.constant.len() - 1
    }

    fn tiles(&self) -> &[Range<usize>] {
        &self.tile
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        columns.to_vec()
    }

    fn cost(&self, slots: &[u32]) -> usize {
        slots.iter().map(|&slot| 5 * self.column(slot).0.len() + 40).sum()
    }

    fn predict(&self, _: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let mut level = 0.0;
        for &(slot, coefficient) in terms {
            let (rows, values, constant) = self.column(slot);
            scatter_add(rows, values, coefficient, eta);
            level += coefficient * constant;
        }
        eta.iter_mut().for_each(|eta| *eta += level);
    }

    fn cross(&self, _: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        for c in 0..vectors.count() {
            let (vector, total) = (vectors.get(c), sum(vectors.get(c)));
            for (out, &slot) in out[c * slots.len()..].iter_mut().zip(slots) {
                *out = self.product(slot, vector, total);
            }
        }
    }

    fn square(&self, _: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        let (rows, values, constant) = self.column(slot);
        let excess =
            |(&i, value): (&u32, &f64)| weights[i as usize] * value * (value + 2.0 * constant);
        rows.iter().zip(values).map(excess).sum::<f64>() + constant * constant * total
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let total = sum(residual);
        (0..self.width() as u32).map(|slot| self.product(slot, residual, total)).collect()
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        (scan.stride, scan.error) = (self.width(), f32::EPSILON.into());
        scan.products.clear();
        for m in 0..residuals.count() {
            let (products, factor) = (self.correlate(residuals.get(m)), 1.0 / scan.scales[m]);
            scan.products.extend(products.iter().map(|product| (product * factor) as f32));
        }
    }

    fn window(&self) -> usize {
        1
    }
}
