//! Cox's partial likelihood, with Efron's or Breslow's treatment of ties.

use std::ops::Range;

use super::{LEAST_CURVATURE, Loss, Sample};
use crate::kernels::{dot, exp, larger, ln, vectorized};

/// Risks are exp(η - level). The level follows the largest η at risk to within this much, so that
/// neither sums nor their squares overflow however far apart the risks are.
const HEADROOM: f64 = 100.0;

/// Sorts rows by falling time, with events last among equal times. Every risk set is then a
/// prefix that ends with its events.
pub fn risk_order(rows: &mut [u32], time: &[f64], event: &[f64]) {
    rows.sort_by(|&a, &b| {
        let (a, b) = (a as usize, b as usize);
        (time[b] + 0.0).total_cmp(&(time[a] + 0.0)).then(event[a].total_cmp(&event[b]))
    });
}

/// One event time: the rows `first..end` join the risk set, and `events..end` have the event.
struct Step {
    first: usize,
    events: usize,
    end: usize,
}

pub struct Cox {
    weight: Vec<f64>,
    offset: Vec<f64>,
    /// The weight of a row with an event, and 0 otherwise.
    observed: Vec<f64>,
    /// The weight of the row's own term ln(denominator): the mean over its ties under Efron.
    mass: Vec<f64>,
    /// The share of the tied events' risk that has left the row's denominator.
    departed: Vec<f64>,
    steps: Vec<Step>,
}

/// The parts of the state, each with a value per row.
const RISK: usize = 0;
const HAZARD: usize = 1;
const RECIPROCAL: usize = 2;
/// At a step's first row, what turns sums at the previous level into sums at this one.
const CARRY: usize = 3;

impl Cox {
    /// The rows of `sample` must be in [`risk_order`].
    pub fn new(sample: Sample, efron: bool) -> Self {
        let n = sample.y.len();
        let observed: Vec<f64> =
            sample.weight.iter().zip(&sample.event).map(|(w, e)| w * e).collect();
        let (mut mass, mut departed) = (observed.clone(), vec![0.0; n]);
        let mut steps: Vec<Step> = Vec::new();
        for i in (0..n).filter(|&i| observed[i] > 0.0) {
            match steps.last_mut() {
                Some(step) if sample.y[step.events] == sample.y[i] => step.end = i + 1,
                last => {
                    let first = last.map_or(0, |step| step.end);
                    steps.push(Step { first, events: i, end: i + 1 });
                }
            }
        }
        for ties in steps.iter().filter(|_| efron).map(|step| step.events..step.end) {
            let (count, total) = (ties.len() as f64, observed[ties.clone()].iter().sum::<f64>());
            for (rank, i) in ties.enumerate() {
                (mass[i], departed[i]) = (total / count, rank as f64 / count);
            }
        }
        Self { offset: sample.offsets(0), weight: sample.weight, observed, mass, departed, steps }
    }

    /// The partial likelihood of the rows of `sample` that weigh anything, without offsets, and
    /// those rows in risk order. `sample` is left in that order too, but for its offsets.
    pub fn of_unordered(sample: &mut Sample, efron: bool) -> (Self, Vec<u32>) {
        let mut order: Vec<u32> = (0..sample.y.len() as u32).collect();
        risk_order(&mut order, &sample.y, &sample.event);
        order.retain(|&i| sample.weight[i as usize] > 0.0);
        for values in [&mut sample.y, &mut sample.event, &mut sample.weight] {
            *values = order.iter().map(|&i| values[i as usize]).collect();
        }
        (Self::new(Sample { offset: Vec::new(), ..sample.clone() }, efron), order)
    }

    /// The lower bound of the loss, approached when each event time outranks all later ones.
    pub fn saturated(&self) -> f64 {
        let of_step = |step: &Step| -> f64 {
            let total: f64 = self.observed[step.events..step.end].iter().sum();
            let term = |i: usize| self.mass[i] * (total * (1.0 - self.departed[i])).ln();
            (step.events..step.end).map(term).sum()
        };
        self.steps.iter().map(of_step).sum()
    }

