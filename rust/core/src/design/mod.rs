//! The standardized columns Z of a training set. Only a design knows how they are stored.

mod bytes;
mod calls;
mod codes;
mod dense;
mod in_place;
mod integers;
mod joined;
mod rounded;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use in_place::InPlace;
pub use rounded::Rounded;

use crate::data::{ColumnCache, Columns, Kind, Rows};
use crate::kernels::{
    Abreast, GappedColumn, GappedColumns, POINTS, Packed, PackedColumn, Strided, axpy, padded,
    zeros,
};
use crate::parallel::spans;

/// Not a power of two, so that the columns of a tile fall in different cache sets.
const TILE_ROWS: usize = 504;
/// With this many dense columns, only shorter tiles leave room in cache for the next one. They
/// speed up a Poisson path of 16,000 × 100, and slow down a logistic one of 200 columns.
const SHORT_TILE_COLUMNS: Range<usize> = 49..129;
const SHORT_TILE_ROWS: usize = 240;
/// Packed calls need longer tiles to repay the start of each column.
const CALL_TILE_ROWS: usize = 8 * TILE_ROWS;
/// A rounded copy's margin grows as √n, and λ falls as 1 / √n. With more rows than this it would
/// let many calls through, since a scan has one margin. Dense columns are then scanned exactly.
const ROUNDED_BESIDE_CALLS: usize = 2048;

/// Approximate products of every column with some residual vectors.
#[derive(Default)]
pub struct Scan {
    /// Vector `m` has its products at `m × stride`, divided by `scales[m]`.
    pub products: Vec<f32>,
    pub stride: usize,
    pub scales: Vec<f64>,
    /// A product is within `error × scale × (the column's norm)` of its exact value.
    pub error: f64,
}

impl Scan {
    /// Takes the exact products of each vector in turn.
    fn set_exact(&mut self, products: &[f64]) {
        (self.stride, self.error) = (products.len() / self.scales.len(), f32::EPSILON.into());
        self.products.clear();
        for (products, scale) in products.chunks(self.stride.max(1)).zip(&self.scales) {
            self.products.extend(products.iter().map(|product| (product / scale) as f32));
        }
    }
}

/// What bounds the products in a scan, and what other training sets have prepared.
#[derive(Default)]
pub struct Lengths<'a> {
    /// The square root of each row's share of the weight.
    pub roots: Vec<f64>,
    /// Each column's weighted root mean square.
    pub norms: Vec<f64>,
    /// Rounded copies that between them hold each row once, if they are made already.
    pub copies: Vec<Arc<Rounded>>,
    pub cache: Option<&'a ColumnCache<'a>>,
}

/// Columns are numbered as in the design's [`Columns`]; the next number is the column of ones.
/// Vectors cover one tile of rows, or all the tiles one after another, padding included.
pub trait Design: Sync {
    fn width(&self) -> usize;

    /// Whether its products with many vectors are matrix products.
    fn is_dense(&self) -> bool {
        false
    }

    /// Consecutive ranges of rows, each small enough to stay in cache while it is worked on.
    fn tiles(&self) -> &[Range<usize>];

    /// Makes `columns` ready for use, and returns the slot that names each in other calls.
    fn load(&mut self, columns: &[u32]) -> Vec<u32>;

    /// Sums over slots are taken in the order of this key, which depends on the columns loaded
    /// and not on what was loaded before. Otherwise one request could change the bits of the next.
    fn rank(&self, slot: u32) -> u32;

    /// The time of one pass over `slots`, counted in dense elements.
    fn cost(&self, slots: &[u32]) -> usize;

    /// Adds `coefficient × z` to `eta` for each `(slot, coefficient)`.
    fn predict(&self, tile: usize, terms: &[(u32, f64)], eta: &mut [f64]);

    /// [`predict`](Self::predict) for `POINTS` sets of coefficients, into as many vectors.
    fn predict_many(&self, tile: usize, terms: &[(u32, [f64; POINTS])], etas: &mut [f64]) {
        for (m, eta) in etas.chunks_exact_mut(self.tiles()[tile].len()).enumerate() {
            let terms: Vec<_> = terms.iter().map(|(slot, values)| (*slot, values[m])).collect();
            self.predict(tile, &terms, eta);
        }
    }

