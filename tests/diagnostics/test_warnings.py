"""Faults of the data raise one warning that names them, and healthy data raises none."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from nestnet import (
    DiagnosticWarning,
    LassoCV,
    LogisticNetCV,
    RidgeCV,
    compare,
    nested_cv,
    nested_cv_many,
    permutation_test,
)
from tests.support.problems import FAMILIES, LOG_LINKS, Problem, simulate, with_column, with_holes

PROBLEM = simulate()
ROWS = np.arange(160)
SHUFFLED = np.random.default_rng(0).permutation(160)
NAMES = [f"x{j}" for j in range(6)]
FORMS = {
    "array": np.asarray,
    "float32": lambda X: np.asfortranarray(X, np.float32),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, NAMES),
    "arrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}
RIDGE = {"l1_ratio": 0, "cv": 4}


def warned(call, *arguments, **keywords):
    """The text of the call's one warning, or "" if it has none."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **keywords)
    texts = [str(found.message) for found in caught if found.category is DiagnosticWarning]
    assert len(texts) <= 1
    return "".join(texts)


def mistyped(problem, column=0, value=3000.0, rows=7):
    X = problem.dense.copy()
    X[rows, column] = value
    return problem.but(X=X)


CALLS = {
    "fit": lambda X, y: RidgeCV().fit(X, y),
    "untuned": lambda X, y: RidgeCV(lambdas=1.0).fit(X, y),
    "nested_cv": lambda X, y: nested_cv(RidgeCV(), X, y),
    "compare": lambda X, y: compare({"a": RidgeCV(), "b": RidgeCV(rule="1se")}, X, y),
    "many": lambda X, y: nested_cv_many(RidgeCV(), X, np.c_[y, -y]),
    "permutation": lambda X, y: permutation_test(RidgeCV(), X, y, n_permutations=3),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_warns_once_with_every_message_at_the_users_line(call):
    problem = mistyped(with_column(PROBLEM, 5, ROWS))
    with pytest.warns(DiagnosticWarning) as caught:
        CALLS[call](problem.X, problem.y)
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, CALLS[call].__code__.co_firstlineno)
    lines = str(warning.message).splitlines()
    assert [line.split(":")[0] for line in lines] == ["suspect_column", "outlier"]


def test_the_messages_of_many_targets_are_cut_short():
    Y = PROBLEM.y[:, None] + 1e4 * np.eye(160, 13)
    lines = warned(nested_cv_many, RidgeCV(), PROBLEM.X, Y).splitlines()
    assert len(lines) == 11
    assert "3 more" in lines[-1]


COUNTS = {
    "index": ROWS,
    "shuffled": SHUFFLED + 1,
    "offset": 20_240_000 - ROWS,
    "in tens": 10 * SHUFFLED + 1005,
    "with rows dropped": np.random.default_rng(0).permutation(400)[:160],
}


@pytest.mark.parametrize("kind", COUNTS)
@pytest.mark.parametrize("family", ["gaussian", "multinomial", "efron"])
def test_a_count_of_the_rows_is_named(kind, family):
    problem = with_column(simulate(family), 4, COUNTS[kind])
    assert "'x4' is a count" in warned(problem.fit, **RIDGE)


def test_a_count_is_no_fault_out_of_use_or_in_time_or_among_ranks():
    problem = with_column(PROBLEM, 4, ROWS)
    assert not warned(problem.fit, penalty_factor={"x4": np.inf})
    assert not warned(problem.but(time=ROWS).assess, RIDGE)
    assert not warned(problem.assess, RIDGE, cv=TimeSeriesSplit(3))
    assert not warned(PROBLEM.but(X=stats.rankdata(PROBLEM.X, axis=0)).fit)


RECODINGS = {
    "copy": lambda y: y,
    "rescaled": lambda y: 32 - 1.8 * y,
    "logged": np.log1p,
    "rounded": lambda y: np.log1p(y).round(2),
    "with gaps": lambda y: np.where(ROWS % 7 == 0, np.nan, y),
}


@pytest.mark.parametrize("kind", RECODINGS)
@pytest.mark.parametrize("family", ["binomial", "multinomial", *LOG_LINKS, "efron"])
def test_the_response_among_the_columns_is_named(kind, family):
    problem = simulate(family)
    y, what = (problem.y[:, 0], "time") if family == "efron" else (problem.y, "response")
    problem = with_column(problem, 4, RECODINGS[kind](y))
    assert f"'x4' is the {what}" in warned(problem.fit, impute="mean", **RIDGE)


def test_the_event_and_a_label_held_as_text_are_named():
    problem = simulate("efron")
    assert "'x4' is the event" in warned(with_column(problem, 4, problem.y[:, 1]).fit)
    problem = simulate("multinomial")
    frame = pd.DataFrame(problem.X).assign(grade=np.array(["b", "c", "a"])[problem.y])
    assert "'grade' is the response" in warned(problem.but(X=frame).fit)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("preprocess", [None, StandardScaler(with_mean=False)])
def test_every_form_of_x_is_checked(form, preprocess):
    X = mistyped(with_column(PROBLEM, 5, SHUFFLED)).X
    text = warned(PROBLEM.but(X=FORMS[form](X)).fit, preprocess=preprocess, **RIDGE)
    assert "'x5' is a count" in text
    assert "Row 7 of column 'x0' has 3,000" in text


def test_columns_keep_their_names_after_a_category():
    frame = FORMS["pandas"](mistyped(with_column(PROBLEM, 5, ROWS), 1).X)
    frame.insert(0, "site", np.resize(["a", "b", "c"], 160))
    text = warned(PROBLEM.but(X=frame).assess, RIDGE)
    assert "'x5' is a count" in text
    assert "Row 7 of column 'x1'" in text