    /// As [`Loss::evaluate`]. `levels` is told the level of each step.
    #[inline(always)]
    fn evaluate_all(&self, eta: &mut [f64], state: &mut [f64], mut levels: impl FnMut(f64)) -> f64 {
        let n = eta.len();
        let (risk, state) = state.split_at_mut(n);
        let (hazard, state) = state.split_at_mut(n);
        let (denominator, carry) = state.split_at_mut(n);
        let (weight, mass, observed) = (&self.weight[..n], &self.mass[..n], &self.observed[..n]);
        eta.iter_mut().zip(&self.offset).for_each(|(eta, offset)| *eta += offset);

        let mut level = f64::NEG_INFINITY;
        for step in &self.steps {
            let joining = &mut eta[step.first..step.end];
            let highest = joining.iter().fold(f64::NEG_INFINITY, |most, &eta| larger(eta, most));
            carry[step.first] = 1.0;
            if highest > level + HEADROOM {
                (carry[step.first], level) = ((level - highest).exp(), highest);
            }
            joining.iter_mut().for_each(|eta| *eta -= level);
            levels(level);
        }
        let at_risk = self.steps.last().map_or(0, |step| step.end);
        eta[at_risk..].fill(0.0);
        for i in 0..n {
            risk[i] = weight[i] * exp(eta[i]);
        }

        denominator.fill(1.0);
        let mut total = 0.0;
        for step in &self.steps {
            let tied: f64 = risk[step.events..step.end].iter().sum();
            let censored: f64 = risk[step.first..step.events].iter().sum();
            total = total * carry[step.first] + (censored + tied);
            for i in step.events..step.end {
                denominator[i] = total - self.departed[i] * tied;
            }
        }
        for i in 0..n {
            (hazard[i], denominator[i]) = (ln(denominator[i]), 1.0 / denominator[i]);
        }
        let loss = dot(mass, hazard) - dot(observed, eta);

        let reciprocal = denominator;
        self.sum_over_risk_sets(carry, hazard, |i| mass[i] * reciprocal[i]);
        for i in 0..n {
            eta[i] = observed[i] - risk[i] * hazard[i];
        }
        loss
    }

    /// Gives each row the sum of `term(i)` over the denominators `i` that hold it, in the share
    /// in which they do.
    #[inline(always)]
    fn sum_over_risk_sets(&self, carry: &[f64], out: &mut [f64], term: impl Fn(usize) -> f64) {
        out[self.steps.last().map_or(0, |step| step.end)..].fill(0.0);
        let mut total = 0.0;
        for step in self.steps.iter().rev() {
            let mut departed = 0.0;
            for i in step.events..step.end {
                total += term(i);
                departed += self.departed[i] * term(i);
            }
            for i in step.first..step.end {
                out[i] = if i < step.events { total } else { total - departed };
            }
            total *= carry[step.first];
        }
    }
}

/// The event times of `sample`, ascending, and the log of the cumulative hazard at each for a log
/// risk of 0: Efron's estimate or Breslow's. `eta` has the rows' log risks, without offsets.
#[must_use]
pub fn log_cumulative_hazard(mut sample: Sample, eta: &[f64], efron: bool) -> (Vec<f64>, Vec<f64>) {
    let offsets = sample.offsets(0);
    let (cox, order) = Cox::of_unordered(&mut sample, efron);
    let mut eta: Vec<f64> = order.iter().map(|&i| eta[i as usize] + offsets[i as usize]).collect();
    let (n, mut levels) = (eta.len(), Vec::new());
    let mut state = vec![0.0; n * cox.state_width()];
    cox.evaluate_all(&mut eta, &mut state, |level| levels.push(level));
    // On the log scale, since risks can be too far apart to add otherwise.
    let mut total = f64::NEG_INFINITY;
    let accumulate = |(step, level): (&Step, f64)| {
        let terms = (step.events..step.end).map(|i| cox.mass[i] * state[RECIPROCAL * n + i]);
        let jump = terms.sum::<f64>().ln() - level;
        total = total.max(jump) + (-(total - jump).abs()).exp().ln_1p();
        (sample.y[step.events], total)
    };
    cox.steps.iter().zip(levels).rev().map(accumulate).unzip()
}

impl Loss for Cox {
    fn weights(&self) -> &[f64] {
        &self.weight
    }

    fn state_width(&self) -> usize {
        4
    }

    fn evaluate(&self, _: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        vectorized(
            #[inline(always)]
            || self.evaluate_all(eta, state, |_| {}),
        )
    }

    fn couples_rows(&self) -> bool {
        true
    }

    /// An upper bound, which leaves out each row's share of its own risk sets.
    fn diagonal(&self, rows: Range<usize>, state: &[f64], _: usize, out: &mut [f64]) {
        let n = rows.len();
        for i in 0..n {
            out[i] = state[RISK * n + i] * state[HAZARD * n + i] + LEAST_CURVATURE * self.weight[i];
        }
    }

    fn hessian_vector(
        &self,
        rows: Range<usize>,
        state: &[f64],
        _: (usize, usize),
        vector: &[f64],
        out: &mut [f64],
    ) {
        let n = rows.len();
        let [risk, hazard, reciprocal, carry] =
            [RISK, HAZARD, RECIPROCAL, CARRY].map(|part| &state[part * n..][..n]);
        // The change in each denominator, times mass / denominator².
        let mut change = vec![0.0; n];
        let mut total = 0.0;
        for step in &self.steps {
            let moved = |rows: Range<usize>| rows.map(|i| risk[i] * vector[i]).sum::<f64>();
            let tied = moved(step.events..step.end);
            total = total * carry[step.first] + (moved(step.first..step.events) + tied);
            for i in step.events..step.end {
                let relative = (total - self.departed[i] * tied) * reciprocal[i];
                change[i] = self.mass[i] * relative * reciprocal[i];
            }
        }
        self.sum_over_risk_sets(carry, out, |i| change[i]);
        for i in 0..n {
            let least = LEAST_CURVATURE * self.weight[i] * vector[i];
            out[i] = risk[i] * (hazard[i] * vector[i] - out[i]) + least;
        }
    }
}
