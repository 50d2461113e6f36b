"""The automatic grid finds the best penalty in any units; a given grid is solved as given."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model, codes
from tests.support.optimality import Objective
from tests.support.problems import CONVENTIONS, FAMILIES, LAMBDAS, Problem, simulate

STEP = 10 ** (1 / 25)


def spectra():
    """Overlapping peaks, where the response depends on a faint one."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 40) - np.linspace(0.2, 0.8, 6)[:, None]) / 0.3) ** 2))
    amounts = rng.normal(size=(50, 6))
    X = amounts @ peaks + 1e-4 * rng.normal(size=(50, 40))
    return Problem("gaussian", X, amounts[:, 2] + 0.05 * rng.normal(size=50))


def y_in_units(unit):
    problem = simulate()
    return problem.but(y=problem.y * unit)


def rare_class():
    problem = simulate(shape=(300, 20))
    return Problem("binomial", problem.X, (problem.y > np.quantile(problem.y, 0.96)).astype(int))


def columns_far_apart():
    problem = simulate()
    return problem.but(X=problem.X * [1e3, 1e-3, 1, 1e3, 1e-3, 1])


HARD_GRIDS = {
    "spectra-ridge": (spectra(), {"l1_ratio": 0.0}),
    "spectra-lasso": (spectra(), {}),
    "wide-ridge": (simulate(shape=(40, 400)), {"l1_ratio": 0.0}),
    **{
        f"y-times-{unit:g}-mixing-{l1_ratio}": (y_in_units(unit), {"l1_ratio": l1_ratio})
        for unit in (1e6, 1e-6)
        for l1_ratio in (0.0, 0.5, 1.0)
    },
    "rare-class-ridge": (rare_class(), {"l1_ratio": 0.0}),
    "far-apart-lasso": (columns_far_apart(), {"standardize": False}),
    "far-apart-ridge": (columns_far_apart(), {"standardize": False, "l1_ratio": 0.0}),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("case", HARD_GRIDS)
def test_the_best_deviance_is_within_one_percent_of_a_fourteen_decade_grid(case, convention):
    problem, settings = HARD_GRIDS[case]
    settings = settings | {"convention": convention, "cv": 5, "scoring": "deviance"}
    objective = Objective(problem, **settings)
    if objective.l1_ratio:
        top = objective.lambda_max()
    else:
        top = 1e4 * objective.columns.var(axis=0).max() / objective.strengths(1)[1]
    with warnings.catch_warnings():
        # The far end of the long grid is below what double precision can resolve.
        warnings.simplefilter("ignore", ConvergenceWarning)
        exhaustive = problem.fit(lambdas=top * np.logspace(0, -14, 141), **settings)
    assert problem.fit(**settings).curve_.mean.min() <= 1.01 * exhaustive.curve_.mean.min()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_grid_is_a_stretch_of_the_lattice_from_lambda_max(family):
    problem = simulate(family, weights=True, offset=True)
    settings = {"l1_ratio": 0.5, "penalty_factor": np.array([0, 1, 2, 1, 1, 1])}
    lambdas = problem.fit(cv=4, **settings).curve_.lambdas
    exponents = 25 * np.log10(lambdas)
    assert exponents == pytest.approx(round(exponents[0]) - np.arange(len(lambdas)), abs=1e-9)
    assert 1 / STEP < lambdas[0] / Objective(problem, **settings).lambda_max() < STEP


@pytest.mark.parametrize(("l1_ratio", "decades"), [(1.0, 2), (0.0, 6)])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_a_path_covers_its_least_number_of_decades(shape, l1_ratio, decades):
    lambdas = simulate(shape=shape).path(l1_ratio=l1_ratio).lambdas
    assert np.log10(lambdas[0] / lambdas[-1]) > decades - 0.05


@pytest.mark.parametrize("scoring", ["error", "auc", "brier"])
def test_the_stretch_is_judged_on_deviance_whatever_the_scoring(scoring):
    problem = simulate("binomial")
    by_deviance = problem.fit(cv=4, scoring="deviance").curve_.lambdas
    assert np.array_equal(problem.fit(cv=4, scoring=scoring).curve_.lambdas, by_deviance)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("unit", [1e-9, 1e5])
def test_the_default_model_does_not_depend_on_units(l1_ratio, unit):
    problem, settings = simulate(), {"l1_ratio": l1_ratio, "tol": 1e-8}
    rescaled = problem.but(X=problem.X * np.logspace(-8, 8, 6), y=problem.y * unit)
    model, other = problem.fit(**settings), rescaled.fit(**settings)
    assert other.lambda_ == pytest.approx(model.lambda_ * unit, rel=1e-9, abs=0)
    assert_close(other.predict(rescaled.X) / unit, model.predict(problem.X))


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_loss_that_explodes_in_one_small_fold_has_turned(family):
    model = simulate(family, (61, 40), seed=3).fit(cv=3, relax=[0, 0.5, 1])
    assert len(np.unique(model.curve_.lambdas)) == 51


def test_a_given_grid_is_solved_whole_in_any_order():
    problem, lambdas = simulate(shape="wide"), [1e4, 3.0, 0.37, 0.011, 1e-4]
    model = problem.fit(lambdas=lambdas)
    assert model.curve_.lambdas.tolist() == model.path_.lambdas.tolist() == lambdas
    assert_same_bits(problem.fit(lambdas=np.roll(lambdas, 2)), model)


def test_a_single_candidate_skips_tuning():
    problem = simulate()
    model = problem.fit(lambdas=[0.06])
    assert model.curve_ is None
    assert model.lambda_ == 0.06
    assert_close(model.coef_, problem.path(lambdas=LAMBDAS, tol=1e-9).coef[2])


@pytest.mark.parametrize(
    ("name", "values", "attribute"),
    [
        ("l1_ratio", [0.0, 0.3, 1.0], "l1_ratio_"),
        ("screen", [1, 3, 40], "screen_"),
        ("relax", [0.0, 0.5, 1.0], "relax_"),
    ],
)
def test_a_list_of_settings_is_tuned_together_with_lambda(name, values, attribute):
    problem, settings = simulate(shape="wide"), {"lambdas": (1.0, 0.5, 0.2), "tol": 1e-9, "cv": 4}
    apart = [problem.fit(**settings, **{name: [value]}) for value in values]
    together = problem.fit(**settings, **{name: values})
    means = np.array([model.curve_.mean for model in apart])
    best = means.min(axis=1).argmin()
    assert together.curve_.lambdas.tolist() == [1.0, 0.5, 0.2] * 3
    assert_close(np.sort(together.curve_.mean), np.sort(means.ravel()))
    assert getattr(together, attribute) == values[best]
    assert_close(together.coef_, apart[best].coef_)


def test_each_mixing_gets_its_own_automatic_grid():
    problem = simulate()
    together = problem.fit(l1_ratio=[0.1, 1.0], tol=1e-9)
    for l1_ratio in (0.1, 1.0):
        lambdas = together.curve_.lambdas[together.curve_.l1_ratios == l1_ratio]
        assert 1 / STEP < lambdas[0] / Objective(problem, l1_ratio=l1_ratio).lambda_max() < STEP
    refit = problem.fit(l1_ratio=together.l1_ratio_, lambdas=[together.lambda_])
    assert_same_model(together, refit)


def test_a_choice_at_an_end_that_matters_is_reported():
    problem = simulate()
    assert "grid_edge" in codes(problem.fit(lambdas=[1.5, 1.0, 0.7]))
    assert "grid_edge" not in codes(problem.fit())


def test_a_null_model_that_wins_is_reported():
    problem = simulate(shape=(40, 30))
    noise = problem.but(y=np.random.default_rng(0).normal(size=40))
    result = noise.assess({"lambdas": [100, 1e-4]}, cv=4)
    assert not np.any(result.model.coef_)
    assert "no_signal" in codes(result)
    assert "grid_edge" not in codes(result)


@pytest.mark.parametrize("relax", [None, [0, 1]])
@pytest.mark.parametrize("shape", [(200, 8), (32, 25)])
@pytest.mark.parametrize("signal", [0, 1])
def test_values_that_are_solved_ahead_on_small_data_leave_no_mark(signal, shape, relax):
    X, rng = simulate(shape=shape).X, np.random.default_rng(1)
    problem = Problem("gaussian", X, signal * X[:, 0] + rng.normal(size=len(X)))
    model = problem.fit(relax=relax)
    given = problem.fit(relax=relax, lambdas=model.path_.lambdas)
    assert_close(model.curve_.mean, given.curve_.mean, 1e-3)
    assert_close(model.path_.coef, given.path_.coef, 1e-3)
    # Noise on few rows turns the curve up within two decades.
    if not signal and shape == (32, 25):
        assert len(model.path_) == 51
