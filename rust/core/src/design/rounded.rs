//! A copy of a dense design in 16-bit integers, which only ever rules columns out.
//!
//! Columns √w z and residuals r / √w are scaled to the length `ONE`. Then every entry fits in 16
//! bits, and by Cauchy-Schwarz every sum of products fits in 32.

use super::{Lengths, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{Buffer, PANEL, Pair, SCAN_GROUP, Strided, scan_panel, vectorized, zeros};
use crate::parallel::{for_each, map_spans, spans};

const ONE: f64 = 32_760.0;
/// The columns that are read from X together.
const BAND: usize = 32 * PANEL;

/// The nearest integer, in the low 16 bits. Adding 1.5 × 2⁵² leaves it there.
#[inline(always)]
fn round(value: f64) -> u32 {
    (value + 6_755_399_441_055_744.0).to_bits() as u32 & 0xFFFF
}

#[inline(always)]
fn pair(first: f64, second: f64) -> Pair {
    pulp::cast(round(first) | round(second) << 16)
}

pub struct Rounded {
    pairs: usize,
    /// For each band of columns, its panels one after another.
    bands: Vec<Buffer<Pair>>,
}

impl Rounded {
    pub fn new(rows: &Rows, columns: &Columns, lengths: &Lengths) -> Self {
        let (n, p, pairs) = (rows.len(), columns.len(), rows.len().div_ceil(2));
        let mut columns = columns.clone();
        columns
            .factor
            .iter_mut()
            .zip(&lengths.norms)
            .for_each(|(factor, norm)| *factor *= ONE / norm);
        let bands = map_spans(p, BAND, n * p, |span| {
            let width = span.len().next_multiple_of(PANEL);
            let (mut band, mut tile) = (zeros::<Pair>(pairs * width), zeros(2 * width));
            let panels = band.as_chunks_mut::<PANEL>().0;
            for (i, part) in spans(n, 2).enumerate() {
                rows.read_tile(part.clone(), &columns, span.clone(), &mut tile, width);
                let roots =
                    [0, 1].map(|k| lengths.roots.get(part.start + k).copied().unwrap_or(0.0));
                let (first, second) = tile.as_chunks::<PANEL>().0.split_at(width / PANEL);
                vectorized(
                    #[inline(always)]
                    || {
                        for (panel, (first, second)) in first.iter().zip(second).enumerate() {
                            let mut out = [[0; 2]; PANEL];
                            for j in 0..PANEL {
                                out[j] = pair(roots[0] * first[j], roots[1] * second[j]);
                            }
                            panels[panel * pairs + i] = out;
                        }
                    },
                );
            }
            band
        });
        Self { pairs, bands }
    }

    pub fn scan(&self, residuals: Strided, lengths: &Lengths, scan: &mut Scan) {
        let (n, count) = (lengths.roots.len(), residuals.count());
        let mut groups = vec![vec![[[0; 2]; SCAN_GROUP]; self.pairs]; count.div_ceil(SCAN_GROUP)];
        for m in 0..count {
            let (residual, size) = (residuals.get(m), scan.scales[m]);
            let scaled =
                |i: usize| if i < n { residual[i] / size / lengths.roots[i] * ONE } else { 0.0 };
            for (i, row) in groups[m / SCAN_GROUP].iter_mut().enumerate() {
                row[m % SCAN_GROUP] = pair(scaled(2 * i), scaled(2 * i + 1));
            }
        }
        scan.stride = self.bands.len() * BAND;
        scan.products.resize(count * scan.stride, 0.0);
        // Rounding moves each vector by at most √n / 2, and narrowing to f32 adds a little.
        let moved = (n as f64).sqrt() / (2.0 * ONE);
        scan.error = moved * (2.0 + moved) + 1e-6;

        let mut outputs: Vec<Vec<&mut [f32]>> = self.bands.iter().map(|_| Vec::new()).collect();
        for (at, part) in scan.products.chunks_exact_mut(BAND).enumerate() {
            outputs[at % self.bands.len()].push(part);
        }
        for_each(&mut outputs, n * scan.stride, |band, outputs| {
            let mut sums = [[0; PANEL]; SCAN_GROUP];
            let panels = self.bands[band].as_chunks::<PANEL>().0.chunks_exact(self.pairs);
            for (at, (panel, norms)) in
                panels.zip(lengths.norms[band * BAND..].chunks(PANEL)).enumerate()
            {
                for (group, outputs) in groups.iter().zip(outputs.chunks_mut(SCAN_GROUP)) {
                    scan_panel(panel, group, &mut sums);
                    vectorized(
                        #[inline(always)]
                        || {
                            let mut units = [0.0; PANEL];
                            units.iter_mut().zip(norms).for_each(|(unit, norm)| {
                                *unit = (norm * (1.0 / (ONE * ONE))) as f32;
                            });
                            for (out, sums) in outputs.iter_mut().zip(&sums) {
                                let out = &mut out[at * PANEL..][..PANEL];
                                let mut scaled = [0.0; PANEL];
                                for j in 0..PANEL {
                                    scaled[j] = sums[j] as f32 * units[j];
                                }
                                out.copy_from_slice(&scaled);
                            }
                        },
                    );
                }
            }
        });
    }
}
