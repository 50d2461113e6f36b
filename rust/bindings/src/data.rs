//! Python objects that lend `NumPy` arrays to the core without copying them.

use nestnet_core::{Order, Outcomes, Values};
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods, ndarray,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::convert::SettingsSpec;
use crate::execute::{execute, raise};

/// Keeps arrays alive for as long as the object that borrows from them.
#[derive(Default)]
pub struct Owners(Vec<Py<PyAny>>);

impl Owners {
    /// The slice must only be stored beside this `Owners`, or used while it lives.
    fn lend<T: Element, D: ndarray::Dimension>(
        &mut self,
        array: &Bound<numpy::PyArray<T, D>>,
    ) -> PyResult<&'static [T]> {
        self.0.push(array.clone().into_any().unbind());
        // SAFETY: the reference just taken keeps the buffer alive and stops it being resized, and
        // `as_slice` checks that it is contiguous and aligned. nestnet never writes to it; like
        // any NumPy routine that releases the GIL, it relies on the caller not to either.
        unsafe {
            let slice = array.as_slice()?;
            Ok(std::slice::from_raw_parts(slice.as_ptr(), slice.len()))
        }
    }

    pub fn outcomes(&mut self, (y, weights, offset): &OutcomesSpec) -> PyResult<Outcomes<'static>> {
        let mut lend = |array: &Bound<PyArrayDyn<f64>>| {
            if array.is_c_contiguous() {
                self.lend(array)
            } else {
                Err(PyValueError::new_err("outcomes must be in C order"))
            }
        };
        Ok(Outcomes {
            y: lend(y)?,
            weights: weights.as_ref().map(&mut lend).transpose()?,
            offset: offset.as_ref().map(lend).transpose()?,
        })
    }
}

type Vector<'py> = Bound<'py, PyArrayDyn<f64>>;
pub type OutcomesSpec<'py> = (Vector<'py>, Option<Vector<'py>>, Option<Vector<'py>>);

#[pyclass(frozen, module = "nestnet._core")]
pub struct Matrix {
    pub inner: nestnet_core::Matrix<'static>,
    _owners: Owners,
}

#[derive(FromPyObject)]
enum DenseSpec<'py> {
    F64(Bound<'py, PyArray2<f64>>),
    F32(Bound<'py, PyArray2<f32>>),
}

#[pymethods]
impl Matrix {
    #[staticmethod]
    fn dense(array: DenseSpec) -> PyResult<Self> {
        let mut owners = Owners::default();
        let (values, array) = match &array {
            DenseSpec::F64(array) => (Values::F64(owners.lend(array)?), array.as_untyped()),
            DenseSpec::F32(array) => (Values::F32(owners.lend(array)?), array.as_untyped()),
        };
        let order = if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        let inner = nestnet_core::Matrix::dense(values, array.shape()[0], array.shape()[1], order);
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    #[staticmethod]
    fn sparse(
        rows: usize,
        starts: Bound<PyArray1<usize>>,
        indices: Bound<PyArray1<u32>>,
        values: Bound<PyArray1<f64>>,
    ) -> PyResult<Self> {
        let mut owners = Owners::default();
        let inner = nestnet_core::Matrix::sparse(
            rows,
            owners.lend(&starts)?,
            owners.lend(&indices)?,
            owners.lend(&values)?,
        );
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    fn audit(this: Bound<'_, Self>, threads: usize) -> PyResult<Bound<'_, PyTuple>> {
        let (py, matrix) = (this.py(), this.unbind());
        let elements = matrix.get().inner.rows() * matrix.get().inner.columns();
        let audit =
            execute(py, (threads, elements), None, move |_| Ok(matrix.get().inner.audit()))?;
        let [missing, infinite] =
            [audit.missing, audit.infinite].map(|counts| PyArray1::from_vec(py, counts));
        (missing, infinite, PyArray1::from_vec(py, audit.hashes)).into_pyobject(py)
    }
}

#[pyclass(frozen, module = "nestnet._core")]
pub struct Problem {
    pub inner: nestnet_core::Problem<'static>,
    pub outputs: usize,
    _owners: Owners,
}

#[pymethods]
impl Problem {
    #[new]
    fn new(
        matrix: Bound<Matrix>,
        outcomes: OutcomesSpec,
        labels: Bound<PyArray1<u32>>,
        settings: SettingsSpec,
    ) -> PyResult<Self> {
        let (x, settings) = (matrix.get().inner, settings.settings()?);
        let (mut owners, outputs) =
            (Owners(vec![matrix.into_any().unbind()]), settings.family.outputs());
        let inner = nestnet_core::Problem::new(
            x,
            owners.outcomes(&outcomes)?,
            owners.lend(&labels)?,
            settings,
        );
        Ok(Self { inner: inner.map_err(raise)?, outputs, _owners: owners })
    }

    fn footprint(&self, left_out: Vec<u32>, l1_ratio: f64) -> (usize, usize, usize, usize) {
        let bytes = self.inner.footprint(&self.inner.cells_except(&left_out), l1_ratio);
        (bytes.shared, bytes.running, bytes.per_lambda, bytes.most_models)
    }
}
