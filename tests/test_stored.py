"""Models and results can be saved, and those saved earlier still open and predict."""

import io
import json
import pickle
from copy import copy, deepcopy

import joblib
import numpy as np
import pytest
from sklearn.base import clone

import nestnet
from nestnet._common import stored
from tests.stored import cases
from tests.stored.make import FOLDER, X, outputs, samples
from tests.support.comparisons import assert_same_bits, parts_of
from tests.support.problems import FAMILIES, LAMBDAS, simulate

FORMAT_1 = sorted(file.stem for file in FOLDER.glob("*.pickle"))
STORED = sorted([*FORMAT_1, "Evaluation", "Models", "MultiTaskNetCV"])
CLASSES = sorted([*FOLDER.glob("*.pickle"), *FOLDER.glob("format-*/classes/*.pickle")])


def short(file):
    return file.relative_to(FOLDER).with_suffix("").as_posix()


@pytest.fixture(scope="module")
def fresh():
    return samples()


def assert_as_stored(found, expected):
    for name, values in expected.items():
        if isinstance(values[0], float):
            np.testing.assert_allclose(found[name], values, rtol=1e-10, atol=1e-12, err_msg=name)
        else:
            assert found[name] == values, name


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
@pytest.mark.parametrize("file", CLASSES, ids=short)
def test_a_stored_sample_opens_predicts_and_prints(file):
    sample, expected = pickle.loads(file.read_bytes())
    assert type(sample) is getattr(nestnet, file.stem)
    np.testing.assert_allclose(outputs(sample), expected, rtol=1e-10, atol=1e-12)
    assert repr(sample)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", sorted(FOLDER.glob("format-*/*.pickle")), ids=short)
def test_a_stored_case_opens_whole(file):
    sample, expected = pickle.loads(file.read_bytes())
    found = cases.contents(sample, cases.INPUTS.get(file.stem, (cases.X, None)))
    assert_as_stored(found, expected)
    assert repr(sample)


def test_the_samples_hold_every_public_class_and_nothing_private(fresh):
    assert sorted(fresh) == STORED
    found = classes_in(pickle.dumps(fresh))
    assert {pair for pair in found if not pair[0].startswith("numpy")} == {("nestnet", "_blank")}
    public = {name for name in nestnet.__all__ if isinstance(getattr(nestnet, name), type)}
    held = {type(part).__name__ for part in parts_of(fresh) if isinstance(part, stored.Stored)}
    assert held == public - {"PenalisedCV", "DiagnosticWarning", "Score", "Blocks", "Genotypes"}


class LassoCV(nestnet.LassoCV):
    """A user's subclass, with the name of its base."""


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("kind", [LassoCV, nestnet.LassoCV])
def test_a_pickle_or_a_copy_keeps_its_class_even_if_a_user_defined_it(kind, protocol):
    model = kind(lambdas=0.1).fit(X, X[:, 0] + X[:, 1])
    for other in (pickle.loads(pickle.dumps(model, protocol)), copy(model), deepcopy(model)):
        assert type(other) is kind
        assert_same_bits(other, model)


def test_a_pickle_of_a_class_from_a_newer_nestnet_is_refused():
    content = pickle.dumps(nestnet.TimeFolds()).replace(b"TimeFolds", b"TideFolds")
    with pytest.raises(ValueError, match=r"TideFolds.*newer nestnet"):
        pickle.loads(content)


@pytest.mark.parametrize("name", STORED)
def test_pickle_and_joblib_keep_every_bit(fresh, name, tmp_path):
    sample, file = fresh[name], tmp_path / "sample.joblib"
    joblib.dump(sample, file)
    for again in (pickle.loads(pickle.dumps(sample)), joblib.load(file), joblib.load(file, "r")):
        assert outputs(again).tobytes() == outputs(sample).tobytes()
        assert repr(again) == repr(sample)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clone_is_unfitted_and_learns_the_same(family):
    problem = simulate(family)
    model = problem.fit(lambdas=LAMBDAS, penalty_factor={"x0": 0.5}, cv=3)
    again = clone(pickle.loads(pickle.dumps(model)))
    assert not hasattr(again, "coef_")
    assert_same_bits(again.fit(problem.X, problem.y), model)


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


def format_1(name):
    return pickle.loads((FOLDER / "format-1" / f"{name}.pickle").read_bytes())[0]


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_migrated_sample_has_the_attributes_of_a_fresh_one(fresh, name):
    def layout(sample):
        ours = (part for part in parts_of(sample) if isinstance(part, stored.Stored))
        return {(type(part), *sorted(vars(part))) for part in ours}

    old, _ = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    # The diagnostics that a run finds may have changed.
    assert layout(old) ^ layout(fresh[name]) <= {(nestnet.Diagnostic, "code", "message")}
    assert outputs(pickle.loads(pickle.dumps(old))).tobytes() == outputs(old).tobytes()


def test_an_absent_class_of_format_1_gets_an_infinite_intercept():
    model = format_1("absent_class")
    assert np.isfinite(model.intercept_).tolist() == [True, False, True]
    assert np.all(model.path_.intercept[:, 1] == -np.inf)
    assert np.all(model.predict_log_proba(cases.X)[:, 1] == -np.inf)


def test_an_unseen_level_gets_the_average_effect_from_a_median_imputed_model_of_format_1():
    model = format_1("categories")
    with pytest.warns(UserWarning, match="'west' in 'site'"):
        unseen = model.predict(cases.FRAME.assign(site="west"))
    assert unseen.mean() == pytest.approx(model.predict(cases.FRAME).mean(), rel=1e-12)


def test_a_model_of_format_1_can_be_saved_and_described(tmp_path):
    model = format_1("untidy_levels")
    model.save(tmp_path / "model.json")
    loaded = nestnet.load(tmp_path / "model.json")
    assert loaded.predict(cases.UNTIDY).tobytes() == model.predict(cases.UNTIDY).tobytes()
    assert "site=North" in model.summary()


@pytest.mark.parametrize("name", STORED)
def test_a_pickle_of_a_newer_format_is_refused(fresh, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT", stored.FORMAT + 1)
        content = pickle.dumps(fresh[name])
    with pytest.raises(ValueError, match=r"newer nestnet.*Upgrade"):
        pickle.loads(content)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("models-*/*.model.json")), ids=short)
def test_a_stored_model_file_loads_and_predicts(file):
    name = file.name.split(".")[0]
    expected = json.loads((file.parent / "predictions.json").read_text())[name]
    found = cases.predicted(nestnet.load(file), cases.INPUTS.get(name, (cases.X, None)))
    assert_as_stored(found, expected)
