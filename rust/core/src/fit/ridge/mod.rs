//! Gaussian ridge in closed form: one decomposition of a training set, and then matrix products
//! for a block of targets at every λ. One target is a block of one, with the same bits.

mod decomposition;
mod factored;
mod moments;
mod scores;

use std::sync::Arc;

pub use decomposition::Decomposition;
use decomposition::{Components, penalty_scale};

use super::selection::Selection;
use super::{Fitter, Stage, stages};
use crate::family::Sample;
use crate::kernels::{axpy, dot};
use crate::linalg::{Table, centre, is_constant};
use crate::objective::Objective;
use crate::path::Scale;
use crate::spectrum::{column_products, rounding};
use crate::{Coefficients, Detail, Family, Fit, Lambdas, Lattice, Leg, Request, Result, WarmStart};

/// The targets in a block. With 1,000 components, its tables stay in the second-level cache.
const BLOCK: usize = 96;

/// A gradient below this share of the size of y counts as 0.
const FLOOR: f64 = 1e-10;

/// One request's response on the training set.
struct Target {
    intercept: f64,
    scale: Scale,
    lattice: Option<Lattice>,
    /// A gradient this small is 0.
    floor: f64,
    is_constant: bool,
}

/// One leg of the request in `row` of its block.
struct Path {
    row: usize,
    lambdas: Vec<f64>,
    /// The strength of the penalty at each λ.
    penalties: Vec<f64>,
    leg: Leg,
}

struct Block<'a, 'f, 's> {
    fitter: &'a Fitter<'f>,
    selection: &'a Selection<'s>,
    decomposition: &'a Decomposition,
    requests: &'a [Request],
    targets: Vec<Target>,
    /// Each target's least-squares coefficients on the components.
    coefficients: Table,
}

/// Writes w y / `total` to `out`, and returns the mean square of y.
fn weigh(sample: &Sample, total: f64, out: &mut [f64]) -> f64 {
    let pairs = sample.y.iter().zip(&sample.weight);
    out.iter_mut().zip(pairs).for_each(|(out, (y, weight))| *out = y * (weight / total));
    dot(out, &sample.y)
}

impl Fitter<'_> {
    pub(super) fn is_plain_ridge(&self, request: &Request) -> bool {
        let settings = self.set.settings();
        settings.family == Family::Gaussian
            && settings.relax.is_empty()
            && settings.method.is_none()
            && request.l1_ratio == 0.0
            && request.screen.is_none()
            && request.most_columns.is_none()
            && !request.lambdas.given().contains(&f64::INFINITY)
    }

    /// Whether `request` is answered in closed form, if the columns [allow](Selection::can_decompose).
    pub(super) fn is_closed(&self, request: &Request) -> bool {
        self.is_plain_ridge(request) && !self.is_factored(request)
    }

    /// Answers requests that are all [closed](Self::is_closed).
    pub(super) fn fit_closed(
        &self,
        selection: &mut Selection,
        requests: &[Request],
        fits: &mut Vec<Fit>,
    ) -> Result<()> {
        let mut known = requests.iter().filter_map(|request| request.start.as_ref());
        let known = known.find_map(|start| start.decomposition.clone());
        let known = selection.decomposition.clone().or(known);
        let decomposition = match known.filter(|known| known.covers(&self.task.tests)) {
            Some(known) => known,
            None => Arc::new(Decomposition::new(self, selection)?),
        };
        if let Components::Wide(spectrum) = &decomposition.components {
            selection.spectrum = Some(spectrum.clone());
        }
        selection.decomposition = Some(decomposition.clone());
        let fits_allowance = decomposition.bytes() <= self.allowance;
        for requests in requests.chunks(BLOCK) {
            self.control.check()?;
            let (targets, paths) = Block::new(self, selection, &decomposition, requests).solve()?;
            let mut paths = paths.into_iter().peekable();
            for (row, (request, target)) in requests.iter().zip(targets).enumerate() {
                let only_closed = request.start.as_ref().is_some_and(|start| start.only_closed);
                let mut fit = Fit { lattice: target.lattice, ..Fit::default() };
                while let Some(Path { lambdas, leg, .. }) = paths.next_if(|path| path.row == row) {
                    if is_accurate(&leg, request) {
                        fit.legs.push(leg);
                    } else if !only_closed {
                        let lambdas = Lambdas::Given(lambdas);
                        let again = Request { lambdas, start: None, ..request.clone() };
                        let solved = self.fit(selection, &again)?.legs.remove(0);
                        fit.legs.push(Leg { first: leg.first, ..solved });
                    }
                }
                let wanted = self.task.is_refitted() || request.may_continue();
                let keeps = only_closed || (wanted && fits_allowance);
                fit.end = WarmStart {
                    decomposition: keeps.then(|| decomposition.clone()),
                    scaling: (keeps && self.set.tall_gram().is_none())
                        .then(|| self.set.scaling.clone()),
                    decomposed: true,
                    ..WarmStart::default()
                };
                fits.push(fit);
                self.control.finish_one();
            }
        }
        Ok(())
    }
}

