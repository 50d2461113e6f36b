//! Matrix products in which a row of the result has the same bits whatever rows come with it.

use std::array::from_fn;

use pulp::Simd;

use crate::kernels::{Buffer, arch, zeros};

/// The columns of the right factor that are multiplied at once: three of the widest registers.
const PANEL: usize = 24;
/// Its rows that are multiplied at once, so that a panel stays near the processor.
pub const DEPTH: usize = 192;

/// Rows of numbers, each padded to whole panels.
pub struct Table {
    data: Buffer,
    count: usize,
    width: usize,
}

impl Table {
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { data: zeros(count * width.next_multiple_of(PANEL)), count, width }
    }

    pub fn from_fn(count: usize, width: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut table = Self::zeros(count, width);
        for i in 0..count {
            table.row_mut(i).iter_mut().enumerate().for_each(|(j, out)| *out = value(i, j));
        }
        table
    }

    pub fn to_vec(&self) -> Vec<f64> {
        (0..self.count).map(|i| self.row(i)).collect::<Vec<_>>().concat()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.data[..])
    }

    fn stride(&self) -> usize {
        self.width.next_multiple_of(PANEL)
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.data[i * self.stride()..][..self.width]
    }

    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        let stride = self.stride();
        &mut self.data[i * stride..][..self.width]
    }

    /// The numbers, with the distance between rows.
    pub fn strided_mut(&mut self) -> (&mut [f64], usize) {
        let stride = self.stride();
        (&mut self.data, stride)
    }

    pub fn view(&self) -> faer::MatRef<'_, f64> {
        faer::MatRef::from_row_major_slice(&self.data, self.count, self.stride())
            .subcols(0, self.width)
    }

    pub fn times(&self, right: &Self) -> Self {
        self.times_rows(right.width, |k| right.row(k))
    }

    /// The product with the matrix whose row k begins with the `width` numbers of `right(k)`.
    /// Each entry is summed in the order of k.
    pub fn times_rows<'a>(&self, width: usize, right: impl Fn(usize) -> &'a [f64]) -> Self {
        let (mut out, mut panel) = (Self::zeros(self.count, width), zeros(DEPTH * PANEL));
        for top in (0..self.width).step_by(DEPTH).filter(|_| self.count > 0) {
            let rows: Vec<&[f64]> = (top..self.width.min(top + DEPTH)).map(&right).collect();
            for first in (0..width).step_by(PANEL) {
                let sides = (&rows[..], first, PANEL.min(width - first));
                add_panel(self, top, sides, &mut panel, &mut out);
            }
        }
        out
    }

    /// Adds the products of each row with the first rows, over the first `depth` columns, to the
    /// lower triangle of `out` and the rows below it. Some entries above the diagonal change too.
    pub fn add_row_products(&self, depth: usize, out: &mut Self) {
        let mut panel = zeros(depth * PANEL);
        for first in (0..out.width).step_by(PANEL) {
            add_transposed(self, first, &mut panel, out);
        }
    }
}

/// Adds the products of the rows of `left` from `first` on, with one panel of those same rows.
#[pulp::with_simd(add_transposed = arch())]
#[inline(always)]
fn add_transposed_with<'a, S: Simd>(
    simd: S,
    left: &'a Table,
    first: usize,
    panel: &'a mut [f64],
    out: &'a mut Table,
) {
    let packed = panel.as_chunks_mut::<PANEL>().0;
    for at in (0..PANEL).step_by(8) {
        let rows: [&[f64]; 8] =
            from_fn(|r| &left.row((first + at + r).min(out.width - 1))[..packed.len()]);
        for k in 0..packed.len() {
            packed[k][at..at + 8].copy_from_slice(&from_fn::<_, 8, _>(|r| rows[r][k]));
        }
    }
    let (panel, mut i) = (S::as_simd_f64s(panel).0, first);
    // The first rows reach the diagonal before the end of the panel.
    if 3 * S::F64_LANES == PANEL && first + 16 <= left.count {
        add_tile::<S, 8, 1>(simd, left, panel, (first, 0, first), out);
        add_tile::<S, 8, 2>(simd, left, panel, (first + 8, 0, first), out);
        i += 16;
    }
    add_tiles(simd, left, panel, (i, 0, first), out);
}

