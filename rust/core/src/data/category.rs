//! A categorical column, held as one code a row.

use std::sync::Arc;

use super::Lists;
use crate::error::{Result, require};

/// The level of each row, and the rows of each level.
#[derive(Debug)]
pub struct Category {
    pub(super) codes: Vec<u32>,
    rows: Lists,
}

impl Category {
    /// `codes` gives each row's level, counting from 0.
    ///
    /// # Errors
    /// If a code is not below `levels`.
    pub fn new(codes: Vec<u32>, levels: usize) -> Result<Arc<Self>> {
        require(codes.iter().all(|&code| (code as usize) < levels), "a code names no level")?;
        Ok(Arc::new(Self { rows: Lists::of(&codes, levels), codes }))
    }

    pub(super) fn rows_of(&self, level: u32) -> &[u32] {
        self.rows.get(level as usize)
    }
}

/// The column of a level that has none.
pub(super) const UNSEEN: u32 = u32::MAX;

/// A category as a 0/1 column for each of some levels.
#[derive(Debug)]
pub(super) struct Levels {
    pub category: Arc<Category>,
    /// The level of each column, and the column of each level.
    pub level_in: Vec<u32>,
    pub column_of: Vec<u32>,
}

impl Levels {
    pub fn new(category: Arc<Category>, level_in: Vec<u32>) -> Result<Self> {
        let mut column_of = vec![UNSEEN; category.rows.count()];
        for (column, &level) in (0..).zip(&level_in) {
            // A level that these rows lack altogether has a column of zeros.
            if let Some(place) = column_of.get_mut(level as usize) {
                require(std::mem::replace(place, column) == UNSEEN, "a level is listed twice")?;
            }
        }
        Ok(Self { category, level_in, column_of })
    }

    pub fn rows_in(&self, column: usize) -> &[u32] {
        let level = self.level_in[column];
        if (level as usize) < self.column_of.len() { self.category.rows_of(level) } else { &[] }
    }

    #[inline(always)]
    pub fn column_at(&self, row: u32) -> u32 {
        self.column_of[self.category.codes[row as usize] as usize]
    }

    /// The value of `column` in `row`: NaN if the row's level has no column.
    #[inline(always)]
    pub fn value(&self, row: u32, column: usize) -> f64 {
        let marked = self.column_at(row);
        if marked == UNSEEN { f64::NAN } else { f64::from(marked as usize == column) }
    }
}
