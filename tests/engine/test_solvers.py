"""Each way of solving a path keeps the promises, and all find the same models."""

import numpy as np
import pytest
from scipy import sparse

from nestnet._engine import settings as engine_settings
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.engine.test_routes import large_and_sparse, thinned
from tests.support.comparisons import assert_close, bits
from tests.support.optimality import assert_path_is_optimal
from tests.support.problems import FAMILIES, LOG_LINKS, Problem, simulate, with_holes

LAMBDAS = np.geomspace(0.5, 0.03, 12)
#: Least squares with more rows than columns works on cross-products, and never descends.
STORAGES = {
    "dense": lambda family, **given: simulate(family, (120, 200), **given),
    "sparse": lambda family, **given: thinned(simulate(family, (150, 200), **given), 0.06),
}
every_family = pytest.mark.parametrize("family", FAMILIES)
every_likelihood = pytest.mark.parametrize("family", [f for f in FAMILIES if f != "gaussian"])
every_glm = pytest.mark.parametrize("family", ["gaussian", "binomial", *LOG_LINKS])


@pytest.fixture
def force(monkeypatch):
    return lambda method: monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)


def options(width):
    factors = np.resize([1.0, 0.5, 2.0, 1.0], width)
    factors[1] = 0
    return {"l1_ratio": 0.7, "penalty_factor": factors, "bounds": (-0.1, 0.3)}


def assert_methods_agree(force, methods, problem, settings):
    paths, usual = [], []
    for method in methods:
        force(method)
        usual.append(problem.path(lambdas=LAMBDAS, **settings))
        assert_path_is_optimal(problem, usual[-1], **settings)
        paths.append(problem.path(lambdas=LAMBDAS, tol=1e-8, **settings))
    assert np.count_nonzero(paths[0].coef[-1]) > 2
    assert_close(paths[0].coef, paths[1].coef, 1e-5)
    assert bits(usual[0].coef) != bits(usual[1].coef), "one solver did both"


@every_family
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights-factors-bounds"])
def test_descent_and_newton_steps_find_the_same_path(force, family, storage, plain):
    problem = STORAGES[storage](family, weights=not plain, offset=not plain)
    assert_methods_agree(force, ["descent", "newton"], problem, {} if plain else options(200))


@every_likelihood
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights-factors-bounds"])
def test_blocks_and_newton_steps_find_the_same_path(force, family, plain):
    problem = simulate(family, (1500, 12), weights=not plain, offset=not plain)
    assert_methods_agree(force, ["blocks", "newton"], problem, {} if plain else options(12))


@every_glm
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weights-factors-bounds"])
def test_descent_abreast_and_in_turn_find_the_same_path(force, family, plain):
    problem = STORAGES["sparse"](family, weights=not plain, offset=not plain)
    assert_methods_agree(force, ["abreast", "descent"], problem, {} if plain else options(200))


@every_glm
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"standardize": False},
        {"bounds": (0, np.inf)},
        {"l1_ratio": 0.02},
        {"tol": 1e-10},
    ],
    ids=str,
)
def test_sparse_data_goes_abreast_by_itself(force, family, settings):
    problem = thinned(simulate(family, (400, 900)), 0.02)
    lambdas = problem.path(**settings).lambdas[:32]
    path = problem.path(lambdas=lambdas, **settings)
    assert_path_is_optimal(problem, path, **settings)
    for method in ("abreast", "descent"):
        force(method)
        # Further on, what a detour leaves may be too few to go abreast unless forced.
        forced = problem.path(lambdas=lambdas, **settings).coef[:16]
        assert (bits(forced) == bits(path.coef[:16])) == (method == "abreast")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("case", ["uneven grid", "twins", "scales", "weights", "nothing enters"])
def test_descent_abreast_on_awkward_data(force, family, case):
    force("abreast")
    problem, lambdas = STORAGES["sparse"](family), np.geomspace(0.5, 1e-3, 40)
    X, settings = problem.dense, {}
    if case == "uneven grid":
        lambdas = [9, 0.3, 0.2999, 0.2998, 0.1, 0.09, 0.0899, 0.08, 0.07, 0.06, 1e-3, 9e-4]
    elif case == "twins":
        X = np.column_stack([X, X[:, :50], X[:, :50] * (1 + 1e-4 * X[:, :1])])
    elif case == "scales":
        X, settings = X * np.geomspace(1e-6, 1e6, 200), {"standardize": False}
    elif case == "weights":
        problem = problem.but(sample_weight=np.geomspace(1e-12, 1, len(X)))
    else:
        lambdas = np.geomspace(900, 90, 20)
    problem = problem.but(X=sparse.csr_array(X))
    assert_path_is_optimal(problem, problem.path(lambdas=lambdas, **settings), **settings)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("copies", [1, 2])
