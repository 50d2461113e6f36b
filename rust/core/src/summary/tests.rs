//! Statistics merged from cells equal those of a plain two-pass formula on all their rows.

use proptest::prelude::*;

use super::{KeptSums, Middle, Moments, Scaling, Sums, medians};
use crate::Control;
use crate::data::{Matrix, Order, Rows, Values};
use crate::family::{Family, Sample};
use crate::settings::{Impute, Settings};
use crate::testing::{Draws, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_median_from_the_middles_of_cells_is_that_of_the_sorted_values(
        (n, cells) in (1100..2000usize, 1..5usize),
        // Few levels make ties, and a drift puts the median outside a cell's middle.
        levels in prop::sample::select(vec![2.0, 7.0, 1e9]),
        drift in prop::sample::select(vec![0.0, 0.03, 1.0]),
        missing in prop::sample::select(vec![0.0, 0.3, 0.98]),
        seed: u64,
    ) {
        let mut draws = Draws(seed);
        let mut value = |i: usize| {
            let value = (levels * (draws.uniform() + drift * (i % cells) as f64)).floor();
            if draws.uniform() < missing { f64::NAN } else { value }
        };
        let x: Vec<f64> = (0..n).map(&mut value).collect();
        let weights: Vec<f64> = draws.vector(n, 1.0, 4.0).into_iter().map(f64::floor).collect();
        let matrix = Matrix::dense(Values::F64(&x), n, 1, Order::RowMajor).unwrap();
        let middles = |cell: usize| {
            let rows = Rows::new(&matrix, (cell as u32..n as u32).step_by(cells).collect());
            Middle::of_each(&rows, &rows.list().iter().map(|&i| weights[i as usize]).collect::<Vec<_>>()).unwrap()
        };
        let (middles, rows) = ((0..cells).map(middles).collect::<Vec<_>>(), Rows::new(&matrix, (0..n as u32).collect()));
        let found = medians(&rows, &weights, &middles.iter().map(Vec::as_slice).collect::<Vec<_>>(), |_| true);

        let mut all: Vec<f64> = x.iter().zip(&weights).flat_map(|(&x, &w)| vec![x; w as usize]).filter(|x| !x.is_nan()).collect();
        all.sort_by(f64::total_cmp);
        prop_assert_eq!(found[0], all[(all.len() - 1) / 2].midpoint(all[all.len() / 2]));
    }

    #[test]
    fn merged_moments_and_sums_are_those_of_the_union(
        (n, p, cells) in (12..80usize, 1..6usize, 1..5usize),
        mean in prop::sample::select(vec![0.0, 1e6]),
        missing in prop::sample::select(vec![0.0, 0.2]),
        // The sums of whole numbers are held in 16 bits if they fit, as some of these do.
        whole in prop::option::of(prop::sample::select(vec![2.0, 40.0])),
        seed: u64,
    ) {
        let mut draws = Draws(seed);
        let mut x = draws.vector(n * p, mean - 1.0, mean + 1.0);
        if let Some(reach) = whole {
            x.iter_mut().for_each(|x| *x = mean + ((*x - mean) * reach).round());
        }
        x[p..].iter_mut().for_each(|x| *x = if draws.uniform() < missing { f64::NAN } else { *x });
        let (y, mut weights) = (draws.vector(n, mean, mean + 1.0), draws.vector(n, 0.5, 2.0));
        weights.iter_mut().filter(|_| whole.is_some()).for_each(|weight| *weight = weight.round());
        let matrix = Matrix::dense(Values::F64(&x), n, p, Order::RowMajor).unwrap();
        let settings = Settings { impute: Some(Impute::Mean), ..Settings::new(Family::Gaussian) };
        let summarise = |cell: usize| {
            let pick = |values: &[f64]| values[cell..].iter().step_by(cells).copied().collect();
            let sample = Sample { y: pick(&y), weight: pick(&weights), ..Sample::default() };
            let rows = Rows::new(&matrix, (cell as u32..n as u32).step_by(cells).collect());
            let sums = KeptSums::from(Sums::of_rows(&rows, &sample.weight));
            (Moments::of_each([(&rows, [sample].into_iter())].into_iter(), &settings, &Control::default()).unwrap().remove(0), sums)
        };
        let (moments, sums): (Vec<_>, Vec<_>) = (0..cells).map(summarise).unzip();
        let fill = Moments::observed_means(&moments.iter().collect::<Vec<_>>());
        let merged = Moments::merge(&moments.iter().collect::<Vec<_>>(), &fill);
        let scaling = Scaling::of_sums(&Sums::merge(sums.iter().collect(), p), None).unwrap();

        let centred = |values: Vec<f64>| -> Vec<f64> {
            let observed = || values.iter().zip(&weights).filter(|(value, _)| !value.is_nan());
            let shift = observed().map(|(v, w)| (v - mean) * w).sum::<f64>() / observed().map(|(_, w)| w).sum::<f64>();
            values.iter().map(|value| if value.is_nan() { 0.0 } else { value - mean - shift }).collect()
        };
        let product = |a: &[f64], b: &[f64]| (0..n).map(|i| weights[i] * a[i] * b[i]).sum::<f64>();
        let columns: Vec<_> = (0..p).map(|j| centred(x[j..].iter().step_by(p).copied().collect())).collect();
        for j in 0..p {
            for i in j..p {
                prop_assert!((merged.scatter[(i, j)] - product(&columns[i], &columns[j])).abs() < 1e-7);
            }
            prop_assert!((merged.responses[0].products[j] - product(&columns[j], &centred(y.clone()))).abs() < 1e-7);
            prop_assert!((scaling.sd[j].powi(2) * merged.weight - product(&columns[j], &columns[j])).abs() < 1e-7);
            prop_assert!((scaling.mean[j] - (merged.origin[j] + merged.means[j])).abs() < 1e-8);
        }
    }
}
