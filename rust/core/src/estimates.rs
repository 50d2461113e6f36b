//! The time and the memory that work will take, estimated before it starts.

use crate::solver::LARGEST_FACTOR;
use crate::{Lambdas, Problem, Request, Task};

/// Few compact paths have a larger basis than this, for each output.
const USUAL_RANK: usize = 48;

/// An estimate of the memory that a run needs beyond its input and its reports, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    /// What the problem keeps for all its tasks.
    pub shared: usize,
    /// What a task holds while it runs.
    pub running: usize,
    /// The coefficients of one model along a path, per value of λ.
    pub per_lambda: usize,
    /// The most models of a path that are held whole. A compact path has only its basis.
    pub most_models: usize,
}

impl Problem<'_> {
    /// A rough measure of a task's time, in array elements. A task with less than
    /// [`WORTH_SHARING`](crate::WORTH_SHARING) stays on its thread.
    #[must_use]
    pub fn effort(&self, task: &Task) -> usize {
        let length = |request: &Request| match &request.lambdas {
            Lambdas::Given(lambdas) => lambdas.len(),
            Lambdas::Legs(legs) => 50 * legs.len(),
        };
        let (p, outputs) = (self.x.columns(), self.settings.family.outputs());
        let fits: usize = task.requests.iter().map(length).sum();
        let rows = self.size(&task.train).midpoint(self.x.rows());
        (2 * rows * outputs * (16 + p * outputs * p.min(64))).saturating_mul(fits)
    }

    /// The memory for fitting the cells `train`, with mixings down to `l1_ratio`.
    #[must_use]
    pub fn footprint(&self, train: &[u32], l1_ratio: f64) -> Footprint {
        let (n, p, outputs) = (self.size(train), self.x.columns(), self.settings.family.outputs());
        // A lasso uses at most n columns at a time, and the L2 part lifts that limit.
        let active = p.min((2.0 * n as f64 / l1_ratio.max(1e-9)) as usize);
        let factor = |size: usize| 3 * size.min(LARGEST_FACTOR).pow(2) / 2;
        let vectors = 24 * p * outputs + 128 * active * outputs;
        let markers = if self.settings.impute.is_some() && self.is_tall(train) { 4 } else { 1 };
        let shared = if self.merges(train) { markers * self.summary_size(train) } else { 0 };
        let running = if self.is_tall(train) {
            let rows =
                n * (4 + self.targets()) / if self.merges(train) { train.len().max(1) } else { 1 };
            rows + 3 * markers * p * p + factor(p)
        } else {
            let copy = if self.x.is_sparse() {
                2 * self.x.stored() + (3 << 20).min(3 * self.x.stored())
            } else {
                n * p / 4 + n * active.min(p / 2 + 64)
            };
            let newton = if self.x.is_sparse() {
                factor(active.min(self.x.stored().isqrt() * 4))
            } else {
                factor(active.min(2 * n) * outputs)
            };
            copy + newton + 24 * n * outputs
        };
        let dense = !self.x.is_sparse() && self.settings.bounds.is_empty();
        let compact = self.settings.compact && l1_ratio == 0.0 && p > n && dense;
        Footprint {
            most_models: if compact { n.min(USUAL_RANK) } else { usize::MAX },
            shared: 8 * shared,
            running: 8 * (running + vectors),
            per_lambda: 8 * active * outputs,
        }
    }
}
