"""External validation: scores, the training rows' baseline and risk groups, and intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

import nestnet
from nestnet import CoxNetCV, LassoCV, LogisticNetCV, evaluate
from tests.results.test_plots import render
from tests.stored import cases
from tests.stored.make import FOLDER
from tests.support.problems import FAMILIES, SURVIVAL, simulate

FIXED = {"lambdas": [0.02]}
TRAIN, TEST = np.arange(150), np.arange(150, 300)


def external(model, problem, **keywords):
    given = problem._given("sample_weight", "offset", "groups")
    return evaluate(model, problem.X, problem.y, **given, **{"resamples": 100} | keywords)


def split(family, **options):
    problem = simulate(family, (300, 4), **options)
    return problem.rows(TRAIN), problem.rows(TEST)


def untied():
    problem = simulate("breslow", (300, 4))
    problem = problem.but(y=problem.y + np.outer(np.random.default_rng(0).random(300), [1, 0]))
    return problem.rows(TRAIN), problem.rows(TEST)


def codes(result):
    return [found.code for found in result.diagnostics]


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_scores_and_baseline_are_those_of_a_single_outer_split(family, extras, tmp_path):
    problem = simulate(family, (300, 4), weights=extras, offset=extras)
    nested = problem.assess(FIXED, cv=[(TRAIN, TEST)])
    nested.model.save(tmp_path / "model.json")
    result = external(nested.model, problem.rows(TEST))
    # A fold's Cox deviance takes in the training rows' risk sets.
    for name in ["concordance"] if family in SURVIVAL else nested.scores:
        assert result.scores[name] == pytest.approx(nested.scores[name])
        assert result.baseline[name] == pytest.approx(nested.baseline[name], rel=1e-4)
    for name, (low, high) in result.intervals.items():
        assert low < result.scores[name] < high
    assert result.gain_interval[0] < result.gain < result.gain_interval[1]
    loaded = external(nestnet.load(tmp_path / "model.json"), problem.rows(TEST))
    for name in ("scores", "baseline", "intervals", "predictions", "risk_cuts"):
        np.testing.assert_equal(getattr(loaded, name), getattr(result, name))
    assert "own_baseline" not in codes(loaded)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_classifiers_baseline_is_the_training_prevalence_without_class_weights():
    train, test = split("binomial", weights=True)
    train = train.rows(np.flatnonzero((train.y == 0) | (TRAIN % 3 == 0)))
    model = train.fit(class_weight="balanced", **FIXED)
    result, weights = external(model, test), test.sample_weight
    prevalence = np.full(150, np.average(train.y, weights=train.sample_weight))
    for found, risk in (
        (result.scores, model.predict_proba(test.X)[:, 1]),
        (result.baseline, prevalence),
    ):
        assert found["log_loss"] == pytest.approx(
            metrics.log_loss(test.y, risk, sample_weight=weights)
        )
        assert found["auc"] == pytest.approx(
            metrics.roc_auc_score(test.y, risk, sample_weight=weights)
        )


@pytest.mark.parametrize(
    "settings",
    [{}, {"fit_intercept": False}, {"standardize": False}, {"preprocess": StandardScaler()}],
    ids=str,
)
def test_a_regressions_baseline_is_the_training_mean(settings):
    train, test = split("gaussian", weights=True)
    result = external(train.fit(**settings), test.but(y=test.y + 2))
    mean = np.full(150, np.average(train.y, weights=train.sample_weight))
    expected = metrics.r2_score(test.y + 2, mean, sample_weight=test.sample_weight)
    assert result.baseline["r2"] == pytest.approx(expected)


def test_scores_at_a_horizon_use_the_cohorts_censoring_and_the_training_survival():
    train, test = untied()
    model = train.fit(**FIXED)
    result, y = external(model, test, horizons=[6]), Surv.from_arrays(*test.y.T[::-1])
    capped = Surv.from_arrays(y["event"] & (y["time"] < 7), np.minimum(y["time"], 7))
    null = train.fit(lambdas=[1e3]).predict_survival(test.X, [6])
    for found, curve in (
        (result.scores, model.predict_survival(test.X, [6])),
        (result.baseline, null),
    ):
        assert found["brier@6"] == pytest.approx(brier_score(y, capped, curve, [6])[1][0])
    risk = model.predict(test.X)
    assert result.scores["auc@6"] == pytest.approx(cumulative_dynamic_auc(y, capped, risk, [6])[1])
    harrell = concordance_index_censored(y["event"], y["time"], risk)[0]
    assert result.scores["concordance"] == pytest.approx(harrell)
    assert set(result.intervals) == set(result.scores)
    assert f"AUC {result.scores['auc@6']:.3f}" in result.plot("roc").lines[1].get_label()


def test_risk_groups_keep_the_training_cut_points():
    train, test = untied()
    model = train.fit(**FIXED)
    assert np.bincount(np.digitize(model.predict(train.X), model.risk_cuts_)).tolist() == [50] * 3
    sicker = test.rows(np.argsort(model.predict(test.X))[70:])
    result = external(model, sicker)
    expected = np.array(["low", "middle", "high"])[
        np.digitize(result.predictions, model.risk_cuts_)
    ]
    assert result.to_frame("predictions")["risk_group"].tolist() == expected.tolist()
    labels = [text.get_text() for text in result.plot("survival").get_legend().get_texts()]
    assert labels == ["middle risk", "high risk"]


def test_strata_and_start_times_score_as_the_model_does():
    (train, test), site = untied(), np.array(["a", "b", "c"])[TRAIN % 3]
    model = CoxNetCV(**FIXED).fit(train.X, train.y, strata=site)
    late = np.c_[test.y[:, 0] / 3, test.y]
    result = evaluate(model, test.X, late, strata=site, resamples=100)
    assert result.scores["concordance"] == model.score(test.X, late, strata=site)
    render(result.plot())
    with pytest.raises(ValueError, match="later starts"):
        evaluate(model, test.X, late, strata=site, horizons=6)
    with pytest.raises(ValueError, match="Pass strata="):
        evaluate(model, test.X, test.y)
    moved = np.where(site == "c", "new", site)
    partly = evaluate(model, test.X, test.y, strata=moved, horizons=6, interval=None)
    known = moved != "new"
    alone = evaluate(model, test.X[known], test.y[known], strata=moved[known], horizons=6)
    assert partly.scores["brier@6"] == alone.scores["brier@6"]
    assert "50 rows at 6" in str(partly.diagnostics)
    with pytest.raises(ValueError, match="no baseline hazard there"):
        evaluate(model, test.X, test.y, strata=["new"] * 150, horizons=6)


def test_the_slopes_interval_in_small_strata_is_about_as_wide_as_the_slope_varies():
    rng, strata = np.random.default_rng(0), np.arange(3000) // 20

    def cohort():
        X = rng.normal(size=(3000, 2))
        return X, (rng.exponential(np.exp(-X @ [0.7, -0.5])), rng.random(3000) < 0.7)

    model, asked = CoxNetCV(**FIXED).fit(*cohort(), strata=strata), "calibration_slope"
    results = [
        evaluate(model, *cohort(), strata=strata, metrics=[asked], interval=level)
        for level in [0.95] * 3 + [None] * 100
    ]
    width = np.mean([np.ptp(result.intervals[asked]) for result in results[:3]])
    assert width == pytest.approx(3.92 * np.std([r.scores[asked] for r in results]), rel=0.25)


def test_matched_pairs_are_resampled_as_independent_sets():
    rng, sets = np.random.default_rng(0), np.arange(200).repeat(2)
    y = np.c_[np.ones(400), np.tile([1, 0], 200)]
    X = rng.normal(size=(400, 2)) + 0.5 * y[:, 1:]
    model = CoxNetCV(**FIXED).fit(X, y, strata=sets, groups=sets)
    result = evaluate(model, X, y, strata=sets, groups=sets, resamples=400)
    won = round(200 * result.scores["concordance"])
    expected = stats.binomtest(won, 200).proportion_ci(method="wilson")
    assert result.intervals["concordance"] == pytest.approx(tuple(expected), abs=0.008)


def test_intervals_agree_with_scipys_bootstrap_on_a_large_cohort():
    problem = simulate("binomial", (1500, 4))
    result = external(problem.rows(TRAIN).fit(**FIXED), problem, resamples=500)
    y, risk = problem.y, result.predictions[:, 1]

    def statistics(rows, axis):
        ranks, cases = stats.rankdata(risk[rows], axis=axis), y[rows].sum(axis)
        auc = ((ranks * y[rows]).sum(axis) - cases * (cases + 1) / 2) / (cases * (1500 - cases))
        return np.array([auc, ((y - risk)[rows] ** 2).mean(axis)])

    ends = stats.bootstrap(
        [np.arange(1500)], statistics, n_resamples=500, method="percentile", random_state=0
    ).confidence_interval
    found = np.array([result.intervals["auc"], result.intervals["brier"]])
    assert found == pytest.approx(np.transpose(ends), abs=0.004)


def test_whole_groups_are_resampled_so_copies_add_no_precision():
    train, test = split("binomial")
    model, rows = train.fit(**FIXED), np.arange(150).repeat(4)
    once, copied = external(model, test), external(model, test.rows(rows).but(groups=rows))
    for name in ("log_loss", "brier", "auc"):
        assert copied.intervals[name] == pytest.approx(once.intervals[name])


def test_rows_without_weight_change_nothing():
    train, test = untied()
    model, kept = train.fit(**FIXED), TRAIN % 4 > 0
    weighted = external(model, test.but(sample_weight=1.0 * kept), horizons=6)
    for name, ends in external(
        model, test.rows(np.flatnonzero(kept)), horizons=6
    ).intervals.items():
        assert weighted.intervals[name] == pytest.approx(ends)


def test_a_perfect_score_still_has_an_interval_with_a_width():
    X = np.r_[-np.ones(30), np.ones(30)][:, None] * np.linspace(1, 2, 60)[:, None]
    result = evaluate(LogisticNetCV(**FIXED).fit(X, X[:, 0] > 0), X, X[:, 0] > 0)
    assert 0.85 < result.intervals["auc"][0] < 0.9
    assert 0.05 < result.intervals["error"][1] < 0.08


def test_few_groups_give_scores_but_no_intervals():
    train, test = split("gaussian")
    result = external(train.fit(**FIXED), test.but(groups=TRAIN % 3))
    assert (result.intervals, result.interval, codes(result)) == ({}, None, ["few_groups"])
    assert list(result.to_frame()) == ["metric", "score", "baseline"]


def test_a_cohort_may_lack_a_class_but_cannot_add_one():
    train, test = split("multinomial")
    labels = np.array(["a", "b", "c"])
    model, part = train.but(y=labels[train.y]).fit(**FIXED), test.rows(np.flatnonzero(test.y))
    result = evaluate(model, part.X, pd.Series([" a", "b ", "C"])[part.y].tolist(), resamples=100)
    expected = metrics.log_loss(part.y, model.predict_proba(part.X), labels=[0, 1, 2])
    assert (result.score, codes(result)) == (pytest.approx(expected), ["few_events"])
    render(result.plot())
    pyplot.close("all")
    with pytest.raises(ValueError, match=r"y has 'd' in row 1, but the model's classes are \['a'"):
        evaluate(model, test.X[:3], ["a", "d", "b"])


def test_a_model_file_of_version_1_takes_its_baseline_from_the_cohort_and_says_so():
    model = nestnet.load(FOLDER / "models-1" / "two_classes.model.json")
    y = np.where(cases.ROWS % 4 == 0, "case", "control")
    result = evaluate(model, cases.X, y, interval=None)
    assert result.baseline["brier"] == pytest.approx(0.25 * 0.75)
    assert "own_baseline" in codes(result)
    cox = nestnet.load(FOLDER / "models-1" / "cox_offset_weights.model.json")
    y = np.c_[1.0 + cases.ROWS % 9, cases.ROWS % 4 > 0]
    result = evaluate(cox, cases.X, y, offset=cases.OFFSET, horizons=4, interval=None)
    assert np.unique(result.risk_groups, return_counts=True)[1].tolist() == [20] * 3
    assert np.isfinite(result.baseline["brier@4"])


def test_refitting_the_model_or_changing_the_inputs_leaves_an_evaluation_as_it_was():
    train, test = split("gaussian")
    model, y = train.fit(**FIXED), test.y.copy()
    result = evaluate(model, test.X, y)
    report = repr(result)
    model.set_params(lambdas=[9.0]).fit(train.X, train.y)
    y[:] = 0
    assert repr(result) == report
    assert result.y.tolist() == test.y.tolist()


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"model": LassoCV()}, NotFittedError, "not fitted"),
        ({"model": simulate().assess(FIXED, cv=2)}, TypeError, r"result\.model"),
        ({"y": None}, ValueError, "y is None"),
        ({"y": np.zeros(7)}, ValueError, "y has 7"),
        ({"interval": 95}, ValueError, "interval must be between 0 and 1"),
        ({"resamples": 5}, ValueError, "resamples must be a whole number of at least 100"),
        ({"horizons": 3}, ValueError, "CoxNetCV"),
        ({"strata": np.zeros(150)}, ValueError, "strata"),
        ({"offset": np.zeros(150)}, ValueError, "fitted without an offset"),
        ({"metrics": "auc"}, ValueError, "metrics must be one of"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_input_is_refused_by_name(changes, error, words):
    train, test = split("gaussian")
    with pytest.raises(error, match=words):
        evaluate(**{"model": train.fit(**FIXED), "X": test.X, "y": test.y} | changes)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_model_of_many_targets_keeps_its_baseline(family):
    train, test = split(family)
    models = nestnet.fit_many(train.model(l1_ratio=0, **FIXED), train.X, {"a": train.y})
    alone = train.fit(l1_ratio=0, **FIXED)
    found, expected = (external(m, test, interval=None) for m in (models["a"], alone))
    assert found.baseline == pytest.approx(expected.baseline, nan_ok=True)


def test_labels_are_scored_at_the_models_own_threshold_for_its_positive_class(tmp_path):
    train, test = split("binomial")
    train.fit(pos_label=0, threshold={"sensitivity": 0.95}, cv=3).save(tmp_path / "model.json")
    model = nestnet.load(tmp_path / "model.json")
    result, labels = external(model, test), model.predict(test.X)
    assert model.threshold_ < 0.45
    assert result.scores["sensitivity"] == pytest.approx(np.mean(labels[test.y == 0] == 0))
    assert result.scores["specificity"] == pytest.approx(np.mean(labels[test.y == 1] == 1))
    assert result.scores["error"] == pytest.approx(np.mean(labels != test.y))
    assert "It predicts class 0 where" in repr(result)
    eta = model.decision_function(test.X)[:, None]
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(eta, test.y).coef_[0, 0]
    assert result.scores["calibration_slope"] == pytest.approx(slope, rel=1e-4)
    assert set(result.intervals) == set(result.scores)


def test_several_responses_and_a_users_scores_get_intervals():
    train, test = split("gaussian")
    model = nestnet.MultiTaskNetCV(**FIXED).fit(
        train.X, np.c_[train.y, 3 * train.X[:, 0] - train.y]
    )
    Y = np.c_[test.y, 3 * test.X[:, 0] - test.y]
    own = nestnet.Score(metrics.median_absolute_error, greater_is_better=False)
    result = evaluate(model, test.X, Y, metrics=["r2", own], resamples=100)
    expected = metrics.r2_score(Y, model.predict(test.X), multioutput="variance_weighted")
    assert result.scores["r2"] == pytest.approx(expected)
    for name, score in result.scores.items():
        assert (
            0.6 * score
            < result.intervals[name][0]
            < score
            < result.intervals[name][1]
            < 1.5 * score
        )


@pytest.mark.parametrize("family", ["binomial", "breslow"])
def test_resamples_on_threads_give_the_same_intervals(family, monkeypatch):
    monkeypatch.setattr("nestnet._assess.external.bootstrap._MANY_ROWS", 0)
    train, test = split(family)
    one, three = (external(train.fit(n_threads=count, **FIXED), test) for count in (1, 3))
    assert (one.intervals, one.gain_interval) == (three.intervals, three.gain_interval)
