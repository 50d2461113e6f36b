//! Binomial rows of several trials are scored as a row of successes and a row of failures.

use crate::family::Sample;

/// The rows that have both outcomes, each with its share of successes.
#[derive(Default)]
pub struct Mixed(Vec<(usize, f64)>);

impl Mixed {
    /// Leaves each such row of `sample` its successes, and appends a row for its failures.
    pub fn split(sample: &mut Sample) -> Self {
        let shares = sample.y.iter().copied().enumerate();
        let mixed: Vec<_> = shares.filter(|&(_, share)| 0.0 < share && share < 1.0).collect();
        for &(i, share) in &mixed {
            sample.y.push(0.0);
            sample.weight.push(sample.weight[i] * (1.0 - share));
            (sample.y[i], sample.weight[i]) = (1.0, sample.weight[i] * share);
        }
        Self(mixed)
    }

    /// Gives the appended rows their values.
    pub fn extend(&self, values: &mut Vec<f64>) {
        self.0.iter().for_each(|&(i, _)| values.push(values[i]));
    }

    /// Gives both parts of a row its mean loss over its trials. A `deviance` is measured from that
    /// of predicting the row's own share.
    pub fn join(&self, losses: &mut [f64], deviance: bool) {
        for (failures, &(i, share)) in (losses.len() - self.0.len()..).zip(&self.0) {
            let mut loss = share * losses[i] + (1.0 - share) * losses[failures];
            if deviance {
                loss += 2.0 * (share * share.ln() + (1.0 - share) * (-share).ln_1p());
            }
            (losses[i], losses[failures]) = (loss, loss);
        }
    }
}
