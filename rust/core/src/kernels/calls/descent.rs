//! Steps of coordinate descent on coded columns, in single precision.

use std::array::from_fn;
use std::sync::Arc;

use super::decoder::Decoder;
use super::products::{Coded, products};
use crate::kernels::vectorized;

/// 32 rows, to which descent pads its columns.
type Line = [[f32; 16]; 2];

/// Columns √h x for descent, where x is coded. The codes are shared with the design.
#[derive(Default)]
pub struct CodedColumns {
    columns: Vec<(Arc<[u8]>, [f32; 4])>,
    /// h and √h. The first `even` lines, which come in pairs, have one value and are not read.
    weights: Vec<f64>,
    roots: Vec<Aligned>,
    even: usize,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Line);

impl CodedColumns {
    pub fn clear(&mut self) {
        self.columns.clear();
    }

    /// Adds a column, and returns its place with Σ h x and Σ h x². `roots` has √h, padded.
    pub fn push(&mut self, codes: Arc<[u8]>, values: [f64; 4], roots: &[f64]) -> (u32, [f64; 2]) {
        if self.columns.is_empty() {
            self.weights = roots.iter().map(|root| root * root).collect();
            let line = |roots: &[f64]| {
                Aligned(from_fn(|k| {
                    from_fn(|i| roots.get(16 * k + i).map_or(0.0, |&root| root as f32))
                }))
            };
            self.roots = roots.chunks(32).map(line).collect();
            self.even = roots.iter().take_while(|&&root| root == roots[0]).count() / 64 * 2;
        }
        let powers = [values, values.map(|x| x * x)].map(|values| Coded { codes: &codes, values });
        let [moments] = vectorized!(|decoder| products(decoder, powers, [&self.weights]));
        self.columns.push((codes, values.map(|x| x as f32)));
        (self.columns.len() as u32 - 1, moments)
    }

    #[inline(always)]
    fn column(&self, place: u32) -> (&[[[u8; 4]; 2]], [f32; 4]) {
        let (codes, values) = &self.columns[place as usize];
        (&codes.as_chunks().0.as_chunks().0[..self.roots.len()], *values)
    }

    /// `column · vector`.
    pub fn dot(&self, place: u32, vector: &[f32]) -> f32 {
        let ((lines, values), even) = (self.column(place), self.even);
        let vector: &[Line] = &vector.as_chunks().0.as_chunks().0[..lines.len()];
        vectorized!(|decoder| {
            let rooted = values.map(|value| value * self.roots[0].0[0][0]);
            let mut sums = [[0.0; 16]; 4];
            let fours = lines[..even].as_flattened().as_chunks::<4>().0;
            for (words, v) in fours.iter().zip(vector.as_flattened().as_chunks::<4>().0) {
                for k in 0..4 {
                    sums[k] =
                        decoder.mul_add_singles(decoder.singles(rooted, words[k]), v[k], sums[k]);
                }
            }
            for ((words, v), roots) in
                lines[even..].iter().zip(&vector[even..]).zip(&self.roots[even..])
            {
                for k in 0..2 {
                    let x = decoder.singles(values, words[k]);
                    let x = decoder.mul_add_singles(x, roots.0[k], [-0.0; 16]);
                    sums[k] = decoder.mul_add_singles(x, v[k], sums[k]);
                }
                // Two pairs of sums take turns, so that no addition waits for the one before.
                sums = [sums[2], sums[3], sums[0], sums[1]];
            }
            let [a, b, c, d] = sums;
            let ab = decoder.mul_add_singles(a, [1.0; 16], b);
            let cd = decoder.mul_add_singles(c, [1.0; 16], d);
            let mut sum = decoder.mul_add_singles(ab, [1.0; 16], cd);
            for width in [8, 4, 2, 1] {
                for k in 0..width {
                    sum[k] += sum[k + width];
                }
            }
            sum[0]
        })
    }

    /// `vector += factor × column`.
    pub fn add(&self, place: u32, factor: f32, vector: &mut [f32]) {
        let ((lines, values), even) = (self.column(place), self.even);
        let vector: &mut [Line] = &mut vector.as_chunks_mut().0.as_chunks_mut().0[..lines.len()];
        let (values, root) = (values.map(|value| value * factor), self.roots[0].0[0][0]);
        vectorized!(|decoder| for (i, (words, v)) in lines.iter().zip(vector).enumerate() {
            let roots = if i < even { [[root; 16]; 2] } else { self.roots[i].0 };
            for k in 0..2 {
                v[k] = decoder.mul_add_singles(decoder.singles(values, words[k]), roots[k], v[k]);
            }
        });
    }
}
