"""A model file predicts the same bits, holds nothing else, and is refused if it is not intact."""

import datetime
import enum
import hashlib
import json
import os
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from nestnet import LassoCV, LogisticNetCV, RidgeCV, fit_many, load, nested_cv
from nestnet._families.hazard import Hazard
from nestnet._model.file import VERSION
from tests.stored.cases import FRAME, X
from tests.support.comparisons import bits
from tests.support.problems import FAMILIES, LAMBDAS, simulate, with_holes

Y = X[:, 0] - X[:, 1] + (np.arange(60) % 5 == 1)
CODES = np.digitize(Y, [-0.4, 0.6])
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
ATTRIBUTES = (
    *("coef_", "intercept_", "lambda_", "l1_ratio_", "screen_", "relax_", "feature_names_"),
    *("n_features_in_", "feature_names_in_", "classes_", "event_times_", "log_hazard_"),
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.json"


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def behaviour(model, rows, offset=None):
    found = {name: getattr(model, name)(rows, offset) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "predict_survival"):
        found["survival"] = model.predict_survival(rows, [0, 3, 9, 1e6], offset)
    found |= {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    return {name: (np.asarray(value).dtype, bits(value)) for name, value in found.items()}


def assert_round_trip(model, file, rows, offset=None):
    model.save(file)
    content, loaded = file.read_text(), load(file)
    json.loads(content, parse_constant=refuse)
    assert type(loaded) is type(model)
    expected = behaviour(model, rows, offset)
    assert behaviour(loaded, rows, offset) == expected
    assert behaviour(pickle.loads(pickle.dumps(loaded)), rows, offset) == expected
    loaded.save(file)
    assert file.read_text() == content


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ("tall", {"l1_ratio": [0.5, 1], "relax": [0, 1], "screen": [3, 5], "lambdas": LAMBDAS}),
        ("wide", {"l1_ratio": 0.0}),
        ("sparse", {"fit_intercept": False, "standardize": np.False_, "lambdas": LAMBDAS}),
        ("tall", {"lambdas": 100.0}),
    ],
)
def test_every_family_predicts_the_same_bits(file, family, shape, settings):
    problem = simulate(family, shape, weights=True, offset=True)
    assert_round_trip(problem.fit(cv=3, **settings), file, problem.X, problem.offset)


@pytest.mark.parametrize("family", FAMILIES)
def test_missing_values_are_filled_as_before(file, family):
    problem = with_holes(simulate(family))
    assert_round_trip(problem.fit(impute="median", lambdas=0.02), file, problem.X)


@pytest.mark.filterwarnings("ignore:X has levels")
def test_categories_are_matched_by_name_and_unseen_levels_get_the_same_effect(file):
    frame = FRAME.rename(columns={"age": "âge"})
    model = RidgeCV(impute="median", lambdas=0.1).fit(frame, Y)
    new = frame.assign(site=np.resize(["west", " South", None], 60)).iloc[:, ::-1]
    assert_round_trip(model, file, new)
    assert_round_trip(model, file, pl.DataFrame(frame.dropna().to_dict("list")))


DAYS = [datetime.datetime(2020, 1, day, 12) for day in (1, 2, 3)]
LABELS = {
    "bool": np.array([False, True, True]),
    "int8": np.array([-1, 0, 5], np.int8),
    "uint64": np.array([0, 2**63 + 1, 2**64 - 1], np.uint64),
    "float32": np.array([0.1, 0.7, 0.7], np.float32),
    "text": np.array(["a", "Infinity", "ç"], "U20"),
    "untidy": np.array([" a", "b ", "c"]),
    "bytes": np.array([b"a", b"\xff", b"c"]),
    "datetime64": np.array(DAYS, "M8[ns]"),
    "timedelta64": np.array([1, 2, 3], "m8[D]"),
} | {
    name: np.fromiter(labels, object)
    for name, labels in {
        "objects": ["1", "2", "3"],
        "huge": [1, 2, 10**30],
        "object bytes": [b"a", b"\xff", b"c"],
        "decimals": map(Decimal, ["1", "1.50", "2"]),
        "fractions": [Fraction(k, 3) for k in (1, 2, 4)],
        "dates": [day.date() for day in DAYS],
        "datetimes": [day.replace(tzinfo=datetime.timezone.utc) for day in DAYS],
        "times": map(datetime.time, (1, 2, 3)),
        "timedeltas": map(datetime.timedelta, (1, 2.5, 3)),
        "bands": pd.interval_range(0.0, 1.5, 3),
    }.items()
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_keep_their_type(file, kind):
    model = LogisticNetCV(lambdas=0.05).fit(X, LABELS[kind][CODES])
    assert_round_trip(model, file, X)
    assert [*map(type, load(file).classes_)] == [*map(type, model.classes_)]


def test_a_class_with_no_weight_keeps_probability_zero(file):
    model = LogisticNetCV(lambdas=0.05).fit(X, CODES, 1.0 * (CODES != 1))
    assert_round_trip(model, file, X)
    assert load(file).intercept_[1] == -np.inf


def test_a_file_holds_no_rows_folds_or_curve(file):
    sizes = []
    for rows in (100, 5000):
        simulate(shape=(rows, 4)).fit(l1_ratio=0.0).save(str(file))
        sizes.append(file.stat().st_size)
    assert max(sizes) < 1000
    assert not any(hasattr(load(file), name) for name in ("curve_", "folds_", "path_"))


def test_what_needs_code_is_refused_and_nothing_is_written(file):
    class Clipped(LassoCV):
        def predict(self, X):
            return super().predict(X).clip(0)

    class Grade(enum.Enum):
        A, B, C = range(3)

        def __lt__(self, other):
            return self.value < other.value

    for model, cause in [
        (LassoCV(preprocess=StandardScaler(), lambdas=0.1).fit(X, Y), "preprocess"),
        (Clipped(lambdas=0.1).fit(X, Y), "overrides predict"),
        (LogisticNetCV(lambdas=0.1).fit(X, np.array([*Grade])[CODES]), "labels such as <Grade.A"),
    ]:
        with pytest.raises(ValueError, match=f"{cause}.*joblib"):
            model.save(file)
    with pytest.raises(NotFittedError):
        LassoCV().save(file)
    assert list(file.parent.iterdir()) == []


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        LassoCV(lambdas=0.1).fit(X, Y).save(file)
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "old")


