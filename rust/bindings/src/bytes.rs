//! Values of the core as bytes, for a worker that runs the same build.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn invalid(error: postcard::Error) -> PyErr {
    PyValueError::new_err(format!("{error}. Do the workers have the caller's version of nestnet?"))
}

pub fn to_bytes(value: &impl Serialize) -> PyResult<Vec<u8>> {
    postcard::to_allocvec(value).map_err(invalid)
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(invalid)
}
