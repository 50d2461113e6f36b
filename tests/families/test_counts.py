"""Binomial counts equal their trials one by one, and both kinds of count agree with glmnet."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

import nestnet
from nestnet import ElasticNetCV, LassoCV, LogisticNetCV
from tests.assess import test_guarantee
from tests.engine.test_glmnet import DATA, STORE
from tests.support.comparisons import assert_close, assert_same_model, bits
from tests.support.optimality import assert_path_is_optimal
from tests.support.problems import EXACT, Problem, fold_labels, simulate


def counts(shape="tall", seed=0, **given):
    """Rows of 0 to 8 trials."""
    problem, rng = simulate(shape=shape, **given), np.random.default_rng(seed)
    trials = rng.integers(0, 9, len(problem))
    successes = rng.binomial(trials, expit((problem.y - 3) / 2))
    return problem.but(family="binomial", y=np.column_stack([trials - successes, successes]))


def one_by_one(problem):
    """A row for each trial, and the row that it came from."""
    cells = np.arange(problem.y.size).repeat(problem.y.ravel())
    return problem.rows(cells // 2).but(y=cells % 2), cells // 2


@pytest.mark.parametrize(
    "case",
    json.loads((STORE / "counts.json").read_text()),
    ids=lambda case: f"{case['family']}-{case['shape']}-{case['l1_ratio']}",
)
def test_the_curve_and_the_path_match_glmnet(case):
    data = DATA[case["shape"]]
    problem = Problem(case["family"], np.array(data["X"]), np.array(case["y"]))
    if case["weighted"]:
        weights, offset = np.array(data["weights"]), np.array(data["offsets"])[:, 0]
        problem = problem.but(sample_weight=weights, offset=offset)
    settings = {"l1_ratio": case["l1_ratio"], "lambdas": data["lambdas"], "tol": 1e-9}
    settings |= {} if case["family"] == "binomial" else {"theta": case["theta"]}
    model, coef = (
        problem.fit(cv=data["folds"], scoring="deviance", **settings),
        np.array(case["coef"]),
    )
    assert_close(model.path_.coef, coef[:, 1:], 1e-4)
    assert_close(model.path_.intercept, coef[:, 0], 1e-4)
    assert_allclose(model.curve_.mean, case["mean"], rtol=1e-4)


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse", (4000, 8)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_a_path_of_counts_is_optimal_for_the_trials(shape, l1_ratio):
    problem = counts(shape, weights=True, offset=True)
    settings = {"l1_ratio": l1_ratio, "lambdas": np.geomspace(0.3, 0.003, 12)}
    assert_path_is_optimal(one_by_one(problem)[0], problem.path(**settings), **settings)


@pytest.mark.filterwarnings("ignore::nestnet.DiagnosticWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scoring": "auc", "adaptive": True, "screen": 4},
        {"scoring": "brier", "max_features": 4},
        {"scoring": "average_precision"},
        {"scoring": "mcc", "threshold": "youden"},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}},
    ],
    ids=str,
)
def test_a_nested_run_of_counts_equals_that_of_the_trials(settings):
    problem = counts(weights=True, offset=True)
    (trials, rows), labels = one_by_one(problem), fold_labels(problem)
    result = problem.assess(EXACT | settings, cv=labels)
    expected = trials.assess(EXACT | settings, cv=labels[rows])
    assert result.scores == pytest.approx(expected.scores, rel=1e-6)
    assert result.baseline == pytest.approx(expected.baseline, rel=1e-6)
    assert result.pooled_auc == pytest.approx(expected.pooled_auc)
    assert_close(result.predictions[rows], expected.predictions)
    assert_same_model(result.model, expected.model)
    accuracies = [
        result.model.score(each.X, each.y, each.sample_weight, offset=each.offset)
        for each in (problem, trials)
    ]
    assert accuracies[0] == pytest.approx(accuracies[1])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_rows_of_one_trial_are_labels(form):
    problem = simulate("binomial")
    model = problem.but(y=form(np.eye(2, dtype=int)[problem.y])).fit()
    assert bits(model.coef_) == bits(problem.fit().coef_)
    assert model.classes_.tolist() == [0, 1]


@test_guarantee.spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_held_out_counts_cannot_change_the_fold_model(shape, monkeypatch):
    spoiled = test_guarantee.spoiled

    def with_other_counts(problem, held_out, factor):
        y = np.where(held_out[:, None], 7 * problem.y[:, ::-1] + 1, problem.y)
        return replace(spoiled(problem, held_out, factor), y=y)

    monkeypatch.setattr(test_guarantee, "spoiled", with_other_counts)
    test_guarantee.assert_no_leak(counts(shape), {})


@pytest.mark.parametrize("given", [{"groups": np.arange(160) // 2}, {"time": np.arange(160)}])
def test_counts_are_reported_drawn_and_saved(given, tmp_path):
    problem = counts().but(**given)
    result = problem.assess(cv=5, interval=None if "time" in given else 0.9)
    assert f"a success ({problem.y[:, 1].sum()} in all)" in " ".join(str(result).split())
    assert list(result.to_frame("predictions")["successes"]) == problem.y[:, 1].tolist()
    for kind in ("roc", "calibration"):
        assert len(result.plot(kind, Figure().subplots()).lines) > 1
    result.model.save(tmp_path / "model.json")
    loaded = nestnet.load(tmp_path / "model.json")
    assert bits(loaded.predict_proba(problem.X)) == bits(result.model.predict_proba(problem.X))


def test_each_of_many_targets_has_its_own_trials():
    problems, model = [counts(seed=seed) for seed in range(2)], LogisticNetCV(**EXACT)
    X, labels = problems[0].X, fold_labels(problems[0])
    results = nestnet.nested_cv_many(model, X, np.stack([p.y for p in problems], 1), cv=labels)
    for k, problem in enumerate(problems):
        assert results[k].score == nestnet.nested_cv(model, X, problem.y, cv=labels).score


def test_a_cohort_of_counts_is_scored_as_its_trials():
    problem = counts()
    model, trials = problem.fit(), one_by_one(problem)[0]
    result = nestnet.evaluate(model, problem.X, problem.y, resamples=100)
    assert result.scores == pytest.approx(nestnet.evaluate(model, trials.X, trials.y).scores)
    assert "a success" in " ".join(str(result).split())
    assert len(result.plot("roc", Figure().subplots()).lines) > 1


def test_permuted_counts_keep_their_trials():
    problem = counts()
    test = nestnet.permutation_test(LogisticNetCV(), problem.X, problem.y, cv=4, n_permutations=5)
    share = problem.y[:, 1].sum() / problem.y.sum()
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    assert_allclose(test.null_scores, entropy, rtol=0.05)


@pytest.mark.parametrize(
    ("change", "words"), [([1, -1], "row 0 has -1"), ([1, 0], "no successes"), ([np.nan, 1], "y")]
)
def test_counts_that_cannot_be_fitted_are_refused(change, words):
    with pytest.raises(ValueError, match=words):
        counts().but(y=np.tile(change, (160, 1))).fit()


@pytest.mark.parametrize("theta", [1e9, 1e14])
def test_a_large_theta_is_poisson(theta):
    problem = simulate("poisson", offset=True)
    assert_same_model(problem.but(family="negative_binomial").fit(theta=theta), problem.fit(), 1e-3)


@pytest.mark.parametrize(("theta", "scale"), [(1e-3, 1), (0.5, 1e9), (1e4, 1e6)])
def test_extreme_counts_and_thetas_meet_the_optimality_conditions(theta, scale):
    problem = simulate("negative_binomial")
    X, y = problem.X, scale * problem.y
    model = LassoCV(family="negative_binomial", theta=theta, rule=lambda curve: 20).fit(X, y)
    mean = model.predict(X)
    gradient = (y - mean) / (1 + mean / theta) @ (X - X.mean(axis=0)) / X.std(axis=0) / len(y)
    assert model.coef_.any()
    assert_allclose(np.abs(gradient[model.coef_ != 0]), model.lambda_, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        *[
            ({"family": "negative_binomial", "theta": v}, "needs a positive")
            for v in (None, 0, [1])
        ],
        ({"family": "poisson", "theta": 2}, 'theta applies to family="negative_binomial"'),
        ({"family": "negative_binomial", "theta": 2, "power": 1}, "power applies"),
    ],
)
def test_a_theta_with_no_meaning_is_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        ElasticNetCV(**settings).fit(simulate().X, simulate("poisson").y)


def test_the_deviances_of_two_thetas_are_not_compared():
    models = {str(theta): LassoCV(family="negative_binomial", theta=theta) for theta in (1, 2)}
    with pytest.raises(ValueError, match="deviance of its own"):
        nestnet.compare(models, simulate().X, simulate("poisson").y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "names", [("successes", "failures"), ("cured", "N_Trials"), ("time", "event")], ids=str
)
def test_columns_whose_names_say_that_they_are_other_counts_are_refused(frame, names):
    problem = counts()
    with pytest.raises(ValueError, match=f"columns '{names[0]}' and '{names[1]}', but"):
        LogisticNetCV().fit(problem.X, frame(dict(zip(names, problem.y.T, strict=True))))


def test_the_report_claims_no_sample_weight_for_the_trials():
    problem = counts()
    result = nestnet.nested_cv(LogisticNetCV(lambdas=0.05), problem.X, problem.y, cv=3)
    cohort = nestnet.evaluate(result.model, problem.X, problem.y, interval=None)
    assert "nats per trial" in " ".join(str(result).split())
    assert "sample_weight" not in f"{result}{cohort}"


def test_counts_may_be_a_tuple_of_columns():
    problem, model = counts(), LogisticNetCV(lambdas=[0.1, 0.01])
    X, y = problem.X, problem.y
    pair = pd.Series(y[:, 0], name="failures"), pd.Series(y[:, 1], name="successes")
    ours, theirs = (nestnet.nested_cv(model, X, each, cv=3) for each in (pair, y))
    assert ours.scores == theirs.scores
    assert ours.model.score(X, pair) == theirs.model.score(X, y)
    assert_close(nestnet.fit_many(model, X, {"one": pair})[0].coef_, model.fit(X, y).coef_, 1e-9)
    with pytest.raises(ValueError, match="has the columns 'successes' and 'failures'"):
        model.fit(X, pair[::-1])
