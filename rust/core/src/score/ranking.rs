//! Scores of pairs of rows, in O(n log n). A pair weighs the product of its rows' weights.

use crate::family::{Sample, softmax};

/// The rows by rising value.
fn ascending(values: &[f64]) -> Vec<(f64, u32)> {
    let mut order: Vec<(f64, u32)> = values.iter().map(|value| value + 0.0).zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    order
}

/// The chance that a row of `class` outranks another row, with ties as half. NaN without a pair.
fn class_auc(sample: &Sample, class: f64, values: &[f64]) -> f64 {
    let (mut won, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for ties in ascending(values).chunk_by(|a, b| a.0 == b.0) {
        let mut weights = [0.0; 2];
        for &(_, i) in ties {
            weights[usize::from(sample.y[i as usize] == class)] += sample.weight[i as usize];
        }
        won += weights[1] * (negatives + 0.5 * weights[0]);
        (negatives, positives) = (negatives + weights[0], positives + weights[1]);
    }
    won / (positives * negatives)
}

pub fn auc(sample: &Sample, eta: &[f64]) -> f64 {
    let n = sample.y.len();
    if eta.len() == n {
        return class_auc(sample, 1.0, eta);
    }
    let mut probability = vec![0.0; eta.len()];
    softmax(eta, &mut probability, &mut vec![0.0; n], &mut vec![0.0; n]);
    let areas = probability
        .chunks_exact(n)
        .enumerate()
        .map(|(class, values)| class_auc(sample, class as f64, values));
    let areas: Vec<f64> = areas.filter(|area| !area.is_nan()).collect();
    areas.iter().sum::<f64>() / areas.len() as f64
}

/// Running totals of weight by rank: a Fenwick tree.
struct Totals(Vec<f64>);

impl Totals {
    fn add(&mut self, rank: usize, weight: f64) {
        let mut at = rank + 1;
        while at < self.0.len() {
            self.0[at] += weight;
            at += at & at.wrapping_neg();
        }
    }

    fn below(&self, mut rank: usize) -> f64 {
        let mut total = 0.0;
        while rank > 0 {
            total += self.0[rank];
            rank &= rank - 1;
        }
        total
    }
}

/// The chance that a row with an event has a higher risk than another of its stratum that was then
/// at risk and did not have the event. The rows are in risk order.
///
/// A pair's weight is also multiplied by the event's indicator, which Uno's concordance sets above 1.
pub fn concordance(sample: &Sample, risk: &[f64]) -> f64 {
    let (mut won, mut pairs) = (0.0, 0.0);
    for stratum in sample.strata() {
        let (first, n) = (stratum.start, stratum.len());
        let (time, event, weight) =
            (&sample.y[first..], &sample.event[first..], &sample.weight[first..]);
        let mut ranks = vec![0; n];
        for (rank, ties) in
            ascending(&risk[stratum.clone()]).chunk_by(|a, b| a.0 == b.0).enumerate()
        {
            ties.iter().for_each(|&(_, i)| ranks[i as usize] = rank);
        }
        // Going back in time, rows leave from the end of this list.
        let mut starts = ascending(sample.start.get(stratum).unwrap_or_default());
        let (mut totals, mut at_risk, mut count) = (Totals(vec![0.0; n + 1]), 0.0, 0usize);
        let rows: Vec<usize> = (0..n).collect();
        for alike in
            rows.chunk_by(|&a, &b| time[a] == time[b] && (event[a] > 0.0) == (event[b] > 0.0))
        {
            while let Some((_, i)) = starts.pop_if(|last| last.0 >= time[alike[0]]) {
                totals.add(ranks[i as usize], -weight[i as usize]);
                (at_risk, count) = (at_risk - weight[i as usize], count.saturating_sub(1));
            }
            // Once every row has left, the totals hold only rounding error.
            for &i in alike.iter().filter(|&&i| event[i] > 0.0 && count > 0) {
                let lower = totals.below(ranks[i]).midpoint(totals.below(ranks[i] + 1));
                won += event[i] * weight[i] * lower;
                pairs += event[i] * weight[i] * at_risk;
            }
            for &i in alike {
                totals.add(ranks[i], weight[i]);
                (at_risk, count) = (at_risk + weight[i], count + 1);
            }
        }
    }
    won / pairs
}
