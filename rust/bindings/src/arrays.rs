//! Reading `NumPy` arrays, by copy or in place, and making them.

use numpy::ndarray::{self, ArrayView, IntoDimension};
use numpy::{Element, PyArray, PyArray1, PyArrayMethods, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Up to this many values are copied, which is quicker than making an owner for them that the
/// garbage collector counts.
const COPIED: usize = 1024;

pub type Array<'py, T = f64> = PyReadonlyArrayDyn<'py, T>;

/// The values of an array, in C order.
pub fn to_vec<T: Element + Clone>(array: &Array<T>) -> Vec<T> {
    let view = array.as_array();
    view.as_slice().map_or_else(|| view.iter().cloned().collect(), <[T]>::to_vec)
}

/// An array of `values`. A large one takes over their memory.
pub fn array<T: Element>(py: Python, values: Vec<T>) -> Py<PyArray1<T>> {
    let small = values.len() <= COPIED;
    if small { PyArray1::from_slice(py, &values) } else { PyArray1::from_vec(py, values) }.unbind()
}

/// As [`array`], in C order with this `shape`.
pub fn shaped<D: IntoDimension>(
    py: Python<'_>,
    values: Vec<f64>,
    shape: D,
) -> PyResult<Bound<'_, PyArray<f64, D::Dim>>> {
    if values.len() > COPIED {
        return PyArray1::from_vec(py, values).reshape(shape);
    }
    let view = ArrayView::from_shape(shape, &values);
    Ok(PyArray::from_array(py, &view.map_err(|error| PyValueError::new_err(error.to_string()))?))
}

/// Keeps arrays alive for as long as the object that borrows from them.
#[derive(Default)]
pub struct Owners(pub Vec<Py<PyAny>>);

impl Owners {
    /// The slice must only be stored beside this `Owners`, or used while it lives.
    pub fn lend<T: Element, D: ndarray::Dimension>(
        &mut self,
        array: &Bound<PyArray<T, D>>,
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
}