@pytest.fixture
def document(file):
    LogisticNetCV(impute="mean", lambdas=0.02).fit(FRAME, CODES).save(file)
    return json.loads(file.read_text())


def signed(document):
    """The file that another program would write, following the manual."""
    body = {name: value for name, value in document.items() if name != "checksum"}
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":")).encode()
    return json.dumps(body | {"checksum": hashlib.sha256(canonical).hexdigest()})


def test_a_file_may_be_laid_out_anew(file, document):
    expected = load(file).predict_proba(FRAME)
    file.write_text(json.dumps(json.loads(signed(document)), indent=4, sort_keys=True))
    assert bits(load(file).predict_proba(FRAME)) == bits(expected)


def test_a_damaged_foreign_or_newer_file_is_named_as_such(file, document):
    intact = file.read_bytes()
    for content, message in [
        (intact[: len(intact) // 2], "not JSON"),
        (b"", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (pickle.dumps(LassoCV()), "joblib.load"),
        (b"[1, 2]", "not a nestnet model"),
        (b'{"learner": {}}', "not a nestnet model"),
        (json.dumps(document | {"version": VERSION + 1}).encode(), "newer nestnet.*Upgrade"),
        (intact.replace(b"north", b"nirth"), "damaged or was edited"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=rf"model\.json.*{message}"):
            load(file)


def test_no_wrong_field_gets_past_loading_even_with_a_right_checksum(file, document):
    wrong = [None, "x", -1, [], [[1], 2], {"a": 1}, [10**30]]
    free = {"format", "checksum", "uses_offset", "imputes", *Hazard._fields}
    cases = [
        {**document, name: value}
        for name in sorted(document.keys() - free)
        for value in wrong
        if value != document[name]
    ]
    needed = document.keys() - free - {"null_intercepts"}
    cases += [{k: v for k, v in document.items() if k != name} for name in needed]
    cases += [
        document | change
        for change in (
            {"estimator": "CoxNetCV"},
            {"estimator": "os.system"},
            {"family": "binomial"},
            {"columns": document["columns"][::-1]},
            {"center": ["NaN"] * len(document["center"])},
            {"classes": {"type": "|O8", "values": [1, 2, 3]}},
        )
    ]
    for case in cases:
        file.write_text(signed(case))
        with pytest.raises(ValueError, match="damaged or was edited"):
            load(file)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_saving_over_a_private_file_keeps_it_private(tmp_path):
    file = tmp_path / "model.json"
    file.touch(0o600)
    simulate().fit().save(file)
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_file_and_a_summary_describe_the_fit_until_the_next_one(tmp_path):
    problem, file = simulate("gamma"), tmp_path / "model.json"
    model = problem.fit()
    before = model.summary()
    model.set_params(family="poisson", convention="textbook").convention = "sklearn"
    model.save(file)
    assert (load(file).family, load(file).convention) == ("gamma", "glmnet")
    assert pickle.loads(pickle.dumps(model)).summary() == before
    model.fit(problem.X, problem.y).save(file)
    assert (load(file).family, load(file).convention) == ("poisson", "sklearn")


@pytest.mark.parametrize(
    ("family", "settings", "words"),
    [
        ("gaussian", {"feature_groups": "categories"}, "Gaussian group lasso"),
        ("gaussian", {"adaptive": True}, "Gaussian adaptive lasso"),
        ("multinomial", {"adaptive": True, "joint": True}, "adaptive joint lasso"),
    ],
)
def test_a_loaded_model_names_its_penalty_until_it_is_refitted(tmp_path, family, settings, words):
    problem, file = simulate(family), tmp_path / "model.json"
    problem.fit(**settings).save(file)
    load(file).save(file)
    loaded = pickle.loads(pickle.dumps(load(file)))
    assert f"{words}, kept" in str(loaded.summary())
    with pytest.warns(UserWarning, match="model file"):
        loaded.fit(problem.X, problem.y)
    assert words not in str(loaded.fit(problem.X, problem.y).summary())


@pytest.mark.parametrize(
    "refit",
    [LassoCV.fit, LassoCV.path, nested_cv, lambda model, X, y: fit_many(model, X, y[:, None])],
)
def test_refitting_a_loaded_model_warns_once_at_the_call(tmp_path, refit):
    problem, file = simulate(), tmp_path / "model.json"
    LassoCV(penalty_factor={"x0": 0}).fit(problem.X, problem.y).save(file)
    with pytest.warns(UserWarning, match="refitted without them.*evaluate") as caught:
        refit(load(file), problem.X, problem.y)
    assert [each.filename for each in caught] == [__file__]
