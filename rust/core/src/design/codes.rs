//! Categories, as one code a row. All of a category's levels are worked on in one pass over them.
//!
//! A level's standardized column is a constant, plus a step in the level's own rows.

use std::ops::Range;

use super::{Design, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{Entries, POINTS, Packed, PackedColumn, Strided, sum, vectorized};

struct Coded {
    /// Its levels among the design's columns.
    columns: Range<usize>,
    /// For each row, its level among those. Any other level, and padding, is one past the last.
    codes: Vec<u16>,
}

pub struct Codes<'a> {
    rows: &'a Rows<'a>,
    index: Vec<u32>,
    tiles: Vec<Range<usize>>,
    categories: Vec<Coded>,
    /// For each column and for the ones: its category, its constant and its step.
    category_of: Vec<usize>,
    constant: Vec<f64>,
    step: Vec<f64>,
}

/// The size of a table by code. A power of two, so that a mask can stand in for a bounds check.
const TABLE: usize = 512;

impl<'a> Codes<'a> {
    pub fn new(rows: &'a Rows<'a>, columns: Columns, tiles: Vec<Range<usize>>) -> Self {
        let (p, n) = (columns.len(), tiles.last().map_or(0, |tile| tile.end));
        let code = |(run, _): (Range<usize>, _)| {
            let ((first, levels), other) =
                (rows.levels(columns.index[run.start]), run.len() as u16);
            let mut code_of = [other; TABLE];
            (0..)
                .zip(&columns.index[run.clone()])
                .for_each(|(code, j)| code_of[(j - first) as usize] = code);
            let mut codes: Vec<u16> =
                levels.map(|level| level.map_or(other, |k| code_of[k as usize])).collect();
            codes.resize(n, other);
            Coded { columns: run, codes }
        };
        let categories: Vec<Coded> = rows.runs(&columns.index).map(code).collect();
        let mut category_of = vec![usize::MAX; p + 1];
        categories
            .iter()
            .enumerate()
            .for_each(|(k, coded)| category_of[coded.columns.clone()].fill(k));
        let constant = (0..p).map(|j| columns.read(j, 0.0)).chain([1.0]).collect();
        let step = columns.factor.iter().copied().chain([0.0]).collect();
        Self { rows, index: columns.index, tiles, categories, category_of, constant, step }
    }

    /// The categories that some of `slots` belong to.
    fn used(&self, slots: impl Iterator<Item = u32>) -> impl Iterator<Item = &Coded> {
        let mut used = vec![false; self.categories.len()];
        slots.for_each(|slot| {
            used.get_mut(self.category_of[slot as usize]).into_iter().for_each(|used| *used = true);
        });
        self.categories.iter().zip(used).filter_map(|(coded, used)| used.then_some(coded))
    }

    /// Adds the terms to N predictors in each of `rows`.
    #[inline(always)]
    fn add<const N: usize>(
        &self,
        rows: Range<usize>,
        terms: &[(u32, [f64; N])],
        out: &mut [[f64; N]],
    ) {
        let (mut steps, mut level) = (vec![[0.0; N]; self.step.len()], [0.0; N]);
        for &(slot, values) in terms {
            let j = slot as usize;
            steps[j] = values.map(|value| value * self.step[j]);
            level = std::array::from_fn(|m| level[m] + values[m] * self.constant[j]);
        }
        out.iter_mut().for_each(|row| *row = std::array::from_fn(|m| row[m] + level[m]));
        let mut table = [[0.0; N]; TABLE];
        for Coded { columns, codes } in self.used(terms.iter().map(|term| term.0)) {
            table[..columns.len()].copy_from_slice(&steps[columns.clone()]);
            table[columns.len()] = [0.0; N];
            for (row, &code) in out.iter_mut().zip(&codes[rows.clone()]) {
                let step = table[code as usize % TABLE];
                *row = std::array::from_fn(|m| row[m] + step[m]);
            }
        }
    }

    /// The products of each of `slots` with N vectors, given by row from `first` on.
    #[inline(always)]
    fn products<const N: usize>(
        &self,
        first: usize,
        slots: &[u32],
        by_row: &[[f64; N]],
        totals: [f64; N],
    ) -> Vec<[f64; N]> {
        let (mut sums, mut table) = (vec![[0.0; N]; self.step.len()], [[0.0; N]; TABLE]);
        for Coded { columns, codes } in self.used(slots.iter().copied()) {
            table[..=columns.len()].fill([0.0; N]);
            for (row, &code) in by_row.iter().zip(&codes[first..]) {
                let sum = &mut table[code as usize % TABLE];
                *sum = std::array::from_fn(|m| sum[m] + row[m]);
            }
            sums[columns.clone()].copy_from_slice(&table[..columns.len()]);
        }
        let mut products = Vec::with_capacity(slots.len());
        for j in slots.iter().map(|&slot| slot as usize) {
            products.push(std::array::from_fn(|m| {
                self.step[j] * sums[j][m] + self.constant[j] * totals[m]
            }));
        }
        products
    }

