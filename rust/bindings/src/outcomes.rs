//! Families and responses: means, scores and hazards from linear predictors.

use nestnet_core::{FoldScorer, Metric, Sample, Scorer, log_cumulative_hazard};
use numpy::{PyArray1, PyArray2, PyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Array, Owners, array, shaped, to_vec};
use crate::execute::guarded;
use crate::settings::{self, variant};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Table<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(frozen, module = "nestnet._core")]
pub struct Family(nestnet_core::Family);

#[pymethods]
impl Family {
    #[new]
    #[pyo3(signature = (name, *, classes = 2, power = 1.0, theta = 1.0, efron = true))]
    fn new(name: &str, classes: usize, power: f64, theta: f64, efron: bool) -> PyResult<Self> {
        use nestnet_core::Family as Core;
        Ok(Self(match name {
            "gaussian" => Core::Gaussian,
            "multi_task" => Core::MultiTask { responses: classes },
            "binomial" => Core::Binomial,
            "multinomial" => Core::Multinomial { classes },
            "tweedie" => Core::Tweedie { power },
            "negative_binomial" => Core::NegativeBinomial { theta },
            "cox" => Core::Cox { efron },
            _ => return Err(PyValueError::new_err(format!("unknown family {name:?}"))),
        }))
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn needs_training_rows(&self, name: &str) -> PyResult<bool> {
        Ok(variant::<Metric>(name)?.needs_training_rows(self.0))
    }

    fn mean<'py>(&self, eta: Array<'py>) -> PyResult<Table<'py>> {
        let (py, values) = (eta.py(), eta.as_slice()?);
        let means = py.detach(|| guarded(|| self.0.mean(values)))?;
        let rows = values.len() / self.0.outputs();
        let shape = [means.len().checked_div(rows).unwrap_or(0), rows];
        shaped(py, means, shape)
    }
}

#[pyclass(frozen, module = "nestnet._core")]
pub struct Outcomes {
    pub inner: nestnet_core::Outcomes<'static>,
    pub family: nestnet_core::Family,
    rows: usize,
    _owners: Owners,
}

impl Outcomes {
    fn sample(&self, target: usize, rows: &[u32]) -> Sample {
        self.inner.sample(self.family, self.rows, target, rows)
    }

    /// Makes a scorer for `rows`, and has it append a row of values for each model in `eta`.
    fn tabulate<'py, S>(
        &self,
        (rows, eta): (Array<u32>, Array<'py>),
        scorer: impl FnOnce(&[u32]) -> S + Send,
        append: impl Fn(&mut S, &[f64], &mut Vec<f64>) + Send,
    ) -> PyResult<Table<'py>> {
        let (py, models) = (eta.py(), eta.shape()[0]);
        let (rows, eta) = (rows.as_slice()?, eta.as_slice()?);
        let work = move || {
            let (mut scorer, mut table) = (scorer(rows), Vec::new());
            eta.chunks_exact(rows.len() * self.family.outputs())
                .for_each(|eta| append(&mut scorer, eta, &mut table));
            Ok(table)
        };
        let table = py.detach(|| guarded(work))?;
        let shape = [models, table.len() / models.max(1)];
        shaped(py, table, shape)
    }
}

#[pymethods]
impl Outcomes {
    #[new]
    #[pyo3(signature = (family, y, weights = None, offset = None))]
    fn new(
        family: &Family,
        y: Table,
        weights: Option<Vector>,
        offset: Option<Table>,
    ) -> PyResult<Self> {
        if !y.is_c_contiguous() || offset.as_ref().is_some_and(|offset| !offset.is_c_contiguous()) {
            return Err(PyValueError::new_err("outcomes must be in C order"));
        }
        let mut owners = Owners::default();
        let inner = nestnet_core::Outcomes {
            y: owners.lend(&y)?,
            weights: weights.map(|weights| owners.lend(&weights)).transpose()?,
            offset: offset.map(|offset| owners.lend(&offset)).transpose()?,
        };
        Ok(Self { inner, family: family.0, rows: y.shape()[1], _owners: owners })
    }

