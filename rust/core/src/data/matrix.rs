//! The caller's predictors: blocks of columns side by side, each in its own storage.

use std::mem::discriminant;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use pulp::bytemuck::{Pod, cast_slice};

use super::calls::{CallRows, Calls};
use super::category::{Category, Levels};
use crate::error::{Result, require};

/// A block of bytes with this many columns, and values, is scanned where it lies.
const MANY_BYTES: [usize; 2] = [1 << 10, 1 << 23];

/// The values of a matrix. They are read in place, and arithmetic is in `f64`.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// Double precision.
    F64(&'a [f64]),
    /// Single precision.
    F32(&'a [f32]),
    /// Signed bytes.
    I8(&'a [i8]),
    /// Unsigned bytes, or booleans.
    U8(&'a [u8]),
}

/// Evaluates `$body` with `$slice` bound to the values, whatever their type.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::data::Values::F64($slice) => $body,
            $crate::data::Values::F32($slice) => $body,
            $crate::data::Values::I8($slice) => $body,
            $crate::data::Values::U8($slice) => $body,
        }
    };
}
pub(super) use with_values;

impl<'a, T: AsRef<[f64]> + ?Sized> From<&'a T> for Values<'a> {
    fn from(values: &'a T) -> Self {
        Self::F64(values.as_ref())
    }
}

impl<'a> Values<'a> {
    fn len(self) -> usize {
        with_values!(self, values => values.len())
    }

    /// The values, which have the type of `_like`.
    #[inline(always)]
    pub(super) fn typed<T: Pod>(self, _like: &[T]) -> &'a [T] {
        with_values!(self, values => cast_slice(values))
    }

    pub(super) fn part(self, span: impl RangeBounds<usize>) -> Self {
        let span = (span.start_bound().cloned(), span.end_bound().cloned());
        match self {
            Self::F64(values) => Self::F64(&values[span]),
            Self::F32(values) => Self::F32(&values[span]),
            Self::I8(values) => Self::I8(&values[span]),
            Self::U8(values) => Self::U8(&values[span]),
        }
    }
}

/// Visits each of `rows` with its value.
#[allow(clippy::useless_conversion)]
#[inline(always)]
pub(super) fn visit_entries(rows: &[u32], values: Values, mut visit: impl FnMut(u32, f64)) {
    with_values!(values, values => for (&row, &value) in rows.iter().zip(values) {
        visit(row, value.into());
    });
}

/// How a dense matrix is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

#[derive(Debug, Clone)]
pub(super) enum Storage<'a> {
    Dense {
        values: Values<'a>,
        row_step: usize,
        column_step: usize,
    },
    /// Dense columns of one type, each where it lies.
    Apart(Arc<[Values<'a>]>),
    Sparse {
        starts: &'a [usize],
        rows: &'a [u32],
        values: Values<'a>,
    },
    Codes(Arc<Levels>),
    Calls(Calls<'a>),
}

/// How a column is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dense,
    Sparse,
    /// One of this many levels of a category.
    Level(usize),
    /// Genotype calls, at 2 bits each.
    Calls,
}

impl Kind {
    /// Whether to work on all of a column's values, rather than on its stored entries. For a
    /// category of a few levels, vector instructions make up for the zeros.
    pub fn is_read_whole(self) -> bool {
        matches!(self, Self::Dense | Self::Level(..8))
    }

    /// Whether predictions read it by tiles of rows.
    pub fn is_tiled(self) -> bool {
        self.is_read_whole() || self == Self::Calls
    }
}

/// Some consecutive columns of a storage, from its column `skip` on.
#[derive(Debug, Clone)]
pub(super) struct Block<'a> {
    pub storage: Storage<'a>,
    skip: usize,
    /// Where they are in the matrix.
    pub columns: Range<usize>,
}

impl<'a> Block<'a> {
    /// The storage's number for a column of the matrix.
    #[inline(always)]
    pub fn local(&self, column: usize) -> usize {
        column - self.columns.start + self.skip
    }

    /// The values of a dense column from its first on, and the step from one row to the next.
    #[inline(always)]
    pub fn column(&self, column: usize) -> (Values<'a>, usize) {
        match &self.storage {
            &Storage::Dense { values, row_step, column_step } => {
                (values.part(self.local(column) * column_step..), row_step)
            }
            Storage::Apart(columns) => (columns[self.local(column)], 1),
            _ => unreachable!("it is dense"),
        }
    }

    /// The rows and values of a sparse column.
    #[inline(always)]
    pub fn entries(&self, column: usize) -> (&'a [u32], Values<'a>) {
        let Storage::Sparse { starts, rows, values } = self.storage else {
            unreachable!("it is sparse")
        };
        let span = starts[self.local(column)]..starts[self.local(column) + 1];
        (&rows[span.clone()], values.part(span))
    }

