"""What help, `inspect` and a user's type checker say of the public classes."""

import doctest
import inspect
import re

import pandas as pd
import pytest
from mypy import api
from sklearn.preprocessing import StandardScaler

import nestnet
from nestnet import CoxNetCV, ElasticNetCV, LassoCV, LogisticNetCV, MultiTaskNetCV, RidgeCV
from tests.penalties.blocks import problem_of

ESTIMATORS = {
    ElasticNetCV: "gaussian",
    LassoCV: "gaussian",
    RidgeCV: "gaussian",
    LogisticNetCV: "binomial",
    CoxNetCV: "efron",
    MultiTaskNetCV: "multi_task",
}


def entries(kind, heading):
    """The names that head the entries of one section of the help."""
    body = kind.__doc__.split(f"{heading}\n{'-' * len(heading)}\n")[1].split("\n\n")[0]
    return {
        name
        for line in re.findall(r"(?m)^[\w, ]+\w(?= :|$)", body)
        if line[0] != " "
        for name in line.split(", ")
    }


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_help_has_the_objective_and_exactly_the_parameters_and_attributes(kind):
    problem = problem_of(ESTIMATORS[kind])
    lists = {"preprocess": [StandardScaler()], "penalty_factor": [None]}
    model = kind(lambdas=0.1, impute="mean", screen=3, relax=0.5, feature_groups={}, **lists)
    strata = [0] * len(problem) if kind is CoxNetCV else None
    model.fit(pd.DataFrame(problem.X).add_prefix("x"), problem.y, strata=strata)
    attributes = {name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name)} - {"alpha_"}
    assert "+ λ Σ v" in kind.__doc__
    assert entries(kind, "Parameters") == set(model.get_params(deep=False))
    assert entries(kind, "Attributes") == attributes


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_example_in_the_help_runs(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > 3
    assert outcome.failed == 0


@pytest.mark.parametrize("name", nestnet.__all__)
def test_the_source_of_every_public_name_is_found(name):
    assert re.search(rf"(?m)^(class|def) {name}\b", inspect.getsource(getattr(nestnet, name)))


PROGRAM = """
import numpy as np
from typing_extensions import assert_type

from nestnet import Assessment, Curve, ElasticNetCV, LassoCV, LogisticNetCV, PenalisedCV
from nestnet import load, nested_cv

X, y = np.ones((9, 2)), np.ones(9)
LassoCV(lamdas=1)  # rejected
LassoCV(rule="2se")  # rejected
LassoCV(l1_ratio=0.5)  # rejected
LassoCV(family="poison")  # rejected
LogisticNetCV(scoring="roc")  # rejected
ElasticNetCV(l1_ratio=[0, 0.5], lambdas=np.ones(3), rule=lambda curve: curve.select("1se"))
ElasticNetCV(penalty_factor={"age": 0}, bounds=(0, None), screen=[5, 9], random_state=None)
model = LassoCV(rule="1se", lambdas=1).fit(X, y)
assert_type(model, LassoCV)
assert_type(model.lambda_, float)
assert_type(model.curve_, Curve | None)
result = nested_cv(LogisticNetCV(), X, y)
assert_type(result.model, LogisticNetCV)
assert_type(result.folds[0].model, LogisticNetCV)
general: Assessment = result
assert_type(load("model.json"), PenalisedCV)
"""


def test_a_users_mypy_rejects_slips_and_knows_the_fitted_types(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    report = api.run(["--strict", "--no-error-summary", "program.py"])[0]
    rejected = {k for k, line in enumerate(PROGRAM.splitlines(), 1) if "# rejected" in line}
    assert {int(k) for k in re.findall(r":(\d+): error", report)} == rejected, report
