//! Reads some rows of a dense block: one column, or a tile with row after row, `stride` apart.

use std::array::from_fn;
use std::ops::Range;

use super::columns::{Columns, transform};
use super::matrix::{Values, with_values};
use crate::kernels::{LANES, prefetch, vectorized};

/// Reads the first `count` rows of `list`, and starts to fetch those that follow. `values` starts
/// at column `origin` of the matrix.
pub fn row_major_tile<T: Copy + Into<f64>>(
    values: &[T],
    (row_step, origin): (usize, usize),
    (list, count): (&[u32], usize),
    columns: &Columns,
    span: Range<usize>,
    out: &mut [f64],
    stride: usize,
) {
    vectorized!({
        let (at, width) = (span.start, span.len());
        let (index, center) = (&columns.index[at..][..width], &columns.center[at..][..width]);
        let (factor, fill) = (&columns.factor[at..][..width], &columns.fill[at..][..width]);
        let (first, end) = (index[0] as usize - origin, index[width - 1] as usize - origin);
        let (adjacent, compact) = (end - first == width - 1, end - first < 8 * width);
        let ahead = (512 / width).clamp(1, 16);
        for (i, &row) in list[..count].iter().enumerate() {
            if let Some(&next) = list.get(i + ahead).filter(|_| compact) {
                prefetch(&values[next as usize * row_step..][first..=end]);
            }
            let (row, out) = (&values[row as usize * row_step..], &mut out[i * stride..][..width]);
            if adjacent {
                let row = &row[first..][..width];
                for j in 0..width {
                    out[j] = transform(row[j].into(), center[j], factor[j], fill[j]);
                }
            } else {
                for j in 0..width {
                    let value = row[index[j] as usize - origin].into();
                    out[j] = transform(value, center[j], factor[j], fill[j]);
                }
            }
        }
    });
}

/// Goes down a few columns at a time, which the processor can follow and work on as one vector.
pub fn column_major_tile<'a, T: Copy + Into<f64> + 'a>(
    values: impl Fn(u32) -> &'a [T],
    list: &[u32],
    columns: &Columns,
    span: Range<usize>,
    out: &mut [f64],
    stride: usize,
) {
    let column = |j: usize| values(columns.index[j]);
    let height = column(span.start).len();
    let whole = span.start + span.len() / LANES * LANES;
    vectorized!({
        for at in (span.start..whole).step_by(LANES) {
            let sources: [&[T]; LANES] = from_fn(|k| &column(at + k)[..height]);
            let [center, factor, fill] = [&columns.center, &columns.factor, &columns.fill]
                .map(|values| values[at..].as_chunks::<LANES>().0[0]);
            let next: [&[T]; LANES] = from_fn(|k| column((at + LANES + k).min(span.end - 1)));
            for (i, &row) in list.iter().enumerate() {
                // A tile's part of a column is too short for the processor to fetch ahead.
                prefetch(std::slice::from_ref(&next[i % LANES][row as usize]));
                let mut cells = [0.0; LANES];
                for k in 0..LANES {
                    cells[k] = sources[k][..height][row as usize].into();
                }
                for k in 0..LANES {
                    cells[k] = transform(cells[k], center[k], factor[k], fill[k]);
                }
                out[i * stride + at - span.start..][..LANES].copy_from_slice(&cells);
            }
        }
        for j in whole..span.end {
            let source = column(j);
            for (i, &row) in list.iter().enumerate() {
                out[i * stride + j - span.start] = columns.read(j, source[row as usize].into());
            }
        }
    });
}

/// Reads the rows `list` of `columns[j]` from its `values`, and starts to fetch those of the `next`.
#[allow(clippy::useless_conversion)]
pub fn one_column(
    (values, next): (Values, Option<Values>),
    list: &[u32],
    (columns, j): (&Columns, usize),
    out: &mut [f64],
) {
    if let (Some(next), [first, .., last]) = (next, list) {
        let span = *first as usize..*last as usize;
        with_values!(next, next => prefetch(next.get(span).unwrap_or_default()));
    }
    with_values!(values, values => {
        out.iter_mut().zip(list).for_each(|(out, &row)| *out = values[row as usize].into());
    });
    let (center, factor, fill) = (columns.center[j], columns.factor[j], columns.fill[j]);
    vectorized!(out.iter_mut().for_each(|out| *out = transform(*out, center, factor, fill)));
}
