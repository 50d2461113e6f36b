//! A single-precision copy of a dense design, which only ever rules columns out.

use super::Scan;
use crate::data::{Columns, Rows};
use crate::kernels::{Buffer, PANEL, SCAN_GROUP, Strided, scan_panel, vectorized, zeros};
use crate::parallel::{for_each, map_spans, spans};

/// The columns that are read from X together.
const BAND: usize = 16 * PANEL;
/// The rows that are summed in single precision. This bounds the rounding error.
const RUN: usize = 512;

pub struct SinglePrecision {
    n: usize,
    /// For each band of columns, its panels one after another.
    bands: Vec<Buffer<f32>>,
}

impl SinglePrecision {
    pub fn new(rows: &Rows, columns: &Columns) -> Self {
        let (n, p) = (rows.len(), columns.len());
        let bands = map_spans(p, BAND, n * p, |span| {
            let width = span.len().next_multiple_of(PANEL);
            let (mut band, mut tile) = (zeros::<f32>(n * width), zeros(8 * width));
            let panels = band.as_chunks_mut::<PANEL>().0;
            for part in spans(n, 8) {
                rows.read_tile(part.clone(), columns, span.clone(), &mut tile, width);
                vectorized(
                    #[inline(always)]
                    || {
                        for (i, row) in part.clone().zip(tile.chunks_exact(width)) {
                            for (panel, values) in row.as_chunks::<PANEL>().0.iter().enumerate() {
                                let out = &mut panels[panel * n + i];
                                for j in 0..PANEL {
                                    out[j] = values[j] as f32;
                                }
                            }
                        }
                    },
                );
            }
            band
        });
        Self { n, bands }
    }

    pub fn scan(&self, residuals: Strided, scan: &mut Scan) {
        let (n, count) = (self.n, residuals.count());
        let mut groups = vec![vec![[0.0; SCAN_GROUP]; n]; count.div_ceil(SCAN_GROUP)];
        for m in 0..count {
            let factor = 1.0 / scan.scales[m];
            for (row, value) in groups[m / SCAN_GROUP].iter_mut().zip(residuals.get(m)) {
                row[m % SCAN_GROUP] = (value * factor) as f32;
            }
        }
        scan.stride = self.bands.len() * BAND;
        scan.products.resize(count * scan.stride, 0.0);
        // The standard bound on a sum of products, with the roundings of both factors.
        scan.error = (n.min(RUN) + n / RUN + 4) as f64 * f64::from(f32::EPSILON) / 2.0;

        let mut outputs: Vec<Vec<&mut [f32]>> = self.bands.iter().map(|_| Vec::new()).collect();
        for (at, part) in scan.products.chunks_exact_mut(BAND).enumerate() {
            outputs[at % self.bands.len()].push(part);
        }
        for_each(&mut outputs, n * scan.stride, |band, outputs| {
            let mut sums = [[0.0; PANEL]; SCAN_GROUP];
            for (at, panel) in self.bands[band].as_chunks::<PANEL>().0.chunks_exact(n).enumerate() {
                for (group, outputs) in groups.iter().zip(outputs.chunks_mut(SCAN_GROUP)) {
                    for run in spans(n, RUN) {
                        scan_panel(&panel[run.clone()], &group[run.clone()], &mut sums);
                        for (out, sums) in outputs.iter_mut().zip(&sums) {
                            let out = &mut out[at * PANEL..][..PANEL];
                            if run.start == 0 {
                                out.copy_from_slice(sums);
                            } else {
                                out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
                            }
                        }
                    }
                }
            }
        });
    }
}
