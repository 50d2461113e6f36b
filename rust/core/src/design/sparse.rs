//! Sparse storage, centred implicitly: a column is its stored entries plus a constant.

use std::ops::Range;

use super::{Bars, ByEntries, Design, Scan, Steep, reaches};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Abreast, Entries, GappedColumn, GappedColumns, POINTS, Packed, PackedColumn, Strided,
    add_abreast, gather_dot, gather_dots, padded, scatter_add, sum, vectorized,
};
use crate::parallel::{map_spans, spans};

/// The residual vectors that one pass over the columns serves.
pub const GROUP: usize = 4;
/// A scan takes this many columns at a time by length, so that its loops are predictable.
const RUN: usize = 1024;

/// Up to `GROUP` vectors by row, and the sum of each.
struct Interleaved {
    rows: Vec<[f64; GROUP]>,
    totals: [f64; GROUP],
}

impl Interleaved {
    /// Each vector is multiplied by its factor.
    fn new<'v>(vectors: impl Iterator<Item = (&'v [f64], f64)>) -> Self {
        let (mut rows, mut totals) = (Vec::new(), [0.0; GROUP]);
        for (k, (vector, factor)) in vectors.enumerate() {
            rows.resize(vector.len(), [0.0; GROUP]);
            rows.iter_mut().zip(vector).for_each(|(row, value)| row[k] = value * factor);
            totals[k] = sum(vector) * factor;
        }
        Self { rows, totals }
    }
}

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

    fn clear(&mut self) {
        self.starts.truncate(1);
        self.entries.clear();
        self.constant.clear();
    }

    fn end_column(&mut self, constant: f64) {
        self.starts.push(self.entries.len());
        self.constant.push(constant);
    }

    fn push(&mut self, (entries, constant): (&[Entries], f64)) {
        self.entries.extend_from_slice(entries);
        self.end_column(constant);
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

    /// Calls `emit` with the products of each of `columns` with the vectors.
    #[inline(always)]
    fn products(
        &self,
        columns: impl Iterator<Item = u32>,
        Interleaved { rows, totals }: &Interleaved,
        mut emit: impl FnMut(usize, [f64; GROUP]),
    ) {
        vectorized!({
            for (at, j) in columns.enumerate() {
                let (column, constant) = self.column(j);
                let sums = gather_dots(column, rows);
                emit(at, std::array::from_fn(|k| sums[k] + constant * totals[k]));
            }
        });
    }
}

/// Appends the entries of `columns[j]`, or none for the column of ones, and returns its constant.
pub fn read_column(source: &Rows, columns: &Columns, j: usize, out: &mut Vec<Entries>) -> f64 {
    let Some(&column) = columns.index.get(j) else { return 1.0 };
    let (n, zero) = (source.len(), columns.read(j, 0.0));
    let (mut rows, mut values) = source.own_entries(column);
    values.iter_mut().for_each(|value| *value = columns.read(j, *value));
    // A nearly full column may have a mean far above its spread, and implicit centring would
    // cancel. Storing it whole at most doubles it.
    let constant = if 2 * rows.len() > n {
        let mut whole = vec![zero; n];
        rows.iter().zip(values).for_each(|(&i, z)| whole[i as usize] = z);
        (rows, values) = ((0..n as u32).collect(), whole);
        0.0
    } else {
        zero
    };
    values.iter_mut().for_each(|z| *z -= constant);
    let len = rows.len().next_multiple_of(4);
    rows.extend((rows.len()..len).map(|k| ((4 * j + k % 4) % n) as u32));
    values.resize(len, 0.0);
    let fours = rows.as_chunks().0.iter().zip(values.as_chunks().0);
    out.extend(fours.map(|(&rows, &values)| Entries { rows, values }));
    constant
}

/// `Σᵢ weights[i] × z[i]²` for a column. `total` is the sum of the weights.
pub fn square((column, constant): (&[Entries], f64), weights: &[f64], total: f64) -> f64 {
    let mut sums = [0.0; 4];
    for Entries { rows, values } in column {
        for k in 0..4 {
            sums[k] += weights[rows[k] as usize] * values[k] * (values[k] + 2.0 * constant);
        }
    }
    sums.iter().sum::<f64>() + constant * constant * total
}

pub struct Sparse {
    rows: Range<usize>,
    /// Every column, by length within each run, and then the column of ones.
    all: Store,
    /// The column at each position of `all`, and the position of each column.
    order: Vec<u32>,
    places: Vec<u32>,
    /// The columns in use, together and by length, so that their loops are predictable.
    loaded: Store,
}

