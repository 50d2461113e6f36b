//! Some rows of a matrix. Code that learns is handed [`Rows`] and cannot reach the others.

use std::ops::Range;

use super::calls::CallRows;
use super::category::UNSEEN;
use super::columns::Columns;
use super::matrix::{Kind, Matrix, Storage, Values, visit_entries, with_values};
use super::tiles::{column_major_tile, one_column, row_major_tile};

const ABSENT: u32 = u32::MAX;

/// Some rows of a matrix, renumbered from 0 in the order given.
pub struct Rows<'a> {
    matrix: Matrix<'a>,
    list: Vec<u32>,
    /// If some storage is sparse or coded, the new number of each row of the matrix.
    position: Vec<u32>,
}

impl<'a> Rows<'a> {
    pub fn new(matrix: &Matrix<'a>, list: Vec<u32>) -> Self {
        let mut position = Vec::new();
        if matrix.layout().any(|(_, kind)| !matches!(kind, Kind::Dense | Kind::Calls)) {
            position.resize(matrix.rows(), ABSENT);
            (0..).zip(&list).for_each(|(i, &row)| position[row as usize] = i);
        }
        Self { matrix: matrix.clone(), list, position }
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

    /// If some storage is sparse, each row of the matrix's number here, which is huge if it has none.
    pub fn places(&self) -> &[u32] {
        &self.position
    }

    pub fn is_sparse(&self) -> bool {
        self.matrix.is_sparse()
    }

    pub fn kind(&self, column: u32) -> Kind {
        self.matrix.kind(column as usize)
    }

    /// Cuts the ascending `columns` into the runs that lie in one block each.
    pub fn runs<'s>(&'s self, columns: &'s [u32]) -> impl Iterator<Item = (Range<usize>, Kind)> {
        let place = |column: usize| columns.partition_point(|&other| (other as usize) < column);
        let runs = self
            .matrix
            .layout()
            .map(move |(span, kind)| (place(span.start)..place(span.end), kind));
        runs.filter(|run| !run.0.is_empty())
    }

    /// The number of values stored for `columns` in these rows.
    pub fn stored(&self, columns: &Columns) -> usize {
        let size = |(run, kind): (Range<usize>, Kind)| match kind {
            Kind::Dense => self.len() * run.len(),
            // A pass over calls is about four times as quick.
            Kind::Calls => self.len() * run.len() / 4,
            _ => columns.index[run].iter().map(|&j| self.count(j)).sum(),
        };
        self.runs(&columns.index).map(size).sum()
    }

    /// The number of a column's [entries](Self::entries).
    pub fn count(&self, column: u32) -> usize {
        let mut count = 0;
        self.entries(column, |_, _| count += 1);
        count
    }

    /// Whether `column` is dense, or is sparse with a value in more than half of these rows.
    pub fn is_mostly_full(&self, column: u32) -> bool {
        match self.kind(column) {
            Kind::Sparse => {
                let fills = |count: usize| 2 * count > self.len();
                fills(self.count_in_all(column)) && fills(self.count(column))
            }
            kind => matches!(kind, Kind::Dense | Kind::Calls),
        }
    }

    /// The rows of the whole matrix.
    pub fn height(&self) -> usize {
        self.matrix.rows()
    }

    /// The entries that a sparse column has in the whole matrix: a bound on its [count](Self::count).
    pub fn count_in_all(&self, column: u32) -> usize {
        self.matrix.block_of(column as usize).entries(column as usize).0.len()
    }

    /// Visits a sparse column's rows and values in the whole matrix. The caller must see to it that
    /// other rows than these leave no mark.
    #[inline(always)]
    pub fn entries_in_all(&self, column: u32, visit: impl FnMut(u32, f64)) {
        let (rows, values) = self.matrix.block_of(column as usize).entries(column as usize);
        visit_entries(rows, values, visit);
    }

