//! The one path loop: the null model, then each penalty from the solution before it.

mod candidates;
mod grid;

use candidates::Candidates;
pub use grid::{Convention, Lattice, Scale, lattice_value};

use crate::design::Scan;
use crate::objective::{Coordinate, Objective};
use crate::solver::{Accuracy, Penalty, Point, Solution, Solver, Strength};
use crate::{Control, Result};

/// No violation need be below this share of the null residual's root mean square.
const FLOOR: f64 = 1e-10;

/// A penalised problem on one training set.
pub struct Tracer<'a> {
    pub objective: &'a mut dyn Objective,
    pub penalty: &'a Penalty,
    pub outputs: usize,
    /// Whether the intercept is a coordinate. Least squares centres the response instead.
    pub intercept: bool,
    pub max_iter: usize,
    pub control: &'a Control,
}

/// The model with only the intercept, the offset and the unpenalised columns.
#[derive(Clone, Default)]
pub struct Null {
    pub solution: Solution,
    /// The root mean square of the residuals before the unpenalised columns were fitted.
    pub spread: f64,
    /// The least violation that is asked for.
    pub floor: f64,
    /// The exact slope in every column, one output after another.
    pub slope: Vec<f64>,
}

impl Tracer<'_> {
    /// The coordinates of `columns` and of the intercept, in every output.
    pub fn coordinates_of(&self, columns: impl Iterator<Item = usize> + Clone) -> Vec<Coordinate> {
        let columns = columns.chain(self.intercept.then_some(self.penalty.columns.len()));
        let of_output =
            |output| columns.clone().map(move |j| Coordinate { output, column: j as u32 });
        (0..self.outputs as u32).flat_map(of_output).collect()
    }

    pub fn unpenalised(&self) -> Vec<usize> {
        (0..self.penalty.columns.len()).filter(|&j| self.penalty.columns[j].factor == 0.0).collect()
    }

    /// Fits the null model, where the objective is left evaluated. `noise` is a residual's
    /// rounding error.
    pub fn null(&mut self, noise: f64) -> Result<Null> {
        let coordinates = self.coordinates_of(self.unpenalised().into_iter());
        let mut solver = Solver::new(self.objective, self.penalty, self.control);
        solver.restart(coordinates, &Point::new(), Strength::default());
        let spread = solver.objective.residual_size();
        let floor = |size: f64| (FLOOR * size).max(noise).max(f64::MIN_POSITIVE);
        let accuracy = Accuracy { tol: 0.0, floor: floor(1e-2 * spread), max_iter: self.max_iter };
        let solution = Solution { excess: 0.0, ..solver.solve(Strength::default(), accuracy)? };
        let floor = floor(solver.objective.residual_size().max(1e-3 * spread));
        Ok(Null { solution, spread, floor, slope: self.objective.full_slope() })
    }

    /// Solves at each of `strengths`, which descend, from `start`: a solution at `from`.
    ///
    /// A window of penalties is solved on a working set, and then one pass checks every other
    /// column. The path goes on from the first penalty at which one of them should have entered.
    pub fn trace(
        &mut self,
        (start, from): (&Point, Strength),
        strengths: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let everything = self.coordinates_of(0..self.penalty.columns.len());
        let unpenalised = self.coordinates_of(self.unpenalised().into_iter());
        let mut solver = Solver::new(self.objective, self.penalty, self.control);
        let mut solutions: Vec<Solution> = Vec::with_capacity(strengths.len());
        let (mut point, mut at) = (start.clone(), from);

        let worth_screening = everything.len() > 2 * candidates::FEWEST && strengths[0].l1 > 0.0;
        if let Some(window) =
            solver.objective.scanner().filter(|_| worth_screening).map(|s| s.window())
        {
            let (mut candidates, mut scan) =
                (Candidates::new(self.penalty, self.outputs), Scan::default());
            solver.restart(candidates::union(&unpenalised, &point), &point, at);
            remember(&mut solver);
            let (mut scanned, mut retries) = (vec![at.l1], 0);
            let mut pending: Vec<Solution> = Vec::new();
            loop {
                solver.objective.scanner().expect("it had one").scan(&mut scan);
                let sound =
                    candidates.review(&scan, &scanned, solver.coordinates()).min(pending.len());
                retries = if sound == 0 && !pending.is_empty() { retries + 1 } else { 0 };
                if let Some(last) = pending.get(sound).or(pending.last()) {
                    at = strengths[solutions.len() + sound.min(pending.len() - 1)];
                    point.clone_from(&last.point);
                }
                solutions.extend(pending.drain(..).take(sound));
                let ahead =
                    &strengths[solutions.len()..strengths.len().min(solutions.len() + window)];
                let Some(last) = ahead.last() else { return Ok(solutions) };
                let required = candidates::union(&unpenalised, &point);
                let chosen = candidates.choose(
                    &scan,
                    &scanned,
                    last.l1,
                    required,
                    solver.coordinates(),
                    retries,
                );
                if last.l1 == 0.0 || 2 * chosen.len() > everything.len() {
                    break;
                }
                solver.restart(chosen, &point, at);
                for &strength in ahead {
                    pending.push(solver.solve(strength, accuracy)?);
                    remember(&mut solver);
                }
                scanned = ahead.iter().map(|strength| strength.l1).collect();
            }
        }
        solver.restart(everything, &point, at);
        for &strength in &strengths[solutions.len()..] {
            solutions.push(solver.solve(strength, accuracy)?);
        }
        Ok(solutions)
    }

    /// Refits the columns of each solution with no penalty. One with more than `most` columns has
    /// no unique refit, and is returned as it is.
    pub fn relax(
        &mut self,
        path: &[Solution],
        most: usize,
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let (unpenalised, width) = (self.unpenalised(), self.penalty.columns.len());
        let support = |solution: &Solution| {
            let used = solution.point.iter().map(|(coordinate, _)| coordinate.column as usize);
            let mut columns: Vec<usize> =
                used.filter(|&j| j < width).chain(unpenalised.iter().copied()).collect();
            columns.sort_unstable();
            columns.dedup();
            (columns.len() <= most).then(|| self.coordinates_of(columns.into_iter()))
        };
        let supports: Vec<_> = path.iter().map(support).collect();
        let mut solver = Solver::new(self.objective, self.penalty, self.control);
        let mut relaxed: Vec<Solution> = Vec::with_capacity(path.len());
        for (i, support) in supports.iter().enumerate() {
            relaxed.push(match support {
                None => path[i].clone(),
                Some(_) if i > 0 && *support == supports[i - 1] => relaxed[i - 1].clone(),
                Some(coordinates) => {
                    solver.restart(coordinates.clone(), &path[i].point, Strength::default());
                    solver.solve(Strength::default(), accuracy)?
                }
            });
        }
        Ok(relaxed)
    }
}

fn remember(solver: &mut Solver) {
    solver.objective.scanner().expect("it had one").remember();
}
