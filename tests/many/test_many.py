"""Many targets give what a loop gives, however they are batched."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold, StratifiedKFold

from nestnet import (
    CoxNetCV,
    LassoCV,
    LogisticNetCV,
    RidgeCV,
    _core,
    fit_many,
    nested_cv,
    nested_cv_many,
)
from nestnet._assess import call
from nestnet._many import batches as _batches, workload
from tests.support.comparisons import assert_same_bits, bits, fingerprint, listed
from tests.support.problems import LAMBDAS, simulate, with_holes


def targets(problem, count=3):
    """The problem's y and shuffled copies of it, which choose other λ and other columns."""
    rng = np.random.default_rng(0)
    return np.stack([problem.y, *(rng.permutation(problem.y) for _ in range(count - 1))], axis=1)


def assert_same_result(result, other):
    """Every bit is the same, the fold models' paths aside."""
    for name in ("score", "repeat_scores", "predictions", "tuning_score", "interval", "y"):
        assert bits(getattr(result, name)) == bits(getattr(other, name)), name
    for name in ("scores", "baseline", "unpenalised_scores"):
        np.testing.assert_equal(getattr(result, name), getattr(other, name))
    assert result.diagnostics == other.diagnostics
    assert listed(result.folds) == listed(other.folds)
    assert_same_bits(result.model, other.model)
    for fold, other_fold in zip(result.folds, other.folds, strict=True):
        first, second = fingerprint(fold.model), fingerprint(other_fold.model)
        assert [k for k in first if first[k] != second[k] and not k.startswith("path_")] == []


def assert_equals_a_loop(model, X, Y, **keywords):
    results = nested_cv_many(model, X, Y, **{"cv": 4} | keywords)
    keywords.pop("n_jobs", None)
    assert len(results) == Y.shape[1]
    for k, result in enumerate(results):
        assert_same_result(result, nested_cv(model, X, Y[:, k], **{"cv": 4} | keywords))


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
def test_gaussian_targets_equal_a_loop(shape, l1_ratio):
    problem = simulate(shape=shape)
    Y = targets(problem, 7) * [1, 1e6, 1e-6, 0, 1, 1, 1]
    assert_equals_a_loop(problem.model(l1_ratio=l1_ratio), problem.X, Y)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial", "efron"])
def test_every_family_equals_a_loop_with_weights_offsets_and_groups(family):
    problem = simulate(family, weights=True, offset=True)
    given = {"sample_weight": problem.sample_weight, "offset": problem.offset}
    model = problem.model(lambdas=LAMBDAS)
    assert_equals_a_loop(model, problem.X, targets(problem), groups=np.arange(160) // 8, **given)


class ByRank:
    """A splitter that reads y."""

    def split(self, X, y, groups):
        labels = np.argsort(np.argsort(y)) % 4
        return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(4)]


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ({"screen": [2, 4], "l1_ratio": [0.2, 1.0], "relax": [0.0, 1.0]}, {}),
        ({"scoring": lambda y, predictions: np.abs(y - predictions) ** 1.5}, {}),
        ({"scoring": "r2", "rule": "1se", "cv": 3}, {"repeats": 2, "random_state": 5}),
        ({"lambdas": 0.1}, {"cv": KFold(3), "metrics": "mae"}),
        ({}, {"cv": [(np.arange(100), np.arange(100, 160))]}),
        ({}, {"time": np.arange(160)}),
        ({}, {"interval": 0.9}),
        ({"preprocess": SelectKBest(f_regression, k=2)}, {}),
        ({}, {"cv": ByRank()}),
        ({"cv": ByRank()}, {}),
    ],
)
def test_other_procedures_equal_a_loop(settings, keywords):
    problem = simulate()
    model = problem.model(**{"lambdas": LAMBDAS} | settings)
    assert_equals_a_loop(model, problem.X, targets(problem), **keywords)


def test_a_target_has_its_unpenalised_model_though_another_in_its_batch_has_none():
    def factors(X, y):
        return {"x0": 0} if y.mean() > 50 else {}

    problem = simulate()
    model, Y = LassoCV(lambdas=LAMBDAS, penalty_factor=factors), problem.y[:, None] + [100, 0]
    results = nested_cv_many(model, problem.X, Y, cv=4)
    assert [result.unpenalised_scores is None for result in results] == [False, True]
    assert_equals_a_loop(model, problem.X, Y)


def test_a_stratified_splitter_sees_each_target():
    problem = simulate("multinomial")
    assert_equals_a_loop(LassoCV(), problem.X, targets(problem) * 1.0, cv=StratifiedKFold(4))


