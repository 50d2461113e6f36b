use super::*;
use crate::{ClassWeight, Impute, Order, Values};

const ROWS: usize = 60;
const COLUMNS: usize = 4;

fn wave(i: usize) -> f64 {
    ((i * i) as f64 * 0.37).sin()
}

fn values() -> Vec<f64> {
    (0..ROWS * COLUMNS).map(|i| 3.0 + (1 + i % COLUMNS) as f64 * wave(i)).collect()
}

fn matrix(values: &[f64]) -> Matrix<'_> {
    Matrix::dense(Values::F64(values), values.len() / COLUMNS, COLUMNS, Order::RowMajor).unwrap()
}

fn response(of: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..ROWS).map(|i| of(wave(COLUMNS * i) - wave(COLUMNS * i + 2) + wave(1000 + i))).collect()
}

fn folds() -> Vec<u32> {
    (0..ROWS as u32).map(|row| row % 7).collect()
}

fn assert_close(a: f64, b: f64, tol: f64) {
    assert!((a - b).abs() <= tol, "{a} is not {b}");
}

/// With a canonical link, the gradient in a coefficient is the mean of x (y - μ).
#[test]
fn a_fit_meets_the_optimality_conditions_and_predicts_from_its_coefficients() {
    type Case = (Family, fn(f64) -> f64, fn(f64) -> f64);
    let cases: [Case; 3] = [
        (Family::Gaussian, |z| z, |eta| eta),
        (Family::Binomial, |z| f64::from(z > 0.0), |eta| 1.0 / (1.0 + (-eta).exp())),
        (Family::Tweedie { power: 1.0 }, |z| z.exp().floor(), f64::exp),
    ];
    let (values, lambda) = (values(), 0.15);
    for (family, draw, mean) in cases {
        let (mut lasso, y) = (ElasticNet::new(family, 1.0), response(draw));
        lasso.settings.standardize = false;
        let model = lasso.fit(&matrix(&values), &y, lambda).unwrap();
        let (b, predicted) = (model.coefficients(), model.predict(&matrix(&values)).unwrap());
        assert!(model.converged() && b.iter().any(|&b| b != 0.0) && predicted.len() == ROWS);

        let mut gradient = [0.0; COLUMNS];
        for (i, row) in values.chunks(COLUMNS).enumerate() {
            let eta = model.intercepts()[0] + row.iter().zip(&b).map(|(x, b)| x * b).sum::<f64>();
            assert_close(predicted[i], mean(eta), 1e-10);
            (0..COLUMNS).for_each(|j| gradient[j] += row[j] * (y[i] - mean(eta)) / ROWS as f64);
        }
        for (gradient, b) in gradient.into_iter().zip(b) {
            let allowed =
                if b == 0.0 { gradient.clamp(-lambda, lambda) } else { lambda.copysign(b) };
            assert_close(gradient, allowed, 1e-6);
        }
    }
}

#[test]
fn the_curve_is_that_of_a_plain_loop_over_the_folds() {
    let (values, y, folds) = (values(), response(|z| z), folds());
    let weights: Vec<f64> = (0..ROWS).map(|i| (i % 3) as f64).collect();
    for l1_ratio in [0.0, 0.5, 1.0] {
        let net = ElasticNet::new(Family::Gaussian, l1_ratio);
        let weighted = Outcomes { weights: Some(&weights), ..(&y).into() };
        let curve = net.cross_validate(&matrix(&values), weighted, &folds).unwrap();
        let error = |lambda: f64| {
            let of_fold = |fold: u32| {
                // A weight is that many copies of a row.
                let train = || (0..ROWS).filter(|&i| folds[i] != fold).flat_map(|i| vec![i; i % 3]);
                let x: Vec<f64> =
                    train().flat_map(|i| &values[i * COLUMNS..][..COLUMNS]).copied().collect();
                let model =
                    net.fit(&matrix(&x), &train().map(|i| y[i]).collect::<Vec<_>>(), lambda);
                let predicted = model.unwrap().predict(&matrix(&values)).unwrap();
                let test = (0..ROWS).filter(|&i| folds[i] == fold);
                test.map(|i| weights[i] * (y[i] - predicted[i]).powi(2)).sum::<f64>()
            };
            (0..7).map(of_fold).sum::<f64>() / weights.iter().sum::<f64>()
        };
        let errors: Vec<f64> = curve.lambdas.iter().map(|&lambda| error(lambda)).collect();
        errors.iter().zip(&curve.deviance).for_each(|(&a, &b)| assert_close(a, b, 1e-3));
        let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
        assert_close(error(curve.best_lambda), least, 1e-4);
        assert!(curve.converged && least < 0.7 * errors[0]);
    }
}

#[test]
fn the_lasso_grid_begins_at_the_last_empty_model() {
    let (values, y) = (values(), response(|z| z));
    let (x, lasso) = (matrix(&values), ElasticNet::new(Family::Gaussian, 1.0));
    let lambdas = lasso.cross_validate(&x, &y, &folds()).unwrap().lambdas;
    let is_empty =
        |k: usize| lasso.fit(&x, &y, lambdas[k]).unwrap().coefficients() == [0.0; COLUMNS];
    assert_eq!((is_empty(0), is_empty(1), lambdas.len()), (true, false, 101));
}

