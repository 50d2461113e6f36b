"""Descent, Newton steps and blocks of λ each keep the promises, and find the same models."""

import numpy as np
import pytest

from nestnet._engine import settings as engine_settings
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.engine.test_routes import thinned
from tests.support.comparisons import assert_close, bits
from tests.support.optimality import assert_path_is_optimal
from tests.support.problems import FAMILIES, LOG_LINKS, SURVIVAL, simulate

LAMBDAS = np.geomspace(0.5, 0.03, 12)
#: Least squares with more rows than columns works on cross-products, and never descends.
STORAGES = {
    "dense": lambda family, **given: simulate(family, (120, 200), **given),
    "sparse": lambda family, **given: thinned(simulate(family, (150, 200), **given), 0.06),
}
every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture
def force(monkeypatch):
    return lambda method: monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)


def options(width):
    factors = np.resize([1.0, 0.5, 2.0, 1.0], width)
    factors[1] = 0
    return {"l1_ratio": 0.7, "penalty_factor": factors, "bounds": (-0.1, 0.3)}


def assert_methods_agree(force, methods, problem, settings):
    paths = []
    for method in methods:
        force(method)
        assert_path_is_optimal(problem, problem.path(lambdas=LAMBDAS, **settings), **settings)
        paths.append(problem.path(lambdas=LAMBDAS, tol=1e-8, **settings))
    assert np.count_nonzero(paths[0].coef[-1]) > 2
    assert_close(paths[0].coef, paths[1].coef, 1e-5)
    assert bits(paths[0].coef) != bits(paths[1].coef), "one solver did both"


@every_family
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights-factors-bounds"])
def test_descent_and_newton_steps_find_the_same_path(force, family, storage, plain):
    problem = STORAGES[storage](family, weights=not plain, offset=not plain)
    assert_methods_agree(force, ["descent", "newton"], problem, {} if plain else options(200))


@pytest.mark.parametrize("family", ["binomial", *LOG_LINKS, *SURVIVAL])
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights-factors-bounds"])
def test_blocks_and_newton_steps_find_the_same_path(force, family, plain):
    problem = simulate(family, (1500, 12), weights=not plain, offset=not plain)
    assert_methods_agree(force, ["blocks", "newton"], problem, {} if plain else options(12))


@spoils_rows
@every_family
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("method", ["descent", "newton"])
def test_held_out_rows_change_no_bit_under_either_solver(force, family, storage, method):
    force(method)
    assert_no_leak(STORAGES[storage](family), {"lambdas": LAMBDAS}, [2.0])


@spoils_rows
@pytest.mark.parametrize("family", ["binomial", *LOG_LINKS, *SURVIVAL])
def test_held_out_rows_change_no_bit_in_blocks(force, family):
    force("blocks")
    assert_no_leak(simulate(family, (1500, 12)), {"lambdas": LAMBDAS}, [2.0])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_blocks_solve_an_uneven_grid(force, l1_ratio):
    force("blocks")
    lambdas = [9, 0.3, 0.2999, 0.2998, 0.1, 0.09, 0.0899, 0.08, 0.07, 0.06, 1e-3, 9e-4, 1e-6]
    problem = simulate("binomial", (1500, 12))
    path = problem.path(lambdas=lambdas, l1_ratio=l1_ratio)
    assert_path_is_optimal(problem, path, l1_ratio=l1_ratio)
