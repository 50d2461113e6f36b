"""One far value or row changes a model only as the objective says it should."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris

from nestnet import LogisticNetCV
from tests.support.comparisons import assert_close, codes
from tests.support.optimality import assert_path_is_optimal
from tests.support.problems import simulate

pytestmark = pytest.mark.unhealthy


@pytest.mark.parametrize("far", [1e5, -1e7])
def test_a_far_value_leaves_a_multinomial_model_whole(far):
    problem = simulate("multinomial")
    problem.X[problem.y.argmax() if far > 0 else problem.y.argmin(), 0] = far
    path = problem.path(standardize=False, lambdas=[0.1, 0.01])
    assert_path_is_optimal(problem, path, standardize=False)
    assert np.abs(path.intercept.sum(axis=1)).max() < 1e-6


@pytest.mark.parametrize("relax", [None, 0.5])
def test_no_value_brings_back_a_class_that_training_lacked(relax):
    problem = simulate("multinomial")
    model = problem.but(sample_weight=1.0 * (problem.y != 1)).fit(lambdas=0.02, relax=relax)
    X = np.r_[problem.X, 1e9 * problem.X]
    assert not model.predict_proba(X)[:, 1].any()
    assert 1 not in model.predict(X)
    assert model.intercept_[1] == -np.inf
    assert model.intercept_[0] == pytest.approx(-model.intercept_[2])
    assert_close(model.predict_proba(X), softmax(X @ model.coef_.T + model.intercept_, axis=1))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(2000, 50), (100, 20), (100, 400)])
def test_a_row_a_million_times_the_others_takes_few_rounds(family, shape):
    problem = simulate(family, shape)
    problem.X[0] *= 1e6
    model = problem.fit(l1_ratio=0.5, standardize=False, cv=4)
    assert "not_converged" not in codes(model)
    assert model.n_iter_ < 5 * len(model.path_)


@pytest.mark.parametrize("far", [99999, -99999])
def test_unstandardized_iris_with_a_missing_value_code_converges(far):
    X, y = load_iris(return_X_y=True)
    X[149, 3] = far
    model = LogisticNetCV(standardize=False).fit(X, y)
    assert "not_converged" not in codes(model)
    assert model.path_.violation.max() <= model.tol
