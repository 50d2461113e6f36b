use crate::Result;
use crate::error::require;

/// The values of a dense matrix. Arithmetic is in `f64` either way.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// Double precision.
    F64(&'a [f64]),
    /// Single precision.
    F32(&'a [f32]),
}

/// How a dense matrix is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Storage<'a> {
    Dense { values: Values<'a>, row_step: usize, column_step: usize },
    Sparse { starts: &'a [usize], rows: &'a [u32], values: &'a [f64] },
}

/// A borrowed matrix of predictors. NaN marks a missing value.
#[derive(Debug, Clone, Copy)]
pub struct Matrix<'a> {
    pub(super) storage: Storage<'a>,
    rows: usize,
    columns: usize,
}

impl<'a> Matrix<'a> {
    /// A dense matrix.
    ///
    /// # Errors
    /// If `values` does not hold `rows × columns` values.
    pub fn dense(values: Values<'a>, rows: usize, columns: usize, order: Order) -> Result<Self> {
        let len = match values {
            Values::F64(values) => values.len(),
            Values::F32(values) => values.len(),
        };
        require(Some(len) == rows.checked_mul(columns), "X must hold rows × columns values")?;
        let (row_step, column_step) =
            if order == Order::RowMajor { (columns, 1) } else { (1, rows) };
        Self::new(Storage::Dense { values, row_step, column_step }, rows, columns)
    }

    /// A matrix in compressed sparse column form: column `j` has its entries at
    /// `starts[j]..starts[j + 1]`, with their rows in `indices`, none of them twice.
    ///
    /// # Errors
    /// If the three arrays do not describe such a matrix.
    pub fn sparse(
        rows: usize,
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        let consistent = starts.is_sorted()
            && starts.last() == Some(&values.len())
            && indices.len() == values.len()
            && indices.iter().max().is_none_or(|&last| (last as usize) < rows);
        require(consistent, "the index arrays of sparse X are inconsistent")?;
        Self::new(Storage::Sparse { starts, rows: indices, values }, rows, starts.len() - 1)
    }

    fn new(storage: Storage<'a>, rows: usize, columns: usize) -> Result<Self> {
        require(rows.max(columns) < 1 << 31, "X must have fewer than 2^31 rows and columns")?;
        Ok(Self { storage, rows, columns })
    }

    /// The number of rows.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[must_use]
    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse { .. })
    }

    /// The number of values held in memory.
    pub(crate) fn stored(&self) -> usize {
        match self.storage {
            Storage::Dense { .. } => self.rows * self.columns,
            Storage::Sparse { values, .. } => values.len(),
        }
    }
}
