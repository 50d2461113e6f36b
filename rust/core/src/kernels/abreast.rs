//! Sparse columns against `POINTS` vectors at once. The vectors are stored by row, so an entry
//! reads one cache line and takes one vector instruction, much as it would for a single vector.

use std::array::from_fn;

use super::{Entries, Growing, POINTS, larger};

/// A value for each of the points.
pub type Abreast<T = f64> = [T; POINTS];

/// A row of each point's quadratic model.
#[derive(Clone, Copy, Default)]
pub struct ModelRow {
    pub weight: Abreast<f32>,
    /// The weight times the change in η.
    pub change: Abreast<f32>,
}

/// `sums += factor × values`.
#[inline(always)]
pub fn add_abreast(factor: f64, values: &Abreast, sums: &mut Abreast) {
    *sums = from_fn(|m| sums[m] + factor * values[m]);
}

/// Columns at 4 bytes an entry. The low half of each is the gap from the row before, and the whole
/// is its value, which is therefore good to 16 bits.
#[derive(Default)]
pub struct GappedColumns(Growing<i32>);

/// Where a column is in its [`GappedColumns`].
#[derive(Clone, Copy)]
pub struct GappedColumn {
    start: usize,
    end: usize,
    /// What 1 stands for in its entries.
    pub unit: f64,
}

impl GappedColumn {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }
}

impl GappedColumns {
    /// The rows of `column` ascend, padding aside.
    pub fn push(&mut self, column: &[Entries]) -> GappedColumn {
        const HALF: f64 = (1 << 16) as f64;
        let values = column.iter().flat_map(|four| four.values);
        let most = values.fold(1e-200, |most, value| larger(value.abs(), most));
        let (unit, start, mut last) = (most / (HALF * (HALF / 2.0 - 2.0)), self.0.len(), 0);
        let furthest = column.iter().flat_map(|four| four.rows).max().unwrap_or(0);
        let (room, mut end) = (4 * column.len() + (furthest / u32::from(u16::MAX)) as usize, start);
        self.0.grow(start + room, usize::MAX);
        let mut put = |entry: i32| (self.0[end], end) = (entry, end + 1);
        let entries = column.iter().flat_map(|four| std::iter::zip(four.rows, four.values));
        entries.filter(|entry| entry.1 != 0.0).for_each(|(row, value)| {
            let mut gap = row - std::mem::replace(&mut last, row);
            while gap > u32::from(u16::MAX) {
                // The longest gap, and a value of next to nothing.
                put(-1);
                gap -= u32::from(u16::MAX);
            }
            // Raised, so that truncation rounds it. The shift drops what was added.
            let raised = (value / unit - f64::from(gap)) / HALF + (HALF + 0.5);
            put((raised as i32) << 16 | gap.cast_signed());
        });
        self.0.grow(end, usize::MAX);
        GappedColumn { start, end, unit }
    }

    #[inline(always)]
    pub fn get(&self, column: GappedColumn) -> Gapped<'_> {
        Gapped(&self.0[column.start..column.end])
    }
}

/// The entries of a [`GappedColumn`].
#[derive(Clone, Copy)]
pub struct Gapped<'a>(&'a [i32]);

impl Gapped<'_> {
    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(usize, Abreast<f32>)) {
        let mut row = 0;
        let (fours, rest) = self.0.as_chunks::<4>();
        for four in fours {
            let values: [f32; 4] = from_fn(|k| four[k] as f32);
            for k in 0..4 {
                row += usize::from(four[k] as u16);
                visit(row, [values[k]; POINTS]);
            }
        }
        for &entry in rest {
            row += usize::from(entry as u16);
            visit(row, [entry as f32; POINTS]);
        }
    }

    /// Σ weight × x and Σ weight × x².
    #[inline(always)]
    pub fn moments(self, rows: &[ModelRow]) -> [Abreast<f32>; 2] {
        let [mut mean, mut square] = [[0.0; POINTS]; 2];
        self.for_each(
            #[inline(always)]
            |i, x| {
                let weighted: Abreast<f32> = from_fn(|m| x[m] * rows[i].weight[m]);
                mean = from_fn(|m| mean[m] + weighted[m]);
                square = from_fn(|m| square[m] + weighted[m] * x[m]);
            },
        );
        [mean, square]
    }

    /// Σ change × x.
    #[inline(always)]
    pub fn dot(self, rows: &[ModelRow]) -> Abreast<f32> {
        let [mut sums, mut others] = [[0.0; POINTS]; 2];
        self.for_each(
            #[inline(always)]
            |i, x| (sums, others) = (others, from_fn(|m| sums[m] + x[m] * rows[i].change[m])),
        );
        from_fn(|m| sums[m] + others[m])
    }

    /// Moves each point's η by its step times the column.
    #[inline(always)]
    pub fn add(self, steps: Abreast<f32>, rows: &mut [ModelRow]) {
        self.for_each(
            #[inline(always)]
            |i, x| {
                let ModelRow { weight, change } = &mut rows[i];
                *change = from_fn(|m| change[m] + x[m] * steps[m] * weight[m]);
            },
        );
    }
}
