//! Every instruction level that this processor has gives the scalar answer.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;

use super::{
    Entries, GappedColumns, ModelRow, POINTS, SINGLE_LANES, Strided, add_single_squares, combine,
    cross, cross_before, dot, exp, ln, ln_1p, max_of, sum,
};
use crate::testing::entries_of;
use crate::{
    Control, Detail, Family, Lambdas, Matrix, Order, Outcomes, Problem, Request, Settings, Task,
    Values, run,
};

thread_local! {
    /// Overrides the level that is detected.
    pub static LEVEL: Cell<Option<Arch>> = const { Cell::new(None) };
}

fn levels() -> Vec<Arch> {
    let mut levels = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(pulp::x86::V3::try_new().map(Arch::V3));
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    levels
}

pub fn at_each_level<T>(work: impl Fn() -> T) -> Vec<T> {
    let at = |level| {
        LEVEL.set(Some(level));
        work()
    };
    levels().into_iter().map(at).collect()
}

fn noise(seed: u32, len: usize) -> Vec<f64> {
    let value = |i: usize| ((f64::from(seed) + i as f64).powi(2) * 0.37).sin();
    (0..len).map(value).collect()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (a, e) in actual.iter().zip(expected) {
        assert!((a - e).abs() <= tolerance * e.abs().max(1.0), "{a} is not {e}");
    }
}

/// The held-out scores and the coefficients of a path on a small problem.
fn path(family: Family, p: usize, l1_ratio: f64, sparse: bool) -> Vec<f64> {
    let n = 45;
    let values: Vec<f64> = noise(1, n * p).iter().map(|value| value.max(0.0)).collect();
    let signal =
        noise(2, n).into_iter().enumerate().map(|(i, e)| values[i] + values[n + i] + 0.5 * e.abs());
    let y: Vec<f64> = match family {
        Family::Binomial => signal.map(|value| f64::from(value > 1.0)).collect(),
        Family::Multinomial { .. } => signal.map(|value| (1.3 * value).floor().min(2.0)).collect(),
        Family::Cox { .. } => signal
            .map(|value| (4.0 * value).ceil())
            .chain((0..n).map(|i| f64::from(i % 4 > 0)))
            .collect(),
        _ => signal.map(f64::exp).collect(),
    };
    let (starts, rows, entries) = entries_of(&values, n);
    let x = if sparse {
        Matrix::sparse(n, &starts, &rows, &entries)
    } else {
        Matrix::dense(Values::F64(&values), n, p, Order::ColumnMajor)
    };
    let labels: Vec<u32> = (0..n as u32).map(|row| row % 3).collect();
    let outcomes = Outcomes { y: &y, weights: None, offset: None };
    let problem = Problem::new(x.unwrap(), outcomes, &labels, Settings::new(family)).unwrap();
    let lambdas = Lambdas::Given(vec![0.2, 0.1, 0.03]);
    let requests = vec![Request { tol: 1e-9, ..Request::new(l1_ratio, lambdas) }];
    let task =
        Task { train: vec![0, 1], tests: vec![vec![2]], requests, detail: Detail::Coefficients };
    let leg = run(&[(&problem, task)], 1, &Control::default())
        .unwrap()
        .remove(0)
        .fits
        .remove(0)
        .legs
        .remove(0);
    let models = leg.coefficients.unwrap();
    assert!(leg.violation.iter().all(|&violation| violation <= 1e-9) || l1_ratio == 0.0);
    assert!(models.values.iter().any(|&value| value != 0.0));
    [leg.scores, models.values].concat()
}

