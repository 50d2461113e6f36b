//! Every loss's derivatives agree with finite differences.

use proptest::prelude::*;

use super::{Cox, Family, Loss, Sample, log_cumulative_hazard};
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
    fn residuals_are_the_gradient_with_the_sum_of_the_diagonal(family in families(), rows in 4..40usize, seed: u64) {
        let mut draws = Draws(seed);
        let loss = loss_of(family, rows, &mut draws);
        let n = loss.weights().len();
        let mut eta = draws.vector(n * family.outputs(), -2.0, 2.0);
        let (_, neg_gradient, mut state) = evaluate(&*loss, &eta, &eta, 0.0);
        let (mut diagonal, mut total) = (vec![0.0; n], 0.0);
        for output in 0..family.outputs() {
            loss.diagonal(0..n, &state, (output, output), &mut diagonal);
            total += diagonal.iter().sum::<f64>();
        }
        prop_assert!((loss.residuals(0..n, &mut eta, &mut state) - total).abs() <= 1e-9 * total.max(1.0));
        prop_assert_eq!(eta, neg_gradient);
    }

    #[test]
    fn the_diagonal_is_at_least_that_of_the_hessian(family in families(), rows in 4..20usize, seed: u64) {
        let mut draws = Draws(seed);
        let loss = loss_of(family, rows, &mut draws);
        let n = loss.weights().len();
        let eta = draws.vector(n * family.outputs(), -2.0, 2.0);
        let (state, mut diagonal, mut column) = (evaluate(&*loss, &eta, &eta, 0.0).2, vec![0.0; n], vec![0.0; n]);
        loss.diagonal(0..n, &state, (0, 0), &mut diagonal);
        for i in 0..n {
            let unit: Vec<f64> = (0..n).map(|k| f64::from(k == i)).collect();
            loss.hessian_vector(0..n, &state, (0, 0), &unit, &mut column);
            let over = diagonal[i] - column[i];
            prop_assert!(over > -1e-12 && (family.is_cox() || over < 1e-12));
        }
    }

    #[test]
    fn breslows_likelihood_hessian_and_hazard_match_sums_over_each_risk_set(
        rows in 4..400usize,
        // Far beyond what a running sum could take out again, and then beyond the range of exp.
        spread in prop::sample::select(vec![1.0, 90.0, 2000.0]),
        seed: u64,
    ) {
        let mut draws = Draws(seed);
        let mut sample = draws.sample(Family::Cox { efron: false }, &vec![0.0; rows]);
        sample.y.iter_mut().for_each(|time| *time += (30.0 * draws.uniform()).floor() / 32.0);
        sample.offset.clear();
        let (cox, eta) = (Cox::of_unordered(&mut sample, false).0, draws.vector(rows, -spread, spread));
        let Sample { y, event, start, stratum, weight, .. } = &sample;
        let log_sum = |terms: Vec<f64>| {
            let top = terms.iter().copied().fold(f64::MIN, f64::max);
            top + terms.iter().map(|term| (term - top).exp()).sum::<f64>().ln()
        };
        let before = |i: usize, j: usize| stratum.get(i) == stratum.get(j) && y[i] <= y[j];
        let (mut loss, mut residuals, mut jumps) = (0.0, vec![0.0; rows], Vec::new());
        let (vector, mut product) = (draws.vector(rows, -1.0, 1.0), vec![0.0; rows]);
        for i in (0..rows).filter(|&i| event[i] > 0.0) {
            let at_risk = (0..rows).filter(|&j| before(i, j) && start.get(j).is_none_or(|&start| start < y[i]));
            let total = log_sum(at_risk.clone().map(|j| weight[j].ln() + eta[j]).collect());
            loss += weight[i] * (total - eta[i]);
            residuals[i] += weight[i];
            let share = |j: usize| weight[j] * (eta[j] - total).exp();
            let mean: f64 = at_risk.clone().map(|j| share(j) * vector[j]).sum();
            for j in at_risk {
                residuals[j] -= weight[i] * share(j);
                product[j] += weight[i] * share(j) * (vector[j] - mean);
            }
            jumps.push((i, weight[i].ln() - total));
        }
        let found = evaluate(&cox, &eta, &eta, 0.0);
        prop_assert!((found.0 - loss).abs() < 1e-11 * spread * rows as f64);
        prop_assert!(found.1.iter().zip(residuals).all(|(a, b)| (a - b).abs() < 1e-9));
        let mut curved = vec![0.0; rows];
        cox.hessian_vector(0..rows, &found.2, (0, 0), &vector, &mut curved);
        prop_assert!(curved.iter().zip(product).all(|(a, b)| (a - b).abs() < 1e-9 * rows as f64));
        let (events, log_hazard) = log_cumulative_hazard(sample.clone(), &eta, false);
        for (&row, log_hazard) in events.iter().zip(log_hazard) {
            let earlier = jumps.iter().filter(|jump| before(jump.0, row as usize));
            prop_assert!((log_hazard - log_sum(earlier.map(|jump| jump.1).collect())).abs() < 1e-10);
        }
    }
}
