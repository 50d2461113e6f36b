"""`predict_interval` gives the CV+ interval of each new row."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from nestnet import LassoCV, nested_cv
from tests.support.problems import LAMBDAS, simulate

ROWS = 59
QUICK = {"lambdas": LAMBDAS, "n_threads": 1}
NEW = np.random.default_rng(1).normal(size=(7, 5))


def small(family="gaussian", **keywords):
    return simulate(family, (ROWS, 5), **keywords)


def by_sorting(result, rank, copies=None, offset=None):
    """The rank-th bound from each end, where row i's bounds are counted `copies[i]` times."""
    lows, highs = [], []
    for fold in result.folds:
        means = fold.model.predict(NEW, offset)
        for row, predicted in zip(fold.test, fold.predictions, strict=True):
            for _ in range(1 if copies is None else copies[row]):
                lows.append(means - abs(result.y[row] - predicted))
                highs.append(means + abs(result.y[row] - predicted))
    return np.c_[np.sort(lows, axis=0)[-rank], np.sort(highs, axis=0)[rank - 1]]


@pytest.mark.parametrize(
    ("keywords", "level", "rank"),
    [({}, 0.9, 54), ({}, 0.91, 55), ({"cv": "loo"}, 59 / 60, 59), ({"repeats": 2}, 0.5, 60)],
)
def test_the_ends_are_order_statistics_of_the_folds_bounds(keywords, level, rank):
    result = small().assess(QUICK, **keywords)
    found = result.predict_interval(NEW, level)
    np.testing.assert_allclose(found, by_sorting(result, rank), rtol=1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(result)).predict_interval(NEW, level), found)


def test_groups_count_equally_and_rows_without_weight_not_at_all():
    groups = np.repeat(np.arange(22), [1, 2, 4] * 7 + [10])
    problem = small().but(groups=[f"g{group}" for group in groups], sample_weight=groups < 21)
    copies = 4 // np.bincount(groups)[groups]
    result = problem.assess(QUICK)
    expected = by_sorting(result, int(np.ceil(0.8 * 22 * 4)), copies)
    np.testing.assert_allclose(result.predict_interval(NEW, 0.8), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="at least 99 groups, but there are 21"):
        result.predict_interval(NEW, 0.99)


def test_counts_take_their_offset_and_are_not_negative():
    result, offset = small("poisson", offset=True).assess(QUICK), np.linspace(-3, 1, len(NEW))
    expected = by_sorting(result, 54, offset=offset)
    assert expected.min() < 0
    np.testing.assert_allclose(result.predict_interval(NEW, offset=offset), expected.clip(0))
    with pytest.raises(ValueError, match="Pass offset="):
        result.predict_interval(NEW)


def test_only_a_level_that_no_row_had_is_warned_of_and_only_once():
    problem = small()
    X = pd.DataFrame({"a": problem.X[:, 0], "site": ["rare"] + ["north", "south"] * 29})
    result = nested_cv(LassoCV(**QUICK), X, problem.y)
    assert result.predict_interval(X).shape == (ROWS, 2)
    with pytest.warns(UserWarning, match="'west'") as caught:
        result.predict_interval(X.assign(site="west"))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("problem", "keywords", "level", "message"),
    [
        *((small(), {}, level, "level must be between 0 and 1") for level in (90, 1, np.nan, "a")),
        (small("binomial"), {}, 0.9, "Logistic model does not"),
        (small("efron"), {}, 0.9, "Cox model does not"),
        (small().but(time=np.arange(ROWS)), {"cv": 3}, 0.9, "time order"),
        (small(), {"cv": TimeSeriesSplit()}, 0.9, "time order"),
        (small(), {"cv": ShuffleSplit(3, random_state=0)}, 0.9, "each row once"),
    ],
)
def test_an_interval_with_no_meaning_is_refused(problem, keywords, level, message):
    result = problem.assess(QUICK, **keywords)
    with pytest.raises(ValueError, match=message):
        result.predict_interval(NEW, level)
