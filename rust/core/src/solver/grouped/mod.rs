//! Warm-started block coordinate descent, for penalties that tie coefficients together.
//!
//! A round takes the loss's quadratic [model](model) at the current point, [sweeps](sweep) the
//! blocks that are nonzero or nearly so, and evaluates the result exactly. Where sweeps crawl, as
//! between correlated groups, they only choose the nonzero blocks, and a [Newton](newton) step
//! moves those. Least squares [drafts](draft) several penalties on one model.

mod columns;
mod cross_products;
mod curvature;
mod dense;
mod draft;
mod factor;
mod frame;
mod lanes;
mod metric;
mod model;
mod newton;
mod rows;
mod step;
mod sweep;

use cross_products::CrossProducts;
use frame::Frame;
use model::{Model, Since};
use rows::Rows;

use super::descent::{NEAR, Rounds};
use super::{Extrapolation, Minimiser, WorkingSet};
use crate::Result;
use crate::objective::Hessian;
use crate::penalty::Accuracy;

/// Rounds without progress after which rounding error has taken over.
const PATIENCE: usize = 12;
/// Sweeps crawl if this many do not divide the violation by `GAIN`. Set on spectra and on wide
/// simulated pathways, where conjugate gradients are quicker below about this rate.
const TRIAL: usize = 20;
const GAIN: f64 = 2.5;
/// The sweeps before each Newton step, once they are known to crawl.
const BRIEF: usize = 3;
/// The share of the first, the second and each later sweep that least squares repeats for free. It
/// saves a fifth of the visits on wide multi-task data. Other losses take too few sweeps to gain.
const MOMENTUM: [f64; 3] = [0.0, 0.45, 0.65];

pub struct BlockDescent {
    model: Box<dyn Model>,
    frame: Frame,
    /// Whether Newton steps were needed at the last penalty, or always are.
    crawls: bool,
    forced: bool,
    effort: newton::Effort,
    /// Points near the solutions at the next penalties, the last first.
    drafts: Vec<Vec<f64>>,
}

impl Minimiser for BlockDescent {
    fn renumber(&mut self, _: &WorkingSet, _: &[Option<usize>]) {
        self.drafts.clear();
        self.model.renumber();
    }

    fn minimise(
        &mut self,
        set: &mut WorkingSet,
        ahead: Option<Extrapolation>,
        accuracy: Accuracy,
    ) -> Result<(f64, usize)> {
        let draft = self.drafts.pop();
        let ahead = ahead.filter(|_| draft.is_none());
        if let Some(draft) = draft {
            set.trial.b = draft;
            set.settle(1);
        }
        let mut rounds = Rounds::new(set, ahead);
        loop {
            // The first rounds try to beat the typical error, and later ones settle for its bound.
            let error = set.rounding_error() * f64::from(1 << rounds.count.min(4));
            let accuracy = Accuracy { noise: accuracy.noise.max(error), ..accuracy };
            if !rounds.goes_on(set, accuracy, PATIENCE) {
                // Where Newton steps had little to do, sweeps get another chance.
                self.crawls &= std::mem::take(&mut self.effort.products) > TRIAL || self.forced;
                return Ok((rounds.kkt_ratio, rounds.count));
            }
            let target = rounds.begin(set);
            self.frame.load(set, (accuracy, NEAR), self.model.as_mut());
            self.frame.leap(set, self.model.as_mut());
            let finished = self.descend(set, target)?;
            let outcome = set.settle(12);
            let mut gained = outcome == Some(true);
            if (!finished || outcome.is_none() || rounds.idle > 1) && set.test(accuracy) > 1.0 {
                self.crawls = true;
                set.stay();
                self.frame.load(set, (accuracy, NEAR), self.model.as_mut());
                gained |= newton::step(&mut self.frame, set, &mut self.effort)?;
            }
            rounds.idle = if gained { 0 } else { rounds.idle };
        }
    }
}

impl BlockDescent {
    /// With `forced`, every round has a Newton step.
    pub fn new(set: &WorkingSet, forced: bool) -> Self {
        let model: Box<dyn Model> = match set.objective.rows() {
            Some(_) => Box::new(Rows::new(set)),
            None => Box::new(CrossProducts::default()),
        };
        Self {
            model,
            frame: Frame::new(),
            crawls: forced,
            forced,
            effort: newton::Effort::default(),
            drafts: Vec::new(),
        }
    }

    /// Moves `trial` towards the model's minimum. Returns whether its violations came down to about
    /// `target` times their limits.
    fn descend(&mut self, set: &mut WorkingSet, target: f64) -> Result<bool> {
        let (frame, model) = (&mut self.frame, self.model.as_mut());
        let (mut sweeps, mut before) = (0, f64::INFINITY);
        frame.start(model, target);
        let finished = loop {
            set.control.check()?;
            let worst = frame.sweep(model, target);
            model.end_sweep(set);
            sweeps += 1;
            if worst <= target {
                break true;
            } else if self.crawls && sweeps >= BRIEF {
                break false;
            } else if sweeps % TRIAL == 2 {
                if !(GAIN * worst).lt(&before) {
                    break false;
                }
                before = worst;
            }
            if set.objective.hessian() != Hessian::Varying {
                frame.coast(model, Since::Sweep, MOMENTUM[(sweeps - 1).min(2)]);
            }
        };
        frame.store(set);
        model.finish(set);
        Ok(finished)
    }
}
