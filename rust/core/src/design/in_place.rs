//! Sparse columns with too many entries for each training set to copy, read where they lie.
//!
//! A vector is spread over all the rows of X, with zeros in the others. Each column is summed in
//! one chain, in which a zero changes nothing, so the other rows' entries leave no mark.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use super::sparse::{GROUP, read_column, square};
use super::{Bars, ByEntries, Design, Scan, Steep, reaches};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Abreast, GappedColumn, GappedColumns, POINTS, Packed, PackedColumn, Strided, add_abreast,
    padded, sum, vectorized,
};
use crate::parallel::{map_spans, spans};

/// Up to this many entries, a copy stays in cache, and is quicker to read.
const MOST_COPIED: usize = 1 << 21;
/// A column whose mean is more standard deviations from 0 would lose digits as it is centred.
const FARTHEST: f64 = 8.0;

pub struct InPlace<'a> {
    source: &'a Rows<'a>,
    columns: Arc<Columns>,
    rows: Range<usize>,
    /// The entries that each column has in these rows.
    counts: Vec<usize>,
}

impl<'a> InPlace<'a> {
    /// Whether the sparse `columns` are so large, by these rows alone.
    pub fn suits(source: &Rows, columns: impl Iterator<Item = u32> + Clone) -> bool {
        let stored: usize = columns.clone().map(|j| source.count_in_all(j)).sum();
        stored > MOST_COPIED && columns.map(|j| source.count(j)).sum::<usize>() > MOST_COPIED
    }

    pub fn can_centre(columns: &Columns, j: usize) -> bool {
        columns.read(j, 0.0).abs() <= FARTHEST
    }

    pub fn new(source: &'a Rows<'a>, columns: Arc<Columns>) -> Self {
        let counts = columns.index.iter().map(|&j| source.count(j)).chain([0]).collect();
        Self { source, columns, rows: 0..padded(source.len()), counts }
    }

    /// Visits the raw entries of column `j`. Returns the factor and the constant that standardize it.
    #[inline(always)]
    fn visit(&self, j: u32, mut visit: impl FnMut(usize, f64)) -> (f64, f64) {
        let j = j as usize;
        let Some(&column) = self.columns.index.get(j) else { return (0.0, 1.0) };
        let fill = self.columns.fill[j];
        self.source.entries_in_all(
            column,
            #[inline(always)]
            |row, value| visit(row as usize, if value.is_nan() { fill } else { value }),
        );
        (self.columns.factor[j], self.columns.read(j, 0.0))
    }

    /// The products of each of `slots` with the vectors `group`, of which there are up to N.
    fn products<const N: usize>(
        &self,
        slots: &[u32],
        vectors: Strided,
        group: Range<usize>,
    ) -> Vec<[f64; N]> {
        let (mut spread, mut totals) = (vec![[0.0; N]; self.source.height()], [0.0; N]);
        for (k, vector) in group.map(|m| vectors.get(m)).enumerate() {
            self.source
                .list()
                .iter()
                .zip(vector)
                .for_each(|(&row, &x)| spread[row as usize][k] = x);
            totals[k] = sum(vector);
        }
        let product = |&slot: &u32| {
            vectorized!({
                let mut sums = [0.0; N];
                let add = |row: usize, x: f64| sums = from_fn(|k| sums[k] + x * spread[row][k]);
                let (factor, constant) = self.visit(slot, add);
                from_fn(|k| factor * sums[k] + constant * totals[k])
            })
        };
        let part = |span: Range<usize>| slots[span].iter().map(product).collect::<Vec<_>>();
        map_spans(slots.len(), slots.len().div_ceil(64).max(1), self.cost(slots) / 4, part).concat()
    }

    fn all(&self) -> Vec<u32> {
        (0..self.width() as u32).collect()
    }
}

