//! Columns of a wide row-major matrix, copied out once for all the training sets that use them.
//!
//! Each value of such a column lies in a cache line and a page of its own, so reading it takes far
//! longer than any pass over the copy. The values are raw, and a reader gets only its own rows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::columns::transform;
use super::matrix::Storage;
use super::{Columns, Matrix, Rows};
use crate::kernels::{prefetch, vectorized};

/// With rows shorter than this, a tile of them stays in cache while its columns are read.
const WIDE: usize = 512;

pub struct ColumnCache<'a> {
    matrix: Matrix<'a>,
    columns: OnceLock<Vec<OnceLock<Box<[f64]>>>>,
    /// The bytes that it may still take: at first, half of what the values of X take.
    room: AtomicUsize,
}

impl<'a> ColumnCache<'a> {
    pub fn new(matrix: &Matrix<'a>) -> Self {
        let bytes = |block: &super::matrix::Block| match block.storage {
            Storage::Dense { values, row_step: WIDE.., .. } => {
                super::matrix::with_values!(values, values => size_of_val(values))
            }
            _ => 0,
        };
        let room = matrix.blocks.iter().map(bytes).max().unwrap_or(0) / 2;
        Self { matrix: matrix.clone(), columns: OnceLock::new(), room: room.into() }
    }

    fn slot(&self, column: u32) -> &OnceLock<Box<[f64]>> {
        let blank = || (0..self.matrix.columns()).map(|_| OnceLock::new()).collect();
        &self.columns.get_or_init(blank)[column as usize]
    }

    /// Copies those of `columns`, which ascend, that it lacks, if there is room for all of them.
    pub fn fetch(&self, columns: impl Iterator<Item = u32>) {
        let n = self.matrix.rows();
        if self.room.load(Ordering::Relaxed) < 8 * n {
            return;
        }
        let index: Vec<u32> = columns.filter(|&j| !self.has(j)).collect();
        let take = |room: usize| room.checked_sub(8 * n * index.len());
        if self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            let all = Rows::new(&self.matrix, (0..n as u32).collect());
            let mut copies = vec![vec![0.0; n]; index.len()];
            // A few rows at a time, so that neighbouring columns find their pages at hand.
            for part in crate::parallel::spans(n, 32) {
                for (copy, &j) in copies.iter_mut().zip(&index) {
                    all.values(part.clone(), j, |i, value| copy[part.start + i] = value);
                }
            }
            for (copy, j) in copies.into_iter().zip(index) {
                self.slot(j).get_or_init(|| copy.into());
            }
        }
    }

    fn get(&self, column: u32) -> Option<&[f64]> {
        self.columns.get()?[column as usize].get().map(|values| &values[..])
    }

    pub fn has(&self, column: u32) -> bool {
        self.get(column).is_some()
    }

    /// Writes the rows `list` of `columns[position]`, which it [has](Self::has), to `out`, and
    /// starts to fetch those of the `next` position.
    pub fn read(
        &self,
        list: &[u32],
        columns: &Columns,
        (position, next): (usize, Option<&usize>),
        out: &mut [f64],
    ) {
        let upcoming = || {
            let values = self.get(*columns.index.get(*next?)?)?;
            values.get(*list.first()? as usize..*list.last()? as usize)
        };
        prefetch(upcoming().unwrap_or_default());
        let values = self.get(columns.index[position]).expect("a copy is never dropped");
        let (center, factor, fill) =
            (columns.center[position], columns.factor[position], columns.fill[position]);
        out.iter_mut().zip(list).for_each(|(out, &row)| *out = values[row as usize]);
        vectorized!(out.iter_mut().for_each(|out| *out = transform(*out, center, factor, fill)));
    }
}
