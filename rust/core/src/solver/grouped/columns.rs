//! The columns of the groups that have been swept, packed once and without their weights.

use std::ops::Range;

use super::dense::Dense;
use crate::kernels::{Buffer, Packed, PackedColumn, larger, vectorized, zeros};
use crate::objective::RowWise;
use crate::penalty::Block;
use crate::solver::working_set::WorkingSet;

/// Sparse columns with fewer entries between them than one for this many rows are *light*.
const ROWS_PER_LIGHT_ENTRY: usize = 8;

pub fn row_wise<'a>(set: &'a WorkingSet) -> &'a dyn RowWise {
    set.objective.rows().expect("the model of rows is chosen only where there are rows")
}

/// The packed columns of a group.
#[derive(Clone)]
pub struct Group {
    pub columns: Range<usize>,
    /// A light group's steps touch only its own rows. The intercept takes up its columns' constants.
    pub light: bool,
    /// Whether any column is its packed values plus a constant.
    pub shifted: bool,
    /// Its numbers among the dense columns, if it has that copy.
    pub dense: Option<Range<usize>>,
}

impl Group {
    /// Whether it is one dense column.
    pub fn is_single(&self) -> bool {
        self.dense.as_ref().is_some_and(|columns| columns.len() == 1)
    }
}

pub struct Columns {
    pub packed: Packed,
    pub dense: Dense,
    pub ones: PackedColumn,
    pub all: Vec<PackedColumn>,
    /// By number.
    groups: Vec<Option<Group>>,
    rows: usize,
    /// It is zero between uses.
    spare: Buffer<f32>,
}

impl Columns {
    pub fn new(rows: usize) -> Self {
        let (mut packed, ones) = (Packed::new(), vec![1.0; rows]);
        packed.reset(&ones, rows as f64);
        Self {
            ones: packed.push_dense(std::iter::once(&ones[..])),
            spare: zeros(packed.vector_len()),
            packed,
            dense: Dense::new(rows),
            all: Vec::new(),
            groups: Vec::new(),
            rows,
        }
    }

    /// The group of a block, whose coefficients are at `positions`.
    pub fn group(&mut self, set: &WorkingSet, block: &Block, positions: &[u32]) -> Group {
        self.groups.resize(self.groups.len().max(block.group + 1), None);
        self.groups[block.group].clone().unwrap_or_else(|| {
            let group = self.pack(set, &positions[..block.width]);
            self.groups[block.group].insert(group).clone()
        })
    }

    fn pack(&mut self, set: &WorkingSet, positions: &[u32]) -> Group {
        let (rows, first) = (row_wise(set), self.all.len());
        for j in positions.iter().map(|&j| j as usize) {
            let is_intercept = rows.is_intercept(set.coordinates[j]);
            self.all.push(if is_intercept { self.ones } else { rows.pack(j, &mut self.packed) });
        }
        let columns = &self.all[first..];
        let entries: usize = columns.iter().map(|column| self.packed.rows(column).count()).sum();
        let shifted = columns.iter().any(|column| column.constant != 0.0);
        let light = !columns.iter().any(PackedColumn::is_dense)
            && ROWS_PER_LIGHT_ENTRY * entries < self.rows
            && (rows.is_centred() || !shifted);
        let dense = vectorized!(
            self.dense.push(self.packed.run(columns).filter(|_| !shifted)?, columns.len())
        );
        Group { columns: first..self.all.len(), light, shifted, dense }
    }

    /// Σ c z z' among a group's columns, where `weights` holds c: the `whole` lower triangle, or
    /// else the diagonal.
    pub fn products(&mut self, group: &Group, weights: &[f32], whole: bool) -> Vec<f64> {
        let (packed, columns) = (&self.packed, &self.all[group.columns.clone()]);
        let (m, spare) = (columns.len(), &mut self.spare[..]);
        let dot = |column, vector: &[f32]| vectorized!(|simd| packed.dot(simd, column, vector));
        let (centred, root) = (group.shifted && !group.light, packed.roots()[0]);
        let moment = |column| root * f64::from(dot(column, weights));
        let total = if centred { moment(&self.ones) } else { 0.0 };
        let shifts: Vec<(f64, f64)> = columns
            .iter()
            .map(|column| if centred { (column.constant, moment(column)) } else { (0.0, 0.0) })
            .collect();
        let mut products = vec![0.0; if whole { m * m } else { m }];
        for (j, column) in columns.iter().enumerate() {
            vectorized!(packed.weigh(column, weights, spare));
            for i in j..if whole { m } else { j + 1 } {
                let plain = f64::from(dot(&columns[i], spare));
                let ((a, mean_a), (b, mean_b)) = (shifts[i], shifts[j]);
                let value = plain + a * mean_b + b * mean_a + a * b * total;
                let value = if i == j { larger(value, 1e-6 * plain) } else { value };
                products[if whole { j * m + i } else { j }] = value;
            }
            packed.rows(column).for_each(|row| spare[row] = 0.0);
            if column.is_dense() {
                spare.fill(0.0);
            }
        }
        products
    }
}
