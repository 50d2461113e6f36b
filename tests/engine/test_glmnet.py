"""Agreement with R glmnet 5.0 and survival, whose output the scripts in `glmnet/` store."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from nestnet import CoxNetCV, LassoCV, LogisticNetCV
from tests.support.comparisons import assert_close
from tests.support.problems import Problem

STORE = Path(__file__).parent.parent / "glmnet"
DATA = json.loads((STORE / "data.json").read_text())
CASES = json.loads((STORE / "results.json").read_text())
RECIPES = json.loads((STORE / "recipes.json").read_text())
TALL = DATA["tall"]
X, SURVIVAL = np.array(TALL["X"]), np.c_[RECIPES["time"], RECIPES["event"]]


def load(name):
    """A stored case's problem, fold labels and model settings."""
    case = CASES[name]
    family, data = case["family"], DATA[case["shape"]]
    offsets = np.array(data["offsets"])
    offsets = offsets if family == "multinomial" else offsets[:, 0]
    problem = Problem(
        family,
        np.array(data["X"]),
        np.array(data["y"][family]),
        sample_weight=np.array(data["weights"]) if case["weighted"] else None,
        offset=offsets if case["offset"] else None,
    )
    settings = case["settings"] | {"lambdas": data["lambdas"], "tol": 1e-9, "scoring": "deviance"}
    if "bounds" in settings:
        settings["bounds"] = tuple(np.array(settings["bounds"]))
    return problem, np.array(data["folds"]), settings


@pytest.mark.parametrize("name", CASES)
def test_nested_assessment_matches_a_loop_of_cv_glmnet(name):
    case, (problem, folds, settings) = CASES[name], load(name)
    result = problem.assess(settings, cv=folds)
    model = result.model

    # One row for each relaxed blend, put in a common order.
    mean, se = (np.reshape(v, np.shape(case["mean"])) for v in (model.curve_.mean, model.curve_.se))
    ours, theirs = mean.sum(axis=1).argsort(), np.sum(case["mean"], axis=1).argsort()
    assert_allclose(mean[ours], np.array(case["mean"])[theirs], rtol=1e-4)
    assert_allclose(se[ours], np.array(case["se"])[theirs], rtol=1e-3)

    assert model.lambda_ == case["lambda_min"]
    if "relax" in settings:
        assert model.relax_ == case["relax"]
    else:
        assert model.curve_.lambdas[model.curve_.select("1se")] == case["lambda_1se"]

    assert [fold.model.lambda_ for fold in result.folds] == case["outer_lambdas"]
    predictions = result.predictions[folds == 1]
    if problem.family == "binomial":
        predictions = predictions[:, 1]
    assert_close(predictions, case["first_fold_predictions"], 1e-4)

    coefficients = np.array(case["coef"])
    assert_close(np.atleast_2d(model.coef_), coefficients[:, 1:], 1e-4)
    assert_allclose(model.intercept_, coefficients[:, 0], atol=1e-4, rtol=1e-4)


def test_the_one_standard_error_rule_chooses_among_relaxed_fits_as_glmnet_does():
    cases, blends = RECIPES["relaxed"], [0, 0.25, 0.5, 0.75, 1]
    assert any(case["relax_1se"] != case["relax_min"] for case in cases)
    model = LassoCV(
        lambdas=RECIPES["lambdas"], cv=TALL["folds"], relax=blends, rule="1se", tol=1e-9
    )
    for case in cases:
        model.fit(X, case["y"])
        assert (model.lambda_, model.relax_) == (case["lambda_1se"], case["relax_1se"])


@pytest.mark.parametrize("case", RECIPES["curves"], ids=lambda case: str(list(case.values())[:3]))
def test_survival_curves_follow_the_ties_as_those_of_survfit_do(case):
    weights = TALL["weights"] if case["weighted"] else None
    offset = np.array(TALL["offsets"])[:, 0] if case["offset"] else None
    model = CoxNetCV(lambdas=0, ties=case["ties"]).fit(X, SURVIVAL, weights, offset=offset)
    curves = model.predict_survival(X, RECIPES["times"], offset)
    assert_close(curves[:4], case["survival"])
    hours = (24 * np.array(RECIPES["times"])).astype("m8[h]")
    assert (model.predict_survival(X, hours, offset) == curves).all()


def test_glmnets_default_ties_are_breslows():
    model = CoxNetCV(lambdas=0.03, ties="breslow").fit(X, SURVIVAL)
    assert_close(model.coef_, RECIPES["default_ties"], 1e-4)


def test_glmnet_counts_an_infinite_penalty_factor_as_1_when_it_rescales():
    v = np.array([0.5, np.inf, 3, 0, np.inf, 2])
    model = LassoCV(lambdas=0.1, penalty_factor=v / np.where(np.isinf(v), 1, v).mean())
    assert_close(model.fit(X, TALL["y"]["gaussian"]).coef_, RECIPES["excluded"], 1e-5)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("class_weight", [None, {0: 4.0}])
def test_scikit_learns_c_is_converted_with_the_sum_of_the_weights(family, class_weight):
    y, weights = np.array(TALL["y"][family]), np.array(TALL["weights"])
    theirs = LogisticRegression(C=0.05, class_weight=class_weight, solver="newton-cg", tol=1e-10)
    total = np.sum(weights * np.where(y == 0, 4.0 if class_weight else 1.0, 1.0))
    ours = LogisticNetCV(
        lambdas=1 / (0.05 * total), l1_ratio=0, standardize=False, class_weight=class_weight
    )
    assert_close(ours.fit(X, y, weights).coef_, theirs.fit(X, y, weights).coef_, 1e-5)
