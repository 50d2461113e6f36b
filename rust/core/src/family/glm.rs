//! Families with a logit or log link, one linear predictor and independent rows.

use std::ops::Range;

use super::{LEAST_CURVATURE, Loss, Sample, Start};
use crate::kernels::{Exponential, dot, exp, larger, ln_1p, smaller, sum, vectorized};

#[derive(Clone, Copy)]
enum Kind {
    Binomial,
    Poisson,
    Gamma,
    Tweedie(f64),
    /// θ and its logarithm.
    NegativeBinomial(f64, f64),
}

/// One row's loss, negative gradient and curvature.
type Terms = (f64, f64, f64);

/// 1 / (1 + e^-η), accurate in both tails, and exactly 0 at -∞.
#[inline(always)]
pub fn expit(eta: f64) -> f64 {
    let odds = exp(-eta.abs());
    (if eta > 0.0 { 1.0 } else { odds }) / (1.0 + odds)
}

/// The loss is -`successes` ln p - `failures` ln(1 - p), where p has the log odds η.
#[inline(always)]
fn trials(successes: f64, failures: f64, eta: f64, odds: Exponential) -> Terms {
    let (odds_for, odds_against) = odds.fraction();
    let (scale, total) = (1.0 / (odds_for + odds_against), successes + failures);
    let (p, q) = (odds_for * scale, odds_against * scale);
    let linear = larger(if eta > 0.0 { failures * eta } else { -successes * eta }, 0.0);
    let rest = ln_1p((smaller(odds_for, odds_against), larger(odds_for, odds_against)));
    (linear + total * rest, successes * q - failures * p, larger(total * p * q, LEAST_CURVATURE))
}

/// Further out, 1 - p times a weight would be subnormal, and slow to multiply.
#[inline(always)]
fn odds(eta: f64) -> Exponential {
    Exponential::of(smaller(600.0, eta))
}

#[inline(always)]
fn poisson(y: f64, eta: f64, mean: f64) -> Terms {
    (mean - y * eta, y - mean, mean)
}

/// `ratio` is y / μ.
#[inline(always)]
fn gamma(eta: f64, ratio: f64) -> Terms {
    (ratio + eta, ratio - 1.0, ratio)
}

/// `fitted` is μ^(2 - power).
#[inline(always)]
fn tweedie(y: f64, eta: f64, power: f64, fitted: f64) -> Terms {
    let seen = y * exp((1.0 - power) * eta);
    // Past 2 the loss is not convex, and the observed curvature can be negative.
    let observed = (2.0 - power) * fitted + (power - 1.0) * seen;
    let curvature = if power > 2.0 { larger(observed, 0.25 * fitted) } else { observed };
    (fitted / (2.0 - power) - seen / (1.0 - power), seen - fitted, curvature)
}

pub struct Glm {
    kind: Kind,
    y: Vec<f64>,
    weight: Vec<f64>,
    /// The offset plus the starting intercept.
    shift: Vec<f64>,
}

impl Glm {
    fn new(kind: Kind, sample: Sample, intercept: f64) -> Self {
        let shift = sample.offsets(0).iter().map(|offset| offset + intercept).collect();
        Self { kind, y: sample.y, weight: sample.weight, shift }
    }

    pub(super) fn binomial(sample: Sample, intercept: bool) -> (Self, Start) {
        let ones = dot(&sample.weight, &sample.y);
        let zeros: f64 = sample.y.iter().zip(&sample.weight).map(|(y, w)| w * (1.0 - y)).sum();
        let start = if ones == 0.0 || zeros == 0.0 {
            Start::single((ones / zeros).ln(), true)
        } else if intercept {
            Start::single((ones / zeros).ln() - dot(&sample.weight, &sample.offsets(0)), false)
        } else {
            Start::single(0.0, false)
        };
        (Self::new(Kind::Binomial, sample, start.intercepts[0]), start)
    }

