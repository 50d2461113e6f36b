//! The order of a Cox model's rows, its event times, and when each row is at risk.

use std::ops::Range;

use crate::family::Sample;

/// Sorts rows by stratum and then by falling time, with events last among equal times. `stratum`
/// may be empty.
pub fn risk_order(rows: &mut [u32], time: &[f64], event: &[f64], stratum: &[f64]) {
    // Integers in the order of `f64::total_cmp`, which are quicker to sort.
    let rank = |value: f64| {
        let bits = (value + 0.0).to_bits();
        if value < 0.0 { !bits } else { bits | 1 << 63 }
    };
    let key = |i: usize| {
        let stratum = stratum.get(i).map_or(0, |&stratum| rank(stratum));
        (u128::from(stratum) << 64 | u128::from(!rank(time[i])), event[i] > 0.0)
    };
    let mut keyed: Vec<_> = rows.iter().map(|&row| (key(row as usize), row)).collect();
    keyed.sort_by_key(|pair| pair.0);
    rows.iter_mut().zip(keyed).for_each(|(row, pair)| *row = pair.1);
}

/// One event time of one stratum.
#[derive(Clone)]
pub struct Step {
    /// The first of its rows that have the event, which are consecutive.
    pub row: usize,
    /// Their positions among all the events.
    pub events: Range<usize>,
}

impl Step {
    pub fn rows(&self) -> Range<usize> {
        self.row..self.row + self.events.len()
    }
}

/// The event times of a sample, by stratum and then by falling time.
pub struct Timeline {
    pub steps: Vec<Step>,
    /// The steps of each stratum.
    pub strata: Vec<Range<usize>>,
    /// The events at which each row is at risk.
    pub spans: Vec<Range<u32>>,
    /// Whether some row enters after an event of its stratum.
    pub enters_late: bool,
}

impl Timeline {
    /// The rows of `sample` must be in [`risk_order`], with any that weigh nothing last.
    pub fn new(sample: &Sample) -> Self {
        let (time, n, mut enters_late) = (&sample.y, sample.y.len(), false);
        let (mut steps, mut strata) = (Vec::<Step>::with_capacity(n), Vec::new());
        let (mut spans, mut times) = (Vec::with_capacity(n), Vec::with_capacity(n));
        for rows in sample.strata() {
            let (first_step, first) = (steps.len(), times.len());
            for i in rows.clone() {
                let mut joins = times.len();
                if sample.event[i] > 0.0 {
                    match steps[first_step..].last_mut() {
                        Some(step) if time[step.row] == time[i] => {
                            (joins, step.events.end) = (step.events.start, joins + 1);
                        }
                        _ => steps.push(Step { row: i, events: joins..joins + 1 }),
                    }
                    times.push(time[i]);
                }
                spans.push(joins as u32..0);
            }
            let earliest = times[first..].last().map_or(f64::INFINITY, |&time| time);
            for i in rows {
                let late = sample.start.get(i).filter(|&&start| start >= earliest);
                let after = |start: &f64| first + times[first..].partition_point(|t| t > start);
                spans[i].end = spans[i].start.max(late.map_or(times.len(), after) as u32);
                enters_late |= spans[i].end < times.len() as u32;
            }
            strata.push(first_step..steps.len());
        }
        Self { steps, strata, spans, enters_late }
    }
}