/// Adds the product of `left`, from its column `top`, with `len` columns of `rows` from `first`.
#[pulp::with_simd(add_panel = arch())]
#[inline(always)]
fn add_panel_with<'a, S: Simd>(
    simd: S,
    left: &'a Table,
    top: usize,
    right: (&'a [&'a [f64]], usize, usize),
    panel: &'a mut [f64],
    out: &'a mut Table,
) {
    let (rows, first, len) = right;
    for (packed, row) in panel.as_chunks_mut::<PANEL>().0.iter_mut().zip(rows) {
        if len == PANEL {
            packed.copy_from_slice(&row[first..first + PANEL]);
        } else {
            *packed = [0.0; PANEL];
            packed[..len].copy_from_slice(&row[first..first + len]);
        }
    }
    add_tiles(simd, left, S::as_simd_f64s(&panel[..rows.len() * PANEL]).0, (0, top, first), out);
}

/// Multiplies the rows of `left` from `i` on with a packed panel.
#[inline(always)]
fn add_tiles<S: Simd>(
    simd: S,
    left: &Table,
    panel: &[S::f64s],
    (mut i, top, first): (usize, usize, usize),
    out: &mut Table,
) {
    while S::REGISTER_COUNT >= 32 && i + 8 <= left.count {
        add_tile::<S, 8, 3>(simd, left, panel, (i, top, first), out);
        i += 8;
    }
    while i + 4 <= left.count {
        add_tile::<S, 4, 3>(simd, left, panel, (i, top, first), out);
        i += 4;
    }
    for i in i..left.count {
        add_tile::<S, 1, 3>(simd, left, panel, (i, top, first), out);
    }
}

#[inline(always)]
fn add_tile<S: Simd, const M: usize, const R: usize>(
    simd: S,
    left: &Table,
    panel: &[S::f64s],
    (i, top, first): (usize, usize, usize),
    out: &mut Table,
) {
    let (across, stride) = (PANEL / S::F64_LANES, out.stride() / S::F64_LANES);
    let depth = panel.len() / across;
    let mut factors: [&[f64]; M] = [&[]; M];
    for m in 0..M {
        factors[m] = &left.row(i + m)[top..][..depth];
    }
    let out = &mut S::as_mut_simd_f64s(&mut out.data).0[i * stride + first / S::F64_LANES..];
    for part in (0..across).step_by(3) {
        let mut sums: [[S::f64s; R]; M] = from_fn(|m| from_fn(|r| out[m * stride + part + r]));
        for k in 0..depth {
            let row = &panel[k * across + part..][..R];
            for m in 0..M {
                let factor = simd.splat_f64s(factors[m][k]);
                for r in 0..R {
                    sums[m][r] = simd.mul_add_e_f64s(row[r], factor, sums[m][r]);
                }
            }
        }
        for m in 0..M {
            out[m * stride + part..][..R].copy_from_slice(&sums[m]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn a_row_of_a_product_is_right_and_does_not_depend_on_the_others() {
        let value = |i: usize, j: usize| ((i * 131 + j * 17) as f64).sin();
        let (left, right) = (Table::from_fn(13, 401, value), Table::from_fn(401, 53, value));
        let (product, expected) = (left.times(&right), left.view() * right.view());
        assert!((product.view() - expected).norm_max() < 1e-11);
        for i in 0..left.count() {
            let alone = Table::from_fn(1, 401, |_, j| value(i, j)).times(&right);
            assert_eq!(alone.row(0), product.row(i));
        }
    }

    #[test]
    fn row_products_fill_the_lower_triangle_and_the_rows_below_it() {
        for (count, first) in [(5, 5), (16, 3), (41, 41), (64, 50), (79, 48)] {
            let rows = Table::from_fn(count, 30, |i, j| ((i * 131 + j * 17) as f64).sin());
            let mut out = Table::zeros(count, first);
            rows.add_row_products(30, &mut out);
            let expected = rows.view() * rows.view().transpose();
            for i in 0..count {
                let right = |j: usize| (out.row(i)[j] - expected[(i, j)]).abs() < 1e-12;
                assert!((0..first.min(i + 1)).all(right));
            }
        }
    }
}
