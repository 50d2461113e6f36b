//! Cox's partial likelihood, with strata, late entry, and Efron's or Breslow's treatment of ties.

mod comparisons;
mod risk_sets;

use std::ops::Range;

use comparisons::Comparisons;
pub use risk_sets::risk_order;
use risk_sets::{Levels, RiskSets, Step};

use super::{LEAST_CURVATURE, Loss, Sample};
use crate::kernels::{dot, exp, ln, vectorized};

/// A row's risk is kept as exp(η - level). Its level is 0, or η itself if that is further than this
/// from 0, so that neither sums nor their squares overflow however far apart the risks are.
const HEADROOM: f64 = 100.0;

/// The share of its diagonal bound that is added to the Hessian. A sum of columns that is constant
/// within every risk set has only rounding error for a gradient, and needs a larger curvature.
const FLOOR: f64 = 1e-10;

pub struct Cox {
    weight: Vec<f64>,
    offset: Vec<f64>,
    /// The weight of a row with an event, and 0 otherwise.
    observed: Vec<f64>,
    /// For each event, the weight of its term ln(denominator): the mean over its ties under Efron.
    mass: Vec<f64>,
    sets: RiskSets,
}

/// The parts of the state, each with room for a value per row.
const RISK: usize = 0;
/// The risk times the cumulative hazard: the events that the model expects of the row.
const EXPECTED: usize = 1;
/// For each event, 1 / denominator.
const RECIPROCAL: usize = 2;
const LEVEL: usize = 3;

impl Cox {
    /// The rows of `sample` must be in [`risk_order`].
    pub fn new(sample: Sample, efron: bool) -> Self {
        let sets = RiskSets::new(&sample, efron);
        let observed: Vec<f64> =
            sample.weight.iter().zip(&sample.event).map(|(w, e)| w * e).collect();
        let mut mass = Vec::with_capacity(sets.departed.len());
        for tied in sets.steps.iter().map(|step| &observed[step.rows()]) {
            let mean = tied.iter().sum::<f64>() / tied.len() as f64;
            mass.extend(tied.iter().map(|&own| if efron { mean } else { own }));
        }
        Self { offset: sample.offsets(0), weight: sample.weight, observed, mass, sets }
    }

    /// The partial likelihood of the rows of `sample` that weigh anything, without offsets, and
    /// those rows in risk order. `sample` is left in that order too, but for its offsets.
    pub fn of_unordered(sample: &mut Sample, efron: bool) -> (Self, Vec<u32>) {
        let mut order: Vec<u32> = (0..sample.y.len() as u32).collect();
        risk_order(&mut order, &sample.y, &sample.event, &sample.stratum);
        order.retain(|&i| sample.weight[i as usize] > 0.0);
        let Sample { y, event, start, stratum, weight, .. } = sample;
        for values in [y, event, start, stratum, weight].into_iter().filter(|v| !v.is_empty()) {
            *values = order.iter().map(|&i| values[i as usize]).collect();
        }
        (Self::new(Sample { offset: Vec::new(), ..sample.clone() }, efron), order)
    }

    /// Which rows of `sample`, in [`risk_order`], are compared. `None` if all are, or none is.
    pub fn comparisons(sample: &Sample) -> Option<Comparisons> {
        Comparisons::new(sample)
    }

    /// The lower bound of the loss, approached when each event outranks the rest of its risk set.
    pub fn saturated(&self) -> f64 {
        let of_step = |step: &Step| -> f64 {
            let total: f64 = self.observed[step.rows()].iter().sum();
            let term = |k: usize| self.mass[k] * (total * (1.0 - self.sets.departed[k])).ln();
            step.events.clone().map(term).sum()
        };
        self.sets.steps.iter().map(of_step).sum()
    }

