//! Sweeps reach the optimum of a lasso.

use proptest::prelude::*;

use super::sweep::{Coefficient, Quadratic, Term, sweep};
use crate::kernels::{Packed, zeros};
use crate::testing::{Draws, seeded};

const ROWS: usize = 40;
const COLUMNS: usize = 15;

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn sweeps_solve_a_lasso_with_an_intercept(seed: u64) {
        let mut draws = Draws(seed);
        let (x, y) = (draws.vector(ROWS * COLUMNS, -0.5, 1.0), draws.vector(ROWS, -1.0, 1.0));
        let gradients = |b: &[f64]| -> Vec<f64> {
            let fitted = |i: usize| b.iter().zip(x.chunks(ROWS)).map(|(b, x)| b * x[i]).sum::<f64>();
            let residual: Vec<f64> = (0..ROWS).map(|i| y[i] - fitted(i)).collect();
            let mean = residual.iter().sum::<f64>() / ROWS as f64;
            x.chunks(ROWS).map(|x| x.iter().zip(&residual).map(|(x, r)| x * (r - mean)).sum::<f64>() / ROWS as f64).collect()
        };
        let mut packed = Packed::new();
        packed.reset(&[1.0; ROWS], ROWS as f64);
        let at_zero = gradients(&[0.0; COLUMNS]);
        let terms: Vec<Term> = x.chunks(ROWS).zip(&at_zero).map(|(x, &neg_gradient)| {
            Term { neg_gradient, ..Term::new(packed.push_dense(std::iter::once(x))) }
        }).collect();
        let l1 = 0.4 * at_zero.iter().fold(0.0, |most: f64, g| most.max(g.abs()));
        let mut coefficients: Vec<_> = terms.iter().map(|Term { column, .. }| {
            let curvature = column.square - column.mean * column.mean;
            Coefficient { curvature, inverse: 1.0 / curvature, l1, lower: -1e9, upper: 1e9, ..Coefficient::default() }
        }).collect();
        let change = zeros(packed.vector_len());
        let mut quadratic = Quadratic { packed, terms, change, level: 0.0, centring: 1.0 };
        let order: Vec<u32> = (0..COLUMNS as u32).collect();
        for _ in 0..400 {
            sweep(&mut quadratic, &mut coefficients, &order, 0.0, &mut Vec::new());
        }

        let b: Vec<f64> = coefficients.iter().map(|coefficient| coefficient.b).collect();
        prop_assert!(b.iter().any(|&b| b != 0.0));
        for (&b, gradient) in b.iter().zip(gradients(&b)) {
            let violation = if b == 0.0 { gradient.abs() - l1 } else { (gradient - l1 * b.signum()).abs() };
            prop_assert!(violation < 1e-5);
        }
    }
}
