//! The elastic net with bounds, as blocks of one coordinate.

use std::ops::Range;

use super::sweep::BlockPenalty;
use crate::kernels::{larger, smaller};

/// A coefficient, and what its step needs, in the units of the quadratic.
#[derive(Clone, Copy, Default)]
pub struct Coefficient {
    pub b: f64,
    /// The quadratic's second derivative, and 1 / (that + the ridge).
    pub curvature: f64,
    pub inverse: f64,
    pub l1: f64,
    pub lower: f64,
    pub upper: f64,
    /// What turns a step into the violation that caused it, as a multiple of its limit.
    pub gauge: f64,
}

#[derive(Default)]
pub struct ElasticNet {
    pub coefficients: Vec<Coefficient>,
}

impl BlockPenalty for ElasticNet {
    #[inline(always)]
    fn coordinates(&self, block: usize) -> Range<usize> {
        block..block + 1
    }

    #[inline(always)]
    fn step(&mut self, block: usize, values: &mut [f64]) -> f64 {
        let at = &mut self.coefficients[block];
        let pulled = values[0] + at.curvature * at.b;
        let best = (pulled - larger(smaller(pulled, at.l1), -at.l1)) * at.inverse;
        let new = larger(smaller(best, at.upper), at.lower);
        values[0] = new - std::mem::replace(&mut at.b, new);
        values[0].abs() * at.gauge
    }
}
