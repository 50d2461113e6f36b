//! One pass over all of X, for error messages and diagnostics. No fit reads its results.

use std::ops::Range;

use super::matrix::{Matrix, Storage, Values};
use crate::kernels::vectorized;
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
        columns: usize,
    ) -> Self {
        let mut audit = Self::blank(rows.len(), columns);
        vectorized(
            #[inline(always)]
            || {
                let mut finite = true;
                if column_step == 1 {
                    for (hash, i) in audit.hashes.iter_mut().zip(rows.clone()) {
                        for (j, &value) in values[i * row_step..][..columns].iter().enumerate() {
                            *hash = hash.wrapping_add(hash_term(value.into(), j));
                            finite &= value.into().is_finite();
                        }
                    }
                } else {
                    for j in 0..columns {
                        let column = &values[j * column_step..][rows.clone()];
                        for (hash, &value) in audit.hashes.iter_mut().zip(column) {
                            *hash = hash.wrapping_add(hash_term(value.into(), j));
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

impl Matrix<'_> {
    /// Counts the values that are not finite, and hashes the rows.
    #[must_use]
    pub fn audit(&self) -> Audit {
        let (n, p) = (self.rows(), self.columns());
        match self.storage {
            Storage::Sparse { starts, rows, values } => {
                let mut audit = Audit::blank(n, p);
                for j in 0..p {
                    for k in starts[j]..starts[j + 1] {
                        let hash = &mut audit.hashes[rows[k] as usize];
                        *hash = hash.wrapping_add(hash_term(values[k], j));
                        audit.count(values[k], j);
                    }
                }
                audit
            }
            Storage::Dense { values, row_step, column_step } => {
                let steps = (row_step, column_step);
                let parts = map_spans(n, (n / 16).clamp(100, 8192), n * p, |rows| match values {
                    Values::F64(values) => Audit::of_dense(values, steps, rows, p),
                    Values::F32(values) => Audit::of_dense(values, steps, rows, p),
                });
                let mut audit = Audit::blank(0, p);
                for part in parts {
                    audit.hashes.extend(part.hashes);
                    for j in 0..p {
                        audit.missing[j] += part.missing[j];
                        audit.infinite[j] += part.infinite[j];
                    }
                }
                audit
            }
        }
    }
}
