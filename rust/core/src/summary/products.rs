//! Cross-products of some rows, about given origins and before centring.

use std::ops::Range;

use faer::{Mat, MatRef};

use crate::data::{Columns, Rows};
use crate::kernels::{Strided, axpy, combine, padded, vectorized, zeros};
use crate::linalg::add_squares;
use crate::parallel::{map_spans, spans};
use crate::{Control, Result};

/// The rows that are read at once.
const TILE_ROWS: usize = 256;

pub struct Products {
    /// The lower triangle of Σ w x xᵀ.
    pub scatter: Mat<f64>,
    /// Σ w x, then Σ w y x for each target, each padded.
    pub products: Vec<f64>,
}

pub struct Reader<'a> {
    pub rows: &'a Rows<'a>,
    pub origin: &'a [f64],
    /// The columns that get a marker of their missing values. Sparse data has none.
    pub gaps: &'a [usize],
    /// √w, then √w (y - mean) for each target.
    pub vectors: &'a [Vec<f64>],
    /// There are no weights and no gaps.
    pub plain: bool,
}

impl Reader<'_> {
    pub fn read(&self, control: &Control) -> Result<Products> {
        if self.rows.is_sparse() {
            return self.read_sparse(control);
        }
        let (n, p) = (self.rows.len(), self.origin.len());
        let columns =
            Columns { center: self.origin.to_vec(), ..Columns::raw((0..p as u32).collect()) };
        let size = (n / 32).max(32 * p).max(4096).next_multiple_of(TILE_ROWS);
        let mut pieces =
            map_spans(n, size, n * p, |span| self.read_dense(span, &columns, control)).into_iter();
        let mut total = pieces.next().unwrap_or_else(|| Ok(self.nothing()))?;
        for piece in pieces {
            let piece = piece?;
            total.scatter += &piece.scatter;
            axpy(1.0, &piece.products, &mut total.products);
        }
        Ok(total)
    }

    fn nothing(&self) -> Products {
        let width = self.origin.len() + self.gaps.len();
        Products {
            scatter: Mat::zeros(width, width),
            products: vec![0.0; self.vectors.len() * padded(width)],
        }
    }

    /// Turns the columns into rows, and adds each row's outer product. Only a column that is more
    /// than half full has an origin other than 0, and so has to be written out.
    fn read_sparse(&self, control: &Control) -> Result<Products> {
        let (n, p, mut sums) = (self.rows.len(), self.origin.len(), self.nothing());
        let visit = |j: usize, action: &mut dyn FnMut(usize, f64)| {
            if self.origin[j] == 0.0 {
                return self.rows.entries(j as u32, action);
            }
            let mut whole = vec![-self.origin[j]; n];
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

    fn read_dense(
        &self,
        span: Range<usize>,
        columns: &Columns,
        control: &Control,
    ) -> Result<Products> {
        let (p, width) = (columns.len(), columns.len() + self.gaps.len());
        let (stride, mut sums) = (padded(width), self.nothing());
        let mut tile = zeros(TILE_ROWS.min(span.len()) * stride);
        let mut terms = Vec::with_capacity(TILE_ROWS);
        for part in spans(span.len(), TILE_ROWS).filter(|_| width > 0) {
            control.check()?;
            let part = span.start + part.start..span.start + part.end;
            let tile = &mut tile[..part.len() * stride];
            self.rows.read_tile(part.clone(), columns, 0..p, tile, stride);
            if !self.plain {
                self.mark_and_weigh(tile, &self.vectors[0][part.clone()]);
            }
            add_squares(
                &mut sums.scatter,
                MatRef::from_row_major_slice(tile, part.len(), stride).subcols(0, width),
                1.0,
            );
            for (vector, products) in
                self.vectors.iter().zip(sums.products.chunks_exact_mut(stride))
            {
                terms.clear();
                terms.extend((0..).zip(vector[part.clone()].iter().copied()));
                combine(Strided { data: tile, len: stride }, &terms, products);
            }
        }
        Ok(sums)
    }

    fn mark_and_weigh(&self, tile: &mut [f64], roots: &[f64]) {
        vectorized(
            #[inline(always)]
            || {
                for (row, &root) in tile.chunks_exact_mut(tile.len() / roots.len()).zip(roots) {
                    let (values, markers) = row.split_at_mut(self.origin.len());
                    for (marker, &j) in markers.iter_mut().zip(self.gaps) {
                        *marker = if values[j].is_nan() { root } else { 0.0 };
                    }
                    values.iter_mut().for_each(|value| {
                        *value = if value.is_nan() { 0.0 } else { *value * root }
                    });
                }
            },
        );
    }
}