def test_a_frame_with_gaps_and_categories_equals_a_loop():
    problem = with_holes(simulate())
    X = pd.DataFrame(problem.X).assign(site=["rare", *"abc" * 53])
    assert_equals_a_loop(LassoCV(impute="mean"), X, targets(problem))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, size):
    monkeypatch.setattr(_batches, "_MOST", size)
    problem = simulate(shape=(3000, 20))
    assert_equals_a_loop(RidgeCV(), problem.X, targets(problem, 5))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing(backend):
    problem = simulate()
    with joblib.parallel_config(backend=backend):
        assert_equals_a_loop(LassoCV(), problem.X, targets(problem, 5), n_jobs=2)


def test_each_training_set_is_prepared_once_for_all_targets(monkeypatch):
    problem, run, sizes = simulate(shape=(2000, 30)), _core.run, []
    monkeypatch.setattr(
        _core, "run", lambda tasks, *rest: sizes.append(len(tasks)) or run(tasks, *rest)
    )
    nested_cv(LassoCV(lambdas=LAMBDAS), problem.X, problem.y)
    alone = sum(sizes)
    nested_cv_many(LassoCV(lambdas=LAMBDAS), problem.X, targets(problem, 20))
    assert sum(sizes) == 2 * alone


@pytest.mark.parametrize(
    ("form", "names"),
    [
        (lambda Y: Y.tolist(), ["y0", "y1", "y2"]),
        (sparse.csr_array, ["y0", "y1", "y2"]),
        (lambda Y: pd.DataFrame(Y, columns=[7, 8, 9]), ["7", "8", "9"]),
        (lambda Y: pl.DataFrame(Y, schema=list("abc")), ["a", "b", "c"]),
        (lambda Y: dict(zip("abc", Y.T, strict=True)), ["a", "b", "c"]),
    ],
)
def test_targets_come_in_any_form_and_are_found_by_name(form, names):
    problem, model = simulate(), LassoCV(lambdas=0.1)
    Y = targets(problem)
    results = nested_cv_many(model, problem.X, form(Y), cv=3)
    assert results.names == names
    assert results[names[2]] is results[2] is results[-1]
    assert results[2].score == nested_cv(model, problem.X, Y[:, 2], cv=3).score
    with pytest.raises(KeyError, match="no target 'z'"):
        results["z"]


@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_integer_names_are_never_read_as_positions(form):
    problem = simulate()
    Y = dict(zip([2, 1, 30], targets(problem).T, strict=True))
    results = nested_cv_many(LassoCV(lambdas=0.1), problem.X, form(Y), cv=3)
    for name, y in Y.items():
        assert np.array_equal(results[name].y, y)
    assert list(reversed(results)) == results.assessments[::-1]
    assert results.index(results[30]) == 2
    with pytest.raises(KeyError, match="no target '0'"):
        results[0]


def test_a_failed_target_does_not_hide_the_warnings_of_the_others():
    problem = simulate("binomial")
    Y = {"good": problem.y, "bad": 0 * problem.y}
    with pytest.warns(FitFailedWarning), pytest.warns(ConvergenceWarning):
        nested_cv_many(LogisticNetCV(max_iter=1, tol=1e-12), problem.X, Y, cv=3)


def test_targets_may_have_their_own_classes_and_survival_forms():
    X, y = simulate("binomial").X, simulate("multinomial").y
    Y = pd.DataFrame({"two": np.where(y > 0, "yes", "no"), "three": y})
    results = nested_cv_many(LogisticNetCV(lambdas=0.05), X, Y, cv=3)
    assert [own.model.classes_.tolist() for own in results] == [["no", "yes"], [0, 1, 2]]
    y = simulate("efron").y
    first, second = nested_cv_many(CoxNetCV(lambdas=0.05), X, {"a": y, "b": tuple(y.T)}, cv=3)
    assert first.score == second.score


def test_failed_targets_are_named_once_and_the_others_are_kept():
    def fussy(y, predictions):
        if y.max() > 1e3:
            raise ZeroDivisionError("too large")
        return (y - predictions) ** 2

    problem, model = simulate(), LassoCV(lambdas=LAMBDAS, scoring=fussy)
    Y = pd.DataFrame(targets(problem, 5) * [1, 1, 1, 1e6, 1], columns=list("abcde"))
    Y.loc[9, "b"] = np.inf
    with pytest.warns(FitFailedWarning, match="2 of 5 targets failed, starting with 'b'") as seen:
        results = nested_cv_many(model, problem.X, Y, cv=4)
    assert len(seen) == 1
    assert list(results.failures) == ["b", "d"]
    assert "row 9" in results.failures["b"]
    assert results.failures["d"] == "ZeroDivisionError: too large"
    assert results["b"] is None
    for name in "ace":
        assert_same_result(results[name], nested_cv(model, problem.X, Y[name], cv=4))
    table = results.to_frame().set_index("target")
    assert table.loc["c", "fussy"] == results["c"].score
    assert table["fussy"].isna().tolist() == (table["failure"] != "").tolist()
    assert "5 targets, 2 failed" in repr(results)


