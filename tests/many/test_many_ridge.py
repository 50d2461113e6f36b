"""Many ridge targets, which are solved as matrix products, give what a loop gives."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from nestnet import RidgeCV, fit_many, nested_cv, nested_cv_many
from nestnet._many import ridge_targets, workload
from tests.support.comparisons import bits

pytestmark = pytest.mark.filterwarnings("ignore::nestnet.DiagnosticWarning")

GRID = np.logspace(-2, 3, 9)
TALL, WIDE = (150, 12), (60, 90)


def draw(shape, count=8, seed=0):
    """From pure noise to exact laws, in many units, with a constant among them."""
    rng, (rows, width) = np.random.default_rng(seed), shape
    X = rng.normal(size=shape) + rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width)) + 5
    signal = np.resize([0, 1, 0.02, 1e3, 0.1, 0, 1, 0.3], count)
    Y = X @ rng.normal(size=(width, count)) * signal + rng.normal(size=(rows, count))
    return X, Y * np.resize([1, 1e6, 1e-6, 1, 1, 0, 1, 1], count) + 3


@pytest.fixture(autouse=True)
def general(monkeypatch):
    """The targets that took the general route. Even a few take the closed form."""
    seen, series = [], workload.Series.run
    monkeypatch.setattr(workload, "_FEW", 0)
    monkeypatch.setattr(
        workload.Series, "run", lambda s, some, *rest: seen.extend(some) or series(s, some, *rest)
    )
    return seen


def assert_equals_a_loop(model, X, Y, **keywords):
    keywords = {"cv": 4} | keywords
    results = nested_cv_many(model, X, Y, **keywords)
    codes = results.to_frame()["diagnostics"]
    for k, y in enumerate(Y.T):
        alone = nested_cv(model, X, y, **keywords)
        assert results.model.lambda_[k] == alone.model.lambda_
        for name, score in alone.scores.items():
            np.testing.assert_equal(results.scores[name][k], score, name)
            np.testing.assert_equal(results.baseline[name][k], alone.baseline[name], name)
        np.testing.assert_equal(results.predictions[:, k], alone.predictions)
        np.testing.assert_equal(results.model.coef_[k], alone.model.coef_)
        np.testing.assert_equal(results.model.intercept_[k], alone.model.intercept_)
        tuned = np.nan if alone.tuning_score is None else alone.tuning_score
        np.testing.assert_equal(results.model.tuning_score[k], tuned)
        assert codes[k] == ", ".join(found.code for found in alone.diagnostics), k


@pytest.mark.parametrize("lambdas", [None, GRID, [1e-3, 1e-2], 0.5])
@pytest.mark.parametrize("shape", [TALL, WIDE, (100, 40)])
def test_both_grids_on_any_shape_equal_a_loop(shape, lambdas, general):
    assert_equals_a_loop(RidgeCV(lambdas=lambdas), *draw(shape))
    assert not general


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ({"scoring": "correlation"}, {"metrics": ["r2", "mae"]}),
        ({"scoring": "r2", "rule": "1se", "cv": 3}, {"repeats": 2}),
        ({"scoring": "mae", "lambdas": GRID, "weighting": "fold"}, {"cv": KFold(7)}),
        ({"scoring": "rmse", "rule": "1se", "convention": "sklearn"}, {"metrics": "correlation"}),
        ({"standardize": False, "fit_intercept": False, "lambdas": GRID}, {}),
        ({"convention": "textbook", "penalty_factor": {"x0": 5, "x1": np.inf}}, {"time": True}),
        ({"scoring": "correlation", "lambdas": GRID}, {"sample_weight": True, "offset": True}),
        ({"lambdas": GRID, "cv": "loo"}, {"groups": True, "sample_weight": True}),
        ({"penalty_factor": {"x0": 0, "x5": 0, "x6": 3}}, {"sample_weight": True, "offset": True}),
        ({"penalty_factor": {"x2": 0}, "lambdas": GRID, "scoring": "correlation"}, {"repeats": 2}),
        ({"penalty_factor": {"x2": 0}, "lambdas": 0.5, "fit_intercept": False}, {}),
        ({}, {"cv": [(np.arange(40), np.arange(40, 60))]}),
    ],
)
def test_other_procedures_equal_a_loop(shape, settings, keywords, general):
    (X, Y), rows = draw(shape, 5), np.arange(shape[0])
    per_row = {"time": rows, "groups": rows // 5, "sample_weight": rows % 4, "offset": np.sin(rows)}
    keywords = {name: per_row[name] if value is True else value for name, value in keywords.items()}
    assert_equals_a_loop(RidgeCV(**settings), X, Y, **keywords)
    assert not general


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_other_storages_equal_a_loop(shape, general):
    X, Y = draw(shape, 3)
    holes = pd.DataFrame(np.where(X > 9, np.nan, X)).assign(
        site=["rare", *np.resize([*"abc"], len(X) - 1)]
    )
    assert_equals_a_loop(RidgeCV(impute="median"), holes, Y)
    holes["site"] = np.resize([*"abc"], len(X))
    assert_equals_a_loop(RidgeCV(impute="mean", penalty_factor={"site": 0}), holes, Y)
    assert_equals_a_loop(RidgeCV(lambdas=GRID), sparse.csr_array(X * (X > 5)), Y.astype(np.float32))
    assert not general


@pytest.mark.parametrize("shape", [TALL, WIDE, (64, 16)])
def test_curves_and_coefficients_are_those_of_the_normal_equations(shape):
    X, Y = draw(shape, 4)
    if shape == (64, 16):
        # A balanced design, whose eigenvalues are all tied, or all but tied.
        X = np.tile(np.eye(16), (4, 1)) * (1 + 3e-6 * np.arange(16))
    lambdas = np.logspace(8, -2, 11)
    model = RidgeCV(lambdas=lambdas, cv=KFold(4), convention="sklearn", standardize=False)
    for scoring in ("mse", "correlation"):
        models = fit_many(model.set_params(scoring=scoring), X, Y)
        for k, y in enumerate(Y.T):
            scores = np.zeros((4, len(lambdas)))
            for f, (train, test) in enumerate(KFold(4).split(X)):
                for m, penalty in enumerate(lambdas):
                    fitted = Ridge(penalty * len(train), solver="svd").fit(X[train], y[train])
                    error = np.mean((fitted.predict(X[test]) - y[test]) ** 2)
                    r = np.corrcoef(X[test] @ fitted.coef_, y[test])[0, 1]
                    scores[f, m] = error if scoring == "mse" else r
            curve = model.fit(X, y).curve_
            np.testing.assert_allclose(curve.fold_scores, scores, rtol=1e-8)
            expected = Ridge(models.lambda_[k] * len(X), solver="svd").fit(X, y).coef_
            np.testing.assert_allclose(models.coef_[k], expected, 0, 1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("scoring", ["mse", "correlation", "mae"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [TALL, (100, 40), WIDE, (260, 410)])
def test_unpenalised_columns_are_projected_out_as_in_the_normal_equations(
    shape, intercept, scoring, general
):
    (X, Y), rng = draw(shape, 3), np.random.default_rng(1)
    weights, factors = rng.uniform(0.5, 2, len(X)), rng.uniform(0.5, 2, shape[1])
    # The normal equations below are not centred, and would lose a faint target under its mean.
    Y -= 3
    factors[[1, 4, 11]], lambdas = 0, np.logspace(9, -2, 12)
    model = RidgeCV(lambdas=lambdas, cv=KFold(4), convention="sklearn", standardize=False)
    model.set_params(penalty_factor=factors, fit_intercept=intercept, scoring=scoring)
    design = np.column_stack([X, np.ones((len(X), int(intercept)))])

    def solve(rows, penalty):
        Z, w = design[rows], weights[rows] / weights[rows].sum()
        ridge = np.diag(np.append(penalty * factors, [0] * intercept))
        return np.linalg.solve(Z.T * w @ Z + ridge, Z.T * w @ Y[rows])

    def score(predicted, y, w):
        if scoring != "correlation":
            return np.average(np.abs(predicted - y) ** (2 if scoring == "mse" else 1), weights=w)
        covariance = np.cov(predicted, y, aweights=w)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])

    models = fit_many(model, X, Y, sample_weight=weights)
    assert not general
    by_fold = [(b, [solve(a, each) for each in lambdas]) for a, b in KFold(4).split(X)]
    paths = np.array([solve(slice(None), each)[: shape[1]] for each in lambdas])
    for k, y in enumerate(Y.T):
        fitted, path = model.fit(X, y, sample_weight=weights), paths[..., k]
        scores = [
            [score(design[b] @ coef[:, k], y[b], weights[b]) for coef in coefs]
            for b, coefs in by_fold
        ]
        np.testing.assert_allclose(fitted.curve_.fold_scores, scores, rtol=1e-6)
        expected = solve(slice(None), models.lambda_[k])[: shape[1], k]
        np.testing.assert_allclose(models.coef_[k], expected, 0, 1e-8 * np.abs(expected).max())
        np.testing.assert_allclose(fitted.path_.coef, path, 0, 1e-7 * np.abs(path).max())


@pytest.mark.parametrize("fault", ["collinear", "explains y", "explains X"])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_degenerate_unpenalised_columns_give_their_least_squares_fit(shape, fault):
    X, Y = draw(shape, 3)
    if fault == "collinear":
        X[:, 1] = 2 * X[:, 0]
    elif fault == "explains X":
        X[:, 2:] = X[:, :2] @ np.random.default_rng(0).normal(size=(2, shape[1] - 2))
    free = np.column_stack([X[:, :2], np.ones(len(X))])
    fitted = free @ np.linalg.lstsq(free, Y, rcond=None)[0]
    Y = Y if fault == "explains X" else fitted
    for lambdas in (None, GRID):
        model = RidgeCV(lambdas=lambdas, penalty_factor={"x0": 0, "x1": 0})
        np.testing.assert_allclose(fit_many(model, X, Y).predict(X), fitted, rtol=1e-7)


@pytest.mark.parametrize("lambdas", [None, GRID])
@pytest.mark.parametrize("shape", [(700, 210), (260, 300)])
def test_a_target_has_the_same_bits_in_any_place_and_any_batch(shape, lambdas, monkeypatch):
    X, Y = draw(shape, 113)

    def run(order, threads):
        results = nested_cv_many(RidgeCV(lambdas=lambdas, n_threads=threads), X, Y[:, order], cv=4)
        model = results.model
        parts = (results.scores["mse"], results.predictions.T, model.coef_, model.predict(X).T)
        return {k: [bits(part[at]) for part in parts] for at, k in enumerate(order)}

    whole = run(list(range(113)), 1)
    monkeypatch.setattr(ridge_targets, "_MOST", 11)
    monkeypatch.setattr(ridge_targets, "_KEPT", 3 << 20)
    for order in ([100], np.random.default_rng(0).permutation(113)[:37].tolist()):
        assert run(order, 2).items() <= whole.items()


def test_a_short_grid_on_many_columns_equals_a_loop_to_rounding(monkeypatch):
    monkeypatch.setattr(workload, "_FEW", 32)
    (X, Y), model = draw((300, 80), 40), RidgeCV(lambdas=GRID)
    results, few = (nested_cv_many(model, X, Y[:, :count], cv=4) for count in (40, 5))
    assert bits(results.predictions[:, :5].copy()) == bits(few.predictions.copy())
    for k in range(5):
        alone = nested_cv(model, X, Y[:, k], cv=4)
        assert few.model.lambda_[k] == alone.model.lambda_ == few[k].model.lambda_
        np.testing.assert_allclose(few.scores["mse"][k], alone.score, rtol=1e-9)
        np.testing.assert_allclose(few.model.coef_[k], alone.model.coef_, rtol=1e-9)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_held_out_responses_reach_no_prediction_of_their_own(shape):
    (X, Y), folds = draw(shape), np.arange(shape[0]) % 4
    first = nested_cv_many(RidgeCV(), X, Y, cv=folds).predictions
    other = np.where(folds[:, None] == 0, 1e3 * Y[::-1], Y)
    second = nested_cv_many(RidgeCV(), X, other, cv=folds).predictions
    assert bits(first[folds == 0]) == bits(second[folds == 0])


def test_targets_beyond_the_closed_form_take_the_general_route(general):
    X, Y = draw(WIDE, 4)
    Y[3, 2] = np.inf
    with pytest.warns(FitFailedWarning, match="1 of 4 targets failed"):
        models = fit_many(
            RidgeCV(lambdas=[1e-9, 1e-3], standardize=False), X * np.logspace(-3, 3, 90), Y
        )
    assert "row 3" in models.failures["y2"]
    assert 1 in general
    alone = RidgeCV(lambdas=[1e-9, 1e-3], standardize=False).fit(
        X * np.logspace(-3, 3, 90), Y[:, 1]
    )
    assert np.array_equal(models.coef_[1], alone.coef_)


@pytest.mark.parametrize("fault", ["copy", "index", "far x", "far y", "duplicates"])
def test_faults_of_the_data_are_reported_as_in_a_loop(fault):
    X, Y = draw(TALL)
    if fault == "copy":
        Y[:, 6] = np.exp(X[:, 4] / 3)
    elif fault == "index":
        X[:, 0] = np.arange(150)
    elif fault == "duplicates":
        X[100:], Y[100:] = X[:50], Y[:50]
    else:
        (X if fault == "far x" else Y)[7, 6] = 1e4
    assert_equals_a_loop(RidgeCV(), X, Y)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        models = fit_many(RidgeCV(), X, Y)
    assert len(seen) == 1
    for k, y in enumerate(Y.T):
        expected = [found.code for found in RidgeCV().fit(X, y).diagnostics_]
        assert [found.code for found in models.diagnostics[k]] == expected
