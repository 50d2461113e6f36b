//! Least squares for several responses, from the cross-products of the columns that they share.

use super::Gram;
use super::{Coordinate, Costs, Hessian, Objective, Scanner};
use crate::Control;
use crate::kernels::{axpy, combine, dot, padded, zeros};

/// The loss as a quadratic about a point where it was evaluated on the rows, so that a close fit
/// loses no digits. Its working set is every column in every output.
pub struct Responses {
    gram: Gram,
    /// That point, with its negative gradient and its loss.
    centre: (Vec<f64>, Vec<f64>, f64),
    /// Those of the point last evaluated.
    neg_gradient: Vec<f64>,
    loss: f64,
}

impl Responses {
    /// From `rows`, whose working set is that of `b`: `width` columns in each output.
    pub fn new(rows: &mut dyn Objective, b: Vec<f64>, width: usize, control: &Control) -> Self {
        let mut neg_gradient = vec![0.0; b.len()];
        let loss = rows.evaluate(&b, &mut neg_gradient);
        rows.freeze_hessian();
        let gram = Gram::of(rows, width, control);
        Self { gram, centre: (b, neg_gradient.clone(), loss), neg_gradient, loss }
    }
}

impl Objective for Responses {
    fn hessian(&self) -> Hessian {
        Hessian::Constant
    }

    fn has_one_hessian(&self) -> bool {
        true
    }

    fn select(&mut self, coordinates: &[Coordinate]) -> Costs {
        assert_eq!(
            coordinates.len(),
            self.neg_gradient.len(),
            "without a scanner none is left out"
        );
        Costs { evaluation: self.gram.size * coordinates.len(), hessian_entry: 8, rows: 0 }
    }

    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64 {
        let ((centre, there, loss), mut back) = (&self.centre, b.to_vec());
        back.iter_mut().zip(centre).for_each(|(b, centre)| *b = centre - *b);
        self.hessian_product(&back, neg_gradient);
        axpy(1.0, there, neg_gradient);
        self.loss = loss + dot(&back, there).midpoint(dot(&back, neg_gradient));
        self.neg_gradient.copy_from_slice(neg_gradient);
        self.loss
    }

    fn freeze_hessian(&mut self) {}

    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize) {
        let p = self.gram.size;
        for (out, &j) in out.chunks_mut(stride).zip(columns) {
            let column = &self.gram.columns().get(j % p)[..p];
            let entry = |i: usize| column.get(i.wrapping_sub(j / p * p)).copied().unwrap_or(0.0);
            out.iter_mut().zip(rows).for_each(|(out, &i)| *out = entry(i));
        }
    }

    fn hessian_product(&self, vector: &[f64], out: &mut [f64]) {
        let (p, mut terms) = (self.gram.size, Vec::new());
        let mut product = zeros(padded(p));
        for (out, vector) in out.chunks_exact_mut(p).zip(vector.chunks_exact(p)) {
            terms.clear();
            terms.extend((0..).zip(vector.iter().copied()).filter(|term| term.1 != 0.0));
            product.fill(0.0);
            combine(self.gram.columns(), &terms, &mut product);
            out.copy_from_slice(&product[..p]);
        }
    }

    fn diagonal(&self, out: &mut [f64]) {
        let columns = (0..self.gram.size).cycle();
        out.iter_mut().zip(columns).for_each(|(out, j)| *out = self.gram.entry(j, j));
    }

    fn residual_size(&self) -> f64 {
        (2.0 * self.loss.max(0.0) * self.gram.size as f64 / self.neg_gradient.len() as f64).sqrt()
    }

    fn full_neg_gradient(&self) -> Vec<f64> {
        self.neg_gradient.clone()
    }

    fn scanner(&mut self) -> Option<&mut dyn Scanner> {
        None
    }
}
