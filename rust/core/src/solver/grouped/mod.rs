//! Warm-started block coordinate descent, for penalties that tie coefficients together.
//!
//! A round takes the loss's quadratic [model](model) at the current point, [sweeps](sweep) the
//! blocks that are nonzero or nearly so, and evaluates the result exactly. Where sweeps crawl, as
//! between correlated groups, they only choose the nonzero blocks, and a [Newton](newton) step
//! moves those.

mod curvature;
mod dense;
mod frame;
mod lanes;
mod metric;
mod model;
mod newton;
mod rows;
mod sweep;

use frame::Frame;
use metric::Metrics;
use model::{CrossProducts, Model};
use rows::Rows;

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
const MOMENTUM: [f64; 3] = [0.0, 0.25, 0.5];

pub struct BlockDescent {
    model: Box<dyn Model>,
    metrics: Metrics,
    frame: Frame,
    /// Whether Newton steps were needed at the last penalty, or always are.
    crawls: bool,
    forced: bool,
}

impl Minimiser for BlockDescent {
    fn renumber(&mut self, _: &WorkingSet, _: &[Option<usize>]) {
        self.model.renumber();
    }

    fn minimise(
        &mut self,
        set: &mut WorkingSet,
        ahead: Option<Extrapolation>,
        mut accuracy: Accuracy,
    ) -> Result<(f64, usize)> {
        let varies = set.objective.hessian() == Hessian::Varying;
        // Least squares has the same model everywhere, so its sweeps can just start further on.
        let mut leaps = ahead.is_some_and(|ahead| ahead.moved);
        if varies && std::mem::take(&mut leaps) {
            set.settle(1);
        }
        let (mut rounds, mut idle, mut best, mut products) = (0, 0, f64::INFINITY, 0);
        let noise = accuracy.noise;
        loop {
            // The first rounds try to beat the typical error, and later ones settle for its bound.
            accuracy.noise = noise.max(set.rounding_error() * f64::from(1 << rounds.min(4)));
            let kkt_ratio = set.test(accuracy);
            idle = if kkt_ratio < 0.9 * best { 0 } else { idle + 1 };
            if kkt_ratio <= 1.0 || rounds >= accuracy.max_iter || idle > PATIENCE {
                // Where conjugate gradients had little to do, sweeps get another chance.
                self.crawls &= self.forced || products > TRIAL;
                return Ok((kkt_ratio, rounds));
            }
            if !std::mem::take(&mut leaps) {
                set.stay();
            }
            // Single precision, and a model of a loss that is not quadratic, are only so good.
            // A round that ends just short of the limit is followed by one that aims well inside it.
            let least = if rounds < 1 { 1.0 } else { 0.5 };
            let target = (kkt_ratio * if varies { 3e-3 } else { 1e-4 }).max(least);
            let finished = self.descend(set, accuracy, target)?;
            let outcome = set.settle(12);
            let mut gained = outcome == Some(true);
            if (!finished || outcome.is_none() || idle > 1) && set.test(accuracy) > 1.0 {
                self.crawls = true;
                set.stay();
                self.frame.load(set, accuracy, (self.model.as_mut(), &mut self.metrics));
                gained |= newton::step(&mut self.frame, &self.metrics, set, &mut products)?;
            }
            idle = if gained { 0 } else { idle };
            (rounds, best) = (rounds + 1, best.min(kkt_ratio));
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
        Self { model, metrics: Metrics::default(), frame: Frame::default(), crawls: forced, forced }
    }

    /// Moves `trial` towards the model's minimum. Returns whether its violations came down to about
    /// `target` times their limits.
    fn descend(&mut self, set: &mut WorkingSet, accuracy: Accuracy, target: f64) -> Result<bool> {
        let (frame, model, metrics) = (&mut self.frame, self.model.as_mut(), &mut self.metrics);
        frame.load(set, accuracy, (model, metrics));
        let (mut sweeps, mut before) = (0, f64::INFINITY);
        let finished = loop {
            set.control.check()?;
            let worst = frame.sweep(model, metrics, target);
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
                frame.coast(model, metrics, MOMENTUM[(sweeps - 1).min(2)]);
            }
        };
        frame.store(set, metrics);
        model.finish(set);
        Ok(finished)
    }
}
