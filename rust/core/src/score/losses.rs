//! The loss of each held-out row.

use super::Metric;
use crate::Family;
use crate::family::{expit, softmax};
use crate::kernels::{Exponential, exp, larger, ln, ln_1p, smaller, vectorized};

/// Log loss with probabilities clipped to [ε, 1 - ε], as in scikit-learn.
#[inline(always)]
fn clipped(loss: f64) -> f64 {
    smaller(52.0 * std::f64::consts::LN_2, larger(f64::EPSILON, loss))
}

/// ln y, if `family` needs it. It is finite for y = 0, where it is multiplied by 0.
pub fn logarithms(family: Family, y: &[f64]) -> Vec<f64> {
    let needed = matches!(family, Family::Tweedie { .. } | Family::NegativeBinomial { .. });
    let mut logs = if needed { y.to_vec() } else { Vec::new() };
    vectorized!(logs.iter_mut().for_each(|y| *y = ln(larger(*y, f64::MIN_POSITIVE))));
    logs
}

#[inline(always)]
fn tweedie_deviance((y, ln_y): (f64, f64), eta: f64, power: f64) -> f64 {
    let (a, b) = (2.0 - power, 1.0 - power);
    let saturated = if y > 0.0 { exp(a * ln_y) / (a * b) } else { 0.0 };
    2.0 * (saturated - y * exp(b * eta) / b + exp(a * eta) / a)
}

/// ln(1 + e^x).
#[inline(always)]
fn softplus(x: f64) -> f64 {
    larger(x, 0.0) + ln_1p(Exponential::of(-x.abs()).fraction())
}

/// In terms of the log odds ln(μ / θ), which loses no digits however large y or θ is.
#[inline(always)]
fn negative_binomial_deviance(
    (y, ln_y): (f64, f64),
    eta: f64,
    (theta, ln_theta): (f64, f64),
) -> f64 {
    let (fitted, seen) = (eta - ln_theta, ln_y - ln_theta);
    2.0 * (y * (softplus(-fitted) - softplus(-seen)) + theta * (softplus(fitted) - softplus(seen)))
}

/// A loop that writes `$loss` of each row's value in the `$inputs`, which it calls by their names.
/// A closure might not be inlined and vectorised.
macro_rules! each_row {
    ($out:ident, |$($inputs:ident),*| $loss:expr) => {{
        $(let $inputs = &$inputs[..$out.len()];)*
        for i in 0..$out.len() {
            $(let $inputs = $inputs[i];)*
            $out[i] = $loss;
        }
    }};
}

pub fn write(
    family: Family,
    metric: Metric,
    (y, ln_y): (&[f64], &[f64]),
    eta: &[f64],
    out: &mut [f64],
    spare: &mut [f64],
) {
    let scale = if metric == Metric::Deviance { 2.0 } else { 1.0 };
    vectorized!(match (family, metric) {
        (Family::MultiTask { responses }, _) => {
            out.fill(0.0);
            for (y, eta) in y.chunks(out.len().max(1)).zip(eta.chunks(out.len().max(1))) {
                for ((out, y), eta) in out.iter_mut().zip(y).zip(eta) {
                    let error = (y - eta).abs();
                    let loss = if metric == Metric::Mae { error } else { error * error };
                    *out += loss / responses as f64;
                }
            }
        }
        (Family::Gaussian, Metric::Mae) => each_row!(out, |y, eta| (y - eta).abs()),
        (Family::Gaussian, _) => each_row!(out, |y, eta| (y - eta) * (y - eta)),
        (Family::Tweedie { .. } | Family::NegativeBinomial { .. }, Metric::Mae) => {
            each_row!(out, |y, eta| (y - exp(eta)).abs());
        }
        (Family::Tweedie { .. } | Family::NegativeBinomial { .. }, Metric::Mse) => {
            each_row!(out, |y, eta| (y - exp(eta)).powi(2));
        }
        (Family::Tweedie { power: 1.0 }, _) => {
            each_row!(out, |y, ln_y, eta| 2.0 * (y * (ln_y - eta) - y + exp(eta)));
        }
        (Family::Tweedie { power: 2.0 }, _) => {
            each_row!(out, |y, ln_y, eta| 2.0 * (eta - ln_y + y * exp(-eta) - 1.0));
        }
        (Family::Tweedie { power }, _) => {
            each_row!(out, |y, ln_y, eta| tweedie_deviance((y, ln_y), eta, power));
        }
        (Family::NegativeBinomial { theta }, _) => {
            let theta = (theta, theta.ln());
            each_row!(out, |y, ln_y, eta| negative_binomial_deviance((y, ln_y), eta, theta));
        }
        (Family::Binomial, Metric::Error) => {
            each_row!(out, |y, eta| f64::from((eta > 0.0) != (y > 0.0)));
        }
        (Family::Binomial, Metric::Brier) => {
            each_row!(out, |y, eta| (y - expit(eta)).powi(2));
        }
        (Family::Binomial, _) => {
            // The softplus in two loops, which keep more rows in flight than one.
            let odds = &mut spare[..out.len()];
            each_row!(odds, |eta| exp(-eta.abs()));
            each_row!(out, |y, eta, odds| {
                scale * clipped(larger((1.0 - 2.0 * y) * eta, 0.0) + ln_1p((odds, 1.0)))
            });
        }
        (Family::Multinomial { .. }, _) => multinomial(metric, scale, (y, eta), out, spare),
        (Family::Cox { .. }, _) => out.fill(f64::NAN),
    });
}

#[inline(always)]
fn multinomial(
    metric: Metric,
    scale: f64,
    (y, eta): (&[f64], &[f64]),
    out: &mut [f64],
    spare: &mut [f64],
) {
    let n = y.len();
    let (probability, total) = spare.split_at_mut(eta.len());
    softmax(eta, probability, out, total);
    for (i, out) in out.iter_mut().enumerate() {
        let (truth, classes) = (y[i] as usize * n + i, (i..eta.len()).step_by(n));
        *out = match metric {
            Metric::Error => f64::from(
                classes.fold(i, |best, k| if eta[k] > eta[best] { k } else { best }) != truth,
            ),
            Metric::Brier => {
                classes.map(|k| (probability[k] - f64::from(k == truth)).powi(2)).sum()
            }
            _ => scale * clipped(*out - eta[truth]),
        };
    }
}
