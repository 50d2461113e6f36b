"""A few rows are read cell by cell, and many by column. Nothing may tell the two apart."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nestnet import RidgeCV
from nestnet._inputs import few_rows

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "town": RNG.choice([f"town {k}" for k in "abcdefghijkl"], 120),
        "dose": np.where(RNG.random(120) < 0.2, np.nan, RNG.normal(size=120)),
        "site": RNG.choice(np.array(["west ", "east", None]), 120),
        "stage": pd.Categorical(RNG.integers(1, 4, 120)),
        "smoker": RNG.random(120) < 0.4,
        "mass": RNG.normal(size=120).astype(np.float32),
        "age": RNG.integers(20, 80, 120),
    }
)
Y = RNG.normal(size=120)
MODEL = RidgeCV(impute="median", lambdas=0.1).fit(FRAME, Y)
LIBRARIES = {
    "pandas": lambda frame: frame,
    "object": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "reordered": lambda frame: frame.iloc[:, ::-1].assign(note="x"),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
CHANGES = {
    "unseen": {"town": ["zed", "town a", None], "stage": [9, 1, 2]},
    "respelled": {"town": ["TOWN A", " town b", ""], "stage": [1.0, np.nan, 3.0]},
    "all missing": {"dose": None, "site": None},
    "infinite": {"dose": np.inf},
    "text for numbers": {"age": "40"},
    "dates": {"age": pd.Timestamp("2020-01-01")},
    "lists": {"town": [[1], [2], [3]]},
}


@pytest.fixture(autouse=True)
def _whole_frame_goes_by_column(monkeypatch):
    monkeypatch.setattr(few_rows, "_FEW_OF_LABELS", 70)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_a_row_alone_has_the_bits_that_it_has_in_a_batch(convert):
    X = convert(FRAME)
    alone = [MODEL.predict(X[i : i + 1])[0] for i in range(40)]
    assert alone == MODEL.predict(X)[:40].tolist()


def test_a_polars_row_of_numbers_has_the_bits_that_it_has_in_a_batch():
    X = pl.from_pandas(FRAME[["dose", "smoker", "mass", "age"]])
    model = RidgeCV(impute="mean", lambdas=0.1).fit(X, Y)
    assert [model.predict(X[i])[0] for i in range(20)] == model.predict(X)[:20].tolist()


def outcome(X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return MODEL.predict(X).tolist(), [str(warning.message) for warning in caught]
        except ValueError as error:
            return str(error)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_odd_rows_get_the_same_answer_warning_or_error_either_way(convert, change, monkeypatch):
    X = convert(FRAME[:3].assign(**change))
    by_cell = outcome(X)
    monkeypatch.setattr(few_rows.RowReader, "read", lambda *_: None)
    assert by_cell == outcome(X)


def test_a_missing_or_repeated_column_is_refused():
    assert "'age' is missing" in outcome(FRAME[:1].drop(columns="age"))
    assert "duplicate name 'age'" in outcome(FRAME[:1][[*FRAME, "age"]])


def test_predicting_changes_neither_the_row_nor_the_pickle():
    model, row = RidgeCV(impute="median", lambdas=0.1).fit(FRAME, Y), FRAME[:9].astype(object)
    before = pickle.dumps((model, row))
    model.predict(row)
    assert pickle.dumps((model, row)) == before
