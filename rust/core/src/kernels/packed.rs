//! Weighted columns in single precision, laid out for coordinate descent.
//!
//! Descent works on the change from a point whose gradient is known exactly, so rounding here only
//! costs a share of that change.

use std::sync::Arc;

use pulp::Simd;

use super::calls::CodedColumns;
use super::paged::PagedColumn;
use super::{Entries, Growing, prefetch};

/// Dense columns are padded to a multiple of this.
pub const WIDTH: usize = 32;
/// A sparse column with a value in over one row in this many is quicker to treat as dense.
const SPARSEST_DENSE: usize = 12;
/// With more rows than this, dense columns come from memory and gain nothing, so each column takes
/// its smaller form. Measured on 50,000 rows of word counts.
const CACHED_ROWS: usize = 1 << 15;
/// The `start` of a column of 2-bit codes is this much more than its place among them.
const CODED: u32 = 1 << 31;

/// The rows and values of four entries.
type Four = ([u32; 4], [f32; 4]);

/// Where a column x is kept, and its moments under the weights h, which sum to 1.
#[derive(Clone, Copy, Default)]
pub struct PackedColumn {
    start: u32,
    /// Its groups of four entries, or 0 if it is dense.
    fours: u32,
    /// Σ h x and Σ h x².
    pub mean: f64,
    pub square: f64,
    /// What the standardized column adds to x in every row.
    pub constant: f64,
}

impl PackedColumn {
    pub fn is_dense(&self) -> bool {
        self.fours == 0
    }

    /// Whether it is dense and not coded, so that [`Packed::values`] has it.
    pub fn has_values(&self) -> bool {
        self.is_dense() && self.start < CODED
    }
}

/// Columns √h x.
pub struct Packed {
    /// √h, padded.
    roots: Vec<f64>,
    dense: Growing<f32>,
    /// The places in `dense` that can be used again.
    vacant: Vec<u32>,
    sparse: Vec<Four>,
    /// With over `CACHED_ROWS`, the sparse columns are here instead.
    paged: Vec<PagedColumn>,
    coded: CodedColumns,
}

impl Packed {
    pub fn new() -> Self {
        Self {
            roots: Vec::new(),
            dense: Growing::new(),
            vacant: Vec::new(),
            sparse: Vec::new(),
            paged: Vec::new(),
            coded: CodedColumns::default(),
        }
    }

    /// Forgets the columns, and takes new weights that sum to `total`.
    pub fn reset(&mut self, weights: &[f64], total: f64) {
        self.roots.clear();
        super::vectorized!(self.roots.extend(weights.iter().map(|weight| (weight / total).sqrt())));
        self.roots.resize(weights.len().next_multiple_of(WIDTH), 0.0);
        self.dense.clear();
        self.vacant.clear();
        self.sparse.clear();
        self.paged.clear();
        self.coded.clear();
    }

    pub fn roots(&self) -> &[f64] {
        &self.roots
    }

    /// The length of the vectors that columns are multiplied with: a power of two, so that a mask
    /// can stand in for a bounds check.
    pub fn vector_len(&self) -> usize {
        self.roots.len().next_power_of_two()
    }

    /// The time that a pass over `column` takes, in rows of a dense one.
    #[inline(always)]
    pub fn cost(&self, column: &PackedColumn) -> usize {
        // A step on its own waits for the one before it.
        if column.fours == 0 {
            self.roots.len() + 800
        } else {
            4 * SPARSEST_DENSE * column.fours as usize + 100
        }
    }

    /// Forgets a column that [has values](PackedColumn::has_values).
    pub fn release(&mut self, column: &PackedColumn) {
        self.vacant.push(column.start);
    }

    fn blank(&mut self, constant: f64) -> (PackedColumn, &mut [f32], &[f64]) {
        let (len, n) = (self.dense.len(), self.roots.len());
        let start = self.vacant.pop().unwrap_or((len / n) as u32);
        let place = start as usize * n..(start as usize + 1) * n;
        self.dense.grow(len.max(place.end), usize::MAX);
        self.dense[place.start..len.min(place.end)].fill(0.0);
        let column = PackedColumn { start, constant, ..PackedColumn::default() };
        (column, &mut self.dense[place], &self.roots)
    }

