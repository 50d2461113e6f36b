//! Designs of different storages, side by side.

use std::ops::Range;

use super::{Design, Scan, cross_products};
use crate::kernels::{POINTS, Packed, PackedColumn, Strided};

/// A slot has its part's number in the bits from this one up, and the part's own slot below them.
const SHIFT: u32 = 29;

fn split(slot: u32) -> (usize, u32) {
    ((slot >> SHIFT) as usize, slot & ((1 << SHIFT) - 1))
}

pub struct Joined<'a> {
    /// Each part, and the positions of its columns. All have the same tiles.
    parts: Vec<(Box<dyn Design + 'a>, Vec<usize>)>,
    /// For each column, its part and its number there, as in a slot. The first part has the ones.
    homes: Vec<u32>,
    /// Whether the first part is scanned by its exact products.
    exact_first: bool,
}

/// Of `slots`, those in `part`: where they stand, and the part's own slots.
fn share_of(part: usize, slots: &[u32]) -> (Vec<usize>, Vec<u32>) {
    let parts = slots.iter().map(|&slot| split(slot)).enumerate();
    parts.filter(|(_, home)| home.0 == part).map(|(at, home)| (at, home.1)).unzip()
}

fn terms_of<T: Copy>(part: usize, terms: &[(u32, T)]) -> Vec<(u32, T)> {
    let inside = terms.iter().filter(|term| split(term.0).0 == part);
    let mut local = Vec::with_capacity(terms.len());
    local.extend(inside.map(|&(slot, value)| (split(slot).1, value)));
    local
}

impl<'a> Joined<'a> {
    pub fn new(parts: Vec<(Box<dyn Design + 'a>, Vec<usize>)>, exact_first: bool) -> Self {
        let width: usize = parts.iter().map(|part| part.1.len()).sum();
        let mut homes = vec![parts[0].1.len() as u32; width + 1];
        for (part, (_, positions)) in (0u32..).zip(&parts) {
            (0..).zip(positions).for_each(|(local, &j)| homes[j] = part << SHIFT | local);
        }
        Self { parts, homes, exact_first }
    }

    fn designs(&self) -> impl Iterator<Item = (usize, &(dyn Design + 'a))> {
        self.parts.iter().map(|part| &*part.0).enumerate()
    }
}

impl Design for Joined<'_> {
    fn width(&self) -> usize {
        self.homes.len() - 1
    }

    fn tiles(&self) -> &[Range<usize>] {
        self.parts[0].0.tiles()
    }

    fn load(&mut self, columns: &[u32]) -> Vec<u32> {
        let mut slots: Vec<u32> = columns.iter().map(|&j| self.homes[j as usize]).collect();
        for (part, (design, _)) in self.parts.iter_mut().enumerate() {
            let (places, local) = share_of(part, &slots);
            for (at, slot) in places.into_iter().zip(design.load(&local)) {
                slots[at] = (part as u32) << SHIFT | slot;
            }
        }
        slots
    }

    fn rank(&self, slot: u32) -> u32 {
        let (part, slot) = split(slot);
        (part as u32) << SHIFT | self.parts[part].0.rank(slot)
    }

    fn cost(&self, slots: &[u32]) -> usize {
        self.designs().map(|(part, design)| design.cost(&share_of(part, slots).1)).sum()
    }

    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]) {
        for (part, design) in self.designs() {
            let terms = terms_of(part, terms);
            if !terms.is_empty() {
                design.predict(tile, &terms, eta);
            }
        }
    }

    fn predict_many(&self, tile: usize, terms: &[(u32, [f64; POINTS])], etas: &mut [f64]) {
        self.designs()
            .for_each(|(part, design)| design.predict_many(tile, &terms_of(part, terms), etas));
    }

    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]) {
        for (part, design) in self.designs() {
            let (places, local) = share_of(part, slots);
            if !local.is_empty() {
                let mut products = vec![0.0; local.len() * vectors.count()];
                design.cross(tile, &local, vectors, &mut products);
                for (out, products) in out.chunks_mut(slots.len()).zip(products.chunks(local.len()))
                {
                    places.iter().zip(products).for_each(|(&at, &product)| out[at] = product);
                }
            }
        }
    }

    fn square(&self, tile: usize, slot: u32, weights: &[f64], total: f64) -> f64 {
        self.parts[split(slot).0].0.square(tile, split(slot).1, weights, total)
    }

    fn gram(&self, tiles: Range<usize>, slots: &[u32], weights: &[f64]) -> Vec<f64> {
        let (size, mut gram) = (slots.len(), vec![0.0; slots.len().pow(2)]);
        for (a, right) in self.designs() {
            let (places, columns) = share_of(a, slots);
            for (b, left) in self.designs().skip(a) {
                let (others, rows) = share_of(b, slots);
                let block = if a == b {
                    left.gram(tiles.clone(), &rows, weights)
                } else {
                    cross_products((left, &rows), (right, &columns), tiles.clone(), weights)
                };
                for (&j, column) in places.iter().zip(block.chunks(rows.len().max(1))) {
                    for (&i, &value) in others.iter().zip(column) {
                        (gram[j * size + i], gram[i * size + j]) = (value, value);
                    }
                }
            }
        }
        gram
    }

    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn {
        self.parts[split(slot).0].0.pack(split(slot).1, packed)
    }

    fn correlate(&self, residual: &[f64]) -> Vec<f64> {
        let mut products = vec![0.0; self.width()];
        for (design, positions) in &self.parts {
            positions
                .iter()
                .zip(design.correlate(residual))
                .for_each(|(&j, value)| products[j] = value);
        }
        products
    }

    fn scan(&mut self, residuals: Strided, scan: &mut Scan) {
        (scan.stride, scan.error) = (self.width(), 0.0);
        scan.products.resize(residuals.count() * scan.stride, 0.0);
        let mut part = Scan { scales: scan.scales.clone(), ..Scan::default() };
        for (k, (design, positions)) in self.parts.iter_mut().enumerate() {
            if k == 0 && self.exact_first {
                let exact = (0..residuals.count()).flat_map(|m| design.correlate(residuals.get(m)));
                part.set_exact(&exact.collect::<Vec<_>>());
            } else {
                design.scan(residuals, &mut part);
            }
            scan.error = scan.error.max(part.error);
            for (out, products) in
                scan.products.chunks_mut(scan.stride).zip(part.products.chunks(part.stride))
            {
                positions.iter().zip(products).for_each(|(&j, &product)| out[j] = product);
            }
        }
    }

    fn window(&self) -> usize {
        self.designs().map(|(_, design)| design.window()).max().unwrap_or(1)
    }
}
