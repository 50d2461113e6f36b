//! Seeded data for the tests that stand beside each algorithm.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::family::{Family, Sample};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() }
}

/// Every family, with each kind of tie and several powers.
pub fn families() -> impl Strategy<Value = Family> {
    let tweedie = [1.0, 1.5, 2.0].map(|power| Family::Tweedie { power });
    let cox = [true, false].map(|efron| Family::Cox { efron });
    let others = [Family::Gaussian, Family::Binomial, Family::Multinomial { classes: 3 }];
    let counts = [0.3, 20.0].map(|theta| Family::NegativeBinomial { theta });
    prop::sample::select([&others[..], &tweedie, &counts, &cox].concat())
}

/// A stream of numbers that are uniform on (0, 1).
pub struct Draws(pub u64);

impl Draws {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.0 >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    /// `len` values between `low` and `high`.
    pub fn vector(&mut self, len: usize, low: f64, high: f64) -> Vec<f64> {
        (0..len).map(|_| low + (high - low) * self.uniform()).collect()
    }

    /// Responses that rise with `signal`, with uneven weights and offsets. Cox times have ties.
    pub fn sample(&mut self, family: Family, signal: &[f64]) -> Sample {
        let n = signal.len();
        let noisy =
            signal.iter().zip(self.vector(n, -1.0, 1.0)).map(|(signal, noise)| signal + noise);
        let respond = |(i, value): (usize, f64)| match (family, family.classes()) {
            // The first rows give every class a member.
            (_, Some(classes)) if i < classes => i as f64,
            (_, Some(classes)) => (2.0 * value + 1.0).floor().clamp(0.0, classes as f64 - 1.0),
            (Family::Gaussian, _) => value,
            (Family::Cox { .. }, _) => (4.0 * (-value).exp()).ceil(),
            _ => value.exp(),
        };
        let events = if family.is_cox() { n } else { 0 };
        let y: Vec<f64> = noisy.enumerate().map(respond).collect();
        // Half the Cox samples have strata, and half have late entry.
        let [late, strata] =
            [(); 2].map(|()| if events > 0 && self.uniform() < 0.5 { n } else { 0 });
        Sample {
            start: y[..late].iter().map(|time| (time * self.uniform()).floor() - 1.0).collect(),
            stratum: (0..strata).map(|i| f64::from(i % 3 == 0)).collect(),
            y,
            event: (0..events).map(|i| f64::from(i % 4 != 3)).collect(),
            weight: self.vector(n, 0.5, 2.0),
            offset: self.vector(n * family.outputs(), -0.3, 0.3),
        }
    }
}

/// The starts, rows and values of a column-major matrix's nonzeros.
pub fn entries_of(x: &[f64], rows: usize) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
    let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
    for column in x.chunks(rows) {
        entries
            .extend((0..).zip(column.iter().copied()).filter(|entry: &(u32, f64)| entry.1 != 0.0));
        starts.push(entries.0.len());
    }
    (starts, entries.0, entries.1)
}
