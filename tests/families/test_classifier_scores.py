"""The scores of labels and of whole folds, against scikit-learn's metrics."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from nestnet import Curve, LassoCV, LogisticNetCV, Score, compare, evaluate, nested_cv
from tests.assess.test_guarantee import assert_no_leak
from tests.support.problems import EXACT, LAMBDAS, fold_labels, simulate

OF_LABELS = ("balanced_accuracy", "mcc", "sensitivity", "specificity", "precision", "error")
CALIBRATION = ["calibration_slope", "calibration_intercept"]


def of_labels(name, y, labels, weights, positive):
    """scikit-learn's value. `positive` is a class, or None for the mean over three."""
    overall = {
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
        "error": sk.zero_one_loss,
    }
    if name in overall:
        return overall[name](y, labels, sample_weight=weights)
    if positive is None:
        return np.mean([of_labels(name, y, labels, weights, k) for k in range(3)])
    function = {
        "sensitivity": sk.recall_score,
        "specificity": partial(sk.recall_score, pos_label=False),
        "precision": partial(sk.precision_score, zero_division=0),
    }[name]
    return function(y == positive, labels == positive, sample_weight=weights)


def held_out_labels(problem, result):
    labels = np.empty_like(problem.y)
    for fold in result.folds:
        rows = problem.rows(fold.test)
        labels[fold.test] = fold.model.predict(rows.X, rows.offset)
    return labels


CASES = [
    ("binomial", {}, 1),
    ("binomial", {"pos_label": 0}, 0),
    ("binomial", {"threshold": 0.3}, 1),
    ("binomial", {"pos_label": 0, "threshold": 0.3}, 0),
    ("multinomial", {}, None),
    ("multinomial", {"pos_label": 1}, 1),
]
LEARNED = ("binomial", {"pos_label": 0, "threshold": {"sensitivity": 0.8}}, 0)


@pytest.mark.parametrize(("family", "settings", "positive"), [*CASES, LEARNED])
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights-offsets"])
def test_scores_of_labels_are_those_of_all_the_held_out_rows(family, settings, positive, extras):
    problem = simulate(family, weights=extras, offset=extras)
    result = problem.assess({"lambdas": LAMBDAS} | settings, cv=5, metrics=OF_LABELS)
    labels = held_out_labels(problem, result)
    for name in OF_LABELS:
        expected = of_labels(name, problem.y, labels, problem.sample_weight, positive)
        assert result.scores[name] == pytest.approx(expected), name


@pytest.mark.parametrize(("family", "settings", "positive"), CASES)
@pytest.mark.parametrize("name", OF_LABELS)
def test_tuning_pools_the_labels_of_its_folds(family, settings, positive, name):
    problem = simulate(family, weights=True)
    model = problem.fit(**EXACT, **settings, scoring=name, cv=3)
    for at in (0, 3):
        labels, single = np.empty_like(problem.y), {"lambdas": LAMBDAS[at]} | settings
        for train, test in model.folds_:
            labels[test] = problem.rows(train).fit(**single).predict(problem.X[test])
        score = partial(of_labels, name, positive=positive)
        assert model.curve_.mean[at] == pytest.approx(score(problem.y, labels, problem.weights))
        last = score(problem.y[test], labels[test], problem.weights[test])
        assert model.curve_.fold_scores[-1, at] == pytest.approx(last)


def test_the_standard_error_of_a_linear_score_is_the_usual_one():
    problem, settings = simulate("binomial", weights=True), {"lambdas": LAMBDAS, "cv": 7}
    usual = problem.fit(**settings, scoring="error").curve_
    of_table = problem.fit(**settings, scoring="error", threshold=0.5 + 1e-13).curve_
    np.testing.assert_allclose(of_table.se, usual.se)


@pytest.mark.parametrize("settings", [{}, {"relax": [0.0, 1.0]}, {"max_features": 3}])
@pytest.mark.parametrize("name", ["mcc", "average_precision"])
@pytest.mark.unhealthy
def test_the_automatic_grid_has_the_scores_of_the_same_grid_given(name, settings):
    problem, settings = simulate("binomial"), settings | {"scoring": name, "tol": 1e-9, "cv": 3}
    automatic = problem.fit(**settings).curve_
    given = problem.fit(**settings, lambdas=automatic.lambdas).curve_
    np.testing.assert_allclose(automatic.mean, given.mean, atol=1e-9)


