//! Cox's partial likelihood, with strata, late entry, and Efron's or Breslow's treatment of ties.

mod comparisons;
mod graph;
mod risk_sets;
mod running;
mod timeline;

use std::ops::Range;

use comparisons::Comparisons;
use risk_sets::{Levels, RiskSets};
use timeline::Step;
pub use timeline::risk_order;

use super::{LEAST_CURVATURE, Loss, Sample};
use crate::kernels::{dot, exp, ln, sum, vectorized};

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
/// The rows' levels. The first is NaN if running sums serve, which need none.
const LEVEL: usize = 3;

#[inline(always)]
fn parts(state: &mut [f64], n: usize) -> [&mut [f64]; 4] {
    let (risk, state) = state.split_at_mut(n);
    let (expected, state) = state.split_at_mut(n);
    let (reciprocal, level) = state.split_at_mut(n);
    [risk, expected, reciprocal, &mut level[..n]]
}

impl Cox {
    /// The rows of `sample` must be in [`risk_order`].
    pub fn new(sample: Sample, efron: bool) -> Self {
        let sets = RiskSets::new(&sample, efron);
        let observed: Vec<f64> =
            sample.weight.iter().zip(&sample.event).map(|(w, e)| w * e).collect();
        let mut mass = Vec::with_capacity(sets.departed.len());
        for tied in sets.timeline.steps.iter().map(|step| &observed[step.rows()]) {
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
        self.sets.timeline.steps.iter().map(of_step).sum()
    }

    /// The loss alone, which takes about half as long as [`Loss::evaluate`]. η and `state` are
    /// scratch.
    pub fn value(&self, eta: &mut [f64], state: &mut [f64]) -> f64 {
        vectorized!({
            let levels = self.sum_risks(eta, state);
            self.loss(&levels, eta, state)
        })
    }

    fn levels(&self, of_rows: &[f64]) -> Levels {
        if of_rows.first().is_none_or(|level| level.is_nan()) {
            Levels::default()
        } else {
            self.sets.levels(of_rows)
        }
    }

    /// Leaves the risks and their levels in `state`, with the denominators where their reciprocals
    /// belong. η gains its offset and loses its level.
    #[inline(always)]
    fn sum_risks(&self, eta: &mut [f64], state: &mut [f64]) -> Levels {
        let (n, mut near) = (eta.len(), true);
        let [risk, _, denominator, level] = parts(state, n);
        let (weight, offset) = (&self.weight[..n], &self.offset[..n]);
        for i in 0..n {
            eta[i] += offset[i];
            near &= eta[i].abs() <= HEADROOM;
            risk[i] = weight[i] * exp(eta[i]);
        }
        if near && self.sets.running.suits(risk) {
            level[..n.min(1)].fill(f64::NAN);
        } else {
            for i in 0..n {
                level[i] = if eta[i].abs() > HEADROOM { eta[i] } else { 0.0 };
                eta[i] -= level[i];
                risk[i] = weight[i] * exp(eta[i]);
            }
        }
        let levels = self.levels(level);
        self.sets.sum_over_rows(&levels, risk, &mut denominator[..self.mass.len()]);
        levels
    }

    /// The loss, from what [`sum_risks`](Self::sum_risks) left.
    #[inline(always)]
    fn loss(&self, levels: &Levels, eta: &[f64], state: &mut [f64]) -> f64 {
        let ([_, logs, denominator, _], events) = (parts(state, eta.len()), self.mass.len());
        let own = dot(&self.observed, eta) - self.sets.rise(levels, &self.observed);
        logs.iter_mut().zip(&denominator[..events]).for_each(|(log, &sum)| *log = ln(sum));
        dot(&self.mass, logs) - own
    }

    /// Goes on from [`sum_risks`](Self::sum_risks): completes `state`, and writes the negative
    /// gradient over η.
    #[inline(always)]
    fn differentiate(&self, levels: &Levels, eta: &mut [f64], state: &mut [f64]) {
        let (n, observed) = (eta.len(), &self.observed[..eta.len()]);
        let [risk, expected, reciprocal, _] = parts(state, n);
        for ((term, reciprocal), mass) in expected.iter_mut().zip(reciprocal).zip(&self.mass) {
            *reciprocal = 1.0 / *reciprocal;
            *term = mass * *reciprocal;
        }
        self.sets.sum_over_events(levels, &mut expected[..self.mass.len()], eta);
        for i in 0..n {
            expected[i] = risk[i] * eta[i];
            eta[i] = observed[i] - expected[i];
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
    let levels = cox.sum_risks(&mut eta, &mut state);
    for steps in &cox.sets.timeline.strata {
        // On the log scale, since risks can be too far apart to add otherwise.
        let mut total = f64::NEG_INFINITY;
        for step in cox.sets.timeline.steps[steps.clone()].iter().rev() {
            let terms = step.events.clone().map(|k| cox.mass[k] / state[RECIPROCAL * n + k]);
            let jump = terms.sum::<f64>().ln() - levels.of(n + step.events.start);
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
        vectorized!({
            let levels = self.sum_risks(eta, state);
            let loss = self.loss(&levels, eta, state);
            self.differentiate(&levels, eta, state);
            loss
        })
    }

    fn residuals(&self, _: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        vectorized!(self.differentiate(&self.sum_risks(eta, state), eta, state));
        sum(&state[EXPECTED * eta.len()..][..eta.len()])
    }

    fn couples_rows(&self) -> bool {
        true
    }

    /// An upper bound, which leaves out each row's share of its own risk sets.
    fn diagonal(&self, rows: Range<usize>, state: &[f64], _: (usize, usize), out: &mut [f64]) {
        let n = rows.len();
        for i in 0..n {
            out[i] = (1.0 + FLOOR) * state[EXPECTED * n + i] + LEAST_CURVATURE * self.weight[i];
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
        let (n, mut changes) = (rows.len(), vec![0.0; self.mass.len()]);
        let [risk, expected, reciprocal, level] =
            [RISK, EXPECTED, RECIPROCAL, LEVEL].map(|part| &state[part * n..][..n]);
        let levels = self.levels(level);
        vectorized!({
            let (weight, vector, out) = (&self.weight[..n], &vector[..n], &mut out[..n]);
            for i in 0..n {
                out[i] = risk[i] * vector[i];
            }
            // The change in each denominator, times mass / denominator², lowers the hazards.
            self.sets.sum_over_rows(&levels, out, &mut changes);
            for ((change, mass), reciprocal) in changes.iter_mut().zip(&self.mass).zip(reciprocal) {
                *change = mass * (*change * reciprocal) * reciprocal;
            }
            self.sets.sum_over_events(&levels, &mut changes, out);
            for i in 0..n {
                let own = (1.0 + FLOOR) * expected[i] + LEAST_CURVATURE * weight[i];
                out[i] = own * vector[i] - risk[i] * out[i];
            }
        });
    }
}
