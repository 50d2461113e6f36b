//! The multinomial family, with one linear predictor for each class present.

use std::ops::Range;

use super::{Glm, Loss, Sample, Start};
use crate::kernels::{dot, exp, larger, ln, vectorized};

/// Added to the diagonal, to keep the Hessian positive where 1 - p has lost its digits.
const ROUNDING: f64 = 1e-14;

/// Turns the η of each class, for as many rows as `normalizer` has, into probabilities. Leaves
/// ln Σₖ exp ηₖ in `normalizer`.
#[inline(always)]
pub fn softmax(eta: &[f64], probability: &mut [f64], normalizer: &mut [f64], total: &mut [f64]) {
    probabilities(eta, probability, normalizer, total);
    normalizer.iter_mut().zip(total).for_each(|(largest, share)| *largest -= ln(*share));
}

/// As [`softmax`], but leaves each row's largest η, and the probability of that class.
#[inline(always)]
fn probabilities(eta: &[f64], probability: &mut [f64], largest: &mut [f64], total: &mut [f64]) {
    let n = largest.len();
    let total = &mut total[..n];
    largest.fill(f64::NEG_INFINITY);
    total.fill(0.0);
    for eta in eta.chunks_exact(n) {
        for i in 0..n {
            largest[i] = larger(eta[i], largest[i]);
        }
    }
    for (eta, probability) in eta.chunks_exact(n).zip(probability.chunks_exact_mut(n)) {
        for i in 0..n {
            probability[i] = exp(eta[i] - largest[i]);
            total[i] += probability[i];
        }
    }
    for i in 0..n {
        total[i] = 1.0 / total[i];
    }
    for probability in probability.chunks_exact_mut(n) {
        for i in 0..n {
            probability[i] *= total[i];
        }
    }
}

/// The loss of a sample that has only two of the `classes`. It is binomial, as it would be if no
/// other row had a third. The first class has η = 0, and the second its log odds.
pub(super) fn of_two(
    mut sample: Sample,
    intercept: bool,
    [first, second]: [usize; 2],
    classes: usize,
) -> (Glm, Start) {
    sample.y.iter_mut().for_each(|y| *y = f64::from(*y == second as f64));
    sample.offset =
        sample.offsets(second).iter().zip(sample.offsets(first)).map(|(b, a)| b - a).collect();
    let (loss, start) = Glm::binomial(sample, intercept);
    let mut intercepts = vec![f64::NEG_INFINITY; classes];
    (intercepts[first], intercepts[second]) = (0.0, start.intercepts[0]);
    (loss, Start { intercepts, outputs: vec![second], ..start })
}

pub struct Multinomial {
    weight: Vec<f64>,
    /// For each class, the weight of its own rows and 0 elsewhere.
    members: Vec<Vec<f64>>,
    /// For each class, the offset plus the starting intercept.
    shift: Vec<Vec<f64>>,
}

impl Multinomial {
    pub(super) fn new(sample: &Sample, intercept: bool, classes: usize) -> (Self, Start) {
        let mut loss =
            Self { weight: sample.weight.clone(), members: Vec::new(), shift: Vec::new() };
        let mut start = Start { intercepts: vec![f64::NEG_INFINITY; classes], ..Start::default() };
        for class in 0..classes {
            let membership =
                |(&y, &weight): (&f64, &f64)| if y == class as f64 { weight } else { 0.0 };
            let members: Vec<f64> = sample.y.iter().zip(&sample.weight).map(membership).collect();
            let share: f64 = members.iter().sum();
            if share > 0.0 {
                let offsets = sample.offsets(class);
                let level =
                    if intercept { share.ln() - dot(&sample.weight, &offsets) } else { 0.0 };
                start.intercepts[class] = level;
                start.outputs.push(class);
                loss.members.push(members);
                loss.shift.push(offsets.iter().map(|offset| offset + level).collect());
            }
        }
        start.settled = start.outputs.len() < 2;
        (loss, start)
    }

    /// Without `LOSS`, the loss is not worked out and the sum is that of the curvatures.
    fn apply<const LOSS: bool>(
        &self,
        rows: Range<usize>,
        eta: &mut [f64],
        state: &mut [f64],
    ) -> f64 {
        let n = rows.len();
        let weight = &self.weight[rows.start..][..n];
        let (probability, spare) = state.split_at_mut(eta.len());
        let (terms, spare) = spare.split_at_mut(n);
        vectorized!({
            for (eta, shift) in eta.chunks_exact_mut(n).zip(&self.shift) {
                eta.iter_mut().zip(&shift[rows.start..]).for_each(|(eta, shift)| *eta += shift);
            }
            if LOSS {
                softmax(eta, probability, terms, spare);
            } else {
                probabilities(eta, probability, terms, spare);
                terms.fill(0.0);
            }
            let (terms, mut own) = (&mut terms[..n], 0.0);
            for (k, eta) in eta.chunks_exact_mut(n).enumerate() {
                let members = &self.members[k][rows.start..][..n];
                let probability = &probability[k * n..][..n];
                if LOSS {
                    own += dot(members, eta);
                }
                for i in 0..n {
                    eta[i] = members[i] - weight[i] * probability[i];
                    if !LOSS {
                        terms[i] += probability[i] * (1.0 - probability[i]) + ROUNDING;
                    }
                }
            }
            dot(weight, terms) - own
        })
    }
}

impl Loss for Multinomial {
    fn weights(&self) -> &[f64] {
        &self.weight
    }

    fn state_width(&self) -> usize {
        self.members.len() + 2
    }

    fn evaluate(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        self.apply::<true>(rows, eta, state)
    }

    fn residuals(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        self.apply::<false>(rows, eta, state)
    }

    fn coupling<'s>(
        &self,
        rows: Range<usize>,
        state: &'s [f64],
        output: usize,
    ) -> Option<&'s [f64]> {
        Some(&state[output * rows.len()..][..rows.len()])
    }

    fn diagonal(&self, rows: Range<usize>, state: &[f64], (k, l): (usize, usize), out: &mut [f64]) {
        let n = rows.len();
        let (weight, out) = (&self.weight[rows.start..][..n], &mut out[..n]);
        let (p_k, p_l) = (&state[k * n..][..n], &state[l * n..][..n]);
        let (same, least) = if k == l { (1.0, ROUNDING) } else { (0.0, 0.0) };
        vectorized!({
            for i in 0..n {
                out[i] = weight[i] * (p_l[i] * (same - p_k[i]) + least);
            }
        });
    }
}