@pytest.mark.parametrize(("family", "settings", "positive"), CASES)
def test_average_precision_is_the_mean_of_the_folds(family, settings, positive):
    problem = simulate(family, weights=True)
    # Rounding makes ties.
    problem = problem.but(X=problem.X[:, :2].round())
    result = problem.assess({"scoring": "average_precision"} | settings, cv=4)
    for fold in result.folds:
        y, weights = problem.y[fold.test], problem.weights[fold.test]
        by_class = [
            sk.average_precision_score(y == k, fold.predictions[:, k], sample_weight=weights)
            for k in (range(3) if positive is None else [positive])
        ]
        assert fold.score == pytest.approx(np.mean(by_class))
    if positive is not None:
        assert fold.baseline == pytest.approx(np.average(y == positive, weights=weights))


def test_leave_one_out_has_scores_of_labels_but_no_average_precision():
    problem = simulate("binomial", (40, 3))
    settings = {"lambdas": LAMBDAS, "scoring": "mcc", "rule": "1se"}
    result = problem.assess(settings, cv="loo", metrics=["precision", "average_precision"])
    assert result.score == pytest.approx(
        sk.matthews_corrcoef(problem.y, held_out_labels(problem, result))
    )
    assert np.isnan(result.scores["average_precision"])
    assert not result.diagnostics
    assert "Unknown, since no fold has a score" in " ".join(repr(result).split())
    with pytest.raises(ValueError, match="no pair of rows from two classes"):
        problem.fit(scoring="average_precision", cv="loo")


def test_folds_that_lack_a_class_count_for_labels_and_not_for_average_precision():
    problem = simulate("binomial")
    groups = np.where((problem.y == 0) & (np.arange(160) < 40), 5, np.arange(160) % 5)
    result = problem.but(groups=groups).assess(cv=6, metrics=["specificity", "average_precision"])
    assert result.scored_folds == {"log_loss": 6, "specificity": 6, "average_precision": 5}
    labels = held_out_labels(problem, result)
    assert result.scores["specificity"] == pytest.approx(np.mean(labels[problem.y == 0] == 0))


def test_folds_can_be_weighed_equally():
    problem, parts = simulate("binomial"), np.digitize(np.arange(160), [20, 50, 100])
    result = problem.assess({"weighting": "fold"}, cv=parts, metrics="mcc")
    weights, labels = 1 / np.bincount(parts)[parts], held_out_labels(problem, result)
    expected = sk.matthews_corrcoef(problem.y, labels, sample_weight=weights)
    assert result.scores["mcc"] == pytest.approx(expected)


def test_the_baseline_draws_labels_at_random_as_often_as_the_model_predicts_them():
    problem = simulate("binomial")
    result = problem.assess(
        {"scoring": "sensitivity", "threshold": 0.2, "lambdas": 0.01}, cv=5, metrics=OF_LABELS
    )
    called = held_out_labels(problem, result).mean()
    chance = {"sensitivity": called, "specificity": 1 - called, "precision": problem.y.mean()}
    assert result.baseline == pytest.approx(
        chance | {"balanced_accuracy": 0.5, "mcc": 0, "error": 0.5}
    )
    assert result.gain == pytest.approx(1 - (1 - result.score) / (1 - called))


@pytest.mark.parametrize("name", ["balanced_accuracy", "average_precision", "precision"])
def test_no_signal_is_found_in_noise_about_as_often_as_by_the_auc(name):
    problem = simulate("binomial", (300, 6))
    rng, rare = np.random.default_rng(0), problem.y * (np.arange(300) % 3 == 0)

    def is_flagged(y, scoring):
        settings = {"scoring": scoring, "lambdas": 0.001, "threshold": 0.17}
        result = problem.but(y=y).assess(settings)
        return "no_signal" in [found.code for found in result.diagnostics]

    assert not is_flagged(rare, name)
    noise = [rng.permutation(rare) for _ in range(30)]
    own, by_auc = (sum(is_flagged(y, each) for y in noise) for each in (name, "auc"))
    assert own == pytest.approx(by_auc, abs=4)


