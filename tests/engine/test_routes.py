"""Each route through the core keeps the guarantee and the accuracy promise, for every family.

The shapes are the smallest that reach each route.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nestnet import LassoCV, nested_cv, nested_cv_many
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_same_bits, bits, fingerprint
from tests.support.optimality import assert_model_is_optimal, assert_path_is_optimal
from tests.support.problems import FAMILIES, simulate, with_holes


def thinned(problem, share):
    """The problem with sparse X. The columns that carry signal keep all their values."""
    kept = np.random.default_rng(0).random(problem.X.shape) < share
    kept[:, :3] = True
    return problem.but(X=sparse.csr_array(problem.X * kept))


def large_and_sparse(family):
    """A training set of three quarters of these rows has over 2²¹ entries, which are not copied."""
    return thinned(simulate(family, (1000, 4500)), 0.65)


#: How to make a route's problem, and the settings that take it there.
ROUTES = {
    # Over 128 coordinates are solved on a working set, and the rest checked by a 16-bit scan.
    "scan": (lambda family: simulate(family, (160, 500)), {"l1_ratio": [0.5, 1.0]}),
    # Dense rows are cut into tiles of 504.
    "tiles": (lambda family: simulate(family, (1500, 12)), {"l1_ratio": [0.5, 1.0]}),
    "tiles-and-scan": (lambda family: simulate(family, (720, 800)), {"lambdas": (0.2, 0.1)}),
    "sparse-scan": (
        lambda family: thinned(simulate(family, (80, 400)), 0.2),
        {"l1_ratio": [0.5, 1.0]},
    ),
    "in-place": (large_and_sparse, {"lambdas": 0.1}),
    # Hundreds of active sparse columns make a factor dearer than a diagonal.
    "diagonal": (
        lambda family: thinned(simulate(family, (240, 900)), 0.02),
        {"l1_ratio": 0.05, "lambdas": (2.0, 0.7, 0.3)},
    ),
    "rotated": (lambda family: simulate(family, (48, 300)), {"l1_ratio": 0.0}),
}
every_family = pytest.mark.parametrize("family", FAMILIES)
every_route = pytest.mark.parametrize("route", ROUTES)


@spoils_rows
@every_family
@every_route
def test_held_out_rows_change_no_bit(family, route):
    make, settings = ROUTES[route]
    assert_no_leak(make(family), settings, [2.0])


@spoils_rows
@every_family
@pytest.mark.filterwarnings("ignore:X has levels that")
@pytest.mark.parametrize("levels", [40, 600], ids=["codes", "sparse"])
def test_held_out_levels_change_no_bit(family, levels):
    # A category is held as codes from 8 levels, and as sparse columns from 505.
    problem = simulate(family, (1800, 4))
    site = np.char.add("s", np.random.default_rng(0).integers(levels, size=1800).astype(str))
    X = pd.DataFrame(problem.X, columns=list("abcd")).assign(site=site)
    assert X[np.arange(1800) % 4 != 1].site.nunique() > 0.85 * levels
    assert_no_leak(problem.but(X=X), {"lambdas": (0.1, 0.03, 0.015)}, [2.0])


@spoils_rows
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_medians_merged_from_large_folds_are_those_of_the_training_rows(family):
    # From 256 rows, a fold keeps the middle of each column.
    problem, settings = with_holes(simulate(family, (1300, 5))), {"impute": "median"}
    assert_no_leak(problem, settings, [2.0])
    for fold in problem.assess(settings, cv=4).folds:
        medians = np.nanmedian(np.delete(problem.X, fold.test, axis=0), axis=0)
        assert bits(fold.model.fill_) == bits(medians)


@spoils_rows
def test_held_out_rows_change_no_bit_in_legs_of_five():
    # Each inner set has over a million cells, and rows enough to make its tail dear.
    assert_no_leak(simulate(shape=(800, 2600)), {}, [2.0])


@every_family
@every_route
def test_the_thread_count_changes_no_bit(family, route):
    make, settings = ROUTES[route]
    problem = make(family)
    one, three = (problem.fit(**{"cv": 3} | settings, n_threads=count) for count in (1, 3))
    assert fingerprint(one) == fingerprint(three)


@every_family
@every_route
def test_the_path_and_the_model_are_optimal(family, route):
    make, settings = ROUTES[route]
    problem = make(family)
    model = problem.fit(**{"cv": 2} | settings)
    assert_model_is_optimal(problem, model)
    assert_path_is_optimal(problem, model.path_[::5], l1_ratio=model.l1_ratio_)


@every_family
def test_a_path_does_not_depend_on_the_mixings_beside_it(family):
    problem = simulate(family, (60, 500))
    alone = problem.fit(l1_ratio=1.0, cv=3).curve_
    beside = problem.fit(l1_ratio=[0.2, 1.0], cv=3).curve_
    assert bits(beside.fold_scores[:, beside.l1_ratios == 1]) == bits(alone.fold_scores)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("route", ["scan", "tiles", "sparse-scan"])
def test_a_target_does_not_depend_on_its_neighbours(family, route):
    problem, model = ROUTES[route][0](family), LassoCV(family=family)
    alone = nested_cv(model, problem.X, problem.y, cv=4)
    for other in (problem.y[::-1], np.roll(problem.y, 7)):
        beside = nested_cv_many(model, problem.X, np.c_[other, problem.y], cv=4)[1]
        assert bits(beside.predictions) == bits(alone.predictions)
        assert_same_bits(beside.model, alone.model)
