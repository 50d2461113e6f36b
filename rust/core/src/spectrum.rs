//! Wide ridge, rotated onto the training rows' principal components.
//!
//! The L2 penalty does not change under a rotation, and the solution lies in the span of the
//! rows. So p penalised columns can give way to n components, for any family, and the ordinary
//! path runs on those. The unpenalised columns come along unchanged, or are
//! made orthonormal and projected out of the others, so that least squares has a closed form.

mod kernel;

use std::ops::Range;

use faer::{Col, ColRef, Mat, MatRef};
pub use kernel::Projection;
use kernel::{Eigen, kernel};

use crate::data::{Columns, Rows};
use crate::error::zeroed;
use crate::kernels::{axpy, dot};
use crate::linalg::{RightSide, Table};
use crate::parallel::{map_spans, spans, spans_of};
use crate::penalty::{ColumnPenalty, Penalty};
use crate::{Coefficients, Control, Matrix, Order, Result, Values};

/// The columns that are read at once.
const PANEL: usize = 256;
/// A model is refined if the terms of its predictions are this many times their sum. Their rounding
/// is then near the floor of the accuracy.
const CANCELLING: f64 = 1e5;
/// A refinement leaves out the eigenvalues below this share of the largest. It would cancel there too.
const REFINED: f64 = 1e-8;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Spectrum {
    /// The penalised columns, scaled so that each has the penalty b².
    penalised: Columns,
    unpenalised: Columns,
    /// For each component, the weights on the training rows that make it.
    dual: Vec<Vec<f64>>,
    /// For each unpenalised column, the weights on the training rows that find its share of a vector.
    /// They are 0 unless those columns are projected out.
    projected: Vec<Vec<f64>>,
    /// For each unpenalised column of X, its coefficient in each of the rotated columns.
    unmixing: Vec<Vec<f64>>,
    /// For each row of X that is in use, the components and then the unpenalised columns.
    values: Vec<f64>,
    pub penalty: Penalty,
    /// Whether it has every component, and so serves any response and family.
    pub is_whole: bool,
    /// Ascending.
    pub eigenvalues: Vec<f64>,
    /// The error in the eigenvalues.
    pub rounding: f64,
    /// √(least / (greatest × p)), of the p penalty factors: the least that the largest coefficient
    /// can be, as a share of the length of them all.
    pub evenness: f64,
}

/// Multiplies `vectors`, which have a value for each of `rows`, with `columns`. `put` is given a
/// vector's position, a column's, and the products from that column on.
pub fn column_products(
    vectors: &Table,
    rows: &Rows,
    columns: &Columns,
    mut put: impl FnMut(usize, usize, &[f64]),
) {
    for stretch in spans(columns.len(), 64 * PANEL) {
        let parts = map_spans(stretch.len(), 4 * PANEL, rows.len() * stretch.len(), |part| {
            let mut tile = Table::zeros(rows.len(), PANEL);
            let of_panel = |panel: Range<usize>| {
                let (values, stride) = tile.strided_mut();
                rows.read_tile(0..rows.len(), columns, panel.clone(), values, stride);
                (panel.start, vectors.times_rows(panel.len(), |i| tile.row(i)))
            };
            let part = stretch.start + part.start..stretch.start + part.end;
            spans_of(part, PANEL).map(of_panel).collect::<Vec<_>>()
        });
        for (first, products) in parts.iter().flatten() {
            (0..vectors.count()).for_each(|m| put(m, *first, products.row(m)));
        }
    }
}

/// The error in the ascending `eigenvalues`, which are only good to ε times the largest and what
/// a projection has `removed`.
pub fn rounding(eigenvalues: &[f64], removed: f64) -> f64 {
    16.0 * f64::EPSILON * (eigenvalues[eigenvalues.len() - 1] + removed)
}

impl Spectrum {
    /// Whether the rotation is possible, and cheaper than a path on `stored` values of X.
    pub fn pays(n: usize, penalty: &Penalty, stored: usize) -> bool {
        let p = penalty.columns.iter().filter(|column| column.factor > 0.0).count();
        let unbounded = penalty.columns.iter().all(ColumnPenalty::is_unbounded);
        unbounded && p > n && (n * n) as f64 * (p + 30 * n) as f64 <= 4e4 * stored as f64
    }

