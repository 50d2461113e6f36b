//! Held-out scores, reduced here so that rows × λ predictions never leave a task.

mod correlation;
mod losses;
mod moments;
mod pooling;
mod ranking;
mod trials;

use correlation::Centred;
pub use moments::{Observed, Predicted};
pub use pooling::pool;
use trials::Mixed;

use crate::family::{Cox, Family, Sample};
use crate::kernels::{axpy, dot, exp, sum, vectorized};
use crate::{Error, Result};

/// A measure of predictions against responses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The family's deviance. For Cox, that of the partial likelihood.
    Deviance,
    /// Squared error of the mean.
    Mse,
    /// Absolute error of the mean.
    Mae,
    /// Pearson's correlation of the mean with y: 0 if the mean is constant, and NaN if y is.
    Correlation,
    /// Minus the log of the true class's probability, clipped at machine epsilon.
    LogLoss,
    /// Whether the likeliest class is wrong.
    Error,
    /// Squared error of the second class's probability, or summed over more than two classes.
    Brier,
    /// Area under the ROC curve; for more than two classes, the mean of each against the rest.
    Auc,
    /// Harrell's concordance.
    Concordance,
}

impl Metric {
    fn suits(self, family: Family) -> bool {
        match self {
            Self::Deviance => true,
            Self::Correlation if matches!(family, Family::MultiTask { .. }) => false,
            Self::Mse | Self::Mae | Self::Correlation => {
                family.classes().is_none() && !family.is_cox()
            }
            Self::LogLoss | Self::Error | Self::Brier | Self::Auc => family.classes().is_some(),
            Self::Concordance => family.is_cox(),
        }
    }

    /// Whether a [fold's score](FoldScorer) involves its training rows too.
    #[must_use]
    pub fn needs_training_rows(self, family: Family) -> bool {
        self == Self::Deviance && family.is_cox()
    }

    pub(crate) fn check(self, family: Family) -> Result<()> {
        let refusal = || Error::Invalid(format!("{self:?} cannot score {family:?}"));
        self.suits(family).then_some(()).ok_or_else(refusal)
    }
}

/// Scores linear predictors on a fixed sample.
pub struct Scorer {
    family: Family,
    sample: Sample,
    weight: f64,
    /// For Cox, the rows in risk order, and their partial likelihood with its lower bound.
    cox: Option<(Vec<u32>, Cox, f64)>,
    mixed: Mixed,
    ln_y: Vec<f64>,
    /// y, once a correlation has been asked for.
    centred: Option<Centred>,
    eta: Vec<f64>,
    losses: Vec<f64>,
    spare: Vec<f64>,
}

impl Scorer {
    /// A scorer for the rows of `sample`.
    #[must_use]
    pub fn new(family: Family, mut sample: Sample) -> Self {
        let mixed =
            if family == Family::Binomial { Mixed::split(&mut sample) } else { Mixed::default() };
        let n = sample.weight.len();
        let cox = if let Family::Cox { efron } = family {
            let (loss, order) = Cox::of_unordered(&mut sample, efron);
            let saturated = loss.saturated();
            Some((order, loss, saturated))
        } else {
            None
        };
        let (losses, spare) = (vec![0.0; n], vec![0.0; n * (family.outputs() + 3)]);
        let (weight, ln_y) = (sum(&sample.weight), losses::logarithms(family, &sample.y));
        Self {
            family,
            sample,
            weight,
            cox,
            mixed,
            ln_y,
            centred: None,
            eta: Vec::new(),
            losses,
            spare,
        }
    }

    fn load(&mut self, eta: &[f64]) {
        self.eta.clear();
        let offset = &self.sample.offset;
        if let Some((order, ..)) = &self.cox {
            self.eta.extend(order.iter().map(|&i| eta[i as usize]));
            if !offset.is_empty() {
                self.eta.iter_mut().zip(order).for_each(|(eta, &i)| *eta += offset[i as usize]);
            }
        } else {
            self.eta.extend_from_slice(eta);
            axpy(1.0, offset, &mut self.eta);
            self.mixed.extend(&mut self.eta);
        }
    }

