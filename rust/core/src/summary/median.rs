//! Weighted medians of the observed values.

use std::ops::Range;

use crate::data::{Kind, Rows};
use crate::kernels::sum;
use crate::parallel::map_spans;

/// A cell with fewer rows would keep over a third of its values as their middle.
const FEWEST_ROWS: usize = 256;

/// A value and its weight.
type Entry = (f64, f64);

/// The middle of a cell's column: the values between two ends, and the weights of the others.
pub struct Middle {
    ends: [f64; 2],
    beyond: [f64; 2],
    entries: Vec<Entry>,
}

impl Middle {
    /// One for each column, unless the rows are few or some are not dense.
    pub fn of_each(rows: &Rows, weights: &[f64]) -> Option<Vec<Self>> {
        let suits = |j: usize| matches!(rows.kind(j as u32), Kind::Dense | Kind::Level(_));
        let is_dense = |j: usize| rows.kind(j as u32) == Kind::Dense;
        (rows.len() >= FEWEST_ROWS && (0..rows.width()).all(suits)).then(|| {
            let weights = (weights, sum(weights));
            let entries = |j| if is_dense(j) { observed(rows, weights, j) } else { Vec::new() };
            each_column(rows, |j| Self::new(entries(j)))
        })
    }

    /// It reaches five standard errors from the median.
    fn new(mut entries: Vec<Entry>) -> Self {
        let count = entries.len();
        let outer = (count / 2).saturating_sub(5 * count.isqrt() / 2);
        if outer == 0 {
            return Self { ends: [f64::MIN, f64::MAX], beyond: [0.0; 2], entries };
        }
        let ends = [outer, count - 1 - outer].map(|rank| select(&mut entries, rank).1.0);
        let weight = |counts: &dyn Fn(f64) -> bool| -> f64 {
            entries.iter().map(|&(value, weight)| f64::from(counts(value)) * weight).sum()
        };
        let beyond = [weight(&|value| value < ends[0]), weight(&|value| value > ends[1])];
        // An end may be tied with most of the rows.
        let tied = ends[..=usize::from(ends[0] < ends[1])].iter();
        let tied = tied.map(|&end| (end, weight(&|value| value == end)));
        let inside = entries.iter().filter(|entry| (ends[0] < entry.0) & (entry.0 < ends[1]));
        Self { ends, beyond, entries: tied.chain(inside.copied()).collect() }
    }

    /// The median of some cells together, if it lies in the middle of each.
    fn median<'a>(cells: impl Iterator<Item = &'a Self> + Clone) -> Option<f64> {
        let low = cells.clone().map(|cell| cell.ends[0]).reduce(f64::max)?;
        let high = cells.clone().map(|cell| cell.ends[1]).reduce(f64::min)?;
        let [mut below, mut above] =
            [0, 1].map(|k| cells.clone().map(|c| c.beyond[k]).sum::<f64>());
        let mut entries: Vec<Entry> = cells.flat_map(|cell| &cell.entries).copied().collect();
        let half = (0.5 - 1e-9) * (below + above + weight(&entries));
        for &(value, weight) in &entries {
            below += f64::from(value < low) * weight;
            above += f64::from(value > high) * weight;
        }
        (low <= high && below < half && above < half).then(|| {
            entries.retain(|entry| (low <= entry.0) & (entry.0 <= high));
            entries.extend([(low, below), (high, above)].iter().filter(|end| end.1 > 0.0));
            weighted_median(&mut entries)
        })
    }
}

fn each_column<T: Send>(rows: &Rows, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let part = |span: Range<usize>| span.map(&work).collect::<Vec<_>>();
    map_spans(rows.width(), 8, 16 * rows.len() * rows.width(), part).into_iter().flatten().collect()
}

/// The values of column `j` that are not missing. A sparse column's zeros are one entry.
fn observed(rows: &Rows, (weights, total): (&[f64], f64), j: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    rows.entries(j as u32, |i, value| entries.push((value, weights[i])));
    if entries.len() < rows.len() {
        entries.push((0.0, total - weight(&entries)));
    }
    entries.retain(|entry| !entry.0.is_nan());
    entries
}

fn weight(entries: &[Entry]) -> f64 {
    entries.iter().map(|entry| entry.1).sum()
}

fn select(entries: &mut [Entry], rank: usize) -> (&mut [Entry], &mut Entry, &mut [Entry]) {
    entries.select_nth_unstable_by(rank, |a, b| a.0.total_cmp(&b.0))
}

/// The median of each column that is `wanted`, and 0 for the others and for empty ones. `cells`
/// has the middles of all the cells that make up the rows, or nothing.
pub fn medians(
    rows: &Rows,
    weights: &[f64],
    cells: &[&[Middle]],
    wanted: impl Fn(usize) -> bool + Sync,
) -> Vec<f64> {
    let total = sum(weights);
    let medians = each_column(rows, |j| {
        if !wanted(j) || rows.kind(j as u32) == Kind::Calls {
            return 0.0;
        }
        let whole = || weighted_median(&mut observed(rows, (weights, total), j));
        // Adding 0 makes one value of both zeros.
        Middle::median(cells.iter().map(|cell| &cell[j])).unwrap_or_else(whole) + 0.0
    });
    let (mut medians, all): (_, Vec<u32>) = (medians, (0..rows.width() as u32).collect());
    for (run, _) in rows.runs(&all).filter(|run| run.1 == Kind::Calls) {
        let chosen: Vec<u32> = run.clone().filter(|&j| wanted(j)).map(|j| j as u32).collect();
        for (&j, tally) in chosen.iter().zip(rows.calls(all[run.start]).tally(&chosen, weights)) {
            let mut entries = tally.to_vec();
            entries.retain(|&(value, weight)| !value.is_nan() && weight > 0.0);
            medians[j as usize] = weighted_median(&mut entries);
        }
    }
    medians
}

/// The value with half of the weight on each side, or the midpoint of two that share the honour.
/// Integer weights give the median of the repeated values.
fn weighted_median(mut entries: &mut [Entry]) -> f64 {
    let mut wanted = weight(entries) / 2.0;
    let (slack, mut above) = (1e-12 * wanted, f64::INFINITY);
    while !entries.is_empty() {
        // With equal weights, the lower of two middles settles it in one round.
        let middle = (entries.len() - 1) / 2;
        let (low, &mut (pivot, at_pivot), high) = select(entries, middle);
        let below = weight(low);
        if below >= wanted - slack && !low.is_empty() {
            (entries, above) = (low, pivot);
        } else if below + at_pivot > wanted + slack {
            return pivot;
        } else if below + at_pivot >= wanted - slack || high.is_empty() {
            let next = high.iter().map(|entry| entry.0).fold(above, f64::min);
            return if next.is_finite() { pivot.midpoint(next) } else { pivot };
        } else {
            (entries, wanted) = (high, wanted - below - at_pivot);
        }
    }
    0.0
}
