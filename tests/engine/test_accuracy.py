"""The accuracy promise: every column meets the optimality conditions at every λ."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.exceptions import ConvergenceWarning

from tests.support.comparisons import assert_close, codes
from tests.support.likelihoods import response, with_offset
from tests.support.optimality import Objective, assert_model_is_optimal, assert_path_is_optimal
from tests.support.problems import (
    CONVENTIONS,
    EXACT,
    FAMILIES,
    LAMBDAS,
    SHAPES,
    SURVIVAL,
    simulate,
)


@st.composite
def cases(draw, family):
    """A problem, and settings whose penalties run from above its λ_max to far below."""
    seed = draw(st.integers(0, 2**16))
    rng = np.random.default_rng(seed)
    shape = draw(st.just("sparse") | st.tuples(st.integers(24, 90), st.integers(1, 70)))
    problem = simulate(
        family, shape, seed=seed, weights=draw(st.booleans()), offset=draw(st.booleans())
    )
    n, p = problem.X.shape
    settings = {
        "convention": draw(st.sampled_from(CONVENTIONS)),
        "standardize": draw(st.booleans()),
        "tol": draw(st.sampled_from([1e-3, 1e-6])),
    }
    if draw(st.booleans()):
        settings["penalty_factor"] = rng.uniform(0.2, 3, p)
        if p > 1 and n > 40 and draw(st.booleans()):
            settings["penalty_factor"][-1] = 0
    top = Objective(problem, **settings).lambda_max()
    settings["lambdas"] = top * np.geomspace(1.5, 1e-3 if n > 4 * p else 2e-2, 8)
    settings["l1_ratio"] = draw(st.sampled_from([1.0, 0.9, 0.5, 0.05, 0.0]))
    if family not in SURVIVAL:
        settings["fit_intercept"] = draw(st.booleans())
    if draw(st.booleans()):
        sizes = [0, 0.05, 0.3, np.inf]
        settings["bounds"] = (-rng.choice(sizes, p), rng.choice(sizes, p))
    return problem, settings


@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data())
def test_every_path_and_model_meets_the_promise(family, data):
    problem, settings = data.draw(cases(family))
    assert_path_is_optimal(problem, problem.path(**settings), **settings)
    last = settings | {"lambdas": settings["lambdas"][-1:]}
    assert_model_is_optimal(problem, problem.fit(**last), **settings)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_models_on_the_automatic_grid_meet_the_promise(family, shape):
    problem = simulate(family, shape)
    result = problem.assess(cv=4)
    assert np.any(result.model.coef_)
    assert_path_is_optimal(problem, result.model.path_)
    assert_model_is_optimal(problem, result.model)
    for fold in result.folds:
        assert_model_is_optimal(problem.rows(fold.train), fold.model)


@pytest.mark.parametrize(
    ("family", "shape", "l1_ratio"),
    [
        ("gaussian", (60, 3000), 1.0),
        ("gaussian", (60, 3000), 0.5),
        ("gaussian", (60, 3000), 0.0),
        ("gaussian", (260, 200), 1.0),
        ("binomial", (60, 3000), 1.0),
        ("binomial", (4000, 30), 1.0),
    ],
)
def test_the_promise_holds_beyond_one_working_set(family, shape, l1_ratio):
    problem = simulate(family, shape)
    path = problem.path(l1_ratio=l1_ratio)
    assert np.count_nonzero(path.coef[-1]) > 20
    assert_path_is_optimal(problem, path, l1_ratio=l1_ratio)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_check_rejects_a_slightly_wrong_solution(family):
    problem = simulate(family)
    path = problem.path(**EXACT)
    violation = Objective(problem).violation
    assert violation(LAMBDAS[2], path.coef[2], path.intercept[2], 1e-3) < 1e-6
    assert violation(LAMBDAS[2] * 1.01, path.coef[2], path.intercept[2], 1e-3) > 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_predicts_on_the_response_scale(family):
    problem = simulate(family, offset=True)
    path = problem.path(**EXACT)
    expected = [
        response(family, with_offset(problem, problem.X @ coef.T + intercept))
        for coef, intercept in zip(path.coef, path.intercept, strict=True)
    ]
    assert_close(path.predict(problem.X, offset=problem.offset), np.stack(expected, axis=1), 1e-10)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_run_that_misses_the_promise_warns_once(family):
    problem = simulate(family, "wide")
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        result = problem.assess({"lambdas": [0.02, 0.002], "max_iter": 1}, cv=4)
    assert len(caught) == 1
    assert "not_converged" in codes(result)
    assert result.model.path_.violation.max() > 1e-3
