//! Scans a large block of bytes where it lies, since a rounded copy would be twice its size.
//!
//! Sums of integers are exact, so neither the layout nor the other rows leave a mark.

use std::array::from_fn;

use super::Scan;
use super::integers::Integers;
use crate::data::{Columns, Rows, Values};
use crate::kernels::bytes::{BAND, STREAMS, Totals, across_rows, down_columns};
use crate::kernels::{Byte, PANEL, Pair, SCAN_GROUP, Strided, vectorized};
use crate::parallel::{for_each, spans};

/// Whether `index` has enough of the columns between its ends to repay reading them all.
pub fn covers(index: &[u32]) -> bool {
    ((index[index.len() - 1] - index[0]) as usize) < 4 * index.len()
}

/// Up to `SCAN_GROUP` residuals, as the kernel for a layout takes them.
enum Group {
    /// On the training rows.
    AcrossRows(Vec<[Pair; SCAN_GROUP]>),
    /// On all the rows of X, with zeros in the others.
    DownColumns(Vec<[[Pair; PANEL]; SCAN_GROUP]>),
}

impl Group {
    fn new(rows: &Rows, vectors: &[Vec<i16>], row_major: bool) -> Self {
        if row_major {
            let at = |m: usize, i: usize| vectors.get(m).and_then(|v| v.get(i)).map_or(0, |&r| r);
            let pairs = |i: usize| from_fn(|m| [at(m, i), at(m, i + 1)]);
            let padded = 0..rows.len().next_multiple_of(STREAMS);
            return Self::AcrossRows(padded.step_by(2).map(pairs).collect());
        }
        let mut spread = vec![[[[0; 2]; PANEL]; SCAN_GROUP]; rows.height().div_ceil(2 * PANEL)];
        for (m, vector) in vectors.iter().enumerate() {
            for (row, &value) in rows.list().iter().map(|&row| row as usize).zip(vector) {
                spread[row / (2 * PANEL)][m][row / 2 % PANEL][row % 2] = value;
            }
        }
        Self::DownColumns(spread)
    }

    /// Adds to `totals` the products with `width` columns, which start at `values`.
    fn multiply<T: Byte>(
        &self,
        rows: &Rows,
        values: &[T],
        (step, width): (usize, usize),
        totals: &mut Totals,
    ) {
        match self {
            Self::AcrossRows(pairs) => {
                let list = rows.list().iter().cycle().take(2 * pairs.len());
                let rows: Vec<_> = list.map(|&i| &values[i as usize * step..][..width]).collect();
                across_rows(&rows, pairs, totals);
            }
            Self::DownColumns(spread) => {
                let columns: Vec<_> = (0..width).map(|j| &values[j * step..]).collect();
                down_columns(&columns, spread, totals);
            }
        }
    }
}

/// As [`Design::scan`](super::Design::scan), for `columns` of bytes. `roots` has √w.
pub fn scan(rows: &Rows, columns: &Columns, roots: &[f64], residuals: Strided, scan: &mut Scan) {
    let Integers { vectors, totals, units } = Integers::new(residuals, roots, scan);
    scan.stride = columns.len();
    scan.products.resize(vectors.len() * scan.stride, 0.0);
    let mut outputs: Vec<_> = scan.products.chunks_exact_mut(scan.stride).collect();
    for (run, _) in rows.runs(&columns.index) {
        let row_major = rows.dense_from(columns.index[run.start]).1[1] == 1;
        let group = |vectors| Group::new(rows, vectors, row_major);
        let groups: Vec<_> = vectors.chunks(SCAN_GROUP).map(group).collect();
        let mut bands = Vec::new();
        for window in spans(rows.width(), BAND) {
            let place = |j: usize| columns.index.partition_point(|&other| (other as usize) < j);
            let band = place(window.start).max(run.start)..place(window.end).min(run.end);
            if !band.is_empty() {
                let share = |out: &mut _| <[f32]>::split_off_mut(out, ..band.len());
                bands
                    .push((band.clone(), outputs.iter_mut().filter_map(share).collect::<Vec<_>>()));
            }
        }
        for_each(&mut bands, rows.len() * run.len(), |_, (band, outputs)| {
            let index = &columns.index[band.clone()];
            let (center, factor) = (&columns.center[band.clone()], &columns.factor[band.clone()]);
            let (values, steps) = rows.dense_from(index[0]);
            let width = (index[index.len() - 1] - index[0]) as usize + 1;
            let shape = (steps[usize::from(!row_major)], width);
            for (k, (group, outputs)) in
                groups.iter().zip(outputs.chunks_mut(SCAN_GROUP)).enumerate()
            {
                let mut found = vec![[0.0; BAND]; outputs.len()];
                match values {
                    Values::I8(values) => group.multiply(rows, values, shape, &mut found),
                    Values::U8(values) => group.multiply(rows, values, shape, &mut found),
                    _ => unreachable!("they are bytes"),
                }
                for (m, (out, found)) in (k * SCAN_GROUP..).zip(outputs.iter_mut().zip(&mut found))
                {
                    if width > index.len() {
                        (0..index.len())
                            .for_each(|j| found[j] = found[(index[j] - index[0]) as usize]);
                    }
                    let (total, unit) = (totals[m], units[m]);
                    vectorized!(move || {
                        for ((out, found), (center, factor)) in
                            out.iter_mut().zip(found).zip(center.iter().zip(factor))
                        {
                            *out = ((*found - center * total) * (factor * unit)) as f32;
                        }
                    });
                }
            }
        });
    }
}
