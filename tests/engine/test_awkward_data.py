"""Degenerate and badly scaled data gets the right answer."""

import numpy as np
import pytest
from scipy import sparse

from tests.support.comparisons import assert_close, assert_same_model
from tests.support.likelihoods import response, unpenalised_fit
from tests.support.optimality import assert_model_is_optimal, assert_path_is_optimal
from tests.support.problems import (
    EXACT,
    FAMILIES,
    SURVIVAL,
    Problem,
    fold_labels,
    simulate,
    with_column,
)

KINDS = [("gaussian", "tall"), ("gaussian", "wide"), ("binomial", "tall"), ("efron", "wide")]
each_kind = pytest.mark.parametrize(("family", "shape"), KINDS)


@each_kind
def test_duplicated_columns_leave_the_lasso_predictions_unchanged(family, shape):
    problem = simulate(family, shape)
    doubled = problem.but(X=np.column_stack([problem.X, problem.X[:, :3], -2 * problem.X[:, 0]]))
    result = doubled.assess(EXACT, cv=4)
    assert_close(result.predictions, problem.assess(EXACT, cv=4).predictions, 1e-5)


@each_kind
@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
def test_duplicated_columns_share_a_coefficient_under_a_ridge_term(family, shape, l1_ratio):
    problem = simulate(family, shape)
    model = with_column(problem, 4, problem.X[:, 0]).fit(l1_ratio=l1_ratio, lambdas=[0.05])
    coef = model.coef_.ravel()
    assert coef[0] == pytest.approx(coef[4], rel=1e-5)
    assert coef[0] != 0


@each_kind
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_collinear_columns_meet_the_promise(family, shape, noise):
    problem = simulate(family, shape)
    X = problem.X
    problem = with_column(problem, 4, X[:, 0] - X[:, 1] + noise * X[:, 4])
    model = problem.fit(cv=4)
    assert_path_is_optimal(problem, model.path_)
    assert_model_is_optimal(problem, model)


@each_kind
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("level", [0.0, 0.1, 1e9 + 0.1])
def test_a_column_constant_in_one_training_set_gets_no_coefficient_there(
    family, shape, l1_ratio, level
):
    problem, settings = simulate(family, shape, weights=True), EXACT | {"l1_ratio": l1_ratio}
    labels = fold_labels(problem)
    problem = with_column(problem, 4, level + np.where(labels == 0, problem.X[:, 4], 0))
    fold = problem.assess(settings, cv=labels).folds[0]
    assert fold.model.coef_.ravel()[4] == 0
    without = problem.but(X=np.delete(problem.X, 4, axis=1)).assess(settings, cv=labels)
    assert_close(fold.predictions, without.folds[0].predictions, 1e-5)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_a_response_constant_in_one_training_set_is_predicted_there(shape, l1_ratio):
    problem = simulate(shape=shape)
    labels = fold_labels(problem)
    problem = problem.but(y=np.where(labels == 0, problem.y, 0.7))
    result = problem.assess({"l1_ratio": l1_ratio}, cv=labels)
    assert not np.any(result.folds[0].model.coef_)
    assert result.folds[0].predictions == pytest.approx(0.7)
    assert np.isfinite(result.score)


@pytest.mark.parametrize("family", FAMILIES)
def test_with_only_constant_columns_the_null_model_is_the_answer(family):
    problem = simulate(family).but(X=np.full((160, 2), 0.3))
    model = problem.fit(cv=4)
    assert not np.any(model.coef_)
    if family not in SURVIVAL:
        predictions = problem.predictions(model)
        predictions = predictions[:, 1] if family == "binomial" else predictions
        assert_close(predictions, response(family, unpenalised_fit(problem)))


