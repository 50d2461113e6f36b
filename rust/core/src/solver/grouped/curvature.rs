//! The Hessian C of a loss in η, and its product with the steps in η so far, in single precision.
//!
//! Between classes k and l of a row with weight w, C is w pₖ (1ₖₗ - pₗ). Other outputs do not act on
//! each other, and share a diagonal. That of a Cox model is only a bound: see `couple_rows`.

use std::ops::Range;
use std::sync::Arc;

use pulp::Simd;

use super::model::Since;
use crate::kernels::{Buffer, PACKED_WIDTH, larger, sum, zeros};
use crate::objective::{Hessian, RowWise};

/// Metrics are taken anew once this share of the weight has moved to other rows. Set on wide
/// logistic and multinomial paths.
const STALE: f32 = 0.25;

pub struct Curvature {
    pub outputs: usize,
    /// The rows of the loss, those rounded up to whole registers, and the room for a vector.
    pub rows: usize,
    len: usize,
    pub stride: usize,
    /// The largest sum of an output's diagonal. C is kept in multiples of it, times `rows`.
    pub weight: f64,
    pub epoch: usize,
    /// The diagonal of each output, or the one that they share, now and when the epoch began.
    diagonals: Vec<Arc<Buffer<f32>>>,
    earlier: Vec<Arc<Buffer<f32>>>,
    shares: Vec<f64>,
    /// For each class, p and w p.
    classes: Vec<[Buffer<f32>; 2]>,
    /// C times the steps, for each output.
    products: Buffer<f32>,
    coasted_from: [Vec<f32>; 2],
    mean: Buffer<f32>,
    /// For Cox: the steps up to the last sweep, and the product as it was left then.
    eta: Vec<f64>,
    left: Vec<f32>,
}

impl Curvature {
    pub fn new(loss: &dyn RowWise) -> Self {
        let (outputs, rows) = (loss.outputs(), loss.weights(0).len());
        let len = rows.next_multiple_of(PACKED_WIDTH / 2);
        // Not a power of two, so that the outputs fall in different cache sets.
        let stride = len.next_power_of_two().max(PACKED_WIDTH) + PACKED_WIDTH;
        Self {
            outputs,
            rows,
            len,
            stride,
            weight: 0.0,
            epoch: 0,
            diagonals: Vec::new(),
            earlier: Vec::new(),
            shares: Vec::new(),
            classes: Vec::new(),
            products: zeros(outputs * stride),
            coasted_from: [(); 2].map(|()| vec![0.0; outputs * stride]),
            mean: zeros(len),
            eta: Vec::new(),
            left: Vec::new(),
        }
    }

    /// Takes C at the point last evaluated, and forgets the steps.
    pub fn begin(&mut self, loss: &dyn RowWise, hessian: Hessian) {
        self.products.fill(0.0);
        self.eta.clear();
        self.left.clear();
        if hessian != Hessian::Varying && !self.diagonals.is_empty() {
            return;
        }
        let couplings: Vec<_> = (0..self.outputs).map_while(|k| loss.coupling(k)).collect();
        let diagonals: Vec<_> = (0..couplings.len().max(1)).map(|k| loss.weights(k)).collect();
        self.shares = diagonals.iter().map(|diagonal| sum(diagonal)).collect();
        self.weight =
            self.shares.iter().fold(f64::MIN_POSITIVE, |most, &total| larger(total, most));
        self.shares.iter_mut().for_each(|share| *share = larger(*share / self.weight, 1e-30));
        let (scale, room) = (self.rows as f64 / self.weight, self.stride - PACKED_WIDTH);
        let narrow = |values: &mut dyn Iterator<Item = f64>| {
            let mut out = zeros::<f32>(room);
            out.iter_mut().zip(values).for_each(|(out, value)| *out = value as f32);
            out
        };
        self.diagonals =
            diagonals.iter().map(|h| Arc::new(narrow(&mut h.iter().map(|h| h * scale)))).collect();
        let class = |(p, w): &(Vec<f64>, &[f64])| {
            [
                narrow(&mut p.iter().copied()),
                narrow(&mut p.iter().zip(*w).map(|(p, w)| p * w * scale)),
            ]
        };
        self.classes = couplings.iter().map(class).collect();

        let pairs = self
            .diagonals
            .iter()
            .zip(&self.earlier)
            .flat_map(|(now, then)| now.iter().zip(then.iter()));
        let moved: f32 = pairs.map(|(now, then)| (now - then).abs()).sum();
        let all = self.rows as f32 * self.shares.iter().sum::<f64>() as f32;
        if self.earlier.is_empty() || moved > 2.0 * STALE * all {
            (self.earlier, self.epoch) = (self.diagonals.clone(), self.epoch + 1);
        }
    }

    pub fn is_coupled(&self) -> bool {
        !self.classes.is_empty()
    }

    /// The mean of an output's diagonal.
    pub fn share(&self, output: usize) -> f64 {
        self.shares[output.min(self.shares.len() - 1)]
    }

