"""Models and results can be saved, and those saved earlier still open and predict."""

import io
import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import clone

import nestnet
from tests.stored import cases
from tests.stored.make import FOLDER, X, outputs, samples
from tests.support.comparisons import assert_same_bits
from tests.support.problems import FAMILIES, LAMBDAS, simulate

STORED = sorted(file.stem for file in FOLDER.glob("*.pickle"))


@pytest.fixture(scope="module")
def fresh():
    return samples()


def classes_in(content):
    """The (module, name) of everything that a pickle refers to."""
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(content)).load()
    return found


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", STORED)
def test_a_stored_sample_opens_predicts_and_prints(name):
    sample, expected = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert type(sample) is getattr(nestnet, name)
    np.testing.assert_allclose(outputs(sample), expected, rtol=1e-10, atol=1e-12)
    assert repr(sample)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", sorted(FOLDER.glob("format-*/*.pickle")), ids=lambda f: f.stem)
def test_a_stored_case_opens_whole(file):
    sample, expected = pickle.loads(file.read_bytes())
    found = cases.contents(sample, cases.INPUTS.get(file.stem, (cases.X, None)))
    for name, values in expected.items():
        if isinstance(values[0], float):
            np.testing.assert_allclose(found[name], values, rtol=1e-10, atol=1e-12, err_msg=name)
        else:
            assert found[name] == values, name
    assert repr(sample)


def test_the_samples_hold_every_public_class_and_nothing_private(fresh):
    assert sorted(fresh) == STORED
    found = classes_in(pickle.dumps(fresh))
    public = {name for name in nestnet.__all__ if isinstance(getattr(nestnet, name), type)}
    expected = {("nestnet", name) for name in public - {"PenalisedCV", "DiagnosticWarning"}}
    assert {own for own in found if not own[0].startswith("numpy")} == expected


@pytest.mark.parametrize("name", STORED)
def test_pickle_and_joblib_keep_every_bit(fresh, name, tmp_path):
    sample, file = fresh[name], tmp_path / "sample.joblib"
    joblib.dump(sample, file)
    for copy in (pickle.loads(pickle.dumps(sample)), joblib.load(file), joblib.load(file, "r")):
        assert outputs(copy).tobytes() == outputs(sample).tobytes()
        assert repr(copy) == repr(sample)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clone_is_unfitted_and_learns_the_same(family):
    problem = simulate(family)
    model = problem.fit(lambdas=LAMBDAS, penalty_factor={"x0": 0.5}, cv=3)
    copy = clone(pickle.loads(pickle.dumps(model)))
    assert not hasattr(copy, "coef_")
    assert_same_bits(copy.fit(problem.X, problem.y), model)


def test_a_model_does_not_keep_its_training_rows(fresh):
    assert X[0].tobytes() not in pickle.dumps(fresh)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["categories_nested", "two_classes_nested", "preprocess_nested"])
def test_a_stored_assessment_has_every_table_and_derived_member(name):
    result, _ = pickle.loads((FOLDER / "format-1" / f"{name}.pickle").read_bytes())
    for table in ("folds", "scores", "coefficients", "predictions", "summary"):
        assert len(result.to_frame(table))
    assert result.unpenalised_scores is None
    assert result.gain == pytest.approx(1 - result.score / result.baseline[result.scoring])
    assert list(result.variable_frequency) == list(result.model.path_.encoding.input_names())
