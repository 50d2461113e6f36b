//! What is known about rows beside their predictors.

use std::ops::Range;

use super::{Family, risk_order};
use crate::kernels::{padded, sum};

/// What is known about each row beside its predictors. Values must be finite.
#[derive(Debug, Clone, Copy)]
pub struct Outcomes<'a> {
    /// The responses of all rows, for each target in turn. Classes and Cox have one target.
    ///
    /// For Cox it is all the times, then all the event indicators. Two more such parts may follow:
    /// the starts, after which rows are at risk (-∞ for always), and a number for each stratum.
    pub y: &'a [f64],
    /// Weights that are not negative. A row that weighs 0 is as good as absent.
    pub weights: Option<&'a [f64]>,
    /// The offsets of all rows, for each output in turn.
    pub offset: Option<&'a [f64]>,
}

impl Outcomes<'_> {
    pub(crate) fn weights_of(&self, rows: &[u32]) -> Vec<f64> {
        let pick = |weights: &[f64]| rows.iter().map(|&row| weights[row as usize]).collect();
        self.weights.map_or_else(|| vec![1.0; rows.len()], pick)
    }

    /// The times, events, starts and strata of a Cox model's `n` rows. The last two may be empty.
    fn survival(&self, n: usize) -> [&[f64]; 4] {
        std::array::from_fn(|part| self.y.chunks(n).nth(part).unwrap_or_default())
    }

    /// Puts some of a Cox model's `n` rows in [`risk_order`].
    pub(crate) fn sort_by_risk(&self, n: usize, rows: &mut [u32]) {
        let [time, event, _, stratum] = self.survival(n);
        risk_order(rows, time, event, stratum);
    }

    /// Gathers `rows`, out of `n`, for one target.
    #[must_use]
    pub fn sample(&self, family: Family, n: usize, target: usize, rows: &[u32]) -> Sample {
        let gather = |values: &[f64]| -> Vec<f64> {
            let mut picked = Vec::with_capacity(values.len() / n * rows.len());
            values
                .chunks(n)
                .for_each(|part| picked.extend(rows.iter().map(|&row| part[row as usize])));
            picked
        };
        let [_, event, start, stratum] =
            if family.is_cox() { self.survival(n) } else { [&[][..]; 4] };
        Sample {
            y: gather(&self.y[target * n * family.responses()..][..n * family.responses()]),
            event: gather(event),
            start: gather(start),
            stratum: gather(stratum),
            weight: self.weights_of(rows),
            offset: self.offset.map(gather).unwrap_or_default(),
        }
    }
}

/// The two classes that a response lies between, and its share in each. A code has all of one.
pub fn class_shares(y: f64) -> [(usize, f64); 2] {
    [(y as usize, 1.0 - y.fract()), (y.ceil() as usize, y.fract())]
}

/// The responses, weights and offsets of some rows.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// The responses: class codes for classes, and times for Cox. Several come one after another.
    pub y: Vec<f64>,
    /// For Cox, 1 for an event and 0 for censoring. Empty otherwise.
    pub event: Vec<f64>,
    /// For Cox, the time after which each row is at risk, or empty if all are from the beginning.
    pub start: Vec<f64>,
    /// For Cox, a number that the rows of a stratum share, or empty for one stratum.
    pub stratum: Vec<f64>,
    /// The weight of each row.
    pub weight: Vec<f64>,
    /// The offsets of all rows for each output in turn, or empty.
    pub offset: Vec<f64>,
}

impl Sample {
    /// Scales the weights to sum to 1, and pads with rows that weigh nothing.
    pub(super) fn for_training(mut self) -> Self {
        let (n, total) = (self.weight.len(), sum(&self.weight));
        let pad = |values: &[f64]| -> Vec<f64> {
            let repeats = |part: &[f64]| std::iter::repeat_n(part[0], padded(n) - n);
            values.chunks(n).flat_map(|part| part.iter().copied().chain(repeats(part))).collect()
        };
        self.weight.iter_mut().for_each(|weight| *weight /= total);
        self.weight.resize(padded(n), 0.0);
        if !self.event.is_empty() {
            self.event.resize(padded(n), 0.0);
        }
        Self { y: pad(&self.y), offset: pad(&self.offset), ..self }
    }

    /// The rows of each stratum, if they are in [`risk_order`]. Padding belongs to none.
    pub(crate) fn strata(&self) -> Vec<Range<usize>> {
        let count = self.weight.iter().rposition(|&weight| weight > 0.0).map_or(0, |last| last + 1);
        let changes = |&i: &usize| self.stratum[i] != self.stratum[i - 1];
        let ends = (1..count.min(self.stratum.len())).filter(changes).chain([count]);
        ends.scan(0, |first, end| Some(std::mem::replace(first, end)..end)).collect()
    }

    /// Multiplies each row's weight by that of its class. A share of successes is reweighted too.
    pub(crate) fn weigh_classes(&mut self, by_class: &[f64]) {
        for (y, weight) in self.y.iter_mut().zip(&mut self.weight) {
            let [lower, upper] = class_shares(*y).map(|(k, share)| share * by_class[k]);
            *weight *= lower + upper;
            if y.fract() > 0.0 && lower + upper > 0.0 {
                *y = upper / (lower + upper);
            }
        }
    }

    /// Those of the codes `0..classes` that some row with a positive weight has.
    pub(crate) fn classes_present(&self, classes: usize) -> Vec<usize> {
        let mut present = vec![false; classes];
        self.y.iter().zip(&self.weight).for_each(|(&y, &w)| present[y as usize] |= w > 0.0);
        (0..classes).filter(|&class| present[class]).collect()
    }

    /// The offsets of one output, zeros if there are none.
    pub(super) fn offsets(&self, output: usize) -> Vec<f64> {
        let n = self.weight.len();
        self.offset.chunks(n.max(1)).nth(output).map_or_else(|| vec![0.0; n], <[f64]>::to_vec)
    }
}
