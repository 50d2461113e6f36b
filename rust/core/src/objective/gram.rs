//! Least squares from cross-products alone, at no cost in the number of rows.

use std::mem::{replace, take};

use super::{Coordinate, Costs, Hessian, Objective};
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

/// ½ (yᵀWy - 2 bᵀZᵀWy + bᵀZᵀWZ b), summed over responses that share the columns Z.
pub struct LeastSquares<'a> {
    gram: &'a Gram,
    /// Zᵀ W y, padded, for each response in turn.
    products: Vec<f64>,
    square: f64,
    /// The distance in `products` from one output to the next.
    pub width: usize,
    /// Each coordinate's place in `products`.
    chosen: Vec<usize>,
    terms: Vec<(u32, f64)>,
    neg_gradient: Buffer,
    loss: f64,
    /// Σ b² at the point last evaluated.
    size: f64,
}

impl<'a> LeastSquares<'a> {
    /// `products` is Zᵀ W y for each response in turn, and `square` is the sum of their yᵀ W y.
    pub fn new(gram: &'a Gram, products: &[f64], square: f64) -> Self {
        let (width, one) = (padded(gram.size), products.chunks(gram.size.max(1)));
        let padding = std::iter::repeat_n(0.0, width - gram.size);
        let products: Vec<_> = one.flat_map(|y| y.iter().copied().chain(padding.clone())).collect();
        let (neg_gradient, loss, size) = (zeros(products.len()), 0.0, 0.0);
        let (chosen, terms) = Default::default();
        Self { gram, products, square, width, chosen, terms, neg_gradient, loss, size }
    }

    /// Takes the Hessian times `vector` off `out`, which is laid out as `products` is.
    fn subtract_product(&self, vector: &[f64], terms: &mut Vec<(u32, f64)>, out: &mut [f64]) {
        let (size, stride, mut first) = (self.gram.size, padded(self.gram.size), 0);
        for (response, out) in out.chunks_exact_mut(stride.max(1)).enumerate() {
            let end = self.chosen.partition_point(|&j| j < (response + 1) * stride);
            let own =
                self.chosen[first..end].iter().zip(&vector[first..]).filter(|at| *at.1 != 0.0);
            terms.clear();
            terms.extend(own.map(|(&j, b)| ((j - response * stride) as u32, -b)));
            if size > CACHED && 2 * terms.len() > size {
                let mut whole = zeros(stride);
                terms.iter().for_each(|&(j, value)| whole[j as usize] = value);
                add_symmetric(self.gram.columns(), &whole, out);
            } else {
                combine(self.gram.columns(), terms, out);
            }
            first = end;
        }
    }

    fn responses(&self) -> usize {
        self.products.len().checked_div(padded(self.gram.size)).unwrap_or(1)
    }

    /// The column of `gram` that the coordinate at `position` has.
    fn column(&self, position: usize) -> usize {
        self.chosen[position] % padded(self.gram.size)
    }
}

impl Objective for LeastSquares<'_> {
    fn hessian(&self) -> Hessian {
        Hessian::Constant
    }

    fn has_one_hessian(&self) -> bool {
        self.responses() > 1
    }

    fn select(&mut self, coordinates: &[Coordinate]) -> Costs {
        let place = |at: &Coordinate| at.output as usize * self.width + at.column as usize;
        self.chosen = coordinates.iter().map(place).collect();
        Costs {
            evaluation: self.gram.size * self.chosen.len(),
            hessian_entry: 8,
            ..Costs::default()
        }
    }

    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64 {
        let (mut terms, mut all) =
            (take(&mut self.terms), replace(&mut self.neg_gradient, zeros(0)));
        all.copy_from_slice(&self.products);
        self.subtract_product(b, &mut terms, &mut all);
        let mut explained = 0.0;
        if self.chosen.len() == self.gram.size && self.responses() == 1 {
            neg_gradient.copy_from_slice(&all[..b.len()]);
            explained = dot(b, &self.products);
        } else {
            for ((neg_gradient, &j), b) in neg_gradient.iter_mut().zip(&self.chosen).zip(b) {
                *neg_gradient = all[j];
                explained += b * self.products[j];
            }
        }
        (self.terms, self.neg_gradient, self.size) = (terms, all, dot(b, b));
        self.loss = 0.5 * (self.square - explained - dot(b, neg_gradient));
        self.loss
    }

    fn magnitude(&self) -> f64 {
        self.square + self.size
    }

    fn freeze_hessian(&mut self) {}

    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize) {
        for (out, &j) in out.chunks_mut(stride).zip(columns) {
            let (column, first) =
                (self.gram.columns().get(self.column(j)), self.chosen[j] - self.column(j));
            // Other responses fall outside the column.
            let entry = |i: usize| column.get(self.chosen[i].wrapping_sub(first)).unwrap_or(&0.0);
            out.iter_mut().zip(rows).for_each(|(out, &i)| *out = *entry(i));
        }
    }

    fn hessian_product(&self, vector: &[f64], out: &mut [f64]) {
        let mut negative = zeros(self.products.len());
        self.subtract_product(vector, &mut Vec::new(), &mut negative);
        out.iter_mut().zip(&self.chosen).for_each(|(out, &j)| *out = -negative[j]);
    }

    fn diagonal(&self, out: &mut [f64]) {
        (0..out.len()).for_each(|j| out[j] = self.gram.entry(self.column(j), self.column(j)));
    }

    fn residual_size(&self) -> f64 {
        (2.0 * self.loss / self.responses() as f64).max(0.0).sqrt()
    }

    fn full_neg_gradient(&self) -> Vec<f64> {
        let each = self.neg_gradient.chunks(padded(self.gram.size).max(1));
        each.flat_map(|one| &one[..self.gram.size]).copied().collect()
    }
}
