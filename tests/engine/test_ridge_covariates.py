"""Gaussian ridge beside unpenalised columns solves the normal equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nestnet import RidgeCV
from tests.assess.test_guarantee import assert_no_leak
from tests.support.problems import simulate

RNG = np.random.default_rng(0)
X = RNG.normal(1, 2, size=(60, 150))
Y = X[:, :8].sum(axis=1) + RNG.normal(size=60)
WEIGHTS, OFFSET = RNG.integers(0, 4, 60).astype(float), RNG.normal(size=60)
LAMBDAS = [1e5, 100.0, 1.0, 1e-3]


# Collinear unpenalised columns have no closed form, and send the fit by the rotated path.
@pytest.mark.parametrize("screen", [None, 151])
@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_path_is_that_of_the_normal_equations(intercept, collinear, screen):
    columns = np.column_stack([X, X[:, 0] - X[:, 5]]) if collinear else X
    factors = np.r_[0, 1, 2, 1, 1, 0, np.ones(143), 0, [0] * collinear]
    model = RidgeCV(
        lambdas=LAMBDAS,
        penalty_factor=factors,
        fit_intercept=intercept,
        standardize=False,
        convention="textbook",
        screen=screen,
        tol=1e-8,
    )
    path = model.path(columns, Y, sample_weight=WEIGHTS, offset=OFFSET)
    design = np.column_stack([X, np.full((60, int(intercept)), 1.0)])
    penalty = np.diag(np.r_[factors[:150], np.zeros(int(intercept))])
    weighted = design.T * WEIGHTS
    for strength, predicted in zip(LAMBDAS, path.predict(columns, np.zeros(60)).T, strict=True):
        b = np.linalg.solve(weighted @ design + strength * penalty, weighted @ (Y - OFFSET))
        assert_allclose(predicted, design @ b, atol=1e-5)


@pytest.mark.parametrize("columns", [8, 150])
@pytest.mark.parametrize("lambdas", [LAMBDAS, None])
def test_a_factor_function_that_drops_columns_is_as_good_as_dropping_them(columns, lambdas):
    factors = np.r_[np.inf, 1, np.inf, 0, 1, 2, 0, np.ones(columns - 7)]
    kept = np.flatnonzero(np.isfinite(factors))
    settings = {"lambdas": lambdas, "cv": np.arange(60) % 3}
    found = RidgeCV(penalty_factor=lambda X, y: factors, **settings).fit(X[:, :columns], Y)
    expected = RidgeCV(penalty_factor=factors[kept], **settings).fit(X[:, kept], Y)
    assert_allclose(found.curve_.mean, expected.curve_.mean, rtol=1e-8)
    assert_allclose(found.coef_[kept], expected.coef_, atol=1e-8)


@pytest.mark.parametrize("shape", [(400, 90), (60, 200)])
@pytest.mark.parametrize("lambdas", [LAMBDAS, None])
def test_screened_ridge_sees_no_held_out_rows(shape, lambdas):
    factors = np.r_[0, 0, np.ones(shape[1] - 2)]
    settings = {"l1_ratio": 0.0, "screen": [10, 80], "penalty_factor": factors, "lambdas": lambdas}
    assert_no_leak(simulate(shape=shape), settings)
