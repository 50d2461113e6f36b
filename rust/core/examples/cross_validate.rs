use nestnet_core::{
    Control, Detail, Family, Lambdas, Matrix, Order, Outcomes, Problem, Request, Settings, Task,
    Values, run,
};

fn main() -> nestnet_core::Result<()> {
    // 60 rows of 5 columns, of which only the first matters.
    let wave = |i: u32| (f64::from(i * i) * 0.37).sin();
    let values: Vec<f64> = (0..300).map(wave).collect();
    let y: Vec<f64> = (0..60).map(|i| 2.0 * wave(5 * i) + 0.5 * wave(1000 + i)).collect();
    let folds: Vec<u32> = (0..60).map(|row| row % 5).collect();

    let x = Matrix::dense(Values::F64(&values), 60, 5, Order::RowMajor)?;
    let outcomes = Outcomes { y: &y, weights: None, offset: None };
    let problem = Problem::new(x, outcomes, &folds, Settings::new(Family::Gaussian))?;

    let lambdas = vec![1.0, 0.3, 0.1, 0.03, 0.01];
    let request = Request::new(1.0, Lambdas::Given(lambdas.clone()));
    let leave_out = |fold: u32| Task {
        train: (0..5).filter(|&other| other != fold).collect(),
        tests: vec![vec![fold]],
        requests: vec![request.clone()],
        detail: Detail::Scores,
    };
    let tasks: Vec<_> = (0..5).map(|fold| (&problem, leave_out(fold))).collect();
    let reports = run(&tasks, 2, &Control::default())?;

    let error = |k: usize| reports.iter().map(|r| r.fits[0].legs[0].scores[k]).sum::<f64>() / 5.0;
    for (k, lambda) in lambdas.iter().enumerate() {
        println!("lambda {lambda:<4}  held-out MSE {:.3}", error(k));
    }
    assert!(error(3) < error(0) / 2.0);
    Ok(())
}