    /// `out[c × slots.len() + r] = z[slots[r]] · vectors[c]`.
    fn cross(&self, tile: usize, slots: &[u32], vectors: Strided, out: &mut [f64]);

    /// `Σᵢ weights[i] × z[i]²`. `total` is the sum of the weights.
    fn square(&self, tile: usize, slot: u32, weights: &[f64], total: f64) -> f64;

    /// `Σᵢ weights[i] × z[i] × z'[i]` over `tiles`, for each two of `slots`, to single precision or
    /// better. `weights` covers all the rows, and sums to about 1.
    fn gram(&self, tiles: Range<usize>, slots: &[u32], weights: &[f64]) -> Vec<f64> {
        cross_products((self, slots), (self, slots), tiles, weights)
    }

    /// Adds a column to `packed`.
    fn pack(&self, slot: u32, packed: &mut Packed) -> PackedColumn;

    /// The exact product of every column with `residual`.
    fn correlate(&self, residual: &[f64]) -> Vec<f64>;

    /// Fills `scan` for `residuals`, whose scales it already holds.
    fn scan(&mut self, residuals: Strided, scan: &mut Scan);

    /// How many penalties to solve between two scans.
    fn window(&self) -> usize;

    /// Its columns, if all are sparse.
    fn by_entries(&self) -> Option<&dyn ByEntries> {
        None
    }
}

/// A number for each column and a level for each point. A column reaches its bar if, at some point,
/// the size of its product is at least its number times the level.
pub type Bars<'a> = (&'a [f64], Abreast);

/// Columns and their products, in batches.
pub type Steep = Vec<Vec<(u32, Abreast)>>;

#[inline(always)]
fn reaches((bars, levels): Bars, column: u32, products: &Abreast) -> bool {
    let bar = bars[column as usize];
    (0..POINTS).fold(false, |any, m| any | (products[m].abs() >= bar * levels[m]))
}

/// Sparse columns against vectors that are stored by row. Those have a spare row after the padding.
/// No column need be loaded.
pub trait ByEntries: Sync {
    /// Adds `coefficients × z` to `etas` for each `(column, coefficients)`, except the part that all
    /// rows share, which it returns. The spare row is scratch.
    fn predict_abreast(&self, terms: (&[u32], &[Abreast]), etas: &mut [Abreast]) -> Abreast;

    /// The columns that reach their `bars`, and their exact products. `vectors` come with their sums,
    /// and are 0 in the spare row.
    fn steep(&self, vectors: (&[Abreast], Abreast), bars: Bars) -> Steep;

    /// Adds a column's entries to `store`. It has the constant in every row beside them.
    fn gapped(&self, column: u32, store: &mut GappedColumns) -> (GappedColumn, f64);
}

/// `Σᵢ weights[i] × z[i] × z'[i]` over `tiles`, for each z of `right` in turn and each z' of `left`.
fn cross_products(
    (left, rows): (&(impl Design + ?Sized), &[u32]),
    (right, columns): (&(impl Design + ?Sized), &[u32]),
    tiles: Range<usize>,
    weights: &[f64],
) -> Vec<f64> {
    let (mut total, mut part) =
        (vec![0.0; rows.len() * columns.len()], vec![0.0; rows.len() * POINTS]);
    let mut vectors = zeros(POINTS * left.tiles()[0].len());
    for tile in tiles.filter(|_| !rows.is_empty()) {
        let weights = &weights[left.tiles()[tile].clone()];
        for (group, out) in columns.chunks(POINTS).zip(total.chunks_mut(POINTS * rows.len())) {
            let vectors = &mut vectors[..group.len() * weights.len()];
            vectors.fill(0.0);
            for (vector, &slot) in vectors.chunks_exact_mut(weights.len()).zip(group) {
                right.predict(tile, &[(slot, 1.0)], vector);
                vector.iter_mut().zip(weights).for_each(|(z, weight)| *z *= weight);
            }
            left.cross(tile, rows, Strided { data: vectors, len: weights.len() }, &mut part);
            axpy(1.0, &part, out);
        }
    }
    total
}

