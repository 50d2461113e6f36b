//! Least squares for one response or several, each with a linear predictor of its own.

use std::ops::Range;

use super::{Loss, Sample, Start};
use crate::kernels::{axpy, sum, vectorized};
use crate::linalg::{centre, is_constant};

/// The sum of the responses' squared losses. They do not act on each other.
pub struct Gaussian {
    /// Less its offset, and centred here, once, so that a large mean costs no precision later.
    y: Vec<f64>,
    weight: Vec<f64>,
}

impl Gaussian {
    pub(super) fn new(sample: Sample, intercept: bool) -> (Self, Start) {
        let (Sample { mut y, weight, offset, .. }, mut start) =
            (sample, Start { settled: true, ..Start::default() });
        axpy(-1.0, &offset, &mut y);
        for (output, y) in y.chunks_mut(weight.len()).enumerate() {
            let mean = if intercept { centre(y, &weight, 1.0) } else { 0.0 };
            let variance: f64 = y.iter().zip(&weight).map(|(y, w)| w * y * y).sum();
            start.intercepts.push(mean);
            start.outputs.push(output);
            start.settled &= is_constant(mean, variance.sqrt());
        }
        (Self { y, weight }, start)
    }
}

impl Loss for Gaussian {
    fn weights(&self) -> &[f64] {
        &self.weight
    }

    fn state_width(&self) -> usize {
        1
    }

    fn evaluate(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        let (n, weight, mut total) = (rows.len(), &self.weight[rows.clone()], 0.0);
        for (eta, y) in eta.chunks_exact_mut(n).zip(self.y.chunks(self.weight.len())) {
            vectorized!({
                for (((eta, y), w), loss) in
                    eta.iter_mut().zip(&y[rows.start..]).zip(weight).zip(&mut *state)
                {
                    let residual = y - *eta;
                    (*eta, *loss) = (w * residual, w * (0.5 * residual * residual));
                }
            });
            total += sum(&state[..n]);
        }
        total
    }

    fn residuals(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        self.evaluate(rows.clone(), eta, state);
        (eta.len() / rows.len()) as f64 * sum(&self.weight[rows])
    }

    fn diagonal(&self, rows: Range<usize>, _: &[f64], (k, l): (usize, usize), out: &mut [f64]) {
        if k == l { out.copy_from_slice(&self.weight[rows]) } else { out.fill(0.0) }
    }
}
