//! Sums over risk sets that rows both join and leave, as running sums that lose no digits.
//!
//! Each value is split into a multiple of one small unit, and a remainder below that unit. Sums of
//! the multiples are exact, so a row that leaves takes away just what it brought. The remainders'
//! sums err by about n ε² of the total, for n rows.

use std::ops::Range;

use crate::kernels::smaller;

/// The most that n times the total risk may be, in units of the least risk. As ε² is 10⁻³², every
/// risk set then keeps 13 digits.
const RANGE: f64 = 1e19;
const LANES: usize = 16;

pub struct Running {
    /// The step at which each row joins, and the one at which it has left.
    spans: Vec<[u32; 2]>,
    steps: usize,
}

impl Running {
    pub fn new(spans: &[Range<usize>], steps: usize) -> Self {
        Self { spans: spans.iter().map(|s| [s.start as u32, s.end as u32]).collect(), steps }
    }

    /// Whether the rows' risks are near enough to one another for these sums.
    #[inline(always)]
    pub fn suits(&self, risk: &[f64]) -> bool {
        let risk = &risk[..self.spans.len()];
        magnitude(risk) * risk.len() as f64 <= RANGE * fold(risk, f64::MAX, smaller)
    }

    /// For each step, the sum of the `values` of the rows at risk.
    #[inline(always)]
    pub fn over_rows(&self, values: &[f64]) -> impl Iterator<Item = f64> + use<> {
        let values = &values[..self.spans.len()];
        let (shift, mut changes) = (4.0 * magnitude(values), vec![[0.0; 2]; self.steps + 1]);
        for (&value, &[joins, leaves]) in values.iter().zip(&self.spans) {
            let [high, low] = split(value, shift);
            add(&mut changes[joins as usize], [high, low]);
            add(&mut changes[leaves as usize], [-high, -low]);
        }
        let mut total = [0.0; 2];
        changes.into_iter().take(self.steps).map(move |change| {
            add(&mut total, change);
            total[0] + total[1]
        })
    }

    /// The transpose: gives each row the sum of the `terms` of the steps at which it is at risk.
    #[inline(always)]
    pub fn over_steps(&self, terms: &[f64], sums: &mut [f64]) {
        let (shift, mut total) = (4.0 * magnitude(terms), [0.0; 2]);
        let mut before = vec![total; self.steps + 1];
        for (before, &term) in before[1..].iter_mut().zip(terms) {
            add(&mut total, split(term, shift));
            *before = total;
        }
        for (sum, &[joins, leaves]) in sums.iter_mut().zip(&self.spans) {
            let (from, to) = (before[joins as usize], before[leaves as usize]);
            *sum = (to[0] - from[0]) + (to[1] - from[1]);
        }
    }
}

/// `value` rounded to the last place of `shift`, and the rest.
#[inline(always)]
fn split(value: f64, shift: f64) -> [f64; 2] {
    let high = (value + shift) - shift;
    [high, value - high]
}

#[inline(always)]
fn add(to: &mut [f64; 2], parts: [f64; 2]) {
    *to = [to[0] + parts[0], to[1] + parts[1]];
}

#[inline(always)]
fn magnitude(values: &[f64]) -> f64 {
    fold(values, 0.0, |total, value| total + value.abs())
}

#[inline(always)]
fn fold(values: &[f64], start: f64, join: impl Fn(f64, f64) -> f64 + Copy) -> f64 {
    let ((chunks, rest), mut lanes) = (values.as_chunks::<LANES>(), [start; LANES]);
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane = join(*lane, value));
    }
    lanes.iter().chain(rest).copied().fold(start, join)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_values_keep_their_digits_beside_large_ones_that_have_left() {
        let spans: Vec<_> = (0..200).map(|i| i / 2..i / 2 + 1 + i % 3).collect();
        let size = |i: usize| (1.0 + (i as f64).sqrt()) * if i % 50 < 5 { 1e13 } else { 1.0 };
        let (values, running) = ((0..200).map(size).collect::<Vec<_>>(), Running::new(&spans, 102));
        assert!(running.suits(&values));
        for (step, sum) in running.over_rows(&values).enumerate() {
            let exact: f64 = (0..200).filter(|&i| spans[i].contains(&step)).map(size).sum();
            assert!((sum - exact).abs() <= 1e-14 * exact.max(1.0));
        }
        let mut sums = vec![0.0; 200];
        running.over_steps(&values[..102], &mut sums);
        for (sum, span) in sums.iter().zip(&spans) {
            let exact: f64 = values[span.clone()].iter().sum();
            assert!((sum - exact).abs() <= 1e-14 * exact);
        }
        assert!(!running.suits(&values.iter().map(|value| value * value).collect::<Vec<_>>()));
    }
}
