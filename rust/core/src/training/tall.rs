//! A tall training set for least squares, which is known by its cross-products.

use faer::Mat;

use super::{EMPTY, TrainingSet};
use crate::data::Columns;
use crate::error::require;
use crate::family::Start;
use crate::kernels::padded;
use crate::linalg::is_constant;
use crate::objective::{Gram, LeastSquares};
use crate::summary::Moments;
use crate::{Control, Result};

pub struct Tall {
    /// Without their scatter, which `gram` replaces.
    moments: Moments,
    /// The means of the usable columns once standardized: 0 if they are centred.
    means: Vec<f64>,
    /// The Gram matrix of those columns.
    pub gram: Gram,
}

impl Tall {
    pub fn new(columns: &Columns, raw_means: &[f64], mut moments: Moments) -> Self {
        let (Columns { index, factor, .. }, p) = (columns, columns.len());
        let means: Vec<f64> =
            (0..p).map(|j| columns.read(j, raw_means[index[j] as usize])).collect();
        let (scatter, mut gram) =
            (std::mem::replace(&mut moments.scatter, Mat::new()), Gram::zeros(p));
        for j in 0..p {
            let (column, scale) =
                (scatter.col_as_slice(index[j] as usize), factor[j] / moments.weight);
            for (i, out) in gram.data[j * padded(p)..][..p].iter_mut().enumerate().skip(j) {
                *out = column[index[i] as usize] * scale * factor[i] + means[i] * means[j];
            }
        }
        gram.mirror();
        Self { moments, means, gram }
    }
}

impl TrainingSet<'_> {
    /// Its moments, and what filled each column: its median if given, or else its mean.
    pub(super) fn moments(
        &self,
        medians: Option<Vec<f64>>,
        control: &Control,
    ) -> Result<(Moments, Vec<f64>)> {
        let whole;
        let mut parts: Vec<&Moments> = if self.problem.merges(self.cells) {
            self.summaries().filter_map(|summary| summary.moments.get()).collect()
        } else {
            whole = self.problem.moments_of(std::iter::once(self.cells), control)?;
            whole.iter().collect()
        };
        parts.retain(|part| part.count > 0);
        require(!parts.is_empty(), EMPTY)?;
        let fill = medians.unwrap_or_else(|| Moments::observed_means(&parts));
        Ok((Moments::merge(&parts, &fill), fill))
    }

    /// The Gram matrix of the usable columns, if the set is fitted from it.
    pub fn tall_gram(&self) -> Option<&Gram> {
        self.tall.as_ref().map(|tall| &tall.gram)
    }

    /// Least squares for a target, on `gram`: that of the usable columns at `positions`.
    pub fn least_squares<'g>(
        &self,
        target: usize,
        gram: &'g Gram,
        positions: &[usize],
    ) -> (LeastSquares<'g>, Start) {
        debug_assert_eq!(gram.size, positions.len());
        let Tall { moments, means, .. } =
            self.tall.as_ref().expect("only a tall set has a Gram matrix");
        let mut start = Start { settled: true, ..Start::default() };
        let (mut products, mut squares) = (Vec::new(), 0.0);
        let responses = moments.of_target(target, self.settings().family.responses());
        for (output, response) in responses.iter().enumerate() {
            let (intercept, level) =
                if self.settings().intercept { (response.mean, 0.0) } else { (0.0, response.mean) };
            let product = |&j: &usize| {
                response.products[self.columns.index[j] as usize] * self.columns.factor[j]
                    / moments.weight
                    + means[j] * level
            };
            products.extend(positions.iter().map(product));
            let square = response.square / moments.weight + level * level;
            squares += square;
            start.intercepts.push(intercept);
            start.outputs.push(output);
            start.settled &= is_constant(intercept, square.sqrt());
        }
        (LeastSquares::new(gram, &products, squares), start)
    }
}
