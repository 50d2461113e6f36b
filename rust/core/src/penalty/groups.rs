//! Columns that are penalised together, and the blocks of coefficients that they make.
//!
//! A block is a group's coefficients in one output, or in all outputs if the penalty is joint. With
//! u = b / unit, its penalty is v (`l1` ‖u‖ + `l2` ‖u‖² / 2). The factor v includes √m.

use std::ops::Range;

use super::{ColumnPenalty, Strength, Terms};
use crate::data::Lists;
use crate::objective::Coordinate;

/// Unpenalised columns are solved together too, this many at a time.
const UNPENALISED_TOGETHER: usize = 32;

/// The groups of a design's columns, numbered in the order of their first columns.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Groups {
    pub of_column: Vec<u32>,
    columns: Lists,
    /// Whether a block spans all outputs.
    pub joint: bool,
}

impl Groups {
    /// `labels` has a number for each of `columns`. `None` if every block has one coefficient.
    pub fn new(labels: &[u32], columns: &[ColumnPenalty], joint: bool) -> Option<Self> {
        let mut known = vec![None; labels.iter().max().map_or(0, |&last| last as usize + 1)];
        let (mut count, mut shared) = (0, false);
        let (mut unpenalised, mut free_group) = (0, None);
        let mut of_column = Vec::with_capacity(labels.len());
        for (&label, column) in labels.iter().zip(columns) {
            let group = if column.factor > 0.0 {
                shared |= known[label as usize].is_some();
                &mut known[label as usize]
            } else {
                free_group.take_if(|_| unpenalised % UNPENALISED_TOGETHER == 0);
                unpenalised += 1;
                &mut free_group
            };
            of_column.push(*group.get_or_insert_with(|| {
                count += 1;
                count - 1
            }));
        }
        let columns = (shared || joint).then(|| Lists::of(&of_column, count as usize))?;
        Some(Self { of_column, columns, joint })
    }

    pub fn count(&self) -> usize {
        self.columns.count()
    }

    /// The columns of a group, ascending.
    pub fn columns(&self, group: usize) -> &[u32] {
        self.columns.get(group)
    }

    /// The number of blocks in a model with so many `outputs`.
    pub fn blocks(&self, outputs: usize) -> usize {
        self.count() * if self.joint { 1 } else { outputs }
    }

    /// The number of the first block of an output. Its groups follow in order.
    pub fn first_block(&self, output: usize) -> usize {
        if self.joint { 0 } else { output * self.count() }
    }

    /// The block of a coordinate, unless it is an intercept.
    pub fn block_of(&self, coordinate: Coordinate) -> Option<usize> {
        let group = self.of_column.get(coordinate.column as usize)?;
        Some(self.first_block(coordinate.output as usize) + *group as usize)
    }

    /// Writes each group's sum of `values`, which has one for each column.
    pub fn add_up(&self, values: &[f64], sums: &mut [f64]) {
        if self.count() == values.len() {
            return sums.copy_from_slice(values);
        }
        for (group, sum) in sums.iter_mut().enumerate() {
            *sum = self.columns(group).iter().map(|&j| values[j as usize]).sum();
        }
    }

    pub fn coordinates(&self, block: usize, outputs: usize) -> impl Iterator<Item = Coordinate> {
        let (first, columns) = ((block / self.count()) as u32, self.columns(block % self.count()));
        let outputs = if self.joint { 0..outputs as u32 } else { first..first + 1 };
        outputs.flat_map(|output| columns.iter().map(move |&column| Coordinate { output, column }))
    }
}

/// A block of a working set. The intercepts make blocks too.
pub struct Block {
    /// Its number and its group's, which stay as the working set changes.
    pub number: usize,
    pub group: usize,
    pub outputs: Range<usize>,
    /// The number of its columns.
    pub width: usize,
    pub factor: f64,
    pub is_bounded: bool,
}

/// The blocks of a working set.
pub struct Partition {
    pub blocks: Vec<Block>,
    /// By the blocks' numbers.
    positions: Lists,
}

