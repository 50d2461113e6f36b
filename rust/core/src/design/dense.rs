//! Dense storage. Only the columns in use are copied out of X, into slots that are reused.

use std::ops::Range;

use super::rounded::Rounded;
use super::{Design, Lengths, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{self, Buffer, Strided, axpy, padded, zeros};
use crate::parallel::{for_each, map_spans, spans};

/// Not a power of two, so that the columns of a tile fall in different cache sets.
const TILE_ROWS: usize = 504;
const UNLOADED: u32 = u32::MAX;

pub struct Dense<'a> {
    rows: &'a Rows<'a>,
    columns: Columns,
    tiles: Vec<Range<usize>>,
    /// For each tile, its rows of each slot in turn.
    slabs: Vec<Buffer>,
    slot_of: Vec<u32>,
    column_in: Vec<u32>,
    lengths: Lengths,
    rounded: Option<Rounded>,
}

impl<'a> Dense<'a> {
    pub fn new(rows: &'a Rows<'a>, columns: Columns, lengths: Lengths, one_tile: bool) -> Self {
        let n = padded(rows.len());
        let tiles: Vec<_> = spans(n, if one_tile { n } else { TILE_ROWS }).collect();
        let (slabs, slot_of) = (vec![zeros(0); tiles.len()], vec![UNLOADED; columns.len() + 1]);
        Self { rows, columns, tiles, slabs, slot_of, column_in: Vec::new(), lengths, rounded: None }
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

impl Design for Dense<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        &self.tiles
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let fresh = self.assign_slots(columns);
        let (n, p, slots) = (self.rows.len(), self.columns.len(), self.column_in.len());
        if slots >= p {
            self.rounded = None;
        }
        for_each(&mut self.slabs, 4 * n * fresh.len(), |tile, slab| {
            let (first, len) = (self.tiles[tile].start, self.tiles[tile].len());
            slab.reserve_exact(slots * len - slab.len());
            slab.resize(slots * len, 0.0);
            // A few rows at a time, so that neighbouring columns find them in cache.
            for part in spans(len.min(n - first), 64) {
                for &column in &fresh {
                    let out =
                        &mut slab[self.slot_of[column as usize] as usize * len..][part.clone()];
                    if column as usize == p {
                        out.fill(1.0);
                    } else {
                        let rows = first + part.start..first + part.end;
                        self.rows.read_column(rows, &self.columns, column as usize, out);
                    }
                }
            }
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

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        kernels::cross(self.slab(tile), slots, vectors, out);
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], _: f64) -> f64 {
        let column = self.slab(tile).get(slot as usize);
        let mut sums = [0.0; kernels::LANES];
        for (z, w) in column.chunks_exact(sums.len()).zip(weights.chunks_exact(sums.len())) {
            (0..sums.len()).for_each(|k| sums[k] += w[k] * z[k] * z[k]);
        }
        sums.iter().sum()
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
        let make = || Rounded::new(self.rows, &self.columns, &self.lengths);
        self.rounded.get_or_insert_with(make).scan(residuals, &self.lengths, scan);
    }

    fn window(&self) -> usize {
        kernels::SCAN_GROUP
    }
}
