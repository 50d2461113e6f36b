//! Python objects that lend `NumPy` arrays to the core without copying them.

use nestnet_core::{Calls, Order, Values};
use numpy::{PyArray1, PyArray2, PyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Array, Owners, array, to_vec};
use crate::execute::{execute, raise};
use crate::outcomes::Outcomes;
use crate::settings;

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Audit {
    missing: Py<PyArray1<u32>>,
    infinite: Py<PyArray1<u32>>,
    hashes: Py<PyArray1<u64>>,
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
pub struct Footprint {
    per_model: usize,
    most_models: usize,
}

#[pyclass(frozen, module = "nestnet._core")]
pub struct Matrix {
    pub inner: nestnet_core::Matrix<'static>,
    _owners: Owners,
}

#[pyclass(frozen, module = "nestnet._core")]
pub struct Category(std::sync::Arc<nestnet_core::Category>);

#[pymethods]
impl Category {
    #[new]
    fn new(codes: Array<u32>, levels: usize) -> PyResult<Self> {
        nestnet_core::Category::new(to_vec(&codes), levels).map(Self).map_err(raise)
    }
}

#[derive(FromPyObject)]
struct Span {
    matrix: Py<Matrix>,
    start: usize,
    stop: usize,
}

#[derive(FromPyObject)]
enum Numbers<'py> {
    F64(Bound<'py, PyArrayDyn<f64>>),
    F32(Bound<'py, PyArrayDyn<f32>>),
    I8(Bound<'py, PyArrayDyn<i8>>),
    U8(Bound<'py, PyArrayDyn<u8>>),
}

impl Numbers<'_> {
    fn lend(&self, owners: &mut Owners) -> PyResult<Values<'static>> {
        Ok(match self {
            Self::F64(array) => Values::F64(owners.lend(array)?),
            Self::F32(array) => Values::F32(owners.lend(array)?),
            Self::I8(array) => Values::I8(owners.lend(array)?),
            Self::U8(array) => Values::U8(owners.lend(array)?),
        })
    }
}

#[pymethods]
impl Matrix {
    #[staticmethod]
    fn dense(array: Bound<PyUntypedArray>) -> PyResult<Self> {
        let mut owners = Owners::default();
        let values = array.extract::<Numbers>()?.lend(&mut owners)?;
        let order = if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        let inner = nestnet_core::Matrix::dense(values, array.shape()[0], array.shape()[1], order);
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    #[staticmethod]
    fn from_columns(columns: Vec<Numbers>) -> PyResult<Self> {
        let mut owners = Owners::default();
        let lent: PyResult<Vec<_>> =
            columns.iter().map(|column| column.lend(&mut owners)).collect();
        let inner = nestnet_core::Matrix::from_columns(&lent?);
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    #[staticmethod]
    fn sparse(
        rows: usize,
        starts: Bound<PyArray1<usize>>,
        indices: Bound<PyArray1<u32>>,
        values: Numbers,
    ) -> PyResult<Self> {
        let mut owners = Owners::default();
        let (starts, indices) = (owners.lend(&starts)?, owners.lend(&indices)?);
        let inner = nestnet_core::Matrix::sparse(rows, starts, indices, values.lend(&mut owners)?);
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    #[staticmethod]
    fn calls(
        packed: Bound<PyArray2<u8>>,
        samples: Bound<PyArray1<u32>>,
        variants: Bound<PyArray1<u32>>,
        flipped: Bound<PyArray1<bool>>,
    ) -> PyResult<Self> {
        let mut owners = Owners::default();
        let inner = nestnet_core::Matrix::calls(Calls {
            bytes: owners.lend(&packed)?,
            height: packed.shape()[1],
            samples: owners.lend(&samples)?,
            variants: owners.lend(&variants)?,
            flipped: owners.lend(&flipped)?,
        });
        Ok(Self { inner: inner.map_err(raise)?, _owners: owners })
    }

    fn with_levels(
        numbers: Py<Self>,
        places: Vec<usize>,
        categories: Vec<Py<Category>>,
        levels: Vec<Vec<u32>>,
    ) -> PyResult<Self> {
        let coded = categories.iter().zip(levels).map(|(category, levels)| {
            nestnet_core::Matrix::levels(category.get().0.clone(), levels).map_err(raise)
        });
        let (coded, plain) = (coded.collect::<PyResult<Vec<_>>>()?, &numbers.get().inner);
        let (mut spans, mut start) = (Vec::new(), 0);
        for (earlier, (place, category)) in places.into_iter().zip(&coded).enumerate() {
            spans.extend([(plain, start..place - earlier), (category, 0..category.columns())]);
            start = place - earlier;
        }
        spans.push((plain, start..plain.columns()));
        let inner = nestnet_core::Matrix::beside(&spans).map_err(raise)?;
        Ok(Self { inner, _owners: Owners(vec![numbers.into_any()]) })
    }

    #[staticmethod]
    fn beside(parts: Vec<Span>) -> PyResult<Self> {
        let spans: Vec<_> =
            parts.iter().map(|part| (&part.matrix.get().inner, part.start..part.stop)).collect();
        let inner = nestnet_core::Matrix::beside(&spans).map_err(raise)?;
        let owners = parts.into_iter().map(|part| part.matrix.into_any()).collect();
        Ok(Self { inner, _owners: Owners(owners) })
    }

    fn audit(&self, py: Python, threads: usize) -> PyResult<Audit> {
        let elements = self.inner.rows() * self.inner.columns();
        let audit = execute(py, (threads, elements), None, |_| Ok(self.inner.audit()))?;
        let [missing, infinite] = [audit.missing, audit.infinite].map(|counts| array(py, counts));
        Ok(Audit { missing, infinite, hashes: array(py, audit.hashes) })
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
        outcomes: Bound<Outcomes>,
        labels: Bound<PyArray1<u32>>,
        settings: Bound<PyAny>,
    ) -> PyResult<Self> {
        let (x, y, family) =
            (matrix.get().inner.clone(), outcomes.get().inner, outcomes.get().family);
        let mut owners = Owners(vec![matrix.into_any().unbind(), outcomes.into_any().unbind()]);
        let (labels, settings) = (owners.lend(&labels)?, settings::import(family, &settings)?);
        let inner = nestnet_core::Problem::new(x, y, labels, settings);
        Ok(Self { inner: inner.map_err(raise)?, outputs: family.outputs(), _owners: owners })
    }

    fn footprint(&self, l1_ratio: f64) -> Footprint {
        let bytes = self.inner.footprint(&self.inner.cells_except(&[]), l1_ratio);
        Footprint { per_model: bytes.per_lambda, most_models: bytes.most_models }
    }
}
