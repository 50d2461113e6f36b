//! A Cholesky factor that gains and loses columns.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{MatMut, MatRef, Par};

use crate::kernels::{
    Buffer, LANES, Strided, cross, padded, rotate_out, solve_lower, solve_upper, zeros,
};
use crate::parallel::spans;

/// A column whose pivot is below this share of its diagonal entry depends on the others.
const DEPENDENT: f64 = 1e-13;
/// The most columns that are appended at once.
pub const BATCH: usize = 48;

pub struct Cholesky {
    data: Buffer,
    stride: usize,
    /// The reciprocals of the diagonal.
    inverse: Vec<f64>,
    spare: Vec<f64>,
    /// L⁻¹ x, for the x of the latest solve, less any rows removed since.
    solved: Vec<f64>,
    /// Some column is nearly dependent on the others, so solves magnify errors.
    pub fragile: bool,
    /// The dependent columns that it has been made to take since it was empty.
    pub dependent: usize,
    /// Room for `append`, which runs at most λ: allocating was a tenth of a path on 100 columns.
    outer: Buffer,
    inner: Vec<f64>,
    kept: Vec<usize>,
}

impl Cholesky {
    pub fn new() -> Self {
        Self {
            data: zeros(0),
            stride: LANES,
            inverse: Vec::new(),
            spare: Vec::new(),
            solved: Vec::new(),
            fragile: false,
            dependent: 0,
            outer: zeros(0),
            inner: Vec::new(),
            kept: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.inverse.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.inverse.truncate(len);
        self.fragile &= len > 0;
        self.dependent = self.dependent.min(len);
    }

    fn columns(&self) -> Strided<'_> {
        Strided { data: &self.data, len: self.stride }
    }

    /// Makes room for `size` columns. There will never be more than `most`.
    pub fn reserve(&mut self, size: usize, most: usize) {
        if size * self.stride <= self.data.len() && size <= self.stride {
            return;
        }
        let capacity = (2 * size).clamp(32, size + 512).min(most).max(size);
        // An odd number of cache lines keeps the columns in different cache sets.
        let stride = padded(capacity) | LANES;
        let mut data = zeros(capacity * stride);
        for j in 0..self.len() {
            data[j * stride..][j..self.len()]
                .copy_from_slice(&self.columns().get(j)[j..self.len()]);
        }
        (self.data, self.stride, self.spare) = (data, stride, vec![0.0; stride]);
        self.solved.resize(stride, 0.0);
    }

    /// `x ← (L Lᵀ)⁻¹ x`. `x` is padded.
    pub fn solve(&mut self, x: &mut [f64]) {
        let len = padded(self.len());
        solve_lower(self.columns(), &self.inverse, &mut x[..len]);
        self.solved[..len].copy_from_slice(&x[..len]);
        solve_upper(self.columns(), &self.inverse, x);
    }

    /// The latest solve again, at half the cost, with its x times `scale` and less the rows removed.
    pub fn solve_again(&mut self, scale: f64, x: &mut [f64]) {
        let len = padded(self.len());
        self.solved[..len].iter_mut().for_each(|value| *value *= scale);
        x[..len].copy_from_slice(&self.solved[..len]);
        solve_upper(self.columns(), &self.inverse, x);
    }

    pub fn remove(&mut self, index: usize) {
        let Self { data, stride, inverse, spare, solved, .. } = self;
        rotate_out(data, *stride, inverse, index, spare, solved);
        self.truncate(self.len() - 1);
    }

