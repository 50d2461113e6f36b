//! How the rows of a Cox model act on each other during descent.
//!
//! Sweeps see only a diagonal bound on the Hessian in η. After each, the vector that they keep is
//! replaced by the one that the whole Hessian gives, so that they converge on the true quadratic.

use super::output::Output;
use crate::objective::RowWise;

#[derive(Default)]
pub struct RiskSets {
    /// The change in η so far, and the sweeps' vector as it was last left.
    eta: Vec<f64>,
    left: Vec<f32>,
}

impl RiskSets {
    pub fn correct(&mut self, rows: &dyn RowWise, output: &mut Output) {
        let quadratic = &mut output.quadratic;
        let (roots, change) = (quadratic.packed.roots(), &mut quadratic.change);
        let inverse = |root: f64| if root > 0.0 { 1.0 / root } else { 0.0 };
        self.eta.resize(roots.len(), 0.0);
        self.left.resize(roots.len(), 0.0);
        for (i, eta) in self.eta.iter_mut().enumerate() {
            *eta += (f64::from(change[i]) - f64::from(self.left[i])) * inverse(roots[i]);
        }
        for (i, product) in rows.coupled_product(&self.eta).into_iter().enumerate() {
            change[i] = (product / output.weight * inverse(roots[i])) as f32;
        }
        self.left.copy_from_slice(&change[..roots.len()]);
        // The Hessian's rows sum to zero, so no mean is left to take off.
        quadratic.level = 0.0;
    }
}
