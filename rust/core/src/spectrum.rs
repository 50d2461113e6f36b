//! Wide ridge, rotated onto the training rows' principal components.
//!
//! The L2 penalty does not change under a rotation, and the solution lies in the span of the
//! rows. So p penalised columns can give way to n components, for any family, and the ordinary
//! path runs on those. The unpenalised columns come along unchanged.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use crate::data::{Columns, Rows};
use crate::error::zeroed;
use crate::linalg::{Table, add_squares, eigen};
use crate::parallel::{map_spans, spans};
use crate::penalty::{ColumnPenalty, Penalty};
use crate::{Coefficients, Control, Matrix, Order, Result, Values};

/// The columns that are read at once.
const PANEL: usize = 256;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Spectrum {
    /// The penalised columns, scaled so that each has the penalty b².
    penalised: Columns,
    unpenalised: Columns,
    /// Takes coefficients on the components to weights on the training rows.
    #[serde(with = "by_column")]
    dual: Mat<f64>,
    /// For each row of X that is in use, the components and then the unpenalised columns.
    values: Vec<f64>,
    pub penalty: Penalty,
    /// Ascending.
    pub eigenvalues: Vec<f64>,
    /// √(least / (greatest × p)), of the p penalty factors: the least that the largest coefficient
    /// can be, as a share of the length of them all.
    pub evenness: f64,
}

/// Calls `visit` with the first column, the values and the width of each panel of `columns[span]`.
fn for_each_panel(
    rows: &Rows,
    columns: &Columns,
    span: std::ops::Range<usize>,
    mut visit: impl FnMut(usize, &Table, usize),
) {
    let mut tile = Table::zeros(rows.len(), PANEL);
    for part in spans(span.len(), PANEL) {
        let (values, stride) = tile.strided_mut();
        rows.read_tile(
            0..rows.len(),
            columns,
            span.start + part.start..span.start + part.end,
            values,
            stride,
        );
        visit(span.start + part.start, &tile, part.len());
    }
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
            let (mut found, first) = (Vec::new(), stretch.start);
            for_each_panel(rows, columns, first + part.start..first + part.end, |at, tile, len| {
                found.push((at, vectors.times_rows(len, |i| tile.row(i))));
            });
            found
        });
        for (first, products) in parts.iter().flatten() {
            (0..vectors.count()).for_each(|m| put(m, *first, products.row(m)));
        }
    }
}

/// The error in the ascending `eigenvalues`, which are only good to ε times the largest.
pub fn rounding(eigenvalues: &[f64]) -> f64 {
    16.0 * f64::EPSILON * eigenvalues[eigenvalues.len() - 1]
}

/// Serialises a matrix as its shape and its columns.
mod by_column {
    use faer::Mat;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, out: S) -> Result<S::Ok, S::Error> {
        let columns: Vec<_> = (0..matrix.ncols()).map(|j| matrix.col_as_slice(j)).collect();
        (matrix.nrows(), columns).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Mat<f64>, D::Error> {
        let (rows, columns) = <(usize, Vec<Vec<f64>>)>::deserialize(from)?;
        Ok(Mat::from_fn(rows, columns.len(), |i, j| columns[j][i]))
    }
}

impl Spectrum {
    /// Whether the rotation is possible, and cheaper than a path on `stored` values of X.
    pub fn pays(n: usize, penalty: &Penalty, stored: usize) -> bool {
        let p = penalty.columns.iter().filter(|column| column.factor > 0.0).count();
        let unbounded = penalty.columns.iter().all(ColumnPenalty::is_unbounded);
        unbounded && p > n && (n * n) as f64 * (p + 30 * n) as f64 <= 4e4 * stored as f64
    }

