//! Tasks in, reports out.

use nestnet_core::{Detail, Fit, Lambdas, Leg, Report, Request, Task, WORTH_SHARING};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::convert::{Array, CoefficientsSpec, coefficients, export, to_vec};
use crate::data::Problem;
use crate::execute::execute;

type RequestSpec<'py> =
    (usize, f64, Option<usize>, Bound<'py, PyAny>, Option<CoefficientsSpec<'py>>, f64);
type TaskSpec<'py> = (Py<Problem>, Vec<u32>, Vec<Vec<u32>>, Vec<RequestSpec<'py>>, usize);

fn request((target, l1_ratio, screen, lambdas, start, tol): RequestSpec) -> PyResult<Request> {
    let lambdas = if lambdas.is_instance_of::<PyTuple>() {
        let (first, end) = lambdas.extract()?;
        Lambdas::Legs(first..end)
    } else {
        Lambdas::Given(to_vec(&lambdas.extract::<Array>()?))
    };
    Ok(Request { target, l1_ratio, screen, lambdas, start: start.map(coefficients), tol })
}

/// What a task's arrays are shaped by.
#[derive(Clone, Copy)]
struct Shape {
    tests: usize,
    outputs: usize,
}

fn export_leg(py: Python<'_>, leg: Leg, shape: Shape) -> PyResult<Bound<'_, PyTuple>> {
    let count = leg.violation.len();
    let variants = (leg.scores.len() / count).checked_div(shape.tests).unwrap_or(0);
    let scores = PyArray1::from_vec(py, leg.scores).reshape([shape.tests, variants, count])?;
    let worst = leg.violation.iter().copied().fold(0.0, f64::max);
    let models = leg.coefficients.map(|models| export(py, models, shape.outputs)).transpose()?;
    let iterations = PyArray1::from_vec(py, leg.iterations);
    (leg.first, scores, PyArray1::from_vec(py, leg.violation), worst, iterations, models)
        .into_pyobject(py)
}

fn export_fit(py: Python<'_>, fit: Fit, shape: Shape) -> PyResult<Bound<'_, PyTuple>> {
    let legs =
        fit.legs.into_iter().map(|leg| export_leg(py, leg, shape)).collect::<PyResult<Vec<_>>>()?;
    let end = fit.end.map(|model| export(py, model, shape.outputs)).transpose()?;
    let lattice = fit.lattice.map(|lattice| (lattice.top, lattice.depth));
    (lattice, legs, end, fit.screened.map(|columns| PyArray1::from_vec(py, columns)), fit.separated)
        .into_pyobject(py)
}

fn export_report(py: Python<'_>, report: Report, shape: Shape) -> PyResult<Bound<'_, PyTuple>> {
    let fits = report
        .fits
        .into_iter()
        .map(|fit| export_fit(py, fit, shape))
        .collect::<PyResult<Vec<_>>>()?;
    let description = report
        .description
        .map(|own| [own.center, own.scale, own.fill].map(|values| PyArray1::from_vec(py, values)));
    (fits, report.test_weights, report.class_weights, description, report.seconds).into_pyobject(py)
}

#[pyfunction]
pub fn run<'py>(
    py: Python<'py>,
    tasks: Vec<TaskSpec<'py>>,
    threads: usize,
    lanes: usize,
    watch: Option<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let (mut problems, mut plain, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
    for (problem, left_out, tests, requests, detail) in tasks {
        shapes.push(Shape { tests: tests.len(), outputs: problem.get().outputs });
        plain.push(Task {
            train: problem.get().inner.cells_except(&left_out),
            tests,
            requests: requests.into_iter().map(request).collect::<PyResult<_>>()?,
            detail: [Detail::Scores, Detail::Coefficients, Detail::Description][detail.min(2)],
        });
        problems.push(problem);
    }
    let elements =
        problems.iter().zip(&plain).map(|(problem, task)| problem.get().inner.effort(task));
    let elements = elements.fold(0, usize::saturating_add);
    let lanes = if elements < WORTH_SHARING { 1 } else { lanes };
    let reports = execute(py, (threads, elements), watch.as_ref(), move |control| {
        let tasks: Vec<_> =
            problems.iter().map(|problem| &problem.get().inner).zip(plain).collect();
        nestnet_core::run(&tasks, lanes, control)
    })?;
    reports
        .into_iter()
        .zip(shapes)
        .map(|(report, shape)| export_report(py, report, shape))
        .collect()
}