@pytest.mark.parametrize("positive", [0, 1])
def test_calibration_is_a_logistic_fit_to_the_held_out_log_odds(positive):
    problem = simulate("binomial", weights=True)
    result = problem.assess({"pos_label": positive}, cv=5, metrics=CALIBRATION)
    y, odds, weights = (
        problem.y == positive,
        logit(result.predictions[:, positive]),
        problem.weights,
    )
    line = LogisticRegression(C=1e12, tol=1e-10).fit(odds[:, None], y, weights)
    assert result.scores["calibration_slope"] == pytest.approx(line.coef_[0, 0], rel=1e-5)
    intercept = brentq(lambda a: weights @ (y - expit(a + odds)), -5, 5)
    assert result.scores["calibration_intercept"] == pytest.approx(intercept, abs=1e-7)
    assert np.isnan(result.baseline["calibration_slope"])


def test_calibration_follows_the_family():
    problem = simulate()
    result = problem.assess(cv=4, metrics=CALIBRATION)
    line = LinearRegression().fit(result.predictions[:, None], problem.y)
    expected = [line.coef_[0], np.mean(problem.y - result.predictions)]
    assert [result.scores[name] for name in CALIBRATION] == pytest.approx(expected)

    problem = simulate("poisson", offset=True)
    result, exposure = problem.assess(cv=4, metrics=CALIBRATION), np.exp(problem.offset)
    rates = np.log(result.predictions / exposure)[:, None]
    line = PoissonRegressor(alpha=0, tol=1e-10).fit(rates, problem.y / exposure, exposure)
    expected = [line.coef_[0], np.log(problem.y.sum() / result.predictions.sum())]
    assert [result.scores[name] for name in CALIBRATION] == pytest.approx(expected, rel=1e-5)

    problem = simulate("efron")
    result, y = problem.assess(cv=4, metrics=CALIBRATION[0]), problem.y
    cox = CoxPHSurvivalAnalysis(ties="efron")
    cox.fit(result.predictions[:, None], Surv.from_arrays(y[:, 1] > 0, y[:, 0]))
    assert result.scores["calibration_slope"] == pytest.approx(cox.coef_[0], rel=1e-5)


@pytest.mark.unhealthy
def test_a_slope_is_infinite_under_separation_and_unknown_with_no_predictors():
    problem = simulate("binomial")
    easy = problem.but(X=problem.X + 30 * problem.y[:, None])
    assert easy.assess(cv=4, metrics=CALIBRATION).scores["calibration_slope"] == np.inf
    empty = problem.assess({"lambdas": 10.0}, cv=7, metrics=CALIBRATION)
    assert np.isnan(empty.scores["calibration_slope"])


def test_a_score_of_a_whole_fold_can_stand_in_for_a_built_in_one():
    problem = simulate("binomial", weights=True)

    def area(y, probabilities, sample_weight):
        return sk.roc_auc_score(y, probabilities, sample_weight=sample_weight)

    settings = {"lambdas": LAMBDAS, "class_weight": {0: 2.0}}
    own = problem.assess(settings | {"scoring": Score(area)}, cv=3)
    built_in = problem.assess(settings | {"scoring": "auc"}, cv=3)
    np.testing.assert_allclose(own.model.curve_.mean, built_in.model.curve_.mean)
    assert (own.scoring, own.greater_is_better) == ("area", True)
    assert own.score == pytest.approx(built_in.score)
    assert np.isnan(own.gain)
    assert "area (your own score)" in repr(own)


@pytest.mark.parametrize("form", ["text", "first class", "counts"])
def test_scikit_learns_metrics_score_two_classes_as_the_built_in_ones_do(form):
    problem, rng = simulate("binomial"), np.random.default_rng(0)
    y = np.array(["no", "yes"])[problem.y.astype(int)]
    if form == "counts":
        y = np.column_stack([1 - problem.y, problem.y]) + rng.integers(0, 2, (len(y), 2))
    twins = {
        "auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "brier": sk.brier_score_loss,
    }
    for name, function in twins.items():
        settings = {"lambdas": LAMBDAS, "pos_label": "no" if form == "first class" else None}
        own, built_in = (
            nested_cv(LogisticNetCV(scoring=scoring, **settings), problem.X, y, cv=3)
            for scoring in (Score(function), name)
        )
        assert own.greater_is_better == built_in.greater_is_better
        np.testing.assert_allclose(own.model.curve_.mean, built_in.model.curve_.mean)
        assert own.score == pytest.approx(built_in.score)
        external = evaluate(own.model, problem.X, y, metrics=[name], interval=None)
        assert external.score == pytest.approx(external.scores[name])


