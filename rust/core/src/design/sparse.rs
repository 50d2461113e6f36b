//! Sparse storage, centred implicitly: a column is its stored entries plus a constant.

use std::ops::Range;

use super::{Design, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Entries, Packed, PackedColumn, Strided, gather_dot, gather_dots, padded, scatter_add, sum,
    vectorized,
};

use crate::parallel::spans;

/// The residual vectors that one pass over the columns serves.
const GROUP: usize = 4;
/// A scan takes this many columns at a time by length, so that its loops are predictable.
const RUN: usize = 1024;
/// A run ends early once it has this many bytes, so that it stays in cache.
const RUN_BYTES: usize = 1 << 19;
/// A larger design is read from X for each pass, to the same bits, rather than kept.
const KEPT_BYTES: usize = 24 << 20;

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
        vectorized(
            #[inline(always)]
            || {
                for (at, j) in columns.enumerate() {
                    let (column, constant) = self.column(j);
                    let sums = gather_dots(column, rows);
                    emit(at, std::array::from_fn(|k| sums[k] + constant * totals[k]));
                }
            },
        );
    }
}

pub struct Sparse<'a> {
    source: &'a Rows<'a>,
    columns: Columns,
    rows: Range<usize>,
    /// The length of each column, in groups of four entries.
    lengths: Vec<u32>,
    /// Every column, unless that would take too much memory, by length within each run.
    all: Option<Store>,
    /// The column at each position of `all`, and the position of each column.
    order: Vec<u32>,
    places: Vec<u32>,
    /// The columns in use, together and by length, so that their loops are predictable.
    loaded: Store,
}

impl<'a> Sparse<'a> {
    pub fn new(source: &'a Rows<'a>, columns: Columns) -> Self {
        let (rows, p) = (0..padded(source.len()), columns.len());
        let (lengths, order, places) = Default::default();
        let mut design =
            Self { source, columns, rows, lengths, all: None, order, places, loaded: Store::new() };
        let (mut all, mut run) = (Some(Store::new()), Store::new());
        while design.lengths.len() < p {
            let span = design.read_run(design.lengths.len(), &mut run);
            let length = |at: &u32| run.column(*at).0.len() as u32;
            let mut order: Vec<u32> = (0..span.len() as u32).collect();
            design.lengths.extend(order.iter().map(length));
            all = all.filter(|all| size_of_val(&all.entries[..]) <= KEPT_BYTES);
            if let Some(all) = &mut all {
                order.sort_by_key(|at| length(at).min(8));
                order.iter().for_each(|&at| all.push(run.column(at)));
                design.order.extend(order.iter().map(|at| at + span.start as u32));
            }
        }
        design.lengths.push(0);
        if all.is_none() {
            design.order = (0..p as u32).collect();
        }
        design.places = vec![0; p];
        (0..).zip(&design.order).for_each(|(at, &j)| design.places[j as usize] = at);
        Self { all, ..design }
    }

    /// Fills `store` with the run of columns that starts at `first`, and returns them.
    fn read_run(&self, first: usize, store: &mut Store) -> Range<usize> {
        store.clear();
        let mut end = first;
        while end < self.width().min(first + RUN) && size_of_val(&store.entries[..]) < RUN_BYTES {
            self.read(end, store);
            end += 1;
        }
        first..end
    }

    /// Adds column `j` to `store`.
    fn read(&self, j: usize, store: &mut Store) {
        let Some(&column) = self.columns.index.get(j) else { return store.end_column(1.0) };
        if let Some(all) = &self.all {
            return store.push(all.column(self.places[j]));
        }
        let (n, zero, mut count) = (self.source.len(), self.columns.read(j, 0.0), 0);
        let mut add = |i: usize, value: f64| {
            if count % 4 == 0 {
                let rows = std::array::from_fn(|k| ((4 * j + k) % n) as u32);
                store.entries.push(Entries { rows, values: [0.0; 4] });
            }
            let four = store.entries.last_mut().expect("one was just pushed");
            (four.rows[count % 4], four.values[count % 4]) = (i as u32, value);
            count += 1;
        };
        // A nearly full column may have a mean far above its spread, and implicit centring would
        // cancel. Storing it whole at most doubles it.
        if self.source.is_mostly_full(column) {
            let mut whole = vec![zero; n];
            self.source.entries(column, |i, value| whole[i] = self.columns.read(j, value));
            whole.into_iter().enumerate().for_each(|(i, z)| add(i, z));
            store.end_column(0.0);
        } else {
            self.source.entries(column, |i, value| add(i, self.columns.read(j, value) - zero));
            store.end_column(zero);
        }
    }

    /// Visits all the columns, as stores and the columns that each holds.
    fn for_each_store(&self, mut visit: impl FnMut(&Store, &[u32])) {
        if let Some(all) = &self.all {
            return visit(all, &self.order);
        }
        let (mut store, mut span) = (Store::new(), 0..0);
        while span.end < self.width() {
            span = self.read_run(span.end, &mut store);
            visit(&store, &self.order[span.clone()]);
        }
    }
}

impl Design for Sparse<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        std::slice::from_ref(&self.rows)
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let mut order: Vec<_> =
            columns.iter().zip(0u32..).map(|(&j, at)| (self.lengths[j as usize], j, at)).collect();
        order.sort_unstable();
        let distinct = order.chunk_by(|a, b| a.1 == b.1);
        let (mut slots, mut loaded) =
            (vec![0; columns.len()], std::mem::replace(&mut self.loaded, Store::new()));
        loaded.clear();
        loaded.entries.reserve_exact(distinct.clone().map(|same| same[0].0 as usize).sum());
        for (slot, same) in (0..).zip(distinct) {
            self.read(same[0].1 as usize, &mut loaded);
            same.iter().for_each(|&(.., at)| slots[at as usize] = slot);
        }
        self.loaded = loaded;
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
        let (column, constant) = self.loaded.column(slot);
        let mut sums = [0.0; 4];
        for Entries { rows, values } in column {
            for k in 0..4 {
                sums[k] += weights[rows[k] as usize] * values[k] * (values[k] + 2.0 * constant);
            }
        }
        sums.iter().sum::<f64>() + constant * constant * total
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        let (entries, constant) = self.loaded.column(slot);
        packed.push_sparse(entries, constant)
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let (total, mut products) = (sum(residual), vec![0.0; self.width()]);
        self.for_each_store(|store, order| {
            for (at, &j) in (0..).zip(order) {
                products[j as usize] = store.product(at, residual, total);
            }
        });
        products
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let p = self.width();
        (scan.stride, scan.error) = (p, f32::EPSILON.into());
        scan.products.resize(residuals.count().next_multiple_of(GROUP) * p, 0.0);
        let scaled = |m: usize| (residuals.get(m), 1.0 / scan.scales[m]);
        let groups: Vec<_> = spans(residuals.count(), GROUP)
            .map(|group| Interleaved::new(group.map(scaled)))
            .collect();
        self.for_each_store(|store, order| {
            for (chosen, out) in groups.iter().zip(scan.products.chunks_exact_mut(GROUP * p)) {
                store.products(
                    0..order.len() as u32,
                    chosen,
                    #[inline(always)]
                    |at, products| {
                        for k in 0..GROUP {
                            out[k * p + order[at] as usize] = products[k] as f32;
                        }
                    },
                );
            }
        });
    }

    fn window(&self) -> usize {
        GROUP
    }
}
