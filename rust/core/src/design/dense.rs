//! Dense storage. Only the columns in use are copied out of X, into slots that are reused.

use std::ops::Range;
use std::sync::Arc;

use super::rounded::Copies;
use super::{Design, Lengths, Scan, bytes};
use crate::data::{Columns, Rows};
use crate::kernels::{
    self, Growing, LANES, POINTS, Packed, PackedColumn, Strided, axpy, padded, vectorized, zeros,
};
use crate::parallel::{for_each, map_spans, spans};

const UNLOADED: u32 = u32::MAX;
/// The rows of a Hessian that are multiplied at once: enough to repay adding up each register.
const GRAM_ROWS: usize = 1024;

pub struct Dense<'a> {
    rows: &'a Rows<'a>,
    columns: Arc<Columns>,
    tiles: Vec<Range<usize>>,
    /// For each tile, its rows of each slot in turn.
    slabs: Vec<Growing>,
    slot_of: Vec<u32>,
    column_in: Vec<u32>,
    lengths: Lengths<'a>,
    copies: Option<Copies>,
}

impl<'a> Dense<'a> {
    pub fn new(
        rows: &'a Rows<'a>,
        columns: Arc<Columns>,
        lengths: Lengths<'a>,
        tiles: Vec<Range<usize>>,
    ) -> Self {
        let slabs = tiles.iter().map(|_| Growing::new()).collect();
        let slot_of = vec![UNLOADED; columns.len() + 1];
        Self { rows, columns, tiles, slabs, slot_of, column_in: Vec::new(), lengths, copies: None }
    }

    fn slab(&self, tile: usize) -> Strided<'_> {
        Strided { data: &self.slabs[tile], len: self.tiles[tile].len() }
    }

    /// Gives a slot to each column that has none, and returns those columns.
    fn assign_slots(&mut self, columns: &[u32]) -> Vec<u32> {
        let mut vacant = vec![true; self.column_in.len()];
        for &column in columns {
            if let Some(vacant) = vacant.get_mut(self.slot_of[column as usize] as usize) {
                *vacant = false;
            }
        }
        let mut vacant = (0..vacant.len()).filter(|&slot| vacant[slot]);
        let mut fresh = Vec::new();
        for &column in columns {
            if self.slot_of[column as usize] == UNLOADED {
                let slot = vacant.next().unwrap_or(self.column_in.len());
                match self.column_in.get_mut(slot) {
                    Some(old) => self.slot_of[std::mem::replace(old, column) as usize] = UNLOADED,
                    None => self.column_in.push(column),
                }
                self.slot_of[column as usize] = slot as u32;
                fresh.push(column);
            }
        }
        fresh
    }
}

/// Writes `rows` of each of `columns` to its place in `slab`, whose columns are `len` long.
fn read_columns(
    source: &Rows,
    rows: Range<usize>,
    (columns, places): (&Columns, &[usize]),
    slab: &mut [f64],
    len: usize,
) {
    // A few rows at a time, so that neighbouring columns find them in cache.
    const ROWS: usize = 32;
    let mut tile = zeros(ROWS * padded(columns.len().min(128)));
    for part in spans(rows.len(), ROWS) {
        for span in spans(columns.len(), 128) {
            let (stride, read) =
                (padded(span.len()), rows.start + part.start..rows.start + part.end);
            source.read_tile(read, columns, span.clone(), &mut tile, stride);
            tile[part.len() * stride..padded(part.len()) * stride].fill(0.0);
            let (values, down) = (tile.as_chunks::<LANES>().0, part.len().div_ceil(LANES));
            kernels::transpose(
                down * stride / LANES,
                #[inline(always)]
                |k| {
                    let mut block = [[0.0; LANES]; LANES];
                    for i in 0..LANES {
                        block[i] = values[(k % down * LANES + i) * stride / LANES + k / down];
                    }
                    block
                },
                #[inline(always)]
                |k, block| {
                    for (column, place) in
                        block.iter().zip(&places[span.clone()][k / down * LANES..])
                    {
                        let at = place * len + part.start + k % down * LANES;
                        slab[at..at + LANES].copy_from_slice(column);
                    }
                },
            );
        }
    }
}

