//! A wide ridge path as combinations of a few coefficient vectors.
//!
//! Ridge coefficients are smooth in λ, so a path of hundreds of models spans ten to thirty
//! directions. They are found on the rotated data, where a model has only n coefficients.

use super::path_fit::PathFit;
use crate::kernels::{axpy, dot};
use crate::path::Scale;
use crate::solver::values_at;
use crate::spectrum::Spectrum;
use crate::{Coefficients, Leg};

/// A projection may have this many times the violation of the model that it replaces.
const ALLOWANCE: f64 = 4.0;
/// Violations below this, relative to the penalty, are rounding errors.
const NEGLIGIBLE: f64 = 1e-10;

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

/// The coordinates of `vector` in the orthonormal `basis`, and what is left of it.
fn project(basis: &[f64], vector: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut shares, mut rest) = (vec![0.0; basis.len() / vector.len()], vector.to_vec());
    // The second pass removes what rounding left behind in the first.
    for _ in 0..2 {
        for (share, direction) in shares.iter_mut().zip(basis.chunks_exact(vector.len())) {
            let along = dot(direction, &rest);
            axpy(-along, direction, &mut rest);
            *share += along;
        }
    }
    (shares, rest)
}

/// `models`, which `small` fitted on the rotated data, on a basis; or `None` if that saves little.
///
/// A model adds to the basis unless its projection is about as accurate, on exact
/// gradients. `leg` gets the violation of the projection.
pub fn compress(
    small: &mut PathFit,
    spectrum: &Spectrum,
    (scale, lambdas): (&Scale, &[f64]),
    models: &Coefficients,
    tol: f64,
    leg: &mut Leg,
) -> Option<Coefficients> {
    let (width, outputs) = (models.columns.len(), small.units.start.intercepts.len());
    let count = models.intercepts.len() / outputs;
    // Going by bisection from the smallest λ, most models lie between two that are in the basis.
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&m| (count - 1 - m).reverse_bits());
    let (mut basis, mut shares) = (Vec::new(), vec![Vec::new(); models.intercepts.len()]);
    let mut violations = leg.violation.clone();
    for m in order {
        let (mut model, at) = (models.model(m, outputs), m % lambdas.len());
        let l2 = scale.strength(lambdas[at]).l2;
        let limit = (ALLOWANCE * violation(small, spectrum, &model, l2)).max(NEGLIGIBLE).min(tol);
        for (k, values) in model.values.chunks_exact_mut(width).enumerate() {
            let rest;
            (shares[m * outputs + k], rest) = project(&basis, values);
            axpy(-1.0, &rest, values);
        }
        let projected = violation(small, spectrum, &model, l2);
        if projected <= limit {
            violations[at] = violations[at].max(projected);
            continue;
        }
        for predictor in m * outputs..(m + 1) * outputs {
            let vector = models.of(predictor..predictor + 1);
            let (mut known, rest) = project(&basis, vector);
            let length = dot(&rest, &rest).sqrt();
            if length > 4.0 * f64::EPSILON * dot(vector, vector).sqrt() {
                basis.extend(rest.iter().map(|value| value / length));
                known.push(length);
            }
            shares[predictor] = known;
        }
    }
    let rank = basis.len() / width;
    (rank > 0 && 2 * rank <= shares.len()).then(|| {
        leg.violation = violations;
        shares.iter_mut().for_each(|shares| shares.resize(rank, 0.0));
        Coefficients { values: shares.concat(), basis, ..models.clone() }
    })
}
