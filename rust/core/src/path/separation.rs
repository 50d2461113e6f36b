//! Finds columns with no finite optimum: separable classes, or a level with no events or counts.
//!
//! The solver follows such a direction until its gradient vanishes, and its curvature with it. So
//! it lies among the directions in which the Hessian has collapsed since the start. Those also hold
//! finite ones (one far value of a column, a wide gap between two classes), along which the loss
//! rises in the end. So a direction counts only once it has been followed far beyond the fit.

use faer::linalg::solvers::SolveLstsq;
use faer::{Col, Mat, Side};

use super::PathSolver;
use crate::Result;
use crate::linalg::inverse_root;
use crate::objective::{Hessian, Objective, RowWise};
use crate::penalty::{Accuracy, Strength};
use crate::solver::{Pace, Point, Solution, Solver, values_at};

/// Curvature below this share of what it was at the start has collapsed.
const COLLAPSED: f64 = 1e-6;
/// The ridge on a separated column, as a share of its curvature at the start. A level with no
/// events then gets about 1/30 of the others' rate, whatever the number and weights of the rows.
const WEAK: f64 = 0.01;
/// A direction is endless if the loss has not risen this many times as far out as the fit went.
const REACH: f64 = 30.0;
/// The most directions that are tried in one search.
const TRIES: usize = 100;
/// With more coordinates than this the whole Hessian is too dear, and its diagonal picks suspects.
const MOST: usize = 1500;
/// A suspect keeps under this share of its curvature. An empty level keeps its share of the rows,
/// since its column is centred.
const SUSPECT: f64 = 0.1;
/// The suspects that are examined together.
const BATCH: usize = 200;

/// The directions whose curvature has collapsed, orthonormal under `before`, among those that move
/// only the positions `free`. `None` if there is none.
fn collapsed(before: &Mat<f64>, after: &Mat<f64>, free: &[usize]) -> Option<Mat<f64>> {
    let size = free.len();
    let [start, end] =
        [before, after].map(|h| Mat::from_fn(size, size, |i, j| h[(free[i], free[j])]));
    // One factorisation clears most fits. The shift lets it pass over collinear columns.
    let share = |i: usize, j: usize| if i == j { COLLAPSED - 1e-12 } else { COLLAPSED };
    Mat::from_fn(size, size, |i, j| end[(i, j)] - share(i, j) * start[(i, j)])
        .llt(Side::Lower)
        .err()?;
    let root = inverse_root(&start, None);
    let eigen = (root.transpose() * end * &root).self_adjoint_eigen(Side::Lower).ok()?;
    let count = (0..size).take_while(|&k| eigen.S()[k] < COLLAPSED).count();
    let (found, mut directions) =
        (root * eigen.U().subcols(0, count), Mat::zeros(before.nrows(), count));
    free.iter().enumerate().for_each(|(i, &at)| directions.row_mut(at).copy_from(found.row(i)));
    Some(directions)
}

/// The direction of the projection of `run` on the cone where d · g ≥ 0 for each g of `downhill`,
/// or `None` if nothing is left. Those g that do not bind are dropped.
fn nearest_downhill(run: &Col<f64>, downhill: &mut Vec<Col<f64>>) -> Option<Col<f64>> {
    let mut nearest = run.clone();
    while !downhill.is_empty() {
        let normals = Mat::from_fn(run.nrows(), downhill.len(), |i, k| downhill[k][i]);
        let multipliers = -normals.qr().solve_lstsq(run);
        let least =
            (0..downhill.len()).min_by(|&a, &b| multipliers[a].total_cmp(&multipliers[b]))?;
        if multipliers[least] >= 0.0 {
            nearest += normals * multipliers;
            break;
        }
        downhill.remove(least);
    }
    let length = nearest.norm_l2();
    (downhill.len() < run.nrows() && length > 1e-12 * run.norm_l2()).then(|| nearest / length)
}

/// The loss around a fit `b`. Positions are those of the objective's working set.
struct Probe<'a> {
    objective: &'a mut dyn Objective,
    b: Vec<f64>,
    /// The column at each position.
    columns: Vec<u32>,
    /// The column that stands for the intercept.
    intercept: u32,
    /// A loss above this has risen.
    limit: f64,
}

