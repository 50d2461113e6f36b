"""Fits whose optimum is at infinity end at a finite, sane point, and say so."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from nestnet import CoxNetCV, DiagnosticWarning, ElasticNetCV, LogisticNetCV
from tests.support.comparisons import assert_close, codes
from tests.support.likelihoods import unpenalised_fit
from tests.support.problems import CLASSIFIERS, SURVIVAL, simulate, with_column

SEPARABLE = (*CLASSIFIERS, "poisson", "tweedie", *SURVIVAL)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["poisson", "multinomial", "cox"])
def test_rare_indicators_do_not_send_a_relaxed_fit_astray(family, seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((60, 150)) < 0.05).astype(float)
    eta = X[:, :5] @ rng.normal(scale=2, size=5)
    model, y = {
        "poisson": (ElasticNetCV(family="poisson"), rng.poisson(np.exp(eta))),
        "multinomial": (LogisticNetCV(), np.digitize(eta + rng.logistic(size=60), [-1, 1])),
        "cox": (CoxNetCV(), np.c_[rng.exponential(np.exp(-eta)), rng.random(60) < 0.7]),
    }[family]
    path = model.set_params(relax=0.0).path(X, y)
    assert path.violation.max() <= model.tol
    assert 3 < np.abs(path.coef).max() < 100


def with_empty_level(family, shape="tall"):
    """Column 3 marks four rows that are all of class 0, or have no counts or no events."""
    problem = simulate(family, shape)
    empty = (problem.y[:, 1] if family in SURVIVAL else problem.y) == 0
    return with_column(problem, 3, empty & (np.cumsum(empty) <= 4))


@pytest.mark.parametrize("family", SEPARABLE)
@pytest.mark.parametrize(("shape", "l1_ratio"), [("tall", 1.0), ((80, 200), 1.0), ((80, 200), 0.0)])
def test_an_empty_unpenalised_level_gets_a_sane_effect_and_is_named(family, shape, l1_ratio):
    problem = with_empty_level(family, shape)
    with pytest.warns(DiagnosticWarning, match="'x3'") as caught:
        model = problem.fit(l1_ratio=l1_ratio, penalty_factor={"x3": 0, "x4": 0}, cv=3)
    assert "x4" not in str(caught[0].message)
    assert 1 < np.abs(np.atleast_2d(model.coef_)[:, 3]).max() < 7
    assert np.abs(model.path_.coef[..., 3]).max() < 10


@pytest.mark.unhealthy
def test_the_weak_ridge_treats_weights_as_repeats_of_any_size():
    problem, settings = with_empty_level("binomial"), {"penalty_factor": {"x3": 0}, "lambdas": 0.05}
    counts = 1 + np.arange(len(problem)) % 3
    repeated = problem.rows(np.repeat(np.arange(len(problem)), counts)).fit(**settings)
    for scale in (1.0, 1e-6):
        assert_close(
            problem.but(sample_weight=scale * counts).fit(**settings).coef_, repeated.coef_
        )


@pytest.mark.parametrize("family", SEPARABLE)
@pytest.mark.parametrize("penalty_factor", [None, {"x3": 0}, 0])
def test_no_penalty_is_left_as_asked_and_warns(family, penalty_factor):
    with pytest.warns(DiagnosticWarning, match="'x3'"):
        model = with_empty_level(family).fit(lambdas=0, penalty_factor=penalty_factor)
    assert np.abs(np.atleast_2d(model.coef_)[:, 3]).max() > 10


@pytest.mark.unhealthy
@pytest.mark.parametrize("far", [1.0, 1e4, 1e6])
def test_a_far_value_in_an_unpenalised_column_is_not_taken_for_separation(far):
    problem = simulate("binomial")
    column = problem.X[:, 0].copy()
    column[problem.y.argmax()] = column.max() * far + 10
    problem = with_column(problem, 0, column)
    model = problem.fit(penalty_factor={"x0": 0}, lambdas=1e3)
    assert "separation" not in codes(model)
    eta, others = model.decision_function(problem.X), np.arange(160) != problem.y.argmax()
    if far > 1:
        assert_close(eta[others], unpenalised_fit(problem.rows(others), [0]), 1e-4)
    else:
        assert_close(eta, unpenalised_fit(problem, [0]))


def test_a_bound_gives_an_empty_level_its_optimum():
    model = with_empty_level("binomial").fit(
        penalty_factor={"x3": 0}, bounds={"x3": (-25, 25)}, lambdas=0.05
    )
    assert "separation" not in codes(model)
    assert model.coef_[0, 3] < -15


@pytest.mark.unhealthy
@pytest.mark.parametrize("family", SEPARABLE)
def test_a_bound_that_is_never_reached_changes_nothing(family):
    problem, settings = with_empty_level(family), {"penalty_factor": {"x3": 0}, "lambdas": 0.05}
    model = problem.fit(bounds=(-100, 100), **settings)
    assert "separation" in codes(model)
    assert_close(model.predict(problem.X), problem.fit(**settings).predict(problem.X), 1e-4)


def is_separable(X, y):
    """Whether some direction favours each row's class over every other, and not by 0 in all."""
    unit = np.eye(y.max() + 1)
    margins = np.vstack([np.kron(unit[k] - unit, row) for row, k in zip(X, y, strict=True)])
    best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -best.fun > 1e-6