impl Design for Dense<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn tiles(&self) -> &[Range<usize>] {
        &self.tiles
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let fresh = self.assign_slots(columns);
        let (n, p, slots) = (self.rows.len(), self.columns.len(), self.column_in.len());
        if slots >= p {
            self.copies = None;
        }
        // A load of most of the columns reads whole rows, which is quick as it is.
        let cache = self.lengths.cache.filter(|_| 3 * fresh.len() < p);
        if let Some(cache) = cache {
            cache.fetch(fresh.iter().filter_map(|&j| self.columns.index.get(j as usize).copied()));
        }
        let (mut ready, mut unread) = (Vec::new(), Vec::new());
        for j in fresh.iter().map(|&j| j as usize).filter(|&j| j < p) {
            let column = self.columns.index[j];
            match self.rows.in_one_piece(column).or_else(|| cache?.get(column)) {
                Some(values) => ready.push((j, values)),
                None => unread.push(j),
            }
        }
        unread.sort_unstable();
        let (wanted, slot_of) = (self.columns.subset(&unread), &self.slot_of);
        let places: Vec<usize> = unread.iter().map(|&j| slot_of[j] as usize).collect();
        for_each(&mut self.slabs, 4 * n * fresh.len(), |tile, slab| {
            let (first, len) = (self.tiles[tile].start, self.tiles[tile].len());
            let rows = first..n.min(first + len);
            // Spare room in each of many tiles would add up.
            let most = if self.tiles.len() == 1 { p + 1 } else { slots };
            slab.grow(slots * len, most * len);
            let own = |j: usize| slot_of[j] as usize * len..slot_of[j] as usize * len + rows.len();
            if fresh.contains(&(p as u32)) {
                slab[own(p)].fill(1.0);
            }
            for (at, &(j, values)) in ready.iter().enumerate() {
                let values = (values, ready.get(at + 1).map(|next| next.1));
                self.rows.read_column(rows.clone(), values, (&self.columns, j), &mut slab[own(j)]);
            }
            read_columns(self.rows, rows, (&wanted, &places), slab, len);
        });
        columns.iter().map(|&column| self.slot_of[column as usize]).collect()
    }

    fn rank(&self, slot: u32) -> u32 {
        self.column_in[slot as usize]
    }

    fn cost(&self, slots: &[u32]) -> usize {
        slots.len() * self.rows.len()
    }

    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        kernels::combine(self.slab(tile), terms, eta);
    }

    fn predict_many(&self, tile: usize, terms: &[(u32, [f64; POINTS])], etas: &mut [f64]) {
        kernels::combine_many(self.slab(tile), terms, etas);
    }

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        let follows = |next: &Range<usize>| next.len() == vectors.len;
        if vectors.count() >= 4 && self.tiles.get(tile + 1).is_some_and(follows) {
            kernels::cross_before([tile, tile + 1].map(|at| self.slab(at)), slots, vectors, out);
        } else {
            kernels::cross(self.slab(tile), slots, vectors, out);
        }
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], _: f64) -> f64 {
        let column = self.slab(tile).get(slot as usize);
        let mut sums = [0.0; LANES];
        for (z, w) in column.chunks_exact(sums.len()).zip(weights.chunks_exact(sums.len())) {
            (0..sums.len()).for_each(|k| sums[k] += w[k] * z[k] * z[k]);
        }
        sums.iter().sum()
    }

    fn gram(&self, tiles: Range<usize>, slots: &[u32], weights: &[f64]) -> Vec<f64> {
        let (size, height) = (slots.len(), self.tiles[0].len());
        let together = (GRAM_ROWS / height).max(1);
        let stride = (together * height).next_multiple_of(kernels::SINGLE_LANES);
        let (mut lower, mut weighed) = (vec![0.0; size * size], zeros::<f32>(stride * size));
        for run in tiles.collect::<Vec<_>>().chunks(together) {
            let rows = self.tiles[run[0]].start..self.tiles[run[run.len() - 1]].end;
            vectorized!({
                let mut roots = weights[rows].to_vec();
                roots.iter_mut().for_each(|root| *root = root.sqrt());
                // A tile at a time, which reads memory in order.
                for (k, (roots, &tile)) in roots.chunks(height).zip(run).enumerate() {
                    for (out, &slot) in weighed.chunks_exact_mut(stride).zip(slots) {
                        let column = self.slab(tile).get(slot as usize);
                        for ((out, z), root) in out[k * height..].iter_mut().zip(column).zip(roots)
                        {
                            *out = (z * root) as f32;
                        }
                    }
                }
                weighed.chunks_exact_mut(stride).for_each(|out| out[roots.len()..].fill(0.0));
            });
            kernels::add_single_squares(&weighed, size, &mut lower);
        }
        (0..size).for_each(|j| (0..j).for_each(|i| lower[j * size + i] = lower[i * size + j]));
        lower
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        packed.push_dense((0..self.tiles.len()).map(|tile| self.slab(tile).get(slot as usize)))
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let (n, p) = (self.rows.len(), self.columns.len());
        let parts = map_spans(p, 1024, n * p, |span| {
            let width = span.len();
            let (mut products, mut tile) = (vec![0.0; width], zeros(4 * width));
            for rows in spans(n, 4) {
                self.rows.read_tile(rows.clone(), &self.columns, span.clone(), &mut tile, width);
                for (row, &factor) in tile.chunks_exact(width).zip(&residual[rows]) {
                    axpy(factor, row, &mut products);
                }
            }
            products
        });
        parts.concat()
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let index = &self.columns.index;
        if self.rows.has_many_bytes(index[0]) {
            if bytes::covers(index) {
                return bytes::scan(self.rows, &self.columns, &self.lengths.roots, residuals, scan);
            }
            // The shared copies leave these columns out.
            self.lengths.copies.clear();
        }
        let make = || Copies::new(self.rows, &self.columns, &self.lengths);
        self.copies.get_or_insert_with(make).scan(residuals, scan);
    }

    fn window(&self) -> usize {
        kernels::SCAN_GROUP
    }
}