/// The ways in which a design holds columns.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Dense,
    Bytes,
    Codes,
    Sparse,
    InPlace,
    Calls,
}

impl Part {
    fn of(kind: Kind) -> Self {
        match kind {
            _ if kind.is_read_whole() => Self::Dense,
            // With more levels than a tile has rows, a table of them would cost more than the rows.
            Kind::Level(..=TILE_ROWS) => Self::Codes,
            Kind::Calls => Self::Calls,
            _ => Self::Sparse,
        }
    }

    fn of_each(rows: &Rows, columns: &Columns) -> Vec<Self> {
        let (mut parts, mut sparse) = (Vec::with_capacity(columns.len()), Vec::new());
        for (run, kind) in rows.runs(&columns.index) {
            let bytes = rows.has_many_bytes(columns.index[run.start]);
            parts.resize(run.end, if bytes { Self::Bytes } else { Self::of(kind) });
            if kind == Kind::Sparse {
                sparse.extend(run.filter(|&j| InPlace::can_centre(columns, j)));
            }
        }
        if InPlace::suits(rows, sparse.iter().map(|&j| columns.index[j])) {
            sparse.into_iter().for_each(|j| parts[j] = Self::InPlace);
        }
        parts
    }
}

/// The design of `columns` on `rows`. `one_tile` keeps all rows together. Only scans need `lengths`.
pub fn new<'a>(
    rows: &'a Rows<'a>,
    columns: Arc<Columns>,
    lengths: Lengths<'a>,
    one_tile: bool,
) -> Box<dyn Design + 'a> {
    let homes = Part::of_each(rows, &columns);
    let mut parts =
        vec![Part::Dense, Part::Bytes, Part::Codes, Part::Sparse, Part::InPlace, Part::Calls];
    let present = homes.iter().fold(0, |bits, &part| bits | 1 << part as u8);
    let has = |part: &Part| present & 1 << *part as u8 != 0;
    parts.retain(has);
    let (n, whole) = (padded(rows.len()), one_tile || has(&Part::Sparse) || has(&Part::InPlace));
    let tall = SHORT_TILE_COLUMNS.contains(&columns.len()) && n > 8 * TILE_ROWS;
    let height = match () {
        () if has(&Part::Calls) => CALL_TILE_ROWS,
        () if tall && !has(&Part::Codes) => SHORT_TILE_ROWS,
        () => TILE_ROWS,
    };
    let tiles: Vec<_> = spans(n, if whole { n } else { height }).collect();
    let make = |part: Part, columns: Arc<Columns>, lengths: Lengths<'a>| -> Box<dyn Design + 'a> {
        match part {
            Part::Dense | Part::Bytes => {
                Box::new(dense::Dense::new(rows, columns, lengths, tiles.clone()))
            }
            Part::Codes => Box::new(codes::Codes::new(rows, &columns, tiles.clone())),
            Part::Calls => Box::new(calls::Calls::new(rows, columns, lengths.roots, tiles.clone())),
            Part::Sparse => Box::new(sparse::Sparse::new(rows, &columns)),
            Part::InPlace => Box::new(InPlace::new(rows, columns)),
        }
    };
    if parts.len() < 2 {
        return make(parts.pop().unwrap_or(Part::Dense), columns, lengths);
    }
    let member = |part: Part| {
        let positions: Vec<usize> = (0..homes.len()).filter(|&j| homes[j] == part).collect();
        let norms = positions.iter().filter_map(|&j| lengths.norms.get(j).copied()).collect();
        let lengths = Lengths {
            roots: lengths.roots.clone(),
            norms,
            copies: lengths.copies.clone(),
            ..lengths
        };
        (make(part, columns.subset(&positions).into(), lengths), positions)
    };
    let exact_first = has(&Part::Dense) && has(&Part::Calls) && n > ROUNDED_BESIDE_CALLS;
    Box::new(joined::Joined::new(parts.into_iter().map(member).collect(), exact_first))
}
