//! Weighted means and centred cross-products of some rows. Those of a training set are merged
//! from its cells, so tall Gaussian data is read once however many sets there are.

use std::borrow::Cow;

use faer::{Mat, MatRef};

use super::products::{Products, Reader, read_together};
use super::scaling::Sums;
use crate::data::{Columns, Kind, Rows};
use crate::family::Sample;
use crate::kernels::{Strided, axpy, dot, padded, sum};
use crate::linalg::{add_squares, centre};
use crate::settings::Settings;
use crate::{Control, Result};

/// The moments of one response.
#[derive(Clone)]
pub struct Response {
    pub mean: f64,
    /// Σ w (y - mean)².
    pub square: f64,
    /// Σ w (y - mean) (x - its mean), for each column.
    pub products: Vec<f64>,
}

/// Columns are measured from their `origin`, where missing values are put for now. Each column
/// with missing values has an extra one that marks them, from which any fill can be applied later.
#[derive(Clone)]
pub struct Moments {
    pub weight: f64,
    pub count: usize,
    pub origin: Vec<f64>,
    /// The columns that the extra ones mark.
    gaps: Vec<usize>,
    /// The columns with no observed value.
    unobserved: Vec<usize>,
    pub means: Vec<f64>,
    /// The lower triangle of Σ w (x - mean)(x - mean)ᵀ.
    pub scatter: Mat<f64>,
    /// Those of each target in turn.
    pub responses: Vec<Response>,
}

