//! A penalised problem on one training set: its null model, its path and its unpenalised refits.

mod blocks;
mod candidates;
mod grid;
mod screening;
mod separation;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;

use candidates::Candidates;
pub use grid::{DECADE, Lattice, RIDGE_MIXING, Scale, lattice_value};
pub use screening::{association, top_columns};
pub use trace::Position;

use crate::design::Scan;
use crate::objective::{Coordinate, Objective};
use crate::penalty::{Accuracy, Penalty, Strength};
use crate::solver::{Pace, Point, Solution, Solver, values_at};
use crate::{Control, Result};

/// No violation need be below this share of the null residual's root mean square.
const FLOOR: f64 = 1e-10;

/// The least violation that is asked for, from the root mean square of the residuals `before` and
/// `after` the unpenalised columns are fitted.
pub fn violation_floor(before: f64, after: f64) -> f64 {
    (FLOOR * after.max(1e-3 * before)).max(f64::MIN_POSITIVE)
}

/// A penalised problem on one training set.
pub struct PathSolver<'a> {
    pub objective: &'a mut dyn Objective,
    pub penalty: &'a Penalty,
    pub outputs: usize,
    /// The number of rows.
    pub count: usize,
    /// Whether the intercept is a coordinate. Least squares centres the response instead.
    pub intercept: bool,
    pub max_iter: usize,
    /// A path ends at the first solution with more penalised columns, or groups, than this.
    pub most_columns: usize,
    /// The penalties that the path may go on to later, for which it chooses a working set.
    pub beyond: Vec<Strength>,
    pub control: &'a Control,
}

/// The model with only the intercept, the offset and the unpenalised columns.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Null {
    pub solution: Solution,
    /// The root mean square of the residuals before the unpenalised columns were fitted.
    pub residual_rms: f64,
    /// The least violation that is asked for.
    pub floor: f64,
    /// The unpenalised columns that have no finite optimum, and the weak ridge on each.
    pub ridge: Vec<(u32, f64)>,
}

/// What is worked out once for a path, before its first λ.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Setup {
    pub null: Null,
    pub scale: Scale,
    pub lattice: Option<Lattice>,
}

/// The coordinates of some of `width` columns, and of the intercept if there is one, in each output.
fn coordinates_of(
    columns: impl Iterator<Item = usize> + Clone,
    width: usize,
    (outputs, intercept): (usize, bool),
) -> Vec<Coordinate> {
    let columns = columns.chain(intercept.then_some(width));
    let of_output = |output| columns.clone().map(move |j| Coordinate { output, column: j as u32 });
    (0..outputs as u32).flat_map(of_output).collect()
}

