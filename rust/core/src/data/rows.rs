//! Some rows of a matrix. Code that learns is handed [`Rows`] and cannot reach the others.

use std::ops::Range;

use super::matrix::{Matrix, Storage, Values};
use crate::kernels::{prefetch, vectorized};
use crate::parallel::spans;

/// Chosen columns in ascending order, each read as `(x - center) × factor`, with `fill` for NaN.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Columns {
    pub index: Vec<u32>,
    pub center: Vec<f64>,
    pub factor: Vec<f64>,
    pub fill: Vec<f64>,
}

impl Columns {
    /// The columns as they are stored, NaNs included.
    pub fn raw(index: Vec<u32>) -> Self {
        let p = index.len();
        Self { index, center: vec![0.0; p], factor: vec![1.0; p], fill: vec![f64::NAN; p] }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn subset(&self, positions: &[usize]) -> Self {
        let pick = |values: &[f64]| positions.iter().map(|&j| values[j]).collect();
        Self {
            index: positions.iter().map(|&j| self.index[j]).collect(),
            center: pick(&self.center),
            factor: pick(&self.factor),
            fill: pick(&self.fill),
        }
    }

    #[inline(always)]
    pub fn read(&self, position: usize, value: f64) -> f64 {
        transform(value, self.center[position], self.factor[position], self.fill[position])
    }
}

#[inline(always)]
fn transform(value: f64, center: f64, factor: f64, fill: f64) -> f64 {
    (if value.is_nan() { fill } else { value } - center) * factor
}

const ABSENT: u32 = u32::MAX;

/// Some rows of a matrix, renumbered from 0 in the order given.
pub struct Rows<'a> {
    matrix: Matrix<'a>,
    list: Vec<u32>,
    /// For sparse storage, the new number of each row of the matrix.
    position: Vec<u32>,
}

