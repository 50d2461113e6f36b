"""Penalty factors, bounds and the relaxed lasso."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

from tests.support.comparisons import assert_close, assert_same_model
from tests.support.likelihoods import response, unpenalised_fit
from tests.support.optimality import assert_model_is_optimal
from tests.support.problems import EXACT, FAMILIES, SURVIVAL, simulate

NAMED = simulate().but(X=pd.DataFrame(simulate().X, columns=list("abcdef")))


def assert_is_unpenalised_fit(problem, model, columns):
    predictions = problem.predictions(model)
    expected = response(problem.family, unpenalised_fit(problem, columns))
    if problem.family in SURVIVAL:
        expected -= expected.mean()
    assert_close(predictions[:, 1] if problem.family == "binomial" else predictions, expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_under_a_huge_penalty_only_the_unpenalised_columns_are_fitted(family):
    problem = simulate(family)
    model = problem.fit(lambdas=[50], penalty_factor=[0, 1, 1, 1, 0, 1], tol=1e-10)
    assert_is_unpenalised_fit(problem, model, [0, 4])


def test_with_no_penalised_column_the_null_model_is_least_squares():
    problem = simulate()
    assert_is_unpenalised_fit(problem, problem.fit(penalty_factor=np.zeros(6)), range(6))


def test_penalty_factors_are_used_as_given():
    problem = simulate()
    tripled = problem.fit(l1_ratio=0.5, lambdas=[0.1], penalty_factor=np.full(6, 3))
    assert_close(tripled.coef_, problem.fit(l1_ratio=0.5, lambdas=[0.3]).coef_)


def test_penalty_factors_by_name_default_to_one():
    by_name = NAMED.fit(penalty_factor={"e": 0, "a": 4}, **EXACT)
    assert_same_model(by_name, NAMED.fit(penalty_factor=[4, 1, 1, 1, 0, 1], **EXACT))


@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 0), (-0.2, 0.3)], ids=str)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_bounds_with_no_penalty_give_bounded_least_squares(bounds, l1_ratio):
    problem = simulate()
    X, y = problem.X - problem.X.mean(axis=0), problem.y - problem.y.mean()
    model = problem.fit(l1_ratio=l1_ratio, lambdas=[0], bounds=bounds)
    assert_close(model.coef_, lsq_linear(X, y, bounds, method="bvls").x)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_fold_model_of_a_non_negative_fit_is_optimal(family):
    problem, settings = simulate(family), {"bounds": (0, np.inf), "l1_ratio": 0.5}
    for fold in problem.assess(settings, cv=4).folds:
        assert fold.model.coef_.min() == 0 < fold.model.coef_.max()
        assert_model_is_optimal(problem.rows(fold.train), fold.model, **settings)


@pytest.mark.parametrize(
    "bounds",
    [({"b": -0.1}, {"a": 0.2}), {"a": (-np.inf, 0.2), "b": (-0.1, np.inf)}],
    ids=["pair-of-mappings", "mapping-of-pairs"],
)
def test_bounds_may_be_given_by_name(bounds):
    model = NAMED.fit(bounds=bounds, **EXACT)
    assert_close(model.coef_[:2], [0.2, -0.1], 1e-12)
    lower, upper = np.full(6, -np.inf), np.full(6, np.inf)
    lower[1], upper[0] = -0.1, 0.2
    assert_same_model(model, NAMED.fit(bounds=(lower, upper), **EXACT))


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "multinomial"])
def test_a_fully_relaxed_fit_is_unpenalised_on_the_lasso_support(family):
    problem = simulate(family)
    support = np.flatnonzero(problem.fit(lambdas=[0.1]).coef_)
    assert 0 < len(support) < 6
    assert_is_unpenalised_fit(problem, problem.fit(lambdas=[0.1], relax=[0.0]), support)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_blend_lies_on_the_line_from_the_relaxed_fit_to_the_penalised_one(family):
    problem = simulate(family, weights=True, offset=True)
    relaxed, blend, penalised = (
        problem.fit(lambdas=[0.1], relax=[share]).coef_ for share in (0.0, 0.3, 1.0)
    )
    assert_close(penalised, problem.fit(lambdas=[0.1]).coef_)
    assert_close(blend, 0.3 * penalised + 0.7 * relaxed)
    assert np.abs(relaxed).sum() > np.abs(penalised).sum()


def test_a_relaxed_fit_keeps_its_bounds():
    coef = simulate().fit(lambdas=[0.4], relax=[0.0], bounds=(-0.1, 0.2)).coef_
    assert_close([coef.min(), coef.max()], [-0.1, 0.2], 1e-12)


def test_a_support_too_large_for_the_rows_is_not_relaxed():
    problem, settings = simulate(shape=(20, 60)), {"l1_ratio": 0.3, "lambdas": [0.01]}
    penalised = problem.fit(**settings)
    assert np.count_nonzero(penalised.coef_) > 17
    assert_same_model(problem.fit(relax=[0.0], **settings), penalised)
