"""Folds and resamples keep matched sets, and subjects, whole."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import KFold

from nestnet import CoxNetCV, evaluate, nested_cv

ROWS = 120
SETS = np.arange(ROWS) // 4
X = np.random.default_rng(0).normal(size=(ROWS, 1000))
Y = (np.ones(ROWS), np.arange(ROWS) % 4 == 0)
SPLIT = np.arange(ROWS) % 5


def ridge(**settings):
    return CoxNetCV(**{"l1_ratio": 0.0, "lambdas": [100, 3, 0.1]} | settings)


@pytest.mark.parametrize(
    "folds",
    [{}, {"cv": SPLIT}, {"groups": SPLIT}, {"cv": KFold(4, shuffle=True, random_state=0)}],
)
def test_outer_folds_that_split_matched_sets_are_refused(folds):
    with pytest.raises(ValueError, match="pass the strata as groups="):
        nested_cv(ridge(lambdas=1.0), X, Y, strata=SETS, **folds)


def test_tuning_folds_that_split_matched_sets_are_refused():
    with pytest.raises(ValueError, match="pass the strata as groups="):
        ridge().fit(X, Y, strata=SETS)
    inner = KFold(4, shuffle=True, random_state=0)
    with pytest.raises(ValueError, match="pass the strata as groups="):
        nested_cv(ridge(cv=inner), X, Y, strata=SETS, cv=[(SETS.nonzero()[0], np.arange(4))])


@pytest.mark.parametrize("folds", [{"groups": SETS, "cv": 4}, {"cv": SETS % 4}])
def test_noise_gains_nothing_when_matched_sets_are_held_out_whole(folds):
    draws = np.random.default_rng(1).normal(size=(5, *X.shape))
    assert np.mean([nested_cv(ridge(), x, Y, strata=SETS, **folds).gain for x in draws]) < 0.02


def test_strata_with_many_events_may_be_split():
    y = (np.arange(ROWS) + 1.0, np.arange(ROWS) % 2)
    assert nested_cv(ridge(), X, y, strata=np.arange(ROWS) // 10, cv=4).gain < 0.02


def test_an_external_cohorts_matched_sets_are_resampled_whole():
    model = ridge(lambdas=1.0).fit(X[:, :3], Y, strata=SETS)
    given, inferred = (
        evaluate(model, X[:, 3:6], Y, strata=SETS, groups=groups, resamples=100)
        for groups in (SETS, None)
    )
    assert inferred.intervals == given.intervals


def test_matched_sets_are_drawn_as_shares_of_cases_and_not_as_curves():
    model = ridge(lambdas=1.0).fit(X[:, :3], Y, strata=SETS)
    result = evaluate(model, X[:, 3:6], Y, strata=SETS, interval=None)
    thirds = np.searchsorted(model.risk_cuts_, result.predictions)
    bars = result.plot("survival", Figure().add_subplot()).patches
    assert [bar.get_height() for bar in bars] == [Y[1][thirds == k].mean() for k in range(3)]


def test_intervals_on_a_cohort_with_several_rows_a_subject_need_the_subjects():
    change = np.random.default_rng(1).uniform(1, 2, (ROWS // 2, 1))
    y = ((change * [0, 1]).ravel(), (change * [1, 2]).ravel(), np.arange(ROWS) % 2)
    model = ridge(lambdas=1.0).fit(X[:, :3], y)
    with pytest.raises(ValueError, match="count one person as several"):
        evaluate(model, X[:, :3], y)
    assert evaluate(model, X[:, :3], y, interval=None).scores["concordance"] == pytest.approx(
        model.score(X[:, :3], y)
    )
