//! A training set's principal components, and what each test set's rows are in them.

use std::sync::Arc;

use faer::Mat;

use super::moments::TestMoments;
use crate::data::Columns;
use crate::fit::selection::Selection;
use crate::fit::{Fitter, HeldOut};
use crate::kernels::{axpy, sum};
use crate::linalg::{Table, add_squares, eigen};
use crate::penalty::ColumnPenalty;
use crate::spectrum::Spectrum;
use crate::summary::Moments;
use crate::{DECADE, Result};

/// All that Gaussian ridge needs of X. The components have a mean square of 1 in training.
pub struct Decomposition {
    /// Ascending.
    pub eigenvalues: Vec<f64>,
    pub components: Components,
    /// The cells of the test sets, and the form of each that is scored from moments.
    cells: Vec<Vec<u32>>,
    pub tests: Vec<Option<TestSet>>,
}

pub enum Components {
    Wide(Arc<Spectrum>),
    /// The components as combinations of the centred columns: columns × components, and the reverse.
    Tall {
        loadings: Table,
        transposed: Table,
    },
}

pub struct TestSet {
    pub moments: TestMoments,
    /// The centred components of its rows, unless it is known by its cross-products.
    pub rows: Option<Table>,
}

/// What a standardized column is multiplied by to have the penalty b².
pub fn penalty_scale(column: &ColumnPenalty) -> f64 {
    column.unit / column.factor.sqrt()
}

impl Decomposition {
    pub(super) fn new(fitter: &Fitter, selection: &Selection) -> Result<Self> {
        let (columns, penalty) = (&selection.columns, &selection.penalty);
        let (eigenvalues, components) = if let Some(gram) = fitter.set.tall_gram() {
            let (p, at) = (columns.len(), &selection.storage.positions);
            let scales: Vec<f64> = penalty.columns.iter().map(penalty_scale).collect();
            let entry =
                |i: usize, j: usize| gram.columns().get(at[j])[at[i]] * scales[i] * scales[j];
            let (values, vectors) = eigen(Mat::from_fn(p, p, entry).as_ref())?;
            let roots: Vec<f64> = values.iter().map(|d| 1.0 / d.sqrt()).collect();
            let loading =
                |j: usize, k: usize| vectors[(j, k)] * (scales[j] * roots[k]) * columns.factor[j];
            let (loadings, transposed) =
                (Table::from_fn(p, p, loading), Table::from_fn(p, p, |k, j| loading(j, k)));
            (values, Components::Tall { loadings, transposed })
        } else {
            let spectrum = fitter.spectrum(columns, penalty)?;
            (spectrum.eigenvalues.clone(), Components::Wide(Arc::new(spectrum)))
        };
        let cells = fitter.task.tests.clone();
        let mut made = Self { eigenvalues, components, cells, tests: Vec::new() };
        let quadratic = fitter.problem.settings.metrics.iter().all(|&m| fitter.is_quadratic(m));
        let test_set = |test| quadratic.then(|| made.test_set(fitter, test, columns)).flatten();
        made.tests = fitter.tests.iter().map(test_set).collect();
        Ok(made)
    }

    pub(super) fn covers(&self, tests: &[Vec<u32>]) -> bool {
        tests.is_empty() || tests == self.cells
    }

    pub(super) fn bytes(&self) -> usize {
        let of_test =
            |test: &TestSet| test.moments.bytes() + test.rows.as_ref().map_or(0, Table::bytes);
        self.tests.iter().flatten().map(of_test).sum::<usize>()
            + match &self.components {
                Components::Wide(spectrum) => spectrum.bytes(),
                Components::Tall { loadings, .. } => 2 * loadings.bytes(),
            }
    }

    /// `None` if the test set has so few rows that predicting them for a decade of λ is quicker.
    fn test_set(&self, fitter: &Fitter, test: &HeldOut, columns: &Columns) -> Option<TestSet> {
        let size = self.eigenvalues.len();
        if let (Components::Tall { loadings, .. }, Some(moments)) =
            (&self.components, test.moments())
        {
            return Some(self.of_cross_products(moments, columns, loadings));
        }
        let (rows, m) = (test.rows(), test.rows().len());
        if m * (DECADE as usize) < size {
            return None;
        }
        let mut components = match &self.components {
            Components::Wide(spectrum) => {
                Table::from_fn(m, size, |i, k| spectrum.row(rows.list()[i])[k])
            }
            Components::Tall { loadings, .. } => {
                let mut centred = Table::zeros(m, size);
                let (tile, stride) = centred.strided_mut();
                let unscaled = Columns { factor: vec![1.0; size], ..columns.clone() };
                rows.read_tile(0..m, &unscaled, 0..size, tile, stride);
                centred.times(loadings)
            }
        };
        let weights = fitter.problem.outcomes.weights_of(rows.list());
        let (total, mut means) = (sum(&weights), vec![0.0; size]);
        (0..m).for_each(|i| axpy(weights[i] / total, components.row(i), &mut means));
        let (mut weighted, mut covariance) = (Table::zeros(m, size), Mat::zeros(size, size));
        for (i, weight) in weights.iter().enumerate() {
            axpy(-1.0, &means, components.row_mut(i));
            axpy((weight / total).sqrt(), components.row(i), weighted.row_mut(i));
        }
        add_squares(&mut covariance, weighted.view(), 1.0);
        let moments = TestMoments::new(covariance.as_ref(), means, &self.eigenvalues);
        Some(TestSet { moments, rows: Some(components) })
    }

    fn of_cross_products(&self, test: &Moments, columns: &Columns, loadings: &Table) -> TestSet {
        let (p, at) = (columns.len(), |j: usize| columns.index[j] as usize);
        let scatter = |i: usize, j: usize| test.scatter[(at(i.max(j)), at(i.min(j)))] / test.weight;
        let shift = |_, j: usize| (test.origin[at(j)] - columns.center[j]) + test.means[at(j)];
        let half = Table::from_fn(p, p, scatter).times(loadings);
        let covariance = loadings.view().transpose() * half.view();
        let means = Table::from_fn(1, p, shift).times(loadings).row(0).to_vec();
        let moments = TestMoments::new(covariance.as_ref(), means, &self.eigenvalues);
        TestSet { moments, rows: None }
    }
}