    /// Learns the components from `train`, and gives the rows of each of `tests` their values.
    pub fn new(
        (train, weights): (&Rows, &[f64]),
        tests: &[&Rows],
        (columns, penalty): (&Columns, &Penalty),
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
        let (n, p) = (train.len(), penalised.len());
        let (kernel, crossed) = kernels(train, tests, &penalised, control)?;

        let total: f64 = weights.iter().sum();
        let roots: Vec<f64> = weights.iter().map(|weight| (weight / total).sqrt()).collect();
        let weighted = Mat::from_fn(n, n, |i, j| kernel[(i, j)] * roots[i] * roots[j]);
        let (eigenvalues, vectors) = eigen(weighted.as_ref())?;
        let dual = Mat::from_fn(n, n, |i, k| vectors[(i, k)] * roots[i] / eigenvalues[k]);

        let width = n + kept.len();
        let used = tests
            .iter()
            .chain([&train])
            .flat_map(|rows| rows.list())
            .max()
            .map_or(0, |&last| last as usize + 1);
        let mut values = vec![0.0; used * width];
        let mut place = |rows: &Rows, components: MatRef<f64>| {
            let mut others = vec![0.0; rows.len() * kept.len()];
            rows.read_tile(0..rows.len(), &unpenalised, 0..kept.len(), &mut others, kept.len());
            for (i, &row) in rows.list().iter().enumerate() {
                let (rotated, rest) = values[row as usize * width..][..width].split_at_mut(n);
                rotated
                    .iter_mut()
                    .zip(components.row(i).iter())
                    .for_each(|(out, &value)| *out = value);
                rest.copy_from_slice(&others[i * kept.len()..][..kept.len()]);
            }
        };
        tests
            .iter()
            .zip(&crossed)
            .for_each(|(rows, crossed)| place(rows, (crossed * &dual).as_ref()));
        place(train, Mat::from_fn(n, n, |i, k| vectors[(i, k)] / roots[i]).as_ref());

        let component =
            |value: &f64| ColumnPenalty { factor: 1.0, unit: value.sqrt(), ..ColumnPenalty::FREE };
        let reduced =
            eigenvalues.iter().map(component).chain(kept.iter().map(|&j| penalty.columns[j]));
        let penalty = Penalty::new(reduced.collect(), 1.0);
        Ok(Self {
            penalised,
            unpenalised,
            dual,
            values,
            penalty,
            eigenvalues,
            evenness: (least / most / p as f64).sqrt(),
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<f64>() * (self.values.len() + self.dual.nrows().pow(2) + 4 * self.penalised.len())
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
        let (vectors, width) =
            (if compact { &rotated.basis } else { &rotated.values }, rotated.columns.len());
        let (n, count, p) = (train.len(), vectors.len() / width, self.penalised.len());
        let small = MatRef::from_column_major_slice(vectors, width, count);
        let row_weights = Table::from_fn(count, n, |m, k| small[(k, m)])
            .times_rows(n, |k| self.dual.col_as_slice(k));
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
                values[m * columns.len() + j] = small[(n + k, m)] * self.unpenalised.factor[k];
            });
        }
        let (center, fill, intercepts) =
            (columns.center.clone(), columns.fill.clone(), rotated.intercepts.clone());
        let (values, basis) =
            if compact { (rotated.values.clone(), values) } else { (values, Vec::new()) };
        Ok(Coefficients { columns: columns.index.clone(), center, fill, intercepts, values, basis })
    }
}

/// The lower triangle of Z Zᵀ on the training rows, and each test set's products with those rows.
fn kernels(
    train: &Rows,
    tests: &[&Rows],
    columns: &Columns,
    control: &Control,
) -> Result<(Mat<f64>, Vec<Mat<f64>>)> {
    let (n, p) = (train.len(), columns.len());
    let share = (p / 8).max(16 * n).next_multiple_of(PANEL);
    let mut parts = map_spans(p, share, n * p, |span| {
        let mut kernel = Mat::zeros(n, n);
        let mut crossed: Vec<Mat<f64>> =
            tests.iter().map(|rows| Mat::zeros(rows.len(), n)).collect();
        for_each_panel(train, columns, span, |start, panel, len| {
            let panel = panel.view().subcols(0, len);
            if control.check().is_ok() {
                add_squares(&mut kernel, panel.transpose(), 1.0);
                for (rows, crossed) in tests.iter().zip(&mut crossed) {
                    for_each_panel(rows, columns, start..start + len, |_, test, _| {
                        let test = test.view().subcols(0, len);
                        matmul(&mut *crossed, Accum::Add, test, panel.transpose(), 1.0, Par::Seq);
                    });
                }
            }
        });
        (kernel, crossed)
    });
    control.check()?;
    let (mut kernel, mut crossed) = parts.remove(0);
    for (part, others) in parts {
        kernel += part;
        crossed.iter_mut().zip(others).for_each(|(total, other)| *total += other);
    }
    Ok((kernel, crossed))
}
