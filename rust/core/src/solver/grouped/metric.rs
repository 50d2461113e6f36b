//! A basis for each block in which the penalty is a plain norm, and the loss's Hessian diagonal.
//!
//! A step to the minimum over such a block is exact however collinear its columns are. Blocks that
//! are too wide to rotate, or have bounds, keep their axes and only the Hessian's diagonal.

use faer::{Mat, Side};

use super::lanes::{Lanes, ZERO, combine, update};
use super::model::Model;
use crate::kernels::{LANES, larger, padded};
use crate::penalty::Block;

/// With more columns, an eigendecomposition costs more than the sweeps that it saves. Past
/// `ALWAYS_ROTATED` it also does unless there are `ROWS_PER_ROTATED` rows for each. Set on groups of
/// 30 to 80 correlated columns, with 40 to 1,300 rows.
const WIDEST_ROTATED: usize = 96;
const ALWAYS_ROTATED: usize = 16;
const ROWS_PER_ROTATED: usize = 6;

/// The metric of a block that has one unit, and the same curvature in every direction.
#[derive(Clone, Copy)]
pub struct Round {
    pub unit: f64,
    pub curvature: f64,
}

pub struct Metric {
    width: usize,
    /// The block's coefficients are b = B u. If it is rotated these hold B and Bᵀ by rows, and
    /// each output starts on a new set of lanes. Otherwise they hold B's diagonal, and nothing.
    basis: Vec<Lanes>,
    transposed: Vec<Lanes>,
    /// The curvature in each element of u, as a multiple of the model's weight.
    pub curvature: Vec<Lanes>,
    pub round: Option<Round>,
    /// The model's `epoch` when it was taken.
    epoch: usize,
}

impl Metric {
    /// For the block that is the model's `member`, whose columns have these `units`. `rows` is 0
    /// for cross-products.
    fn new(
        model: &mut dyn Model,
        member: usize,
        block: &Block,
        rows: usize,
        units: &[f64],
    ) -> Self {
        let (m, epoch) = (block.width, model.epoch());
        let mut diagonal = model.diagonal(member);
        for of_output in diagonal.chunks_exact_mut(m) {
            of_output.iter_mut().zip(units).for_each(|(value, unit)| *value *= unit * unit);
        }
        let pays = m <= ALWAYS_ROTATED || rows == 0 || ROWS_PER_ROTATED * m <= rows;
        let eigen = ((2..=WIDEST_ROTATED).contains(&m) && pays && !block.is_bounded).then(|| {
            let gram = model.gram(member);
            // The model is in single precision, and cannot tell less curvature than this from none.
            let entry = |i: usize, j: usize| {
                gram[j * m + i] * units[i] * units[j] * if i == j { 1.0 + 1e-5 } else { 1.0 }
            };
            Mat::from_fn(m, m, entry).self_adjoint_eigen(Side::Lower).ok()
        });
        let Some(eigen) = eigen.flatten() else {
            let basis = in_lanes(1, diagonal.len(), 0.0, |_, j| units[j % m]);
            let curvature = in_lanes(1, diagonal.len(), 1.0, |_, j| larger(diagonal[j], 1e-200));
            let is_round =
                m == 1 && !block.is_bounded && diagonal.iter().all(|value| *value == diagonal[0]);
            let round = is_round.then_some(Round { unit: units[0], curvature: curvature[0][0] });
            return Self { width: m, basis, transposed: Vec::new(), curvature, round, epoch };
        };
        let (vectors, values) = (eigen.U(), eigen.S().column_vector());
        let least = 1e-5 * diagonal.iter().fold(f64::INFINITY, |least, value| least.min(*value));
        // The outputs share the basis, and differ by their traces.
        let shares: Vec<f64> =
            diagonal.chunks_exact(m).map(|part| part.iter().sum::<f64>() / values.sum()).collect();
        let curvature = |k: usize, j: usize| larger(larger(values[j] * shares[k], least), 1e-200);
        Self {
            width: m,
            basis: in_lanes(m, m, 0.0, |i, j| units[i] * vectors[(i, j)]),
            transposed: in_lanes(m, m, 0.0, |j, i| units[i] * vectors[(i, j)]),
            curvature: in_lanes(shares.len(), m, 1.0, curvature),
            round: None,
            epoch,
        }
    }

    #[inline(always)]
    pub fn is_rotated(&self) -> bool {
        !self.transposed.is_empty()
    }

    /// Bᵀ times `values`, which turns a gradient in b into one in u.
    #[inline(always)]
    pub fn gradient_in_u(&self, values: &[Lanes], out: &mut [Lanes]) {
        let (width, len) = (self.width, self.width.div_ceil(LANES));
        if !self.is_rotated() {
            let (values, basis) = (&values[..out.len()], &self.basis[..out.len()]);
            update(out, |i, k, _| values[i][k] * basis[i][k]);
        } else if out.len() == len {
            combine(&self.basis, &values.as_flattened()[..width], out);
        } else {
            for (out, values) in
                out.chunks_exact_mut(len).zip(values.as_flattened().chunks_exact(width))
            {
                combine(&self.basis, values, out);
            }
        }
    }

    /// B u. `out` has room for a set of lanes beyond the block.
    #[inline(always)]
    pub fn coefficients_in_b(&self, u: &[Lanes], out: &mut [Lanes]) {
        let (width, len) = (self.width, self.width.div_ceil(LANES));
        if !self.is_rotated() {
            self.gradient_in_u(u, &mut out[..u.len()]);
        } else if u.len() == len {
            combine(&self.transposed, &u.as_flattened()[..width], &mut out[..u.len()]);
        } else {
            for (output, u) in u.chunks_exact(len).enumerate() {
                let out = &mut out.as_flattened_mut()[output * width..].as_chunks_mut().0[..len];
                combine(&self.transposed, &u.as_flattened()[..width], out);
            }
        }
    }
}

/// A matrix by rows, each filled up with `padding`.
fn in_lanes(
    rows: usize,
    len: usize,
    padding: f64,
    entry: impl Fn(usize, usize) -> f64,
) -> Vec<Lanes> {
    let mut matrix = vec![ZERO; rows * len.div_ceil(LANES)];
    for (i, row) in matrix.as_flattened_mut().chunks_exact_mut(padded(len)).enumerate() {
        (0..len).for_each(|j| row[j] = entry(i, j));
        row[len..].fill(padding);
    }
    matrix
}

/// The metrics of the blocks that have been swept, by number.
#[derive(Default)]
pub struct Metrics {
    places: Vec<Option<u32>>,
    pub all: Vec<Metric>,
}

impl Metrics {
    /// Where in `all` a block's metric is, once it is up to date.
    pub fn place(
        &mut self,
        (model, member): (&mut dyn Model, usize),
        (block, rows): (&Block, usize),
        units: impl Iterator<Item = f64>,
    ) -> usize {
        self.places.resize(self.places.len().max(block.number + 1), None);
        let place = *self.places[block.number].get_or_insert(self.all.len() as u32) as usize;
        if self.all.get(place).is_none_or(|metric| metric.epoch != model.epoch()) {
            let metric = Metric::new(model, member, block, rows, &units.collect::<Vec<_>>());
            self.all.splice(place..self.all.len().min(place + 1), [metric]);
        }
        place
    }
}
