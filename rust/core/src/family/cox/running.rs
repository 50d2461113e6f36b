//! Sums over risk sets as running sums that lose no digits.
//!
//! Where rows also leave, each value is split into a multiple of one small unit, and a remainder
//! below that unit. Sums of the multiples are exact, so a row that leaves takes away just what it
//! brought. The remainders' sums err by about n ε² of the total, for n rows.

use std::ops::Range;

use super::timeline::Timeline;
use crate::kernels::smaller;

/// The most that n times the total risk may be, in units of the least risk. As ε² is 10⁻³², every
/// risk set then keeps 13 digits.
const RANGE: f64 = 1e19;
const LANES: usize = 16;

pub enum Running {
    /// Each risk set is its stratum's rows up to some last one.
    Joining {
        /// The rows of each stratum that are ever at risk.
        strata: Vec<Range<usize>>,
        /// The first event at which each row is at risk, and 1 if it is the last to join there.
        joins: Vec<(u32, f32)>,
    },
    /// The events at which each row is at risk.
    Leaving(Vec<Range<u32>>),
}

impl Running {
    /// `strata` has the rows of each stratum.
    pub fn new(timeline: &Timeline, mut strata: Vec<Range<usize>>) -> Self {
        let spans = &timeline.spans;
        if timeline.enters_late {
            return Self::Leaving(spans.clone());
        }
        for rows in &mut strata {
            rows.end = rows.start + spans[rows.clone()].partition_point(|span| !span.is_empty());
        }
        let mut joins: Vec<_> = spans.iter().map(|span| (span.start, 0.0)).collect();
        timeline.steps.iter().for_each(|step| joins[step.rows().end - 1].1 = 1.0);
        Self::Joining { strata, joins }
    }

    /// Whether the rows' risks are near enough to one another for these sums.
    #[inline(always)]
    pub fn suits(&self, risk: &[f64]) -> bool {
        let Self::Leaving(spans) = self else { return true };
        let risk = &risk[..spans.len()];
        magnitude(risk) * risk.len() as f64 <= RANGE * fold(risk, f64::MAX, smaller)
    }

    /// Gives the first event at each time the sum of the `values` of the rows at risk.
    #[inline(always)]
    pub fn over_rows(&self, values: &[f64], sums: &mut [f64]) {
        match self {
            Self::Joining { strata, joins } => {
                for rows in strata {
                    let mut total = 0.0;
                    for (&value, &(event, _)) in
                        values[rows.clone()].iter().zip(&joins[rows.clone()])
                    {
                        total += value;
                        sums[event as usize] = total;
                    }
                }
            }
            Self::Leaving(spans) => {
                let (shift, mut total) = (4.0 * magnitude(&values[..spans.len()]), [0.0; 2]);
                let mut changes = vec![total; sums.len() + 1];
                for (&value, span) in values.iter().zip(spans) {
                    let parts = split(value, shift);
                    add_parts(&mut changes[span.start as usize], 1.0, parts);
                    add_parts(&mut changes[span.end as usize], -1.0, parts);
                }
                for (sum, &change) in sums.iter_mut().zip(&changes) {
                    add_parts(&mut total, 1.0, change);
                    *sum = total[0] + total[1];
                }
            }
        }
    }

    /// The transpose: gives each row the sum of the `terms` of the events at which it is at risk.
    /// Of tied events, only the first may have a term.
    #[inline(always)]
    pub fn over_events(&self, terms: &[f64], sums: &mut [f64]) {
        sums.fill(0.0);
        match self {
            Self::Joining { strata, joins } => {
                for rows in strata {
                    let (mut total, sums) = (0.0, &mut sums[rows.clone()]);
                    for (sum, &(event, last)) in sums.iter_mut().zip(&joins[rows.clone()]).rev() {
                        total += f64::from(last) * terms[event as usize];
                        *sum = total;
                    }
                }
            }
            Self::Leaving(spans) => {
                let (shift, mut total) = (4.0 * magnitude(terms), [0.0; 2]);
                let mut before = vec![total; terms.len() + 1];
                for (before, &term) in before[1..].iter_mut().zip(terms) {
                    add_parts(&mut total, 1.0, split(term, shift));
                    *before = total;
                }
                for (sum, span) in sums.iter_mut().zip(spans) {
                    let mut parts = before[span.end as usize];
                    add_parts(&mut parts, -1.0, before[span.start as usize]);
                    *sum = parts[0] + parts[1];
                }
            }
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
fn add_parts(to: &mut [f64; 2], sign: f64, parts: [f64; 2]) {
    *to = [to[0] + sign * parts[0], to[1] + sign * parts[1]];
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
        let spans: Vec<_> = (0..200u32).map(|i| i / 2..i / 2 + 1 + i % 3).collect();
        let size = |i: usize| (1.0 + (i as f64).sqrt()) * if i % 50 < 5 { 1e13 } else { 1.0 };
        let values: Vec<_> = (0..200).map(size).collect();
        let (running, mut sums) = (Running::Leaving(spans.clone()), vec![0.0; 200]);
        assert!(running.suits(&values));
        running.over_rows(&values, &mut sums[..102]);
        for (event, sum) in (0..102).zip(&sums) {
            let exact: f64 = (0..200).filter(|&i| spans[i].contains(&event)).map(size).sum();
            assert!((sum - exact).abs() <= 1e-14 * exact.max(1.0));
        }
        running.over_events(&values[..102], &mut sums);
        for (sum, span) in sums.iter().zip(spans) {
            let exact: f64 = span.map(|event| values[event as usize]).sum();
            assert!((sum - exact).abs() <= 1e-14 * exact);
        }
        assert!(!running.suits(&values.iter().map(|value| value * value).collect::<Vec<_>>()));
    }
}
