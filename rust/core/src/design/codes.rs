//! Categories, as one code a row. All of a category's levels are worked on in one pass over them.
//!
//! A level's standardized column is a constant, plus a step in the level's own rows.

use std::ops::Range;

use super::{Design, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Entries, LANES, POINTS, Packed, PackedColumn, Strided, axpy, look_up, sum, tally, transpose,
    zeros,
};

pub struct Codes<'a> {
    rows: &'a Rows<'a>,
    index: Vec<u32>,
    tiles: Vec<Range<usize>>,
    /// For each category and row, its level's column. Any other level, and padding, has the width.
    categories: Vec<Vec<u32>>,
    /// For each column and for the ones: its category, its constant and its step.
    category_of: Vec<usize>,
    constant: Vec<f64>,
    step: Vec<f64>,
}

impl<'a> Codes<'a> {
    pub fn new(rows: &'a Rows<'a>, columns: &Columns, tiles: Vec<Range<usize>>) -> Self {
        let (p, n) = (columns.len(), tiles.last().map_or(0, |tile| tile.end));
        let code = |(run, _): (Range<usize>, _)| {
            let ((first, levels), other) = (rows.levels(columns.index[run.start]), p as u32);
            let mut code_of = vec![other; (columns.index[run.end - 1] - first) as usize + 1];
            run.clone().for_each(|j| code_of[(columns.index[j] - first) as usize] = j as u32);
            let code =
                |level: Option<u32>| *level.and_then(|k| code_of.get(k as usize)).unwrap_or(&other);
            let mut codes: Vec<u32> = levels.map(code).collect();
            codes.resize(n, other);
            codes
        };
        let categories = rows.runs(&columns.index).map(code).collect();
        let mut category_of = vec![usize::MAX; p + 1];
        rows.runs(&columns.index).enumerate().for_each(|(k, (run, _))| category_of[run].fill(k));
        let constant = (0..p).map(|j| columns.read(j, 0.0)).chain([1.0]).collect();
        let step = columns.factor.iter().copied().chain([0.0]).collect();
        Self { rows, index: columns.index.clone(), tiles, categories, category_of, constant, step }
    }

    /// The codes, from row `first` on, of the categories that some of `slots` belong to.
    fn used(&self, first: usize, slots: impl Iterator<Item = u32>) -> Vec<&[u32]> {
        let mut used = vec![false; self.categories.len()];
        for slot in slots {
            used.get_mut(self.category_of[slot as usize]).into_iter().for_each(|used| *used = true);
        }
        let chosen = self.categories.iter().zip(used).filter(|pair| pair.1);
        chosen.map(|(codes, _)| &codes[first..]).collect()
    }

    /// Adds the terms to N predictors (1 or `POINTS`), which lie one after another in `etas`.
    fn add<const N: usize>(&self, tile: usize, terms: &[(u32, [f64; N])], etas: &mut [f64]) {
        let (rows, width) = (&self.tiles[tile], self.step.len());
        let (mut space, mut level) = (zeros::<f64>(N * (width + rows.len())), [0.0; N]);
        let (steps, by_row) = space.as_chunks_mut::<N>().0.split_at_mut(width);
        for &(slot, values) in terms {
            let j = slot as usize;
            steps[j] = values.map(|value| value * self.step[j]);
            level = std::array::from_fn(|m| level[m] + values[m] * self.constant[j]);
        }
        look_up(&self.used(rows.start, terms.iter().map(|term| term.0)), steps, level, by_row);
        if N == 1 {
            return axpy(1.0, by_row.as_flattened(), etas);
        }
        let blocks = by_row.as_flattened().as_chunks::<POINTS>().0.as_chunks::<LANES>().0;
        let etas = etas.as_chunks_mut::<LANES>().0;
        transpose(
            blocks.len(),
            #[inline(always)]
            |k| blocks[k],
            #[inline(always)]
            |k, block| {
                for m in 0..POINTS {
                    let eta = &mut etas[m * blocks.len() + k];
                    (0..LANES).for_each(|i| eta[i] += block[m][i]);
                }
            },
        );
    }

    /// The products of each of `slots` with up to N vectors, whose rows start at `first`.
    fn products<const N: usize>(
        &self,
        first: usize,
        slots: &[u32],
        vectors: Strided,
        out: &mut [f64],
    ) {
        let mut space = zeros::<f64>(N * (self.step.len() + vectors.len));
        let (sums, by_row) = space.as_chunks_mut::<N>().0.split_at_mut(self.step.len());
        if N == 1 {
            by_row.as_flattened_mut().copy_from_slice(vectors.data);
        } else {
            let blocks = by_row.as_flattened_mut().as_chunks_mut::<POINTS>().0.as_chunks_mut().0;
            let columns: [&[[f64; LANES]]; POINTS] =
                std::array::from_fn(|m| vectors.get(m.min(vectors.count() - 1)).as_chunks().0);
            transpose(
                blocks.len(),
                #[inline(always)]
                |k| {
                    let mut block = [[0.0; LANES]; POINTS];
                    (0..POINTS).for_each(|m| block[m] = columns[m][k]);
                    block
                },
                #[inline(always)]
                |k, block| blocks[k] = block,
            );
        }
        tally(&self.used(first, slots.iter().copied()), by_row, sums);
        for m in 0..vectors.count().min(N) {
            let total = sum(vectors.get(m));
            for (out, j) in out[m * slots.len()..].iter_mut().zip(slots.iter().map(|&j| j as usize))
            {
                *out = self.step[j] * sums[j][m] + self.constant[j] * total;
            }
        }
    }

    fn cross_from(&self, first: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        if vectors.count() == 1 {
            return self.products::<1>(first, slots, vectors, out);
        }
        let groups = vectors.data.chunks(POINTS * vectors.len);
        for (data, out) in groups.zip(out.chunks_mut(POINTS * slots.len().max(1))) {
            self.products::<POINTS>(first, slots, Strided { data, ..vectors }, out);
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
        4 * self.rows.len() * self.used(0, slots.iter().copied()).len()
    }

    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let terms: Vec<_> = terms.iter().map(|&(slot, value)| (slot, [value])).collect();
        self.add(tile, &terms, eta);
    }

    fn predict_many(&self, tile: usize, terms: &[(u32, [f64; POINTS])], etas: &mut [f64]) {
        self.add(tile, terms, etas);
    }

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        self.cross_from(self.tiles[tile].start, slots, vectors, out);
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        let (j, mut inside) = (slot as usize, 0.0);
        if let Some(codes) = self.categories.get(self.category_of[j]) {
            let of_level = |(&weight, &code): (&f64, &u32)| if code == slot { weight } else { 0.0 };
            inside = weights.iter().zip(&codes[self.tiles[tile].start..]).map(of_level).sum();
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
                let pairs = a[rows.clone()].iter().zip(&b[rows.clone()]);
                for ((&i, &j), weight) in pairs.zip(weights) {
                    both[i as usize * size + j as usize] += weight;
                }
            }
        }
        let stepped: Vec<f64> = (0..size).map(|j| self.step[j] * both[j * size + j]).collect();
        let mut gram = Vec::with_capacity(slots.len().pow(2));
        for j in slots.iter().map(|&slot| slot as usize) {
            gram.extend(slots.iter().map(|&slot| slot as usize).map(|i| {
                self.step[i] * self.step[j] * both[i.min(j) * size + i.max(j)]
                    + self.constant[i] * stepped[j]
                    + self.constant[j] * (stepped[i] + self.constant[i] * total)
            }));
        }
        gram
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