    /// Some rows of a block of calls.
    pub fn call_rows(&self, rows: &[u32]) -> CallRows<'a> {
        let Storage::Calls(calls) = self.storage else { unreachable!("it holds calls") };
        CallRows::new(calls, self.columns.start.wrapping_sub(self.skip), rows)
    }

    /// Whether it holds so many bytes that scans read it where it lies.
    pub fn has_many_bytes(&self, rows: usize) -> bool {
        matches!(self.storage, Storage::Dense { values: Values::I8(_) | Values::U8(_), .. })
            && self.columns.len() >= MANY_BYTES[0]
            && rows * self.columns.len() >= MANY_BYTES[1]
    }

    pub fn kind(&self) -> Kind {
        match self.storage {
            Storage::Dense { .. } | Storage::Apart(_) => Kind::Dense,
            Storage::Sparse { .. } => Kind::Sparse,
            Storage::Codes(_) => Kind::Level(self.columns.len()),
            Storage::Calls(_) => Kind::Calls,
        }
    }
}

/// A borrowed matrix of predictors. NaN marks a missing value.
#[derive(Debug, Clone)]
pub struct Matrix<'a> {
    pub(super) blocks: Arc<[Block<'a>]>,
    rows: usize,
    sparse: bool,
}

impl<'a> Matrix<'a> {
    /// A dense matrix.
    ///
    /// # Errors
    /// If `values` does not hold `rows × columns` values.
    pub fn dense(values: Values<'a>, rows: usize, columns: usize, order: Order) -> Result<Self> {
        require(
            Some(values.len()) == rows.checked_mul(columns),
            "X must hold rows × columns values",
        )?;
        let (row_step, column_step) =
            if order == Order::RowMajor { (columns, 1) } else { (1, rows) };
        Self::single(Storage::Dense { values, row_step, column_step }, rows, columns)
    }

    /// A dense matrix whose columns lie apart, as those of a data frame do.
    ///
    /// # Errors
    /// If there are none, or they differ in length or type.
    pub fn from_columns(columns: &[Values<'a>]) -> Result<Self> {
        let form = |column: &Values<'a>| (column.len(), discriminant(column));
        let alike = columns.windows(2).all(|pair| form(&pair[0]) == form(&pair[1]));
        require(alike && !columns.is_empty(), "X must have columns, of one length and type")?;
        Self::single(Storage::Apart(columns.into()), columns[0].len(), columns.len())
    }

    /// A matrix in compressed sparse column form: column `j` has its entries at
    /// `starts[j]..starts[j + 1]`, with their rows ascending in `indices`.
    ///
    /// # Errors
    /// If the three arrays do not describe such a matrix.
    pub fn sparse(
        rows: usize,
        starts: &'a [usize],
        indices: &'a [u32],
        values: impl Into<Values<'a>>,
    ) -> Result<Self> {
        let values = values.into();
        let consistent = starts.is_sorted()
            && starts.last() == Some(&values.len())
            && indices.len() == values.len()
            && starts.windows(2).map(|ends| &indices[ends[0]..ends[1]]).all(|column| {
                let ascends = column
                    .iter()
                    .zip(column.iter().skip(1))
                    .fold(true, |all, (a, b)| all & (a < b));
                ascends && column.last().is_none_or(|&last| (last as usize) < rows)
            });
        require(consistent, "the index arrays of sparse X are inconsistent")?;
        Self::single(Storage::Sparse { starts, rows: indices, values }, rows, starts.len() - 1)
    }

    /// A 0/1 column for each of `levels`, which must include every level of the training rows.
    ///
    /// A penalised level with under 5% of the rows is scaled like one with 5%. A held-out row of
    /// another level gets the training rows' average effect.
    ///
    /// # Errors
    /// If a level is listed twice.
    pub fn levels(category: Arc<Category>, levels: Vec<u32>) -> Result<Self> {
        let (rows, columns) = (category.codes.len(), levels.len());
        Self::single(Storage::Codes(Arc::new(Levels::new(category, levels)?)), rows, columns)
    }

    /// Genotype calls, which stay packed.
    ///
    /// # Errors
    /// If a sample or a variant is out of range.
    pub fn calls(calls: Calls<'a>) -> Result<Self> {
        calls.validate()?;
        Self::single(Storage::Calls(calls), calls.samples.len(), calls.variants.len())
    }

    /// The columns `span` of each of `parts`, side by side.
    ///
    /// # Errors
    /// If their rows differ in number, or a span is out of range or divides a category.
    pub fn beside(parts: &[(&Self, Range<usize>)]) -> Result<Self> {
        let (rows, mut blocks, mut width) =
            (parts.first().map_or(0, |part| part.0.rows), vec![], 0);
        for (part, span) in parts {
            require(part.rows == rows, "blocks must have the same number of rows")?;
            require(span.end <= part.columns(), "a span of columns is out of range")?;
            for block in part.blocks.iter() {
                let kept = block.columns.start.max(span.start)..block.columns.end.min(span.end);
                if !kept.is_empty() {
                    let whole = kept == block.columns || !matches!(block.kind(), Kind::Level(_));
                    require(whole, "a span of columns divides a category")?;
                    let (skip, columns) = (block.local(kept.start), width..width + kept.len());
                    width = columns.end;
                    blocks.push(Block { storage: block.storage.clone(), skip, columns });
                }
            }
        }
        Self::new(blocks, rows)
    }

    fn single(storage: Storage<'a>, rows: usize, columns: usize) -> Result<Self> {
        Self::new(vec![Block { storage, skip: 0, columns: 0..columns }], rows)
    }

    fn new(blocks: Vec<Block<'a>>, rows: usize) -> Result<Self> {
        let columns = blocks.last().map_or(0, |block| block.columns.end);
        require(rows.max(columns) < 1 << 31, "X must have fewer than 2^31 rows and columns")?;
        let variables = |block: &Block| match block.kind() {
            Kind::Level(_) => 1,
            _ => block.columns.len(),
        };
        let many_levels = columns > 512.max(8 * blocks.iter().map(variables).sum::<usize>());
        let sparse_blocks = blocks.iter().filter(|block| block.kind() == Kind::Sparse);
        let sparse = many_levels || 2 * sparse_blocks.map(variables).sum::<usize>() > columns;
        Ok(Self { blocks: blocks.into(), rows, sparse })
    }

    /// The number of rows.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[must_use]
    pub fn columns(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.columns.end)
    }

