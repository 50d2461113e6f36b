//! Pools the scores of folds.

/// Each candidate's weighted mean score and, `with_errors`, its standard error.
///
/// `scores` has all the candidates for each fold in turn, and folds of no weight are skipped. Every
/// candidate gets the same arithmetic, so equal ones tie exactly. What too few folds cannot give
/// is NaN.
#[must_use]
pub fn pool(scores: &[f64], weights: &[f64], with_errors: bool) -> [Vec<f64>; 2] {
    let count = scores.len().checked_div(weights.len()).unwrap_or(0);
    let total: f64 = weights.iter().sum();
    let folds = || {
        let all = scores.chunks_exact(count.max(1)).zip(weights);
        all.filter(|fold| *fold.1 > 0.0).map(|(scores, weight)| (scores, weight / total))
    };
    let mut means = vec![if total > 0.0 { 0.0 } else { f64::NAN }; count];
    for (scores, share) in folds() {
        means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += share * score);
    }
    if !with_errors {
        return [means, Vec::new()];
    }
    // Deviations are squared relative to the mean, which keeps them in range in any units.
    let size = |mean: f64| mean.abs() + 1e-300;
    let (mut errors, freedom) = (vec![0.0; count], folds().count() as f64 - 1.0);
    for (scores, share) in folds() {
        for ((error, score), &mean) in errors.iter_mut().zip(scores).zip(&means) {
            let relative = (score - mean) / size(mean);
            *error += share / freedom * relative * relative;
        }
    }
    errors.iter_mut().zip(&means).for_each(|(error, &mean)| *error = size(mean) * error.sqrt());
    [means, errors]
}

#[cfg(test)]
mod tests {
    use super::pool;

    #[test]
    fn it_gives_weighted_means_and_errors_and_skips_a_fold_of_no_weight() {
        let scores = [1.0, 1e200, f64::NAN, f64::NAN, 5.0, 5e200];
        let [means, errors] = pool(&scores, &[3.0, 0.0, 1.0], true);
        for (k, unit) in [1.0, 1e200].into_iter().enumerate() {
            assert!((means[k] / unit - 2.0).abs() < 1e-15);
            assert!((errors[k] / unit - 3f64.sqrt()).abs() < 1e-15);
        }
    }

    #[test]
    fn one_fold_has_no_error_and_none_has_no_mean() {
        let [means, errors] = pool(&[2.0, 7.0], &[0.0, 4.0], true);
        assert!(means == [7.0] && errors[0].is_nan());
        assert!(pool(&[2.0, 7.0], &[0.0, 0.0], true).concat().iter().all(|value| value.is_nan()));
    }
}