impl Probe<'_> {
    /// Returns the loss at `b`, and takes the Hessian there.
    fn freeze_at(&mut self, b: &[f64]) -> f64 {
        let loss = self.objective.evaluate(b, &mut vec![0.0; b.len()]);
        self.objective.freeze_hessian();
        loss
    }

    fn diagonal(&self) -> Vec<f64> {
        let mut diagonal = vec![0.0; self.b.len()];
        self.objective.diagonal(&mut diagonal);
        diagonal
    }

    fn hessian_at(&mut self, b: &[f64], positions: &[usize]) -> Mat<f64> {
        self.freeze_at(b);
        self.objective.hessian_matrix(positions, positions)
    }

    /// If the loss has risen after a `step` in `positions`, its negative gradient in them there.
    fn rise(&mut self, positions: &[usize], mut step: Col<f64>) -> Option<Col<f64>> {
        let mut neg_gradient = vec![0.0; self.b.len()];
        // Halving brings the loss back from an overflow.
        for halvings in 0..64 {
            let mut further = self.b.clone();
            positions.iter().zip(step.iter()).for_each(|(&j, step)| further[j] += step);
            let loss = self.objective.evaluate(&further, &mut neg_gradient);
            if loss <= self.limit && halvings == 0 {
                return None;
            } else if loss < 1e100 {
                break;
            }
            step *= 0.5;
        }
        Some(Col::from_fn(positions.len(), |i| neg_gradient[positions[i]]))
    }

    /// A combination of `directions`, of length 1, along which the loss never rises. `run` is how
    /// far the fit went along each.
    ///
    /// The loss is convex, so such a direction points downhill everywhere. Each try is the nearest
    /// to `run` that does so at the points where earlier tries failed.
    fn endless(
        &mut self,
        positions: &[usize],
        directions: &Mat<f64>,
        run: &Col<f64>,
    ) -> Option<Col<f64>> {
        // Even a short run is followed until the linear predictor has changed by hundreds.
        let (reach, mut downhill) = (REACH * (run.norm_l2() + REACH), Vec::new());
        for _ in 0..TRIES {
            let way = directions * nearest_downhill(run, &mut downhill)?;
            let Some(neg_gradient) = self.rise(positions, &way * reach) else { return Some(way) };
            let slope = directions.transpose() * neg_gradient;
            downhill.push(&slope / slope.norm_l2());
        }
        None
    }

    /// The columns that have no finite optimum when only `positions` move.
    fn separated_among(&mut self, positions: &[usize]) -> Vec<u32> {
        let before = self.hessian_at(&vec![0.0; self.b.len()], positions);
        let after = self.hessian_at(&self.b.clone(), positions);
        let columns: Vec<u32> = positions.iter().map(|&j| self.columns[j]).collect();
        let weighted = &before * Col::from_fn(positions.len(), |i| self.b[positions[i]]);
        let (mut found, mut free) = (Vec::new(), (0..positions.len()).collect::<Vec<_>>());
        // A ridge on the columns of one direction may leave another.
        while let Some(directions) = collapsed(&before, &after, &free)
            && let Some(way) =
                self.endless(positions, &directions, &(directions.transpose() * &weighted))
        {
            let takes_part = |&&i: &&usize| way[i].powi(2) * before[(i, i)] > COLLAPSED;
            let (known, moved) = (found.len(), free.iter().filter(takes_part).map(|&i| columns[i]));
            found.extend(moved.filter(|&column| column != self.intercept));
            if found.len() == known {
                break;
            }
            free.retain(|&i| !found.contains(&columns[i]));
        }
        found
    }

    /// The same, by the quickest way. `curvature` is the Hessian's diagonal at the start, and the
    /// Hessian was last taken at `b`.
    fn separated(&mut self, positions: &[usize], curvature: &[f64]) -> Vec<u32> {
        let now = self.diagonal();
        let (intercepts, mut others): (Vec<usize>, Vec<usize>) =
            positions.iter().partition(|&&j| self.columns[j] == self.intercept);
        // Under complete separation, the fit itself is an endless direction.
        let step = Col::from_fn(positions.len(), |i| REACH * self.b[positions[i]]);
        if others.iter().all(|&j| now[j] < COLLAPSED * curvature[j])
            && self.rise(positions, step).is_none()
        {
            return others.iter().map(|&j| self.columns[j]).collect();
        } else if positions.len() <= MOST {
            return self.separated_among(positions);
        }
        others.retain(|&j| now[j] < SUSPECT * curvature[j]);
        others.sort_by_key(|&j| self.columns[j]);
        let among = |batch: &[usize]| self.separated_among(&[batch, &intercepts].concat());
        others.chunks(BATCH).flat_map(among).collect()
    }
}