    /// Appends `count` columns, given the `block` of their products with the present ones and then
    /// with each other. A dependent column is appended only if `forced` says so. Returns the
    /// positions of those appended.
    pub fn append(
        &mut self,
        block: &[f64],
        count: usize,
        forced: impl Fn(usize) -> bool,
    ) -> &[usize] {
        let Self { data, stride, inverse, fragile, dependent, outer, inner, kept, .. } = self;
        let (size, stride) = (inverse.len(), *stride);
        let given = Strided { data: block, len: size + count };
        inner.clear();
        inner.resize(count * count, 0.0);
        if size > 0 {
            outer.resize(padded(size) * count, 0.0);
            for (a, column) in outer.chunks_exact_mut(padded(size)).enumerate() {
                column[padded(size) - LANES..].fill(0.0);
                column[..size].copy_from_slice(&given.get(a)[..size]);
            }
            solve_lower_all(Strided { data, len: stride }, inverse, outer);
            let (solved, all): (_, [u32; BATCH]) =
                (Strided { data: outer, len: padded(size) }, std::array::from_fn(|a| a as u32));
            cross(solved, &all[..count], solved, inner);
        }
        for (a, column) in inner.chunks_exact_mut(count).enumerate() {
            column.iter_mut().zip(&given.get(a)[size..]).for_each(|(x, given)| *x = given - *x);
        }
        // `inner` is now the Schur complement. Factor it in place.
        kept.clear();
        for a in 0..count {
            let (column, later) = inner[a * count..].split_at_mut(count);
            let least = DEPENDENT * given.get(a)[size + a];
            let independent = column[a] > least;
            if !independent {
                if !forced(a) {
                    continue;
                }
                *dependent += 1;
                column[a] = least.max(1e-300);
                column[a + 1..].fill(0.0);
            }
            *fragile |= column[a] < 1e7 * least;
            let reciprocal = 1.0 / column[a].sqrt();
            column[a..].iter_mut().for_each(|value| *value *= reciprocal);
            for (b, other) in (a + 1..).zip(later.chunks_exact_mut(count)) {
                other[b..].iter_mut().zip(&column[b..]).for_each(|(x, l)| *x -= column[b] * l);
            }
            inverse.push(reciprocal);
            kept.push(a);
        }
        // A band of columns at a time, whose new rows stay in cache.
        for band in spans(size, 64) {
            for (k, &a) in kept.iter().enumerate() {
                let row = &outer[a * padded(size)..];
                band.clone().for_each(|j| data[j * stride + size + k] = row[j]);
            }
        }
        for (k, &a) in kept.iter().enumerate() {
            for (l, &b) in kept[..=k].iter().enumerate() {
                data[(size + l) * stride + size + k] = inner[b * count + a];
            }
        }
        kept
    }
}

fn solve_lower_all(factor: Strided, inverse: &[f64], vectors: &mut [f64]) {
    let (size, count) = (inverse.len(), vectors.len() / padded(inverse.len()));
    // faer's blocking pays for many vectors, once the factor has outgrown the nearest cache.
    if size < 128 || count < 6 {
        solve_lower(factor, inverse, vectors);
    } else {
        let factor =
            MatRef::from_column_major_slice_with_stride(factor.data, size, size, factor.len);
        let vectors = MatMut::from_column_major_slice_mut(vectors, padded(size), count);
        solve_lower_triangular_in_place(factor, vectors.subrows_mut(0, size), Par::Seq);
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{BATCH, Cholesky, padded};

    fn append(factor: &mut Cholesky, gram: &Mat<f64>, order: &mut Vec<usize>, new: &[usize]) {
        let rows = [order, new].concat();
        let block: Vec<f64> =
            new.iter().flat_map(|&j| rows.iter().map(move |&i| gram[(i, j)])).collect();
        factor.reserve(order.len() + new.len(), gram.nrows());
        order.extend(factor.append(&block, new.len(), |_| false).iter().map(|&a| new[a]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn it_solves_after_any_changes_and_leaves_out_a_duplicate(
            size in 3..200usize,
            batch in 1..=BATCH,
            removals in prop::collection::vec(any::<prop::sample::Index>(), 0..2),
        ) {
            // The last column repeats the first.
            let z = Mat::from_fn(2 * size, size, |i, j| (((i + 1) * (j % (size - 1) + 3) + i * i) as f64).powi(2).sin());
            let (gram, mut factor, mut order) = (z.transpose() * &z, Cholesky::new(), Vec::new());
            for new in (0..size).collect::<Vec<_>>().chunks(batch) {
                append(&mut factor, &gram, &mut order, new);
                for removal in &removals {
                    if order.len() > 2 {
                        let position = 1 + removal.index(order.len() - 1);
                        order.remove(position);
                        factor.remove(position);
                    }
                }
            }
            prop_assert!(!order.contains(&(size - 1)));
            let mut x = vec![0.0; padded(order.len())];
            for (x, &i) in x.iter_mut().zip(&order) {
                *x = order.iter().map(|&j| gram[(i, j)] * j as f64).sum();
            }
            factor.solve(&mut x);
            prop_assert!(x.iter().zip(&order).all(|(x, &j)| (x - j as f64).abs() < 1e-8));

            let right = |i: usize, all: &[usize]| all.iter().map(|&j| gram[(i, j)] * j as f64).sum::<f64>();
            let all = order.clone();
            factor.remove(order.len() / 2);
            order.remove(order.len() / 2);
            factor.solve_again(0.5, &mut x);
            for &i in &order {
                let left: f64 = order.iter().zip(&x).map(|(&j, x)| gram[(i, j)] * x).sum();
                prop_assert!((left - 0.5 * right(i, &all)).abs() < 1e-7);
            }
        }
    }
}
