//! Warm-started coordinate descent.
//!
//! A round takes the loss's quadratic model at the current point, sweeps the coordinates that are
//! nonzero or nearly so until that model is minimised, and evaluates the result exactly. Least
//! squares is its own model.

mod classes;
mod output;
mod risk_sets;
mod rounds;
mod sweep;
#[cfg(test)]
mod tests;

use classes::Classes;
use output::Output;
use risk_sets::RiskSets;
pub use rounds::{Rounds, SWEPT_TO, shuffle};

use super::{Extrapolation, Minimiser, WorkingSet};
use crate::Result;
use crate::kernels::larger;
use crate::objective::Hessian;
use crate::penalty::Accuracy;

/// A zero coefficient is swept if its gradient has reached this share of its penalty.
pub const NEAR: f64 = 0.98;
/// Rounds without progress after which descent gives up.
const PATIENCE: usize = 8;

#[derive(Default)]
pub struct Descent {
    outputs: Vec<Output>,
    classes: Classes,
    /// Whether each coordinate is in the model. Empty if the weights are to be taken anew.
    packed: Vec<bool>,
    limits: Vec<f64>,
    /// The sweeps that it may still take.
    pub budget: f64,
}

impl Minimiser for Descent {
    /// Least squares has the same weights everywhere, so its packed columns can stay.
    fn renumber(&mut self, set: &WorkingSet, moved: &[Option<usize>]) {
        let stay = !std::mem::take(&mut self.packed).is_empty()
            && set.objective.hessian() == Hessian::Constant
            && self.outputs.iter_mut().all(|output| output.renumber(moved));
        if stay {
            self.packed.resize(set.coordinates.len(), false);
            let kept = self.outputs.iter().flat_map(|output| &output.positions);
            kept.for_each(|&j| self.packed[j] = true);
        }
    }

    fn minimise(
        &mut self,
        set: &mut WorkingSet,
        ahead: Option<Extrapolation>,
        accuracy: Accuracy,
    ) -> Result<(f64, usize)> {
        let (mut rounds, mut before) = (Rounds::new(set, ahead), 0.0);
        while rounds.goes_on(set, accuracy, PATIENCE) && self.budget > 0.0 {
            // The weights are kept while they bring the violation down fast.
            if rounds.varies && rounds.kkt_ratio > 0.3 * before {
                self.packed.clear();
            }
            let target = rounds.begin(set);
            self.pack(set, NEAR);
            self.minimise_model(set, accuracy, (rounds.kkt_ratio, target))?;
            rounds.idle = match set.settle(12) {
                Some(true) => 0,
                Some(false) => rounds.idle,
                None => rounds.idle + PATIENCE / 2,
            };
            before = rounds.kkt_ratio;
        }
        Ok((rounds.kkt_ratio, rounds.count))
    }
}

impl Descent {
    /// Adds to the model the coordinates that are nonzero or may become so.
    fn pack(&mut self, set: &mut WorkingSet, near: f64) {
        let rows = set.objective.rows().expect("descent is chosen only with rows");
        if self.packed.is_empty() {
            self.packed.resize(set.coordinates.len(), false);
            self.outputs.resize_with(rows.outputs(), Output::new);
            self.outputs.iter_mut().enumerate().for_each(|(k, output)| output.reweigh(rows, k));
            self.classes.reweigh(rows, &self.outputs);
        }
        let (at, threshold) = (&set.current, near * set.strength.l1);
        for j in rows.order().iter().map(|&j| j as usize) {
            let steepest = larger(at.neg_gradient[j].abs(), set.trial.neg_gradient[j].abs());
            let wanted = (at.b[j] != 0.0) | (steepest >= threshold * set.terms.l1[j]);
            if wanted & !self.packed[j] {
                self.packed[j] = true;
                let output = &mut self.outputs[set.coordinates[j].output as usize];
                if rows.is_intercept(set.coordinates[j]) {
                    output.intercept = Some(j);
                } else {
                    output.pack(rows, j);
                }
            }
        }
    }

    /// Moves `trial` on to a point where the model's violations are about `target` times their limits.
    /// They start at `worst` times.
    fn minimise_model(
        &mut self,
        set: &mut WorkingSet,
        accuracy: Accuracy,
        (worst, target): (f64, f64),
    ) -> Result<()> {
        self.limits.resize(set.coordinates.len(), 0.0);
        set.terms.limits(set.strength, accuracy, &set.current.b, &mut self.limits);
        let weight = self.outputs.iter().map(|output| output.weight).fold(0.0, larger);
        let at_worst = set.violation.iter().position(|ratio| ratio.abs() == worst).unwrap_or(0);
        let unit = worst * self.limits[at_worst] / weight;
        let mut ridges = std::mem::take(&mut set.direction);
        set.objective.rows().expect("descent is chosen only with rows").write_ridges(&mut ridges);
        self.outputs.iter_mut().for_each(|output| output.begin(set, unit, &self.limits, &ridges));
        set.direction = ridges;
        self.classes.begin();
        self.outputs.iter().enumerate().for_each(|(k, output)| self.classes.send(k, output));

        let whole = self.outputs.iter().map(|output| output.work).sum::<usize>().max(1) as f64;
        let rows = set.objective.rows().expect("descent is chosen only with rows");
        let mut risk_sets = rows.couples_rows().then(RiskSets::default);
        for _ in 0..1000 {
            set.control.check()?;
            let mut seen = 0.0;
            for (k, output) in self.outputs.iter_mut().enumerate() {
                self.classes.receive(k, output);
                let (ratio, work) = output.improve(target);
                self.classes.send(k, output);
                risk_sets.iter_mut().for_each(|risk_sets| risk_sets.correct(rows, output));
                (seen, self.budget) = (larger(ratio, seen), self.budget - work as f64 / whole);
            }
            if seen <= target || self.budget <= 0.0 {
                break;
            }
        }
        set.trial.b.copy_from_slice(&set.current.b);
        self.outputs.iter().for_each(|output| output.finish(set, unit));
        Ok(())
    }
}
