//! Residuals in 16-bit integers, for scans of columns that hold small integers themselves.
//!
//! Only the residuals are rounded. If each moves by e, then by Cauchy-Schwarz a product moves by at
//! most the column's norm times √(Σ e² / w).

use super::Scan;
use crate::kernels::{Strided, larger};

pub struct Integers {
    pub vectors: Vec<Vec<i16>>,
    /// The sum of each vector.
    pub totals: Vec<f64>,
    /// What an integer stands for in each, as a share of its scale.
    pub units: Vec<f64>,
}

impl Integers {
    /// Rounds `residuals`, and notes in `scan` the error that this causes. `roots` has √w.
    pub fn new(residuals: Strided, roots: &[f64], scan: &mut Scan) -> Self {
        let (mut vectors, mut totals, mut units, mut error) = (vec![], vec![], vec![], 0.0);
        for (m, &scale) in scan.scales.iter().enumerate() {
            let residual = &residuals.get(m)[..roots.len()];
            let most = residual.iter().fold(0.0, |most, r| larger(r.abs() / scale, most));
            let unit = larger(most / f64::from(i16::MAX), f64::MIN_POSITIVE);
            let (mut moved, mut total) = (0.0, 0);
            let round = |(r, root): (&f64, &f64)| {
                let exact = r / scale / unit;
                let integer = (exact + 0.5f64.copysign(exact)) as i16;
                let change = (exact - f64::from(integer)) * unit;
                moved += if change == 0.0 { 0.0 } else { (change / root).powi(2) };
                total += i64::from(integer);
                integer
            };
            vectors.push(residual.iter().zip(roots).map(round).collect());
            totals.push(total as f64);
            units.push(unit);
            error = larger(f64::sqrt(moved), error);
        }
        // The products are kept in single precision.
        scan.error = error + 2.0 * f64::from(f32::EPSILON);
        Self { vectors, totals, units }
    }
}
