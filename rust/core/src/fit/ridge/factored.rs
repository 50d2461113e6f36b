//! Tall Gaussian ridge at a few λ, for which a Cholesky factor each is quicker than a decomposition.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use crate::fit::{Fitter, PathFit};
use crate::objective::{Coordinate, Objective};
use crate::path::{Position, Scale};
use crate::solver::{Pace, Solution};
use crate::{Request, Result};

/// Up to this many columns, tall data is decomposed even for one λ.
const FEW_COLUMNS: usize = 64;
/// On 600 columns, a decomposition and its test sets cost about as much as this many factors.
const FEW_LAMBDAS: usize = 24;

impl Fitter<'_> {
    /// Whether plain ridge takes a factor for each λ of `request`.
    pub(in crate::fit) fn is_factored(&self, request: &Request) -> bool {
        self.set.tall_gram().is_some_and(|gram| gram.size > FEW_COLUMNS)
            && !request.may_continue()
            && request.length() <= FEW_LAMBDAS
            && !request.start.as_ref().is_some_and(|start| start.decomposed)
    }

    /// Solves the normal equations on the usable columns at `positions`. The solver then checks each
    /// solution, and finishes one that rounding has spoilt.
    pub(in crate::fit) fn factored(
        &self,
        path: &mut PathFit,
        positions: &[usize],
        (scale, lambdas): (&Scale, &[f64]),
        request: &Request,
    ) -> Result<Vec<Solution>> {
        let (gram, p) = (self.set.tall_gram().expect("it is tall"), positions.len());
        let (mut squares, _) = self.set.least_squares(request.target, gram, positions);
        squares.evaluate(&[], &mut []);
        let (products, mut solutions) = (squares.full_neg_gradient(), Vec::new());
        let mut matrix = Mat::from_fn(p, p, |i, j| gram.columns().get(positions[j])[positions[i]]);
        for &lambda in lambdas {
            self.control.check()?;
            let strength = scale.strength(lambda);
            for (j, column) in path.units.penalty.columns.iter().enumerate() {
                let ridge = strength.l2 * column.factor / (column.unit * column.unit);
                matrix[(j, j)] = gram.columns().get(positions[j])[positions[j]] + ridge;
            }
            let factor = (lambda > 0.0).then(|| matrix.llt(Side::Lower).ok()).flatten();
            let solved = factor.map(|factor| factor.solve(Mat::from_fn(p, 1, |j, _| products[j])));
            let mut position = match solved.filter(Mat::is_all_finite) {
                Some(b) => {
                    let term = |j: usize| (Coordinate { output: 0, column: j as u32 }, b[(j, 0)]);
                    Position::new((0..p).map(term).collect(), strength, Pace::new(None))
                }
                None => path.position(scale, None),
            };
            solutions.extend(path.solve(&mut position, (scale, &[lambda]), request.tol)?);
        }
        Ok(solutions)
    }
}
