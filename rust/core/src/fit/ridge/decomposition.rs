//! A training set's principal components, and what each test set's rows are in them.

use std::sync::Arc;

use faer::Mat;

use super::moments::{TestMoments, UNPENALISED};
use super::targets::centred;
use crate::data::Columns;
use crate::fit::selection::Selection;
use crate::fit::{Fitter, HeldOut};
use crate::kernels::{axpy, sum};
use crate::linalg::{RightSide, Table, add_squares, congruence, eigen_of_rest};
use crate::objective::Gram;
use crate::spectrum::{Spectrum, rounding};
use crate::summary::Moments;
use crate::{DECADE, Result};

/// All that Gaussian ridge needs of X. The components have a mean square of 1 in training.
pub struct Decomposition {
    /// Ascending. The first so many are `penalised`. The rest span the unpenalised columns.
    pub eigenvalues: Vec<f64>,
    pub penalised: usize,
    /// The error in the eigenvalues.
    pub rounding: f64,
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

/// The penalised eigenvalues, their error, and the components, with the unpenalised columns U
/// projected out of the others. With Tᵀ Uᵀ U T = I and B = Tᵀ Uᵀ Z, that leaves Zᵀ Z - Bᵀ B.
fn of_gram(gram: &Gram, selection: &Selection) -> Result<(Vec<f64>, f64, Components)> {
    let Selection { columns, penalty, .. } = selection;
    let (p, free) = (columns.len(), penalty.unpenalised());
    let rest: Vec<usize> = (0..p).filter(|&j| penalty.columns[j].factor > 0.0).collect();
    let scales: Vec<f64> = rest.iter().map(|&j| penalty.columns[j].ridge_scale()).collect();
    let entry = |i: usize, j: usize| gram.entry(i, j);
    let (m, whitening) = (rest.len(), selection.whitening().expect("it can be decomposed"));
    let overlap = whitening.transpose()
        * Mat::from_fn(free.len(), m, |i, j| entry(free[i], rest[j]) * scales[j]);
    let slopes = &whitening * &overlap;
    let mut left = Mat::from_fn(m, m, |i, j| entry(rest[i], rest[j]) * scales[i] * scales[j]);
    add_squares(&mut left, overlap.as_ref(), -1.0);
    let removed = overlap.squared_norm_l2() + slopes.squared_norm_l2();
    let (values, vectors) = eigen_of_rest(left, removed, None)?;

    let (mut transposed, on_free) = (Table::zeros(p, p), slopes * &vectors);
    for (k, value) in values.iter().enumerate() {
        let (row, root) = (transposed.row_mut(k), value.sqrt().recip());
        for ((&j, scale), loading) in rest.iter().zip(&scales).zip(vectors.col_as_slice(k)) {
            row[j] = loading * (scale * root) * columns.factor[j];
        }
        for (i, &j) in free.iter().enumerate() {
            row[j] = -on_free[(i, k)] * root * columns.factor[j];
        }
    }
    for (i, &j) in free.iter().enumerate() {
        (m..p).for_each(|k| transposed.row_mut(k)[j] = whitening[(i, k - m)] * columns.factor[j]);
    }
    let loadings = Table::from_fn(p, p, |j, k| transposed.row(k)[j]);
    let error = rounding(&values, removed);
    Ok((values, error, Components::Tall { loadings, transposed }))
}

/// The weighted response, unless the decomposition must serve others too.
fn lone_side(Fitter { problem, set, .. }: &Fitter) -> Option<RightSide> {
    (problem.targets() == 1 && !set.settings().always_decompose).then(|| {
        let (y, roots) = (centred(set, 0).0.y, set.roots());
        RightSide {
            values: y.iter().zip(&roots).map(|(y, root)| y * root).collect(),
            null: Mat::from_fn(y.len(), set.settings().intercept.into(), |i, _| roots[i]),
        }
    })
}

impl Decomposition {
    pub(super) fn new(fitter: &Fitter, selection: &Selection) -> Result<Self> {
        let (columns, penalty) = (&selection.columns, &selection.penalty);
        let (mut eigenvalues, rounding, components) = if let Some(gram) = selection.gram() {
            of_gram(gram, selection)?
        } else {
            let projection = selection.projection().expect("it can be decomposed");
            let spectrum = fitter.spectrum(columns, penalty, &projection, lone_side(fitter))?;
            (spectrum.eigenvalues.clone(), spectrum.rounding, Components::Wide(Arc::new(spectrum)))
        };
        let (cells, penalised) = (fitter.task.tests.clone(), eigenvalues.len());
        eigenvalues.resize(penalised + penalty.unpenalised().len(), UNPENALISED);
        let mut made =
            Self { eigenvalues, penalised, rounding, components, cells, tests: Vec::new() };
        let quadratic = fitter.problem.has_quadratic_scores();
        let test_set = |test| quadratic.then(|| made.test_set(fitter, test, columns)).flatten();
        made.tests = fitter.tests.iter().map(test_set).collect();
        Ok(made)
    }

    /// Whether it has every component, and not only those that the problem's one target needs.
    pub fn is_whole(&self) -> bool {
        !matches!(&self.components, Components::Wide(spectrum) if !spectrum.is_whole)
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
        let shift = |_, j: usize| (test.origin[at(j)] - columns.center[j]) + test.means[at(j)];
        let mut lower = Mat::zeros(p, p);
        for j in 0..p {
            let (scatter, out) = (test.scatter.col_as_slice(at(j)), lower.col_as_slice_mut(j));
            (j..p).for_each(|i| out[i] = scatter[at(i)] / test.weight);
        }
        let covariance = congruence(lower.as_ref(), loadings.view());
        let means = Table::from_fn(1, p, shift).times(loadings).row(0).to_vec();
        let moments = TestMoments::new(covariance.as_ref(), means, &self.eigenvalues);
        TestSet { moments, rows: None }
    }
}
