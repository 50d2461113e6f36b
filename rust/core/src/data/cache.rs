//! Columns of a wide row-major matrix, copied out once for all the training sets that use them.
//!
//! Each value of such a column lies in a cache line and a page of its own, so reading it takes far
//! longer than any pass over the copy. The values are raw, and a reader gets only its own rows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pulp::bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::matrix::{Block, Storage, with_values};
use super::{Matrix, Values};
use crate::parallel::spans;

/// With rows shorter than this, a tile of them stays in cache while its columns are read.
const WIDE: usize = 512;

/// A column in its own type, in words that suit the alignment of any.
type Words = Box<[u64]>;

pub struct ColumnCache<'a> {
    matrix: Matrix<'a>,
    columns: OnceLock<Vec<OnceLock<Words>>>,
    /// The words that it may still take: at first, half of what the values of X take.
    room: AtomicUsize,
}

impl<'a> ColumnCache<'a> {
    pub fn new(matrix: &Matrix<'a>) -> Self {
        let bytes = |block: &Block| match block.storage {
            Storage::Dense { values, row_step: WIDE.., .. } => {
                with_values!(values, values => size_of_val(values))
            }
            _ => 0,
        };
        let room = matrix.blocks.iter().map(bytes).max().unwrap_or(0) / 2 / size_of::<u64>();
        Self { matrix: matrix.clone(), columns: OnceLock::new(), room: room.into() }
    }

    /// Copies those of `columns` that it lacks, if there is room for them.
    pub fn fetch(&self, columns: impl Iterator<Item = u32>) {
        let mut index: Vec<usize> =
            columns.filter(|&j| self.get(j).is_none()).map(|j| j as usize).collect();
        index.sort_unstable();
        let block = |&j: &usize| self.matrix.block_of(j);
        for run in index.chunk_by(|a, b| std::ptr::eq(block(a), block(b))) {
            if let Storage::Dense { values, row_step: step @ WIDE.., .. } = block(&run[0]).storage {
                with_values!(values, values => self.copy(block(&run[0]), (values, step), run));
            }
        }
    }

    fn copy<T: Pod>(&self, block: &Block, (values, step): (&[T], usize), columns: &[usize]) {
        let n = self.matrix.rows();
        let words = (n * size_of::<T>()).div_ceil(size_of::<u64>());
        let take = |room: usize| room.checked_sub(words * columns.len());
        if self.room.fetch_update(Relaxed, Relaxed, take).is_err() {
            return;
        }
        let mut copies: Vec<Words> = vec![vec![0; words].into(); columns.len()];
        // A few rows at a time, so that neighbouring columns find their pages at hand.
        for part in spans(n, 32) {
            for (copy, &j) in copies.iter_mut().zip(columns) {
                let source = values[part.start * step + block.local(j)..].iter().step_by(step);
                let out: &mut [T] = &mut cast_slice_mut(copy)[part.clone()];
                out.iter_mut().zip(source).for_each(|(out, &value)| *out = value);
            }
        }
        let blank = || (0..self.matrix.columns()).map(|_| OnceLock::new()).collect();
        for (copy, &j) in copies.into_iter().zip(columns) {
            self.columns.get_or_init(blank)[j].get_or_init(|| copy);
        }
    }

    /// The copy of a column, if it has one.
    pub fn get(&self, column: u32) -> Option<Values<'_>> {
        let copy = self.columns.get()?[column as usize].get()?;
        Some(match self.matrix.block_of(column as usize).column(column as usize).0 {
            Values::F64(_) => Values::F64(cast_slice(copy)),
            Values::F32(_) => Values::F32(cast_slice(copy)),
            Values::I8(_) => Values::I8(cast_slice(copy)),
            Values::U8(_) => Values::U8(cast_slice(copy)),
        })
    }
}
