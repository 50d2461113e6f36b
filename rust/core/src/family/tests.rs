//! Every loss's derivatives agree with finite differences.

use proptest::prelude::*;

use super::{Cox, Family, Loss, log_cumulative_hazard};
use crate::kernels::dot;
use crate::testing::{Draws, families, seeded};

const STEP: f64 = 1e-5;

fn loss_of(family: Family, rows: usize, draws: &mut Draws) -> Box<dyn Loss> {
    let mut sample = draws.sample(family, &vec![0.0; rows]);
    if family.is_cox() {
        Cox::of_unordered(&mut sample, true);
    }
    family.loss(sample, true).0
}

/// The loss, its negative gradient and its state, `length` along `direction` from `eta`.
fn evaluate(
    loss: &dyn Loss,
    eta: &[f64],
    direction: &[f64],
    length: f64,
) -> (f64, Vec<f64>, Vec<f64>) {
    let n = loss.weights().len();
    let mut moved: Vec<f64> = eta.iter().zip(direction).map(|(eta, d)| eta + length * d).collect();
    let mut state = vec![0.0; n * loss.state_width()];
    (loss.evaluate(0..n, &mut moved, &mut state), moved, state)
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn gradients_and_hessians_match_finite_differences(family in families(), rows in 4..40usize, seed: u64) {
        let mut draws = Draws(seed);
        let loss = loss_of(family, rows, &mut draws);
        let (n, outputs) = (loss.weights().len(), family.outputs());
        let [eta, direction] = [(); 2].map(|()| draws.vector(n * outputs, -2.0, 2.0));
        let [below, here, above] = [-STEP, 0.0, STEP].map(|step| evaluate(&*loss, &eta, &direction, step));
        prop_assert!(((below.0 - above.0) / (2.0 * STEP) - dot(&here.1, &direction)).abs() < 1e-7);

        for to in 0..outputs {
            let (mut total, mut part) = (vec![0.0; n], vec![0.0; n]);
            for (from, vector) in direction.chunks(n).enumerate() {
                loss.hessian_vector(0..n, &here.2, (from, to), vector, &mut part);
                total.iter_mut().zip(&part).for_each(|(total, part)| *total += part);
            }
            for i in 0..n {
                let expected = (below.1[to * n + i] - above.1[to * n + i]) / (2.0 * STEP);
                prop_assert!((total[i] - expected).abs() < 1e-7);
            }
        }
    }

    #[test]
    fn the_diagonal_is_at_least_that_of_the_hessian(family in families(), rows in 4..20usize, seed: u64) {
        let mut draws = Draws(seed);
        let loss = loss_of(family, rows, &mut draws);
        let n = loss.weights().len();
        let eta = draws.vector(n * family.outputs(), -2.0, 2.0);
        let (state, mut diagonal, mut column) = (evaluate(&*loss, &eta, &eta, 0.0).2, vec![0.0; n], vec![0.0; n]);
        loss.diagonal(0..n, &state, 0, &mut diagonal);
        for i in 0..n {
            let unit: Vec<f64> = (0..n).map(|k| f64::from(k == i)).collect();
            loss.hessian_vector(0..n, &state, (0, 0), &unit, &mut column);
            let over = diagonal[i] - column[i];
            prop_assert!(over > -1e-12 && (family.is_cox() || over < 1e-12));
        }
    }

    #[test]
    fn breslows_hazard_adds_the_events_over_the_risk_at_each_time(rows in 4..40usize, seed: u64) {
        let mut draws = Draws(seed);
        // Risks far enough apart to change the level that sums are kept at.
        let eta = draws.vector(rows, -150.0, 150.0);
        let sample = draws.sample(Family::Cox { efron: false }, &vec![0.0; rows]);
        let (times, log_hazard) = log_cumulative_hazard(sample.clone(), &eta, false);
        let mut total = 0.0;
        for (&time, log_hazard) in times.iter().zip(log_hazard) {
            let events = (0..rows).filter(|&i| sample.y[i] == time).map(|i| sample.event[i] * sample.weight[i]);
            let at_risk = (0..rows).filter(|&i| sample.y[i] >= time);
            let risk: f64 = at_risk.map(|i| sample.weight[i] * (eta[i] + sample.offset[i]).exp()).sum();
            total += events.sum::<f64>() / risk;
            prop_assert!((log_hazard - total.ln()).abs() < 1e-10);
        }
    }
}
