//! The rounds at one penalty, for descent on coordinates or on blocks: when to stop, and how far
//! each round sweeps its model.

use crate::objective::Hessian;
use crate::penalty::Accuracy;
use crate::solver::{Extrapolation, WorkingSet};

/// The share of its violation that a round can be sure to come down to: single precision is only so
/// good, and a model of a loss that is not quadratic less so.
pub const SWEPT_TO: f64 = 1e-4;
const MODELLED_TO: f64 = 3e-3;

pub struct Rounds {
    /// The rounds begun, and how many of the latest made no progress.
    pub count: usize,
    pub idle: usize,
    /// That of `current`, and the least before it.
    pub kkt_ratio: f64,
    best: f64,
    /// Whether the Hessian changes from point to point.
    pub varies: bool,
    /// Whether the first round starts from the extrapolated `trial`.
    leaps: bool,
}

impl Rounds {
    pub fn new(set: &mut WorkingSet, ahead: Option<Extrapolation>) -> Self {
        let varies = set.objective.hessian() == Hessian::Varying;
        let moved = ahead.is_some_and(|ahead| ahead.moved);
        // Least squares has the same model everywhere, so its sweeps can just start further on.
        if varies && moved {
            set.settle(1);
        }
        let (kkt_ratio, best) = (f64::INFINITY, f64::INFINITY);
        Self { count: 0, idle: 0, kkt_ratio, best, varies, leaps: moved && !varies }
    }

    /// Tests `current`, and returns whether another round is due. It is not after over `patience`
    /// idle ones.
    pub fn goes_on(&mut self, set: &mut WorkingSet, accuracy: Accuracy, patience: usize) -> bool {
        (self.best, self.kkt_ratio) = (self.best.min(self.kkt_ratio), set.test(accuracy));
        self.idle = if self.kkt_ratio < 0.9 * self.best { 0 } else { self.idle + 1 };
        !(self.kkt_ratio <= 1.0 || self.count >= accuracy.max_iter || self.idle > patience)
    }

    /// Puts `trial` where the sweeps start. Returns the KKT ratio that they should aim at.
    pub fn begin(&mut self, set: &mut WorkingSet) -> f64 {
        if !std::mem::take(&mut self.leaps) {
            set.stay();
        }
        self.count += 1;
        // Rounds that end just short of the limit are followed by one that aims well inside it.
        let least = if self.count <= 2 { 1.0 } else { 0.5 };
        (self.kkt_ratio * if self.varies { MODELLED_TO } else { SWEPT_TO }).max(least)
    }
}

/// Puts `order` in a new order. Columns that share a strong factor take several times as many
/// sweeps in a fixed one.
#[inline]
pub fn shuffle(order: &mut [u32], seed: &mut u64) {
    for k in 1..order.len() {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        order.swap(k, (((*seed >> 32) * (k as u64 + 1)) >> 32) as usize);
    }
}
