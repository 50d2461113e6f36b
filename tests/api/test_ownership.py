"""Results share nothing that can change with the caller, and calls change none of their inputs."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from nestnet import LassoCV, compare, nested_cv, nested_cv_many, permutation_test
from tests.support.comparisons import parts_of
from tests.support.problems import FAMILIES, LAMBDAS, fold_labels, simulate

PROBLEM = simulate(shape=(40, 3))
X, Y = PROBLEM.X, PROBLEM.y
ENTRIES = {
    "nested_cv": lambda model: nested_cv(model, X, Y),
    "compare": lambda model: compare({"a": model, "b": LassoCV()}, X, Y)["a"],
    "many": lambda model: nested_cv_many(model, X, Y[:, None])[0],
    "permutations": lambda model: permutation_test(model, X, Y, n_permutations=1).assessment,
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_changing_a_model_afterwards_leaves_its_result_alone(entry):
    model = LassoCV(lambdas=list(LAMBDAS), penalty_factor={"x0": 0}, preprocess=StandardScaler())
    result = ENTRIES[entry](model)
    before = joblib.hash(result)
    model.lambdas.clear()
    model.penalty_factor["x1"] = 3
    model.set_params(preprocess__with_mean=False)
    assert joblib.hash(result) == before


def test_what_a_transformer_learned_beforehand_stays_out_of_the_folds():
    scaler = StandardScaler().fit(X)
    result = PROBLEM.assess({"preprocess": scaler, "lambdas": LAMBDAS})
    assert scaler.mean_.tobytes() not in pickle.dumps(result.folds[0].model)


@pytest.mark.parametrize("family", FAMILIES)
def test_inputs_are_neither_changed_nor_kept(family):
    problem = simulate(family, weights=True, offset=True)
    labels, lambdas = fold_labels(problem).astype(np.uint32), np.array(LAMBDAS)
    inputs = [problem.X, problem.y, problem.sample_weight, problem.offset, labels, lambdas]
    given = joblib.hash(inputs)
    result = problem.assess({"lambdas": lambdas}, cv=labels)
    assert joblib.hash(inputs) == given
    before = joblib.hash(result)
    for array in inputs:
        array[...] = 0
    assert joblib.hash(result) == before


def test_a_loss_may_work_in_place():
    def in_place(y, predictions):
        y -= predictions
        predictions[:] = y**2
        return predictions

    result, expected = PROBLEM.assess({"scoring": in_place}), PROBLEM.assess()
    assert result.score == pytest.approx(expected.score)
    np.testing.assert_allclose(result.predictions, expected.predictions)


def writeable(result):
    return [
        part for part in parts_of(result) if isinstance(part, np.ndarray) and part.flags.writeable
    ]


@pytest.mark.parametrize("entry", ENTRIES)
def test_every_array_of_a_result_is_read_only_and_stays_so_in_a_copy(entry):
    result = ENTRIES[entry](LassoCV(impute="mean", screen=[2, 3], relax=[0, 1]))
    for each in (result, copy.deepcopy(result), pickle.loads(pickle.dumps(result, protocol=4))):
        assert writeable(each) == []
    with pytest.raises(ValueError, match="read-only"):
        result.folds[0].model.curve_.lambdas[0] = 1


@pytest.mark.parametrize("family", FAMILIES)
def test_what_is_learned_is_read_only_and_the_inputs_are_not(family):
    problem = simulate(family, weights=True, offset=True)
    settings = {
        "lambdas": np.array(LAMBDAS),
        "penalty_factor": np.ones(6),
        "cv": fold_labels(problem).astype(np.uint32),
    }
    model, path = copy.copy(problem.fit(**settings)), problem.path(**settings)
    result = problem.assess({"lambdas": LAMBDAS}, cv=settings["cv"])
    assert len(writeable(model)) == len(settings)
    assert writeable([result, path, path[1:3]]) == []
    inputs = [problem.X, problem.y, problem.sample_weight, problem.offset, *settings.values()]
    assert len(writeable(inputs)) == len(inputs)


def test_reports_and_tables_describe_the_fit_whatever_is_set_afterwards():
    result = nested_cv(LassoCV(lambdas=LAMBDAS, penalty_factor={"x0": 0}), X, Y)

    def described():
        tables = result.model.to_frame(), result.to_frame("coefficients")
        return str(result), result.model.summary(), *(table.to_csv() for table in tables)

    before = described()
    result.model.set_params(penalty_factor=[None, {"x1": 0}], standardize=False, weighting="fold")
    assert described() == before