impl Moments {
    /// The moments of each of `parts`: some rows, and one or more targets on them, all with the
    /// same weights. The parts are read together, to the same bits as one by one.
    pub fn of_each<'a, S: Iterator<Item = Sample>>(
        parts: impl Iterator<Item = (&'a Rows<'a>, S)>,
        settings: &Settings,
        control: &Control,
    ) -> Result<Vec<Self>> {
        let (mut all, readers): (Vec<_>, Vec<_>) =
            parts.map(|(rows, samples)| Self::begin(rows, samples, settings)).unzip();
        let totals = read_together(&readers, control)?;
        for ((moments, reader), total) in all.iter_mut().zip(&readers).zip(totals) {
            moments.finish(total, &reader.vectors);
        }
        Ok(all)
    }

    /// All but the products with X, and a reader for those.
    fn begin<'a>(
        rows: &'a Rows<'a>,
        samples: impl Iterator<Item = Sample>,
        settings: &Settings,
    ) -> (Self, Reader<'a>) {
        let (n, p, mut samples) = (rows.len(), rows.width(), samples.peekable());
        let weights = samples.peek().map(|sample| sample.weight.clone()).unwrap_or_default();
        let weight = sum(&weights);
        let mut origin = Sums::origins(rows, &weights);
        let unobserved: Vec<usize> = (0..p).filter(|&j| origin[j].is_nan()).collect();
        unobserved.iter().for_each(|&j| origin[j] = 0.0);
        let has_gap = |&j: &usize| {
            let mut found = false;
            if settings.may_be_missing(j) && !matches!(rows.kind(j as u32), Kind::Level(_)) {
                rows.entries(j as u32, |_, value| found |= value.is_nan());
            }
            found
        };
        let gaps: Vec<usize> = (0..p).filter(has_gap).collect();

        // Each vector is multiplied by √w, as the rows of X will be.
        let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
        let (mut vectors, mut responses) = (vec![roots.clone()], Vec::new());
        for Sample { mut y, offset, .. } in samples {
            axpy(-1.0, &offset, &mut y);
            for k in 0..settings.family.responses() {
                let y = &mut y[k * n..][..n];
                let mean = centre(y, &weights, weight);
                let y: Vec<f64> = y.iter().zip(&roots).map(|(y, root)| y * root).collect();
                responses.push(Response { mean, square: dot(&y, &y), products: Vec::new() });
                vectors.push(y);
            }
        }

        let plain = gaps.is_empty() && weights.iter().all(|&weight| weight == 1.0);
        let columns = Columns { center: origin.clone(), ..Columns::raw((0..p as u32).collect()) };
        let reader = Reader { rows, columns, gaps: gaps.clone(), vectors, plain };
        let (means, scatter) = (Vec::new(), Mat::new());
        (Self { weight, count: n, origin, gaps, unobserved, means, scatter, responses }, reader)
    }

    /// Centres the products.
    fn finish(&mut self, total: Products, vectors: &[Vec<f64>]) {
        let width = self.origin.len() + self.gaps.len();
        let products = Strided { data: &total.products, len: padded(width) };
        let mean = |sum: &f64| if self.count > 0 { sum / self.weight } else { 0.0 };
        (self.means, self.scatter) =
            (products.get(0)[..width].iter().map(mean).collect(), total.scatter);
        let means = MatRef::from_row_major_slice(&self.means, 1, width);
        add_squares(&mut self.scatter, means, -self.weight);
        for (target, response) in self.responses.iter_mut().enumerate() {
            response.products = products.get(target + 1)[..width].to_vec();
            axpy(-dot(&vectors[target + 1], &vectors[0]), &self.means, &mut response.products);
        }
    }

    /// The `count` responses of a target.
    pub fn of_target(&self, target: usize, count: usize) -> &[Response] {
        &self.responses[target * count..][..count]
    }

    /// The weighted mean of each column's observed values over all `parts`, or 0 if it has none.
    pub fn observed_means(parts: &[&Self]) -> Vec<f64> {
        let p = parts[0].origin.len();
        let (mut origin, mut sums, mut weights) = (vec![f64::NAN; p], vec![0.0; p], vec![0.0; p]);
        for part in parts {
            let mut observed = vec![part.weight; p];
            part.gaps
                .iter()
                .zip(&part.means[p..])
                .for_each(|(&j, share)| observed[j] *= 1.0 - share);
            part.unobserved.iter().for_each(|&j| observed[j] = 0.0);
            for j in (0..p).filter(|&j| observed[j] > 0.0) {
                origin[j] = if origin[j].is_nan() { part.origin[j] } else { origin[j] };
                sums[j] += observed[j] * (part.origin[j] - origin[j]) + part.weight * part.means[j];
                weights[j] += observed[j];
            }
        }
        (0..p)
            .map(|j| if weights[j] > 0.0 { origin[j] + sums[j] / weights[j] } else { 0.0 })
            .collect()
    }

    /// The moments with each column's missing values set to its `fill`.
    pub fn filled(&self, fill: &[f64]) -> Cow<'_, Self> {
        if self.gaps.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut scatter = Mat::zeros(fill.len(), fill.len());
        let rest = self.fill_into(fill, &mut scatter).into_owned();
        Cow::Owned(Self { scatter, ..rest })
    }

    /// Adds the [`filled`](Self::filled) scatter to `total`, and returns the other moments.
    fn fill_into(&self, fill: &[f64], total: &mut Mat<f64>) -> Cow<'_, Self> {
        // Filling adds (fill - origin) times the marker to a column.
        let (p, mut origin) = (self.origin.len(), self.origin.clone());
        self.unobserved.iter().for_each(|&j| origin[j] = fill[j]);
        let markers: Vec<_> = self
            .gaps
            .iter()
            .zip(p..)
            .map(|(&j, marker)| (j, fill[j] - origin[j], marker))
            .collect();
        let mut column = Vec::new();
        for j in 0..p {
            let (mut products, out) = (self.scatter.col_as_slice(j), total.col_as_slice_mut(j));
            let later = &markers[self.gaps.partition_point(|&i| i < j)..];
            if let Some(&(_, shift, marker)) = later.first().filter(|first| first.0 == j) {
                products.clone_into(&mut column);
                (j..marker).for_each(|i| column[i] += shift * self.scatter[(marker, i)]);
                axpy(shift, &self.scatter.col_as_slice(marker)[marker..], &mut column[marker..]);
                products = &column;
            }
            axpy(1.0, &products[j..p], &mut out[j..]);
            later.iter().for_each(|&(i, shift, marker)| out[i] += shift * products[marker]);
        }
        if markers.is_empty() {
            return Cow::Borrowed(self);
        }
        let fold = |values: &[f64]| {
            let mut filled = values[..p].to_vec();
            markers.iter().for_each(|&(j, shift, marker)| filled[j] += shift * values[marker]);
            filled
        };
        let response = |old: &Response| Response { products: fold(&old.products), ..*old };
        Cow::Owned(Self {
            means: fold(&self.means),
            scatter: Mat::new(),
            responses: self.responses.iter().map(response).collect(),
            origin,
            gaps: Vec::new(),
            unobserved: Vec::new(),
            ..*self
        })
    }

    /// The moments of the union of `parts`, which have rows, with their gaps set to `fill`: the
    /// scatter within each, plus that between their means.
    pub fn merge(parts: &[&Self], fill: &[f64]) -> Self {
        let mut scatter = Mat::zeros(fill.len(), fill.len());
        let parts: Vec<_> = parts.iter().map(|part| part.fill_into(fill, &mut scatter)).collect();
        let Self { origin, means, responses, .. } = parts[0].as_ref();
        let (origin, means, responses) = (origin.clone(), means.clone(), responses.clone());
        let (gaps, unobserved) = (Vec::new(), Vec::new());
        let mut all = Self { origin, gaps, unobserved, means, scatter, responses, ..*parts[0] };
        let (p, weights): (_, Vec<f64>) =
            (all.origin.len(), parts.iter().map(|part| part.weight).collect());
        (all.weight, all.count) = (weights.iter().sum(), parts.iter().map(|part| part.count).sum());
        let mut between = Mat::from_fn(parts.len(), p, |k, j| {
            (parts[k].origin[j] - all.origin[j]) + parts[k].means[j]
        });
        for j in 0..p {
            let deviations = between.col_as_slice_mut(j);
            all.means[j] =
                deviations.iter().zip(&weights).map(|(d, w)| d * w).sum::<f64>() / all.weight;
            deviations
                .iter_mut()
                .zip(&weights)
                .for_each(|(d, w)| *d = (*d - all.means[j]) * w.sqrt());
        }
        add_squares(&mut all.scatter, between.as_ref(), 1.0);
        for (target, response) in all.responses.iter_mut().enumerate() {
            let mut means: Vec<f64> =
                parts.iter().map(|part| part.responses[target].mean).collect();
            response.mean = centre(&mut means, &weights, all.weight);
            means.iter_mut().zip(&weights).for_each(|(mean, weight)| *mean *= weight.sqrt());
            for later in parts[1..].iter().map(|part| &part.responses[target]) {
                response.square += later.square;
                axpy(1.0, &later.products, &mut response.products);
            }
            response.square += dot(&means, &means);
            for (j, product) in response.products.iter_mut().enumerate() {
                *product +=
                    between.col_as_slice(j).iter().zip(&means).map(|(x, y)| x * y).sum::<f64>();
            }
        }
        all
    }
}