impl Partition {
    /// `columns` has the penalty on each of `coordinates`, which are sorted.
    pub(super) fn new(
        groups: &Groups,
        coordinates: &[Coordinate],
        columns: &[&ColumnPenalty],
    ) -> Self {
        let count = groups.count() + 1;
        let number = |at: &Coordinate| {
            let group = groups.of_column.get(at.column as usize).map_or(count as u32 - 1, |g| *g);
            if groups.joint { group } else { at.output * count as u32 + group }
        };
        let numbers: Vec<u32> = coordinates.iter().map(number).collect();
        let all = numbers.iter().max().map_or(0, |&last| last as usize + 1);
        let lists = Lists::of(&numbers, all);
        let block = |number: usize| {
            let positions = lists.get(number);
            let (first, last) = (*positions.first()? as usize, *positions.last()? as usize);
            let outputs = coordinates[first].output as usize..coordinates[last].output as usize + 1;
            let width = positions.len() / outputs.len();
            Some(Block {
                number,
                group: number % count,
                outputs,
                width,
                factor: columns[first].factor,
                is_bounded: positions[..width].iter().any(|&j| !columns[j as usize].is_unbounded()),
            })
        };
        Self { blocks: (0..all).filter_map(block).collect(), positions: lists }
    }

    /// Where a block's coefficients are in the working set: its columns, for each output in turn.
    pub fn positions(&self, block: &Block) -> &[u32] {
        self.positions.get(block.number)
    }
}

impl Terms {
    /// The blocks, if the penalty at `strength` ties coefficients together. Ridge does not.
    pub fn blocks(&self, strength: Strength) -> Option<&Partition> {
        self.partition.as_ref().filter(|_| strength.l1 > 0.0)
    }

    /// ‖u‖ of the block at `positions`, or 0 if it is unpenalised.
    pub fn norm(&self, positions: &[u32], b: &[f64]) -> f64 {
        let square = |&j: &u32| (b[j as usize] * self.size[j as usize]).powi(2);
        positions.iter().map(square).sum::<f64>().sqrt()
    }

    pub(super) fn value_of_blocks(&self, blocks: &Partition, strength: Strength, b: &[f64]) -> f64 {
        let value = |block: &Block| {
            let norm = self.norm(blocks.positions(block), b);
            block.factor * norm * (strength.l1 + 0.5 * strength.l2 * norm)
        };
        blocks.blocks.iter().map(value).sum()
    }

    /// Replaces the limits in `out` by the length of each block's least subgradient, as a multiple
    /// of its limit. Every coordinate of a block gets the same number.
    pub(super) fn violations_of_blocks(
        &self,
        (blocks, strength): (&Partition, Strength),
        (b, neg_gradient): (&[f64], &[f64]),
        out: &mut [f64],
    ) {
        for block in &blocks.blocks {
            let positions = blocks.positions(block);
            let norm = self.norm(positions, b);
            let (l1, l2) = (strength.l1 * block.factor, strength.l2 * block.factor);
            let pull = if norm > 0.0 { l2 + l1 / norm } else { 0.0 };
            let (mut square, mut steepness) = (0.0, 0.0);
            // A column has the same unit, limit and bounds in every output.
            for (column, &first) in positions[..block.width].iter().enumerate() {
                let (first, mut sum) = (first as usize, 0.0);
                for k in 0..block.outputs.len() {
                    let (j, size) =
                        (positions[k * block.width + column] as usize, self.size[first]);
                    let descent = neg_gradient[j] - pull * (b[j] * size) * size;
                    let is_held = || {
                        if descent > 0.0 { b[j] >= self.upper[j] } else { b[j] <= self.lower[j] }
                    };
                    let held = block.is_bounded && is_held();
                    sum += if held { 0.0 } else { (descent * (1.0 / out[first])).powi(2) };
                }
                square += sum;
                steepness += sum * (out[first] * self.unit[first]).powi(2);
            }
            // At zero, the penalty takes up a gradient of length l1 in any direction.
            let left = if norm > 0.0 || l1 == 0.0 { 1.0 } else { 1.0 - l1 / steepness.sqrt() };
            let ratio = if left <= 0.0 { 0.0 } else { left * square.sqrt() };
            let ratio = if ratio.is_nan() { f64::INFINITY } else { ratio };
            positions.iter().for_each(|&j| out[j as usize] = ratio);
        }
    }
}
