//! Gaussian ridge in closed form: one decomposition of a training set, and then matrix products
//! for a block of targets at every λ. One target is a block of one, with the same bits.

mod decomposition;
mod factored;
mod moments;
mod scores;
mod targets;

use std::sync::Arc;

use decomposition::Components;
pub use decomposition::Decomposition;
pub(super) use factored::is_factored;
use moments::UNPENALISED;
use targets::Target;

use super::compact::compress;
use super::selection::Selection;
use super::{Fitter, Stage, stages};
use crate::data::Columns;
use crate::linalg::Table;
use crate::penalty::ColumnPenalty;
use crate::{Coefficients, Detail, Family, Fit, Lambdas, Leg, Request, Result, WarmStart};

/// The targets in a block. With 1,000 components, its tables stay in the second-level cache.
const BLOCK: usize = 96;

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

impl Fitter<'_> {
    /// Whether `request` is plain Gaussian ridge, on columns that allow a closed form.
    pub(super) fn has_closed_form(&self, selection: &Selection, request: &Request) -> bool {
        let settings = self.set.settings();
        settings.family == Family::Gaussian
            && settings.relax.is_empty()
            && settings.method.is_none()
            && request.l1_ratio == 0.0
            && request.most_columns.is_none()
            // On screened tall data the solver is quicker by a third, at 20 to 250 columns.
            && (request.screen.is_none() || selection.gram().is_none())
            && (request.is_only_closed() || !request.lambdas.given().contains(&f64::INFINITY))
            && selection.can_decompose()
    }

    /// Whether it is answered from a decomposition.
    pub(super) fn is_closed(&self, selection: &Selection, request: &Request) -> bool {
        self.has_closed_form(selection, request)
            && (self.set.settings().always_decompose || !is_factored(selection, request))
    }

    /// Answers requests that are all [closed](Self::is_closed).
    pub(super) fn fit_closed(
        &self,
        selection: &mut Selection,
        requests: &[Request],
    ) -> Result<Vec<Fit>> {
        let mut known = requests.iter().filter_map(|request| request.start.as_ref());
        let known = known.find_map(|start| start.decomposition.clone());
        let known = selection.decomposition.clone().or(known);
        let decomposition = match known.filter(|known| known.covers(&self.task.tests)) {
            Some(known) => known,
            None => Arc::new(Decomposition::new(self, selection)?),
        };
        selection.decomposition = Some(decomposition.clone());
        let (is_small, mut fits) = (decomposition.bytes() <= self.allowance, Vec::new());
        for requests in requests.chunks(BLOCK) {
            self.control.check()?;
            let (targets, paths) = Block::new(self, selection, &decomposition, requests).solve()?;
            let mut paths = paths.into_iter().peekable();
            for (row, (request, target)) in requests.iter().zip(targets).enumerate() {
                let mut fit = Fit { lattice: target.lattice, ..Fit::default() };
                while let Some(Path { lambdas, leg, .. }) = paths.next_if(|path| path.row == row) {
                    if is_accurate(&leg, request) {
                        fit.legs.push(leg);
                    } else if !request.is_only_closed() {
                        let lambdas = Lambdas::Given(lambdas);
                        let again = Request { lambdas, start: None, ..request.clone() };
                        let solved = self.trace(selection, &again)?.legs.remove(0);
                        fit.legs.push(Leg { first: leg.first, ..solved });
                    }
                }
                let wanted = self.task.is_refitted() || request.may_continue();
                let keeps = request.is_only_closed() || (wanted && is_small);
                fit.end = WarmStart {
                    decomposition: keeps.then(|| decomposition.clone()),
                    scaling: self.set.dear_scaling().filter(|_| keeps),
                    decomposed: true,
                    ..WarmStart::default()
                };
                fits.push(fit);
                self.control.finish_one();
            }
        }
        Ok(fits)
    }
}

fn is_accurate(leg: &Leg, request: &Request) -> bool {
    leg.violation.iter().all(|&violation| violation <= request.tol)
}

impl Block<'_, '_, '_> {
    /// Every leg of every request, in order. Those that miss their accuracy have no scores or models.
    fn solve(self) -> Result<(Vec<Target>, Vec<Path>)> {
        let (mut paths, mut missed) = (Vec::new(), Vec::new());
        let penalised = self.selection.columns.len() - self.selection.penalty.unpenalised().len();
        for (row, (request, target)) in self.requests.iter().zip(&self.targets).enumerate() {
            for Stage { first, lambdas, .. } in stages(&request.lambdas, target.lattice) {
                let l2 = |&l: &f64| if target.is_null { 1.0 } else { target.scale.strength(l).l2 };
                let penalties: Vec<f64> = lambdas.iter().map(l2).collect();
                let selected = if target.is_null { 0 } else { penalised };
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
        let error = self.decomposition.rounding;
        if self.targets[row].is_null {
            return 0.0;
        } else if error <= tol * l2 || l2 == 0.0 {
            return error / l2;
        }
        // A gradient within the floor is accepted under any penalty.
        let squares =
            d.iter().zip(self.coefficients.row(row)).map(|(d, c)| d * (c / (d + l2)).powi(2));
        let scales = self.selection.penalty.columns.iter().map(ColumnPenalty::ridge_scale);
        let gradient = error * squares.sum::<f64>().sqrt() / scales.fold(f64::INFINITY, f64::min);
        // A wide model is Zᵀ α, whose predictions carry the rounding of α's terms as they cancel.
        let duals = d.iter().zip(self.coefficients.row(row)).map(|(d, c)| (c / (d + l2)).powi(2));
        let cancelled = match self.decomposition.components {
            Components::Wide(_) => error * duals.sum::<f64>().sqrt(),
            Components::Tall { .. } => 0.0,
        };
        tol * gradient.max(cancelled) / self.targets[row].floor
    }

    /// For each target's row and penalty, its model on the components.
    fn on_components(&self, models: impl Iterator<Item = (usize, f64)>) -> Coefficients {
        let d = &self.decomposition.eigenvalues;
        let (mut intercepts, mut values) = (Vec::new(), Vec::new());
        for (row, l2) in models {
            intercepts.push(self.targets[row].intercept);
            let shrunk =
                |(&d, &c): (&f64, &f64)| if d < UNPENALISED { d / (d + l2) * c } else { c };
            values.extend(d.iter().zip(self.coefficients.row(row)).map(shrunk));
        }
        Coefficients::on(Columns::raw((0..d.len() as u32).collect()), intercepts, values)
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
        let (count, p) = (models.intercepts.len(), columns.len());
        let values = Table::from_fn(count, p, |m, k| models.values[m * p + k]).times(transposed);
        Ok(Coefficients::on(Columns::clone(columns), models.intercepts, values.to_vec()))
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
                Components::Wide(spectrum) if !target.is_null => {
                    let (models, request) = (self.on_components(models), &self.requests[*row]);
                    let (fitter, grid) = (self.fitter, (&target.scale, &lambdas[..]));
                    let models = fitter.on_components(spectrum, request.target, |small| {
                        compress(small, spectrum, grid, models, request.tol, leg)
                    })?;
                    spectrum.expand(&models, fitter.set.rows(), &self.selection.columns)?
                }
                _ => self.on_columns(models)?,
            });
        }
        Ok(())
    }
}
