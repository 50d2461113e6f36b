//! Cross-products of some rows, about given origins and before centring.

use std::ops::Range;

use faer::{Mat, MatRef};

use crate::data::{Columns, Rows};
use crate::kernels::{POINTS, Strided, axpy, combine, combine_many, padded, vectorized, zeros};
use crate::linalg::add_squares;
use crate::parallel::{map_spans, spans};
use crate::{Control, Result};

/// The rows that are read at once.
const TILE_ROWS: usize = 256;

pub struct Products {
    /// The lower triangle of Σ w x xᵀ.
    pub scatter: Mat<f64>,
    /// Σ w x, then Σ w y x for each response, each padded.
    pub products: Vec<f64>,
}

pub struct Reader<'a> {
    pub rows: &'a Rows<'a>,
    /// Every column, centred on its origin.
    pub columns: Columns,
    /// The columns that get a marker of their missing values. Sparse data has none.
    pub gaps: Vec<usize>,
    /// √w, then √w (y - mean) for each response.
    pub vectors: Vec<Vec<f64>>,
    /// There are no weights and no gaps.
    pub plain: bool,
}

/// The products of each reader. They take turns, a tile at a time: in column-major data the rows
/// of shuffled cells share cache lines, and so each line comes from memory once.
pub fn read_together(readers: &[Reader], control: &Control) -> Result<Vec<Products>> {
    if readers.iter().any(|reader| reader.rows.is_sparse()) {
        return readers.iter().map(|reader| reader.read_sparse(control)).collect();
    }
    let pieces = readers.iter().map(|reader| reader.rows.len().div_ceil(reader.piece_rows()));
    let elements = readers.iter().map(|reader| reader.rows.len() * reader.columns.len()).sum();
    let mut pieces = map_spans(pieces.fold(1, usize::max), 1, elements, |piece| {
        read_piece(readers, piece.start, control)
    });
    let mut totals = pieces.remove(0)?;
    for piece in pieces {
        for (total, part) in totals.iter_mut().zip(piece?) {
            total.scatter += &part.scatter;
            axpy(1.0, &part.products, &mut total.products);
        }
    }
    Ok(totals)
}

fn read_piece(readers: &[Reader], piece: usize, control: &Control) -> Result<Vec<Products>> {
    let mut sums: Vec<_> = readers.iter().map(Reader::nothing).collect();
    let mut tiles: Vec<_> = readers.iter().map(|reader| reader.tiles(piece)).collect();
    let size = |reader: &Reader| TILE_ROWS.min(reader.rows.len()) * padded(reader.width());
    let mut tile = zeros(readers.iter().map(size).max().unwrap_or(0));
    let mut busy = !tile.is_empty();
    while std::mem::take(&mut busy) {
        for ((reader, sums), tiles) in readers.iter().zip(&mut sums).zip(&mut tiles) {
            if let Some(rows) = tiles.next() {
                control.check()?;
                reader.add_tile(rows, &mut tile, sums);
                busy = true;
            }
        }
    }
    Ok(sums)
}

impl Reader<'_> {
    fn width(&self) -> usize {
        self.columns.len() + self.gaps.len()
    }

    /// The rows that are summed on one thread.
    fn piece_rows(&self) -> usize {
        (self.rows.len() / 32).max(32 * self.columns.len()).max(4096).next_multiple_of(TILE_ROWS)
    }

    fn tiles(&self, piece: usize) -> impl Iterator<Item = Range<usize>> {
        let count = self.piece_rows() / TILE_ROWS;
        spans(self.rows.len(), TILE_ROWS).skip(piece * count).take(count)
    }

    fn nothing(&self) -> Products {
        Products {
            scatter: Mat::zeros(self.width(), self.width()),
            products: vec![0.0; self.vectors.len() * padded(self.width())],
        }
    }

    /// Turns the columns into rows, and adds each row's outer product. Only a column that is more
    /// than half full has an origin other than 0, and so has to be written out.
    fn read_sparse(&self, control: &Control) -> Result<Products> {
        let (n, p, mut sums) = (self.rows.len(), self.columns.len(), self.nothing());
        let visit = |j: usize, action: &mut dyn FnMut(usize, f64)| {
            if self.columns.center[j] == 0.0 {
                return self.rows.entries(j as u32, action);
            }
            let mut whole = vec![-self.columns.center[j]; n];
            self.rows.entries(j as u32, |i, value| whole[i] += value);
            whole.into_iter().enumerate().for_each(|(i, value)| action(i, value));
        };
        let mut ends = vec![0; n + 1];
        (0..p).for_each(|j| visit(j, &mut |i, _| ends[i + 1] += 1));
        (0..n).for_each(|i| ends[i + 1] += ends[i]);
        let mut entries = vec![(0, 0.0); ends[n]];
        for j in 0..p {
            visit(j, &mut |i, value| {
                entries[ends[i]] = (j, value * self.vectors[0][i]);
                ends[i] += 1;
            });
        }
        for i in 0..n {
            control.check()?;
            let row = &entries[if i == 0 { 0 } else { ends[i - 1] }..ends[i]];
            for (at, &(j, value)) in row.iter().enumerate() {
                let column = sums.scatter.col_as_slice_mut(j);
                row[at..].iter().for_each(|&(k, other)| column[k] += value * other);
            }
            for (vector, products) in
                self.vectors.iter().zip(sums.products.chunks_exact_mut(padded(p)))
            {
                row.iter().for_each(|&(j, value)| products[j] += value * vector[i]);
            }
        }
        Ok(sums)
    }

    fn add_tile(&self, rows: Range<usize>, tile: &mut [f64], sums: &mut Products) {
        let stride = padded(self.width());
        let tile = &mut tile[..rows.len() * stride];
        self.rows.read_tile(rows.clone(), &self.columns, 0..self.columns.len(), tile, stride);
        if !self.plain {
            self.mark_and_weigh(tile, &self.vectors[0][rows.clone()]);
        }
        let values = MatRef::from_row_major_slice(tile, rows.len(), stride);
        add_squares(&mut sums.scatter, values.subcols(0, self.width()), 1.0);
        // Both kernels add the rows in order, so a target has the same bits in a group or alone.
        let (tile, (groups, rest)) =
            (Strided { data: tile, len: stride }, self.vectors.as_chunks::<POINTS>());
        let (grouped, alone) = sums.products.split_at_mut(groups.len() * POINTS * stride);
        for (group, products) in groups.iter().zip(grouped.chunks_exact_mut(POINTS * stride)) {
            let factors = rows.clone().map(|i| group.each_ref().map(|vector| vector[i]));
            combine_many(tile, &(0..).zip(factors).collect::<Vec<_>>(), products);
        }
        for (vector, products) in rest.iter().zip(alone.chunks_exact_mut(stride)) {
            let terms: Vec<_> = (0..).zip(vector[rows.clone()].iter().copied()).collect();
            combine(tile, &terms, products);
        }
    }

    fn mark_and_weigh(&self, tile: &mut [f64], roots: &[f64]) {
        vectorized!({
            for (row, &root) in tile.chunks_exact_mut(tile.len() / roots.len()).zip(roots) {
                let (values, markers) = row.split_at_mut(self.columns.len());
                for (marker, &j) in markers.iter_mut().zip(&self.gaps) {
                    *marker = if values[j].is_nan() { root } else { 0.0 };
                }
                values
                    .iter_mut()
                    .for_each(|value| *value = if value.is_nan() { 0.0 } else { *value * root });
            }
        });
    }
}
