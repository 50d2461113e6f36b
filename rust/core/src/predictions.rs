//! Predictions of several sets of models, each for its own rows.

use std::collections::BTreeSet;

use crate::data::{Columns, Kind, Matrix, Order, Rows, Values};
use crate::parallel::{WORTH_SHARING, map_spans};
use crate::{Coefficients, Result};

/// The values of X in a stretch of rows, which stay in cache while every job reads its own.
const STRETCH: usize = 1 << 16;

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

/// Turns each stretch of rows into row-major order once, for all the jobs.
fn predict_in_turns(jobs: &[Job], elements: usize) -> Result<Vec<Vec<f64>>> {
    let x = jobs[0].0;
    jobs.iter().try_for_each(|(_, _, models)| models.validate(x.columns()))?;
    let used: BTreeSet<u32> = jobs.iter().flat_map(|job| job.2.columns.iter().copied()).collect();
    let columns = Columns::raw(used.into_iter().collect());
    let place = |j: &u32| columns.index.partition_point(|other| other < j) as u32;
    let renumbered = |(_, _, models): &Job| Coefficients {
        columns: models.columns.iter().map(place).collect(),
        ..models.clone()
    };
    let (models, width): (Vec<_>, _) = (jobs.iter().map(renumbered).collect(), columns.len());
    let height = (STRETCH / width.max(1)).max(32 * jobs.len());
    let stretches = map_spans(x.rows(), height, elements, |stretch| {
        let (first, len) = (stretch.start as u32, stretch.len());
        let (all, mut values) = ((first..stretch.end as u32).collect(), vec![0.0; len * width]);
        Rows::new(x, all).read_tile(0..len, &columns, 0..width, &mut values, width);
        let tile = Matrix::dense(Values::F64(&values), len, width, Order::RowMajor)?;
        let part = |((_, rows, _), models): (&Job, &Coefficients)| {
            let place = |end: usize| rows.partition_point(|&row| (row as usize) < end);
            let inside = rows[place(stretch.start)..place(stretch.end)].iter();
            let (inside, mut eta) = (inside.map(|row| row - first).collect(), Vec::new());
            models.predict_rows(&Rows::new(&tile, inside), 0..1, true, &mut eta);
            eta
        };
        Ok(jobs.iter().zip(&models).map(part).collect::<Vec<_>>())
    });
    let stretches = stretches.into_iter().collect::<Result<Vec<_>>>()?;
    Ok((0..jobs.len())
        .map(|k| stretches.iter().flat_map(|etas| &etas[k]).copied().collect())
        .collect())
}