    /// The diagonal, averaged over some outputs.
    pub fn diagonal(&self, outputs: Range<usize>) -> Arc<Buffer<f32>> {
        if outputs.len() == 1 || !self.is_coupled() {
            return self.diagonals[outputs.start.min(self.diagonals.len() - 1)].clone();
        }
        let (mut mean, share) = (zeros(self.diagonals[0].len()), 1.0 / outputs.len() as f32);
        for diagonal in &self.diagonals[outputs] {
            mean.iter_mut()
                .zip(diagonal.iter())
                .for_each(|(mean, h): (&mut f32, _)| *mean += share * h);
        }
        Arc::new(mean)
    }

    #[inline(always)]
    pub fn product(&self, output: usize) -> &[f32] {
        &self.products[output * self.stride..][..self.stride - PACKED_WIDTH]
    }

    /// Adds a step to η, which is `factor × vector` in each of `outputs`. Returns stepᵀ C step.
    #[inline(always)]
    pub fn add<'v, S: Simd>(
        &mut self,
        simd: S,
        outputs: Range<usize>,
        step: impl Fn(usize) -> (&'v [f32], f32),
    ) -> f32 {
        let (len, count, zero) = (self.len, self.len / S::F32_LANES, simd.splat_f32s(0.0));
        let (coupled, mut squares) = (self.is_coupled(), zero);
        macro_rules! read {
            ($vector:expr) => {
                &S::as_simd_f32s(&$vector[..len]).0[..count]
            };
        }
        let mean = &mut S::as_mut_simd_f32s(&mut self.mean).0[..count];
        for k in outputs.clone().filter(|_| coupled) {
            let (vector, factor) = step(k);
            let (x, p, factor) =
                (read!(vector), read!(self.classes[k][0]), simd.splat_f32s(factor));
            for i in 0..count {
                let before = if k == outputs.start { zero } else { mean[i] };
                mean[i] = simd.mul_add_e_f32s(simd.mul_f32s(x[i], factor), p[i], before);
            }
        }
        for k in if coupled { 0..self.outputs } else { outputs.clone() } {
            let product =
                &mut S::as_mut_simd_f32s(&mut self.products[k * self.stride..][..len]).0[..count];
            let (vector, factor) = step(k.clamp(outputs.start, outputs.end - 1));
            let (x, factor) =
                (read!(vector), simd.splat_f32s(if outputs.contains(&k) { factor } else { 0.0 }));
            let h = if coupled { read!(self.classes[k][1]) } else { read!(self.diagonals[0]) };
            // Each output has a sum of its own, so that their loops can overlap.
            let mut square = zero;
            for i in 0..count {
                let eta = simd.mul_f32s(x[i], factor);
                let eta = if coupled { simd.sub_f32s(eta, mean[i]) } else { eta };
                let change = simd.mul_f32s(h[i], eta);
                product[i] = simd.add_f32s(product[i], change);
                square = simd.add_f32s(square, simd.mul_f32s(change, eta));
            }
            squares = simd.add_f32s(squares, square);
        }
        simd.reduce_sum_f32s(squares)
    }

    /// The first output's diagonal, the products from output `first` on, and their stride.
    #[inline(always)]
    pub fn products_from(&mut self, first: usize) -> (&[f32], &mut [f32], usize) {
        (&self.diagonals[0], &mut self.products[first * self.stride..], self.stride)
    }

    /// Adds `share` of the steps since the last call again.
    pub fn coast(&mut self, since: Since, share: f32) {
        for (now, earlier) in self.products.iter_mut().zip(&mut self.coasted_from[since as usize]) {
            *now += share * (*now - std::mem::replace(earlier, *now));
        }
    }

    /// As `add`, for a step that is 0 outside `rows`, which may repeat. Leaves `eta` at 0.
    #[inline(always)]
    pub fn take_rows(
        &mut self,
        rows: impl Iterator<Item = usize>,
        outputs: Range<usize>,
        eta: &mut [f32],
    ) -> f32 {
        let (stride, coupled, mut square) = (self.stride, self.is_coupled(), 0.0);
        for i in rows {
            let terms = outputs.clone().filter(|_| coupled);
            let mean: f32 = terms.map(|k| self.classes[k][0][i] * eta[k * stride + i]).sum();
            for k in if coupled { 0..self.outputs } else { outputs.clone() } {
                let eta = std::mem::take(&mut eta[k * stride + i]) - mean;
                let change =
                    eta * if coupled { self.classes[k][1][i] } else { self.diagonals[0][i] };
                self.products[k * stride + i] += change;
                square += change * eta;
            }
        }
        square
    }

    /// Where rows act on each other, replaces the product by the one that the whole of C gives, so
    /// that sweeps converge on the true quadratic.
    pub fn couple_rows(&mut self, loss: &dyn RowWise) {
        if !loss.couples_rows() {
            return;
        }
        self.eta.resize(self.rows, 0.0);
        self.left.resize(self.rows, 0.0);
        for (i, &h) in self.diagonals[0][..self.rows].iter().enumerate().filter(|(_, h)| **h > 0.0)
        {
            self.eta[i] += (f64::from(self.products[i]) - f64::from(self.left[i])) / f64::from(h);
        }
        let scale = self.rows as f64 / self.weight;
        for (i, product) in loss.coupled_product(&self.eta).into_iter().enumerate() {
            self.products[i] = (scale * product) as f32;
        }
        self.left.copy_from_slice(&self.products[..self.rows]);
    }
}
