//! How the outputs of a multinomial model act on each other during descent.
//!
//! In a row of weight w, the Hessian between classes k and l is -w pₖ pₗ. So the others' change in
//! η adds w pₖ Σₗ pₗ Δηₗ to the residual of class k, and one running sum serves every class.

use super::output::Output;
use crate::kernels::{dot, vectorized};
use crate::objective::RowWise;

#[derive(Default)]
pub struct Classes {
    /// For each class and row: p / √h, and w p / (√h × the class's total weight).
    outward: Vec<Vec<f64>>,
    inward: Vec<Vec<f64>>,
    /// Σ p Δη over all classes, and each class's own term in it.
    total: Vec<f64>,
    sent: Vec<Vec<f64>>,
    /// What each class's vector has had taken off for the others.
    received: Vec<Vec<f64>>,
}

impl Classes {
    pub fn reweigh(&mut self, rows: &dyn RowWise, outputs: &[Output]) {
        *self = Self::default();
        for (k, output) in outputs.iter().enumerate() {
            let Some((probability, weights)) = rows.coupling(k) else { return };
            let roots = output.quadratic.packed.roots();
            let ratio = |(p, &root): (&f64, &f64)| if root > 0.0 { p / root } else { 0.0 };
            let outward: Vec<f64> = probability.iter().zip(roots).map(ratio).collect();
            self.inward
                .push(outward.iter().zip(weights).map(|(p, w)| p * w / output.weight).collect());
            self.outward.push(outward);
        }
    }

    pub fn begin(&mut self) {
        self.total = vec![0.0; self.outward.first().map_or(0, Vec::len)];
        self.sent = vec![self.total.clone(); self.outward.len()];
        self.received = self.sent.clone();
    }

    /// Tells class `k` how the others have moved.
    pub fn receive(&mut self, k: usize, output: &mut Output) {
        let Some(inward) = self.inward.get(k) else { return };
        let (n, quadratic) = (inward.len(), &mut output.quadratic);
        let (total, sent, received) =
            (&self.total[..n], &self.sent[k][..n], &mut self.received[k][..n]);
        let (before, change) =
            (dot(received, quadratic.packed.roots()), &mut quadratic.change[..n]);
        vectorized!({
            for i in 0..n {
                let pull = inward[i] * (total[i] - sent[i]);
                change[i] -= (pull - received[i]) as f32;
                received[i] = pull;
            }
        });
        quadratic.level -= quadratic.centring * (dot(received, quadratic.packed.roots()) - before);
    }

    /// Tells the others how class `k` has moved.
    pub fn send(&mut self, k: usize, output: &Output) {
        let Some(outward) = self.outward.get(k) else { return };
        let (n, quadratic) = (outward.len(), &output.quadratic);
        let (total, sent, received) =
            (&mut self.total[..n], &mut self.sent[k][..n], &self.received[k][..n]);
        let (roots, change) = (&quadratic.packed.roots()[..n], &quadratic.change[..n]);
        let shift = output.shift - quadratic.level;
        vectorized!({
            for i in 0..n {
                let term = outward[i] * (f64::from(change[i]) + received[i] + shift * roots[i]);
                total[i] += term - sent[i];
                sent[i] = term;
            }
        });
    }
}