    /// As [`Loss::evaluate`], with the levels of the sums.
    #[inline(always)]
    fn evaluate_all(&self, eta: &mut [f64], state: &mut [f64]) -> (f64, Levels) {
        let (n, events) = (eta.len(), self.mass.len());
        let (risk, state) = state.split_at_mut(n);
        let (expected, state) = state.split_at_mut(n);
        let (denominator, level) = state.split_at_mut(n);
        let (denominator, level) = (&mut denominator[..events], &mut level[..n]);
        let (weight, offset, observed) =
            (&self.weight[..n], &self.offset[..n], &self.observed[..n]);
        for i in 0..n {
            let total = eta[i] + offset[i];
            level[i] = if total.abs() > HEADROOM { total } else { 0.0 };
            eta[i] = total - level[i];
            risk[i] = weight[i] * exp(eta[i]);
        }
        let (levels, mut values) = (self.sets.levels(level), self.sets.zeros());
        values[..n].copy_from_slice(risk);
        self.sets.sum_over_rows(&levels, &mut values, denominator);

        let (terms, mass) = (&mut expected[..events], &self.mass[..events]);
        for k in 0..events {
            (terms[k], denominator[k]) = (ln(denominator[k]), 1.0 / denominator[k]);
        }
        let loss = dot(mass, terms) - dot(observed, eta) + self.sets.rise(&levels, observed);

        let reciprocal = denominator;
        (0..events).for_each(|k| terms[k] = mass[k] * reciprocal[k]);
        self.sets.sum_over_events(&levels, terms, &mut values);
        let hazard = &values[..n];
        for i in 0..n {
            expected[i] = risk[i] * hazard[i];
            eta[i] = observed[i] - expected[i];
        }
        (loss, levels)
    }

    #[inline(always)]
    fn multiply(&self, state: &[f64], vector: &[f64], out: &mut [f64]) {
        let (n, events) = (self.weight.len(), self.mass.len());
        let [risk, expected, reciprocal, level] =
            [RISK, EXPECTED, RECIPROCAL, LEVEL].map(|part| &state[part * n..][..n]);
        let (vector, out, weight) = (&vector[..n], &mut out[..n], &self.weight[..n]);
        let (levels, mut values) = (self.sets.levels(level), self.sets.zeros());
        values[..n].iter_mut().enumerate().for_each(|(i, value)| *value = risk[i] * vector[i]);
        // The change in each denominator, times mass / denominator².
        let change = &mut out[..events];
        self.sets.sum_over_rows(&levels, &mut values, change);
        for ((change, mass), reciprocal) in change.iter_mut().zip(&self.mass).zip(reciprocal) {
            *change = mass * (*change * reciprocal) * reciprocal;
        }
        self.sets.sum_over_events(&levels, change, &mut values);
        let shared = &values[..n];
        for i in 0..n {
            let own = (1.0 + FLOOR) * expected[i] + LEAST_CURVATURE * weight[i];
            out[i] = own * vector[i] - risk[i] * shared[i];
        }
    }
}

/// The baseline hazard of each stratum of `sample`: Efron's estimate or Breslow's. `eta` has the
/// rows' log risks, without offsets.
///
/// For each event time, by stratum and then ascending, it gives a row that has the event then, and
/// the log of the cumulative hazard for a log risk of 0.
#[must_use]
pub fn log_cumulative_hazard(mut sample: Sample, eta: &[f64], efron: bool) -> (Vec<u32>, Vec<f64>) {
    let offsets = sample.offsets(0);
    let (cox, order) = Cox::of_unordered(&mut sample, efron);
    let mut eta: Vec<f64> = order.iter().map(|&i| eta[i as usize] + offsets[i as usize]).collect();
    let (n, mut found) = (eta.len(), (Vec::new(), Vec::new()));
    let mut state = vec![0.0; n * cox.state_width()];
    let levels = cox.evaluate_all(&mut eta, &mut state).1;
    for steps in &cox.sets.strata {
        // On the log scale, since risks can be too far apart to add otherwise.
        let mut total = f64::NEG_INFINITY;
        for at in steps.clone().rev() {
            let step = &cox.sets.steps[at];
            let terms = step.events.clone().map(|k| cox.mass[k] * state[RECIPROCAL * n + k]);
            let jump = terms.sum::<f64>().ln() - levels.of(n + at);
            total = total.max(jump) + (-(total - jump).abs()).exp().ln_1p();
            found.0.push(order[step.row]);
            found.1.push(total);
        }
    }
    found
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
            || self.evaluate_all(eta, state).0,
        )
    }

    fn couples_rows(&self) -> bool {
        true
    }

    /// An upper bound, which leaves out each row's share of its own risk sets.
    fn diagonal(&self, rows: Range<usize>, state: &[f64], _: usize, out: &mut [f64]) {
        let n = rows.len();
        for i in 0..n {
            out[i] = (1.0 + FLOOR) * state[EXPECTED * n + i] + LEAST_CURVATURE * self.weight[i];
        }
    }

    fn hessian_vector(
        &self,
        _: Range<usize>,
        state: &[f64],
        _: (usize, usize),
        vector: &[f64],
        out: &mut [f64],
    ) {
        vectorized(
            #[inline(always)]
            || self.multiply(state, vector, out),
        );
    }
}