@pytest.mark.unhealthy
@pytest.mark.parametrize("cuts", [[0], [-4, 4]], ids=["binomial", "multinomial"])
def test_separation_is_reported_exactly_when_a_linear_program_finds_it(cuts):
    found, expected = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, site = rng.normal(size=(60, 4)), rng.choice(4, 60, p=[0.1, 0.5, 0.3, 0.1])
        y = np.digitize(8 * X[:, 0] + X[:, 1] + rng.logistic(size=60), cuts)
        frame = pd.DataFrame(X, columns=list("abcd")).assign(site=pd.Categorical(site))
        model = LogisticNetCV(penalty_factor={"site": 0, "a": 0}, lambdas=0.1).fit(frame, y)
        found.append("separation" in codes(model))
        expected.append(is_separable(np.c_[np.eye(4)[site], X[:, 0]], y))
    assert found == expected
    assert 10 < sum(expected) < 50


@pytest.mark.unhealthy
def test_a_far_value_neither_hides_an_empty_level_nor_shares_its_ridge():
    problem = with_empty_level("binomial")
    column = problem.X[:, 0].copy()
    column[problem.y.argmax()] = 1e6
    settings = {"penalty_factor": {"x0": 0, "x3": 0}, "lambdas": 1e3}
    model = with_column(problem, 0, column).fit(**settings)
    others = problem.rows(np.arange(160) != problem.y.argmax()).fit(**settings)
    assert model.coef_[0, [0, 3]] == pytest.approx(others.coef_[0, [0, 3]], rel=0.01)


def test_an_empty_level_is_found_among_very_many():
    rng, site = np.random.default_rng(0), np.arange(6400) % 1600
    X = pd.DataFrame({"x": rng.normal(size=6400), "site": pd.Categorical(site)})
    y = (1 + rng.poisson(2, 6400)) * (site != 7)
    model = ElasticNetCV(family="poisson", penalty_factor={"site": 0}, lambdas=0.1)
    with pytest.warns(DiagnosticWarning, match="best for 'site=7', as"):
        assert -7 < model.fit(X, y).coef_.min() < -1


@pytest.mark.parametrize("scoring", [None, lambda y, p: (y - p[:, 1]) ** 2])
def test_a_refit_that_separates_gets_the_weak_ridge_and_is_named(scoring):
    X = np.random.default_rng(0).normal(size=(150, 6))
    y, model = X[:, 1] + X[:, 2] > 0, LogisticNetCV(relax=0, lambdas=[0.12, 0.1], scoring=scoring)
    with pytest.warns(DiagnosticWarning, match="best for 'x1' and 'x2', as.*relax"):
        model.fit(X, y)
    # The ridge is 1% of the curvature at the start, p (1 - p), on standardized columns.
    Z, ridge = (X - X.mean(axis=0))[:, 1:3] / X.std(axis=0)[1:3], 0.01 * y.var()
    gradient = Z.T @ (y - model.predict_proba(X)[:, 1]) / 150
    assert_close(gradient, ridge * (model.coef_[0] * X.std(axis=0))[1:3], 1e-6)


@pytest.mark.parametrize("family", SEPARABLE)
def test_a_separated_refit_is_reported_only_if_it_is_used(family):
    problem, settings = with_empty_level(family), {"lambdas": 1e-3, "penalty_factor": {"x0": 0}}
    with pytest.warns(DiagnosticWarning, match="best for 'x3', as"):
        assert 1 < np.abs(problem.fit(relax=0, **settings).coef_[..., 3]).max() < 7
    assert "separation" not in codes(problem.fit(relax=1, **settings))
