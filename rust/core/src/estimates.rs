//! The time and the memory that work will take, estimated before it starts.

use std::collections::HashSet;

use crate::solver::LARGEST_FACTOR;
use crate::{Detail, Impute, Problem, Request, Task};

/// The bytes that the solver keeps for each λ, beside its coefficients.
const PER_SOLUTION: usize = 160;
/// The values of X beyond which its copies matter.
const LARGE: usize = 12_500_000;
/// Few compact paths have a larger basis than this, for each output.
const USUAL_RANK: usize = 32;
/// An L1 path with more active columns than this is left to descent, unless that crawls.
const USUAL_FACTOR: usize = 3000;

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

/// An estimate of the memory that some tasks need beyond their input, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    /// What they share and return.
    pub kept: usize,
    /// What the largest holds while it runs.
    pub running: usize,
    /// The threads that one task can keep busy. Running fewer tasks at once then costs no time.
    pub threads_each: usize,
}

/// The memory that [`run`](crate::run) needs for `tasks`.
#[must_use]
pub fn demand(tasks: &[(&Problem, Task)]) -> Demand {
    let mut demand = Demand { threads_each: 1, ..Demand::default() };
    let mut counted: HashSet<*const Problem> = HashSet::new();
    for (problem, task) in tasks {
        let (settings, mut longest) = (&problem.settings, 0);
        let least = task.requests.iter().map(|request| request.l1_ratio).fold(1.0, f64::min);
        let footprint = problem.footprint(&task.train, least);
        let copies = if settings.relax.is_empty() { 1 } else { 2 };
        for request in &task.requests {
            let (length, whole) = (request.length(), footprint.most_models);
            let models =
                if request.l1_ratio == 0.0 { whole.min(length * copies) } else { length * copies };
            // The caller holds each score twice more: with its training set, and on a curve.
            let scores = 24 * length * (settings.relax.len() + 1) * (2 + task.tests.len());
            let path = models * footprint.per_lambda;
            demand.kept += scores + if task.detail > Detail::Scores { path } else { 0 };
            // A path is held as the solver's points, and again as models.
            longest = longest.max(3 * path + PER_SOLUTION * length * copies);
        }
        demand.running = demand.running.max(footprint.running + longest);
        demand.kept += if counted.insert(*problem) { footprint.shared } else { 0 };
        let tiled = !(settings.family.is_least_squares() || settings.family.is_cox());
        let tall = !problem.x.is_sparse() && problem.x.rows() > 50 * problem.x.columns();
        if tiled && tall && problem.x.stored() > LARGE {
            demand.threads_each = 2;
        }
    }
    demand
}

impl Problem<'_> {
    /// A rough measure of a task's time, in array elements. A task with less than
    /// [`WORTH_SHARING`](crate::WORTH_SHARING) stays on its thread.
    #[must_use]
    pub fn effort(&self, task: &Task) -> usize {
        let (p, outputs) = (self.x.columns(), self.settings.family.outputs());
        let fits: usize = task.requests.iter().map(Request::length).sum();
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
        let (whole, entries) = self.x.sizes();
        let copied: usize = self.x.rounded().map(|span| span.len()).sum();
        let rounded = if l1_ratio > 0.0 { copied.div_ceil(4) } else { 0 };
        let mut shared = if self.merges(train) { self.summary_size(train) } else { 0 };
        if self.merges(train) && self.settings.impute == Some(Impute::Median) {
            // The middle of each cell's columns.
            shared += (10 * (train.len() * self.x.rows()).isqrt()).min(self.x.rows()) * whole;
        }
        if self.shares_rounded(train) {
            shared += self.x.rows() * rounded;
        }
        let running = if self.is_tall(train) {
            let rows = n * (4 + self.targets() * outputs)
                / if self.merges(train) { train.len().max(1) } else { 1 };
            rows + 3 * self.markers() * p * p + factor(p * outputs)
        } else {
            let rounded = if self.shares_rounded(train) { 0 } else { n * rounded };
            // The columns in use are copied in f64 for exact gradients, and in f32 for descent.
            let columns = n * active.min(whole) + n * active.min(whole / 2 + 64).min(whole) / 2;
            // Many sparse entries are read in place, and have only the copy for descent.
            let sparse = 3 * entries / 2 + 3 * entries.min(1 << 21);
            let size = if self.x.is_sparse() {
                active.min(self.x.stored().isqrt() * 4)
            } else {
                active.min(2 * n) * outputs
            };
            let newton = factor(if l1_ratio > 0.0 { size.min(USUAL_FACTOR) } else { size });
            // Calls in use are copied as they are packed.
            let calls = n * active.min(self.x.packed()) / 32;
            rounded + columns + calls + sparse + newton + 24 * n * outputs
        };
        let dense = !self.x.is_sparse() && self.settings.bounds.is_empty();
        let compact = self.settings.compact && l1_ratio == 0.0 && p > n && dense;
        Footprint {
            most_models: if compact { n.div_ceil(outputs).min(USUAL_RANK) } else { usize::MAX },
            shared: 8 * shared,
            running: 8 * (running + vectors),
            per_lambda: 8 * active * outputs,
        }
    }
}
