//! Names and settings, from Python's form to the core's.

use nestnet_core::{ClassWeight, Family, Metric, Settings};
use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::arrays::{Array, to_vec};

/// The variant of one of the core's enums, from its name in snake case.
pub fn variant<T: DeserializeOwned>(name: &str) -> PyResult<T> {
    let unknown = |error: value::Error| PyValueError::new_err(error.to_string());
    T::deserialize(name.into_deserializer()).map_err(unknown)
}

pub fn metrics(names: Vec<String>) -> PyResult<Vec<Metric>> {
    names.iter().map(|name| variant(name)).collect()
}

fn optional<T: DeserializeOwned>(name: Bound<PyAny>) -> PyResult<Option<T>> {
    name.extract::<Option<&str>>()?.map(variant).transpose()
}

/// An array's values, or none for `None`.
fn vector<T: Element + Clone>(array: Bound<PyAny>) -> PyResult<Vec<T>> {
    Ok(array.extract::<Option<Array<T>>>()?.as_ref().map(to_vec).unwrap_or_default())
}

pub fn import(family: Family, mapping: &Bound<PyAny>) -> PyResult<Settings> {
    let get = |key: &str| mapping.get_item(key);
    let given = get("class_weight")?.extract::<Option<_>>()?.map(ClassWeight::Given);
    Ok(Settings {
        family,
        convention: variant(get("convention")?.extract()?)?,
        standardize: get("standardize")?.extract()?,
        intercept: get("intercept")?.extract()?,
        impute: optional(get("impute")?)?,
        incomplete: vector(get("incomplete")?)?,
        screen_by: variant(get("screen_by")?.extract()?)?,
        penalty_factor: vector(get("penalty_factor")?)?,
        groups: vector(get("groups")?)?,
        joint: get("joint")?.extract()?,
        bounds: vector(get("bounds")?)?.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect(),
        class_weight: if get("balanced")?.extract()? { Some(ClassWeight::Balanced) } else { given },
        relax: get("relax")?.extract()?,
        metrics: metrics(get("metrics")?.extract()?)?,
        max_iter: get("max_iter")?.extract()?,
        compact: true,
        short_legs: get("short_legs")?.extract()?,
        always_decompose: get("always_decompose")?.extract()?,
        limited: get("limited")?.extract()?,
        method: optional(get("method")?)?,
    })
}