    pub(super) fn tweedie(sample: Sample, intercept: bool, power: f64) -> (Self, Start) {
        // The best intercept is ln(Σ w y e^((1-p) o) / Σ w e^((2-p) o)), here about the mean offset.
        let offsets = sample.offsets(0);
        let level = dot(&sample.weight, &offsets);
        let (mut seen, mut fitted) = (0.0, 0.0);
        let factor = |power: f64| if power == 0.0 { 1.0 } else { exp(power) };
        for ((y, w), offset) in sample.y.iter().zip(&sample.weight).zip(offsets) {
            seen += w * y * factor((1.0 - power) * (offset - level));
            fitted += w * factor((2.0 - power) * (offset - level));
        }
        let rate = if seen > 0.0 { seen / fitted } else { f64::EPSILON };
        let mut start = Start::single(0.0, intercept && seen == 0.0);
        if intercept {
            start.intercepts[0] = rate.ln() - level;
            start.noise =
                8.0 * f64::EPSILON * (2.0 + rate.ln().abs()) * rate.powf(2.0 - power) * fitted;
        }
        let kind = match power {
            1.0 => Kind::Poisson,
            2.0 => Kind::Gamma,
            _ => Kind::Tweedie(power),
        };
        (Self::new(kind, sample, start.intercepts[0]), start)
    }

    /// It starts from the Poisson intercept, which is its own too if there are no offsets.
    pub(super) fn negative_binomial(sample: Sample, intercept: bool, theta: f64) -> (Self, Start) {
        let mean = dot(&sample.weight, &sample.y);
        let (poisson, mut start) = Self::tweedie(sample, intercept, 1.0);
        // Residuals are Poisson's times θ / (θ + μ), and subtracting ln θ adds to their rounding.
        let shrinkage = theta / (theta + mean);
        start.noise = (start.noise + 8.0 * f64::EPSILON * theta.ln().abs() * mean) * shrinkage;
        (Self { kind: Kind::NegativeBinomial(theta, theta.ln()), ..poisson }, start)
    }

    /// Without `LOSS`, the losses are not worked out and the sum is that of the curvatures.
    fn apply<const LOSS: bool>(
        &self,
        rows: Range<usize>,
        etas: &mut [f64],
        state: &mut [f64],
    ) -> f64 {
        // Two short loops keep more rows in flight than one long one, and take a quarter less time.
        // So the first begins each row's exponential `$e`, and leaves it in `state`.
        macro_rules! each_row {
            (|$y:ident, $eta:ident, $e:ident| $exponential:expr => $terms:expr) => {
                vectorized!({
                    let n = rows.len();
                    let (y, weight) = (&self.y[rows.start..][..n], &self.weight[rows.start..][..n]);
                    let (shift, etas) = (&self.shift[rows.start..][..n], &mut etas[..n]);
                    let (curvatures, losses) = state[..2 * n].split_at_mut(n);
                    for i in 0..n {
                        let $eta = etas[i] + shift[i];
                        Exponential { power: curvatures[i], remainder: losses[i] } = $exponential;
                    }
                    for i in 0..n {
                        let ($y, $eta) = (y[i], etas[i] + shift[i]);
                        let $e = Exponential { power: curvatures[i], remainder: losses[i] };
                        let (loss, residual, curvature) = $terms;
                        if LOSS {
                            losses[i] = weight[i] * loss;
                        }
                        (etas[i], curvatures[i]) = (weight[i] * residual, weight[i] * curvature);
                    }
                    sum(if LOSS { losses } else { curvatures })
                })
            };
        }
        match self.kind {
            Kind::Binomial => each_row!(|y, eta, e| odds(eta) => trials(y, 1.0 - y, eta, e)),
            Kind::Poisson => {
                each_row!(|y, eta, e| Exponential::of(eta) => poisson(y, eta, e.value()))
            }
            Kind::Gamma => {
                each_row!(|y, eta, e| Exponential::of(-eta) => gamma(eta, y * e.value()))
            }
            Kind::Tweedie(power) => each_row!(|y, eta, e| {
                Exponential::of((2.0 - power) * eta)
            } => tweedie(y, eta, power, e.value())),
            // y successes before θ failures, with odds μ / θ.
            Kind::NegativeBinomial(theta, ln_theta) => each_row!(|y, eta, e| {
                odds(eta - ln_theta)
            } => trials(y, theta, eta - ln_theta, e)),
        }
    }
}

impl Loss for Glm {
    fn weights(&self) -> &[f64] {
        &self.weight
    }

    fn state_width(&self) -> usize {
        2
    }

    fn evaluate(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        self.apply::<true>(rows, eta, state)
    }

    fn residuals(&self, rows: Range<usize>, eta: &mut [f64], state: &mut [f64]) -> f64 {
        self.apply::<false>(rows, eta, state)
    }

    fn diagonal(&self, rows: Range<usize>, state: &[f64], _: (usize, usize), out: &mut [f64]) {
        out.copy_from_slice(&state[..rows.len()]);
    }
}
