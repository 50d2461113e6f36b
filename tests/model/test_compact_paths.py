"""A wide ridge path is kept on a few vectors, and behaves like any other."""

import pickle

import numpy as np
import pytest

from tests.support.comparisons import assert_close, bits
from tests.support.problems import FAMILIES, simulate


def test_a_compact_path_has_the_coefficients_of_the_closed_form():
    problem = simulate(shape=(40, 600))
    path = problem.path(l1_ratio=0.0, convention="sklearn")
    Z = (problem.X - problem.X.mean(axis=0)) / problem.X.std(axis=0)
    for penalty, coef in zip(path.lambdas, path.coef, strict=True):
        dual = np.linalg.solve(Z @ Z.T + 40 * penalty * np.eye(40), problem.y - problem.y.mean())
        assert_close(coef, Z.T @ dual / problem.X.std(axis=0), 1e-8)
    assert len(pickle.dumps(path)) < path.coef.nbytes / 5


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("relax", [None, [0.5, 1.0]])
def test_the_members_of_a_compact_path_agree(family, relax):
    problem = simulate(family, (40, 600))
    path = problem.fit(l1_ratio=0.0, penalty_factor={"x0": 0}, relax=relax, cv=3).path_
    assert len(pickle.dumps(path)) < path.coef.nbytes
    assert bits(path[7:9].coef) == bits(path.coef[7:9])
    assert path.values.shape == (*path.levels.shape, len(path.columns))
    at_centres = (path.values @ path.center).reshape(path.intercept.shape)
    assert_close(path.intercept + at_centres + 1, path.levels.reshape(at_centres.shape) + 1)


def test_a_wide_ridge_result_is_about_the_size_of_its_data():
    problem = simulate(shape=(100, 5000))
    result = problem.assess({"l1_ratio": 0.0}, cv=5)
    assert len(result.folds[0].model.path_) > 100
    assert len(pickle.dumps(result)) < 3 * problem.X.nbytes


@pytest.mark.parametrize("family", FAMILIES)
def test_a_wide_ridge_path_takes_fewer_vectors_than_half_its_rows(family):
    problem = simulate(family, (100, 3000))
    path = problem.path(l1_ratio=0.0)
    assert path.violation.max() <= 1e-3
    assert len(pickle.dumps(path)) < problem.X.nbytes / 2
