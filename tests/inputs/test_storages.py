"""Bytes are read in place, and give the results of their float copies in any layout."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from nestnet import Blocks, LassoCV, LogisticNetCV, nested_cv, permutation_test
from tests.support.comparisons import assert_close, assert_same_bits, bits
from tests.support.problems import simulate, with_holes


def in_bytes(problem, dtype):
    X = problem.X - problem.X.mean(axis=0)
    if dtype is bool:
        return X > 0
    return (10 * X + (0 if dtype is np.int8 else 128)).astype(dtype)


def assert_same_run(problem, X, other, settings=None):
    first, second = (problem.but(X=each).assess(settings, cv=3) for each in (X, other))
    assert np.any(first.model.coef_)
    assert_same_bits(first.model, second.model)
    assert bits(first.predictions) == bits(second.predictions)
    assert first.diagnostics == second.diagnostics


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "efron"])
@pytest.mark.parametrize("shape", [(301, 11), (61, 603)], ids=["tall", "wide"])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.0}, {"screen": 5}], ids=str)
@pytest.mark.parametrize(
    ("dtype", "order"), [(np.int8, "C"), (np.uint8, "F"), (bool, "C"), (np.float64, "F")]
)
def test_dtype_and_order_change_no_bit(family, shape, settings, dtype, order):
    problem = simulate(family, shape, weights=True)
    X = np.asarray(in_bytes(problem, dtype), order=order)
    assert_same_run(
        problem, X, X.astype(np.float64, order="C"), settings | {"lambdas": (0.1, 0.05)}
    )


LARGE_BYTES = {
    "alone": (lambda X: X, {}),
    "screened": (lambda X: X, {"screen": [300, 30_000]}),
    "beside floats": (lambda X: Blocks(a=X[:, :2] / 1.0, b=X[:, 2:].copy(order="K")), {}),
}


@pytest.mark.parametrize("case", LARGE_BYTES)
@pytest.mark.parametrize(("family", "dtype"), [("gaussian", np.int8), ("multinomial", np.uint8)])
def test_bytes_that_are_scanned_in_place_give_the_fit_of_their_float_copy(family, dtype, case):
    problem, (store, settings) = simulate(family, (130, 65_000), weights=True), LARGE_BYTES[case]
    X, settings = in_bytes(problem, dtype), settings | {"lambdas": (0.3, 0.1, 0.03), "tol": 1e-9}
    by_row, by_column, floats = (
        problem.but(X=each).fit(cv=2, **settings)
        for each in (store(X), store(np.asfortranarray(X)), X.astype(np.float64))
    )
    assert_same_bits(by_row, by_column)
    assert np.any(floats.path_.coef)
    assert_close(by_row.path_.coef, floats.path_.coef)


FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("dtypes", ["b", "B", "?", "b?", "B?", "bB", "bB?"])
def test_a_frame_of_bytes_equals_its_float_copy(library, dtypes):
    problem, kinds = simulate(), {"b": np.int8, "B": np.uint8, "?": bool}
    columns = {f"c{j}": in_bytes(problem, kinds[dtypes[j % len(dtypes)]])[:, j] for j in range(6)}
    floats = pd.DataFrame(columns).astype(float)
    assert_same_run(problem, FRAMES[library](columns), floats)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("dtype", ["Int8", "boolean"])
def test_a_null_among_bytes_is_missing(convert, dtype):
    problem = simulate()
    frame = pd.DataFrame(in_bytes(problem, bool)).add_prefix("c").astype(dtype)
    frame.iloc[3, 0] = pd.NA
    assert_same_run(problem, convert(frame), frame.astype(float), {"impute": "mean"})


TALL_FRAMES = FRAMES | {
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "chunked": lambda columns: pl.concat(
        [pl.DataFrame(columns)[:99], pl.DataFrame(columns)[99:]], rechunk=False
    ),
}


def by_column(X):
    return {f"x{j}": column.copy() for j, column in enumerate(X.T)}


@pytest.mark.parametrize("library", TALL_FRAMES)
@pytest.mark.parametrize(
    ("family", "dtype", "impute"),
    [("gaussian", np.float64, "median"), ("binomial", np.float32, None), ("efron", np.int32, None)],
)
def test_the_columns_of_a_tall_frame_give_the_bits_of_an_array(library, family, dtype, impute):
    problem = simulate(family, (10_050, 11), weights=True)
    X = (10 * (with_holes(problem) if impute else problem).X).astype(dtype)
    settings = {"lambdas": (0.1, 0.01), "impute": impute}
    assert_same_run(problem, TALL_FRAMES[library](by_column(X)), X, settings)


@pytest.mark.parametrize("library", FRAMES)
def test_a_tall_frame_is_not_copied(library):
    X = np.random.default_rng(0).normal(size=(20_000, 100))
    frame = TALL_FRAMES[library](by_column(X) | {"sex": ["f", "m"] * 10_000})
    tracemalloc.start()
    LassoCV(lambdas=(0.5, 0.2), cv=2).fit(frame, X[:, :3].sum(axis=1)).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    copies = library == "pandas" and int(pd.__version__.split(".")[0]) < 3
    assert copies or peak < X.nbytes / 2


def test_a_tall_frame_names_its_infinite_column():
    problem = simulate(shape=(10_050, 11))
    columns = by_column(problem.X)
    columns["x9"][10_020] = np.inf
    with pytest.raises(ValueError, match="x9"):
        problem.but(X=pl.DataFrame(columns)).fit()


@pytest.mark.unhealthy
def test_a_tall_frame_is_permuted_and_sent_to_workers_as_an_array_is():
    problem = simulate(shape=(10_050, 5))
    model = LassoCV(lambdas=(0.1, 0.01), penalty_factor=[0, 1, 1, 1, 1])
    frame = pl.DataFrame(by_column(problem.X))
    first, second = (
        permutation_test(
            model, X, problem.y, cv=3, n_permutations=2, permute="penalised", n_jobs=jobs
        )
        for X, jobs in ((frame, 2), (problem.X, None))
    )
    assert bits(first.null_scores) == bits(second.null_scores)


FORMS = {
    "array": (lambda X: X, None),
    "booleans": (lambda X: X > 0, None),
    "strided": (lambda X: X[:, ::-1], None),
    "masked": (np.ma.masked_array, None),
    "pandas": (pd.DataFrame, None),
    "with a category": (lambda X: pd.DataFrame(X).assign(sex=["f", "m"] * 10_000), None),
    "signed and unsigned": (lambda X: pd.DataFrame(X).astype({0: np.uint8}), None),
    "polars": (pl.DataFrame, None),
    "blocks": (lambda X: Blocks(a=X[:, 0] / 2, b=X), None),
    "preprocess": (lambda X: X, FunctionTransformer()),
}


@pytest.mark.parametrize("form", FORMS)
def test_bytes_are_never_widened_as_a_whole(form):
    rng, (convert, preprocess) = np.random.default_rng(0), FORMS[form]
    values = rng.integers(0, 3, (20_000, 400), np.int8)
    X, y = convert(values), values[:, 1] + rng.normal(size=20_000)
    tracemalloc.start()
    LassoCV(lambdas=(0.5, 0.2), cv=2, preprocess=preprocess).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Each training set keeps the output of its transformer, and pandas 2 copies frames.
    copies = preprocess is not None or int(pd.__version__.split(".")[0]) < 3
    assert peak < (6 if copies else 2) * values.nbytes


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("impute", [None, "mean"])
def test_cells_that_are_read_in_turns_give_the_same_bits(threads, impute):
    problem = simulate(shape=(30_000, 43))
    problem = with_holes(problem) if impute else problem
    settings = {"lambdas": (1e-3, 1e-5), "impute": impute, "n_threads": threads}
    assert_same_run(problem, np.asfortranarray(problem.X), problem.X, settings)


def test_a_sparse_matrix_too_large_to_keep_gives_the_fit_of_its_dense_copy():
    rng = np.random.default_rng(0)
    X = rng.poisson(np.geomspace(1, 0.05, 200), (40_000, 200)).astype(np.int8)
    y = X[:, ::20].sum(axis=1) + rng.logistic(size=len(X)) > 3
    model = LogisticNetCV(lambdas=(0.02, 0.005), tol=1e-8)
    assert_close(model.path(sparse.csr_array(X), y).coef, model.path(X, y).coef)


SPARSE_VALUES = {
    "counts": lambda X: X,
    "a large count": lambda X: np.where(X == 5, 256, X),
    "a negative count": lambda X: np.where(X == 5, -1, X),
    "a fraction": lambda X: np.where(X == 5, 2.5, X),
    "a missing value": lambda X: np.where(X == 5, np.nan, X),
    "single precision": lambda X: (X / 3).astype(np.float32),
}


@pytest.mark.unhealthy
@pytest.mark.parametrize("values", SPARSE_VALUES)
@pytest.mark.parametrize("repeats", [1, 2], ids=["canonical", "duplicated"])
def test_narrow_copies_of_sparse_values_change_no_bit(values, repeats):
    problem = simulate(shape=(4000, 60))
    counts = np.clip(problem.X.round(), 0, 5)
    rows = sparse.csr_array(SPARSE_VALUES[values](np.where(counts == 4, 200, counts)))
    parts = (rows.data.repeat(repeats), rows.indices.repeat(repeats), repeats * rows.indptr)
    X, plain = sparse.csr_array(parts, rows.shape), repeats * rows.astype(np.float64).tocsc()
    assert rows.nnz > 1 << 16
    settings = {"lambdas": (0.1, 0.05), "impute": "mean", "cv": 3}
    assert_same_bits(problem.but(X=X).fit(**settings), problem.but(X=plain).fit(**settings))
    assert X.nnz == repeats * rows.nnz


@pytest.mark.unhealthy
def test_thousands_of_levels_never_become_columns_even_if_unseen():
    rng, code = np.random.default_rng(0), np.arange(20_000) % 2000
    X = pd.DataFrame({"x": rng.normal(size=20_000), "area": pd.Categorical(code)})
    y = X["x"] + rng.normal(size=20_000)
    tracemalloc.start()
    nested_cv(LassoCV(lambdas=(0.1, 0.01)), X, y, groups=code // 20, cv=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 2000 / 2


@pytest.mark.parametrize("screen", [None, 9])
def test_the_folds_of_a_tall_column_major_array_predict_as_their_models_do(screen):
    problem = simulate(shape=(40_000, 40))
    result = problem.but(X=np.asfortranarray(problem.X)).assess({"screen": screen}, cv=4)
    for fold in result.folds:
        expected = problem.X[fold.test] @ fold.model.coef_ + fold.model.intercept_
        np.testing.assert_allclose(fold.predictions, expected, atol=1e-10)
