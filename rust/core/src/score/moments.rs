//! Squared errors and correlations, from the first two moments of y and of the predictions.

use super::{Metric, correlation};

/// The weighted mean and variance of y, less any offset, on a test set.
#[derive(Clone, Copy)]
pub struct Observed {
    pub mean: f64,
    pub variance: f64,
}

/// The same of one model's predictions, with their covariance with y.
pub struct Predicted {
    /// The mean of y less theirs.
    pub bias: f64,
    pub variance: f64,
    pub covariance: f64,
    /// The size of the terms that `variance` is a sum of.
    pub terms: f64,
}

impl Predicted {
    /// `None` if the score is below the share `cancelled` of the terms that it is the difference
    /// of. It has then lost its digits, and must be found from the rows.
    pub fn score(&self, metric: Metric, y: Observed, cancelled: f64) -> Option<f64> {
        if metric == Metric::Correlation {
            // Only the rows can tell a constant y from one that varies in its last digits.
            let varies = y.variance > f64::EPSILON * y.mean * y.mean;
            return (varies && self.variance >= cancelled * self.terms)
                .then(|| correlation::of_sums(self.covariance, self.variance, y.variance));
        }
        let error = y.variance - 2.0 * self.covariance + self.variance + self.bias * self.bias;
        (error >= cancelled * (y.variance + self.terms)).then_some(error)
    }
}