def test_targets_that_miss_their_accuracy_warn_once():
    problem = simulate("poisson", "wide")
    with pytest.warns(ConvergenceWarning) as seen:
        nested_cv_many(problem.model(lambdas=1e-3, max_iter=1), problem.X, targets(problem), cv=3)
    assert len(seen) == 1


def test_a_fault_of_the_call_is_an_error_and_not_a_failed_target():
    problem = simulate()
    X, Y = problem.X, targets(problem)
    for arguments, keywords, message in [
        ((with_holes(problem).X, Y), {}, "^X has .* missing"),
        ((X, Y[:, 0]), {}, "rows × targets"),
        ((X, Y[:, :0]), {}, "no targets"),
        ((X, Y[1:]), {}, "Every target failed.*159 values"),
        ((pd.DataFrame(X), pd.DataFrame(Y)[::-1]), {}, "index of Y"),
        ((X, Y), {"cv": 1}, "^cv must"),
        ((X, Y), {"n_jobs": 0}, "^n_jobs must"),
    ]:
        with pytest.raises(ValueError, match=message):
            nested_cv_many(LassoCV(), *arguments, **keywords)


def test_a_programming_error_is_raised_and_is_no_failed_target():
    def mistyped(y, predictions):
        return (y - predictions).sqare() if y.max() > 1e3 else (y - predictions) ** 2

    problem = simulate()
    with pytest.raises(AttributeError, match="sqare"):
        nested_cv_many(LassoCV(scoring=mistyped), problem.X, targets(problem) * [1, 1e6, 1], cv=4)


def test_the_arrays_hold_what_each_assessment_does():
    problem = simulate("binomial")
    results = nested_cv_many(problem.model(lambdas=LAMBDAS), problem.X, targets(problem), cv=4)
    assert results.predictions.shape == (160, 3)
    for k, result in enumerate(results):
        assert {name: values[k] for name, values in results.scores.items()} == result.scores
        assert results.baseline["auc"][k] == result.baseline["auc"]
        assert np.array_equal(results.predictions[:, k], result.predictions[:, 1])
        assert np.array_equal(results.model[k].coef_, result.model.coef_)
        assert results.model.tuning_score[k] == result.tuning_score
        assert result.folds[0].model.path_.lambdas.tolist() == [result.folds[0].model.lambda_]


@pytest.mark.parametrize("cv", [4, KFold(4, shuffle=True), ByRank()])
def test_an_assessment_that_was_not_kept_is_made_again(monkeypatch, cv):
    problem, model = simulate(), LassoCV(lambdas=LAMBDAS)
    X, Y = problem.X.copy(), targets(problem)
    kept = nested_cv_many(model, X, Y, cv=cv)
    monkeypatch.setattr(workload, "KEPT", 0)
    results = nested_cv_many(model, X, Y, cv=cv)
    assert X[0].tobytes() not in pickle.dumps(kept)
    X[:], Y[:] = 0, 0
    for again in (results, pickle.loads(pickle.dumps(results))):
        assert again["y1"] is again[1]
        for result, other in zip(again, kept, strict=True):
            assert_same_result(result, other)


def test_a_large_x_that_has_changed_is_noticed(monkeypatch):
    monkeypatch.setattr(workload, "KEPT", 0)
    monkeypatch.setattr(workload, "_COPIED", 0)
    problem = simulate()
    X = problem.X.copy()
    results = nested_cv_many(LassoCV(lambdas=LAMBDAS), X, targets(problem), cv=4)
    X[:] = X[::-1]
    with pytest.raises(ValueError, match="changed since the call"):
        results[0]


def test_strata_and_horizons_reach_every_target():
    problem = simulate("efron")
    given = {"strata": np.arange(160) % 2, "horizons": [np.median(problem.y[:, 0])]}
    assert_equals_a_loop(problem.model(lambdas=LAMBDAS), problem.X, targets(problem, 2), **given)


def test_workers_fit_targets_one_at_a_time_if_memory_allows_no_more(monkeypatch):
    problem, sizes, tune = simulate(shape=(40, 3)), [], call.tune
    monkeypatch.setattr(_batches, "_BUDGET", 1)
    monkeypatch.setattr(
        call, "tune", lambda e, runs: sizes.append(e.data.response.targets) or tune(e, runs)
    )
    with joblib.parallel_config(backend="threading"):
        fit_many(LassoCV(lambdas=LAMBDAS, cv=3), problem.X, targets(problem, 32), n_jobs=2)
    assert sizes == [1] * 32
