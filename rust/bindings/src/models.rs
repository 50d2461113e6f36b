//! Linear models, and their predictions.

use numpy::{PyArray3, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Array, array, shaped, to_vec};
use crate::data::Matrix;
use crate::execute::{execute, guarded};

type Floats = Py<PyArrayDyn<f64>>;

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Coefficients {
    columns: Py<PyArrayDyn<u32>>,
    center: Floats,
    fill: Floats,
    levels: Floats,
    values: Floats,
    basis: Option<Floats>,
}

impl Coefficients {
    pub fn export(
        py: Python,
        models: nestnet_core::Coefficients,
        outputs: usize,
    ) -> PyResult<Self> {
        let (count, used) = (models.intercepts.len() / outputs, models.columns.len());
        let shaped = |values, shape: &[usize]| shaped(py, values, shape).map(Bound::unbind);
        let (width, compact) = (models.width(), !models.basis.is_empty());
        Ok(Self {
            columns: array(py, models.columns).bind(py).to_dyn().clone().unbind(),
            center: shaped(models.center, &[used])?,
            fill: shaped(models.fill, &[used])?,
            levels: shaped(models.intercepts, &[count, outputs])?,
            values: shaped(models.values, &[count, outputs, width])?,
            basis: compact.then(|| shaped(models.basis, &[width, used])).transpose()?,
        })
    }

    pub fn import(&self, py: Python) -> nestnet_core::Coefficients {
        let copy = |array: &Floats| to_vec(&array.bind(py).readonly());
        nestnet_core::Coefficients {
            columns: to_vec(&self.columns.bind(py).readonly()),
            center: copy(&self.center),
            fill: copy(&self.fill),
            intercepts: copy(&self.levels),
            values: copy(&self.values),
            basis: self.basis.as_ref().map(copy).unwrap_or_default(),
        }
    }

    /// The number of models, and of outputs in each.
    fn shape(&self, py: Python) -> [usize; 2] {
        let shape = self.levels.bind(py).shape();
        [shape[0], shape[1]]
    }
}

#[pymethods]
impl Coefficients {
    #[new]
    #[pyo3(signature = (columns, center, fill, levels, values, basis = None))]
    fn new(
        columns: Py<PyArrayDyn<u32>>,
        center: Floats,
        fill: Floats,
        levels: Floats,
        values: Floats,
        basis: Option<Floats>,
    ) -> Self {
        Self { columns, center, fill, levels, values, basis }
    }

    fn expanded(&self, py: Python) -> PyResult<Self> {
        let models = self.import(py);
        Self::export(py, py.detach(|| guarded(|| models.expanded()))?, self.shape(py)[1])
    }

    fn relaxed(&self, py: Python, relax: Vec<f64>) -> PyResult<Self> {
        Self::export(py, self.import(py).relaxed(&relax), self.shape(py)[1])
    }
}

#[derive(FromPyObject)]
pub struct Prediction<'py> {
    matrix: Py<Matrix>,
    rows: Array<'py, u32>,
    models: Py<Coefficients>,
}

#[pyfunction]
pub fn predict<'py>(
    py: Python<'py>,
    jobs: Vec<Prediction<'py>>,
    threads: usize,
) -> PyResult<Vec<Bound<'py, PyArray3<f64>>>> {
    let plain: Vec<_> = jobs
        .iter()
        .map(|job| (&job.matrix.get().inner, to_vec(&job.rows), job.models.get().import(py)))
        .collect();
    let elements = plain.iter().map(|(_, rows, models)| rows.len() * models.values.len()).sum();
    let etas = execute(py, (threads, elements), None, |_| nestnet_core::predict_each(&plain))?;
    let export = |(eta, job): (Vec<f64>, &Prediction)| {
        let [models, outputs] = job.models.get().shape(py);
        shaped(py, eta, [models, outputs, job.rows.len()])
    };
    etas.into_iter().zip(&jobs).map(export).collect()
}