#[test]
fn a_constant_response_gives_the_model_with_no_columns() {
    let (values, y) = (values(), [2.5; ROWS]);
    let (x, lasso) = (matrix(&values), ElasticNet::new(Family::Gaussian, 1.0));
    let model =
        lasso.fit(&x, &y, lasso.cross_validate(&x, &y, &folds()).unwrap().best_lambda).unwrap();
    assert_eq!((model.coefficients(), model.intercepts()), (vec![0.0; COLUMNS], vec![2.5]));
}

#[test]
fn every_family_is_tuned_and_predicts_each_of_its_outputs() {
    let mut values = values();
    values[5] = f64::NAN;
    let events: Vec<f64> = (0..ROWS).map(|i| f64::from(i % 4 > 0)).collect();
    let cases = [
        (Family::Binomial, response(|z| f64::from(z > 0.0))),
        (Family::Multinomial { classes: 3 }, response(|z| (z + 1.5).clamp(0.0, 2.0).floor())),
        (Family::Tweedie { power: 2.0 }, response(f64::exp)),
        (Family::NegativeBinomial { theta: 3.0 }, response(|z| z.exp().floor())),
        (Family::MultiTask { responses: 2 }, [response(|z| z), response(|z| -z)].concat()),
        (Family::Cox { efron: true }, [response(f64::exp), events].concat()),
    ];
    for (family, y) in cases {
        let (x, mut net) = (matrix(&values), ElasticNet::new(family, 0.5));
        net.settings.impute = Some(Impute::Median);
        let curve = net.cross_validate(&x, &y, &folds()).unwrap();
        let model = net.fit(&x, &y, curve.best_lambda).unwrap();
        let (b, predicted) = (model.coefficients(), model.predict(&x).unwrap());
        assert_eq!([b.len(), predicted.len()], [COLUMNS, ROWS].map(|len| len * family.outputs()));
        assert!(curve.converged && model.converged() && b[0] * b[2] < 0.0, "{family:?}");
        assert!(predicted.iter().all(|value| value.is_finite()));
    }
}

#[test]
fn a_model_with_an_offset_predicts_only_with_one() {
    let (values, y, offset) = (values(), response(|z| z), response(|z| z * z));
    let (x, lasso) = (matrix(&values), ElasticNet::new(Family::Gaussian, 1.0));
    let model = lasso.fit(&x, Outcomes { offset: Some(&offset), ..(&y).into() }, 0.1).unwrap();
    let plain = lasso.fit(&x, &response(|z| z - z * z), 0.1).unwrap();
    let (with, without) =
        (model.predict_with_offset(&x, &offset).unwrap(), plain.predict(&x).unwrap());
    (0..ROWS).for_each(|i| assert_close(with[i], without[i] + offset[i], 1e-7));
    assert!(model.predict(&x).is_err() && plain.predict_with_offset(&x, &offset).is_err());
}

#[test]
fn a_column_with_no_finite_optimum_is_named() {
    let values = values();
    let y: Vec<f64> = values.chunks(COLUMNS).map(|row| f64::from(row[1] > 3.0)).collect();
    let mut lasso = ElasticNet::new(Family::Binomial, 1.0);
    lasso.settings.penalty_factor = vec![1.0, 0.0, 1.0, 1.0];
    assert_eq!(lasso.fit(&matrix(&values), &y, 0.1).unwrap().separated(), [1]);
}

#[test]
fn bad_input_is_named() {
    struct Call {
        net: ElasticNet,
        x: Vec<f64>,
        y: Vec<f64>,
        weights: Vec<f64>,
        folds: Vec<u32>,
    }
    type Case = (&'static str, fn(&mut Call));
    let cases: [Case; 18] = [
        ("column 2 of X has a NaN", |call| call.x[6] = f64::NAN),
        ("column 1 of X has an infinite", |call| call.x[1] = f64::INFINITY),
        ("X must have rows", |call| call.x.clear()),
        ("y[3] is NaN", |call| call.y[3] = f64::NAN),
        ("y has 120 values, but needs 60", |call| call.y.extend_from_within(..)),
        ("must be from 0 to 1", |call| call.net.settings.family = Family::Binomial),
        ("not negative", |call| call.net.settings.family = Family::Tweedie { power: 1.0 }),
        ("power must", |call| call.net.settings.family = Family::Tweedie { power: 0.5 }),
        ("needs 120 or 240", |call| call.net.settings.family = Family::Cox { efron: true }),
        ("weights[1] is -1.0", |call| call.weights[1] = -1.0),
        ("folds[0] is 4294967295", |call| call.folds[0] = u32::MAX),
        ("at least 2 folds", |call| call.folds.fill(3)),
        ("l1_ratio", |call| call.net.l1_ratio = 2.0),
        ("lambdas must", |call| call.net.lambdas = Some(vec![0.1, 1.0])),
        ("lambdas must", |call| call.net.lambdas = Some(vec![])),
        ("bounds[0] is (1.0, 2.0)", |call| call.net.settings.bounds = vec![(1.0, 2.0); COLUMNS]),
        ("only for classes", |call| call.net.settings.class_weight = Some(ClassWeight::Balanced)),
        ("use run", |call| call.net.settings.relax = vec![0.5]),
    ];
    for (expected, spoil) in cases {
        let (net, weights) = (ElasticNet::new(Family::Gaussian, 1.0), vec![1.0; ROWS]);
        let mut call = Call { net, x: values(), y: response(|z| z), weights, folds: folds() };
        spoil(&mut call);
        let y = Outcomes { weights: Some(&call.weights), ..(&call.y).into() };
        let error = call.net.cross_validate(&matrix(&call.x), y, &call.folds).unwrap_err();
        assert!(error.to_string().contains(expected), "{error} lacks {expected}");
    }
}