    /// Learns the components from `train`, and gives the rows of each of `tests` their values.
    /// The `projection` is that of the unpenalised columns. With the `side` of one response, it may
    /// have only the components that least squares needs for that one.
    pub fn new(
        (train, roots, side): (&Rows, &[f64], Option<RightSide>),
        tests: &[&Rows],
        (columns, penalty, projection): (&Columns, &Penalty, &Projection),
        control: &Control,
    ) -> Result<Self> {
        let (kept, rotated): (Vec<_>, Vec<_>) =
            (0..columns.len()).partition(|&j| penalty.columns[j].factor == 0.0);
        let (mut penalised, unpenalised) = (columns.subset(&rotated), columns.subset(&kept));
        let (mut least, mut most) = (f64::INFINITY, 0f64);
        for (factor, column) in
            penalised.factor.iter_mut().zip(rotated.iter().map(|&j| penalty.columns[j]))
        {
            *factor *= column.unit / column.factor.sqrt();
            (least, most) = (least.min(column.factor), most.max(column.factor));
        }
        let (n, p, q) = (train.len(), penalised.len(), kept.len());
        let sets = [&[train], tests].concat();
        let kernel = kernel(&sets, &penalised, control)?;

        let entry = |i: usize, j: usize| kernel.row(i.max(j))[i.min(j)] * (roots[i] * roots[j]);
        let weighted = Mat::from_fn(n, n, entry);
        let Eigen { values: eigenvalues, vectors, overlap, removed } =
            projection.eigen(weighted, side)?;
        let (count, mut dual) = (eigenvalues.len(), vectors.clone());
        for (k, eigenvalue) in eigenvalues.iter().enumerate() {
            let (column, share) = (dual.col_as_slice_mut(k), eigenvalue.recip());
            column.iter_mut().zip(roots).for_each(|(value, root)| *value *= root * share);
        }
        let shares = Mat::from_fn(count + q, q, |k, j| match k.checked_sub(count) {
            Some(k) => f64::from(u8::from(k == j)),
            None => -overlap[(j, k)] / eigenvalues[k],
        });
        let unmixing = shares * projection.whitening.transpose();

        let width = count + q;
        let listed = || sets.iter().flat_map(|rows| rows.list()).map(|&row| row as usize);
        let mut values = vec![0.0; listed().max().map_or(0, |last| last + 1) * width];
        let mut first = kernel.count();
        for (at, rows) in sets.iter().enumerate().rev() {
            first -= rows.len();
            let (m, mut others) = (rows.len(), vec![0.0; rows.len() * q]);
            rows.read_tile(0..m, &unpenalised, 0..q, &mut others, q);
            let mut rotated = MatRef::from_row_major_slice(&others, m, q) * unmixing.transpose();
            let mut components = rotated.subcols_mut(0, count);
            if at == 0 {
                let inverse: Col<f64> = roots.iter().map(|root| root.recip()).collect();
                components.copy_from(inverse.as_diagonal() * &vectors);
            } else {
                components += kernel.view().subrows(first, m) * &dual;
            }
            for (i, &row) in rows.list().iter().enumerate() {
                let out = values[row as usize * width..][..width].iter_mut();
                out.zip(rotated.row(i).iter()).for_each(|(out, &value)| *out = value);
            }
        }

        let component =
            |value: &f64| ColumnPenalty { factor: 1.0, unit: value.sqrt(), ..ColumnPenalty::FREE };
        let reduced =
            eigenvalues.iter().map(component).chain(kept.iter().map(|&j| penalty.columns[j]));
        let penalty = Penalty::new(reduced.collect(), 1.0);
        let by_column = |m: &Mat<f64>| (0..m.ncols()).map(|j| m.col_as_slice(j).to_vec()).collect();
        Ok(Self {
            penalised,
            unpenalised,
            dual: by_column(&dual),
            projected: by_column(&Mat::from_fn(n, q, |i, k| projection.basis[(i, k)] * roots[i])),
            unmixing: by_column(&unmixing),
            is_whole: count == n,
            values,
            penalty,
            rounding: rounding(&eigenvalues, removed),
            eigenvalues,
            evenness: (least / most / p as f64).sqrt(),
        })
    }

    /// The largest eigenvalue.
    pub fn largest(&self) -> f64 {
        self.eigenvalues[self.eigenvalues.len() - 1]
    }

    pub fn bytes(&self) -> usize {
        let dual = self.dual.len() * self.dual[0].len();
        size_of::<f64>() * (self.values.len() + dual + 4 * self.penalised.len())
    }

    /// The rotated values of a row of X.
    pub fn row(&self, row: u32) -> &[f64] {
        let width = self.penalty.columns.len();
        &self.values[row as usize * width..][..width]
    }