def test_newton_steps_recover_from_more_columns_in_use_than_rows(family, copies):
    # Overlapping bumps are nearly dependent, so descent gives up far from a sparse solution.
    rng, (n, p) = np.random.default_rng(0), (500, 900)
    X = np.zeros((n, p))
    for first in rng.integers(p, size=(2, n, 1)):
        X[np.arange(n)[:, None], (first + np.arange(12)) % p] += np.hanning(14)[1:-1]
    y = rng.gamma(3, np.exp(X[:, ::90].sum(axis=1)))
    problem = Problem(family, sparse.csr_array(np.tile(X, (copies, 1))), np.tile(y, copies))
    path = problem.path(lambdas=np.logspace(0, -8, 201))
    assert np.count_nonzero(path.coef, axis=1).max() < 1.1 * n
    assert_path_is_optimal(problem, path[::10])


@spoils_rows
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("case", ["automatic", "imputed", "in place"])
def test_held_out_rows_change_no_bit_abreast(force, family, case):
    force("abreast")
    problem, settings = STORAGES["sparse"](family), {}
    if case == "imputed":
        problem = problem.but(X=sparse.csr_array(with_holes(problem, 0.02).X))
        settings = {"impute": "mean"}
    elif case == "in place":
        problem, settings = large_and_sparse(family), {"lambdas": np.geomspace(0.2, 0.1, 6)}
        assert_path_is_optimal(problem, problem.path(**settings))
    assert_no_leak(problem, settings, [2.0])


@spoils_rows
@every_family
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("method", ["descent", "newton"])
def test_held_out_rows_change_no_bit_under_either_solver(force, family, storage, method):
    force(method)
    assert_no_leak(STORAGES[storage](family), {"lambdas": LAMBDAS}, [2.0])


@spoils_rows
@every_likelihood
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


@every_likelihood
def test_tall_data_goes_to_blocks_by_itself(force, family):
    # Enough rows and columns for the shorter tiles.
    problem = simulate(family, (4100, 50), weights=True)
    path = problem.path(lambdas=LAMBDAS)
    assert_path_is_optimal(problem, path)
    force("blocks")
    assert bits(problem.path(lambdas=LAMBDAS).coef) == bits(path.coef)


@spoils_rows
def test_many_coefficients_go_to_blocks_once_a_tenth_are_in_use(force):
    problem = simulate("gaussian", (3000, 60))
    problem = problem.but(family="multinomial", y=problem.y.argsort().argsort() // 250)
    lambdas = np.geomspace(0.1, 0.002, 30)
    path = problem.path(lambdas=lambdas)
    assert np.count_nonzero(path.coef[7]) < 60 * 12 / 10 < np.count_nonzero(path.coef[23])
    assert_path_is_optimal(problem, path)
    assert_no_leak(problem, {"lambdas": lambdas, "cv": 2}, [2.0])


@pytest.mark.parametrize("classes", [4, 9])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_blocks_solve_many_classes_on_dependent_columns(classes, l1_ratio):
    problem = simulate("gaussian", (1500, 10))
    X = np.column_stack([problem.X, problem.X[:, 0], problem.X[:, 1] - problem.X[:, 2]])
    y = problem.y.argsort().argsort() * classes // len(X)
    problem = problem.but(family="multinomial", X=X, y=y)
    path = problem.path(lambdas=np.geomspace(0.3, 1e-4, 40), l1_ratio=l1_ratio)
    assert_path_is_optimal(problem, path, l1_ratio=l1_ratio)


@every_likelihood
def test_tall_data_may_have_no_column_that_varies(family):
    problem = simulate(family, (2000, 3))
    assert not problem.but(X=np.ones((2000, 3))).path(lambdas=LAMBDAS).coef.any()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize(
    ("method", "groups"), [("descent", None), ("descent", np.arange(40) // 4), ("abreast", None)]
)
def test_descent_on_sparse_columns_of_over_65536_rows(family, method, groups, force):
    force(method)
    problem, rng = simulate(family, (70_000, 40)), np.random.default_rng(0)
    X = problem.X * (rng.random(problem.X.shape) < np.geomspace(0.4, 1e-4, 40))
    settings = {"lambdas": (0.01, 0.002), "tol": 1e-9, "feature_groups": groups}
    found, expected = (problem.but(X=each).path(**settings) for each in (sparse.csr_array(X), X))
    assert_close(found.coef, expected.coef)