def test_a_score_takes_its_direction_from_its_name_unless_it_is_told():
    assert not Score(partial(sk.mean_pinball_loss, alpha=0.9)).greater_is_better
    assert not Score(sk.mean_poisson_deviance).greater_is_better
    assert Score(sk.d2_absolute_error_score).greater_is_better
    assert Score(sk.max_error, greater_is_better=True).greater_is_better


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_score_of_labels_is_told_that_it_gets_probabilities(family):
    with pytest.raises(ValueError, match=r"(?s)was given .* probabilities.*needs the prob"):
        simulate(family).fit(lambdas=LAMBDAS, scoring=Score(sk.f1_score))


def test_a_score_that_falls_is_minimised_and_has_a_gain():
    problem = simulate()
    median = Score(sk.median_absolute_error)
    result = problem.assess({"lambdas": LAMBDAS, "scoring": median}, cv=5, interval=0.9)
    curve = result.model.curve_
    assert result.model.lambda_ == curve.lambdas[curve.mean.argmin()]
    assert result.gain == 1 - result.score / result.baseline["median_absolute_error"] > 0
    assert result.interval[0] < result.score < result.interval[1]


@pytest.mark.filterwarnings("ignore:An input array is constant")
def test_a_score_with_no_value_for_constant_predictions_still_tunes():
    problem = simulate()
    rank = Score(lambda y, predictions: spearmanr(y, predictions).statistic)
    result = problem.assess({"lambdas": [50, *LAMBDAS], "scoring": rank}, cv=3)
    assert result.score > 0.6
    assert np.isnan(result.baseline["custom"])
    assert not result.diagnostics


@pytest.mark.parametrize("name", ["mcc", "sensitivity", "average_precision"])
def test_an_interval_stays_within_the_scores_range(name):
    settings = {"lambdas": LAMBDAS[:3], "scoring": name, "threshold": "youden"}
    result = simulate("binomial").assess(settings, cv=5, interval=0.95)
    assert result.baseline[name] < result.interval[0] < result.score < result.interval[1] <= 1


@pytest.mark.parametrize("name", ["mcc", "average_precision"])
def test_a_curve_from_predictions_takes_them(name):
    problem = simulate("binomial")
    model = problem.fit(**EXACT, scoring=name, cv=(folds := fold_labels(problem)))
    predictions = np.empty((160, len(LAMBDAS)))
    for train, test in model.folds_:
        predictions[test] = problem.rows(train).path(**EXACT).predict(problem.X[test])
    curve = Curve.from_predictions(problem.y, predictions, LAMBDAS, folds, scoring=name)
    np.testing.assert_allclose([curve.mean, curve.se], [model.curve_.mean, model.curve_.se])


@pytest.mark.parametrize("name", ["balanced_accuracy", "average_precision"])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.unhealthy
def test_held_out_rows_cannot_change_a_model_tuned_by_them(family, name):
    assert_no_leak(simulate(family), {"scoring": name}, [1e12])


def test_what_has_no_meaning_is_refused_by_name():
    two, three = simulate("binomial"), simulate("multinomial")
    with pytest.raises(ValueError, match="scoring cannot be 'calibration_slope'"):
        two.fit(scoring="calibration_slope")
    with pytest.raises(ValueError, match=r"'calibration_slope'.* but y has 3 classes"):
        three.assess(metrics=CALIBRATION)
    with pytest.raises(ValueError, match=r"scoring must be one of .* not 'mcc'"):
        LassoCV(scoring="mcc").fit(two.X, two.y)
    with pytest.raises(ValueError, match=r"Pass nestnet.Score\(roc_auc_score\)"):
        two.fit(scoring=sk.roc_auc_score)
    with pytest.raises(TypeError, match="Score takes a function"):
        Score("r2")
    with pytest.raises(TypeError, match="must return one number for the whole fold"):
        nested_cv(LassoCV(), two.X, two.y, metrics=Score(lambda y, p: abs(y - p)))
    with pytest.raises(TypeError, match="takes no sample_weight"):
        simulate(weights=True).fit(scoring=Score(lambda y, p: np.max(y - p)))
    for scoring in ("precision", Score(sk.average_precision_score)):
        models = {str(k): LogisticNetCV(scoring=scoring, pos_label=k) for k in (0, 1)}
        with pytest.raises(ValueError, match="their class of interest differs"):
            compare(models, two.X, two.y)
