//! A block's responses on the training set, and their least-squares coefficients on the components.

use super::Block;
use super::decomposition::{Components, Decomposition};
use crate::family::Sample;
use crate::fit::Fitter;
use crate::fit::selection::Selection;
use crate::kernels::{axpy, dot};
use crate::linalg::{Table, centre, is_constant};
use crate::objective::{Coordinate, Objective};
use crate::path::{Scale, violation_floor};
use crate::spectrum::{Spectrum, column_products};
use crate::training::TrainingSet;
use crate::{Lattice, Request};

/// One request's response on the training set.
pub(super) struct Target {
    pub intercept: f64,
    pub scale: Scale,
    pub lattice: Option<Lattice>,
    /// A gradient this small is 0.
    pub floor: f64,
    /// No penalised column can enter.
    pub is_null: bool,
}

/// The model with only the unpenalised columns.
struct Null {
    intercept: f64,
    /// The root mean square of the residuals, before and after those columns are fitted.
    before: f64,
    after: f64,
    /// Its coefficients on their components.
    coefficients: Vec<f64>,
}

/// Each target's null model, and its residuals' products with the components and with the columns.
type Residuals = (Vec<Null>, Table, Table);

/// Writes w y / `total` to `out`, and returns the mean square of y.
pub(super) fn weigh(sample: &Sample, total: f64, out: &mut [f64]) -> f64 {
    let pairs = sample.y.iter().zip(&sample.weight);
    out.iter_mut().zip(pairs).for_each(|(out, (y, weight))| *out = y * (weight / total));
    dot(out, &sample.y)
}

/// A target on the training set, less its offset and its intercept, and that intercept.
pub(super) fn centred(set: &TrainingSet, target: usize) -> (Sample, f64) {
    let (mut sample, total) = (set.sample(target), set.total_weight);
    axpy(-1.0, &sample.offset, &mut sample.y);
    let mean = set.settings().intercept.then(|| centre(&mut sample.y, &sample.weight, total));
    (sample, mean.unwrap_or(0.0))
}

fn is_placed(request: &Request) -> bool {
    request.lambdas.given().is_empty()
}

fn of_tall(
    (set, selection): (&TrainingSet, &Selection),
    (loadings, transposed): (&Table, &Table),
    requests: &[Request],
) -> Residuals {
    let (gram, free) = (selection.gram().expect("it is tall"), selection.penalty.unpenalised());
    let (columns, positions) = (&selection.columns, &selection.storage.positions);
    let (p, q) = (columns.len(), free.len());
    let whitening =
        Table::from_fn(q, q, |k, i| transposed.row(p - q + k)[free[i]] / columns.factor[free[i]]);
    let coordinates: Vec<_> =
        free.iter().map(|&j| Coordinate { output: 0, column: j as u32 }).collect();
    let (mut products, mut nulls) = (Table::zeros(requests.len(), p), Vec::new());
    for (row, request) in requests.iter().enumerate() {
        let (mut squares, start) = set.least_squares(request.target, gram, positions);
        let (mut b, mut neg_gradient) = (vec![0.0; q], vec![0.0; q]);
        squares.select(&coordinates);
        squares.evaluate(&b, &mut neg_gradient);
        let before = squares.residual_size();
        let coefficients: Vec<f64> = (0..q).map(|k| dot(whitening.row(k), &neg_gradient)).collect();
        (0..q).for_each(|k| axpy(coefficients[k], whitening.row(k), &mut b));
        squares.evaluate(&b, &mut neg_gradient);
        products.row_mut(row).copy_from_slice(&squares.full_neg_gradient()[..p]);
        let (intercept, after) = (start.intercepts[0], squares.residual_size());
        nulls.push(Null { intercept, before, after, coefficients });
    }
    let unscaled = |row: usize, j: usize| products.row(row)[j] / columns.factor[j];
    (nulls, Table::from_fn(requests.len(), p, unscaled).times(loadings), products)
}

fn of_wide(
    (set, selection): (&TrainingSet, &Selection),
    spectrum: &Spectrum,
    requests: &[Request],
) -> Residuals {
    let (n, size, total) = (set.count, spectrum.penalty.columns.len(), set.total_weight);
    let component = |i: usize| spectrum.row(set.rows().list()[i]);
    let penalised = spectrum.eigenvalues.len();
    let free = Table::from_fn(size - penalised, n, |k, i| component(i)[penalised + k]);
    let (mut products, mut nulls) = (Table::zeros(requests.len(), n), Vec::new());
    for (row, request) in requests.iter().enumerate() {
        let ((mut sample, intercept), out) = (centred(set, request.target), products.row_mut(row));
        let before = weigh(&sample, total, out).sqrt();
        let coefficients: Vec<f64> = (0..free.count()).map(|k| dot(free.row(k), out)).collect();
        (0..free.count()).for_each(|k| axpy(-coefficients[k], free.row(k), &mut sample.y));
        let after = if size > penalised { weigh(&sample, total, out).sqrt() } else { before };
        nulls.push(Null { intercept, before, after, coefficients });
    }
    let mut gradients = Table::zeros(0, 0);
    if requests.iter().any(is_placed) {
        gradients = Table::zeros(requests.len(), selection.columns.len());
        column_products(&products, set.rows(), &selection.columns, |row, first, found| {
            gradients.row_mut(row)[first..][..found.len()].copy_from_slice(found);
        });
    }
    (nulls, products.times_rows(size, component), gradients)
}

impl<'a, 'f, 's> Block<'a, 'f, 's> {
    pub(super) fn new(
        fitter: &'a Fitter<'f>,
        selection: &'a Selection<'s>,
        decomposition: &'a Decomposition,
        requests: &'a [Request],
    ) -> Self {
        let (set, settings, penalty) = (fitter.set, fitter.set.settings(), &selection.penalty);
        let (nulls, mut coefficients, gradients) = match &decomposition.components {
            Components::Tall { loadings, transposed } => {
                of_tall((set, selection), (loadings, transposed), requests)
            }
            Components::Wide(spectrum) => of_wide((set, selection), spectrum, requests),
        };
        let target = |(row, null): (usize, &Null)| {
            let (&Null { intercept, before, after, .. }, convention) = (null, settings.convention);
            let floor = violation_floor(before, after);
            let scale = Scale::new((convention, 0.0), (set.total_weight, before), &[], penalty);
            let (placed, is_constant) = (is_placed(&requests[row]), is_constant(intercept, before));
            let place =
                || scale.lattice((gradients.row(row), floor), penalty, settings.standardize, None);
            let lattice = (placed && !is_constant).then(place).flatten();
            let is_null = is_constant || (placed && lattice.is_none());
            let (penalised, free) = coefficients.row_mut(row).split_at_mut(decomposition.penalised);
            // The residuals' own coefficients correct the rounding of the first.
            axpy(1.0, &null.coefficients, free);
            if is_constant {
                free.fill(0.0);
            }
            if is_null {
                penalised.fill(0.0);
            }
            Target { intercept, scale, lattice, floor, is_null }
        };
        let targets = nulls.iter().enumerate().map(target).collect();
        Self { fitter, selection, decomposition, requests, targets, coefficients }
    }
}
