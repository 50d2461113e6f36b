//! Least squares from cross-products alone, at no cost in the number of rows.

use super::{Coordinate, Costs, Hessian, Objective, Scanner};
use crate::Control;
use crate::kernels::{Buffer, Strided, add_symmetric, combine, dot, padded, zeros};
use crate::parallel::spans;

/// A Gram matrix up to this size stays in the second-level cache.
const CACHED: usize = 256;

/// Zᵀ W Z, whole and symmetric, with padded columns.
#[derive(Clone)]
pub struct Gram {
    pub data: Buffer,
    pub size: usize,
}

impl Gram {
    pub fn zeros(size: usize) -> Self {
        Self { data: zeros(size * padded(size)), size }
    }

    /// The frozen Hessian on the first `size` coordinates. It is unfinished if the run is cancelled.
    pub fn of(objective: &dyn Objective, size: usize, control: &Control) -> Self {
        let (mut gram, all) = (Self::zeros(size), (0..size).collect::<Vec<_>>());
        for band in spans(size, 24).take_while(|_| control.check().is_ok()) {
            let lower = &mut gram.data[band.start * (padded(size) + 1)..];
            objective.hessian_block(&all[band.start..], &all[band], lower, padded(size));
        }
        gram.mirror();
        gram
    }

    pub fn columns(&self) -> Strided<'_> {
        Strided { data: &self.data, len: padded(self.size) }
    }

    pub fn entry(&self, i: usize, j: usize) -> f64 {
        self.columns().get(j)[i]
    }

    /// Copies the lower triangle to the upper, a band of rows at a time to stay in cache.
    pub fn mirror(&mut self) {
        let stride = padded(self.size);
        for band in spans(self.size, 16) {
            for j in band.start..self.size {
                (band.start..band.end.min(j))
                    .for_each(|i| self.data[j * stride + i] = self.data[i * stride + j]);
            }
        }
    }

    pub fn subset(&self, positions: &[usize]) -> Self {
        let mut subset = Self::zeros(positions.len());
        for (out, &j) in subset.data.chunks_exact_mut(padded(positions.len()).max(1)).zip(positions)
        {
            let column = self.columns().get(j);
            out.iter_mut().zip(positions).for_each(|(out, &i)| *out = column[i]);
        }
        subset
    }
}

impl dyn Objective + '_ {
    /// A [block of the Hessian](Objective::hessian_block) as a matrix.
    pub fn hessian_matrix(&self, rows: &[usize], columns: &[usize]) -> faer::Mat<f64> {
        let mut values = vec![0.0; rows.len() * columns.len()];
        self.hessian_block(rows, columns, &mut values, rows.len().max(1));
        faer::MatRef::from_column_major_slice(&values, rows.len(), columns.len()).to_owned()
    }
}

/// ½ (yᵀWy - 2 bᵀZᵀWy + bᵀZᵀWZ b).
pub struct LeastSquares<'a> {
    gram: &'a Gram,
    products: Vec<f64>,
    square: f64,
    /// The columns of `gram` from one output to the next.
    pub width: usize,
    chosen: Vec<usize>,
    terms: Vec<(u32, f64)>,
    neg_gradient: Buffer,
    loss: f64,
    /// Σ b² at the point last evaluated.
    size: f64,
}

impl<'a> LeastSquares<'a> {
    /// `products` is Zᵀ W y and `square` is yᵀ W y.
    pub fn new(gram: &'a Gram, mut products: Vec<f64>, square: f64) -> Self {
        products.resize(padded(gram.size), 0.0);
        let (neg_gradient, chosen, terms) = (zeros(products.len()), Vec::new(), Vec::new());
        Self { gram, products, square, width: 0, chosen, terms, neg_gradient, loss: 0.0, size: 0.0 }
    }
}

impl Objective for LeastSquares<'_> {
    fn hessian(&self) -> Hessian {
        Hessian::Constant
    }

    fn select(&mut self, coordinates: &[Coordinate]) -> Costs {
        let place = |at: &Coordinate| at.output as usize * self.width + at.column as usize;
        self.chosen = coordinates.iter().map(place).collect();
        Costs { evaluation: self.gram.size * self.chosen.len(), hessian_entry: 8, rows: 0 }
    }

    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64 {
        self.terms.clear();
        let terms = self.chosen.iter().zip(b).filter(|(_, b)| **b != 0.0);
        self.terms.extend(terms.map(|(&j, b)| (j as u32, -b)));
        self.neg_gradient.copy_from_slice(&self.products);
        if self.gram.size > CACHED && 2 * self.terms.len() > self.gram.size {
            let mut whole = zeros(self.products.len());
            self.terms.iter().for_each(|&(j, value)| whole[j as usize] = value);
            add_symmetric(self.gram.columns(), &whole, &mut self.neg_gradient);
        } else {
            combine(self.gram.columns(), &self.terms, &mut self.neg_gradient);
        }
        let mut explained = 0.0;
        if self.chosen.len() == self.gram.size {
            neg_gradient.copy_from_slice(&self.neg_gradient[..b.len()]);
            explained = dot(b, &self.products);
        } else {
            for ((neg_gradient, &j), b) in neg_gradient.iter_mut().zip(&self.chosen).zip(b) {
                *neg_gradient = self.neg_gradient[j];
                explained += b * self.products[j];
            }
        }
        self.size = dot(b, b);
        self.loss = 0.5 * (self.square - explained - dot(b, neg_gradient));
        self.loss
    }

    fn magnitude(&self) -> f64 {
        self.square + self.size
    }

    fn freeze_hessian(&mut self) {}

    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize) {
        for (out, &j) in out.chunks_mut(stride).zip(columns) {
            let column = self.gram.columns().get(self.chosen[j]);
            out.iter_mut().zip(rows).for_each(|(out, &i)| *out = column[self.chosen[i]]);
        }
    }

    fn hessian_product(&self, vector: &[f64], out: &mut [f64]) {
        let terms = self.chosen.iter().zip(vector).filter(|(_, value)| **value != 0.0);
        let terms: Vec<_> = terms.map(|(&j, &value)| (j as u32, value)).collect();
        let mut product = zeros(self.products.len());
        combine(self.gram.columns(), &terms, &mut product);
        out.iter_mut().zip(&self.chosen).for_each(|(out, &j)| *out = product[j]);
    }

    fn diagonal(&self, out: &mut [f64]) {
        out.iter_mut().zip(&self.chosen).for_each(|(out, &j)| *out = self.gram.entry(j, j));
    }

    fn residual_size(&self) -> f64 {
        (2.0 * self.loss).max(0.0).sqrt()
    }

    fn full_neg_gradient(&self) -> Vec<f64> {
        self.neg_gradient[..self.gram.size].to_vec()
    }

    fn scanner(&mut self) -> Option<&mut dyn Scanner> {
        None
    }
}
