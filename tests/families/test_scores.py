"""Metrics, weightings, baselines and selection rules."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sksurv.metrics import concordance_index_censored

from nestnet import Curve
from tests.support.comparisons import assert_close
from tests.support.likelihoods import POWERS, deviance, response, unpenalised_fit, with_offset
from tests.support.plain_loop import mean_loss, pooled
from tests.support.problems import (
    CLASSIFIERS,
    EXACT,
    FAMILIES,
    LAMBDAS,
    SURVIVAL,
    fold_labels,
    pairs_of,
    simulate,
)

UNEVEN = np.random.default_rng(0).choice(4, size=160, p=[0.1, 0.2, 0.3, 0.4])


def pinball(y, predictions):
    return np.maximum(0.8 * (y - predictions), 0.2 * (predictions - y))


def error(y, probabilities, sample_weight):
    return metrics.zero_one_loss(y, probabilities.argmax(axis=1), sample_weight=sample_weight)


def brier(y, probabilities, sample_weight):
    """Each class against the rest, summed; for two classes, the second alone."""
    classes = range(probabilities.shape[1]) if probabilities.shape[1] > 2 else [1]
    one = partial(metrics.brier_score_loss, sample_weight=sample_weight)
    return sum(one(y == k, probabilities[:, k]) for k in classes)


def twice_log_loss(y, probabilities, sample_weight):
    return 2 * metrics.log_loss(y, probabilities, sample_weight=sample_weight)


def auc(y, probabilities, sample_weight):
    return metrics.roc_auc_score(y, probabilities[:, 1], sample_weight=sample_weight)


def concordance(y, risk, sample_weight):
    return concordance_index_censored(y[:, 1] == 1, y[:, 0], risk, tied_tol=0)[0]


POOLED = [
    ("gaussian", "mse", metrics.mean_squared_error),
    ("gaussian", "rmse", metrics.root_mean_squared_error),
    ("gaussian", "mae", metrics.mean_absolute_error),
    ("gaussian", "r2", metrics.r2_score),
    ("gaussian", pinball, partial(metrics.mean_pinball_loss, alpha=0.8)),
    ("poisson", "mse", metrics.mean_squared_error),
    *[(f, "deviance", partial(metrics.mean_tweedie_deviance, power=p)) for f, p in POWERS.items()],
    *[(family, "log_loss", metrics.log_loss) for family in CLASSIFIERS],
    *[(family, "deviance", twice_log_loss) for family in CLASSIFIERS],
    *[(family, "brier", brier) for family in CLASSIFIERS],
    *[(family, "error", error) for family in CLASSIFIERS],
]


def held_out_predictions(problem, labels):
    """Out-of-fold predictions at each λ, from fits with no tuning."""
    return [problem.assess({"lambdas": [penalty]}, cv=labels).predictions for penalty in LAMBDAS]


@pytest.mark.parametrize(("family", "scoring", "reference"), POOLED)
def test_scores_and_curves_pool_held_out_rows_as_scikit_learn_does(family, scoring, reference):
    problem = simulate(family, weights=True, offset=True)
    measure = partial(reference, problem.y, sample_weight=problem.weights)
    result = problem.assess(EXACT | {"scoring": scoring}, cv=UNEVEN)
    assert result.score == pytest.approx(measure(result.predictions))

    curve = np.array([measure(each) for each in held_out_predictions(problem, UNEVEN)])
    assert_close(result.model.curve_.mean, curve)
    best = curve.max() if scoring == "r2" else curve.min()
    assert result.tuning_score == pytest.approx(best)
    assert curve[LAMBDAS.index(result.model.lambda_)] == pytest.approx(best)


@pytest.mark.parametrize(
    ("family", "weights", "scoring", "reference"),
    [
        ("binomial", True, "auc", auc),
        ("efron", False, "concordance", concordance),
        ("gaussian", True, "mse", metrics.mean_squared_error),
    ],
)
@pytest.mark.parametrize("weighting", ["fold", "observation"])
def test_fold_scores_are_combined_by_the_weighting(family, weights, scoring, reference, weighting):
    problem = simulate(family, weights=weights)
    tests = [test for _, test in pairs_of(UNEVEN)]
    totals = [problem.weights[test].sum() if weighting == "observation" else 1 for test in tests]

    def by_fold(predictions):
        y, w = problem.y, problem.weights
        return [reference(y[test], predictions[test], sample_weight=w[test]) for test in tests]

    result = problem.assess(EXACT | {"scoring": scoring, "weighting": weighting}, cv=UNEVEN)
    assert [fold.score for fold in result.folds] == pytest.approx(by_fold(result.predictions))
    assert result.score == pytest.approx(pooled(by_fold(result.predictions), totals)[0])

    fold_scores = np.transpose([by_fold(each) for each in held_out_predictions(problem, UNEVEN)])
    mean, se = pooled(fold_scores, totals)
    assert_close(result.model.curve_.fold_scores, fold_scores)
    assert_close(result.model.curve_.mean, mean)
    assert_close(result.model.curve_.se, se)
    assert result.tuning_score == pytest.approx(mean.min() if scoring == "mse" else mean.max())


@pytest.mark.parametrize("ties", SURVIVAL)
def test_cox_deviance_is_that_of_all_rows_minus_that_of_the_training_rows(ties):
    problem = simulate(ties, weights=True, offset=True)

    def held_out_deviance(train, coef):
        eta = with_offset(problem, problem.X @ coef)
        return deviance(problem, eta) - deviance(problem.rows(train), eta[train])

    result = problem.assess(EXACT, cv=UNEVEN)
    total = sum(held_out_deviance(fold.train, fold.model.coef_) for fold in result.folds)
    assert result.score == pytest.approx(total / problem.weights.sum())
    fold_scores = result.model.curve_.fold_scores
    for (train, test), scores in zip(pairs_of(UNEVEN), fold_scores, strict=True):
        expected = [held_out_deviance(train, c) for c in problem.rows(train).path(**EXACT).coef]
        assert_close(scores * problem.weights[test].sum(), expected)


def test_folds_without_a_pair_are_skipped_and_no_pair_at_all_is_an_error():
    problem, settings = simulate("binomial"), {"lambdas": [0.05], "scoring": "auc"}
    labels = np.where((UNEVEN == 0) & (problem.y == 0), 1, UNEVEN)
    result = problem.assess(settings | {"weighting": "fold"}, cv=labels)
    kept = [auc(problem.y[fold.test], fold.predictions, None) for fold in result.folds[1:]]
    assert result.score == pytest.approx(np.mean(kept))
    with pytest.raises(ValueError, match=r"(?i)auc"):
        problem.rows(np.arange(30)).assess(settings, cv="loo")


def test_further_metrics_score_the_same_predictions():
    problem = simulate()
    result = problem.assess(EXACT, cv=4, metrics=["mse", "mae", "r2"])
    assert result.score == result.scores["mse"] == problem.assess(EXACT, cv=4).score
    assert result.scores["mae"] == pytest.approx(np.abs(problem.y - result.predictions).mean())
    assert result.scores["r2"] == pytest.approx(metrics.r2_score(problem.y, result.predictions))
    assert result.baseline.keys() == result.scores.keys()


@pytest.mark.parametrize("family", [f for f in FAMILIES if f not in SURVIVAL])
def test_the_baseline_is_the_intercept_and_offset_on_the_same_folds(family):
    problem = simulate(family, weights=True, offset=True)
    eta = problem.offset.copy()
    for train, test in pairs_of(UNEVEN):
        eta[test] += (unpenalised_fit(problem.rows(train)) - problem.offset[train])[0]
    result = problem.assess(EXACT | {"fit_intercept": False}, cv=UNEVEN, metrics=["deviance"])
    assert result.baseline["deviance"] == pytest.approx(
        deviance(problem, eta) / problem.weights.sum()
    )


@pytest.mark.parametrize(("family", "metric"), [("binomial", "auc"), ("efron", "concordance")])
def test_the_baseline_ranks_no_better_than_chance(family, metric):
    assert simulate(family).assess(EXACT, cv=4, metrics=[metric]).baseline[metric] == pytest.approx(
        0.5
    )


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "gamma"])
def test_the_default_scoring_depends_on_the_family(family):
    problem = simulate(family)
    result = problem.assess(EXACT, cv=4)
    assert result.score == pytest.approx(mean_loss(problem, result.predictions))


@pytest.mark.parametrize("family", FAMILIES)
def test_predictions_are_each_fold_models_own_in_the_input_order(family):
    problem = simulate(family, offset=True)
    result = problem.assess(EXACT, cv=4)
    for fold in result.folds:
        held_out = problem.rows(fold.test)
        assert np.array_equal(result.predictions[fold.test], fold.predictions)
        assert_close(fold.predictions, held_out.predictions(fold.model), 1e-10)
        if family == "multinomial":
            eta = held_out.X @ fold.model.coef_.T + fold.model.intercept_ + held_out.offset
            assert_close(fold.predictions, response(family, eta), 1e-10)


def test_rmse_and_its_standard_error_derive_from_the_pooled_mse():
    mse, rmse = (simulate().fit(scoring=name, **EXACT).curve_ for name in ("mse", "rmse"))
    assert_close(rmse.mean, np.sqrt(mse.mean))
    assert_close(rmse.se, np.sqrt(mse.mean + mse.se) - np.sqrt(mse.mean))


@pytest.mark.parametrize(
    ("family", "scoring", "sign"),
    [("gaussian", "mse", 1), ("gaussian", "r2", -1), ("binomial", "auc", -1)],
)
def test_1se_takes_the_largest_penalty_within_a_standard_error_at_the_best_mixing(
    family, scoring, sign
):
    model = simulate(family).fit(l1_ratio=[0.05, 1.0], rule="1se", scoring=scoring, cv=5)
    curve = model.curve_
    loss, best = sign * curve.mean, curve.select("min")
    assert loss[best] == loss.min()
    near = (loss <= loss[best] + curve.se[best]) & (curve.l1_ratios == curve.l1_ratios[best])
    assert model.l1_ratio_ == curve.l1_ratios[best]
    assert model.lambda_ == curve.lambdas[near].max() > curve.lambdas[best]


def test_a_tie_goes_to_the_largest_penalty():
    predictions = np.array([[1, 1, 1, 5]] * 4)
    curve = Curve.from_predictions(np.zeros(4), predictions, [0.1, 2, 1, 9], [0, 0, 1, 1])
    assert curve.lambdas[curve.select("min")] == 2


def test_a_custom_rule_chooses_in_every_fold():
    result = simulate().assess(EXACT | {"rule": lambda curve: curve.mean.argsort()[-2]}, cv=4)
    assert {fold.model.lambda_ for fold in result.folds} == {result.model.lambda_} == {LAMBDAS[1]}


def test_a_curve_from_held_out_predictions_is_the_curve_that_tuning_finds():
    problem = simulate(weights=True)
    labels = fold_labels(problem)
    predictions = np.transpose(held_out_predictions(problem, labels))
    curve = Curve.from_predictions(
        problem.y, predictions, LAMBDAS, labels, scoring="mae", sample_weight=problem.weights
    )
    expected = problem.fit(cv=labels, scoring="mae", **EXACT).curve_
    assert_close(curve.mean, expected.mean)
    assert_close(curve.se, expected.se)


def test_selection_frequency_is_the_share_of_fold_models_that_use_each_column():
    result = simulate().assess(EXACT, cv=5)
    shares = np.mean([fold.model.coef_ != 0 for fold in result.folds], axis=0)
    assert [result.selection_frequency.get(f"x{j}", 0) for j in range(6)] == pytest.approx(shares)


def test_a_cox_model_scores_by_concordance():
    problem = simulate("efron")
    model = problem.fit(**EXACT)
    risk = model.predict(problem.X)
    assert model.score(problem.X, problem.y) == pytest.approx(concordance(problem.y, risk, None))