    #[pyo3(signature = (rows, eta, metrics, *, target = 0, tested = None))]
    fn score<'py>(
        &self,
        rows: Array<u32>,
        eta: Array<'py>,
        metrics: Vec<String>,
        target: usize,
        tested: Option<usize>,
    ) -> PyResult<Table<'py>> {
        let metrics = settings::metrics(metrics)?;
        let scorer = |rows: &[u32]| {
            let tested = tested.unwrap_or(rows.len());
            FoldScorer::new(self.family, rows, tested, |rows| self.sample(target, rows))
        };
        self.tabulate((rows, eta), scorer, |scorer, eta, table| {
            table.extend(metrics.iter().map(|&metric| scorer.score(metric, eta)));
        })
    }

    #[pyo3(signature = (rows, eta, name, *, target = 0))]
    fn row_losses<'py>(
        &self,
        rows: Array<u32>,
        eta: Array<'py>,
        name: &str,
        target: usize,
    ) -> PyResult<Table<'py>> {
        let metric = variant(name)?;
        let scorer = |rows: &[u32]| Scorer::new(self.family, self.sample(target, rows));
        self.tabulate((rows, eta), scorer, |scorer, eta, table| {
            table.extend(scorer.row_losses(metric, eta));
        })
    }

    fn baseline_hazard(&self, rows: Array<u32>, eta: Array) -> PyResult<Hazard> {
        let efron = self.family == nestnet_core::Family::Cox { efron: true };
        let (py, rows) = (eta.py(), to_vec(&rows));
        let (events, log_hazard) =
            guarded(|| Ok(log_cumulative_hazard(self.sample(0, &rows), &to_vec(&eta), efron)))?;
        let rows: Vec<u32> = events.iter().map(|&at| rows[at as usize]).collect();
        let times = array(py, rows.iter().map(|&row| self.inner.y[row as usize]).collect());
        Ok(Hazard { rows: array(py, rows), times, log_hazard: array(py, log_hazard) })
    }
}

#[pyclass(frozen, get_all, module = "nestnet._core")]
#[allow(clippy::struct_field_names)]
pub struct Hazard {
    rows: Py<PyArray1<u32>>,
    times: Py<PyArray1<f64>>,
    log_hazard: Py<PyArray1<f64>>,
}

#[pyfunction]
pub fn score_targets<'py>(
    outcomes: &Outcomes,
    rows: Array<u32>,
    eta: Array<'py>,
    metrics: Vec<String>,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let metrics = settings::metrics(metrics)?;
    let (py, shape) = (eta.py(), [eta.shape()[0], eta.shape()[1], metrics.len()]);
    let (rows, eta, family) = (rows.as_slice()?, eta.as_slice()?, outcomes.family);
    let work = || {
        let mut table = Vec::new();
        for (target, models) in eta.chunks_exact(shape[1] * rows.len()).enumerate() {
            let mut scorer = Scorer::new(family, outcomes.sample(target, rows));
            for eta in models.chunks_exact(rows.len()) {
                table.extend(metrics.iter().map(|&metric| scorer.score(metric, eta)));
            }
        }
        Ok(table)
    };
    shaped(py, py.detach(|| guarded(work))?, shape)
}

#[pyfunction]
#[pyo3(signature = (scores, weights, se = true))]
pub fn pool(scores: Array, weights: Array, se: bool) -> (Py<PyArray1<f64>>, Py<PyArray1<f64>>) {
    let in_order = scores.as_array();
    let in_order = in_order.as_standard_layout();
    let values = in_order.as_slice().expect("the standard layout is contiguous");
    nestnet_core::pool(values, &to_vec(&weights), se).map(|part| array(scores.py(), part)).into()
}
