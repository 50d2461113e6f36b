"""The fast engine gives what a plain scikit-learn loop gives."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

from tests.support.comparisons import assert_close
from tests.support.likelihoods import POWERS
from tests.support.plain_loop import PlainLoop
from tests.support.problems import (
    CLASSIFIERS,
    CONVENTIONS,
    EXACT,
    LAMBDAS,
    SURVIVAL,
    simulate,
)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_gaussian_models_match(shape, l1_ratio):
    PlainLoop(l1_ratio=l1_ratio, lambdas=(1.0, 0.3, 0.1)).assert_matches(simulate(shape=shape))


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_each_convention_matches_with_weights(convention):
    lambdas = (100, 10, 1) if convention == "textbook" else (0.3, 0.03, 0.003)
    loop = PlainLoop(l1_ratio=0.3, convention=convention, lambdas=lambdas)
    loop.assert_matches(simulate(weights=True))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardizing_and_the_intercept_can_be_turned_off(standardize, fit_intercept):
    loop = PlainLoop(
        l1_ratio=0.5, lambdas=(0.3, 0.03), standardize=standardize, fit_intercept=fit_intercept
    )
    loop.assert_matches(simulate())


# scikit-learn has no negative binomial; tests/families/test_counts.py compares it with glmnet.
@pytest.mark.parametrize("family", [*CLASSIFIERS, *POWERS])
def test_ridge_matches_in_other_families(family):
    PlainLoop(l1_ratio=0.0, lambdas=(0.3, 0.01)).assert_matches(simulate(family, weights=True))


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_sparse_logistic_models_match(family):
    PlainLoop(l1_ratio=0.8, lambdas=(0.1, 0.02)).assert_matches(simulate(family))


@pytest.mark.parametrize(
    ("family", "class_weight"),
    [("binomial", "balanced"), ("multinomial", "balanced"), ("binomial", {0: 1.0, 1: 4.0})],
)
def test_class_weights_enter_fits_and_tuning_but_not_the_score(family, class_weight):
    problem = simulate(family, (240, 4))
    uneven = problem.rows((problem.y == 0) | (np.arange(240) % 3 == 0))
    loop = PlainLoop(l1_ratio=0.0, lambdas=(0.3, 0.01), class_weight=class_weight)
    loop.assert_matches(uneven)


def survival_array(problem):
    return Surv.from_arrays(problem.y[:, 1] == 1, problem.y[:, 0])


@pytest.mark.parametrize(("shape", "l1_ratio"), [("tall", 1.0), ("tall", 0.5), ("wide", 0.5)])
def test_cox_paths_match_coxnet(shape, l1_ratio):
    problem, lambdas = simulate("breslow", shape), LAMBDAS[:3]
    scaler = StandardScaler().fit(problem.X)
    coxnet = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, alphas=lambdas, tol=1e-16)
    coxnet.fit(scaler.transform(problem.X), survival_array(problem))
    path = problem.path(l1_ratio=l1_ratio, lambdas=lambdas, tol=1e-9)
    assert_close(path.coef, coxnet.coef_.T / scaler.scale_, 1e-4)


@pytest.mark.parametrize("ties", SURVIVAL)
def test_cox_ridge_matches_scikit_survival_with_either_ties(ties):
    problem = simulate(ties)
    Z = StandardScaler().fit_transform(problem.X)
    expected = CoxPHSurvivalAnalysis(alpha=0.05 * len(Z), ties=ties, tol=1e-14)
    expected.fit(Z, survival_array(problem))
    model = problem.fit(l1_ratio=0.0, lambdas=[0.05])
    assert_close(model.predict(problem.X), expected.predict(Z))


def test_survival_curves_come_from_breslows_baseline():
    problem, times = simulate("breslow"), np.array([1, 2.5, 7, 20])
    reference = CoxPHSurvivalAnalysis(tol=1e-14).fit(problem.X, survival_array(problem))
    expected = [curve(times) for curve in reference.predict_survival_function(problem.X[:9])]
    model = problem.fit(lambdas=[0])
    assert_close(model.predict_survival(problem.X[:9], times), expected)
    assert np.all(model.predict_survival(problem.X, [0.5]) == 1)


def test_a_scikit_survival_array_is_a_cox_response():
    problem = simulate("efron")
    structured = problem.but(y=survival_array(problem))
    assert structured.assess(EXACT, cv=4).score == problem.assess(EXACT, cv=4).score
