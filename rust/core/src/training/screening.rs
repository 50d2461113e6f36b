//! Ranks columns on a training set, to keep the top few.

use faer::{Mat, Side};

use crate::Result;
use crate::parallel::spans;
use crate::path::{Null, Tracer};
use crate::solver::Penalty;

/// The positions of the unpenalised columns and of the `count` best others, ascending. The first
/// column wins a tie.
pub fn top_columns(merit: &[f64], penalty: &Penalty, count: usize) -> Vec<usize> {
    let (mut kept, mut others): (Vec<_>, Vec<_>) =
        (0..merit.len()).partition(|&j| penalty.columns[j].factor == 0.0);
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
/// column carries the same information, and the statistic follows from the slopes.
pub fn association(tracer: &mut Tracer, null: &Null, shares: Option<&[f64]>) -> Result<Vec<f64>> {
    let (p, outputs) = (tracer.penalty.columns.len(), tracer.outputs);
    let slope = |j: usize, k: usize| null.slope[k * p + j] / null.spread;
    if let Some(shares) = shares {
        return Ok((0..p)
            .map(|j| (0..outputs).map(|k| slope(j, k).powi(2) / shares[k]).sum())
            .collect());
    }
    let (unpenalised, mut merit) = (tracer.unpenalised(), vec![0.0; p]);
    for span in spans(p, 256) {
        tracer.control.check()?;
        let tested: Vec<usize> = span.filter(|&j| tracer.penalty.columns[j].factor > 0.0).collect();
        let mut columns = [&tested[..], &unpenalised].concat();
        columns.sort_unstable();
        let coordinates = tracer.coordinates_of(columns.into_iter());
        let find = |wanted: &[_]| -> Vec<usize> {
            wanted.iter().filter_map(|c| coordinates.binary_search(c).ok()).collect()
        };
        let nuisance = find(&tracer.coordinates_of(unpenalised.iter().copied()));
        tracer.evaluate_at(&coordinates, &null.solution.point);
        tracer.objective.anchor();
        let block = |rows: &[usize], columns: &[usize]| {
            let mut values = vec![0.0; rows.len() * columns.len()];
            tracer.objective.curvature(rows, columns, &mut values, rows.len().max(1));
            Mat::from_fn(rows.len(), columns.len(), |i, j| values[j * rows.len() + i])
        };
        let adjustment = inverse_root(&block(&nuisance, &nuisance), None);
        for &j in &tested {
            let mut own = find(&tracer.coordinates_of(std::iter::once(j)));
            own.retain(|&at| coordinates[at].column as usize == j);
            let both = block(&[&own[..], &nuisance].concat(), &own);
            let (raw, explained) = (
                both.subrows(0, outputs),
                adjustment.transpose() * both.subrows(outputs, nuisance.len()),
            );
            let root =
                inverse_root(&(raw - explained.transpose() * &explained), Some(raw.norm_max()));
            merit[j] = root
                .col_iter()
                .map(|way| (0..outputs).map(|k| way[k] * slope(j, k)).sum::<f64>().powi(2))
                .sum();
        }
    }
    Ok(merit)
}

/// R with R Rᵀ the pseudo-inverse of `matrix`. Eigenvalues far below `size` count as 0.
pub fn inverse_root(matrix: &Mat<f64>, size: Option<f64>) -> Mat<f64> {
    let (n, least) = (matrix.nrows(), 1e-10 * size.unwrap_or_else(|| matrix.norm_max()));
    let weight = |value: f64| if value > least { 1.0 / value.sqrt() } else { 0.0 };
    if n <= 1 {
        return Mat::from_fn(n, n, |i, j| weight(matrix[(i, j)]));
    }
    let root = |eigen: faer::linalg::solvers::SelfAdjointEigen<f64>| {
        Mat::from_fn(n, n, |i, j| eigen.U()[(i, j)] * weight(eigen.S()[j]))
    };
    matrix.self_adjoint_eigen(Side::Lower).map_or_else(|_| Mat::zeros(n, n), root)
}