    /// The rotated data, with rows numbered as in X.
    pub fn matrix(&self) -> Result<Matrix<'_>> {
        let width = self.penalty.columns.len();
        Matrix::dense(Values::F64(&self.values), self.values.len() / width, width, Order::RowMajor)
    }

    /// Turns models on all the rotated columns into models on `columns` of X.
    pub fn expand(
        &self,
        rotated: &Coefficients,
        train: &Rows,
        columns: &Columns,
    ) -> Result<Coefficients> {
        let compact = !rotated.basis.is_empty();
        let vectors = if compact { &rotated.basis } else { &rotated.values };
        let mut values = self.on_columns(vectors, train, columns)?;
        self.refine(vectors, &mut values, train, columns)?;
        let (center, fill, intercepts) =
            (columns.center.clone(), columns.fill.clone(), rotated.intercepts.clone());
        let (values, basis) =
            if compact { (rotated.values.clone(), values) } else { (values, Vec::new()) };
        Ok(Coefficients { columns: columns.index.clone(), center, fill, intercepts, values, basis })
    }

    /// The coefficients on `columns` of each of `vectors`, which are on the rotated columns.
    fn on_columns(&self, vectors: &[f64], train: &Rows, columns: &Columns) -> Result<Vec<f64>> {
        let width = self.penalty.columns.len();
        let (n, count, p) = (train.len(), vectors.len() / width, self.penalised.len());
        let small = MatRef::from_column_major_slice(vectors, width, count);
        let row_weights = Table::from_fn(count, self.dual.len(), |m, k| small[(k, m)])
            .times_rows(n, |k| &self.dual[k]);
        let place = |column: &u32| columns.index.partition_point(|other| other < column);
        let places: Vec<usize> = if self.unpenalised.len() == 0 {
            (0..p).collect()
        } else {
            self.penalised.index.iter().map(place).collect()
        };
        let mut values = zeroed(count * columns.len())?;
        column_products(&row_weights, train, &self.penalised, |m, first, products| {
            for (j, product) in (first..).zip(products) {
                values[m * columns.len() + places[j]] = product * self.penalised.factor[j];
            }
        });
        for (k, j) in self.unpenalised.index.iter().map(place).enumerate() {
            (0..count).for_each(|m| {
                let value = dot(&self.unmixing[k], &vectors[m * width..][..width]);
                values[m * columns.len() + j] = value * self.unpenalised.factor[k];
            });
        }
        Ok(values)
    }

    /// Corrects those `values` that rounding has parted from their `vectors`.
    ///
    /// Coefficients are Zᵀ α, and where X lacks full rank α holds residuals over λ, which cancel.
    /// What they leave is small, but the gradient magnifies it by the eigenvalues over λ again.
    fn refine(
        &self,
        vectors: &[f64],
        values: &mut [f64],
        train: &Rows,
        columns: &Columns,
    ) -> Result<()> {
        let (width, largest) = (self.penalty.columns.len(), self.largest());
        let cancels = |(vector, _): &(&[f64], &mut [f64])| {
            let terms = vector.iter().zip(&self.eigenvalues).map(|(b, d)| b * (largest / d));
            terms.collect::<Col<_>>().norm_l2() > CANCELLING * ColRef::from_slice(vector).norm_l2()
        };
        let pairs = vectors.chunks_exact(width).zip(values.chunks_exact_mut(columns.len()));
        let (vectors, rough): (Vec<_>, Vec<_>) = pairs.filter(cancels).unzip();
        if rough.is_empty() {
            return Ok(());
        }
        let (mut errors, mut steps) = (Vec::new(), Vec::new());
        Coefficients::on(columns.clone(), vec![0.0; rough.len()], rough.concat()).predict_rows(
            train,
            0..rough.len(),
            true,
            &mut errors,
        );
        for (vector, error) in vectors.iter().zip(errors.chunks_exact_mut(train.len())) {
            error.iter_mut().zip(train.list()).for_each(|(e, &i)| *e -= dot(self.row(i), vector));
            let share = |(dual, &d): (&Vec<f64>, &f64)| {
                if d > REFINED * largest { d * dot(dual, error) } else { 0.0 }
            };
            steps.extend(self.dual.iter().zip(&self.eigenvalues).map(share));
            steps.extend(self.projected.iter().map(|weights| dot(weights, error)));
        }
        let steps = self.on_columns(&steps, train, columns)?;
        for (values, step) in rough.into_iter().zip(steps.chunks_exact(columns.len())) {
            axpy(-1.0, step, values);
        }
        Ok(())
    }
}
