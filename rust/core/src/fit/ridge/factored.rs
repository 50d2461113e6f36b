//! Tall Gaussian ridge at a few λ, for which a Cholesky factor each is quicker than a decomposition.

use faer::linalg::solvers::Solve;
use faer::{Col, Side};

use crate::fit::PathFit;
use crate::fit::selection::Selection;
use crate::path::{Position, Scale};
use crate::solver::{Pace, Point, Solution, point_of};
use crate::{Request, Result};

/// Up to this many columns, tall data is decomposed even for one λ.
const FEW_COLUMNS: usize = 64;
/// On 600 columns, a decomposition and its test sets cost about as much as this many factors.
const FEW_LAMBDAS: usize = 24;

/// Whether ridge in closed form takes a factor for each λ of `request`.
pub fn is_factored(selection: &Selection, request: &Request) -> bool {
    selection.gram().is_some_and(|gram| gram.size > FEW_COLUMNS)
        && !request.may_continue()
        && request.length() <= FEW_LAMBDAS
        && !request.start.as_ref().is_some_and(|start| start.decomposed)
}

impl PathFit<'_, '_> {
    /// Solves the normal equations. The solver then checks each solution, and finishes one that
    /// rounding has spoilt.
    pub fn factored(
        &mut self,
        (scale, lambdas): (&Scale, &[f64]),
        tol: f64,
    ) -> Result<Vec<Solution>> {
        let (columns, p) = (&self.units.penalty.columns, self.units.columns.len());
        let (coordinates, all): (_, Vec<_>) = (self.solver.coordinates_of(0..p), (0..p).collect());
        let products = Col::from_iter(self.solver.evaluate_at(&coordinates, &Point::new()));
        let mut matrix = self.solver.objective.hessian_matrix(&all, &all);
        let (diagonal, mut solutions) = (matrix.diagonal().column_vector().to_owned(), Vec::new());
        for &lambda in lambdas {
            self.solver.control.check()?;
            let strength = scale.strength(lambda);
            for (j, column) in columns.iter().enumerate() {
                matrix[(j, j)] = diagonal[j] + strength.l2 * column.factor / column.unit.powi(2);
            }
            let factor = (lambda > 0.0).then(|| matrix.llt(Side::Lower).ok()).flatten();
            let mut position =
                match factor.map(|factor| factor.solve(&products)).filter(Col::is_all_finite) {
                    Some(b) => {
                        let b: Vec<f64> = b.iter().copied().collect();
                        Position::new(point_of(&coordinates, &b), strength, Pace::new(None))
                    }
                    None => self.position(scale, None),
                };
            solutions.extend(self.solve(&mut position, (scale, &[lambda]), tol)?);
        }
        Ok(solutions)
    }
}
