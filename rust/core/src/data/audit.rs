//! One pass over all of X, for error messages and diagnostics. No fit reads its results.

use std::ops::Range;

use super::calls::CallRows;
use super::matrix::{Block, Matrix, Storage, visit_entries, with_values};
use crate::kernels::calls::{Coded, add_coded_integers};
use crate::kernels::{padded, vectorized};
use crate::parallel::map_spans;

/// What one pass over a matrix found.
#[derive(Debug, Clone)]
pub struct Audit {
    /// The number of NaNs in each column.
    pub missing: Vec<u32>,
    /// The number of infinities in each column.
    pub infinite: Vec<u32>,
    /// A hash of each row. Equal rows have equal hashes, however they are stored.
    pub hashes: Vec<u64>,
}

/// An entry's term in its row's hash, which is a wrapping sum. Zeros add nothing.
#[inline(always)]
fn hash_term(value: f64, column: usize) -> u64 {
    let key = (column as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let bits = (value + 0.0).to_bits();
    let mixed = (bits ^ (bits >> 32)).wrapping_mul(key);
    mixed ^ (mixed >> 29)
}

/// Adds the terms of `columns`, from number `first` on, and returns whether all are finite.
#[inline(always)]
fn hash_columns<T: Copy + Into<f64>, const N: usize>(
    columns: [&[T]; N],
    first: usize,
    hashes: &mut [u64],
) -> bool {
    let (n, mut finite) = (hashes.len(), true);
    let columns = columns.map(|column| &column[..n]);
    for i in 0..n {
        for k in 0..N {
            let value = columns[k][..n][i].into();
            hashes[i] = hashes[i].wrapping_add(hash_term(value, first + k));
            finite &= value.is_finite();
        }
    }
    finite
}

impl Audit {
    fn blank(rows: usize, columns: usize) -> Self {
        Self { missing: vec![0; columns], infinite: vec![0; columns], hashes: vec![0; rows] }
    }

    #[inline(always)]
    fn count(&mut self, value: f64, column: usize) {
        self.missing[column] += u32::from(value.is_nan());
        self.infinite[column] += u32::from(value.is_infinite());
    }

    /// `values` starts at the first column of `span`.
    fn of_rows<T: Copy + Into<f64>>(
        (values, step): (&[T], usize),
        rows: Range<usize>,
        span: &Range<usize>,
    ) -> Self {
        let (first, columns) = (span.start, span.len());
        let mut audit = Self::blank(rows.len(), columns);
        vectorized!({
            let mut finite = true;
            for (hash, i) in audit.hashes.iter_mut().zip(rows.clone()) {
                for (j, &value) in values[i * step..][..columns].iter().enumerate() {
                    *hash = hash.wrapping_add(hash_term(value.into(), first + j));
                    finite &= value.into().is_finite();
                }
            }
            for i in rows.clone().filter(|_| !finite) {
                let counts = audit.missing.iter_mut().zip(&mut audit.infinite);
                for ((missing, infinite), &value) in counts.zip(&values[i * step..]) {
                    *missing += u32::from(value.into().is_nan());
                    *infinite += u32::from(value.into().is_infinite());
                }
            }
        });
        audit
    }

    fn of_columns<'a, T: Copy + Into<f64> + 'a>(
        column: impl Fn(usize) -> &'a [T],
        span: &Range<usize>,
    ) -> Self {
        let mut audit = Self::blank(column(span.start).len(), span.len());
        vectorized!({
            // Four columns at once keep more reads in flight, which saves a third of the time.
            let (whole, mut finite) = (span.end - span.len() % 4, true);
            for j in (span.start..whole).step_by(4) {
                finite &= hash_columns([j, j + 1, j + 2, j + 3].map(&column), j, &mut audit.hashes);
            }
            for j in whole..span.end {
                finite &= hash_columns([column(j)], j, &mut audit.hashes);
            }
            for (at, j) in span.clone().enumerate().filter(|_| !finite) {
                let count =
                    |is: fn(f64) -> bool| column(j).iter().filter(|&&v| is(v.into())).count();
                audit.missing[at] = count(f64::is_nan) as u32;
                audit.infinite[at] = count(f64::is_infinite) as u32;
            }
        });
        audit
    }

    fn of_dense(block: &Block, rows: Range<usize>) -> Self {
        let (span, (values, step)) = (&block.columns, block.column(block.columns.start));
        with_values!(values, values => match block.storage {
            Storage::Dense { column_step: 1, .. } => Self::of_rows((values, step), rows, span),
            _ => Self::of_columns(|j| &block.column(j).0.typed(values)[rows.clone()], span),
        })
    }

    fn of_calls(rows: &CallRows, n: usize, span: Range<usize>) -> Self {
        let (mut audit, mut codes) = (Self::blank(padded(n), span.len()), vec![0; rows.height()]);
        for (at, j) in span.enumerate() {
            rows.pick(j as u32, &mut codes);
            let values = rows.values(j as u32).map(|value| hash_term(value, j));
            add_coded_integers(Coded { codes: &codes, values }, &mut audit.hashes);
            audit.missing[at] = rows.count(&codes)[1];
        }
        audit
    }

    /// Adds the audit of a `part` that begins at `row` and `column`.
    fn merge(&mut self, part: &Self, row: usize, column: usize) {
        for (hash, &more) in self.hashes[row..].iter_mut().zip(&part.hashes) {
            *hash = hash.wrapping_add(more);
        }
        for j in 0..part.missing.len() {
            self.missing[column + j] += part.missing[j];
            self.infinite[column + j] += part.infinite[j];
        }
    }

    fn add(&mut self, block: &Block) {
        let (n, span) = (self.hashes.len(), &block.columns);
        let mut note = |row: u32, value: f64, column: usize| {
            let hash = &mut self.hashes[row as usize];
            *hash = hash.wrapping_add(hash_term(value, column));
            self.count(value, column);
        };
        match &block.storage {
            Storage::Sparse { .. } => {
                for j in span.clone() {
                    let (rows, values) = block.entries(j);
                    visit_entries(rows, values, |row, value| note(row, value, j));
                }
            }
            Storage::Calls(_) => {
                let rows = block.call_rows(&(0..n as u32).collect::<Vec<_>>());
                let (size, elements) = (span.len().div_ceil(16).max(64), n * span.len() / 8);
                let parts = map_spans(span.len(), size, elements, |part| {
                    let part = span.start + part.start..span.start + part.end;
                    (part.start, Self::of_calls(&rows, n, part))
                });
                parts.iter().for_each(|(column, part)| self.merge(part, 0, *column));
            }
            Storage::Codes(levels) => {
                for j in span.clone() {
                    levels.rows_in(block.local(j)).iter().for_each(|&row| note(row, 1.0, j));
                }
            }
            Storage::Dense { .. } | Storage::Apart(_) if span.is_empty() => {}
            Storage::Dense { .. } | Storage::Apart(_) => {
                let parts = map_spans(n, (n / 16).clamp(100, 8192), n * span.len(), |rows| {
                    (rows.start, Self::of_dense(block, rows))
                });
                parts.iter().for_each(|(row, part)| self.merge(part, *row, span.start));
            }
        }
    }
}

impl Matrix<'_> {
    /// Counts the values that are not finite, and hashes the rows.
    #[must_use]
    pub fn audit(&self) -> Audit {
        let mut audit = Audit::blank(self.rows(), self.columns());
        self.blocks.iter().for_each(|block| audit.add(block));
        audit
    }
}
