"""`groups` and `time` govern both levels of folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from nestnet import LassoCV, RidgeCV, TimeFolds, compare
from tests.support.comparisons import codes, listed
from tests.support.problems import EXACT, fold_labels, simulate

PROBLEM = simulate(shape=(120, 3))

# Forty subjects, or forty days, of three rows each, in no order.
BLOCKS = np.random.default_rng(0).permutation(120) // 3
GROUPED, TIMED = PROBLEM.but(groups=BLOCKS), PROBLEM.but(time=BLOCKS)


def every_split(result):
    """The outer, inner and final tuning pairs, as positions in the full data."""
    for fold in result.folds:
        yield fold.train, fold.test
        yield from ((fold.train[train], fold.train[test]) for train, test in fold.model.folds_)
    yield from result.model.folds_


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize(("outer", "inner"), [(5, None), (3, None), (4, 3)])
def test_no_split_at_either_level_separates_a_group(family, outer, inner):
    problem = simulate(family, (120, 3)).but(groups=BLOCKS)
    result = problem.assess(EXACT | {"cv": inner}, cv=outer, repeats=2)
    assert len(result.folds) == 2 * outer
    assert not np.isnan(result.predictions).any()
    assert listed(result.folds)[:outer] != listed(result.folds)[outer:]
    for train, test in every_split(result):
        assert set(BLOCKS[train]).isdisjoint(BLOCKS[test])


@pytest.mark.parametrize("convert", [list, pd.Series, pd.Categorical])
def test_groups_may_be_text(convert):
    names = [f"patient {block:02}" for block in BLOCKS]
    assert listed(PROBLEM.but(groups=convert(names)).fit().folds_) == listed(GROUPED.fit().folds_)


def test_grouped_folds_are_stratified_too():
    y = (BLOCKS % 8 == 0).astype(int)
    model = GROUPED.but(family="binomial", y=y).fit(cv=5, **EXACT)
    assert [y[test].sum() for _, test in model.folds_] == [3] * 5


def test_fewer_groups_than_folds_gives_one_fold_a_group():
    groups = BLOCKS % 4
    result = PROBLEM.but(groups=groups).assess(EXACT)
    assert sorted(np.unique(groups[fold.test]).item() for fold in result.folds) == [0, 1, 2, 3]
    assert "few_groups" in codes(result)
    assert "few_groups" not in codes(GROUPED.assess(EXACT))


@pytest.mark.parametrize("inner", [None, 3, TimeFolds(2)], ids=["default", "count", "splitter"])
def test_no_split_at_either_level_trains_on_the_future(inner):
    result = TIMED.assess(EXACT | {"cv": inner}, cv=4)
    assert len(result.folds) == 4
    for train, test in every_split(result):
        assert BLOCKS[train].max() < BLOCKS[test].min()
    assert np.array_equal(np.isnan(result.predictions), BLOCKS < 20)


def test_tuning_in_time_defaults_to_five_folds():
    assert len(TIMED.fit().folds_) == 5
    assert {len(fold.model.folds_) for fold in TIMED.assess(EXACT, cv=4).folds} == {5}


@pytest.mark.parametrize(
    ("folds", "days"),
    [
        (TimeFolds(2), [(0, 20, 20, 30), (0, 30, 30, 40)]),
        (TimeFolds(2, gap=3), [(0, 17, 20, 30), (0, 27, 30, 40)]),
        (TimeFolds(2, window=12), [(8, 20, 20, 30), (18, 30, 30, 40)]),
        (TimeFolds(2, min_train=0.75), [(0, 30, 30, 35), (0, 35, 35, 40)]),
    ],
    ids=["expanding", "gap", "window", "min_train"],
)
def test_time_folds_validate_on_blocks_of_the_later_times(folds, days):
    def between(start, stop):
        return np.flatnonzero(np.isin(BLOCKS, range(start, stop)))

    expected = listed((between(a, b), between(c, d)) for a, b, c, d in days)
    assert listed(TIMED.assess(EXACT, cv=folds).folds) == expected
    assert listed(TIMED.fit(cv=folds, **EXACT).folds_) == expected


def test_inner_folds_inherit_the_outer_gap_and_window():
    for train, test in every_split(TIMED.assess(EXACT, cv=TimeFolds(2, gap=2, window=16))):
        assert BLOCKS[test].min() - BLOCKS[train].max() > 2
        assert len(set(BLOCKS[train])) <= 16


DATES = np.datetime64("2020-02-20") + BLOCKS.astype("m8[D]")


@pytest.mark.parametrize(
    "time",
    [BLOCKS / 7 - 2, DATES, pd.Series(DATES), pd.Series(DATES).dt.tz_localize("UTC")],
    ids=["fractions", "datetime64", "series", "zoned"],
)
def test_time_may_be_numbers_or_datetimes(time):
    assert listed(PROBLEM.but(time=time).fit().folds_) == listed(TIMED.fit().folds_)


def test_time_as_text_is_refused():
    with pytest.raises((TypeError, ValueError), match="time"):
        PROBLEM.but(time=DATES.astype(str)).fit()


def test_with_groups_and_time_a_validation_group_is_left_out_of_training():
    groups = (BLOCKS + 1) // 3
    for train, test in every_split(TIMED.but(groups=groups).assess(EXACT, cv=4)):
        assert BLOCKS[train].max() < BLOCKS[test].min()
        assert set(groups[train]).isdisjoint(groups[test])


def test_subjects_seen_at_all_times_need_a_choice_between_groups_and_time():
    with pytest.raises(ValueError, match=r"(?s)groups.*time|time.*groups"):
        TIMED.but(groups=BLOCKS % 2).assess(cv=4)


@pytest.mark.parametrize(("problem", "fault"), [(GROUPED, "group"), (TIMED, "time|future")])
@pytest.mark.unhealthy
def test_a_leaky_outer_split_is_an_error_but_a_leaky_tuning_split_is_reported(problem, fault):
    leaky = fold_labels(problem)
    with pytest.raises(ValueError, match=fault):
        problem.assess(EXACT, cv=leaky)
    assert "tuning_split" in codes(problem.fit(cv=leaky, **EXACT))
    assert "tuning_split" in codes(problem.assess(EXACT | {"cv": leaky}, cv=4))
    assert "tuning_split" not in codes(problem.assess(EXACT, cv=4))


def test_holding_out_whole_groups_removes_the_optimism_of_random_folds():
    rng, subjects = np.random.default_rng(0), BLOCKS // 2
    X = rng.normal(size=(20, 40))[subjects] + 0.1 * rng.normal(size=(120, 40))
    problem = PROBLEM.but(X=X, y=rng.normal(size=20)[subjects])
    settings = {"l1_ratio": 0.0, "scoring": "r2"}
    assert problem.assess(settings, cv=5).score > 0.9
    assert problem.but(groups=subjects).assess(settings, cv=5).score < 0.2


def test_row_order_is_time_under_a_time_series_split():
    cv = TimeSeriesSplit(4, gap=3, max_train_size=20, test_size=10)
    compared = compare({"a": LassoCV(), "b": RidgeCV()}, PROBLEM.X, PROBLEM.y, cv=cv)
    for result in (PROBLEM.assess(cv=cv), *compared.values()):
        assert listed(result.folds) == listed(cv.split(PROBLEM.X))
        assert "uneven_coverage" not in codes(result)
        assert len(result.model.folds_) == len(result.folds[0].model.folds_) == 5
        for train, test in every_split(result):
            assert test.min() - train.max() == 4
            assert len(train) <= 20


@pytest.mark.parametrize(
    "time",
    [
        pd.period_range("2020-01", periods=40, freq="M")[BLOCKS],
        pd.Series(pd.date_range("2024-10-26", periods=40, freq="h", tz="Europe/Paris")[BLOCKS]),
    ],
    ids=["periods", "clocks-go-back"],
)
def test_pandas_times_order_rows_as_their_numbers_do(time):
    assert listed(PROBLEM.but(time=time).fit().folds_) == listed(TIMED.fit().folds_)


def test_a_window_may_exceed_the_range_of_narrow_integer_times():
    model = PROBLEM.but(time=BLOCKS.astype(np.int8)).fit(cv=TimeFolds(window=200))
    assert listed(model.folds_) == listed(TIMED.fit().folds_)