fn is_accurate(leg: &Leg, request: &Request) -> bool {
    leg.violation.iter().all(|&violation| violation <= request.tol)
}

impl<'a, 'f, 's> Block<'a, 'f, 's> {
    fn new(
        fitter: &'a Fitter<'f>,
        selection: &'a Selection<'s>,
        decomposition: &'a Decomposition,
        requests: &'a [Request],
    ) -> Self {
        let (set, columns, count) = (fitter.set, &selection.columns, requests.len());
        let (settings, size) = (set.settings(), decomposition.eigenvalues.len());
        let is_placed = |request: &Request| request.lambdas.given().is_empty();
        let (mut products, mut sizes) = (Table::zeros(count, size), Vec::new());
        let (mut coefficients, gradients) = match &decomposition.components {
            Components::Tall { loadings, .. } => {
                let gram = set.tall_gram().expect("it was decomposed");
                let positions = &selection.storage.positions;
                for (row, request) in requests.iter().enumerate() {
                    let (mut squares, start) = set.least_squares(request.target, gram, positions);
                    squares.evaluate(&[], &mut []);
                    products.row_mut(row).copy_from_slice(&squares.full_neg_gradient()[..size]);
                    sizes.push((start.intercepts[0], squares.residual_size()));
                }
                let unscaled = |row: usize, j: usize| products.row(row)[j] / columns.factor[j];
                (Table::from_fn(count, size, unscaled).times(loadings), products)
            }
            Components::Wide(spectrum) => {
                let total = set.total_weight;
                for (row, request) in requests.iter().enumerate() {
                    let mut sample = set.sample(request.target);
                    axpy(-1.0, &sample.offset, &mut sample.y);
                    let mean =
                        settings.intercept.then(|| centre(&mut sample.y, &sample.weight, total));
                    let square = weigh(&sample, total, products.row_mut(row));
                    sizes.push((mean.unwrap_or(0.0), square.sqrt()));
                }
                let mut gradients = Table::zeros(0, 0);
                if requests.iter().any(is_placed) {
                    gradients = Table::zeros(count, columns.len());
                    column_products(&products, set.rows(), columns, |row, first, found| {
                        gradients.row_mut(row)[first..][..found.len()].copy_from_slice(found);
                    });
                }
                (products.times_rows(size, |i| spectrum.row(set.rows().list()[i])), gradients)
            }
        };
        let target = |(row, &(intercept, rms)): (usize, &(f64, f64))| {
            let (penalty, floor) = (&selection.penalty, (FLOOR * rms).max(f64::MIN_POSITIVE));
            let scale =
                Scale::new((settings.convention, 0.0), (set.total_weight, rms), &[], penalty);
            let (placed, mut is_constant) =
                (is_placed(&requests[row]), is_constant(intercept, rms));
            let lattice = (placed && !is_constant)
                .then(|| {
                    scale.lattice((gradients.row(row), floor), penalty, settings.standardize, None)
                })
                .flatten();
            is_constant |= placed && lattice.is_none();
            if is_constant {
                coefficients.row_mut(row).fill(0.0);
            }
            Target { intercept, scale, lattice, floor, is_constant }
        };
        let targets = sizes.iter().enumerate().map(target).collect();
        Self { fitter, selection, decomposition, requests, targets, coefficients }
    }

