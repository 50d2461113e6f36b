//! A path for several responses on tall data, from the columns' cross-products.

use super::{PathSolver, Position};
use crate::Result;
use crate::objective::{Gram, LeastSquares};
use crate::penalty::{Accuracy, Strength};
use crate::solver::{Solution, values_at};

/// With fewer rows or stored values to a column, sweeps on the rows are about as quick.
const ROWS_PER_COLUMN: usize = 4;
/// A solution for one response saves about what the cross-products of this many columns cost.
const COLUMNS_REPAID: usize = 4;
const MOST_COLUMNS: usize = 2000;

impl PathSolver<'_> {
    /// The solutions at `strengths`, unless this route would not pay.
    pub(super) fn trace_responses(
        &mut self,
        position: &mut Position,
        strengths: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Option<Vec<Solution>>> {
        let (p, outputs) = (self.penalty.columns.len(), self.outputs);
        let most = MOST_COLUMNS.min(COLUMNS_REPAID * outputs * strengths.len());
        let suits = outputs > 1
            && self.objective.has_one_hessian()
            && strengths.last().is_some_and(|last| last.l1 > 0.0)
            && (1..=most.min(self.count / ROWS_PER_COLUMN)).contains(&p);
        if !suits {
            return Ok(None);
        }
        let coordinates = self.coordinates_of(0..p);
        // An evaluation reads each value twice for each output.
        if self.objective.select(&coordinates).evaluation < 2 * outputs * ROWS_PER_COLUMN * p * p {
            return Ok(None);
        }
        let b = values_at(&position.point, &coordinates);
        let mut neg_gradient = vec![0.0; b.len()];
        let loss = self.objective.evaluate(&b, &mut neg_gradient);
        self.objective.freeze_hessian();
        let gram = Gram::of(self.objective, p, self.control);
        let objective = &mut LeastSquares::about(&gram, b, &neg_gradient, loss);
        self.control.check()?;
        let mut solver = PathSolver { objective, beyond: Vec::new(), ..*self };
        solver.trace_in_turn(position, (strengths, &[]), accuracy).map(Some)
    }
}
