//! Which rows a partial likelihood compares, and so which columns it can learn from.

use super::timeline::Timeline;
use crate::data::{Kind, Rows};
use crate::family::Sample;

/// The rows of a dense column that are looked at first. They clear nearly every column.
const GLANCE: usize = 16;

/// The sets of rows that overlapping risk sets join. Adding a number to the log risks of one set
/// changes nothing, so a column that is constant within each, such as the stratum, has no effect.
pub struct Comparisons {
    /// The set of each row, unless it is in no risk set.
    sets: Vec<Option<u32>>,
    sizes: Vec<u32>,
    /// The first row that is in a set.
    first: usize,
    /// For the column in hand, each set's stored value and how often it has been seen.
    seen: Vec<(f64, u32)>,
}

impl Comparisons {
    pub(super) fn new(sample: &Sample) -> Option<Self> {
        let (mut sizes, mut reach) = (Vec::new(), 0);
        let set_of = |span: std::ops::Range<u32>| {
            (!span.is_empty()).then(|| {
                sizes.extend((span.start >= reach).then_some(0));
                reach = reach.max(span.end);
                let set = sizes.len() - 1;
                sizes[set] += 1;
                set as u32
            })
        };
        let sets: Vec<_> = Timeline::new(sample).spans.into_iter().map(set_of).collect();
        let (first, seen) = (sets.iter().position(Option::is_some)?, vec![(0.0, 0); sizes.len()]);
        ((sizes[0] as usize) < sets.len()).then_some(Self { sets, sizes, first, seen })
    }

    /// Whether `column` of `rows`, with `fill` for a missing value, varies within some set.
    pub fn varies(&mut self, rows: &Rows, column: u32, fill: f64) -> bool {
        let (mut touched, mut varies) = (Vec::new(), false);
        let filled = |value: f64| if value.is_nan() { fill } else { value };
        if rows.kind(column) == Kind::Dense {
            let (sets, mut last) = (&self.sets[self.first..], (None, 0.0));
            rows.values(self.first..rows.len().min(self.first + GLANCE), column, |at, value| {
                varies |= sets[at].is_some() && sets[at] == last.0 && filled(value) != last.1;
                last = (sets[at], filled(value));
            });
            if varies {
                return true;
            }
        }
        rows.entries(column, |row, value| {
            if let Some(set) = self.sets[row].filter(|_| !varies) {
                let (known, count) = &mut self.seen[set as usize];
                touched.extend((*count == 0).then_some(set as usize));
                varies = *count > 0 && *known != filled(value);
                (*known, *count) = (filled(value), *count + 1);
            }
        });
        for set in touched {
            // The rows with no stored value are 0.
            let (value, count) = std::mem::take(&mut self.seen[set]);
            varies |= value != 0.0 && count < self.sizes[set];
        }
        varies
    }
}
