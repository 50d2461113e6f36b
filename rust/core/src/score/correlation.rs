//! Pearson's correlation of predictions with responses.

use crate::kernels::{dot, larger, sum};

/// Subtracts the weighted mean, and returns the weighted sum of squares. The values are first
/// measured from one that has weight, so that equal ones give exactly 0, and scaled to keep their
/// squares in range. `weighted` is left holding weight × value.
#[inline(always)]
fn centre(values: &mut [f64], weight: &[f64], weighted: &mut [f64]) -> f64 {
    let origin = weight.iter().position(|&w| w > 0.0).map_or(0.0, |i| values[i]);
    for (value, &w) in values.iter_mut().zip(weight) {
        *value = if w > 0.0 { *value - origin } else { 0.0 };
    }
    let size = values.iter().fold(f64::MIN_POSITIVE, |size, value| larger(value.abs(), size));
    let (mean, scale) = (dot(values, weight) / sum(weight), size.recip());
    for ((value, weighted), &w) in values.iter_mut().zip(&mut *weighted).zip(weight) {
        *value = (*value - mean) * scale;
        *weighted = w * *value;
    }
    dot(values, weighted)
}

/// From centred sums. It is NaN if y is constant, and else 0 if the predictions are.
pub fn of_sums(product: f64, predicted_square: f64, y_square: f64) -> f64 {
    if y_square == 0.0 {
        f64::NAN
    } else if predicted_square == 0.0 {
        0.0
    } else {
        (product / predicted_square.sqrt() / y_square.sqrt()).clamp(-1.0, 1.0)
    }
}

/// A response, centred once for all the predictions that it is compared with.
pub struct Centred {
    weighted: Vec<f64>,
    square: f64,
}

impl Centred {
    pub fn new(y: &[f64], weight: &[f64]) -> Self {
        let mut weighted = vec![0.0; y.len()];
        let square = centre(&mut y.to_vec(), weight, &mut weighted);
        Self { weighted, square }
    }

    /// `predicted` and `spare`, which have a value for each row, are overwritten.
    #[inline(always)]
    pub fn correlation(&self, predicted: &mut [f64], weight: &[f64], spare: &mut [f64]) -> f64 {
        let square = centre(predicted, weight, spare);
        of_sums(dot(predicted, &self.weighted), square, self.square)
    }
}
