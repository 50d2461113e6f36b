//! Wide Gaussian ridge beside a few unpenalised columns Z, in closed form.
//!
//! The components are a complete orthonormal basis of the training rows. Component k takes the
//! share dₖ / (dₖ + λ) of what Z γ leaves of y along it, so γ is the least-squares fit of y on Z,
//! both in that basis, with the weights λ / (dₖ + λ).

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use crate::fit::{Fitter, PathFit};
use crate::kernels::{axpy, dot};
use crate::linalg::{Table, centre};
use crate::objective::Coordinate;
use crate::path::{Position, Scale};
use crate::solver::{Pace, Point, Solution};
use crate::spectrum::Spectrum;
use crate::{Family, Request, Result};

/// A column with less than this share of its square left by the others is collinear with them.
const COLLINEAR: f64 = 1e-8;

impl Fitter<'_> {
    pub(super) fn has_covariates_in_closed_form(&self, spectrum: &Spectrum) -> bool {
        let settings = self.set.settings();
        settings.family == Family::Gaussian
            && settings.method.is_none()
            && spectrum.penalty.columns.len() > spectrum.eigenvalues.len()
    }

    /// The solver checks each solution, and finds one that rounding has spoilt or that is not unique.
    pub(super) fn with_covariates(
        &self,
        small: &mut PathFit,
        spectrum: &Spectrum,
        (scale, lambdas): (&Scale, &[f64]),
        (request, tol): (&Request, f64),
    ) -> Result<Vec<Solution>> {
        let rotated = self.rotate(spectrum, request.target);
        let (mut position, mut solutions) = (small.position(scale, None), Vec::new());
        for (done, &lambda) in lambdas.iter().enumerate() {
            let strength = scale.strength(lambda);
            let Some(point) = closed_form(&rotated, &spectrum.eigenvalues, strength.l2) else {
                let rest = (scale, &lambdas[done..]);
                solutions.extend(small.solve(&mut position, rest, tol)?);
                break;
            };
            position = Position::new(point, strength, Pace::new(None));
            solutions.extend(small.solve(&mut position, (scale, &[lambda]), tol)?);
        }
        Ok(solutions)
    }

    /// Each column of Z, and then y, on the components.
    fn rotate(&self, spectrum: &Spectrum, target: usize) -> Table {
        let (set, n) = (self.set, spectrum.eigenvalues.len());
        let (count, total) = (spectrum.penalty.columns.len() - n, set.total_weight);
        let (mut sample, row) = (set.sample(target), |i: usize| spectrum.row(set.rows().list()[i]));
        axpy(-1.0, &sample.offset, &mut sample.y);
        if set.settings().intercept {
            centre(&mut sample.y, &sample.weight, total);
        }
        let value = |j: usize, i: usize| if j < count { row(i)[n + j] } else { sample.y[i] };
        Table::from_fn(count + 1, n, |j, i| value(j, i) * (sample.weight[i] / total))
            .times_rows(n, row)
    }
}

/// The coefficients of the components and then of Z, unless Z is collinear or there is no penalty.
fn closed_form(rotated: &Table, eigenvalues: &[f64], l2: f64) -> Option<Point> {
    let (count, n) = (rotated.count() - 1, eigenvalues.len());
    let weights: Vec<f64> = eigenvalues.iter().map(|d| l2 / (d + l2)).collect();
    let (mut normal, mut products) = (Mat::zeros(count, count), Mat::zeros(count, 1));
    for j in 0..count {
        let weighted: Vec<f64> = rotated.row(j).iter().zip(&weights).map(|(z, w)| z * w).collect();
        (j..count).for_each(|i| normal[(i, j)] = dot(&weighted, rotated.row(i)));
        products[(j, 0)] = dot(&weighted, rotated.row(count));
    }
    let factor = normal.llt(Side::Lower).ok()?;
    if !(0..count).all(|j| factor.L()[(j, j)].powi(2) > COLLINEAR * normal[(j, j)]) {
        return None;
    }
    let (gamma, mut b) = (factor.solve(products), rotated.row(count).to_vec());
    (0..count).for_each(|j| axpy(-gamma[(j, 0)], rotated.row(j), &mut b[..n]));
    b.iter_mut().zip(eigenvalues).for_each(|(b, d)| *b *= d / (d + l2));
    b.extend(gamma.col(0).iter());
    let term = |(column, b)| (Coordinate { output: 0, column }, b);
    b.iter().all(|b| b.is_finite()).then(|| (0..).zip(b).map(term).collect())
}
