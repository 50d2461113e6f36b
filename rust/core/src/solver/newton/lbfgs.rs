//! Limited-memory BFGS: recent steps correct an inverse Hessian that is stale or only diagonal.

use std::collections::VecDeque;

use crate::kernels::{axpy, dot};

const MEMORY: usize = 5;

struct Secant {
    step: Vec<f64>,
    /// The Hessian of the penalised objective times the step.
    change: Vec<f64>,
    /// `step · change`.
    curvature: f64,
    /// The part of `curvature` that came from coordinates which have since been fixed.
    lost: f64,
}

#[derive(Default)]
pub struct Lbfgs(VecDeque<Secant>);

impl Lbfgs {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records a step, which `write` puts in two vectors of length `len`: the step and the change.
    pub fn push(&mut self, len: usize, write: impl FnOnce(&mut [f64], &mut [f64])) {
        let oldest = if self.0.len() == MEMORY { self.0.pop_front() } else { None };
        let (mut step, mut change) =
            oldest.map_or_else(|| (vec![0.0; len], vec![0.0; len]), |old| (old.step, old.change));
        write(&mut step, &mut change);
        let curvature = dot(&step, &change);
        if curvature.is_normal() && curvature > 0.0 {
            self.0.push_back(Secant { step, change, curvature, lost: 0.0 });
        }
    }

    /// Adds `shift × factors` to the diagonal of the Hessian.
    pub fn shift_ridge(&mut self, shift: f64, factors: &[f64]) {
        self.0.retain_mut(|secant| {
            for ((change, step), factor) in secant.change.iter_mut().zip(&secant.step).zip(factors)
            {
                *change += shift * factor * step;
            }
            secant.curvature = dot(&secant.step, &secant.change);
            secant.curvature > 0.0
        });
    }

    /// Takes coordinate `j`, whose second derivative is `diagonal`, out of the steps. A step that
    /// has lost more than `share` of its curvature this way no longer tells the truth, and goes.
    pub fn fix(&mut self, j: usize, diagonal: f64, share: f64) {
        self.0.retain_mut(|secant| {
            let step = std::mem::take(&mut secant.step[j]);
            secant.curvature -= step * secant.change[j];
            secant.lost += step * step * diagonal;
            secant.lost < share * secant.curvature
        });
    }

    /// The two-loop recursion, in place. `base` applies the uncorrected inverse Hessian, and sets
    /// fixed coordinates to 0; it is told the latest step's change and curvature, for scaling.
    pub fn apply(&self, vector: &mut [f64], base: impl FnOnce(&mut [f64], Option<(&[f64], f64)>)) {
        let mut shares = [0.0; MEMORY];
        for (secant, share) in self.0.iter().zip(&mut shares).rev() {
            *share = dot(&secant.step, vector) / secant.curvature;
            axpy(-*share, &secant.change, vector);
        }
        base(vector, self.0.back().map(|secant| (&secant.change[..], secant.curvature)));
        for (secant, share) in self.0.iter().zip(shares) {
            axpy(share - dot(&secant.change, vector) / secant.curvature, &secant.step, vector);
        }
    }
}
