//! A wide ridge path as combinations of a few coefficient vectors.
//!
//! Ridge coefficients are smooth in λ, so a path of hundreds of models spans ten to thirty
//! directions. They are found on the rotated data, where a model has only n coefficients.

use super::path_fit::PathFit;
use crate::kernels::{axpy, dot};
use crate::objective::Hessian;
use crate::path::Scale;
use crate::solver::values_at;
use crate::spectrum::Spectrum;
use crate::{Coefficients, Leg, Result};

/// A projection may have this many times the violation of the model that it replaces.
const ALLOWANCE: f64 = 4.0;
/// Violations below this, relative to the penalty, are rounding errors.
const NEGLIGIBLE: f64 = 1e-10;

/// A model that joins the basis is this much more accurate than asked. Its error would otherwise
/// pass for a direction of the path, and spoil the projections of its neighbours.
const SHARPER: f64 = 1e-3;

/// A bound on the violation of `model` on the original columns, relative to the penalty `l2`. The
/// rotation keeps the length of the gradient and of the coefficients.
fn violation(small: &mut PathFit, spectrum: &Spectrum, model: &Coefficients, l2: f64) -> f64 {
    let solver = &mut small.solver;
    let coordinates = solver.coordinates_of(0..model.columns.len());
    let point = small.units.point(model, solver.intercept);
    let (b, neg_gradients) =
        (values_at(&point, &coordinates), solver.evaluate_at(&coordinates, &point));
    let (mut gradient, mut size) = (0.0, 0.0);
    for ((&coordinate, b), neg_gradient) in coordinates.iter().zip(b).zip(neg_gradients) {
        let column = solver.penalty.of(coordinate);
        let coefficient = column.factor * b / column.unit;
        gradient += (neg_gradient * column.unit - l2 * coefficient).powi(2);
        size += coefficient * coefficient;
    }
    (solver.outputs as f64 * gradient / size).sqrt() / (l2 * spectrum.evenness)
}

/// Vectors on the components, whose coefficients on the original columns are orthonormal.
///
/// A component is magnified by 1 / √eigenvalue on its way to those columns. If X lacks full rank,
/// vectors that were orthonormal as they stand would carry its rounding errors there.
struct Basis {
    /// The square of each component's magnification, relative to the least.
    weights: Vec<f64>,
    vectors: Vec<f64>,
}

impl Basis {
    fn new(spectrum: &Spectrum) -> Self {
        let largest = spectrum.largest();
        let mut weights: Vec<f64> = spectrum.eigenvalues.iter().map(|d| largest / d).collect();
        weights.resize(spectrum.penalty.columns.len(), 1.0);
        Self { weights, vectors: Vec::new() }
    }

    fn rank(&self) -> usize {
        self.vectors.len() / self.weights.len()
    }

    fn weighted(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.weights).map(|(value, weight)| value * weight).collect()
    }

    /// The coordinates of `vector`, and what is left of it.
    fn project(&self, vector: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (mut shares, mut rest) = (vec![0.0; self.rank()], vector.to_vec());
        // The second pass removes what rounding left behind in the first.
        for _ in 0..2 {
            let weighted = self.weighted(&rest);
            for (share, direction) in shares.iter_mut().zip(self.vectors.chunks_exact(rest.len())) {
                let along = dot(direction, &weighted);
                axpy(-along, direction, &mut rest);
                *share += along;
            }
        }
        (shares, rest)
    }

    /// The projection of `model`, and the coordinates of each of its predictors.
    fn projected(&self, model: &Coefficients) -> (Coefficients, Vec<Vec<f64>>) {
        let mut model = model.clone();
        let each = |values: &mut [f64]| {
            let (shares, rest) = self.project(values);
            axpy(-1.0, &rest, values);
            shares
        };
        let shares = model.values.chunks_exact_mut(self.weights.len()).map(each).collect();
        (model, shares)
    }

    /// Adds what it lacks of `vector`, and returns its coordinates.
    fn extend(&mut self, vector: &[f64]) -> Vec<f64> {
        let (mut shares, rest) = self.project(vector);
        let [length, whole] = [&rest, vector].map(|v| dot(v, &self.weighted(v)).sqrt());
        if length > 64.0 * f64::EPSILON * whole {
            self.vectors.extend(rest.iter().map(|value| value / length));
            shares.push(length);
        }
        shares
    }
}

