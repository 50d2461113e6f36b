//! Names and settings, from Python's form to the core's.

use nestnet_core::{ClassWeight, Convention, Family, Impute, Method, Metric, ScreenBy, Settings};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Array, to_vec};

pub fn choose<T: Copy>(name: &str, options: &[(&str, T)]) -> PyResult<T> {
    let found = options.iter().find(|option| option.0 == name).map(|option| option.1);
    found.ok_or_else(|| PyValueError::new_err(format!("unknown option {name:?}")))
}

pub fn metric(name: &str) -> PyResult<Metric> {
    let options = [
        ("deviance", Metric::Deviance),
        ("mse", Metric::Mse),
        ("mae", Metric::Mae),
        ("correlation", Metric::Correlation),
        ("log_loss", Metric::LogLoss),
        ("error", Metric::Error),
        ("brier", Metric::Brier),
        ("auc", Metric::Auc),
        ("concordance", Metric::Concordance),
    ];
    choose(name, &options)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SettingsSpec<'py> {
    convention: String,
    standardize: bool,
    intercept: bool,
    impute: Option<String>,
    incomplete: Option<Array<'py, bool>>,
    screen_by: String,
    penalty_factor: Option<Array<'py>>,
    groups: Option<Array<'py, u32>>,
    joint: bool,
    bounds: Option<Array<'py>>,
    balanced: bool,
    class_weight: Option<Vec<f64>>,
    relax: Vec<f64>,
    metrics: Vec<String>,
    max_iter: usize,
    short_legs: bool,
    always_decompose: bool,
    limited: bool,
    method: Option<String>,
}

impl SettingsSpec<'_> {
    pub fn settings(self, family: Family) -> PyResult<Settings> {
        let conventions = [
            ("glmnet", Convention::Glmnet),
            ("sklearn", Convention::Sklearn),
            ("textbook", Convention::Textbook),
        ];
        let impute =
            |name: String| choose(&name, &[("mean", Impute::Mean), ("median", Impute::Median)]);
        let rankings = [("association", ScreenBy::Association), ("variance", ScreenBy::Variance)];
        let methods =
            [("descent", Method::Descent), ("newton", Method::Newton), ("blocks", Method::Blocks)];
        let bounds = self.bounds.as_ref().map(to_vec).unwrap_or_default();
        Ok(Settings {
            family,
            convention: choose(&self.convention, &conventions)?,
            standardize: self.standardize,
            intercept: self.intercept,
            impute: self.impute.map(impute).transpose()?,
            incomplete: self.incomplete.as_ref().map(to_vec).unwrap_or_default(),
            screen_by: choose(&self.screen_by, &rankings)?,
            penalty_factor: self.penalty_factor.as_ref().map(to_vec).unwrap_or_default(),
            groups: self.groups.as_ref().map(to_vec).unwrap_or_default(),
            joint: self.joint,
            bounds: bounds.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect(),
            class_weight: if self.balanced {
                Some(ClassWeight::Balanced)
            } else {
                self.class_weight.map(ClassWeight::Given)
            },
            relax: self.relax,
            metrics: self.metrics.iter().map(|name| metric(name)).collect::<PyResult<_>>()?,
            max_iter: self.max_iter,
            compact: true,
            short_legs: self.short_legs,
            always_decompose: self.always_decompose,
            limited: self.limited,
            method: self.method.map(|name| choose(&name, &methods)).transpose()?,
        })
    }
}
