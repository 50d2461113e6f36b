"""Every training set, inner ones too, finds its adaptive weights from its own rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import ShuffleSplit

import nestnet
from nestnet import LassoCV, TimeFolds
from nestnet._tuning import runs
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_close, assert_same_bits
from tests.support.problems import EXACT, FAMILIES, LAMBDAS, fold_labels, in_blocks, simulate

ADAPTIVE = {"adaptive": True}


def weights_of(first, factors=1.0):
    scale = first.scale_ if first.standardize else 1.0
    with np.errstate(divide="ignore"):
        return factors / np.linalg.norm(np.atleast_2d(first.coef_ * scale), axis=0)


def plain_loop(problem, labels, **settings):
    """The weights on all rows, and each fold's squared errors under weights found without it."""
    errors = []
    for k in np.unique(labels):
        train, test = problem.rows(labels != k), problem.rows(labels == k)
        factors = weights_of(train.fit(cv=labels[labels != k], **settings))
        predicted = train.path(penalty_factor=factors, **settings).predict(test.X)
        errors.append(np.mean((test.y[:, None] - predicted) ** 2, axis=0))
    return weights_of(problem.fit(cv=labels, **settings)), np.array(errors)


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_a_nested_run_equals_a_loop_that_finds_its_weights_in_each_fold(shape, l1_ratio):
    problem, settings = simulate(shape=shape), EXACT | {"l1_ratio": l1_ratio}
    labels = fold_labels(problem, 5)
    result = problem.assess(settings | ADAPTIVE, cv=labels)
    for k, model in [(-1, result.model), (2, result.folds[2].model)]:
        train = problem.rows(labels != k)
        factors, errors = plain_loop(train, labels[labels != k], **settings)
        assert_close(model.curve_.fold_scores, errors, 1e-5)
        assert_close(1 / model.penalty_factor_, 1 / factors)
        best = LAMBDAS[np.average(errors, 0, np.bincount(labels)[np.arange(5) != k]).argmin()]
        second = train.fit(l1_ratio=l1_ratio, lambdas=best, penalty_factor=factors)
        assert_close(model.coef_, second.coef_, 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("standardize", [True, False])
def test_the_model_is_a_plain_fit_under_the_plain_model_s_weights(family, standardize):
    problem, factors = simulate(family, weights=True, offset=True), np.array([0, 2, 1, 1, 0.5, 1])
    settings = {"cv": 4, "standardize": standardize}
    model = problem.fit(penalty_factor=factors, **settings, **ADAPTIVE)
    weights = weights_of(problem.fit(penalty_factor=factors, **settings), factors)
    np.testing.assert_allclose(model.penalty_factor_, weights, rtol=1e-12)
    second = problem.fit(penalty_factor=weights, lambdas=model.lambda_, **settings)
    assert_close(model.coef_, second.coef_, 1e-5)


def test_a_single_lambda_serves_both_fits():
    problem = simulate()
    second = problem.fit(lambdas=0.1, penalty_factor=weights_of(problem.fit(lambdas=0.1)))
    assert_close(problem.fit(lambdas=0.1, **ADAPTIVE).coef_, second.coef_)


def test_fits_that_leave_out_the_same_folds_are_shared(monkeypatch):
    begun, solve = [], runs.solve
    monkeypatch.setattr(runs, "solve", lambda *call: begun.extend(call[1]) or solve(*call))
    simulate().assess({"lambdas": LAMBDAS} | ADAPTIVE, cv=10)
    # First fits leave out up to three of the ten folds, and second fits up to two.
    assert len(begun) == (1 + 10 + 45 + 120) + (1 + 10 + 45)


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", ["tall", (200, 300)])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "efron"])
@pytest.mark.parametrize("settings", [{}, {"lambdas": LAMBDAS, "cv": 2}], ids=["shared", "own"])
def test_held_out_rows_cannot_change_an_adaptive_model(family, shape, settings):
    assert_no_leak(simulate(family, shape), settings | ADAPTIVE, [1e12])


@spoils_rows
@pytest.mark.unhealthy
def test_the_guarantee_holds_with_categories_and_screening():
    settings = {"screen": [5, 20], "penalty_factor": {"site": 0}} | ADAPTIVE
    assert_no_leak(in_blocks(simulate(shape="wide")), settings, [1e3])


@pytest.mark.parametrize(
    ("given", "cv"),
    [
        ({"groups": np.arange(160) // 4}, 2),
        ({"groups": np.arange(160) % 2}, 2),
        ({"groups": np.arange(160) // 4}, "loo"),
        ({"time": np.arange(160) // 2}, 5),
        ({}, TimeFolds(4, gap=3, window=60)),
        ({}, ShuffleSplit(3, test_size=0.3, random_state=0)),
    ],
)
def test_a_tuning_fold_s_score_comes_from_weights_that_never_saw_it(given, cv):
    """Only its mean moves, so a model that stays the same has a score that is a known parabola."""
    problem = simulate().but(**given)
    settings = {"cv": cv, "lambdas": LAMBDAS} | ADAPTIVE
    held_out = np.isin(np.arange(160), problem.fit(**settings).folds_[1][1])
    low, mid, high = (
        problem.but(y=problem.y + shift * held_out).fit(**settings).curve_.fold_scores[1]
        for shift in (-1, 0, 1)
    )
    np.testing.assert_allclose(low + high - 2 * mid, 2, rtol=1e-9)


def test_first_fits_keep_apart_what_the_outer_folds_do(monkeypatch):
    problem, seen, solve = simulate(), [], runs.solve
    monkeypatch.setattr(runs, "solve", lambda *call: seen.extend(call[1]) or solve(*call))
    problem.assess({"lambdas": LAMBDAS} | ADAPTIVE, cv=TimeFolds(3, gap=2))
    tested = [(job, cells) for job in seen for cells in job.tests]
    assert len(tested) > 50
    for job, cells in tested:
        assert job.splits.rows_without(job.left_out).max() + 2 < job.splits.rows_in(cells).min()


@pytest.mark.unhealthy
def test_a_training_set_too_small_for_a_first_fit_is_refused():
    with pytest.raises(ValueError, match="adaptive=True tunes a first fit"):
        simulate().but(time=np.arange(160) // 60).fit(cv=2, **ADAPTIVE)


def test_an_empty_first_fit_gives_the_model_with_no_predictors():
    problem = simulate()
    model = problem.fit(lambdas=[50, 100], **ADAPTIVE)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(problem.y.mean())
    assert [found.code for found in model.diagnostics_] == ["no_signal"]


def test_an_unpenalised_category_keeps_its_reference_and_is_reported():
    problem = simulate()
    X = pd.DataFrame(problem.X).add_prefix("x").assign(site=np.resize(list("abc"), 160))
    model = LassoCV(penalty_factor={"site": 0}, **ADAPTIVE)
    result = nestnet.nested_cv(model, X, problem.y + (X.site == "b"), cv=5)
    assert result.model.penalty_factor_[-3:].tolist() == [0, 0, 0]
    assert result.model.coef_[-3] == 0
    assert result.model.coef_[-2] == pytest.approx(1, abs=0.5)
    assert result.unpenalised_scores["mse"] > result.score
    assert "adaptive lasso" in " ".join(str(result).split())


def test_each_transformer_in_a_list_has_a_first_fit_of_its_own():
    problem, steps = simulate(), [PCA(2), PCA(5)]
    curve = problem.fit(preprocess=steps, cv=4, **ADAPTIVE).curve_
    for k, step in enumerate(steps):
        alone = problem.fit(preprocess=step, cv=4, **ADAPTIVE).curve_
        assert curve.mean[curve.preprocess_index == k].tolist() == alone.mean.tolist()


def test_a_target_is_the_same_among_others():
    problem, model = simulate(shape="wide"), LassoCV(**ADAPTIVE)
    Y = np.column_stack([problem.X[:, 7] + problem.y / 9, problem.y])
    together = nestnet.nested_cv_many(model, problem.X, Y, cv=4)[1].model
    assert_same_bits(together, nestnet.nested_cv_many(model, problem.X, Y[:, 1:], cv=4)[0].model)
    assert_close(together.coef_, nestnet.nested_cv(model, problem.X, problem.y, cv=4).model.coef_)


def test_a_path_is_refused_since_it_tunes_nothing():
    with pytest.raises(ValueError, match=r"adaptive=True.*path_"):
        simulate().path(**ADAPTIVE)