    /// The loss of each row under a metric that has one. `eta` is as for [`score`](Self::score).
    pub fn row_losses(&mut self, metric: Metric, eta: &[f64]) -> &[f64] {
        self.load(eta);
        let (y, out) = ((&self.sample.y[..], &self.ln_y[..]), &mut self.losses);
        losses::write(self.family, metric, y, &self.eta, out, &mut self.spare);
        self.mixed.join(&mut self.losses, metric == Metric::Deviance);
        &self.losses[..eta.len() / self.family.outputs()]
    }

    fn correlation(&mut self, eta: &[f64]) -> f64 {
        self.load(eta);
        let Sample { y, weight, .. } = &self.sample;
        let centred = self.centred.get_or_insert_with(|| Centred::new(y, weight));
        let (means, log_link) = (&mut self.eta, self.family != Family::Gaussian);
        vectorized!({
            if log_link {
                means.iter_mut().for_each(|eta| *eta = exp(*eta));
            }
            centred.correlation(means, weight, &mut self.losses)
        })
    }

    /// The weighted sum, and not the mean.
    pub(crate) fn deviance(&mut self, eta: &[f64]) -> f64 {
        self.score(Metric::Deviance, eta) * self.weight
    }

    /// The weighted mean score, or NaN if no row or pair counts. `eta` holds all the rows for
    /// each output in turn, without offsets.
    pub fn score(&mut self, metric: Metric, eta: &[f64]) -> f64 {
        if self.weight == 0.0 || !metric.suits(self.family) {
            return f64::NAN;
        }
        if metric == Metric::Correlation {
            return self.correlation(eta);
        }
        if self.cox.is_none() && metric != Metric::Auc {
            self.row_losses(metric, eta);
            return dot(&self.losses, &self.sample.weight) / self.weight;
        }
        self.load(eta);
        match (&self.cox, metric) {
            (Some((_, loss, saturated)), Metric::Deviance) => {
                2.0 * (loss.value(&mut self.eta, &mut self.spare) - saturated) / self.weight
            }
            (Some(_), _) => ranking::concordance(&self.sample, &self.eta),
            (None, _) => ranking::auc(&self.sample, &self.eta),
        }
    }
}

/// Scores a fold: held-out rows, given the model of a training set.
///
/// A Cox fold's deviance is that of its training and test rows together, less that of the training
/// rows. Every other score needs the test rows alone.
pub struct FoldScorer {
    test: Scorer,
    /// The rows of both sets.
    both: Option<Scorer>,
    training: Option<Scorer>,
    tested: usize,
}

impl FoldScorer {
    /// `rows` has `tested` test rows, followed by the training rows if
    /// [the metrics need them](Metric::needs_training_rows). `sample` gathers some of them.
    pub fn new(
        family: Family,
        rows: &[u32],
        tested: usize,
        sample: impl Fn(&[u32]) -> Sample,
    ) -> Self {
        let training = (rows.len() > tested).then(|| Scorer::new(family, sample(&rows[tested..])));
        Self { training, ..Self::without_training(family, rows, tested, sample) }
    }

    /// For [`score_beside`](Self::score_beside), where folds share their training rows.
    pub(crate) fn without_training(
        family: Family,
        rows: &[u32],
        tested: usize,
        sample: impl Fn(&[u32]) -> Sample,
    ) -> Self {
        let scorer = |rows: &[u32]| Scorer::new(family, sample(rows));
        let both = (rows.len() > tested).then(|| scorer(rows));
        Self { test: scorer(&rows[..tested]), both, training: None, tested }
    }

    /// As [`Scorer::score`], where `eta` covers all the rows given.
    pub fn score(&mut self, metric: Metric, eta: &[f64]) -> f64 {
        let training = self.training.as_mut().filter(|_| metric == Metric::Deviance);
        let trained = training.map_or(0.0, |training| training.deviance(&eta[self.tested..]));
        self.score_beside(metric, eta, trained)
    }

    /// `trained` is the training rows' total deviance.
    pub(crate) fn score_beside(&mut self, metric: Metric, eta: &[f64], trained: f64) -> f64 {
        match &mut self.both {
            Some(both) if metric == Metric::Deviance && self.test.weight > 0.0 => {
                (both.deviance(eta) - trained) / self.test.weight
            }
            _ => self.test.score(metric, &eta[..self.tested * self.test.family.outputs()]),
        }
    }
}
