"""Data frames as people hold them, in pandas and polars."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nestnet import LassoCV, nested_cv, nested_cv_many
from tests.support.comparisons import assert_close, assert_same_assessment, codes
from tests.support.problems import EXACT, Problem, fold_labels, simulate

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "dose": RNG.normal(size=90),
        "site": RNG.choice(["west", "east", "north"], 90),
        "smoker": RNG.random(90) < 0.4,
        "age": RNG.integers(20, 80, 90),
    }
)
NAMES = ["dose", "site=east", "site=north", "site=west", "smoker", "age"]
ENCODED = pd.get_dummies(FRAME, prefix_sep="=")[NAMES].to_numpy(float)
PROBLEM = Problem("gaussian", FRAME, ENCODED @ [1, 2, 0, -1, 1.5, 0.03] + RNG.normal(size=90))

# A full set of levels is collinear with the intercept; a ridge term makes the fit unique.
SETTINGS = EXACT | {"l1_ratio": 0.5}

LIBRARIES = {
    "pandas": lambda frame: frame,
    "object": lambda frame: frame.astype({"site": object}),
    "categorical": lambda frame: frame.astype({"site": "category"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars-categorical": lambda frame: pl.from_pandas(frame).cast({"site": pl.Categorical}),
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
both_libraries = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])


@each_library
def test_a_frame_gives_the_answer_of_its_one_hot_encoding(convert):
    result = PROBLEM.but(X=convert(FRAME)).assess(SETTINGS, cv=4)
    expected = PROBLEM.but(X=ENCODED).assess(SETTINGS, cv=4)
    assert_same_assessment(result, expected)
    assert_close(result.model.predict(convert(FRAME)), expected.model.predict(ENCODED), 1e-5)
    assert list(result.model.feature_names_) == NAMES
    assert result.selection_frequency["site=east"] == 1


@each_library
def test_a_missing_category_is_a_level_and_a_missing_number_is_imputed(convert):
    gaps = np.arange(90) % 7 == 0
    frame = FRAME.assign(site=FRAME["site"].mask(gaps), age=FRAME["age"].mask(gaps))
    model = PROBLEM.but(X=convert(frame)).fit(impute="mean", **SETTINGS)
    assert set(model.feature_names_) == {*NAMES, "site=<missing>"}
    filled = frame.fillna({"site": "unknown", "age": frame["age"].mean()})
    expected = PROBLEM.but(X=filled).fit(**SETTINGS).predict(filled)
    assert_close(model.predict(convert(frame)), expected, 1e-5)
    with pytest.raises(ValueError, match=r"(?s)'age'.*impute"):
        PROBLEM.but(X=convert(frame)).fit()


@each_library
def test_a_fold_model_knows_only_its_own_levels_and_an_unseen_one_is_the_average(convert):
    frame = FRAME.copy()
    frame.loc[[0, 4], "site"] = "island"
    result = PROBLEM.but(X=convert(frame)).assess(SETTINGS, cv=fold_labels(PROBLEM))
    model = result.folds[0].model
    assert list(model.feature_names_) == NAMES
    assert "site=island" in result.folds[1].model.feature_names_
    rows = ENCODED[[0, 4]]
    rows[:, 1:4] = ENCODED[result.folds[0].train, 1:4].mean(axis=0)
    assert_close(result.predictions[[0, 4]], rows @ model.coef_ + model.intercept_, 1e-10)
    assert "unseen_level" in codes(result)


def test_a_columns_penalty_factor_covers_all_its_levels():
    named = PROBLEM.assess(SETTINGS | {"penalty_factor": {"site": 5, "age": 0}}, cv=4)
    factors = {"penalty_factor": [1, 5, 5, 5, 1, 0]}
    assert_same_assessment(named, PROBLEM.but(X=ENCODED).assess(SETTINGS | factors, cv=4))


@both_libraries
def test_predict_matches_columns_by_name(convert):
    model = PROBLEM.fit(**SETTINGS)
    assert_close(model.predict(convert(FRAME.iloc[:2, ::-1])), model.predict(FRAME)[:2], 1e-12)
    with pytest.raises(ValueError, match="smoker"):
        model.predict(convert(FRAME.drop(columns="smoker")))


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_the_response_groups_and_weights_may_be_series(series):
    arrays = {"y": PROBLEM.y, "groups": np.arange(90) // 3, "sample_weight": ENCODED[:, 5]}
    problem = PROBLEM.but(**{name: series(values) for name, values in arrays.items()})
    expected = PROBLEM.but(**arrays).assess(SETTINGS, cv=4)
    assert_same_assessment(problem.assess(SETTINGS, cv=4), expected)


def test_a_shared_index_in_any_order_is_read_by_position():
    index = np.arange(90)[::-1] * 2
    problem = PROBLEM.but(X=FRAME.set_axis(index), y=pd.Series(PROBLEM.y, index))
    expected = PROBLEM.assess(SETTINGS, cv=4).predictions
    assert np.array_equal(problem.assess(SETTINGS, cv=4).predictions, expected)


AMBIGUOUS = {
    "dates": (pd.date_range("2020-01-01", periods=90), "date"),
    "decimal-commas": ([f"{k % 30},5" for k in range(90)], "number|numeric"),
    "digits-and-n/a": (["n/a", *(str(k % 30) for k in range(89))], "number|numeric"),
    "identifier": ([f"case-{k}" for k in range(90)], "identif|every row"),
}


@both_libraries
@pytest.mark.parametrize("case", AMBIGUOUS)
def test_an_ambiguous_column_is_named_with_the_cause(convert, case):
    values, cause = AMBIGUOUS[case]
    with pytest.raises(ValueError, match=rf"(?si)(?=.*'extra')(?=.*({cause}))"):
        PROBLEM.but(X=convert(FRAME.assign(extra=values))).fit()


def test_duplicate_column_names_are_named():
    with pytest.raises(ValueError, match="'dose'"):
        PROBLEM.but(X=FRAME.rename(columns={"age": "dose"})).fit()


@pytest.mark.parametrize("argument", ["y", "groups", "sample_weight"])
def test_a_series_whose_index_differs_from_the_frames_is_refused(argument):
    shuffled = pd.Series(np.arange(90.0) + 1).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=rf"(?s)(?=.*\b{argument}\b)(?=.*index)"):
        PROBLEM.but(**{argument: shuffled}).assess()


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("gaussian", pd.Series([None, *range(89)], dtype="Int64")),
        ("gaussian", pl.Series([None, *range(89)])),
        ("binomial", pd.Series([None, "a", "b"] * 30)),
        ("binomial", pl.Series([None, "a", "b"] * 30)),
    ],
)
def test_a_missing_response_is_refused(family, y):
    with pytest.raises(ValueError, match=r"(?s)\by\b.*(missing|NaN)"):
        Problem(family, FRAME, y).fit(impute="mean")


def test_an_arrow_table_is_read_as_a_frame():
    table = PROBLEM.but(X=pa.Table.from_pandas(FRAME))
    assert_same_assessment(table.assess(SETTINGS), PROBLEM.assess(SETTINGS))


def test_sparse_columns_give_the_dense_answer_whatever_their_fill():
    X = pd.get_dummies(FRAME, prefix_sep="=", sparse=True)[NAMES]
    X["age"] = pd.arrays.SparseArray(FRAME["age"], fill_value=int(FRAME["age"][0]))
    assert_same_assessment(PROBLEM.but(X=X).assess(SETTINGS), PROBLEM.assess(SETTINGS))


def test_a_sparse_frame_is_not_made_dense():
    matrix = sparse.eye_array(20_000, 500, format="csc")
    X = pd.DataFrame.sparse.from_spmatrix(matrix.astype(int))
    tracemalloc.start()
    Problem("gaussian", X, np.arange(20_000.0)).fit(lambdas=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500


def test_a_series_of_factors_is_matched_by_integer_names():
    problem = PROBLEM.but(X=pd.DataFrame(ENCODED[:, [0, 4, 5]], columns=[5, 6, 7]))
    model = problem.fit(lambdas=100, penalty_factor=pd.Series([0, 1, 1], index=[7, 6, 5]))
    assert np.flatnonzero(model.coef_).tolist() == [2]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_survival_frame_may_have_boolean_events_first(library):
    time, event = np.exp(-PROBLEM.y), np.arange(90) % 4 > 0
    frame = library.DataFrame({"event": event, "time": time})
    fits = [Problem("efron", ENCODED, y).fit(lambdas=0.1) for y in (frame, np.c_[time, event])]
    assert_close(fits[0].coef_, fits[1].coef_, 0)


@pytest.mark.parametrize("kind", [bool, int])
def test_numbers_held_as_objects_can_be_classes(kind):
    y = (PROBLEM.y > PROBLEM.y.mean()).astype(kind)
    objects = pd.Series(y, dtype=object)
    model = Problem("binomial", FRAME, objects).fit()
    assert model.classes_.dtype == y.dtype
    assert model.score(FRAME, objects) == np.mean(model.predict(FRAME) == y)


def test_a_sparse_column_can_be_the_weights():
    weights = np.arange(90) % 3
    column = sparse.csc_array(weights[:, None])
    fits = [PROBLEM.but(sample_weight=own).fit(**SETTINGS) for own in (column, weights)]
    assert_close(fits[0].coef_, fits[1].coef_, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, cv: LassoCV(cv=cv).fit(X, y),
        lambda X, y, cv: nested_cv(LassoCV(), X, y, cv=cv),
        lambda X, y, cv: nested_cv_many(LassoCV(), X, y.to_frame(), cv=cv),
    ],
)
def test_fold_labels_must_have_the_index_of_y_when_x_has_none(call):
    problem = simulate()
    y, labels = pd.Series(problem.y), pd.Series(np.arange(len(problem)) % 4)
    with pytest.raises(ValueError, match=r"index of cv differs from that of [yY]"):
        call(problem.X, y, labels[::-1])
    assert call(problem.X, y, labels) is not None


@pytest.mark.parametrize("order", [1, -1])
def test_each_column_of_objects_is_read_by_its_own_contents(order):
    frame = FRAME.iloc[:, ::order]
    model, expected = (PROBLEM.but(X=X).fit(**SETTINGS) for X in (frame.astype(object), frame))
    assert list(model.feature_names_) == list(expected.feature_names_)
    assert_close(model.predict(frame.astype(object)), expected.predict(frame), 1e-10)


@pytest.mark.parametrize(
    "kind", [pl.String, pl.Categorical, pl.Enum(["west", "north", "east"]), None]
)
def test_a_long_column_of_text_has_the_levels_that_pandas_gives_it(kind):
    frame = pd.concat([FRAME] * 40, ignore_index=True)
    frame["site"] = frame["site"].mask(frame.index % 7 == 0)
    y = np.random.default_rng(1).normal(np.tile(PROBLEM.y, 40))
    X = pl.from_pandas(frame)
    X = (
        pa.concat_tables([X[:9].to_arrow(), X[9:].to_arrow()])
        if kind is None
        else X.cast({"site": kind})
    )
    model, expected = (Problem("gaussian", each, y).fit(**SETTINGS) for each in (X, frame))
    assert list(model.feature_names_) == list(expected.feature_names_)
    assert_close(model.predict(X), expected.predict(frame), 1e-8)
