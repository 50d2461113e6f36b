"""Among many targets, a model depends on its own training rows and its own target alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nestnet import LassoCV, RidgeCV, fit_many, nested_cv_many
from nestnet._many import workload
from nestnet._many.ridge_targets import RidgeTargets
from tests.support.comparisons import bits

pytestmark = pytest.mark.filterwarnings("ignore::nestnet.DiagnosticWarning")

GRID = np.logspace(-2, 2, 7)
TALL, WIDE = (320, 80), (60, 90)


def draw(shape, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 2
    Y = X[:, :9] @ rng.normal(size=(9, count)) + rng.normal(size=(shape[0], count))
    return X, Y, np.arange(shape[0]) % 4


def spoilt(Y, rows, value):
    Y = Y.copy()
    Y[rows, 0] = value
    return Y


@pytest.mark.parametrize("columns", [None, slice(5, 75)])
@pytest.mark.parametrize("lambdas", [GRID, 0.5])
def test_a_held_out_value_that_changes_a_targets_route_changes_no_prediction(lambdas, columns):
    (X, Y, folds), model = draw(TALL, 40), RidgeCV(lambdas=lambdas)
    first, second = (
        nested_cv_many(model, X, each, cv=folds, columns=columns and [columns] * 40).predictions
        for each in (Y, spoilt(Y, 4, 1e100))
    )
    assert bits(first[folds == 0]) == bits(second[folds == 0])
    assert bits(first[:, 1:].copy()) == bits(second[:, 1:].copy())


@pytest.mark.parametrize("factors", [None, {"x3": 0, "x7": 0}])
@pytest.mark.parametrize("lambdas", [GRID, 0.5, None])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_ridge_has_the_same_bits_on_either_route(shape, lambdas, factors, monkeypatch):
    (X, Y, folds), model = draw(shape, 3), RidgeCV(lambdas=lambdas, penalty_factor=factors)

    def run():
        results, models = nested_cv_many(model, X, Y, cv=folds), fit_many(model, X, Y)
        found = [results.predictions, results.scores["mse"]]
        for each in (results.model, models):
            found += [each.coef_, each.intercept_, each.lambda_, each.tuning_score, each.predict(X)]
        return [bits(np.ascontiguousarray(each)) for each in found]

    few = run()
    monkeypatch.setattr(workload, "_FEW", 0)
    closed = run()
    monkeypatch.setattr(RidgeTargets, "run", lambda *_: None)
    assert few == closed == run()


@pytest.mark.parametrize("columns", [None, slice(5, 75), [*range(0, 80, 3)]])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("model", [RidgeCV(lambdas=GRID), LassoCV(lambdas=GRID)])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_missing_held_out_value_changes_no_prediction(shape, model, form, columns, monkeypatch):
    monkeypatch.setattr(workload, "_FEW", 0)
    X, Y, folds = draw(shape, 2)
    first, second = (
        nested_cv_many(
            model, form(X), each, cv=folds, columns=columns and [columns] * 2
        ).predictions
        for each in (Y, spoilt(Y, [0, 8], np.nan))
    )
    kept = np.setdiff1d(np.flatnonzero(folds == 0), [0, 8])
    assert bits(first[kept]) == bits(second[kept])
    assert bits(first[:, 1].copy()) == bits(second[:, 1].copy())


@pytest.mark.parametrize("model", [LassoCV(lambdas=GRID), LassoCV()])
def test_a_tall_lasso_target_has_the_same_bits_in_a_group_or_alone(model, monkeypatch):
    monkeypatch.setattr(workload, "batch_size", lambda *_: 64)
    X, Y, folds = draw((1200, 30), 19)
    together = nested_cv_many(model, X, Y, cv=folds).predictions
    for k in (0, 9, 18):
        alone = nested_cv_many(model, X, Y[:, [k]], cv=folds).predictions
        assert bits(together[:, k].copy()) == bits(alone[:, 0].copy())
