//! Sparse storage, centred implicitly: a column is its stored entries plus a constant.

use std::ops::Range;

use super::{Design, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Entries, Strided, gather_dot, gather_dots, padded, scatter_add, sum, vectorized,
};

use crate::parallel::spans;

/// The residual vectors that one pass over the columns serves.
const GROUP: usize = 4;

/// Columns, each its entries plus a constant.
struct Store {
    starts: Vec<usize>,
    entries: Vec<Entries>,
    constant: Vec<f64>,
}

impl Store {
    fn new() -> Self {
        Self { starts: vec![0], entries: Vec::new(), constant: Vec::new() }
    }

    fn push(&mut self, entries: impl Iterator<Item = Entries>, constant: f64) {
        self.entries.extend(entries);
        self.starts.push(self.entries.len());
        self.constant.push(constant);
    }

    #[inline(always)]
    fn column(&self, j: u32) -> (&[Entries], f64) {
        let j = j as usize;
        (&self.entries[self.starts[j]..self.starts[j + 1]], self.constant[j])
    }

    #[inline(always)]
    fn product(&self, j: u32, vector: &[f64], total: f64) -> f64 {
        let (column, constant) = self.column(j);
        gather_dot(column, vector) + constant * total
    }

    /// Calls `emit` with the products of each of `columns` with up to `GROUP` vectors at once,
    /// each vector times its factor.
    #[inline(always)]
    fn products<'v>(
        &self,
        columns: impl Iterator<Item = u32>,
        vectors: impl Iterator<Item = (&'v [f64], f64)>,
        mut emit: impl FnMut(usize, [f64; GROUP]),
    ) {
        let (mut rows, mut totals) = (Vec::new(), [0.0; GROUP]);
        for (k, (vector, factor)) in vectors.enumerate() {
            rows.resize(vector.len(), [0.0; GROUP]);
            rows.iter_mut().zip(vector).for_each(|(row, value)| row[k] = value * factor);
            totals[k] = sum(vector) * factor;
        }
        vectorized(
            #[inline(always)]
            || {
                for (at, j) in columns.enumerate() {
                    let (column, constant) = self.column(j);
                    let sums = gather_dots(column, &rows);
                    emit(at, std::array::from_fn(|k| sums[k] + constant * totals[k]));
                }
            },
        );
    }
}

pub struct Sparse {
    rows: Range<usize>,
    all: Store,
    /// The columns in use, together and by length, so that their loops are predictable.
    loaded: Store,
}

impl Sparse {
    pub fn new(source: &Rows, columns: &Columns) -> Self {
        let (n, mut all) = (source.len(), Store::new());
        let mut own = Vec::new();
        for j in 0..columns.len() {
            let mut zero = columns.read(j, 0.0);
            own.clear();
            source.entries(columns.index[j], |i, value| own.push((i, columns.read(j, value))));
            if 2 * own.len() > n {
                // A nearly full column may have a mean far above its spread, and implicit
                // centring would cancel. Storing it whole at most doubles it.
                let mut whole: Vec<_> = (0..n).map(|i| (i, zero)).collect();
                own.iter().for_each(|&(i, z)| whole[i].1 = z);
                (own, zero) = (whole, 0.0);
            }
            let of_four = |four: &[(usize, f64)]| {
                let entry = |k: usize| {
                    four.get(k).map_or_else(|| ((4 * j + k) % n, 0.0), |&(i, z)| (i, z - zero))
                };
                let four: [_; 4] = std::array::from_fn(entry);
                Entries { rows: four.map(|(i, _)| i as u32), values: four.map(|(_, z)| z) }
            };
            all.push(own.chunks(4).map(of_four), zero);
        }
        all.push(std::iter::empty(), 1.0);
        Self { rows: 0..padded(n), all, loaded: Store::new() }
    }
}

impl Design for Sparse {
    fn width(&self) -> usize {
        self.all.constant.len() - 1
    }

    fn tiles(&self) -> &[Range<usize>] {
        std::slice::from_ref(&self.rows)
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let mut order: Vec<_> = (0..columns.len())
            .map(|at| (self.all.column(columns[at]).0.len() as u32, columns[at], at as u32))
            .collect();
        order.sort_unstable();
        let (mut slots, loaded) = (vec![0; columns.len()], &mut self.loaded);
        loaded.starts.truncate(1);
        loaded.entries.clear();
        loaded.constant.clear();
        for (slot, same) in (0..).zip(order.chunk_by(|a, b| a.1 == b.1)) {
            let (entries, constant) = self.all.column(same[0].1);
            loaded.push(entries.iter().copied(), constant);
            same.iter().for_each(|&(.., at)| slots[at as usize] = slot);
        }
        slots
    }

    fn cost(&self, slots: &[u32]) -> usize {
        slots.iter().map(|&slot| 16 * self.loaded.column(slot).0.len() + 24).sum()
    }

    fn predict(&self, _: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let mut level = 0.0;
        for &(slot, coefficient) in terms {
            let (column, constant) = self.loaded.column(slot);
            scatter_add(column, coefficient, eta);
            level += coefficient * constant;
        }
        eta.iter_mut().for_each(|eta| *eta += level);
    }

    fn cross(&self, _: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        for (group, out) in
            spans(vectors.count(), GROUP).zip(out.chunks_mut(GROUP * slots.len().max(1)))
        {
            if group.len() == 1 {
                let (vector, total) = (vectors.get(group.start), sum(vectors.get(group.start)));
                out.iter_mut()
                    .zip(slots)
                    .for_each(|(out, &slot)| *out = self.loaded.product(slot, vector, total));
            } else {
                let chosen = group.clone().map(|c| (vectors.get(c), 1.0));
                self.loaded.products(slots.iter().copied(), chosen, |r, products| {
                    (0..group.len()).for_each(|k| out[k * slots.len() + r] = products[k]);
                });
            }
        }
    }

    fn square(&self, _: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        let (column, constant) = self.loaded.column(slot);
        let excess =
            |(i, value): (u32, f64)| weights[i as usize] * value * (value + 2.0 * constant);
        let of_four =
            |four: &Entries| four.rows.into_iter().zip(four.values).map(excess).sum::<f64>();
        column.iter().map(of_four).sum::<f64>() + constant * constant * total
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let total = sum(residual);
        (0..self.width() as u32).map(|j| self.all.product(j, residual, total)).collect()
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let p = self.width();
        (scan.stride, scan.error) = (p, f32::EPSILON.into());
        scan.products.resize(residuals.count().next_multiple_of(GROUP) * p, 0.0);
        for (group, out) in
            spans(residuals.count(), GROUP).zip(scan.products.chunks_exact_mut(GROUP * p))
        {
            let chosen = group.map(|m| (residuals.get(m), 1.0 / scan.scales[m]));
            self.all.products(0..p as u32, chosen, |j, products| {
                (0..GROUP).for_each(|k| out[k * p + j] = products[k] as f32);
            });
        }
    }

    fn window(&self) -> usize {
        GROUP
    }
}
