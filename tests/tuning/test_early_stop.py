"""The automatic grid leaves out an overfitted tail, but never a fall that follows a rise."""

import numpy as np
import pandas as pd
import pytest

from nestnet._tuning import early_stop
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_same_bits
from tests.support.problems import Problem, fold_labels, simulate


def lattice_from(top, decades):
    return top * 10 ** (-np.arange(25 * decades + 1) / 25)


def twins(seed):
    """The signal is the small difference of two columns, which enter after many noise columns."""
    rng = np.random.default_rng(seed)
    X, difference = rng.normal(size=(300, 100)), rng.normal(size=300)
    X[:, 1] = X[:, 0] + 0.04 * difference
    return Problem("gaussian", X, 0.5 * X[:, 2] + difference + 0.3 * rng.normal(size=300))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson", "efron"])
def test_an_overfitted_tail_is_left_out_and_the_choice_is_the_same(family):
    problem = simulate(family, (300, 600))
    model = problem.fit(cv=5)
    lambdas = model.curve_.lambdas
    assert len(lambdas) < 51
    assert (np.diff(model.curve_.mean[-6:]) > 0).all()
    whole = problem.fit(cv=5, lambdas=lattice_from(lambdas[0], 2))
    assert model.lambda_ == pytest.approx(whole.lambda_)


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_that_rises_and_then_falls_is_followed(seed):
    mean = twins(seed).fit(cv=5).curve_.mean
    first_low = mean[:30].argmin()
    assert (np.diff(mean[first_low + 5 : first_low + 11]) > 0).all()
    assert mean.min() < 0.5 * mean[first_low]


def test_a_fit_with_few_columns_goes_on():
    assert len(simulate("gaussian", (100, 300)).fit(screen=29).curve_.lambdas) > 50


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize("fold", [0, 3])
def test_held_out_rows_cannot_change_where_a_scout_stops_the_grid(monkeypatch, family, fold):
    """Folds 2 and 3 share their scout, and the other runs train on the rows that are spoiled."""
    stops, agrees = [], early_stop._scout_agrees

    def recording(engine, run, key, best):
        if (verdict := agrees(engine, run, key, best)) and run.splits.outside == (fold,):
            stops.append(run.stretches[key].low)
        return verdict

    monkeypatch.setattr(early_stop, "_scout_agrees", recording)
    assert_no_leak(simulate(family, (280, 400)), {}, [1e-6], fold=fold)
    assert len(stops) == 2
    assert stops[0] == stops[1]


def levels(effect):
    """Counts on 800 levels of three rows each, beside a column in far larger units."""
    rng, codes = np.random.default_rng(0), np.arange(2400) // 3
    X = pd.DataFrame({"site": pd.Categorical(codes), "age": rng.normal(50, 15, 2400)})
    signal = rng.normal(size=800)[codes] + 0.03 * (X.age.to_numpy() - 50)
    return Problem("poisson", X, rng.poisson(np.exp(effect * signal)).astype(float))


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_that_must_iterate_leaves_out_its_tail_too(monkeypatch, standardize):
    problem = levels(0.5)
    settings = {"l1_ratio": 0, "standardize": standardize, "cv": fold_labels(problem, 3)}
    model = problem.fit(**settings)
    monkeypatch.setattr(early_stop, "_FEWEST_COLUMNS", np.inf)
    whole = problem.fit(**settings)
    assert len(model.curve_) < len(whole.curve_) - 20
    assert model.curve_.mean.tolist() == whole.curve_.mean[: len(model.curve_)].tolist()
    assert model.lambda_ == whole.lambda_


@spoils_rows
@pytest.mark.unhealthy
def test_held_out_rows_cannot_change_where_ridge_stops():
    problem = levels(0.5)
    problem = problem.but(X=problem.X.assign(site=[f"s{k}" for k in problem.X.site]))
    settings, labels = {"l1_ratio": 0}, fold_labels(problem, 5)
    assert len(problem.assess(settings, cv=labels).folds[1].model.curve_) < 151
    assert_no_leak(problem, settings, [2], cv=labels)


def test_a_given_grid_is_never_cut():
    lambdas = lattice_from(2.0, 2)
    assert len(simulate("gaussian", (300, 600)).fit(cv=5, lambdas=lambdas).curve_.mean) == 51


def test_an_outer_fold_stops_where_a_fit_on_its_rows_does():
    problem = simulate("gaussian", (300, 600))
    labels = fold_labels(problem, 5)
    for k, fold in enumerate(problem.assess(cv=labels).folds):
        alone = problem.rows(labels != k).fit(cv=labels[labels != k])
        assert len(fold.model.curve_.lambdas) == len(alone.curve_.lambdas) < 45
        assert_same_bits(fold.model, alone)