impl PathSolver<'_> {
    /// Gives the weak ridge to each of the `refits` of `path` that has no finite optimum, beside
    /// the ridge of the `null` model. Returns the columns that needed it in each.
    pub fn steady(
        &mut self,
        path: &[Solution],
        refits: &mut [Solution],
        null: &[(u32, f64)],
        accuracy: Accuracy,
    ) -> Result<Vec<Vec<u32>>> {
        let mut columns = vec![Vec::new(); path.len()];
        if self.objective.hessian() != Hessian::Varying {
            return Ok(columns);
        }
        let unpenalised = self.penalty.unpenalised();
        let supports: Vec<_> =
            path.iter().map(|solution| self.support(solution, &unpenalised)).collect();
        // Any subset of columns with a finite optimum has one, so the largest go first.
        let mut finite: &[usize] = &[];
        for (i, support) in supports.iter().enumerate().rev() {
            // One with too many columns was not refitted.
            if refits[i].point == path[i].point
                || support.iter().all(|j| finite.binary_search(j).is_ok())
            {
                continue;
            }
            if supports.get(i + 1) == Some(support) && !columns[i + 1].is_empty() {
                (refits[i], columns[i]) = (refits[i + 1].clone(), columns[i + 1].clone());
                continue;
            }
            let mut ridge = self.separated(&refits[i].point);
            if ridge.is_empty() {
                finite = support;
                continue;
            }
            columns[i] = ridge.iter().map(|term| term.0).collect();
            ridge.extend(null);
            ridge.sort_by_key(|term| term.0);
            self.objective.stabilise(&ridge);
            let coordinates = self.coordinates_of(support.iter().copied());
            let mut solver =
                Solver::new(self.objective, self.penalty, Pace::new(None), self.control);
            solver.restart(coordinates, &path[i].point, Strength::default());
            refits[i] = solver.solve(Strength::default(), accuracy)?;
            self.objective.stabilise(null);
        }
        Ok(columns)
    }

    /// The columns of `point` that have no finite optimum, each with the weak ridge that would give
    /// it one. `point` minimises the loss with no penalty. The objective is left evaluated there.
    pub fn separated(&mut self, point: &Point) -> Vec<(u32, f64)> {
        let (intercept, penalty) = (self.penalty.columns.len() as u32, self.penalty);
        if self.objective.hessian() != Hessian::Varying
            || point.iter().all(|term| term.0.column == intercept)
        {
            return Vec::new();
        }
        let coordinates = super::candidates::union(&self.coordinates_of(0..0), point);
        let (b, size) = (values_at(point, &coordinates), coordinates.len());
        // A bound gives a finite optimum only to a coefficient that has reached it.
        let is_free = |&j: &usize| {
            let column = penalty.of(coordinates[j]);
            column.lower < b[j] && b[j] < column.upper
        };
        let free: Vec<usize> = (0..size).filter(is_free).collect();
        self.evaluate_at(&coordinates, point);
        // Curvature changes no faster than e^η, so most fits need no Hessian.
        let range = self.objective.rows().map_or(f64::INFINITY, RowWise::range_of_eta);
        if free.is_empty() || (-range).exp() > COLLAPSED {
            return Vec::new();
        }
        let columns = coordinates.iter().map(|coordinate| coordinate.column).collect();
        let mut probe =
            Probe { objective: self.objective, b: b.clone(), columns, intercept, limit: 0.0 };
        let (first, curvature) = (probe.freeze_at(&vec![0.0; size]), probe.diagonal());
        let loss = probe.freeze_at(&b);
        probe.limit = loss + 1e-7 * (first - loss) + 1e-14 * loss.abs();
        let mut found = probe.separated(&free, &curvature);
        probe.freeze_at(&b);

        found.sort_unstable();
        let mut ridge: Vec<(u32, f64)> = (0..size)
            .filter(|&j| found.binary_search(&coordinates[j].column).is_ok())
            .map(|j| (coordinates[j].column, WEAK * curvature[j]))
            .collect();
        // One ridge for all of a column's classes keeps their mean at 0.
        ridge.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        ridge.dedup_by_key(|term| term.0);
        ridge
    }
}
