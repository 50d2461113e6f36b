//! What one cell contributes to the training sets that contain it.

use std::sync::OnceLock;

use super::{Moments, Sums};
use crate::data::Rows;
use crate::{Control, Problem, Result};

/// A tall Gaussian training set is merged from `moments`, and any other from `sums`.
#[derive(Default)]
pub struct Summary {
    pub moments: OnceLock<Moments>,
    pub sums: OnceLock<Sums>,
}

impl Summary {
    pub fn is_ready(&self, tall: bool) -> bool {
        if tall { self.moments.get().is_some() } else { self.sums.get().is_some() }
    }

    /// The work is done before a slot is claimed, since it may run other work on this thread.
    pub fn prepare(
        &self,
        problem: &Problem,
        cell: u32,
        tall: bool,
        control: &Control,
    ) -> Result<()> {
        if tall {
            let moments = Moments::of_cells(problem, &[cell], control)?;
            self.moments.get_or_init(|| moments);
        } else {
            let rows = Rows::new(problem.x, problem.rows_of(&[cell]));
            let sums = Sums::of_rows(&rows, &problem.outcomes.weights_of(rows.list()));
            self.sums.get_or_init(|| sums);
        }
        control.check()
    }
}