    /// Every leg of every request, in order. Those that miss their accuracy have no scores or models.
    fn solve(self) -> Result<(Vec<Target>, Vec<Path>)> {
        let (mut paths, mut missed) = (Vec::new(), Vec::new());
        for (row, (request, target)) in self.requests.iter().zip(&self.targets).enumerate() {
            for Stage { first, lambdas, .. } in stages(&request.lambdas, target.lattice) {
                let l2 =
                    |&l: &f64| if target.is_constant { 1.0 } else { target.scale.strength(l).l2 };
                let penalties: Vec<f64> = lambdas.iter().map(l2).collect();
                let selected = if target.is_constant { 0 } else { self.selection.columns.len() };
                let leg = Leg {
                    first,
                    violation: penalties.iter().map(|&l2| self.violation(row, l2)).collect(),
                    selected: vec![selected as u32; lambdas.len()],
                    iterations: vec![1; lambdas.len()],
                    ..Leg::default()
                };
                let list = if is_accurate(&leg, request) { &mut paths } else { &mut missed };
                list.push(Path { row, lambdas, penalties, leg });
            }
        }
        if !paths.is_empty() {
            (0..self.fitter.tests.len()).try_for_each(|at| self.score(at, &mut paths))?;
            if self.fitter.task.detail > Detail::Scores {
                self.add_models(&mut paths)?;
            }
        }
        paths.extend(missed);
        paths.sort_by_key(|path| (path.row, -path.leg.first));
        Ok((self.targets, paths))
    }

    /// A bound on the violation, from the rounding of the eigenvalues.
    fn violation(&self, row: usize, l2: f64) -> f64 {
        let (d, tol) = (&self.decomposition.eigenvalues, self.requests[row].tol);
        let error = rounding(d);
        if self.targets[row].is_constant {
            return 0.0;
        } else if error <= tol * l2 || l2 == 0.0 {
            return error / l2;
        }
        // A gradient within the floor is accepted under any penalty.
        let squares =
            d.iter().zip(self.coefficients.row(row)).map(|(d, c)| d * (c / (d + l2)).powi(2));
        let scales = self.selection.penalty.columns.iter().map(penalty_scale);
        let gradient = error * squares.sum::<f64>().sqrt() / scales.fold(f64::INFINITY, f64::min);
        tol * gradient / self.targets[row].floor
    }

    /// For each target's row and penalty, its model on the components.
    fn on_components(&self, models: impl Iterator<Item = (usize, f64)>) -> Coefficients {
        let d = &self.decomposition.eigenvalues;
        let mut made = Coefficients {
            columns: (0..d.len() as u32).collect(),
            center: vec![0.0; d.len()],
            fill: vec![0.0; d.len()],
            ..Coefficients::default()
        };
        for (row, l2) in models {
            made.intercepts.push(self.targets[row].intercept);
            made.values
                .extend(d.iter().zip(self.coefficients.row(row)).map(|(d, c)| d / (d + l2) * c));
        }
        made
    }

    /// The same models on the columns of X.
    fn on_columns(&self, models: impl Iterator<Item = (usize, f64)>) -> Result<Coefficients> {
        let (models, columns) = (self.on_components(models), &self.selection.columns);
        let transposed = match &self.decomposition.components {
            Components::Wide(spectrum) => {
                return spectrum.expand(&models, self.fitter.set.rows(), columns);
            }
            Components::Tall { transposed, .. } => transposed,
        };
        Ok(Coefficients {
            columns: columns.index.clone(),
            center: columns.center.clone(),
            fill: columns.fill.clone(),
            values: Table::of_rows(&models.values, columns.len()).times(transposed).to_vec(),
            ..models
        })
    }

    fn add_models(&self, paths: &mut [Path]) -> Result<()> {
        let (singles, longer): (Vec<_>, Vec<_>) =
            paths.iter_mut().partition(|path| path.penalties.len() == 1);
        if !singles.is_empty() {
            let models =
                self.on_columns(singles.iter().map(|path| (path.row, path.penalties[0])))?;
            for (m, path) in singles.into_iter().enumerate() {
                path.leg.coefficients = Some(models.model(m, 1));
            }
        }
        for Path { row, lambdas, penalties, leg } in longer {
            let (models, target) = (penalties.iter().map(|&l2| (*row, l2)), &self.targets[*row]);
            leg.coefficients = Some(match &self.decomposition.components {
                Components::Wide(spectrum) if !target.is_constant => {
                    let (models, request) = (self.on_components(models), &self.requests[*row]);
                    let models = self.fitter.on_components(spectrum, request.target, |small| {
                        self.fitter.compacted(
                            small,
                            spectrum,
                            (&target.scale, lambdas),
                            models,
                            (request.tol, leg),
                        )
                    })?;
                    spectrum.expand(&models, self.fitter.set.rows(), &self.selection.columns)?
                }
                _ => self.on_columns(models)?,
            });
        }
        Ok(())
    }
}
