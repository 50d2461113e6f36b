//! One pass over all of X, for error messages and diagnostics. No fit reads its results.

use std::ops::Range;

use super::matrix::{Block, Matrix, Storage, with_values};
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

impl Audit {
    fn blank(rows: usize, columns: usize) -> Self {
        Self { missing: vec![0; columns], infinite: vec![0; columns], hashes: vec![0; rows] }
    }

    #[inline(always)]
    fn count(&mut self, value: f64, column: usize) {
        self.missing[column] += u32::from(value.is_nan());
        self.infinite[column] += u32::from(value.is_infinite());
    }

    fn of_dense<T: Copy + Into<f64>>(
        values: &[T],
        (row_step, column_step): (usize, usize),
        rows: Range<usize>,
        span: &Range<usize>,
    ) -> Self {
        let (first, columns) = (span.start, span.len());
        let mut audit = Self::blank(rows.len(), columns);
        vectorized(
            #[inline(always)]
            || {
                let mut finite = true;
                if column_step == 1 {
                    for (hash, i) in audit.hashes.iter_mut().zip(rows.clone()) {
                        for (j, &value) in values[i * row_step..][..columns].iter().enumerate() {
                            *hash = hash.wrapping_add(hash_term(value.into(), first + j));
                            finite &= value.into().is_finite();
                        }
                    }
                } else {
                    for j in 0..columns {
                        let column = &values[j * column_step..][rows.clone()];
                        for (hash, &value) in audit.hashes.iter_mut().zip(column) {
                            *hash = hash.wrapping_add(hash_term(value.into(), first + j));
                            finite &= value.into().is_finite();
                        }
                    }
                }
                if !finite {
                    for i in rows.clone() {
                        for j in 0..columns {
                            audit.count(values[i * row_step + j * column_step].into(), j);
                        }
                    }
                }
            },
        );
        audit
    }
}

impl Audit {
    fn add_calls(&mut self, block: &Block) {
        let (n, span) = (self.hashes.len(), &block.columns);
        let rows = block.call_rows(&(0..n as u32).collect::<Vec<_>>());
        let parts =
            map_spans(span.len(), span.len().div_ceil(16).max(64), n * span.len() / 8, |part| {
                let (mut codes, mut hashes) = (vec![0; rows.height()], vec![0; padded(n)]);
                let of_column = |j: usize| {
                    rows.pick(j as u32, &mut codes);
                    let values = rows.values(j as u32).map(|value| hash_term(value, j));
                    add_coded_integers(Coded { codes: &codes, values }, &mut hashes);
                    rows.count(&codes)[1]
                };
                let missing: Vec<u32> = part.map(|at| span.start + at).map(of_column).collect();
                (missing, hashes)
            });
        let missing = parts.iter().flat_map(|part| &part.0);
        self.missing[span.clone()].iter_mut().zip(missing).for_each(|(out, &count)| *out = count);
        for (_, hashes) in parts {
            self.hashes
                .iter_mut()
                .zip(hashes)
                .for_each(|(hash, more)| *hash = hash.wrapping_add(more));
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
            Storage::Sparse { starts, rows, values } => {
                for j in span.clone() {
                    let entries = starts[block.local(j)]..starts[block.local(j) + 1];
                    entries.for_each(|k| note(rows[k], values[k], j));
                }
            }
            Storage::Calls(_) => self.add_calls(block),
            Storage::Codes(levels) => {
                for j in span.clone() {
                    levels.rows_in(block.local(j)).iter().for_each(|&row| note(row, 1.0, j));
                }
            }
            &Storage::Dense { values, row_step, column_step } => {
                let (steps, skipped) =
                    ((row_step, column_step), block.local(span.start) * column_step);
                let parts = map_spans(
                    n,
                    (n / 16).clamp(100, 8192),
                    n * span.len(),
                    |rows| with_values!(values, values => Self::of_dense(&values[skipped..], steps, rows, span)),
                );
                let hashes = parts.iter().flat_map(|part| &part.hashes);
                self.hashes
                    .iter_mut()
                    .zip(hashes)
                    .for_each(|(hash, &more)| *hash = hash.wrapping_add(more));
                for part in parts {
                    for (at, j) in span.clone().enumerate() {
                        self.missing[j] += part.missing[at];
                        self.infinite[j] += part.infinite[at];
                    }
                }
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
