//! What the core returns for a task, as Python records.

use numpy::{PyArray1, PyArray3};
use pyo3::prelude::*;

use crate::arrays::{array, shaped};
use crate::bytes::{from_bytes, to_bytes};
use crate::models::Coefficients;

#[pyclass(frozen, module = "nestnet._core")]
pub struct WarmStart(pub nestnet_core::WarmStart);

#[pymethods]
impl WarmStart {
    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        to_bytes(&self.0)
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        from_bytes(data).map(Self)
    }
}

/// Python adds the scores of a user's loss, and may then drop the models.
#[pyclass(module = "nestnet._core")]
pub struct Leg {
    #[pyo3(get, set)]
    first: i32,
    #[pyo3(get, set)]
    scores: Py<PyArray3<f64>>,
    #[pyo3(get, set)]
    models: Option<Py<Coefficients>>,
    #[pyo3(get)]
    worst: f64,
    #[pyo3(get)]
    separated: Vec<Vec<u32>>,
    violation: Vec<f64>,
    selected: Vec<u32>,
    iterations: Vec<usize>,
}

/// Most legs are never asked for these, so they become arrays only when they are.
#[pymethods]
impl Leg {
    #[getter]
    fn violation<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.violation)
    }

    #[getter]
    fn selected<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_slice(py, &self.selected)
    }

    #[getter]
    fn iterations<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<usize>> {
        PyArray1::from_slice(py, &self.iterations)
    }
}

impl Leg {
    fn export(py: Python, leg: nestnet_core::Leg, tests: usize, outputs: usize) -> PyResult<Self> {
        let count = leg.violation.len();
        let variants = leg.scores.len().checked_div(count * tests).unwrap_or(0);
        let export = |models| Py::new(py, Coefficients::export(py, models, outputs)?);
        Ok(Self {
            first: leg.first,
            scores: shaped(py, leg.scores, [tests, variants, count])?.unbind(),
            worst: leg.violation.iter().copied().fold(0.0, f64::max),
            violation: leg.violation,
            selected: leg.selected,
            separated: leg.separated,
            iterations: leg.iterations,
            models: leg.coefficients.map(export).transpose()?,
        })
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Lattice {
    top: i32,
    depth: i32,
    first_low: i32,
    stride: i32,
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Fit {
    lattice: Option<Py<Lattice>>,
    legs: Vec<Py<Leg>>,
    end: Py<WarmStart>,
    screened: Option<Py<PyArray1<u32>>>,
    separated: Vec<u32>,
}

impl Fit {
    fn export(py: Python, fit: nestnet_core::Fit, tests: usize, outputs: usize) -> PyResult<Self> {
        let leg = |leg| Py::new(py, Leg::export(py, leg, tests, outputs)?);
        let lattice = |nestnet_core::Lattice { top, depth, first_low, stride }| {
            Py::new(py, Lattice { top, depth, first_low, stride })
        };
        Ok(Self {
            lattice: fit.lattice.map(lattice).transpose()?,
            legs: fit.legs.into_iter().map(leg).collect::<PyResult<_>>()?,
            end: Py::new(py, WarmStart(fit.end))?,
            screened: fit.screened.map(|columns| array(py, columns)),
            separated: fit.separated,
        })
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Description {
    center: Py<PyArray1<f64>>,
    scale: Py<PyArray1<f64>>,
    fill: Py<PyArray1<f64>>,
}

impl Description {
    pub fn export(py: Python, set: nestnet_core::Description) -> PyResult<Py<Self>> {
        let [center, scale, fill] = [set.center, set.scale, set.fill].map(|v| array(py, v));
        Py::new(py, Self { center, scale, fill })
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Report {
    fits: Vec<Py<Fit>>,
    test_weights: Vec<f64>,
    class_weights: Vec<f64>,
    description: Option<Py<Description>>,
    seconds: f64,
}

impl Report {
    pub fn export(py: Python, report: nestnet_core::Report, outputs: usize) -> PyResult<Self> {
        let fit = |fit| Py::new(py, Fit::export(py, fit, report.test_weights.len(), outputs)?);
        let description = |set| Description::export(py, set);
        Ok(Self {
            fits: report.fits.into_iter().map(fit).collect::<PyResult<_>>()?,
            description: report.description.map(description).transpose()?,
            test_weights: report.test_weights,
            class_weights: report.class_weights,
            seconds: report.seconds,
        })
    }
}