impl Sparse {
    pub fn new(source: &Rows, columns: &Columns) -> Self {
        let (p, mut all, mut run) = (columns.len(), Store::new(), Store::new());
        let (mut order, mut places) = (Vec::new(), vec![p as u32; p + 1]);
        for span in spans(p, RUN) {
            run.clear();
            for j in span.clone() {
                let constant = read_column(source, columns, j, &mut run.entries);
                run.end_column(constant);
            }
            let mut sorted: Vec<u32> = (0..span.len() as u32).collect();
            sorted.sort_by_key(|&at| run.column(at).0.len().min(8));
            sorted.iter().for_each(|&at| all.push(run.column(at)));
            order.extend(sorted.iter().map(|at| at + span.start as u32));
        }
        all.end_column(1.0);
        (0..).zip(&order).for_each(|(at, &j)| places[j as usize] = at);
        Self { rows: 0..padded(source.len()), all, order, places, loaded: Store::new() }
    }
}

impl Design for Sparse {
    fn width(&self) -> usize {
        self.order.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        std::slice::from_ref(&self.rows)
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let column = |j: u32| self.all.column(self.places[j as usize]);
        let mut order: Vec<_> =
            columns.iter().zip(0u32..).map(|(&j, at)| (column(j).0.len() as u32, j, at)).collect();
        order.sort_unstable();
        let (distinct, mut slots) = (order.chunk_by(|a, b| a.1 == b.1), vec![0; columns.len()]);
        self.loaded.clear();
        self.loaded.entries.reserve_exact(distinct.clone().map(|same| same[0].0 as usize).sum());
        for (slot, same) in (0..).zip(distinct) {
            self.loaded.push(column(same[0].1));
            same.iter().for_each(|&(.., at)| slots[at as usize] = slot);
        }
        slots
    }

    fn rank(&self, slot: u32) -> u32 {
        slot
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
                let chosen = Interleaved::new(group.clone().map(|c| (vectors.get(c), 1.0)));
                self.loaded.products(slots.iter().copied(), &chosen, |r, products| {
                    (0..group.len()).for_each(|k| out[k * slots.len() + r] = products[k]);
                });
            }
        }
    }

    fn square(&self, _: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        square(self.loaded.column(slot), weights, total)
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        let (entries, constant) = self.loaded.column(slot);
        packed.push_sparse(entries, constant)
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let (total, mut products) = (sum(residual), vec![0.0; self.width()]);
        for (at, &j) in (0..).zip(&self.order) {
            products[j as usize] = self.all.product(at, residual, total);
        }
        products
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let p = self.width();
        (scan.stride, scan.error) = (p, f32::EPSILON.into());
        scan.products.resize(residuals.count().next_multiple_of(GROUP) * p, 0.0);
        let scaled = |m: usize| (residuals.get(m), 1.0 / scan.scales[m]);
        let outs = scan.products.chunks_exact_mut((GROUP * p).max(1));
        for (group, out) in spans(residuals.count(), GROUP).zip(outs) {
            self.all.products(
                0..p as u32,
                &Interleaved::new(group.map(scaled)),
                #[inline(always)]
                |at, products| {
                    for k in 0..GROUP {
                        out[k * p + self.order[at] as usize] = products[k] as f32;
                    }
                },
            );
        }
    }

    fn window(&self) -> usize {
        GROUP
    }

    fn by_entries(&self) -> Option<&dyn ByEntries> {
        Some(self)
    }
}

impl ByEntries for Sparse {
    fn predict_abreast(&self, terms: (&[u32], &[Abreast]), etas: &mut [Abreast]) -> Abreast {
        vectorized!({
            let mut level = [0.0; POINTS];
            for (&j, &b) in terms.0.iter().zip(terms.1) {
                let (column, constant) = self.all.column(self.places[j as usize]);
                for Entries { rows, values } in column {
                    for k in 0..4 {
                        add_abreast(values[k], &b, &mut etas[rows[k] as usize]);
                    }
                }
                add_abreast(constant, &b, &mut level);
            }
            level
        })
    }

    fn steep(&self, (vectors, totals): (&[Abreast], Abreast), bars: Bars) -> Steep {
        let part = |span: Range<usize>| {
            let mut found = Vec::with_capacity(span.len() / 4);
            vectorized!({
                for at in span {
                    let (column, constant) = self.all.column(at as u32);
                    let mut products = gather_dots(column, vectors);
                    add_abreast(constant, &totals, &mut products);
                    if reaches(bars, self.order[at], &products) {
                        found.push((self.order[at], products));
                    }
                }
            });
            found
        };
        map_spans(self.width(), RUN, 16 * self.all.entries.len(), part)
    }

    fn gapped(&self, column: u32, store: &mut GappedColumns) -> (GappedColumn, f64) {
        let (entries, constant) = self.all.column(self.places[column as usize]);
        (store.push(entries), constant)
    }
}
