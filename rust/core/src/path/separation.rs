//! Finds columns with no finite optimum: separable classes, or a level with no events or counts.
//!
//! The solver follows such a direction until its gradient vanishes, and its curvature with it. So
//! the direction is one in which the Hessian has collapsed since the start, and along which going
//! as far again does not raise the loss. The second test tells it from one far value of a column.

use faer::{Col, Mat, Side};

use super::PathSolver;
use crate::linalg::inverse_root;
use crate::objective::{Coordinate, Hessian, Objective};
use crate::solver::{Point, values_at};

/// Curvature below this share of what it was at the start has collapsed.
const COLLAPSED: f64 = 1e-6;
/// The ridge on a separated column, as a share of its curvature at the start. A level with no
/// events then gets about 1/30 of the others' rate, whatever the number and weights of the rows.
const WEAK: f64 = 0.01;
/// With more coordinates than this, only complete separation is looked for.
const MOST: usize = 1500;

fn hessian_at(objective: &mut dyn Objective, b: &[f64]) -> Mat<f64> {
    let (size, mut values) = (b.len(), vec![0.0; b.len() * b.len()]);
    let all: Vec<usize> = (0..size).collect();
    objective.evaluate(b, &mut vec![0.0; size]);
    objective.freeze_hessian();
    objective.hessian_block(&all, &all, &mut values, size);
    Mat::from_fn(size, size, |i, j| values[j * size + i])
}

/// The directions whose curvature has collapsed, orthonormal under `before`, among those that
/// leave the coordinates that are not `free` alone.
fn collapsed(before: &Mat<f64>, after: &Mat<f64>, free: &[bool]) -> Option<Mat<f64>> {
    let size = free.len();
    let restrict = |entry: &dyn Fn(usize, usize) -> f64, diagonal: f64| {
        let fixed = |i: usize, j: usize| if i == j { diagonal } else { 0.0 };
        Mat::from_fn(size, size, |i, j| if free[i] && free[j] { entry(i, j) } else { fixed(i, j) })
    };
    // One factorisation clears most fits. The shift lets it pass over collinear columns.
    let shift = |i: usize, j: usize| if i == j { 1e-12 * before[(i, i)] } else { 0.0 };
    let margin = restrict(&|i, j| after[(i, j)] - COLLAPSED * before[(i, j)] + shift(i, j), 1.0);
    margin.llt(Side::Lower).err()?;
    let root = inverse_root(&restrict(&|i, j| before[(i, j)], 0.0), None);
    let eigen = (root.transpose() * after * &root).self_adjoint_eigen(Side::Lower).ok()?;
    let count = (0..size).take_while(|&k| eigen.S()[k] < COLLAPSED).count();
    Some(root * eigen.U().subcols(0, count))
}

impl PathSolver<'_> {
    /// The columns of `point` that have no finite optimum, each with the weak ridge that would give
    /// it one. `point` minimises the loss with no penalty. The objective is left evaluated there.
    pub fn separated(&mut self, point: &Point) -> Vec<(u32, f64)> {
        let (width, penalty) = (self.penalty.columns.len() as u32, self.penalty);
        if self.objective.hessian() != Hessian::Varying
            || point.iter().all(|term| term.0.column == width)
        {
            return Vec::new();
        }
        let coordinates = super::candidates::union(&self.coordinates_of(0..0), point);
        let (b, size) = (values_at(point, &coordinates), coordinates.len());
        let is_free = |(&coordinate, &b): (&Coordinate, &f64)| {
            let column = penalty.of(coordinate);
            if b > 0.0 { column.upper.is_infinite() } else { column.lower.is_infinite() }
        };
        let free: Vec<bool> = coordinates.iter().zip(&b).map(is_free).collect();
        let (objective, origin, mut neg_gradient) =
            (&mut *self.objective, vec![0.0; size], vec![0.0; size]);
        objective.select(&coordinates);
        let first = objective.evaluate(&origin, &mut neg_gradient);
        let mut curvature = vec![0.0; size];
        objective.freeze_hessian();
        objective.diagonal(&mut curvature);

        // How far the fit went along the suspect directions, and each coordinate's part in them.
        let (mut run, mut part) =
            (Col::from_fn(size, |j| f64::from(free[j]) * b[j]), vec![1.0; size]);
        if size <= MOST {
            let before = hessian_at(objective, &origin);
            let directions = collapsed(&before, &hessian_at(objective, &b), &free);
            let directions = directions.unwrap_or_else(|| Mat::zeros(size, 0));
            run = &directions * (directions.transpose() * (&before * &run));
            (0..size).for_each(|j| part[j] = directions.row(j).squared_norm_l2() * before[(j, j)]);
        }
        let further: Vec<f64> = (0..size).map(|j| b[j] + run[j]).collect();
        let beyond = objective.evaluate(&further, &mut neg_gradient);
        let loss = objective.evaluate(&b, &mut neg_gradient);
        let endless = beyond - loss <= 1e-7 * (first - loss) + 1e-14 * loss.abs();

        let mut columns: Vec<(u32, f64)> = (0..size)
            .filter(|&j| endless && free[j] && part[j] > COLLAPSED && coordinates[j].column < width)
            .map(|j| (coordinates[j].column, WEAK * curvature[j]))
            .collect();
        // One ridge for all of a column's classes keeps their mean at 0.
        columns.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        columns.dedup_by_key(|term| term.0);
        columns
    }
}