    /// Adds a column that is given as consecutive `pieces`, each a multiple of 8 long.
    pub fn push_dense<'a>(&mut self, pieces: impl Iterator<Item = &'a [f64]>) -> PackedColumn {
        let (column, out, roots) = self.blank(0.0);
        let (mut means, mut squares) = ([0.0; 8], [0.0; 8]);
        let mut places = out.as_chunks_mut::<8>().0.iter_mut().zip(roots.as_chunks::<8>().0);
        super::vectorized!({
            for piece in pieces {
                for (x, (out, roots)) in piece.as_chunks::<8>().0.iter().zip(&mut places) {
                    let values: [f64; 8] = std::array::from_fn(|k| x[k] * roots[k]);
                    for k in 0..8 {
                        means[k] += values[k] * roots[k];
                        squares[k] += values[k] * values[k];
                    }
                    *out = values.map(|value| value as f32);
                }
            }
        });
        PackedColumn { mean: means.iter().sum(), square: squares.iter().sum(), ..column }
    }

    /// Adds a column of 2-bit codes, which stays packed, and the value of each code.
    pub fn push_coded(&mut self, codes: Arc<[u8]>, values: [f64; 4]) -> PackedColumn {
        let (place, [mean, square]) = self.coded.push(codes, values, &self.roots);
        PackedColumn { start: CODED + place, mean, square, ..PackedColumn::default() }
    }

    pub fn push_sparse(&mut self, entries: &[Entries], constant: f64) -> PackedColumn {
        let (mut mean, mut square) = (0.0, 0.0);
        let mut weigh = |Entries { rows, values }: &Entries, roots: &[f64]| {
            let roots = rows.map(|row| roots[row as usize]);
            let x: [f64; 4] = std::array::from_fn(|k| values[k] * roots[k]);
            mean += (x[0] * roots[0] + x[1] * roots[1]) + (x[2] * roots[2] + x[3] * roots[3]);
            square += (x[0] * x[0] + x[1] * x[1]) + (x[2] * x[2] + x[3] * x[3]);
            (*rows, x.map(|x| x as f32))
        };
        let sparsest = if self.is_paged() { 2 } else { SPARSEST_DENSE };
        let column = if entries.is_empty() || 4 * sparsest * entries.len() > self.roots.len() {
            let (column, out, roots) = self.blank(constant);
            for (rows, values) in entries.iter().map(|four| weigh(four, roots)) {
                (0..4).for_each(|k| out[rows[k] as usize] += values[k]);
            }
            column
        } else {
            let (start, fours) =
                ((self.sparse.len() + self.paged.len()) as u32, entries.len() as u32);
            self.sparse.extend(entries.iter().map(|four| weigh(four, &self.roots)));
            if self.is_paged() {
                self.paged.push(PagedColumn::new(&self.sparse, self.roots.len()));
                self.sparse.clear();
            }
            PackedColumn { start, fours, constant, ..PackedColumn::default() }
        };
        PackedColumn { mean, square, ..column }
    }

    #[inline(always)]
    fn is_paged(&self) -> bool {
        self.roots.len() > CACHED_ROWS
    }

    #[inline(always)]
    fn dense_column<S: Simd>(&self, column: &PackedColumn) -> &[[S::f32s; 2]] {
        S::as_simd_f32s(self.values(column)).0.as_chunks().0
    }

    #[inline(always)]
    fn sparse_column(&self, column: &PackedColumn) -> &[Four] {
        &self.sparse[column.start as usize..][..column.fours as usize]
    }

    /// The values of a column that [has them](PackedColumn::has_values).
    #[inline(always)]
    pub fn values(&self, column: &PackedColumn) -> &[f32] {
        &self.dense[column.start as usize * self.roots.len()..][..self.roots.len()]
    }

    /// The values of some columns, if all have them and they were added one after another.
    #[inline(always)]
    pub fn run(&self, columns: &[PackedColumn]) -> Option<&[f32]> {
        let (first, len) = (columns[0].start, self.roots.len());
        let follows =
            |(start, column): (u32, &PackedColumn)| column.has_values() && column.start == start;
        (first..)
            .zip(columns)
            .all(follows)
            .then(|| &self.dense[first as usize * len..][..columns.len() * len])
    }

    /// A sparse column's rows and values, among which are some zeros. None if it is dense.
    #[inline(always)]
    fn entries(&self, column: &PackedColumn) -> impl Iterator<Item = (usize, f32)> + use<'_> {
        let (fours, paged) = match () {
            () if column.is_dense() => (&[][..], None),
            () if self.is_paged() => (&[][..], Some(&self.paged[column.start as usize])),
            () => (self.sparse_column(column), None),
        };
        let entries = |&(rows, values): &Four| std::iter::zip(rows.map(|row| row as usize), values);
        fours.iter().flat_map(entries).chain(paged.into_iter().flat_map(PagedColumn::entries))
    }

    /// The rows of its [entries](Self::entries), which may repeat.
    #[inline(always)]
    pub fn rows(&self, column: &PackedColumn) -> impl Iterator<Item = usize> + use<'_> {
        self.entries(column).map(|entry| entry.0)
    }

    /// Writes `weights × column` to `out`, which is 0.
    #[inline(always)]
    pub fn weigh(&self, column: &PackedColumn, weights: &[f32], out: &mut [f32]) {
        if column.is_dense() && !column.has_values() {
            self.coded.add(column.start - CODED, 1.0, out);
            return out.iter_mut().zip(weights).for_each(|(out, weight)| *out *= weight);
        }
        if column.is_dense() {
            let terms = self.values(column).iter().zip(weights);
            return out.iter_mut().zip(terms).for_each(|(out, (x, weight))| *out = x * weight);
        }
        self.entries(column).for_each(|(row, value)| out[row] += value * weights[row]);
    }

    /// `column · vector`.
    #[inline(always)]
    pub fn dot<S: Simd>(&self, simd: S, column: &PackedColumn, vector: &[f32]) -> f32 {
        if column.fours == 0 {
            if column.start >= CODED {
                return self.coded.dot(column.start - CODED, vector);
            }
            let mut sums = [simd.splat_f32s(0.0); 2];
            let vector = S::as_simd_f32s(vector).0.as_chunks::<2>().0;
            for (x, v) in self.dense_column::<S>(column).iter().zip(vector) {
                sums = [
                    simd.mul_add_e_f32s(x[0], v[0], sums[0]),
                    simd.mul_add_e_f32s(x[1], v[1], sums[1]),
                ];
            }
            return simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1]));
        }
        if self.is_paged() {
            return self.paged[column.start as usize].dot(vector);
        }
        let (mask, mut sum) = (vector.len() - 1, 0.0);
        let vector = &vector[..=mask];
        for (rows, values) in self.sparse_column(column) {
            let terms = [
                values[0] * vector[rows[0] as usize & mask],
                values[1] * vector[rows[1] as usize & mask],
                values[2] * vector[rows[2] as usize & mask],
                values[3] * vector[rows[3] as usize & mask],
            ];
            sum += (terms[0] + terms[1]) + (terms[2] + terms[3]);
        }
        sum
    }

    /// [`add`](Self::add), and then [`dot`](Self::dot) for `next`, in one pass if both are dense.
    /// That pass also fetches the column that comes `later`.
    #[inline(always)]
    pub fn add_then_dot<S: Simd>(
        &self,
        simd: S,
        (column, factor): (&PackedColumn, f32),
        [next, later]: [&PackedColumn; 2],
        vector: &mut [f32],
    ) -> f32 {
        if !(column.has_values() && next.has_values()) {
            self.add(simd, column, factor, vector);
            return self.dot(simd, next, vector);
        }
        let (factor, mut sums) = (simd.splat_f32s(factor), [simd.splat_f32s(0.0); 2]);
        let later = if later.has_values() { later } else { next };
        let columns = self.dense_column::<S>(column).iter().zip(self.dense_column::<S>(next));
        let vector = S::as_mut_simd_f32s(vector).0.as_chunks_mut::<2>().0;
        for (((x, y), later), v) in columns.zip(self.dense_column::<S>(later)).zip(vector) {
            prefetch(later);
            for k in 0..2 {
                v[k] = simd.mul_add_e_f32s(x[k], factor, v[k]);
                sums[k] = simd.mul_add_e_f32s(y[k], v[k], sums[k]);
            }
        }
        simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1]))
    }

    /// `vector += factor × column`.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, column: &PackedColumn, factor: f32, vector: &mut [f32]) {
        if column.fours > 0 && self.is_paged() {
            self.paged[column.start as usize].add(factor, vector);
        } else if column.fours > 0 {
            let mask = vector.len() - 1;
            let vector = &mut vector[..=mask];
            for (rows, values) in self.sparse_column(column) {
                for k in 0..4 {
                    vector[rows[k] as usize & mask] += factor * values[k];
                }
            }
        } else if factor != 0.0 {
            if column.start >= CODED {
                return self.coded.add(column.start - CODED, factor, vector);
            }
            let (factor, vector) = (simd.splat_f32s(factor), S::as_mut_simd_f32s(vector).0);
            for (&x, v) in self.dense_column::<S>(column).as_flattened().iter().zip(vector) {
                *v = simd.mul_add_e_f32s(x, factor, *v);
            }
        }
    }
}
