//! A scan's products are within its stated margin of the exact ones.

use proptest::prelude::*;

use super::{Lengths, Scan};
use crate::data::{Columns, Matrix, Order, Rows, Values};
use crate::kernels::{Strided, padded};
use crate::testing::{Draws, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_scan_is_within_its_margin((n, p, count) in (2..300usize, 1..70usize, 1..11usize), tails in 1..9i32, seed: u64) {
        let mut draws = Draws(seed);
        // Odd powers give tails so heavy that one row can hold most of a vector's length.
        let mut heavy = |len| -> Vec<f64> { draws.vector(len, -1.0, 1.0).iter().map(|v| v.powi(2 * tails - 1)).collect() };
        let (x, roots) = (heavy(n * p), heavy(n).iter().map(|v| v.abs() + 1e-3).collect::<Vec<_>>());
        let mut residuals = heavy(count * padded(n));
        residuals.chunks_mut(padded(n)).for_each(|residual| residual[n..].fill(0.0));
        let length = |values: &[f64], power| (0..n).map(|i| (values[i] * roots[i].powi(power)).powi(2)).sum::<f64>().sqrt();
        let norms: Vec<f64> = x.chunks(n).map(|column| length(column, 1)).collect();
        let mut scan = Scan { scales: residuals.chunks(padded(n)).map(|r| length(r, -1)).collect(), ..Scan::default() };

        let rows = Rows::new(&Matrix::dense(Values::F64(&x), n, p, Order::ColumnMajor).unwrap(), (0..n as u32).collect());
        let lengths = Lengths { roots: roots.clone(), norms: norms.clone(), ..Lengths::default() };
        let mut design = super::new(&rows, Columns::raw((0..p as u32).collect()), lengths, false);
        design.scan(Strided { data: &residuals, len: padded(n) }, &mut scan);
        prop_assert!(scan.error < 1e-3);
        for (m, residual) in residuals.chunks(padded(n)).enumerate() {
            for (j, column) in x.chunks(n).enumerate() {
                let exact: f64 = column.iter().zip(residual).map(|(x, r)| x * r).sum();
                let found = f64::from(scan.products[m * scan.stride + j]) * scan.scales[m];
                prop_assert!((found - exact).abs() <= scan.error * scan.scales[m] * norms[j]);
            }
        }
    }
}
