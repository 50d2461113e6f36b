//! Fits wide ridge on the components of a [`Spectrum`].

use super::compact::compress;
use super::selection::likelihood;
use super::{Fitter, HeldOut, PathFit};
use crate::data::{Columns, Rows};
use crate::design::{self, Lengths};
use crate::linalg::RightSide;
use crate::objective::Hessian;
use crate::path::{Null, Scale};
use crate::penalty::Penalty;
use crate::spectrum::{Projection, Spectrum};
use crate::{Coefficients, Detail, Leg, Request, Result};

impl Fitter<'_> {
    pub(super) fn spectrum(
        &self,
        columns: &Columns,
        penalty: &Penalty,
        projection: &Projection,
        side: Option<RightSide>,
    ) -> Result<Spectrum> {
        let tests: Vec<&Rows> = self.tests.iter().map(HeldOut::rows).collect();
        let train = (self.set.rows(), &self.set.roots()[..], side);
        Spectrum::new(train, &tests, (columns, penalty, projection), self.control)
    }

    /// Calls `work` with a target's problem on the components.
    pub(super) fn on_components<T>(
        &self,
        spectrum: &Spectrum,
        target: usize,
        work: impl FnOnce(&mut PathFit) -> Result<T>,
    ) -> Result<T> {
        let (matrix, family) = (spectrum.matrix()?, self.problem.settings.family);
        let rows = Rows::new(&matrix, self.set.rows().list().to_vec());
        let columns = Columns::raw((0..matrix.columns() as u32).collect());
        let mut design =
            design::new(&rows, columns.clone().into(), Lengths::default(), family.is_cox());
        let orthogonal = matrix.columns() == spectrum.eigenvalues.len();
        let hessian = if orthogonal { Hessian::ConstantDiagonal } else { Hessian::Constant };
        let (mut objective, start) = likelihood(self.set, design.as_mut(), target, hessian);
        let on = (&columns, &spectrum.penalty);
        let mut small = PathFit::new(self.set, objective.as_mut(), on, &start, self.control);
        small.units.whole = true;
        work(&mut small)
    }

    /// Fits and scores one leg. Returns its models on the original columns, if they are wanted.
    pub(super) fn rotated(
        &self,
        path: &mut PathFit,
        spectrum: &Spectrum,
        (scale, lambdas): (&Scale, &[f64]),
        request: &Request,
        leg: &mut Leg,
    ) -> Result<Option<Coefficients>> {
        let (rows, family) = (self.set.rows(), self.problem.settings.family);
        self.on_components(spectrum, request.target, |small| {
            // The unpenalised columns follow the components, in their own order.
            let unpenalised = path.units.penalty.unpenalised();
            let place = |j: u32| rows.len() + unpenalised.partition_point(|&k| k < j as usize);
            let ridge =
                path.null.ridge.iter().map(|&(j, ridge)| (place(j) as u32, ridge)).collect();
            small.adopt(Null { ridge, floor: path.null.floor / 16.0, ..Null::default() });
            // A vector's largest entry and its length are within √len of each other.
            let tol = request.tol * spectrum.evenness / (rows.len() as f64).sqrt();
            let solutions = small.solve(&mut small.position(scale, None), (scale, lambdas), tol)?;
            let models = small.models(solutions, request.tol, leg)?;
            // Every penalised column has a share in the components.
            leg.selected.fill((path.units.columns.len() - unpenalised.len()) as u32);
            let original = path.units.columns;
            let expand = |models: &Coefficients| spectrum.expand(models, rows, original);

            // Where the penalty does not cover the eigenvalues' rounding, the solutions are
            // checked, and finished if need be, on the original columns.
            let doubt = |lambda: f64| spectrum.rounding / scale.strength(lambda).l2;
            if doubt(lambdas[lambdas.len() - 1]) > request.tol {
                let (expanded, mut solutions) = (expand(&models)?, Vec::new());
                for (m, &lambda) in lambdas.iter().enumerate() {
                    let model = expanded.model(m, family.outputs());
                    solutions.push(path.polish(&model, (scale, lambda), request.tol)?);
                }
                return self.finish(path, solutions, request, leg).map(Some);
            }
            for (worst, &lambda) in leg.violation.iter_mut().zip(lambdas) {
                *worst = worst.max(doubt(lambda));
            }
            let matrix = spectrum.matrix()?;
            leg.scores = HeldOut::score(&self.tests, request.target, &models, Some(&matrix));
            if self.task.detail == Detail::Scores {
                return Ok(None);
            }
            let models = compress(small, spectrum, (scale, lambdas), models, request.tol, leg)?;
            expand(&models).map(Some)
        })
    }
}