    fn cross_from(&self, first: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        if vectors.count() == 1 {
            let products =
                self.products(first, slots, vectors.data.as_chunks::<1>().0, [sum(vectors.data)]);
            return out[..slots.len()].copy_from_slice(products.as_flattened());
        }
        for (group, out) in vectors
            .data
            .chunks(POINTS * vectors.len)
            .zip(out.chunks_mut(POINTS * slots.len().max(1)))
        {
            let (mut by_row, mut totals) = (vec![[0.0; POINTS]; vectors.len], [0.0; POINTS]);
            for (m, vector) in group.chunks(vectors.len).enumerate() {
                by_row.iter_mut().zip(vector).for_each(|(row, &value)| row[m] = value);
                totals[m] = sum(vector);
            }
            let products = vectorized(
                #[inline(always)]
                || self.products(first, slots, &by_row, totals),
            );
            for (m, out) in out.chunks_mut(slots.len()).take(group.len() / vectors.len).enumerate()
            {
                out.iter_mut().zip(&products).for_each(|(out, products)| *out = products[m]);
            }
        }
    }

    fn all(&self) -> Vec<u32> {
        (0..self.width() as u32).collect()
    }
}

impl Design for Codes<'_> {
    fn width(&self) -> usize {
        self.index.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        &self.tiles
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        columns.to_vec()
    }

    fn rank(&self, slot: u32) -> u32 {
        slot
    }

    fn cost(&self, slots: &[u32]) -> usize {
        4 * self.rows.len() * self.used(slots.iter().copied()).count()
    }

    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let terms: Vec<_> = terms.iter().map(|&(slot, value)| (slot, [value])).collect();
        self.add(self.tiles[tile].clone(), &terms, eta.as_chunks_mut::<1>().0);
    }

    fn predict_many(&self, tile: usize, terms: &[(u32, [f64; POINTS])], etas: &mut [f64]) {
        let rows = self.tiles[tile].clone();
        let mut by_row = vec![[0.0; POINTS]; rows.len()];
        vectorized(
            #[inline(always)]
            || self.add(rows.clone(), terms, &mut by_row),
        );
        for (m, eta) in etas.chunks_exact_mut(rows.len()).enumerate() {
            eta.iter_mut().zip(&by_row).for_each(|(eta, row)| *eta += row[m]);
        }
    }

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        self.cross_from(self.tiles[tile].start, slots, vectors, out);
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        let (j, mut inside) = (slot as usize, 0.0);
        if let Some(Coded { columns, codes }) = self.categories.get(self.category_of[j]) {
            let own = |(&weight, &code): (&f64, &u16)| {
                if code as usize == j - columns.start { weight } else { 0.0 }
            };
            inside = weights.iter().zip(&codes[self.tiles[tile].start..]).map(own).sum();
        }
        inside * (self.constant[j] + self.step[j]).powi(2)
            + (total - inside) * self.constant[j].powi(2)
    }

    /// From the weight in each two levels together.
    fn gram(&self, tiles: Range<usize>, slots: &[u32], weights: &[f64]) -> Vec<f64> {
        let rows = self.tiles[tiles.start].start..self.tiles[tiles.end - 1].end;
        let (size, weights) = (self.step.len(), &weights[rows.clone()]);
        let (mut both, total) = (vec![0.0; size * size], sum(weights));
        for (k, a) in self.categories.iter().enumerate() {
            for b in &self.categories[k..] {
                let stride = b.columns.len() + 1;
                let mut table = vec![0.0; (a.columns.len() + 1) * stride];
                for ((&i, &j), weight) in
                    a.codes[rows.clone()].iter().zip(&b.codes[rows.clone()]).zip(weights)
                {
                    table[i as usize * stride + j as usize] += weight;
                }
                for (i, table) in a.columns.clone().zip(table.chunks(stride)) {
                    b.columns
                        .clone()
                        .zip(table)
                        .for_each(|(j, &w)| (both[i * size + j], both[j * size + i]) = (w, w));
                }
            }
        }
        let stepped = |j: usize| self.step[j] * both[j * size + j];
        let entry = |i: usize, j: usize| {
            self.step[i] * self.step[j] * both[i * size + j]
                + self.constant[i] * stepped(j)
                + self.constant[j] * (stepped(i) + self.constant[i] * total)
        };
        slots
            .iter()
            .flat_map(|&j| slots.iter().map(move |&i| entry(i as usize, j as usize)))
            .collect()
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        let (j, mut rows) = (slot as usize, Vec::new());
        self.rows.entries(self.index[j], |i, _| rows.push(i as u32));
        let four = |rows: &[u32]| Entries {
            rows: std::array::from_fn(|k| rows[k.min(rows.len() - 1)]),
            values: std::array::from_fn(|k| if k < rows.len() { self.step[j] } else { 0.0 }),
        };
        packed.push_sparse(&rows.chunks(4).map(four).collect::<Vec<_>>(), self.constant[j])
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let mut products = vec![0.0; self.width()];
        self.cross_from(0, &self.all(), Strided::single(residual), &mut products);
        products
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        (scan.stride, scan.error) = (self.width(), f32::EPSILON.into());
        let mut exact = vec![0.0; residuals.count() * scan.stride];
        self.cross_from(0, &self.all(), residuals, &mut exact);
        let scaled = exact.chunks(scan.stride).zip(&scan.scales);
        scan.products = scaled
            .flat_map(|(exact, scale)| exact.iter().map(move |value| (value / scale) as f32))
            .collect();
    }

    fn window(&self) -> usize {
        POINTS
    }
}
