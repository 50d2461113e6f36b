//! Predictions of stored models, and their scores.

use nestnet_core::{Scorer, WORTH_SHARING};
use numpy::{PyArray1, PyArray2, PyArray3, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::convert::{self, Array, CoefficientsSpec, FamilySpec, to_vec};
use crate::data::{Matrix, OutcomesSpec, Owners};
use crate::execute::{execute, guarded};

#[pyfunction]
pub fn predict<'py>(
    py: Python<'py>,
    jobs: Vec<(Py<Matrix>, Array<'py, u32>, CoefficientsSpec<'py>)>,
    threads: usize,
) -> PyResult<Vec<Bound<'py, PyArray3<f64>>>> {
    let shapes: Vec<[usize; 3]> = jobs
        .iter()
        .map(|(_, rows, models)| [models.3.shape()[0], models.3.shape()[1], rows.len()])
        .collect();
    let jobs: Vec<_> = jobs
        .into_iter()
        .map(|(x, rows, models)| (x, to_vec(&rows), convert::coefficients(models)))
        .collect();
    let elements = jobs.iter().map(|(_, rows, models)| rows.len() * models.values.len()).sum();
    let etas: Vec<Vec<f64>> = execute(py, (threads, elements), None, move |_| {
        let one = |(x, rows, models): (Py<Matrix>, _, nestnet_core::Coefficients)| {
            models.predict(x.get().inner, rows)
        };
        if elements < WORTH_SHARING {
            jobs.into_iter().map(one).collect()
        } else {
            jobs.into_par_iter().map(one).collect()
        }
    })?;
    etas.into_iter()
        .zip(shapes)
        .map(|(eta, shape)| PyArray1::from_vec(py, eta).reshape(shape))
        .collect()
}

#[pyfunction]
pub fn expand<'py>(models: CoefficientsSpec<'py>) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (py, shape) = (models.0.py(), [models.3.shape()[0], models.3.shape()[1], models.0.len()]);
    let models = convert::coefficients(models);
    let plain = py.detach(|| guarded(|| models.expanded()))?;
    PyArray1::from_vec(py, plain.values).reshape(shape)
}

/// Hands `action` a scorer for `rows`, and each model's linear predictors in turn.
fn for_each_model(
    (family, outcomes, target): (FamilySpec, OutcomesSpec, usize),
    (rows, eta): (Array<u32>, Array),
    mut action: impl FnMut(&mut Scorer, &[f64]) + Send,
) -> PyResult<()> {
    let (family, mut owners) = (convert::family(family)?, Owners::default());
    let (n, py) = (outcomes.0.shape().last().copied().unwrap_or(0), rows.py());
    let (outcomes, rows, eta) = (owners.outcomes(&outcomes)?, rows.as_slice()?, eta.as_slice()?);
    py.detach(|| {
        guarded(|| {
            let mut scorer = Scorer::new(family, outcomes.sample(family, n, target, rows));
            eta.chunks_exact(rows.len() * family.outputs())
                .for_each(|eta| action(&mut scorer, eta));
            Ok(())
        })
    })
}

#[pyfunction]
pub fn score<'py>(
    truth: (FamilySpec, OutcomesSpec<'py>, usize),
    rows: Array<'py, u32>,
    eta: Array<'py>,
    metrics: Vec<String>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let metrics = metrics.iter().map(|name| convert::metric(name)).collect::<PyResult<Vec<_>>>()?;
    let (py, shape, mut scores) = (rows.py(), [eta.shape()[0], metrics.len()], Vec::new());
    for_each_model(truth, (rows, eta), |scorer, eta| {
        scores.extend(metrics.iter().map(|&metric| scorer.score(metric, eta)));
    })?;
    PyArray1::from_vec(py, scores).reshape(shape)
}

#[pyfunction]
pub fn row_losses<'py>(
    truth: (FamilySpec, OutcomesSpec<'py>, usize),
    rows: Array<'py, u32>,
    eta: Array<'py>,
    metric: &str,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, shape, metric, mut losses) =
        (rows.py(), [eta.shape()[0], rows.len()], convert::metric(metric)?, Vec::new());
    for_each_model(truth, (rows, eta), |scorer, eta| {
        losses.extend(scorer.row_losses(metric, eta));
    })?;
    PyArray1::from_vec(py, losses).reshape(shape)
}
