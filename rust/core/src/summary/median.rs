//! Weighted medians of the observed values.

use crate::data::{Kind, Rows};
use crate::kernels::sum;
use crate::parallel::map_spans;

/// The median of each column that is `wanted`, and 0 for the others and for empty ones.
pub fn medians(rows: &Rows, weights: &[f64], wanted: impl Fn(usize) -> bool + Sync) -> Vec<f64> {
    let total = sum(weights);
    let parts = map_spans(rows.width(), 8, 16 * rows.len() * rows.width(), |span| {
        let mut entries = Vec::new();
        let of_column = |j: usize| {
            entries.clear();
            if wanted(j) && rows.kind(j as u32) != Kind::Calls {
                rows.entries(j as u32, |i, value| entries.push((value, weights[i])));
                if entries.len() < rows.len() {
                    entries.push((0.0, total - entries.iter().map(|entry| entry.1).sum::<f64>()));
                }
                entries.retain(|entry| !entry.0.is_nan());
            }
            weighted_median(&mut entries)
        };
        span.map(of_column).collect::<Vec<_>>()
    });
    let (mut medians, all): (_, Vec<u32>) = (parts.concat(), (0..rows.width() as u32).collect());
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
fn weighted_median(mut entries: &mut [(f64, f64)]) -> f64 {
    let weight = |entries: &[(f64, f64)]| entries.iter().map(|entry| entry.1).sum::<f64>();
    let mut wanted = weight(entries) / 2.0;
    let (slack, mut above) = (1e-12 * wanted, f64::INFINITY);
    while !entries.is_empty() {
        // With equal weights, the lower of two middles settles it in one round.
        let (low, &mut (pivot, at_pivot), high) =
            entries.select_nth_unstable_by((entries.len() - 1) / 2, |a, b| a.0.total_cmp(&b.0));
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
