use nestnet_core::{ElasticNet, Family, Matrix, Order, Values};

fn main() -> nestnet_core::Result<()> {
    // 200 rows of 5 columns, with y = 1 + 2 x₀ - x₃ + noise.
    let noise = |i: u32| (f64::from(i * i) * 0.37).sin();
    let values: Vec<f64> = (0..1000).map(noise).collect();
    let outcome = |(x, i): (&[f64], u32)| 1.0 + 2.0 * x[0] - x[3] + 0.2 * noise(i);
    let y: Vec<f64> = values.chunks(5).zip(1000..).map(outcome).collect();
    let x = Matrix::dense(Values::F64(&values), 200, 5, Order::RowMajor)?;
    let folds: Vec<u32> = (0..200).map(|row| row % 10).collect();

    let lasso = ElasticNet::new(Family::Gaussian, 1.0);
    let curve = lasso.cross_validate(&x, &y, &folds)?;
    let model = lasso.fit(&x, &y, curve.best_lambda)?;
    println!("λ {:.4}, coefficients {:.2?}", curve.best_lambda, model.coefficients());

    let new = Matrix::dense(Values::F64(&[1.0, 0.0, 0.0, 0.5, 0.0]), 1, 5, Order::RowMajor)?;
    assert!((model.predict(&new)?[0] - 2.5).abs() < 0.05);
    Ok(())
}
