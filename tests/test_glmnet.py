"""Agreement with R glmnet 5.0, whose output `glmnet/generate.R` stores."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from .support.comparisons import assert_close
from .support.problems import Problem

STORE = Path(__file__).parent / "glmnet"
DATA = json.loads((STORE / "data.json").read_text())
CASES = json.loads((STORE / "results.json").read_text())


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
