//! Predictions of several sets of models, each for its own rows.

use crate::data::{Kind, Matrix, Rows};
use crate::parallel::{WORTH_SHARING, map_spans};
use crate::{Coefficients, Result};

/// The values of X in a stretch of rows, which stay in cache while every job reads its own.
const STRETCH: usize = 1 << 17;

type Job<'a> = (&'a Matrix<'a>, Vec<u32>, Coefficients);

/// [`Coefficients::predict`] for each job, to the same bits.
///
/// # Errors
/// If one of them fails.
pub fn predict_each(jobs: &[Job]) -> Result<Vec<Vec<f64>>> {
    let elements = jobs.iter().map(|(_, rows, models)| rows.len() * models.values.len()).sum();
    if elements >= WORTH_SHARING && jobs.len() > 1 && share_cache_lines(jobs) {
        return predict_in_turns(jobs, elements);
    }
    let one = |(x, rows, models): &Job| models.predict(x, rows.clone());
    map_spans(jobs.len(), 1, elements, |job| one(&jobs[job.start])).into_iter().collect()
}

/// Whether the jobs have one model each, for rows in order of one tall column-major matrix. Taking
/// turns then saves a sixth of a nested run on 100,000 × 60.
fn share_cache_lines(jobs: &[Job]) -> bool {
    let x = jobs[0].0;
    let suits = |(other, rows, models): &Job| {
        std::ptr::eq(x, *other)
            && models.intercepts.len() == 1
            && models.basis.is_empty()
            && rows.is_sorted_by(|a, b| a < b)
            && rows.last().is_none_or(|&last| (last as usize) < x.rows())
    };
    let dense = x.layout().all(|(_, kind)| kind == Kind::Dense);
    dense && x.is_column_major() && x.rows() > 8 * x.columns() && jobs.iter().all(suits)
}

fn predict_in_turns(jobs: &[Job], elements: usize) -> Result<Vec<Vec<f64>>> {
    let x = jobs[0].0;
    jobs.iter().try_for_each(|(_, _, models)| models.validate(x.columns()))?;
    let height = (STRETCH / x.columns().max(1)).max(128 * jobs.len());
    let stretches = map_spans(x.rows(), height, elements, |stretch| {
        let part = |(_, rows, models): &Job| {
            let place = |end: usize| rows.partition_point(|&row| (row as usize) < end);
            let (inside, mut eta) = (&rows[place(stretch.start)..place(stretch.end)], Vec::new());
            models.predict_rows(&Rows::new(x, inside.to_vec()), 0..1, true, &mut eta);
            eta
        };
        jobs.iter().map(part).collect::<Vec<_>>()
    });
    Ok((0..jobs.len())
        .map(|k| stretches.iter().flat_map(|etas| &etas[k]).copied().collect())
        .collect())
}
