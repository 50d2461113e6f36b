//! Ranks columns on a training set, to keep the top few.

use super::{Null, PathSolver};
use crate::Result;
use crate::linalg::inverse_root;
use crate::parallel::spans;
use crate::penalty::Penalty;

/// The positions of the unpenalised columns and of the `count` best others, ascending. With groups
/// it is the `count` groups whose columns have the best mean merit. The first wins a tie.
pub fn top_columns(merit: &[f64], penalty: &Penalty, count: usize) -> Vec<usize> {
    let Some(groups) = &penalty.groups else {
        return top(merit, |j| penalty.columns[j].factor == 0.0, count);
    };
    let mean = |columns: &[u32]| {
        columns.iter().map(|&j| merit[j as usize]).sum::<f64>() / columns.len() as f64
    };
    let means: Vec<f64> = (0..groups.count()).map(|group| mean(groups.columns(group))).collect();
    let is_free = |group: usize| penalty.columns[groups.columns(group)[0] as usize].factor == 0.0;
    let best = top(&means, is_free, count);
    let mut kept: Vec<usize> =
        best.into_iter().flat_map(|group| groups.columns(group)).map(|&j| j as usize).collect();
    kept.sort_unstable();
    kept
}

fn top(merit: &[f64], is_kept: impl Fn(usize) -> bool, count: usize) -> Vec<usize> {
    let (mut kept, mut others): (Vec<_>, Vec<_>) = (0..merit.len()).partition(|&j| is_kept(j));
    if others.len() > count {
        // Rounding to f32 makes ties of values that differ only by the order of a sum.
        let scale = 1.0 / merit.iter().fold(f64::MIN_POSITIVE, |most, &value| most.max(value));
        others.select_nth_unstable_by_key(count, |&j| {
            (std::cmp::Reverse(((merit[j] * scale) as f32).to_bits()), j)
        });
        others.truncate(count);
    }
    kept.append(&mut others);
    kept.sort_unstable();
    kept
}

/// Rao's score statistic for adding each column to the null model, up to a common factor.
///
/// `shares` holds the null probability of each class, or just 1, if every row has the same
/// curvature and there is nothing but the intercept to adjust for. Then every standardized
/// column carries the same information, and the statistic follows from the gradients.
pub fn association(
    solver: &mut PathSolver,
    (null, neg_gradients): (&Null, &[f64]),
    shares: Option<&[f64]>,
) -> Result<Vec<f64>> {
    let (p, outputs) = (solver.penalty.columns.len(), solver.outputs);
    let neg_gradient = |j: usize, k: usize| neg_gradients[k * p + j] / null.residual_rms;
    if let Some(shares) = shares {
        let merit = |j: usize| (0..outputs).map(|k| neg_gradient(j, k).powi(2) / shares[k]).sum();
        return Ok((0..p).map(merit).collect());
    }
    let (unpenalised, mut merit) = (solver.penalty.unpenalised(), vec![0.0; p]);
    for span in spans(p, 256) {
        solver.control.check()?;
        let tested: Vec<usize> = span.filter(|&j| solver.penalty.columns[j].factor > 0.0).collect();
        let mut columns = [&tested[..], &unpenalised].concat();
        columns.sort_unstable();
        let coordinates = solver.coordinates_of(columns.into_iter());
        let find = |wanted: &[_]| -> Vec<usize> {
            wanted.iter().filter_map(|c| coordinates.binary_search(c).ok()).collect()
        };
        let nuisance = find(&solver.coordinates_of(unpenalised.iter().copied()));
        solver.evaluate_at(&coordinates, &null.solution.point);
        solver.objective.freeze_hessian();
        let block =
            |rows: &[usize], columns: &[usize]| solver.objective.hessian_matrix(rows, columns);
        let adjustment = inverse_root(&block(&nuisance, &nuisance), None);
        for &j in &tested {
            let mut tested_at = find(&solver.coordinates_of(std::iter::once(j)));
            tested_at.retain(|&at| coordinates[at].column as usize == j);
            let both = block(&[&tested_at[..], &nuisance].concat(), &tested_at);
            let raw = both.subrows(0, outputs);
            let explained = adjustment.transpose() * both.subrows(outputs, nuisance.len());
            let information = raw - explained.transpose() * &explained;
            let root = inverse_root(&information, Some(raw.norm_max()));
            let score =
                |way: usize| (0..outputs).map(|k| root[(k, way)] * neg_gradient(j, k)).sum();
            merit[j] = (0..outputs).map(score).map(|score: f64| score * score).sum();
        }
    }
    Ok(merit)
}
