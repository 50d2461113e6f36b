//! Families: a loss, its gradient and its curvature in the linear predictor η. None sees X.

mod cox;
mod gaussian;
mod glm;
mod multinomial;
mod sample;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use cox::{Cox, log_cumulative_hazard, risk_order};
use gaussian::Gaussian;
pub use glm::{Glm, expit};
pub use multinomial::{Multinomial, softmax};
pub use sample::{Outcomes, Sample, class_shares};

use crate::error::{Result, zeroed};
use crate::kernels::{exp, vectorized};

/// The distribution of the response, with its link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    /// Least squares.
    Gaussian,
    /// Least squares for several responses, with one linear predictor each. The loss is their sum,
    /// and a score their mean.
    MultiTask {
        /// The number of responses.
        responses: usize,
    },
    /// Two classes, coded 0 and 1, with the logit link. A row of several trials has its share of
    /// 1s as its response, and their number as its weight.
    Binomial,
    /// Classes coded `0..classes`, with one linear predictor each.
    Multinomial {
        /// The number of classes.
        classes: usize,
    },
    /// Variance μ^`power` with the log link: 1 is Poisson and 2 is gamma.
    Tweedie {
        /// At least 1.
        power: f64,
    },
    /// Variance μ + μ² / `theta` with the log link.
    NegativeBinomial {
        /// Positive.
        theta: f64,
    },
    /// Proportional hazards. [`Outcomes::y`] gives the layout of the response.
    Cox {
        /// Efron's correction for tied times, or else Breslow's.
        efron: bool,
    },
}

impl Family {
    /// The number of linear predictors for each row.
    #[must_use]
    pub fn outputs(self) -> usize {
        if let Self::Multinomial { classes } = self { classes } else { self.responses() }
    }

    /// The number of responses in one target.
    pub(crate) fn responses(self) -> usize {
        if let Self::MultiTask { responses } = self { responses } else { 1 }
    }

    pub(crate) fn is_least_squares(self) -> bool {
        matches!(self, Self::Gaussian | Self::MultiTask { .. })
    }

    pub(crate) fn classes(self) -> Option<usize> {
        match self {
            Self::Binomial => Some(2),
            Self::Multinomial { classes } => Some(classes),
            _ => None,
        }
    }

    pub(crate) fn is_cox(self) -> bool {
        matches!(self, Self::Cox { .. })
    }

    /// The inverse link. `eta` has all the rows for each output in turn, and so does the result:
    /// means, the probability of each class (of both, for two), or for Cox the log risks.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn mean(self, eta: &[f64]) -> Result<Vec<f64>> {
        let n = eta.len() / self.outputs();
        let mut out = zeroed(n * self.classes().unwrap_or(self.responses()))?;
        let mut spare = zeroed(if self.outputs() > 1 { 2 * n } else { 0 })?;
        vectorized!(match self {
            _ if n == 0 => {}
            Self::Gaussian | Self::MultiTask { .. } | Self::Cox { .. } => {
                out.copy_from_slice(eta);
            }
            Self::Tweedie { .. } | Self::NegativeBinomial { .. } => {
                (0..n).for_each(|i| out[i] = exp(eta[i]));
            }
            Self::Binomial => {
                (0..n).for_each(|i| (out[i], out[n + i]) = (expit(-eta[i]), expit(eta[i])));
            }
            Self::Multinomial { .. } => {
                let (normalizer, total) = spare.split_at_mut(n);
                softmax(eta, &mut out, normalizer, total);
            }
        });
        Ok(out)
    }

    /// The mean loss on a training sample, whose rows are in [`risk_order`] for Cox.
    pub(crate) fn loss(self, sample: Sample, intercept: bool) -> (Box<dyn Loss>, Start) {
        fn boxed<L: Loss + 'static>((loss, start): (L, Start)) -> (Box<dyn Loss>, Start) {
            (Box::new(loss), start)
        }
        let sample = sample.for_training();
        match self {
            Self::Gaussian | Self::MultiTask { .. } => boxed(Gaussian::new(sample, intercept)),
            Self::Binomial => boxed(Glm::binomial(sample, intercept)),
            Self::Tweedie { power } => boxed(Glm::tweedie(sample, intercept, power)),
            Self::NegativeBinomial { theta } => {
                boxed(Glm::negative_binomial(sample, intercept, theta))
            }
            Self::Multinomial { classes } => match sample.classes_present(classes)[..] {
                [first, second] => {
                    boxed(multinomial::of_two(sample, intercept, [first, second], classes))
                }
                _ => boxed(Multinomial::new(&sample, intercept, classes)),
            },
            Self::Cox { efron } => {
                let settled = !sample.event.contains(&1.0);
                boxed((Cox::new(sample, efron), Start::single(0.0, settled)))
            }
        }
    }
}

/// The least curvature of a row, which keeps Newton steps finite.
const LEAST_CURVATURE: f64 = 1e-30;

/// Where the fit of a loss starts.
#[derive(Debug, Clone, Default)]
pub struct Start {
    /// The intercept of each of the family's outputs, already part of the loss. That of a class
    /// absent from the sample is ln 0 = -∞, which no value of X can outweigh.
    pub intercepts: Vec<f64>,
    /// The family's outputs that the loss fits. Classes absent from the sample are left out, and
    /// so is the first of only two.
    pub outputs: Vec<usize>,
    /// There is nothing to learn: a constant response, one class, no counts or no events.
    pub settled: bool,
    /// The rounding error of a residual, below which no gradient can be driven.
    pub noise: f64,
}

impl Start {
    pub fn single(intercept: f64, settled: bool) -> Self {
        Self { intercepts: vec![intercept], outputs: vec![0], settled, noise: 0.0 }
    }
}

/// Half the mean deviance of a sample, up to a constant, as a function of η.
///
/// A slice over `rows` holds the first output's values for those rows, then the second's.
pub trait Loss: Sync {
    /// The weights of the rows: they sum to 1, and are 0 on padding.
    fn weights(&self) -> &[f64];

    /// The values per row that `evaluate` leaves in `state`.
    fn state_width(&self) -> usize;

    /// Whether a row's term involves other rows. They must then be evaluated as one tile.
    fn couples_rows(&self) -> bool {
        false
    }

    /// Returns the loss of `rows`, replaces η by the negative gradient, and records in `state`
    /// what the curvature needs. Cox takes all rows at once.
    fn evaluate(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64;

    /// As `evaluate`, but returns the sum of every output's `diagonal`, which can be quicker.
    /// `state` is then only scratch.
    fn residuals(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64;

    /// With several outputs, the Hessian between two of them in a row is -w u u'. This is u.
    fn coupling<'s>(
        &self,
        _rows: Range<usize>,
        _state: &'s [f64],
        _output: usize,
    ) -> Option<&'s [f64]> {
        None
    }

    /// Each row's second derivative in the η of two `outputs`.
    fn diagonal(&self, rows: Range<usize>, state: &[f64], outputs: (usize, usize), out: &mut [f64]);

    /// Multiplies `vector`, a change in the first of `outputs`, by the Hessian, and writes the
    /// second. A loss that couples its rows must replace this.
    fn hessian_vector(
        &self,
        rows: Range<usize>,
        state: &[f64],
        outputs: (usize, usize),
        vector: &[f64],
        out: &mut [f64],
    ) {
        self.diagonal(rows, state, outputs, out);
        vectorized!(out.iter_mut().zip(vector).for_each(|(curvature, value)| *curvature *= value));
    }
}
