//! Gaussian ridge for many targets at once, with arrays in and out.

use nestnet_core::{Detail, Fit, Lambdas, Request};
use numpy::{PyArray1, PyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Array, array, shaped, to_vec};
use crate::data::Problem;
use crate::fitting::answer;
use crate::models::Coefficients;
use crate::reports::{Description, WarmStart};

#[derive(FromPyObject)]
pub struct RidgeTask<'py> {
    problem: Py<Problem>,
    left_out: Vec<u32>,
    tests: Vec<Vec<u32>>,
    targets: Array<'py, u32>,
    lambdas: Array<'py>,
    tol: f64,
    warm: Option<Py<WarmStart>>,
    coefficients: bool,
}

impl RidgeTask<'_> {
    fn count(&self) -> usize {
        self.lambdas.shape()[1]
    }

    fn import(&self) -> (&nestnet_core::Problem<'static>, nestnet_core::Task) {
        let (problem, count) = (&self.problem.get().inner, self.count());
        let warm = self.warm.as_ref().map(|warm| warm.get().0.clone()).unwrap_or_default();
        let (warm, lambdas) = (warm.for_closed_forms(), to_vec(&self.lambdas));
        let request = |(k, target): (usize, u32)| {
            let given = || Lambdas::Given(lambdas[k * count..][..count].to_vec());
            Request {
                target: target as usize,
                tol: self.tol,
                start: Some(warm.clone()),
                ..Request::new(0.0, if count == 0 { Lambdas::Legs(0..0) } else { given() })
            }
        };
        let task = nestnet_core::Task {
            train: problem.cells_except(&self.left_out),
            tests: self.tests.clone(),
            requests: to_vec(&self.targets).into_iter().enumerate().map(request).collect(),
            detail: if self.coefficients { Detail::Description } else { Detail::Scores },
        };
        (problem, task)
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct RidgeReport {
    solved: Py<PyArray1<bool>>,
    scores: Py<PyArray4<f64>>,
    tops: Py<PyArray1<i32>>,
    depths: Py<PyArray1<i32>>,
    models: Option<Py<Coefficients>>,
    description: Option<Py<Description>>,
    test_weights: Vec<f64>,
    end: Py<WarmStart>,
}

/// One model for each fit, on the columns that they share. A fit with no leg gets zeros.
fn stacked(fits: &mut [Fit]) -> Option<nestnet_core::Coefficients> {
    let mut models: Vec<_> =
        fits.iter_mut().map(|fit| fit.legs.first_mut()?.coefficients.take()).collect();
    let mut all = models.iter().flatten().next()?.clone();
    let width = all.columns.len();
    (all.intercepts, all.values) = (Vec::new(), Vec::with_capacity(width * models.len()));
    for (k, model) in models.iter_mut().enumerate() {
        let model = model.take().unwrap_or_default();
        all.intercepts.push(model.intercepts.first().copied().unwrap_or(0.0));
        all.values.extend(model.values);
        all.values.resize((k + 1) * width, 0.0);
    }
    Some(all)
}

impl RidgeReport {
    fn export(py: Python, mut report: nestnet_core::Report, count: usize) -> PyResult<Self> {
        let models = stacked(&mut report.fits).map(|models| Coefficients::export(py, models, 1));
        let (fits, tests) = (&report.fits, report.test_weights.len());
        let legs = || fits.iter().map(|fit| fit.legs.first().filter(|_| count > 0));
        let size = legs().flatten().next().map_or(0, |leg| leg.scores.len());
        let mut scores = Vec::with_capacity(fits.len() * size);
        for (k, leg) in legs().enumerate() {
            scores.extend(leg.iter().flat_map(|leg| &leg.scores));
            scores.resize((k + 1) * size, f64::NAN);
        }
        let shape = [fits.len(), tests, size.checked_div(tests * count).unwrap_or(0), count];
        let ends = |fit: &Fit| fit.lattice.map_or((0, 0), |lattice| (lattice.top, lattice.depth));
        let (tops, depths) = fits.iter().map(ends).unzip();
        let end = fits.first().map(|fit| fit.end.clone()).unwrap_or_default();
        Ok(Self {
            solved: PyArray1::from_iter(py, legs().map(|leg| leg.is_some())).unbind(),
            scores: shaped(py, scores, shape)?.unbind(),
            tops: array(py, tops),
            depths: array(py, depths),
            models: models.transpose()?.map(|models| Py::new(py, models)).transpose()?,
            description: report.description.map(|set| Description::export(py, set)).transpose()?,
            test_weights: report.test_weights,
            end: Py::new(py, WarmStart(end))?,
        })
    }
}

#[pyfunction]
pub fn run_ridge(
    py: Python,
    tasks: Vec<RidgeTask>,
    threads: usize,
    lanes: Bound<PyAny>,
    watch: Option<Bound<PyAny>>,
) -> PyResult<Vec<RidgeReport>> {
    let plain: Vec<_> = tasks.iter().map(RidgeTask::import).collect();
    let reports = answer(py, &plain, threads, &lanes, watch.as_ref())?;
    let export = |(report, task): (_, &RidgeTask)| RidgeReport::export(py, report, task.count());
    reports.into_iter().zip(&tasks).map(export).collect()
}