#[test]
fn whole_paths_agree_at_every_level() {
    let tweedie = [1.0, 1.5, 2.0].map(|power| Family::Tweedie { power });
    let others = [
        Family::Gaussian,
        Family::Binomial,
        Family::Multinomial { classes: 3 },
        Family::Cox { efron: true },
    ];
    for family in others.into_iter().chain(tweedie) {
        for (p, l1_ratio, sparse) in
            [(11, 1.0, false), (150, 0.5, false), (150, 0.5, true), (70, 0.0, false)]
        {
            let paths = at_each_level(|| path(family, p, l1_ratio, sparse));
            paths.iter().for_each(|path| assert_close(path, &paths[0], 1e-6));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn reductions_match_plain_loops(seed in 0..1000u32, len in 0..100usize) {
        let (a, b) = (noise(seed, len), noise(seed + 500, len));
        let product = a.iter().zip(&b).map(|(a, b)| a * b).sum();
        let expected = [product, a.iter().sum(), a.iter().copied().fold(0.0, f64::max)];
        for actual in at_each_level(|| [dot(&a, &b), sum(&a), max_of(&a)]) {
            assert_close(&actual, &expected, 1e-13);
        }
    }

    #[test]
    fn column_products_match_plain_loops(
        len in (1..6usize).prop_map(|lines| 8 * lines),
        chosen in prop::collection::vec(0..9u32, 0..15),
        count in 1..=POINTS,
    ) {
        let (data, others, factors) = (noise(3, 9 * len), noise(4, count * len), noise(5, chosen.len()));
        let (columns, vectors) = (Strided { data: &data, len }, Strided { data: &others, len });
        let at = |j: u32, i: usize| data[j as usize * len + i];
        let terms: Vec<(u32, f64)> = chosen.iter().copied().zip(factors).collect();
        let combined: Vec<f64> = (0..len).map(|i| terms.iter().map(|&(j, b)| b * at(j, i)).sum()).collect();
        let product = |c: usize, j: u32| (0..len).map(|i| at(j, i) * others[c * len + i]).sum();
        let products: Vec<f64> = (0..count).flat_map(|c| chosen.iter().map(move |&j| product(c, j))).collect();
        at_each_level(|| {
            let (mut sums, mut out) = (vec![0.0; len], vec![0.0; products.len()]);
            combine(columns, &terms, &mut sums);
            cross(columns, &chosen, vectors, &mut out);
            assert_close(&sums, &combined, 1e-13);
            assert_close(&out, &products, 1e-13);
            if count == POINTS {
                let mut same = vec![0.0; out.len()];
                cross_before([columns; 2], &chosen, vectors, &mut same);
                assert_eq!(same, out);
            }
        });
    }

    #[test]
    fn single_squares_match_plain_loops(lines in 1..4usize, size in 1..14usize) {
        let (len, data) = (SINGLE_LANES * lines, noise(6, SINGLE_LANES * lines * size));
        let rounded: Vec<f32> = data.iter().map(|&value| value as f32).collect();
        at_each_level(|| {
            let mut lower = vec![1.0; size * size];
            add_single_squares(&rounded, size, &mut lower);
            for (i, j) in (0..size).flat_map(|j| (j..size).map(move |i| (i, j))) {
                let product: f64 = (0..len).map(|k| data[i * len + k] * data[j * len + k]).sum();
                assert_close(&[lower[j * size + i]], &[1.0 + product], 1e-5);
            }
        });
    }

    #[test]
    fn elementary_functions_are_within_a_few_ulps(x in -700.0..700.0f64, small in -40.0..0.0f64) {
        let pairs = [(exp(x), x.exp()), (ln(x.exp()), x.exp().ln()), (ln_1p((small.exp(), 1.0)), small.exp().ln_1p())];
        for (ours, standard) in pairs {
            prop_assert!((ours - standard).abs() <= 4.0 * f64::EPSILON * standard.abs());
        }
    }
}

#[test]
fn a_gapped_column_keeps_its_rows_and_16_bits_of_its_values() {
    // The gaps are none, the longest that an entry holds, one more, and several times that.
    let rows = [0, 1, 65_536, 131_072, 131_073, 400_000, 400_001, 3];
    let values = [-3.0, 3.0, 1e-3, -0.7, 2.5, -1.9, 0.2, 0.0];
    let fours = rows.as_chunks().0.iter().zip(values.as_chunks().0);
    let entries: Vec<_> = fours.map(|(&rows, &values)| Entries { rows, values }).collect();
    let mut store = GappedColumns::default();
    store.push(&entries[..1]);
    let column = store.push(&entries);
    let mut models = vec![ModelRow { weight: [2.0; POINTS], change: [0.0; POINTS] }; 400_002];
    store.get(column).add(std::array::from_fn(|m| m as f32), &mut models);
    let mut expected = vec![0.0; models.len()];
    rows.iter().zip(values).for_each(|(&i, x)| expected[i as usize] = x);
    let found = models.iter().map(|row| f64::from(row.change[3]) * column.unit / 6.0);
    assert_close(&found.collect::<Vec<_>>(), &expected, 3.0 / 65_000.0);

    let squares: f64 = values.iter().map(|x| 2.0 * x * x).sum();
    let [mean, square] = store.get(column).moments(&models).map(|sums| f64::from(sums[0]));
    let product = f64::from(store.get(column).dot(&models)[3]) / 3.0;
    assert_close(
        &[mean * column.unit, square * column.unit.powi(2), product * column.unit.powi(2)],
        &[2.0 * values.iter().sum::<f64>(), squares, squares],
        3e-4,
    );
}