@each_kind
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize(("unit", "shift"), [(1, 1e8), (1e-100, 0), (1e100, 0)])
def test_large_means_and_extreme_units_of_x_change_nothing(family, shape, l1_ratio, unit, shift):
    problem, settings = simulate(family, shape), EXACT | {"l1_ratio": l1_ratio}
    problem = problem.but(X=np.round(64 * problem.X) / 64)  # so that the shift is exact
    moved = problem.but(X=problem.X * unit + shift).assess(settings, cv=4)
    expected = problem.assess(settings, cv=4)
    assert_close(moved.model.coef_ * unit, expected.model.coef_, 1e-5)
    assert_close(moved.model.curve_.mean, expected.model.curve_.mean, 1e-5)
    assert_close(moved.predictions, expected.predictions, 1e-5)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_a_large_mean_of_y_moves_only_the_intercept(shape):
    problem = simulate(shape=shape)
    model, moved = problem.fit(**EXACT), problem.but(y=problem.y + 1e9).fit(**EXACT)
    assert_close(moved.coef_, model.coef_, 1e-5)
    assert_close(moved.curve_.mean, model.curve_.mean, 1e-5)
    assert moved.intercept_ - 1e9 == pytest.approx(model.intercept_, abs=1e-4)


def test_a_nearly_perfect_fit_has_an_accurate_tuning_score():
    problem = simulate(shape=(2000, 6))
    noise = 1e-7 * np.random.default_rng(1).normal(size=2000)
    result = problem.but(y=problem.X @ np.arange(1, 7) + noise).assess({"lambdas": [1, 0]}, cv=4)
    assert result.score == pytest.approx(1e-14, rel=0.1, abs=0)
    assert result.tuning_score == pytest.approx(result.score, rel=0.01, abs=0)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_one_column_is_soft_thresholded_and_shrunk(l1_ratio):
    problem = simulate(shape=(30, 1))
    x, y = problem.X[:, 0], problem.y
    pull = np.mean((x - x.mean()) / x.std() * y)
    slope = (pull - 0.3 * l1_ratio) / (1 + 0.3 * (1 - l1_ratio) / y.std()) / x.std()
    model = problem.fit(l1_ratio=l1_ratio, lambdas=[0.3])
    assert model.coef_ == pytest.approx([slope])
    assert model.intercept_ == pytest.approx(y.mean() - slope * x.mean())
    assert np.isfinite(problem.assess({"l1_ratio": l1_ratio}).score)


def test_three_rows_can_be_tuned_and_nested_by_leaving_one_out():
    problem = Problem("gaussian", np.array([[0.0], [1], [3]]), np.array([1.0, 3, 7]))
    assert problem.fit(cv="loo", lambdas=[0, 9]).coef_ == pytest.approx([2])
    # A single training row predicts its own y at any λ, so the tie goes to the null model.
    result = problem.assess({"cv": "loo", "lambdas": [0, 9]}, cv="loo")
    assert result.predictions == pytest.approx([5, 4, 2])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_no_penalty_gives_the_maximum_likelihood(family, l1_ratio):
    problem = simulate(family, weights=True)
    predictions = problem.path(l1_ratio=l1_ratio, lambdas=[0.1, 0]).predict(problem.X)[:, 1]
    expected = response(family, unpenalised_fit(problem, range(6)))
    if family in SURVIVAL:
        expected -= np.average(expected, weights=problem.weights)
    assert_close(predictions, expected)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_no_penalty_interpolates_wide_data(l1_ratio):
    problem = simulate(shape="wide")
    assert_close(problem.fit(l1_ratio=l1_ratio, lambdas=[0]).predict(problem.X), problem.y)


@pytest.mark.parametrize("family", FAMILIES)
def test_empty_sparse_columns_are_ignored(family):
    problem = simulate(family, "sparse")
    empty = sparse.csr_array((len(problem), 3))
    model = problem.but(X=sparse.hstack([empty, problem.X, empty])).fit(cv=4, **EXACT)
    assert not np.any(model.coef_[..., :3])
    assert not np.any(model.coef_[..., -3:])
    assert_close(model.coef_[..., 3:-3], problem.fit(cv=4, **EXACT).coef_, 1e-5)


def test_a_fully_stored_sparse_column_with_a_large_mean_is_centred_accurately():
    problem = simulate(shape="sparse")
    dense = with_column(problem, 0, problem.dense[:, 0] + 1e5)
    assert_same_model(dense.but(X=sparse.csr_array(dense.X)).fit(**EXACT), dense.fit(**EXACT))