/// `model`, solved again to `tol` at `lambda`.
fn polished(
    small: &mut PathFit,
    model: &Coefficients,
    (scale, lambda): (&Scale, f64),
    tol: f64,
) -> Result<Coefficients> {
    let mut solutions = [small.polish(model, (scale, lambda), tol)?];
    let (point, outputs) = (&mut solutions[0].point, small.solver.outputs);
    // A column's ridge coefficients sum to 0 over the classes. Made exact, that saves a direction.
    if outputs > 1 {
        let mut means = vec![0.0; model.columns.len() + 1];
        point.iter().for_each(|&(at, b)| means[at.column as usize] += b / outputs as f64);
        point.iter_mut().for_each(|(at, b)| *b -= means[at.column as usize]);
    }
    Ok(small.units.coefficients(&solutions))
}

/// `models`, which `small` fitted on the rotated data, on a basis if that is allowed and saves space.
///
/// A model adds to the basis unless its projection is about as accurate, on exact
/// gradients. `leg` gets the violation of the projection.
pub fn compress(
    small: &mut PathFit,
    spectrum: &Spectrum,
    (scale, lambdas): (&Scale, &[f64]),
    models: Coefficients,
    tol: f64,
    leg: &mut Leg,
) -> Result<Coefficients> {
    if !small.set.settings().compact || lambdas.len() == 1 {
        return Ok(models);
    }
    let (width, outputs) = (models.columns.len(), small.units.start.intercepts.len());
    let count = models.intercepts.len() / outputs;
    let exact = small.solver.objective.hessian() != Hessian::Varying;
    let sharper = SHARPER * tol * spectrum.evenness;
    // Going by bisection from the smallest λ, most models lie between two that are in the basis.
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&m| (count - 1 - m).reverse_bits());
    let (mut basis, mut shares) = (Basis::new(spectrum), vec![Vec::new(); count]);
    let (mut violations, mut intercepts) = (leg.violation.clone(), models.intercepts.clone());
    for m in order {
        let (mut model, at) = (models.model(m, outputs), m % lambdas.len());
        let l2 = scale.strength(lambdas[at]).l2;
        let attempt = |small: &mut PathFit, model: &Coefficients| {
            let (projection, shares) = basis.projected(model);
            let found = violation(small, spectrum, &projection, l2);
            let mut is_near = || found <= ALLOWANCE * violation(small, spectrum, model, l2);
            (found <= tol && (!exact || found <= NEGLIGIBLE || is_near()))
                .then_some((found, shares))
        };
        let mut outcome = attempt(small, &model);
        if outcome.is_none() && !exact {
            let sharp = polished(small, &model, (scale, lambdas[at]), sharper)?;
            if violation(small, spectrum, &sharp, l2) <= tol {
                model = sharp;
                outcome = attempt(small, &model);
            }
        }
        intercepts[m * outputs..][..outputs].copy_from_slice(&model.intercepts);
        let added = model.values.chunks_exact(width).map(|vector| basis.extend(vector));
        let (found, known) = outcome.unwrap_or_else(|| (0.0, added.collect()));
        (violations[at], shares[m]) = (violations[at].max(found), known);
    }
    let (rank, mut shares) = (basis.rank(), shares.concat());
    if rank == 0 || rank >= count * small.solver.outputs {
        return Ok(models);
    }
    leg.violation = violations;
    shares.iter_mut().for_each(|shares| shares.resize(rank, 0.0));
    Ok(Coefficients { values: shares.concat(), basis: basis.vectors, intercepts, ..models })
}
