//! Genotype calls, which stay at 2 bits each. Only the columns in use are copied out of X, and a
//! scan reads the others in place.

use std::ops::Range;
use std::sync::Arc;

use super::integers::Integers;
use super::{Design, Scan};
use crate::data::{CallRows, Columns, Rows};
use crate::kernels::calls::{Coded, add_coded, cross_coded};
use crate::kernels::{self, Packed, PackedColumn, Strided};
use crate::parallel::{for_each, map_spans};

/// The columns that one thread scans at a time.
const BAND: usize = 128;

#[derive(Clone)]
struct Loaded {
    codes: Arc<[u8]>,
    /// The standardized value of each code.
    values: [f64; 4],
}

pub struct Calls<'a> {
    /// The positions of the columns in each block of calls, and its rows.
    blocks: Vec<(Range<usize>, CallRows<'a>)>,
    columns: Arc<Columns>,
    count: usize,
    tiles: Vec<Range<usize>>,
    roots: Vec<f64>,
    /// By column, and then the ones. A column's slot is its number.
    loaded: Vec<Option<Box<Loaded>>>,
    in_use: Vec<u32>,
}

impl<'a> Calls<'a> {
    pub fn new(
        rows: &Rows<'a>,
        columns: Arc<Columns>,
        roots: Vec<f64>,
        tiles: Vec<Range<usize>>,
    ) -> Self {
        let block =
            |(run, _): (Range<usize>, _)| (run.clone(), rows.calls(columns.index[run.start]));
        let blocks = rows.runs(&columns.index).map(block).collect();
        let loaded = vec![None; columns.len() + 1];
        Self { blocks, columns, count: rows.len(), tiles, roots, loaded, in_use: Vec::new() }
    }

    fn standardized(&self, rows: &CallRows, j: usize) -> [f64; 4] {
        // Without imputation no call is missing, but the padding and the sums still meet the code.
        let read = |value| Some(self.columns.read(j, value)).filter(|z| !z.is_nan()).unwrap_or(0.0);
        let [a, b, c, d] = rows.values(self.columns.index[j]);
        [read(a), read(b), read(c), read(d)]
    }

    fn read(&self, j: usize) -> Loaded {
        let mut codes: Arc<[u8]> = std::iter::repeat_n(0, self.blocks[0].1.height()).collect();
        let Some((_, rows)) = self.blocks.iter().find(|block| block.0.contains(&j)) else {
            return Loaded { codes, values: [1.0; 4] };
        };
        rows.pick(self.columns.index[j], Arc::get_mut(&mut codes).expect("it is new"));
        Loaded { codes, values: self.standardized(rows, j) }
    }

    fn get(&self, slot: u32) -> &Loaded {
        self.loaded[slot as usize].as_ref().expect("the slot is loaded")
    }

    /// A slot from the start of a tile on, with `change` applied to its values.
    fn column(&self, tile: usize, slot: u32, change: impl Fn(f64) -> f64) -> Coded<'_> {
        let Loaded { codes, values } = self.get(slot);
        Coded { codes: &codes[self.tiles[tile].start / 4..], values: values.map(change) }
    }
}

impl Design for Calls<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn tiles(&self) -> &[Range<usize>] {
        &self.tiles
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let mut wanted = columns.to_vec();
        wanted.sort_unstable();
        wanted.dedup();
        for j in self.in_use.iter().filter(|j| wanted.binary_search(j).is_err()) {
            self.loaded[*j as usize] = None;
        }
        let absent = wanted.iter().map(|&j| j as usize).filter(|&j| self.loaded[j].is_none());
        let mut fresh: Vec<_> = absent.map(|j| (j, None)).collect();
        let elements = self.count * fresh.len();
        for_each(&mut fresh, elements, |_, (j, column)| *column = Some(Box::new(self.read(*j))));
        fresh.into_iter().for_each(|(j, column)| self.loaded[j] = column);
        self.in_use = wanted;
        columns.to_vec()
    }

    fn rank(&self, slot: u32) -> u32 {
        slot
    }

    fn cost(&self, slots: &[u32]) -> usize {
        slots.len() * self.count
    }

    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        let term = |&(slot, b): &(u32, f64)| self.column(tile, slot, |z| b * z);
        let rows = eta.len().min(self.count - self.tiles[tile].start);
        let padding = eta[rows..].to_vec();
        add_coded(&terms.iter().map(term).collect::<Vec<_>>(), eta);
        eta[rows..].copy_from_slice(&padding);
    }

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        let columns: Vec<_> = slots.iter().map(|&slot| self.column(tile, slot, |z| z)).collect();
        cross_coded(&columns, vectors, out);
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], _: f64) -> f64 {
        let mut square = [0.0];
        cross_coded(&[self.column(tile, slot, |z| z * z)], Strided::single(weights), &mut square);
        square[0]
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        let Loaded { codes, values } = self.get(slot);
        packed.push_coded(codes.clone(), *values)
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let of_block = |(run, rows): &(Range<usize>, CallRows)| {
            rows.map(&self.columns.index[run.clone()], |at, codes| {
                let (column, mut product) =
                    (Coded { codes, values: self.standardized(rows, run.start + at) }, [0.0]);
                cross_coded(&[column], Strided::single(residual), &mut product);
                product[0]
            })
        };
        self.blocks.iter().flat_map(of_block).collect()
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        let (count, p) = (residuals.count(), self.width());
        let Integers { vectors, totals, units } = Integers::new(residuals, &self.roots, scan);
        scan.stride = p;
        scan.products.resize(count * p, 0.0);
        for (run, rows) in &self.blocks {
            let spread = rows.spread(&vectors);
            let bands = map_spans(run.len(), BAND, self.count * run.len() / 4, |band| {
                let band = run.start + band.start..run.start + band.end;
                let sums = rows.products(&self.columns.index[band.clone()], &spread);
                let mut products = Vec::with_capacity(sums.len());
                for (j, sums) in band.zip(sums.chunks_exact(count)) {
                    let [_, missing, one, none] = self.standardized(rows, j);
                    products.extend(sums.iter().enumerate().map(|(m, sums)| {
                        let product = none * totals[m]
                            + (one - none) * sums.alleles as f64
                            + (missing - none) * sums.missing as f64;
                        (product * units[m]) as f32
                    }));
                }
                products
            });
            for (j, products) in run.clone().zip(bands.iter().flat_map(|band| band.chunks(count))) {
                (0..count).for_each(|m| scan.products[m * p + j] = products[m]);
            }
        }
    }

    fn window(&self) -> usize {
        kernels::SCAN_GROUP
    }
}