impl<'a> Rows<'a> {
    pub fn new(matrix: Matrix<'a>, list: Vec<u32>) -> Self {
        let mut position = Vec::new();
        if matrix.is_sparse() {
            position.resize(matrix.rows(), ABSENT);
            for (i, &row) in list.iter().enumerate() {
                position[row as usize] = i as u32;
            }
        }
        Self { matrix, list, position }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn width(&self) -> usize {
        self.matrix.columns()
    }

    pub fn list(&self) -> &[u32] {
        &self.list
    }

    pub fn is_sparse(&self) -> bool {
        self.matrix.is_sparse()
    }

    /// The number of values stored for `columns` in these rows.
    pub fn stored(&self, columns: &Columns) -> usize {
        if !self.is_sparse() {
            return self.len() * columns.len();
        }
        let mut count = 0;
        columns.index.iter().for_each(|&column| self.entries(column, |_, _| count += 1));
        count
    }

    /// Whether more than half of these rows have a value stored in the sparse `column`.
    pub fn is_mostly_full(&self, column: u32) -> bool {
        let j = column as usize;
        if let Storage::Sparse { starts, .. } = self.matrix.storage
            && 2 * (starts[j + 1] - starts[j]) <= self.len()
        {
            return false;
        }
        let mut count = 0;
        self.entries(column, |_, _| count += 1);
        2 * count > self.len()
    }

    /// Visits the stored `(row, value)` pairs of a column.
    #[inline(always)]
    pub fn entries(&self, column: u32, mut visit: impl FnMut(usize, f64)) {
        let j = column as usize;
        match self.matrix.storage {
            Storage::Sparse { starts, rows, values } => {
                let span = starts[j]..starts[j + 1];
                for (&row, &value) in rows[span.clone()].iter().zip(&values[span]) {
                    let i = self.position[row as usize];
                    if i != ABSENT {
                        visit(i as usize, value);
                    }
                }
            }
            Storage::Dense { .. } => (0..self.len()).for_each(|i| visit(i, self.get(i, column))),
        }
    }

    /// One value of a dense matrix.
    #[inline(always)]
    pub fn get(&self, i: usize, column: u32) -> f64 {
        let Storage::Dense { values, row_step, column_step } = self.matrix.storage else {
            unreachable!("sparse matrices are read by column")
        };
        let at = self.list[i] as usize * row_step + column as usize * column_step;
        match values {
            Values::F64(values) => values[at],
            Values::F32(values) => values[at].into(),
        }
    }

    /// Writes `rows` of `columns[span]` to `out`, row after row, `stride` apart.
    pub fn read_tile(
        &self,
        rows: Range<usize>,
        columns: &Columns,
        span: Range<usize>,
        out: &mut [f64],
        stride: usize,
    ) {
        match self.matrix.storage {
            _ if span.is_empty() => {}
            Storage::Dense { values, row_step, column_step } => {
                let (list, steps) =
                    ((&self.list[rows.start..], rows.len()), (row_step, column_step));
                match values {
                    Values::F64(values) => {
                        dense_tile(values, steps, list, columns, span, out, stride);
                    }
                    Values::F32(values) => {
                        dense_tile(values, steps, list, columns, span, out, stride);
                    }
                }
            }
            Storage::Sparse { .. } => {
                for (at, j) in span.enumerate() {
                    let zero = columns.read(j, 0.0);
                    (0..rows.len()).for_each(|i| out[i * stride + at] = zero);
                    self.entries(columns.index[j], |i, value| {
                        if rows.contains(&i) {
                            out[(i - rows.start) * stride + at] = columns.read(j, value);
                        }
                    });
                }
            }
        }
    }

    /// Writes `rows` of the dense column `columns[position]` to `out`.
    pub fn read_column(
        &self,
        rows: Range<usize>,
        columns: &Columns,
        position: usize,
        out: &mut [f64],
    ) {
        let column = columns.index[position];
        let (center, factor) = (columns.center[position], columns.factor[position]);
        let fill = columns.fill[position];
        for (out, i) in out.iter_mut().zip(rows) {
            *out = transform(self.get(i, column), center, factor, fill);
        }
    }
}

/// Reads the first `count` rows of `list`, and starts to fetch those that follow.
fn dense_tile<T: Copy + Into<f64>>(
    values: &[T],
    (row_step, column_step): (usize, usize),
    (list, count): (&[u32], usize),
    columns: &Columns,
    span: Range<usize>,
    out: &mut [f64],
    stride: usize,
) {
    // Column-major data is read a few columns at a time, which the prefetcher can follow.
    let group = if column_step == 1 { span.len() } else { 8 };
    vectorized(
        #[inline(always)]
        || {
            for part in spans(span.len(), group) {
                let (at, width) = (span.start + part.start, part.len());
                let (index, center) =
                    (&columns.index[at..][..width], &columns.center[at..][..width]);
                let (factor, fill) = (&columns.factor[at..][..width], &columns.fill[at..][..width]);
                let adjacent =
                    column_step == 1 && (index[width - 1] - index[0]) as usize == width - 1;
                let (first, end) = (index[0] as usize, index[width - 1] as usize);
                let compact = column_step == 1 && end - first < 8 * width;
                let ahead = (512 / width).clamp(1, 16);
                for (i, &row) in list[..count].iter().enumerate() {
                    if let Some(&next) = list.get(i + ahead).filter(|_| compact) {
                        prefetch(&values[next as usize * row_step..][first..=end]);
                    }
                    let row = &values[row as usize * row_step..];
                    let out = &mut out[i * stride + part.start..][..width];
                    if adjacent {
                        let row = &row[index[0] as usize..][..width];
                        for j in 0..width {
                            out[j] = transform(row[j].into(), center[j], factor[j], fill[j]);
                        }
                    } else {
                        for j in 0..width {
                            let value = row[index[j] as usize * column_step].into();
                            out[j] = transform(value, center[j], factor[j], fill[j]);
                        }
                    }
                }
            }
        },
    );
}
