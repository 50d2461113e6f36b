"""Wide Gaussian ridge is exact, whether one target needs few components or all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from nestnet import LogisticNetCV, RidgeCV
from tests.assess.test_guarantee import assert_no_leak
from tests.support.problems import Problem

ROWS, COLUMNS = 160, 1200
LAMBDAS = np.geomspace(1e7, 1e-1, 17)
FOLDS = np.arange(ROWS) % 4


def wide(kind):
    """All but "spread" take under half of the components."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    if kind == "factors":
        X += 5 * rng.normal(size=(ROWS, 4)) @ rng.normal(size=(4, COLUMNS))
    elif kind == "spread":
        X *= np.geomspace(1, 1e-2, ROWS)[:, None]
    elif kind == "twins":
        X[-8:] = X[:8]
    elif kind == "low rank":
        X = X[:, :10] @ rng.normal(size=(10, COLUMNS))
        return X + 3, X[:, 7]
    return X + 3, X[:, :20].sum(axis=1) + rng.normal(size=ROWS)


def by_singular_values(X, y, weights, free, lambdas=LAMBDAS):
    """The intercepts and the coefficients at each λ. The first `free` columns have no penalty."""
    roots = np.sqrt(weights)
    U, Z = np.column_stack([roots, X[:, :free] * roots[:, None]]), X[:, free:] * roots[:, None]
    fit = np.linalg.pinv(U)
    left, values, right = np.linalg.svd(Z - U @ (fit @ Z), full_matrices=False)
    along = (y * roots - U @ (fit @ (y * roots))) @ left
    b = (along * values / (values**2 + lambdas[:, None])) @ right
    others = (y * roots - b @ Z.T) @ fit.T
    return others[:, 0], np.column_stack([others[:, 1:], b])


@pytest.mark.parametrize("kind", ["flat", "factors", "spread", "twins", "low rank"])
@pytest.mark.parametrize("free", [0, 3])
@pytest.mark.unhealthy
def test_the_path_and_the_curve_are_those_of_a_singular_value_decomposition(kind, free):
    (X, y), weights = wide(kind), np.resize([1.0, 2.0, 1.5], ROWS)
    factors = np.r_[np.zeros(free), np.ones(COLUMNS - free)]
    settings = {"standardize": False, "convention": "textbook", "penalty_factor": factors}
    model = RidgeCV(lambdas=LAMBDAS, cv=FOLDS, **settings).fit(X, y, sample_weight=weights)
    expected = by_singular_values(X, y, weights, free)[1]
    errors = np.linalg.norm(model.path_.coef - expected, axis=1)
    assert np.all(errors < 1e-10 * np.linalg.norm(expected, axis=1))

    squares = np.zeros(len(LAMBDAS))
    for test in (k == FOLDS for k in range(4)):
        intercepts, b = by_singular_values(X[~test], y[~test], weights[~test], free)
        squares += (y[test] - intercepts[:, None] - b @ X[test].T) ** 2 @ weights[test]
    assert_allclose(model.curve_.mean, squares / weights.sum(), rtol=1e-9, atol=1e-15)


def nearly_low_rank(noise):
    """Most of y lies outside the span of the ten factors."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(ROWS, 10))
    X = factors @ rng.normal(size=(10, COLUMNS)) + noise * rng.normal(size=(ROWS, COLUMNS))
    return X, factors[:, 0] + rng.normal(size=ROWS)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("free", [0, 3])
@pytest.mark.parametrize("count", [1, 40], ids=["one model", "a compact path"])
def test_small_penalties_on_low_rank_data_are_exact(noise, free, count):
    (X, y), weights = nearly_low_rank(noise), np.resize([1.0, 2.0, 1.5], ROWS)
    lambdas, factors = np.geomspace(1e-3, 1e7, count)[::-1], np.arange(COLUMNS) >= free
    settings = {"standardize": False, "convention": "textbook", "penalty_factor": 1.0 * factors}
    coef = RidgeCV(lambdas=lambdas, **settings).path(X, y, sample_weight=weights).coef
    expected = by_singular_values(X, y, weights, free, lambdas)[1]
    assert np.all(np.linalg.norm(coef - expected, axis=1) < 1e-6 * np.linalg.norm(expected, axis=1))

    X, y = (values - np.average(values, 0, weights) for values in (X, y))
    penalty = lambdas[:, None] * coef * factors
    gradient = (y - coef @ X.T) * weights @ X - penalty
    assert np.all(np.abs(gradient).max(axis=1) < 1e-3 * np.abs(penalty).max(axis=1))


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_logistic_ridge_on_low_rank_data_is_optimal(noise):
    (X, y), lambdas = nearly_low_rank(noise), np.geomspace(1e3, 2e-4, 40)
    path = LogisticNetCV(l1_ratio=0, lambdas=lambdas, standardize=False).path(X, y > 0)
    residuals = (y > 0) - expit(path.intercept[:, None] + path.coef @ X.T)
    penalty = lambdas[:, None] * path.coef
    gradient = residuals @ (X - X.mean(axis=0)) / ROWS - penalty
    limits = np.maximum(1e-3 * np.abs(penalty).max(axis=1, keepdims=True), 1e-10 * X.std(axis=0))
    assert np.all(np.abs(gradient) < limits)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.unhealthy
def test_a_response_that_differs_only_between_twin_rows_gets_no_coefficients(fit_intercept):
    X, y = wide("twins")[0], np.zeros(ROWS)
    y[0], y[-8] = 1, -1
    model = RidgeCV(lambdas=LAMBDAS, cv=FOLDS, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.path_.coef, 0, atol=1e-12)
    assert_allclose(model.curve_.mean, np.mean(y**2), rtol=1e-9)


def test_columns_far_from_zero_lose_no_digits_of_a_lone_target():
    X, y = wide("flat")
    far, settings = X + 1e9, {"lambdas": LAMBDAS, "cv": FOLDS, "convention": "textbook"}
    coef = RidgeCV(standardize=False, **settings).fit(far, y).path_.coef
    expected = by_singular_values(far - 1e9, y, np.ones(ROWS), 0)[1]
    assert np.all(np.linalg.norm(coef - expected, axis=1) < 1e-9 * np.linalg.norm(expected, axis=1))


@pytest.mark.parametrize("free", [0, 3])
@pytest.mark.parametrize("lambdas", [None, LAMBDAS], ids=["automatic", "given"])
@pytest.mark.unhealthy
def test_held_out_rows_change_no_bit_of_the_few_components(free, lambdas):
    factors = np.r_[np.zeros(free), np.ones(COLUMNS - free)]
    settings = {"l1_ratio": 0.0, "lambdas": lambdas, "penalty_factor": factors}
    assert_no_leak(Problem("gaussian", *wide("flat")), settings)
