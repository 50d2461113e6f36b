//! Python values to the core's types, and back.

use nestnet_core::{
    ClassWeight, Coefficients, Convention, Family, Impute, Metric, ScreenBy, Settings,
};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

pub type Array<'py, T = f64> = PyReadonlyArrayDyn<'py, T>;

/// The values of an array, in C order.
pub fn to_vec<T: Element + Clone>(array: &Array<T>) -> Vec<T> {
    let view = array.as_array();
    view.as_slice().map_or_else(|| view.iter().cloned().collect(), <[T]>::to_vec)
}

fn choose<T: Copy>(name: &str, options: &[(&str, T)]) -> PyResult<T> {
    let found = options.iter().find(|option| option.0 == name).map(|option| option.1);
    found.ok_or_else(|| PyValueError::new_err(format!("unknown option {name:?}")))
}

/// A family's name, its number of outputs and its power.
pub type FamilySpec = (String, usize, f64);

pub fn family((name, classes, power): FamilySpec) -> PyResult<Family> {
    let options = [
        ("gaussian", Family::Gaussian),
        ("binomial", Family::Binomial),
        ("multinomial", Family::Multinomial { classes }),
        ("tweedie", Family::Tweedie { power }),
        ("efron", Family::Cox { efron: true }),
        ("breslow", Family::Cox { efron: false }),
    ];
    choose(&name, &options)
}

pub fn metric(name: &str) -> PyResult<Metric> {
    let options = [
        ("deviance", Metric::Deviance),
        ("mse", Metric::Mse),
        ("mae", Metric::Mae),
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
    family: FamilySpec,
    convention: String,
    standardize: bool,
    intercept: bool,
    impute: Option<String>,
    incomplete: Option<Array<'py, bool>>,
    #[pyo3(default)]
    indicators: Option<Array<'py, bool>>,
    screen_by: String,
    penalty_factor: Option<Array<'py>>,
    bounds: Option<Array<'py>>,
    balanced: bool,
    class_weight: Option<Vec<f64>>,
    blends: Vec<f64>,
    metrics: Vec<String>,
    max_iter: usize,
}

impl SettingsSpec<'_> {
    pub fn settings(self) -> PyResult<Settings> {
        let conventions = [
            ("glmnet", Convention::Glmnet),
            ("sklearn", Convention::Sklearn),
            ("textbook", Convention::Textbook),
        ];
        let impute =
            |name: String| choose(&name, &[("mean", Impute::Mean), ("median", Impute::Median)]);
        let rankings = [("association", ScreenBy::Association), ("variance", ScreenBy::Variance)];
        let bounds = self.bounds.as_ref().map(to_vec).unwrap_or_default();
        Ok(Settings {
            family: family(self.family)?,
            convention: choose(&self.convention, &conventions)?,
            standardize: self.standardize,
            intercept: self.intercept,
            impute: self.impute.map(impute).transpose()?,
            incomplete: self.incomplete.as_ref().map(to_vec).unwrap_or_default(),
            indicators: self.indicators.as_ref().map(to_vec).unwrap_or_default(),
            screen_by: choose(&self.screen_by, &rankings)?,
            penalty_factor: self.penalty_factor.as_ref().map(to_vec).unwrap_or_default(),
            bounds: bounds.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect(),
            class_weight: if self.balanced {
                Some(ClassWeight::Balanced)
            } else {
                self.class_weight.map(ClassWeight::Given)
            },
            blends: self.blends,
            metrics: self.metrics.iter().map(|name| metric(name)).collect::<PyResult<_>>()?,
            max_iter: self.max_iter,
            compact: true,
        })
    }
}

pub type CoefficientsSpec<'py> =
    (Array<'py, u32>, Array<'py>, Array<'py>, Array<'py>, Array<'py>, Option<Array<'py>>);

pub fn coefficients(spec: CoefficientsSpec) -> Coefficients {
    let (columns, center, fill, intercepts, values, basis) = spec;
    let [center, fill, intercepts, values] =
        [center, fill, intercepts, values].map(|array| to_vec(&array));
    let basis = basis.as_ref().map(to_vec).unwrap_or_default();
    Coefficients { columns: to_vec(&columns), center, fill, intercepts, values, basis }
}

/// The arrays take over the vectors' memory.
pub fn export(
    py: Python<'_>,
    models: Coefficients,
    outputs: usize,
) -> PyResult<Bound<'_, PyTuple>> {
    let (count, used) = (models.intercepts.len() / outputs, models.columns.len());
    let width = models.width();
    let basis = (!models.basis.is_empty())
        .then(|| PyArray1::from_vec(py, models.basis).reshape([width, used]));
    let arrays = (
        PyArray1::from_vec(py, models.columns),
        PyArray1::from_vec(py, models.center),
        PyArray1::from_vec(py, models.fill),
        PyArray1::from_vec(py, models.intercepts).reshape([count, outputs])?,
        PyArray1::from_vec(py, models.values).reshape([count, outputs, width])?,
        basis.transpose()?,
    );
    arrays.into_pyobject(py)
}
