"""Pandas objects whose rows or columns are in another order are refused at every entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nestnet import (
    CoxNetCV,
    Curve,
    LogisticNetCV,
    MultiTaskNetCV,
    TimeFolds,
    fit_many,
    nested_cv_many,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
OFFSET = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["a", "b", "c"])
SWAPPED = OFFSET[["b", "a", "c"]]
CLASSES = pd.Series(np.tile(["a", "b", "c"], 20))
TARGETS = pd.DataFrame({"first": CLASSES, "second": np.repeat(["a", "b", "c"], 20)})
TIME, SHIFT = OFFSET.a.abs(), OFFSET.b
SURVIVAL = TIME, np.ones(60)


@pytest.mark.parametrize(("kind", "y"), [(LogisticNetCV, CLASSES), (MultiTaskNetCV, OFFSET + X)])
def test_a_path_refuses_an_offset_whose_columns_are_out_of_order(kind, y):
    model = kind(lambdas=[0.1, 0.01], cv=3).fit(X, y, offset=OFFSET)
    restored = pickle.loads(pickle.dumps(model))
    for path in (model.path_, model.path_[1:], restored.path_, model.path(X, y, offset=OFFSET)):
        assert np.array_equal(path.predict(X, OFFSET), path.predict(X, OFFSET.to_numpy()))
        with pytest.raises(ValueError, match="offset has the column 'b' where 'a' belongs"):
            path.predict(X, SWAPPED)


@pytest.mark.parametrize("call", [fit_many, nested_cv_many])
@pytest.mark.parametrize(
    ("offset", "message"), [(SWAPPED, "'b' where 'a' belongs"), (OFFSET[::-1], "index of offset")]
)
def test_many_classifiers_refuse_an_offset_that_is_out_of_order(call, offset, message):
    with pytest.raises(ValueError, match=message):
        call(LogisticNetCV(lambdas=0.1), X, TARGETS, offset=offset)


def cox(**given):
    return CoxNetCV(lambdas=0.1).fit(X, SURVIVAL, offset=SHIFT, **given)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cox().path_.predict(pd.DataFrame(X), SHIFT[::-1]),
        lambda: cox().score(X, SURVIVAL, offset=SHIFT[::-1]),
        lambda: cox(strata=CLASSES).predict_survival(X, [1], SHIFT[::-1], strata=CLASSES),
        lambda: Curve.from_predictions(TIME, OFFSET[::-1], [3, 2, 1], CLASSES),
        lambda: TimeFolds(2).pairs(TIME, pd.Series(range(60))[::-1]),
    ],
    ids=["path", "score", "predict_survival", "from_predictions", "pairs"],
)
def test_indexes_that_differ_are_refused(call):
    with pytest.raises(ValueError, match=r"pandas index of .* differs"):
        call()
