//! Several Gaussian responses, each with a linear predictor of its own.

use std::ops::Range;

use super::{Glm, Loss, Sample, Start};

/// The sum of the responses' squared losses. They do not act on each other.
pub struct MultiTask(Vec<Glm>);

impl MultiTask {
    pub(super) fn new(sample: &Sample, intercept: bool) -> (Self, Start) {
        let (mut losses, mut start) = (Vec::new(), Start::single(0.0, true));
        (start.intercepts, start.outputs) = (Vec::new(), Vec::new());
        for (k, y) in sample.y.chunks(sample.weight.len()).enumerate() {
            let (y, weight, offset) = (y.to_vec(), sample.weight.clone(), sample.offsets(k));
            let (loss, own) =
                Glm::gaussian(Sample { y, weight, offset, ..Sample::default() }, intercept);
            losses.push(loss);
            start.intercepts.extend(own.intercepts);
            start.outputs.push(k);
            start.settled &= own.settled;
        }
        (Self(losses), start)
    }
}

impl Loss for MultiTask {
    fn weights(&self) -> &[f64] {
        self.0[0].weights()
    }

    fn state_width(&self) -> usize {
        self.0[0].state_width()
    }

    /// Every response leaves the same curvature in `state`.
    fn evaluate(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        let each = self.0.iter().zip(eta.chunks_exact_mut(rows.len()));
        each.map(|(loss, eta)| loss.evaluate(rows.clone(), eta, state)).sum()
    }

    fn residuals(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        let each = self.0.iter().zip(eta.chunks_exact_mut(rows.len()));
        each.map(|(loss, eta)| loss.residuals(rows.clone(), eta, state)).sum()
    }

    fn diagonal(&self, rows: Range<usize>, state: &[f64], _: usize, out: &mut [f64]) {
        self.0[0].diagonal(rows, state, 0, out);
    }

    fn hessian_vector(
        &self,
        rows: Range<usize>,
        state: &[f64],
        (from, to): (usize, usize),
        vector: &[f64],
        out: &mut [f64],
    ) {
        if from == to {
            self.0[0].hessian_vector(rows, state, (0, 0), vector, out);
        } else {
            out.fill(0.0);
        }
    }
}
