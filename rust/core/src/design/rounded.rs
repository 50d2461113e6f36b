//! A copy of some dense rows in 16-bit integers, which only ever rules columns out.
//!
//! Centred columns √w x and residuals r / √w are scaled to the length `ONE`. Then every entry fits
//! in 16 bits, and by Cauchy-Schwarz every sum of products fits in 32. A copy of one cell knows
//! nothing of the other rows, so every training set that has the cell can share it.

use std::sync::Arc;

use super::{Lengths, Scan};
use crate::data::{Columns, Rows};
use crate::kernels::{
    Buffer, PANEL, Pair, PanelScale, Part, Residuals, SCAN_GROUP, Strided, dot, scan_band,
    vectorized, zeros,
};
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
    /// The rows of X, and the square root of each one's share of their weight.
    rows: Vec<u32>,
    roots: Vec<f64>,
    /// The columns of X, and each one's centre and root mean square about it, padded.
    index: Vec<u32>,
    center: Vec<f64>,
    size: Vec<f64>,
    /// For each band of columns, its panels one after another.
    bands: Vec<Buffer<Pair>>,
}

impl Rounded {
    /// `size` has the root mean square of each of `columns` about its centre, in the units of X.
    pub fn new(rows: &Rows, roots: Vec<f64>, mut columns: Columns, mut size: Vec<f64>) -> Self {
        let (n, p, pairs) = (rows.len(), columns.len(), rows.len().div_ceil(2));
        columns.factor =
            size.iter().map(|&size| if size > 0.0 { ONE / size } else { 0.0 }).collect();
        let bands = map_spans(p, BAND, n * p, |span| {
            let width = span.len().next_multiple_of(PANEL);
            let (mut band, mut tile) = (zeros::<Pair>(pairs * width), zeros(2 * width));
            let panels = band.as_chunks_mut::<PANEL>().0;
            for (i, part) in spans(n, 2).enumerate() {
                rows.read_tile(part.clone(), &columns, span.clone(), &mut tile, width);
                let roots = [0, 1].map(|k| roots.get(part.start + k).copied().unwrap_or(0.0));
                let (first, second) = tile.as_chunks::<PANEL>().0.split_at(width / PANEL);
                vectorized!({
                    for (panel, (first, second)) in first.iter().zip(second).enumerate() {
                        let mut out = [[0; 2]; PANEL];
                        for j in 0..PANEL {
                            out[j] = pair(roots[0] * first[j], roots[1] * second[j]);
                        }
                        panels[panel * pairs + i] = out;
                    }
                });
            }
            band
        });
        let Columns { index, mut center, .. } = columns;
        [&mut center, &mut size]
            .into_iter()
            .for_each(|values| values.resize(p.next_multiple_of(PANEL), 0.0));
        Self { rows: rows.list().to_vec(), roots, index, center, size, bands }
    }

    /// How its columns become those with `center` and `factor`, in a set of which it has `share`².
    fn scales(&self, center: &[f64], factor: &[f64], share: f64) -> Vec<PanelScale> {
        let blank = PanelScale { units: [0.0; PANEL], shifts: [0.0; PANEL] };
        let mut scales = vec![blank; center.len() / PANEL];
        let [size, own, center, factor] =
            [&self.size, &self.center, center, factor].map(|values| values.as_chunks::<PANEL>().0);
        vectorized!({
            for (at, PanelScale { units, shifts }) in scales.iter_mut().enumerate() {
                let (size, own, center, factor) = (size[at], own[at], center[at], factor[at]);
                for j in 0..PANEL {
                    units[j] = (size[j] * (factor[j] * share)) as f32;
                    shifts[j] = ((own[j] - center[j]) * (factor[j] * share)) as f32;
                }
            }
        });
        scales
    }
}

/// The copies that hold a design's rows, and how the design reads them.
pub struct Copies {
    /// Each copy, the place of each of its rows in the design, and the root of its share of the weight.
    parts: Vec<(Arc<Rounded>, Vec<u32>, f64)>,
    /// For each copy and panel, what turns its columns into the design's.
    scales: Vec<Vec<PanelScale>>,
    /// Where the design's columns are among those, unless they are the same.
    places: Option<Vec<usize>>,
}

