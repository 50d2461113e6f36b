//! Tasks in, reports out.

use std::sync::Arc;

use nestnet_core::{Detail, Factors, Lambdas, WORTH_SHARING};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyRangeMethods};

use crate::arrays::{Array, to_vec};
use crate::bytes::{from_bytes, to_bytes};
use crate::data::Problem;
use crate::execute::{execute, execute_here};
use crate::models::Coefficients;
use crate::reports::{Report, WarmStart};

/// Tasks on small data with less effort than this in all take milliseconds.
const BRIEF: usize = 1 << 30;

#[pyclass(frozen, module = "nestnet._core")]
pub struct Request(nestnet_core::Request);

#[pymethods]
impl Request {
    #[new]
    #[pyo3(signature = (target, l1_ratio, screen, lambdas, tol, warm, start, most_columns, factors, is_leg))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        target: usize,
        l1_ratio: f64,
        screen: Option<usize>,
        lambdas: &Bound<PyAny>,
        tol: f64,
        warm: Option<&WarmStart>,
        start: Option<&Coefficients>,
        most_columns: Option<usize>,
        factors: Option<(Array<u32>, Array)>,
        is_leg: bool,
    ) -> PyResult<Self> {
        let mut warm = warm.map(|warm| warm.0.clone()).unwrap_or_default();
        let lambdas = if let Ok(legs) = lambdas.cast::<PyRange>() {
            Lambdas::Legs(legs.start()? as i32..legs.stop()? as i32)
        } else if is_leg {
            Lambdas::GivenLeg(to_vec(&lambdas.extract::<Array>()?))
        } else {
            warm = warm.at(start.map(|model| model.import(lambdas.py())));
            Lambdas::Given(to_vec(&lambdas.extract::<Array>()?))
        };
        let start = Some(warm);
        let factors = factors.map(|(columns, values)| {
            Arc::new(Factors { columns: to_vec(&columns), values: to_vec(&values) })
        });
        let plain = nestnet_core::Request::new(l1_ratio, lambdas);
        Ok(Self(nestnet_core::Request {
            target,
            screen,
            factors,
            most_columns,
            start,
            tol,
            ..plain
        }))
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        to_bytes(&self.0)
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        from_bytes(data).map(Self)
    }
}

#[derive(FromPyObject)]
pub struct Task {
    problem: Py<Problem>,
    left_out: Vec<u32>,
    tests: Vec<Vec<u32>>,
    requests: Vec<Py<Request>>,
    coefficients: bool,
    description: bool,
}

impl Task {
    fn import(&self) -> (&nestnet_core::Problem<'static>, nestnet_core::Task) {
        let problem = &self.problem.get().inner;
        let task = nestnet_core::Task {
            train: problem.cells_except(&self.left_out),
            tests: self.tests.clone(),
            requests: self.requests.iter().map(|request| request.get().0.clone()).collect(),
            detail: match (self.description, self.coefficients) {
                (true, _) => Detail::Description,
                (_, true) => Detail::Coefficients,
                _ => Detail::Scores,
            },
        };
        (problem, task)
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Demand {
    kept: usize,
    running: usize,
    threads_each: usize,
}

/// Runs as many tasks at a time as `lanes` allows.
pub fn answer(
    py: Python,
    plain: &[(&nestnet_core::Problem, nestnet_core::Task)],
    threads: usize,
    lanes: &Bound<PyAny>,
    watch: Option<&Bound<PyAny>>,
) -> PyResult<Vec<nestnet_core::Report>> {
    let nestnet_core::Demand { kept, running, threads_each } = nestnet_core::demand(plain);
    let lanes: usize = lanes.call1((Demand { kept, running, threads_each },))?.extract()?;
    let efforts = plain.iter().map(|(problem, task)| problem.effort(task));
    let elements = efforts.fold(0, usize::saturating_add);
    let small = plain.iter().all(|(problem, task)| problem.keeps_to_one_thread(task));
    if small && (WORTH_SHARING..BRIEF).contains(&elements) {
        execute_here(py, threads, |pool, control| nestnet_core::run(plain, (lanes, pool), control))
    } else {
        let lanes = if elements < WORTH_SHARING { 1 } else { lanes };
        execute(py, (threads, elements), watch, |control| nestnet_core::run(plain, lanes, control))
    }
}

#[pyfunction]
pub fn run(
    py: Python,
    tasks: Vec<Task>,
    threads: usize,
    lanes: Bound<PyAny>,
    watch: Option<Bound<PyAny>>,
) -> PyResult<Vec<Report>> {
    let plain: Vec<_> = tasks.iter().map(Task::import).collect();
    let reports = answer(py, &plain, threads, &lanes, watch.as_ref())?;
    let export =
        |(report, task): (_, &Task)| Report::export(py, report, task.problem.get().outputs);
    reports.into_iter().zip(&tasks).map(export).collect()
}

#[pyfunction]
pub fn lattice(py: Python<'_>, high: i32, low: i32) -> Bound<'_, PyArray1<f64>> {
    PyArray1::from_iter(py, (low..=high).rev().map(nestnet_core::lattice_value))
}