impl Design for InPlace<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        std::slice::from_ref(&self.rows)
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        columns.to_vec()
    }

    fn rank(&self, slot: u32) -> u32 {
        slot
    }

    fn cost(&self, slots: &[u32]) -> usize {
        slots.iter().map(|&slot| 4 * self.counts[slot as usize] + 24).sum()
    }

    fn predict(&self, _: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let (mut spread, mut level) = (vec![0.0; self.source.height()], 0.0);
        for &(slot, b) in terms {
            let raw = b * self.columns.factor.get(slot as usize).unwrap_or(&0.0);
            level += b * self.visit(slot, |row, x| spread[row] += raw * x).1;
        }
        eta.iter_mut().zip(self.source.list()).for_each(|(eta, &row)| *eta += spread[row as usize]);
        eta.iter_mut().for_each(|eta| *eta += level);
    }

    fn cross(&self, _: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        let outs = out.chunks_mut(GROUP * slots.len().max(1));
        for (group, out) in spans(vectors.count(), GROUP).zip(outs) {
            if group.len() == 1 {
                out[..slots.len()]
                    .copy_from_slice(self.products::<1>(slots, vectors, group).as_flattened());
                continue;
            }
            for (r, found) in
                self.products::<GROUP>(slots, vectors, group.clone()).iter().enumerate()
            {
                (0..group.len()).for_each(|k| out[k * slots.len() + r] = found[k]);
            }
        }
    }

    fn square(&self, _: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        let mut entries = Vec::new();
        let constant = read_column(self.source, &self.columns, slot as usize, &mut entries);
        square((&entries, constant), weights, total)
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        let mut entries = Vec::new();
        let constant = read_column(self.source, &self.columns, slot as usize, &mut entries);
        packed.push_sparse(&entries, constant)
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        self.products::<1>(&self.all(), Strided::single(residual), 0..1).into_flattened()
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let mut exact = vec![0.0; residuals.count() * self.width()];
        self.cross(0, &self.all(), residuals, &mut exact);
        scan.set_exact(&exact);
    }

    fn window(&self) -> usize {
        GROUP
    }

    fn by_entries(&self) -> Option<&dyn ByEntries> {
        Some(self)
    }
}

/// Other rows' entries go to the spare row.
impl ByEntries for InPlace<'_> {
    fn predict_abreast(&self, terms: (&[u32], &[Abreast]), etas: &mut [Abreast]) -> Abreast {
        let (places, spare) = (self.source.places(), self.rows.end);
        vectorized!({
            let mut level = [0.0; POINTS];
            for (&j, &b) in terms.0.iter().zip(terms.1) {
                let factor = self.columns.factor.get(j as usize).unwrap_or(&0.0);
                let raw = from_fn(|m| b[m] * factor);
                let (_, constant) = self.visit(
                    j,
                    #[inline(always)]
                    |row, x| {
                        add_abreast(x, &raw, &mut etas[spare.min(places[row] as usize)]);
                    },
                );
                add_abreast(constant, &b, &mut level);
            }
            level
        })
    }

    fn steep(&self, (vectors, totals): (&[Abreast], Abreast), bars: Bars) -> Steep {
        let (places, spare) = (self.source.places(), self.rows.end);
        let found = |j: u32| {
            vectorized!({
                let mut sums = [0.0; POINTS];
                let (factor, constant) = self.visit(
                    j,
                    #[inline(always)]
                    |row, x| {
                        add_abreast(x, &vectors[spare.min(places[row] as usize)], &mut sums);
                    },
                );
                let products = from_fn(|m| factor * sums[m] + constant * totals[m]);
                reaches(bars, j, &products).then_some((j, products))
            })
        };
        let part = |span: Range<usize>| span.filter_map(|j| found(j as u32)).collect::<Vec<_>>();
        map_spans(self.width(), self.width().div_ceil(64), MOST_COPIED, part)
    }

    fn gapped(&self, column: u32, store: &mut GappedColumns) -> (GappedColumn, f64) {
        let mut entries = Vec::new();
        let constant = read_column(self.source, &self.columns, column as usize, &mut entries);
        (store.push(&entries), constant)
    }
}