def test_what_preprocess_drops_or_tames_is_no_fault():
    drop = make_column_transformer(("drop", [0, 5]), remainder="passthrough")
    assert not warned(mistyped(with_column(PROBLEM, 5, ROWS)).fit, preprocess=drop, **RIDGE)
    clip = FunctionTransformer(lambda X: X.clip(-9, 9))
    assert not warned(mistyped(PROBLEM).fit, preprocess=clip, **RIDGE)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("settings", [{}, {"standardize": False}, {"lambdas": 0.05}])
@pytest.mark.parametrize("value", [3000.0, -999.0])
def test_a_mistyped_cell_of_a_predictor_is_named(family, settings, value):
    problem = mistyped(simulate(family), 1, value)
    assert "Row 7 of column 'x1'" in warned(problem.fit, **settings)
    assert "Row 7 of column 'x1'" in warned(problem.assess, settings, cv=4)


@pytest.mark.parametrize("cv", [2, "loo", [(ROWS[40:], ROWS[:40])], [(ROWS[:120], ROWS[120:])]])
def test_a_mistyped_cell_is_named_under_any_outer_folds(cv):
    assert "Row 7 of column 'x0'" in warned(mistyped(PROBLEM).assess, {"cv": 3}, cv=cv)


def test_a_cell_in_an_unused_column_is_named_whenever_it_moves_the_tuning():
    moved = 0
    for seed in range(20):
        problem = simulate(seed=seed)
        typed, clean = mistyped(problem, 5), problem.fit().curve_
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = typed.fit()
        at = np.abs(clean.lambdas - model.lambda_).argmin()
        if clean.mean[at] > 1.03 * clean.mean.min():
            moved += 1
            assert "Row 7 of column 'x5'" in str(caught[0].message)
    assert moved >= 3


def test_far_cells_are_found_in_wide_tall_sparse_and_incomplete_data():
    assert "of column 'x0'" in warned(mistyped(PROBLEM, rows=[7, 90], value=9999).fit)
    assert "Row 7 of column 'x0'" in warned(mistyped(with_holes(PROBLEM)).fit, impute="median")
    for shape in [(120, 2000), (6000, 40)]:
        assert "Row 7 of column 'x0'" in warned(mistyped(simulate("binomial", shape)).fit, cv=3)
    problem = mistyped(simulate(shape="sparse"))
    assert "Row 7 of column 'x0'" in warned(problem.but(X=sparse.csr_array(problem.X)).fit)


def test_a_mistyped_response_is_named():
    assert "Row 17 of y has 5,000" in warned(
        PROBLEM.but(y=np.where(ROWS == 17, 5e3, PROBLEM.y)).fit
    )


def test_a_far_cell_that_decides_nothing_is_no_fault():
    assert not warned(mistyped(PROBLEM).but(sample_weight=1.0 * (ROWS != 7)).assess)
    noise = with_column(PROBLEM, 5, np.random.default_rng(1).normal(size=160))
    assert not warned(mistyped(noise, 5).fit, lambdas=[0.8, 0.6])


DRAWS = {
    "student": lambda rng, shape: rng.standard_t(2.5, shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "rare counts": lambda rng, shape: rng.negative_binomial(0.3, 0.3, shape),
    "large counts": lambda rng, shape: rng.poisson(rng.lognormal(6, 1, shape)),
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.15) * rng.lognormal(size=shape),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("noise", [0, 1])
def test_heavy_tails_counts_and_exact_laws_raise_nothing(kind, noise):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = DRAWS[kind](rng, [(150, 8), (60, 200), (600, 15)][seed % 3])
        y = stats.zscore(X[:, :3]) @ [1, -0.8, 0.6] + noise * rng.standard_t(3, len(X))
        assert not warned(nested_cv, LassoCV(), X, y, cv=4)


def test_a_column_that_separates_the_classes_is_not_the_response():
    assert not warned(LogisticNetCV().fit, PROBLEM.X, PROBLEM.X[:, 0] > np.median(PROBLEM.X[:, 0]))
    flag = ROWS % 2
    assert not warned(with_column(PROBLEM, 4, flag).but(y=PROBLEM.y + 100 * flag).fit)


@pytest.mark.parametrize("family", LOG_LINKS)
@pytest.mark.parametrize("span", [(30, 365), (1, 12), (0.02, 1), (360, 365)])
def test_an_exposure_is_told_from_its_log(family, span):
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(600, 3)), rng.uniform(*span, 600)
    mean = 3 * exposure / exposure.mean() * np.exp(0.4 * X[:, 0])
    problem = Problem(family, X, rng.gamma(3, mean / 3) if family == "gamma" else rng.poisson(mean))
    assert "offset=np.log(exposure)" in warned(problem.but(offset=exposure).fit, cv=3)
    assert not warned(problem.but(offset=np.log(100 * exposure)).fit, cv=3)


def test_a_logged_exposure_that_a_column_cancels_is_no_fault():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    offset = 8 + X[:, 0] + 0.2 * rng.normal(size=400)
    problem = Problem("poisson", X, rng.poisson(np.exp(offset - 7 - X[:, 0])), offset=offset)
    assert not warned(problem.fit)


def test_an_unpenalised_column_with_no_finite_optimum_is_named():
    problem = simulate("binomial")
    problem = with_column(problem, 4, np.isin(ROWS, np.flatnonzero(problem.y)[:5]))
    assert not warned(problem.fit)
    for lambdas in (None, 0.05):
        settings = {"penalty_factor": {"x4": 0}, "lambdas": lambdas}
        for text in (warned(problem.fit, **settings), warned(problem.assess, settings)):
            assert text.startswith("separation")
            assert "'x4', as when" in text
            assert "weak ridge" in text