    #[inline(always)]
    pub(super) fn block_of(&self, column: usize) -> &Block<'a> {
        match &*self.blocks {
            [only] => only,
            blocks => &blocks[blocks.partition_point(|block| block.columns.end <= column)],
        }
    }

    pub(crate) fn kind(&self, column: usize) -> Kind {
        self.block_of(column).kind()
    }

    /// The columns of each block, and how they are stored.
    pub(crate) fn layout(&self) -> impl Iterator<Item = (Range<usize>, Kind)> + Clone {
        self.blocks.iter().map(|block| (block.columns.clone(), block.kind()))
    }

    /// Whether it is better read by column than by tiles of rows: most columns are sparse, or
    /// levels of large categories.
    pub(crate) fn is_sparse(&self) -> bool {
        self.sparse
    }

    /// The columns that are scanned on a rounded copy.
    pub(crate) fn rounded(&self) -> impl Iterator<Item = Range<usize>> {
        let copied =
            |block: &&Block| block.kind().is_read_whole() && !block.has_many_bytes(self.rows);
        self.blocks.iter().filter(copied).map(|block| block.columns.clone())
    }

    /// The number of columns that hold packed calls.
    pub(crate) fn packed(&self) -> usize {
        self.layout().filter(|block| block.1 == Kind::Calls).map(|block| block.0.len()).sum()
    }

    /// The number of columns that are read whole, and of entries in the sparse or coded ones. It counts every
    /// row, so it is for estimates only.
    pub(crate) fn sizes(&self) -> (usize, usize) {
        let (mut whole, mut entries) = (0, 0);
        for block in self.blocks.iter() {
            let width = block.columns.len();
            match block.storage {
                _ if block.kind().is_read_whole() => whole += width,
                Storage::Sparse { starts, .. } => {
                    entries += starts[block.skip + width] - starts[block.skip];
                }
                Storage::Calls(_) => {}
                _ => entries += self.rows,
            }
        }
        (whole, entries)
    }

    /// Whether rows that are near each other share cache lines.
    pub(crate) fn is_column_major(&self) -> bool {
        let by_column = |block: &Block| {
            matches!(block.storage, Storage::Dense { row_step: 1, .. } | Storage::Apart(_))
        };
        !self.sparse && self.blocks.iter().any(by_column)
    }

    /// The number of values held in memory. Unless it [is sparse](Self::is_sparse), that of a sparse
    /// block is taken at its most, so that the number depends on the shape alone.
    pub(crate) fn stored(&self) -> usize {
        let stored = |block: &Block| match block.storage {
            Storage::Sparse { starts, .. } if self.sparse => {
                starts[block.local(block.columns.end)] - starts[block.skip]
            }
            Storage::Codes(_) => self.rows,
            // 32 calls take the room of one value.
            Storage::Calls(_) => self.rows * block.columns.len() / 32,
            _ => self.rows * block.columns.len(),
        };
        self.blocks.iter().map(stored).sum()
    }
}