impl Copies {
    pub fn new(rows: &Rows, columns: &Columns, lengths: &Lengths) -> Self {
        let mut copies = lengths.copies.clone();
        if copies.is_empty() {
            let size =
                lengths.norms.iter().zip(&columns.factor).map(|(norm, factor)| norm / factor);
            copies.push(Arc::new(Rounded::new(
                rows,
                lengths.roots.clone(),
                columns.clone(),
                size.collect(),
            )));
        }
        let mut place = vec![0; rows.list().iter().max().map_or(0, |&last| last as usize + 1)];
        (0..).zip(rows.list()).for_each(|(i, &row)| place[row as usize] = i);
        let (index, padded) = (&copies[0].index, copies[0].center.len());
        let places = (*index != columns.index).then(|| {
            let mut at = 0;
            let find = |column| {
                at += index[at..].iter().take_while(|&other| other < column).count();
                at
            };
            columns.index.iter().map(find).collect::<Vec<_>>()
        });
        let [center, factor] = [&columns.center, &columns.factor].map(|values| {
            let mut wide = vec![0.0; padded];
            match &places {
                Some(places) => {
                    places.iter().zip(values).for_each(|(&at, &value)| wide[at] = value);
                }
                None => wide[..values.len()].copy_from_slice(values),
            }
            wide
        });
        let part = |copy: Arc<Rounded>| {
            let places: Vec<u32> = copy.rows.iter().map(|&row| place[row as usize]).collect();
            let weight: f64 = places.iter().map(|&i| lengths.roots[i as usize].powi(2)).sum();
            (copy, places, weight.sqrt())
        };
        let parts: Vec<_> =
            copies.into_iter().filter(|copy| !copy.rows.is_empty()).map(part).collect();
        let scales = parts.iter().map(|(copy, _, share)| copy.scales(&center, &factor, *share));
        Self { scales: scales.collect(), parts, places }
    }

    fn round_residuals(&self, part: usize, residuals: Strided, scales: &[f64]) -> Vec<Residuals> {
        let (copy, places, share) = &self.parts[part];
        let group = |span: std::ops::Range<usize>| {
            let pairs = vec![[[0; 2]; SCAN_GROUP]; places.len().div_ceil(2)];
            let mut group = Residuals { pairs, unit: [0.0; SCAN_GROUP], total: [0.0; SCAN_GROUP] };
            for (k, m) in span.enumerate() {
                let (residual, scale) = (residuals.get(m), 1.0 / (scales[m] * share));
                let weigh = |(&i, root): (&u32, &f64)| residual[i as usize] * scale / root;
                let mut values: Vec<f64> = places.iter().zip(&copy.roots).map(weigh).collect();
                let length = dot(&values, &values).sqrt().max(1e-30);
                (group.unit[k], group.total[k]) =
                    ((length / (ONE * ONE)) as f32, dot(&values, &copy.roots) as f32);
                values.push(0.0);
                for (row, two) in group.pairs.iter_mut().zip(values.chunks_exact(2)) {
                    row[k] = pair(two[0] * (ONE / length), two[1] * (ONE / length));
                }
            }
            group
        };
        spans(residuals.count(), SCAN_GROUP).map(group).collect()
    }

    pub fn scan(&self, residuals: Strided, scan: &mut Scan) {
        let (count, bands) = (residuals.count(), self.parts[0].0.bands.len());
        let groups: Vec<_> = (0..self.parts.len())
            .map(|part| self.round_residuals(part, residuals, &scan.scales))
            .collect();
        scan.stride = bands * BAND;
        scan.products.resize(count * scan.stride, 0.0);
        // Rounding moves each vector by at most √n / 2, and each sum in f32 adds a little.
        let longest = self.parts.iter().map(|part| part.1.len()).max().unwrap_or(0);
        let moved = (longest as f64).sqrt() / (2.0 * ONE);
        scan.error = moved * (2.0 + moved) + 1e-6 + 2e-7 * self.parts.len() as f64;

        let mut outputs: Vec<Vec<&mut [f32]>> = (0..bands).map(|_| Vec::new()).collect();
        for (at, part) in scan.products.chunks_exact_mut(BAND).enumerate() {
            outputs[at % bands].push(part);
        }
        for_each(&mut outputs, residuals.len * scan.stride, |band, outputs| {
            let part = |k: usize| Part {
                panels: self.parts[k].0.bands[band].as_chunks().0,
                scales: self.scales[k].chunks(BAND / PANEL).nth(band).expect("it has the band"),
                residuals: &groups[k],
            };
            scan_band(&(0..self.parts.len()).map(part).collect::<Vec<_>>(), outputs);
        });
        for products in scan.products.chunks_exact_mut(scan.stride) {
            self.places
                .iter()
                .flatten()
                .enumerate()
                .for_each(|(j, &at)| products[j] = products[at]);
        }
    }
}