    /// Whether `column` is in a block of bytes that scans read where it lies.
    pub fn has_many_bytes(&self, column: u32) -> bool {
        self.matrix.block_of(column as usize).has_many_bytes(self.height())
    }

    /// The values of a dense block from `column` on, and the steps to the next row and column. Other
    /// rows than these must leave no mark here either.
    pub fn dense_from(&self, column: u32) -> (Values<'a>, [usize; 2]) {
        let block = self.matrix.block_of(column as usize);
        let Storage::Dense { values, row_step, column_step } = block.storage else {
            unreachable!("it is dense")
        };
        (values.part(block.local(column as usize) * column_step..), [row_step, column_step])
    }

    /// The values of a column in the whole matrix, if they lie side by side.
    pub fn in_one_piece(&self, column: u32) -> Option<Values<'a>> {
        let block = self.matrix.block_of(column as usize);
        let (values, step) =
            (block.kind() == Kind::Dense).then(|| block.column(column as usize))?;
        (step == 1).then_some(values)
    }

    /// Writes `rows` of a column, from values that lie side by side, and starts to fetch the next's.
    pub fn read_column(
        &self,
        rows: Range<usize>,
        values: (Values, Option<Values>),
        column: (&Columns, usize),
        out: &mut [f64],
    ) {
        one_column(values, &self.list[rows], column, out);
    }

    /// The rows and the values of a column's [entries](Self::entries).
    pub fn own_entries(&self, column: u32) -> (Vec<u32>, Vec<f64>) {
        if self.kind(column) != Kind::Sparse {
            let mut both = (Vec::new(), Vec::new());
            self.entries(column, |i, value| both.extend([(i as u32, value)]));
            return both;
        }
        // Without a branch, since other rows fall unpredictably.
        let (most, mut count) = (self.count_in_all(column), 0);
        let (mut places, mut kept) = (vec![0; most], vec![0.0; most]);
        self.entries_in_all(column, |row, value| {
            (places[count], kept[count]) = (self.position[row as usize], value);
            count += usize::from(places[count] != ABSENT);
        });
        places.truncate(count);
        kept.truncate(count);
        (places, kept)
    }

    /// Visits the stored `(row, value)` pairs of a column. A level's are its ones.
    #[inline(always)]
    pub fn entries(&self, column: u32, mut visit: impl FnMut(usize, f64)) {
        let block = self.matrix.block_of(column as usize);
        let j = block.local(column as usize);
        let mut visit_stored = |row: u32, value: f64| {
            let i = self.position[row as usize];
            if i != ABSENT {
                visit(i as usize, value);
            }
        };
        match &block.storage {
            Storage::Sparse { .. } => self.entries_in_all(column, visit_stored),
            Storage::Codes(levels) => {
                levels.rows_in(j).iter().for_each(|&row| visit_stored(row, 1.0));
            }
            _ => self.values(0..self.len(), column, visit),
        }
    }

    /// Visits every value in `rows` of a column that is not sparse.
    #[allow(clippy::useless_conversion)]
    #[inline(always)]
    pub fn values(&self, rows: Range<usize>, column: u32, mut visit: impl FnMut(usize, f64)) {
        let block = self.matrix.block_of(column as usize);
        let (j, list) = (block.local(column as usize), self.list[rows.clone()].iter().enumerate());
        match &block.storage {
            Storage::Dense { .. } | Storage::Apart(_) => {
                let (values, step) = block.column(column as usize);
                with_values!(values, values => {
                    list.for_each(|(i, &row)| visit(i, values[row as usize * step].into()));
                });
            }
            Storage::Codes(levels) => list.for_each(|(i, &row)| visit(i, levels.value(row, j))),
            Storage::Calls(calls) => calls.visit(&self.list[rows], j, visit),
            Storage::Sparse { .. } => unreachable!("sparse columns are read by their entries"),
        }
    }

    /// These rows of the block of calls that has `column`.
    pub fn calls(&self, column: u32) -> CallRows<'a> {
        self.matrix.block_of(column as usize).call_rows(&self.list)
    }

    /// For the category that has the level `column`: its first column, and how far past that each
    /// row's own is. That is `None` for a level with no column.
    pub fn levels(&self, column: u32) -> (u32, impl Iterator<Item = Option<u32>>) {
        let block = self.matrix.block_of(column as usize);
        let Storage::Codes(levels) = &block.storage else { unreachable!("it is a level") };
        let marked =
            self.list.iter().map(|&row| Some(levels.column_at(row)).filter(|&j| j != UNSEEN));
        (block.columns.start as u32, marked)
    }

    /// Whether some row has a level with no column.
    pub fn has_unseen_level(&self) -> bool {
        self.matrix.blocks.iter().any(|block| match &block.storage {
            Storage::Codes(levels) if levels.column_of.contains(&UNSEEN) => {
                self.list.iter().any(|&row| levels.column_at(row) == UNSEEN)
            }
            _ => false,
        })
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
        let mut next = span.start;
        while next < span.end && !rows.is_empty() {
            let block = self.matrix.block_of(columns.index[next] as usize);
            let inside = |&column: &u32| (column as usize) < block.columns.end;
            let run = match columns.index[next..span.end].last() {
                Some(last) if inside(last) => next..span.end,
                _ => next..next + columns.index[next..span.end].partition_point(inside),
            };
            let (out, origin) = (&mut out[next - span.start..], block.columns.start);
            next = run.end;
            match &block.storage {
                Storage::Dense { values, row_step, column_step: 1 } => {
                    with_values!(values, values => {
                        let (values, list) = (&values[block.local(origin)..], &self.list[rows.start..]);
                        row_major_tile(values, (*row_step, origin), (list, rows.len()), columns, run, out, stride);
                    });
                }
                Storage::Dense { .. } | Storage::Apart(_) => {
                    with_values!(block.column(origin).0, like => {
                        let column = |j: u32| &block.column(j as usize).0.typed(like)[..self.height()];
                        column_major_tile(column, &self.list[rows.clone()], columns, run, out, stride);
                    });
                }
                Storage::Codes(levels) => {
                    for (out, &row) in out.chunks_mut(stride).zip(&self.list[rows.clone()]) {
                        let marked = levels.column_at(row);
                        let other = if marked == UNSEEN { f64::NAN } else { 0.0 };
                        for (out, j) in out.iter_mut().zip(run.clone()) {
                            let is_own = columns.index[j] - origin as u32 == marked;
                            *out = columns.read(j, if is_own { 1.0 } else { other });
                        }
                    }
                }
                Storage::Calls(calls) => {
                    let list = &self.list[rows.clone()];
                    calls.read_tile(list, (columns, run), |j| block.local(j), (out, stride));
                }
                Storage::Sparse { .. } => {
                    let list = &self.list[rows.clone()];
                    let zeros: Vec<f64> = run.clone().map(|j| columns.read(j, 0.0)).collect();
                    for out in out.chunks_mut(stride).take(list.len()) {
                        out[..zeros.len()].copy_from_slice(&zeros);
                    }
                    let (least, most) =
                        list.iter().fold((u32::MAX, 0), |(a, b), &row| (a.min(row), b.max(row)));
                    for (at, j) in run.enumerate() {
                        let (stored, values) = block.entries(columns.index[j] as usize);
                        let first = stored.partition_point(|&row| row < least);
                        let count = stored[first..].iter().take_while(|&&row| row <= most).count();
                        visit_entries(
                            &stored[first..][..count],
                            values.part(first..),
                            |row, value| {
                                let i = self.position[row as usize] as usize;
                                if rows.contains(&i) {
                                    out[(i - rows.start) * stride + at] = columns.read(j, value);
                                }
                            },
                        );
                    }
                }
            }
        }
    }
}
