"""Slips that newcomers make get a message that says what to write instead."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.preprocessing import FunctionTransformer

from nestnet import (
    Blocks,
    CoxNetCV,
    Curve,
    ElasticNetCV,
    LassoCV,
    LogisticNetCV,
    MultiTaskNetCV,
    TimeFolds,
    compare,
    nested_cv,
    nested_cv_many,
    permutation_test,
)
from tests.support.problems import simulate

PROBLEM = simulate(shape=(40, 3))
X, Y, ROWS = PROBLEM.X, PROBLEM.y, np.arange(40)
FRAME, REVERSED = pd.DataFrame(X, columns=list("abc")), pd.Series(Y**2)[::-1]
TEXTS = ["free prize", "home for lunch"] * 20
DAYS = np.datetime64("2024-01-01") + ROWS.astype("m8[D]")


def assess(X=X, y=Y, **keywords):
    return nested_cv(LassoCV(), X, y, **keywords)


def cox(status, time=1.0 + ROWS):
    return CoxNetCV().fit(X, (time, status))


def transformed(function):
    return LassoCV(preprocess=FunctionTransformer(function), lambdas=0.1)


def reader():
    return LassoCV(preprocess=TfidfVectorizer(), lambdas=0.1)


def fit(X=FRAME, **parameters):
    return LassoCV(**parameters).fit(X, Y)


SLIPS = {
    "glmnet-family": (lambda: fit(family="binomial"), "Use LogisticNetCV"),
    "shares-as-classes": (lambda: LogisticNetCV().fit(X, ROWS / 39), r"\(failures, successes\)"),
    "one-fold-with-an-auc": (
        lambda: LogisticNetCV(scoring="auc", rule="1se", cv=ROWS // 10).fit(
            X, (ROWS < 3) | (ROWS > 29)
        ),
        "without both classes has no AUC",
    ),
    "responses-in-a-tuple": (lambda: MultiTaskNetCV().fit(X, (Y, -Y)), "np.column_stack"),
    "responses-in-a-dict": (lambda: MultiTaskNetCV().fit(X, {"a": Y}), "in a frame"),
    "transformer-class": (
        lambda: fit(preprocess=[None, FunctionTransformer]),
        r"Pass FunctionTransformer\(\)",
    ),
    "nan-factor": (
        lambda: fit(penalty_factor=lambda X, y: np.array([1, np.nan, 1])),
        "has nan at position 1",
    ),
    "nan-factor-by-name": (
        lambda: fit(penalty_factor=lambda X, y: X.assign(b=np.nan).std()),
        "penalty_factor for 'b' must",
    ),
    "two-factors-for-a-name": (
        lambda: fit(penalty_factor=pd.Series([0, 1, 1], [*"aba"])),
        "several values for 'a'",
    ),
    "a-factor-for-each-group": (
        lambda: fit(feature_groups=[*"uuv"], penalty_factor=[1, 2]),
        "such as {'u': 2} for a group",
    ),
    "factors-before-preprocess": (
        lambda: fit(X, preprocess=FunctionTransformer(np.diff), penalty_factor=[1, 2, 3]),
        "the output of preprocess has 2 columns",
    ),
    "status-1-2": (lambda: cox(1 + ROWS % 2), "status == 2"),
    "status-0-1-2": (lambda: cox(ROWS % 3), "codes 0, 1, 2"),
    "status-words": (lambda: cox(["dead", "alive"] * 20), "'alive', 'dead'.*status == "),
    "status-first": (lambda: cox(0.5 + ROWS, ROWS % 2), r"columns as \(time, event\)"),
    "dates-as-times": (lambda: cox(ROWS % 2, DAYS), "time column of y .*numbers.$"),
    "months-as-times": (lambda: cox(ROWS % 2, ROWS.astype("m8[M]")), "months.*in days"),
    "follow-up-as-time": (
        lambda: nested_cv(CoxNetCV(), X, (Y**2, ROWS % 2), time=Y**2 / 12),
        "time is in the order of the follow-up.*Leave it out",
    ),
    "follow-up-as-time-of-many": (
        lambda: nested_cv_many(CoxNetCV(), X, {"death": (Y**2, ROWS % 2)}, time=Y**2 / 12),
        "'death'.*time is in the order of the follow-up",
    ),
    "pair-index": (lambda: cox(REVERSED > 1, pd.Series(Y**2)), r"index of y\[1\] .* y\[0\]"),
    "weights-index": (lambda: assess(X, pd.Series(Y), sample_weight=REVERSED), "from that of y"),
    "targets-index": (
        lambda: nested_cv_many(LassoCV(), X, FRAME, groups=REVERSED),
        "index of groups .* Y",
    ),
    "genes-in-rows": (lambda: assess(X.T), "transposed.*X.T"),
    "genes-in-a-column": (lambda: assess(FRAME.T.reset_index()), "transposed.*to the index"),
    "genes-many": (lambda: nested_cv_many(LassoCV(), X.T, X), "transposed"),
    "targets-in-rows": (lambda: nested_cv_many(LassoCV(), X, X[:, :2].T), "targets .*in rows.*Y.T"),
    "genes-predict": (lambda: PROBLEM.fit().predict(X.T), "X.T"),
    "anndata": (
        lambda: assess(SimpleNamespace(X=X, obs=FRAME, var_names=[], shape=X.shape)),
        r"AnnData.*to_df\(\)",
    ),
    "transformer-text": (
        lambda: transformed(np.asarray).fit(FRAME.assign(z="u"), Y),
        "preprocess returned .*'u'.*set_output",
    ),
    "transformer-rows": (lambda: transformed(lambda X: X[1:]).fit(X, Y), "rows from 40 to 39"),
    "transformer-rows-predict": (
        lambda: transformed(pd.DataFrame.dropna).fit(FRAME, Y).predict(FRAME.shift()),
        "rows from 40 to 39",
    ),
    "frame-of-texts": (
        lambda: reader().fit(pd.DataFrame({"message": TEXTS}), Y),
        r"TfidfVectorizer .*one column.*X\[name\]",
    ),
    "frame-of-texts-predict": (
        lambda: reader().fit(TEXTS, Y).predict(pd.DataFrame({"message": TEXTS[:1]})),
        "one column of texts",
    ),
    "one-text": (lambda: reader().fit(TEXTS, Y).predict("free prize"), r"\[text\]"),
    "unnamed-blocks": (lambda: Blocks(FRAME, X), r"needs a name.*\*\*mapping"),
    "alpha": (lambda: ElasticNetCV(alpha=0.5), "lambdas=.*l1_ratio="),
    "alphas": (lambda: LassoCV(alphas=[1, 2]), "lambdas="),
    "alpha_": (lambda: PROBLEM.fit().alpha_, "lambda_"),
    "relax": (lambda: PROBLEM.fit(relax=True), r"relax=\[0, 0.25"),
    "scorer": (lambda: PROBLEM.fit(scoring=get_scorer("r2")), "scoring .*not a scikit-learn"),
    "scorer-metric": (lambda: assess(metrics=[get_scorer("r2")]), "metrics .*not a scikit-learn"),
    "nan-loss": (lambda: PROBLEM.fit(scoring=lambda y, p: y * np.nan), "NaN for every candidate"),
    "metrics": (lambda: assess(metrics=3), "metrics must be one of"),
    "factors": (lambda: PROBLEM.fit(penalty_factor={"x0": [1, 2]}), "several values for 'x0'"),
    "path-index": (lambda: PROBLEM.path()[3], r"path\[3:4\].*path.coef\[3\]"),
    "path-empty": (lambda: PROBLEM.path()[3:3], "at least one lambda"),
    "path-reversed": (lambda: PROBLEM.path()[::-1], "their order"),
    "offset": (lambda: PROBLEM.fit().predict(X, offset=Y), "without an offset"),
    "path-offset": (lambda: PROBLEM.path().predict(X, offset=Y), "without an offset"),
    "gap": (lambda: TimeFolds(gap="2D"), r"gap .*timedelta\(days=2\), not '2D'"),
    "window": (lambda: TimeFolds(window=pd.DateOffset(days=1)), "window .*timedelta"),
    "months": (
        lambda: assess(time=DAYS, cv=TimeFolds(gap=np.timedelta64(1, "M"))),
        "gap .*in days",
    ),
    "splitter-class": (lambda: assess(cv=KFold), r"KFold\(\)"),
    "permuted-series": (
        lambda: permutation_test(LassoCV(), X, Y, cv=TimeSeriesSplit()),
        "not exchangeable",
    ),
    "column-name": (lambda: assess(FRAME, groups="a"), "groups .*the column itself"),
    "lazy": (lambda: assess(pl.LazyFrame(X)), r"X.collect\(\)"),
    "dict": (lambda: assess(dict(FRAME)), r"DataFrame\(X\)"),
    "records": (lambda: assess(FRAME.to_records()), r"DataFrame\(X\)"),
    "list-of-records": (lambda: assess(FRAME.to_dict("records")), r"records.*DataFrame\(X\)"),
    "series": (lambda: LassoCV().fit(FRAME, Y).predict(FRAME.iloc[0]), r"iloc\[\[k\]\]"),
    "lists": (lambda: assess(FRAME.assign(z=["u", [1]] * 20)), "'z' of X holds list"),
    "polars-lists": (lambda: assess(pl.DataFrame({"z": [[1], [2]] * 20})), "'z' of X holds list"),
    "periods": (lambda: assess(FRAME.assign(z=pd.Period("2020"))), "'z' of X holds dates"),
    "huge-weights": (lambda: assess(sample_weight=1e308), "sample_weight .*Rescale"),
    "tiny-weights": (lambda: assess(sample_weight=1e-320), "sample_weight .*Rescale"),
    "huge-column": (
        lambda: assess(pd.DataFrame({"site": ["new"] + ["u", "v", "w"] * 13, "z": 1e200 * Y})),
        "Column 'z' .*Rescale",
    ),
    "score-index": (lambda: LassoCV().fit(FRAME, Y).score(FRAME, REVERSED), "index of y"),
    "accuracy-index": (
        lambda: LogisticNetCV().fit(FRAME, Y > 3).score(FRAME, REVERSED > 9),
        "index of y",
    ),
    "cox-index": (lambda: CoxNetCV().fit(FRAME, (REVERSED, REVERSED > 1)), "index of y"),
    "target-names": (
        lambda: nested_cv_many(LassoCV(), X, FRAME[["a", "a"]]),
        "Y has 2 columns .*'a'",
    ),
    "curve-lambdas": (
        lambda: Curve.from_predictions(Y, X, [1, np.nan, 2], ROWS % 2),
        "lambdas must be",
    ),
}


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_is_told_its_fix(name):
    call, advice = SLIPS[name]
    with pytest.raises((ValueError, TypeError, AttributeError), match=advice):
        call()


def test_one_of_a_thing_is_singular():
    assert repr(PROBLEM.path(lambdas=0.1)) == "<Path: gaussian, 1 lambda at 0.1>"
    assert "1 candidate, 1 fold," in repr(Curve.from_predictions(Y, X[:, :1], [1], 0 * ROWS))
    assert "1 target," in repr(nested_cv_many(LassoCV(), X, Y[:, None]))


def test_a_comparison_writes_hundreds_without_an_exponent():
    result = compare({"tuned": LassoCV(), "null": LassoCV(lambdas=1e3)}, X, 6 * Y)
    assert 100 < (most := result.differences["null"].max()) < 995
    assert f" to {round(most, -1):.0f} " in repr(result)


@pytest.mark.parametrize(
    ("form", "advice"),
    [
        (lambda frame: frame.iloc[0], r"frame\.iloc\[\[k\]\]"),
        (lambda frame: frame.iloc[0].to_dict(), r"pandas\.DataFrame\(\[X\]\)"),
        (lambda frame: frame.to_dict("records"), "list of records"),
        (lambda frame: pl.from_pandas(frame).lazy(), r"X\.collect\(\)"),
    ],
)
@pytest.mark.parametrize("frame", [FRAME, FRAME.assign(d=TEXTS)], ids=["numbers", "categories"])
def test_new_rows_that_are_nearly_a_frame_are_told_how_to_become_one(frame, form, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        LassoCV(lambdas=0.1).fit(frame, Y).predict(form(frame))


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [(None, "NA", "Read both alike"), ("NA", None, "Read both alike"), (None, "n", "spelling")],
)
def test_missing_values_that_two_readers_spelled_differently_are_pointed_out(old, new, advice):
    model = LassoCV(lambdas=0.01).fit(FRAME.assign(alley=["paved", old] * 20), Y + ROWS % 2)
    with pytest.warns(UserWarning, match=advice):
        model.predict(FRAME.assign(alley=["paved", new] * 20))
