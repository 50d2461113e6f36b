//! Least squares has the same model everywhere, so sweeps can follow its path through several
//! penalties before anything is evaluated. One pass over the columns then evaluates all those points.
//!
//! A draft is only where the rounds at its penalty start. Most pass their test as they are.

use super::BlockDescent;
use super::model::Since;
use crate::Result;
use crate::kernels::POINTS;
use crate::objective::Hessian;
use crate::penalty::{Accuracy, Strength};
use crate::solver::WorkingSet;
use crate::solver::descent::{NEAR, SWEPT_TO};

/// The path is not carried on over a step in λ that is this many times the one before.
const FURTHEST: f64 = 3.0;

impl BlockDescent {
    /// Drafts the solutions at the working set's penalty and the first of the `later` ones, unless
    /// drafts are left or would not pay. `trial` is the extrapolated path.
    pub fn draft(
        &mut self,
        set: &mut WorkingSet,
        later: &[Strength],
        accuracy: Accuracy,
    ) -> Result<()> {
        let own = set.strength;
        let later = &later
            [..later.partition_point(|next| next.l1 >= Strength::REACH * own.l1).min(POINTS - 1)];
        let suits =
            self.drafts.is_empty() && !self.crawls && set.objective.hessian() != Hessian::Varying;
        let (Some(mut before), Some(last), true) = (set.earlier_strength, later.last(), suits)
        else {
            return Ok(());
        };
        if !(1.0..1.0 / SWEPT_TO).contains(&set.test(accuracy)) {
            return Ok(());
        }
        self.frame.load(set, (accuracy, NEAR * last.l1 / own.l1), self.model.as_mut());
        if !self.frame.coast(self.model.as_mut(), Since::Penalty, 0.0) {
            return Ok(());
        }
        self.frame.leap(set, self.model.as_mut());
        let mut later = later.iter();
        loop {
            let finished = self.descend(set, 1.0)?;
            self.drafts.push(set.trial.b.clone());
            let Some(&next) = later.next().filter(|_| finished) else { break };
            let share = (set.strength.l1 - next.l1) / (before.l1 - set.strength.l1);
            let share = if share < FURTHEST { share } else { 0.0 };
            before = std::mem::replace(&mut set.strength, next);
            self.frame.penalise(set, accuracy);
            self.frame.coast(self.model.as_mut(), Since::Penalty, share);
        }
        set.strength = own;
        set.objective.foresee(&self.drafts);
        self.drafts.reverse();
        Ok(())
    }
}