impl PathSolver<'_> {
    /// The coordinates of `columns` and of the intercept, in every output.
    pub fn coordinates_of(&self, columns: impl Iterator<Item = usize> + Clone) -> Vec<Coordinate> {
        coordinates_of(columns, self.penalty.columns.len(), (self.outputs, self.intercept))
    }

    /// The penalised columns that `point` uses, or its groups if there are any.
    pub fn selected(penalty: &Penalty, point: &Point) -> usize {
        let penalised = point.iter().filter(|term| penalty.of(term.0).factor > 0.0);
        if let Some(groups) = &penalty.groups {
            let mut used = vec![false; groups.count()];
            penalised
                .for_each(|term| used[groups.of_column[term.0.column as usize] as usize] = true);
            return used.iter().filter(|&&used| used).count();
        }
        if point.last().is_none_or(|last| last.0.output == 0) {
            return penalised.count();
        }
        let mut columns: Vec<u32> = penalised.map(|term| term.0.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns.len()
    }

    /// Fits the null model, where the objective is left evaluated. `noise` is a residual's
    /// rounding error.
    pub fn null(&mut self, noise: f64) -> Result<Null> {
        let null = self.fit_unpenalised(noise)?;
        let ridge = self.separated(&null.solution.point);
        if ridge.is_empty() {
            return Ok(null);
        }
        self.objective.stabilise(&ridge);
        Ok(Null { ridge, ..self.fit_unpenalised(noise)? })
    }

    fn fit_unpenalised(&mut self, noise: f64) -> Result<Null> {
        let coordinates = self.coordinates_of(self.penalty.unpenalised().into_iter());
        let mut solver = Solver::new(self.objective, self.penalty, Pace::new(None), self.control);
        solver.restart(coordinates, &Point::new(), Strength::default());
        let residual_rms = solver.objective().residual_size();
        let accuracy = Accuracy {
            tol: 0.0,
            floor: violation_floor(0.0, 1e-2 * residual_rms),
            noise,
            max_iter: self.max_iter,
            sharpen: false,
        };
        let mut solution = solver.solve(Strength::default(), accuracy)?;
        let floor = violation_floor(residual_rms, solver.objective().residual_size()).max(noise);
        // It aimed beyond the floor, so that later fits leave the unpenalised columns alone.
        solution.kkt_ratio *= accuracy.floor.max(noise) / floor;
        Ok(Null { solution, residual_rms, floor, ..Null::default() })
    }

    /// Whether a path with an L1 part is solved on working sets, and if so its window.
    fn window(&mut self) -> Option<usize> {
        let worthwhile = self.penalty.columns.len() * self.outputs > 2 * candidates::FEWEST;
        self.objective.scanner().filter(|_| worthwhile).map(|scanner| scanner.window())
    }

    /// The gradients at the null `point`, which was last evaluated. Only the steepest places a grid,
    /// so a path that `will_scan` anyway finds the contenders by a scan, and leaves the rest at 0.
    pub fn null_neg_gradient(&mut self, point: &Point, will_scan: bool) -> Vec<f64> {
        if self.suits_blocks(true, &Pace::new(None)) && !self.puts_off_blocks(0) {
            // Blocks load every column, so this saves a reading of X.
            let p = self.penalty.columns.len();
            let all = self.evaluate_at(&self.coordinates_of(0..p), point);
            return all
                .chunks(all.len() / self.outputs)
                .flat_map(|one| &one[..p])
                .copied()
                .collect();
        }
        let screens = will_scan && self.window().is_some();
        let Some(scanner) = self.objective.scanner().filter(|_| screens) else {
            return self.objective.full_neg_gradient();
        };
        let (mut scan, p) = (Scan::default(), self.penalty.columns.len());
        scanner.remember();
        scanner.scan(&mut scan);
        let Some(contenders) = Candidates::new(self.penalty, self.outputs).contenders(&scan) else {
            return self.objective.full_neg_gradient();
        };
        let coordinates = candidates::union(&contenders, point);
        let mut neg_gradient = vec![0.0; p * self.outputs];
        for (at, value) in coordinates.iter().zip(self.evaluate_at(&coordinates, point)) {
            if (at.column as usize) < p {
                neg_gradient[at.output as usize * p + at.column as usize] = value;
            }
        }
        neg_gradient
    }

    /// Makes `coordinates`, which include those of `point`, the working set. Returns the gradients.
    pub fn evaluate_at(&mut self, coordinates: &[Coordinate], point: &Point) -> Vec<f64> {
        let mut neg_gradient = vec![0.0; coordinates.len()];
        self.objective.select(coordinates);
        self.objective.evaluate(&values_at(point, coordinates), &mut neg_gradient);
        neg_gradient
    }

    /// Adding one number to a column's coefficients in every class changes no probability. As in
    /// glmnet, an unpenalised column gets mean 0, and the other columns of a `refit` median 0.
    /// Under a joint penalty those get mean 0 too, as it would give them.
    pub fn balance(&self, point: &mut Point, refit: bool) {
        let loose = |&(coordinate, _): &(Coordinate, f64)| {
            let column = self.penalty.columns.get(coordinate.column as usize);
            column.is_some_and(|column| (refit || column.factor == 0.0) && column.is_unbounded())
        };
        if self.outputs == 1 {
            return;
        }
        let joint = self.penalty.groups.as_ref().is_some_and(|groups| groups.joint);
        let mut columns = BTreeMap::new();
        for (coordinate, b) in point.extract_if(.., |term| loose(term)) {
            columns.entry(coordinate.column).or_insert_with(|| vec![0.0; self.outputs])
                [coordinate.output as usize] = b;
        }
        for (column, values) in columns {
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            let middle = if joint || self.penalty.columns[column as usize].factor == 0.0 {
                sorted.iter().sum::<f64>() / self.outputs as f64
            } else {
                sorted[(self.outputs - 1) / 2].midpoint(sorted[self.outputs / 2])
            };
            point.extend(
                (0..).zip(values).map(|(output, b)| (Coordinate { output, column }, b - middle)),
            );
        }
        point.sort_by_key(|term| term.0);
    }

    /// The columns that `solution` uses and the `unpenalised` ones, ascending.
    fn support(&self, solution: &Solution, unpenalised: &[usize]) -> Vec<usize> {
        let used = solution.point.iter().map(|term| term.0.column as usize);
        let mut columns: Vec<usize> = used
            .filter(|&j| j < self.penalty.columns.len())
            .chain(unpenalised.iter().copied())
            .collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Refits the columns of each solution with no penalty. One with `limit` columns or more has
    /// no unique refit, and is returned as it is.
    pub fn relax(
        &mut self,
        path: &[Solution],
        limit: usize,
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let unpenalised = self.penalty.unpenalised();
        let support = |solution: &Solution| {
            let columns = self.support(solution, &unpenalised);
            (columns.len() < limit).then(|| self.coordinates_of(columns.into_iter()))
        };
        let supports: Vec<_> = path.iter().map(support).collect();
        let mut solver = Solver::new(self.objective, self.penalty, Pace::new(None), self.control);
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
