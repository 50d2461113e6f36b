//! The moments of ridge predictions on a test set, at a cost for each λ that is linear in the
//! number of components.
//!
//! A prediction is Σ fᵢ cᵢ aᵢ, where aᵢ is a component, cᵢ its least-squares coefficient and
//! fᵢ = dᵢ / (dᵢ + λ) its shrinkage. With G the components' covariance on the test rows, the
//! variance of the predictions is Σ Gᵢⱼ cᵢ cⱼ fᵢ fⱼ. By partial fractions,
//!
//! fᵢ fⱼ = (dⱼ fᵢ - dᵢ fⱼ) / (dⱼ - dᵢ),
//!
//! so the sum over j is free of λ, and is one matrix product for all the targets.

use faer::MatRef;
use pulp::Simd;

use crate::kernels::{arch, padded, vectorized};
use crate::linalg::Table;

/// Eigenvalues within this share of each other are too close for partial fractions, which would
/// lose ε / `CLOSE`. They take fᵢ fⱼ = (fᵢ² + fⱼ²) / 2, which is good to `CLOSE`² / 32.
const CLOSE: f64 = 1e-5;

/// The eigenvalue of an unpenalised component. Its shrinkage is exactly 1 up to `HEAVIEST`.
pub const UNPENALISED: f64 = 1e300;
const HEAVIEST: f64 = 1e280;

/// What the test rows' components give to every target.
pub struct TestMoments {
    /// Gᵢⱼ dⱼ / (dⱼ - dᵢ) in row j, or 0 where the two are close.
    apart: Table,
    /// For each i, the first j that is close to it, and Gᵢⱼ for all such j.
    close: Vec<(usize, Vec<f64>)>,
    means: Vec<f64>,
}

/// The variance of the predictions, their covariance with y, their mean, and their mean square in
/// training, at each λ.
pub type Sums = [Vec<f64>; 4];

/// One component's terms of those sums, without their shrinkage.
#[derive(Clone, Copy)]
pub struct Term {
    close: f64,
    apart: f64,
    covariance: f64,
    mean: f64,
    square: f64,
}

impl TestMoments {
    /// `covariance` is the lower triangle of G. The `eigenvalues` ascend.
    pub fn new(covariance: MatRef<f64>, means: Vec<f64>, eigenvalues: &[f64]) -> Self {
        let (d, g) = (eigenvalues, |i: usize, j: usize| covariance[(i.max(j), i.min(j))]);
        let is_close = |a: f64, b: f64| (a - b).abs() <= CLOSE * a.max(b);
        let neighbours = |i: usize| {
            let first = i - (0..i).rev().take_while(|&j| is_close(d[i], d[j])).count();
            let near = (first..d.len()).take_while(|&j| is_close(d[i], d[j]));
            (first, near.map(|j| g(i, j)).collect())
        };
        let mut apart = Table::from_fn(d.len(), d.len(), g);
        for (j, &own) in d.iter().enumerate() {
            let row = apart.row_mut(j);
            vectorized!({
                for (entry, &other) in row.iter_mut().zip(d) {
                    let ratio = own / (own - other);
                    *entry = if is_close(own, other) || other >= UNPENALISED {
                        0.0
                    } else {
                        *entry * ratio
                    };
                }
            });
        }
        Self { apart, close: (0..d.len()).map(neighbours).collect(), means }
    }

    pub fn bytes(&self) -> usize {
        self.apart.bytes()
    }

    /// The sums over j, for each target's row of `coefficients`.
    pub fn sum_apart(&self, coefficients: &Table) -> Table {
        coefficients.times(&self.apart)
    }

    /// One target's terms, from its coefficients `c`, its row of [`Self::sum_apart`], and the
    /// `covariances` of the components with its y.
    pub fn terms(&self, c: &[f64], apart: &[f64], covariances: &[f64], out: &mut Vec<Term>) {
        out.clear();
        out.extend(self.close.iter().enumerate().map(|(i, (first, near))| Term {
            close: c[i] * near.iter().zip(&c[*first..]).map(|(g, c)| g * c).sum::<f64>(),
            apart: 2.0 * c[i] * apart[i],
            covariance: c[i] * covariances[i],
            mean: c[i] * self.means[i],
            square: c[i] * c[i],
        }));
    }
}

/// The sums at each of `penalties`. Those at one do not depend on the others.
pub fn sums(eigenvalues: &[f64], terms: &[Term], penalties: &[f64]) -> Sums {
    let (len, largest) = (padded(penalties.len()), eigenvalues[eigenvalues.len() - 1]);
    let mut penalties: Vec<f64> = penalties.iter().map(|l2| l2.min(HEAVIEST)).collect();
    penalties.resize(len, 1.0);
    // Σ dᵢ apartᵢ is 0. Under a heavy penalty, taking dᵢ / λ from fᵢ leaves -fᵢ dᵢ / λ, and so
    // avoids that cancellation.
    let (level, slope): (Vec<f64>, Vec<f64>) = penalties
        .iter()
        .map(|&l2| if l2 > largest { (0.0, -1.0 / l2) } else { (1.0, 0.0) })
        .unzip();
    let mut sums: Sums = std::array::from_fn(|_| vec![0.0; len]);
    add_terms(eigenvalues, terms, [&penalties, &level, &slope], &mut sums);
    sums
}

#[pulp::with_simd(add_terms = arch())]
#[inline(always)]
fn add_terms_with<'a, S: Simd>(
    simd: S,
    eigenvalues: &'a [f64],
    terms: &'a [Term],
    by_penalty: [&'a [f64]; 3],
    sums: &'a mut Sums,
) {
    let [penalties, levels, slopes] = by_penalty.map(|values| S::as_simd_f64s(values).0);
    for at in 0..penalties.len() {
        let [mut variance, mut covariance, mut mean, mut square] = [simd.splat_f64s(0.0); 4];
        for (&d, term) in eigenvalues.iter().zip(terms) {
            let d = simd.splat_f64s(d);
            let f = simd.div_f64s(d, simd.add_f64s(d, penalties[at]));
            let share = simd.mul_add_e_f64s(slopes[at], d, levels[at]);
            let apart = simd.mul_f64s(share, simd.splat_f64s(term.apart));
            let both = simd.mul_add_e_f64s(f, simd.splat_f64s(term.close), apart);
            variance = simd.mul_add_e_f64s(f, both, variance);
            covariance = simd.mul_add_e_f64s(f, simd.splat_f64s(term.covariance), covariance);
            mean = simd.mul_add_e_f64s(f, simd.splat_f64s(term.mean), mean);
            square = simd.mul_add_e_f64s(simd.mul_f64s(f, f), simd.splat_f64s(term.square), square);
        }
        for (out, sum) in sums.iter_mut().zip([variance, covariance, mean, square]) {
            S::as_mut_simd_f64s(out).0[at] = sum;
        }
    }
}
