//! Sweeps reach the optimum of a penalty with blocks of several columns.

use std::ops::Range;

use proptest::prelude::*;

use super::sweep::{BlockPenalty, Quadratic, Term, sweep};
use crate::kernels::{Packed, zeros};
use crate::testing::{Draws, seeded};

const ROWS: usize = 40;
const SIZE: usize = 3;
const GROUPS: usize = 5;

/// λ times the sum of the groups' norms. `bound` is at least the curvature within any group.
struct GroupLasso {
    b: Vec<f64>,
    lambda: f64,
    bound: f64,
}

fn norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl BlockPenalty for GroupLasso {
    fn coordinates(&self, block: usize) -> Range<usize> {
        SIZE * block..SIZE * (block + 1)
    }

    fn step(&mut self, block: usize, values: &mut [f64]) -> f64 {
        let b = &mut self.b[SIZE * block..][..SIZE];
        let pulled: Vec<f64> = b.iter().zip(&*values).map(|(b, g)| b + g / self.bound).collect();
        let kept = (1.0 - self.lambda / (self.bound * norm(&pulled))).max(0.0);
        for ((b, value), pulled) in b.iter_mut().zip(&mut *values).zip(pulled) {
            *value = kept * pulled - std::mem::replace(b, kept * pulled);
        }
        norm(values)
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn sweeps_solve_a_group_lasso_with_an_intercept(seed: u64) {
        let mut draws = Draws(seed);
        let (x, y) = (draws.vector(ROWS * SIZE * GROUPS, -0.5, 1.0), draws.vector(ROWS, -1.0, 1.0));
        let gradients = |b: &[f64]| -> Vec<f64> {
            let fitted = |i: usize| b.iter().zip(x.chunks(ROWS)).map(|(b, x)| b * x[i]).sum::<f64>();
            let residual: Vec<f64> = (0..ROWS).map(|i| y[i] - fitted(i)).collect();
            let mean = residual.iter().sum::<f64>() / ROWS as f64;
            x.chunks(ROWS).map(|x| x.iter().zip(&residual).map(|(x, r)| x * (r - mean)).sum::<f64>() / ROWS as f64).collect()
        };
        let mut packed = Packed::new();
        packed.reset(&[1.0; ROWS], ROWS as f64);
        let at_zero = gradients(&[0.0; SIZE * GROUPS]);
        let terms = x.chunks(ROWS).zip(&at_zero).map(|(x, &neg_gradient)| {
            Term { neg_gradient, ..Term::new(packed.push_dense(std::iter::once(x))) }
        }).collect();
        let change = zeros(packed.vector_len());
        let mut quadratic = Quadratic { packed, terms, change, level: 0.0, centring: 1.0 };
        let lambda = 0.6 * at_zero.chunks(SIZE).map(norm).fold(0.0, f64::max);
        let mut penalty = GroupLasso { b: vec![0.0; SIZE * GROUPS], lambda, bound: 1.0 };
        for _ in 0..400 {
            sweep(&mut quadratic, &mut penalty, &[0, 1, 2, 3, 4], 0.0, &mut Vec::new());
        }

        prop_assert!(norm(&penalty.b) > 0.0);
        for (b, gradient) in penalty.b.chunks(SIZE).zip(gradients(&penalty.b).chunks(SIZE)) {
            if norm(b) == 0.0 {
                prop_assert!(norm(gradient) <= lambda + 1e-5);
            } else {
                prop_assert!(b.iter().zip(gradient).all(|(at, g)| (g - lambda * at / norm(b)).abs() < 1e-5));
            }
        }
    }
}
