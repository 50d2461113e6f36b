"""Every form of `cv`, at the outer level and at the tuning level."""

import tracemalloc

import numpy as np
import pytest
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    LeavePOut,
    RepeatedKFold,
    ShuffleSplit,
)

from nestnet._bridge import resources as _resources
from tests.support.comparisons import assert_close, assert_same_model, codes, listed
from tests.support.problems import EXACT, fold_labels, pairs_of, simulate

PROBLEM = simulate(shape=(42, 3))
ROWS = np.arange(42)
LABELS = fold_labels(PROBLEM, 3)
SPLITTER = KFold(3, shuffle=True, random_state=5)


@pytest.fixture(params=["outer", "tuning"])
def folds_from(request):
    """The pairs that `nested_cv`, or `fit`, makes of a `cv` argument."""

    def outer(problem, cv, **keywords):
        return listed(problem.assess({"lambdas": [0.1]}, cv=cv, **keywords).folds)

    def tuning(problem, cv, **keywords):
        return listed(problem.fit(lambdas=[0.1, 0.05], cv=cv, **keywords).folds_)

    return outer if request.param == "outer" else tuning


def assert_partition(pairs, n_rows):
    assert sorted(row for _, test in pairs for row in test) == list(range(n_rows))
    for train, test in pairs:
        assert train == np.setdiff1d(np.arange(n_rows), test).tolist()
        assert test == sorted(test)


def test_a_count_gives_even_shuffled_seeded_folds(folds_from):
    pairs = folds_from(PROBLEM, 5)
    assert_partition(pairs, 42)
    assert sorted(len(test) for _, test in pairs) == [8, 8, 8, 9, 9]
    assert pairs != listed(KFold(5).split(ROWS))
    assert pairs == folds_from(PROBLEM, 5, random_state=0)
    assert pairs != folds_from(PROBLEM, 5, random_state=1)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "efron"])
def test_a_count_stratifies_classes_and_events(folds_from, family):
    problem = simulate(family, (83, 3))
    strata = problem.y[:, 1] if family == "efron" else problem.y
    pairs = folds_from(problem, 5)
    assert_partition(pairs, 83)
    for stratum in np.unique(strata):
        assert np.ptp([np.sum(strata[test] == stratum) for _, test in pairs]) <= 1


FORMS = {
    "loo": ("loo", pairs_of(ROWS)),
    "labels": (LABELS, pairs_of(LABELS)),
    "list-of-labels": ((10 * LABELS - 1).tolist(), pairs_of(LABELS)),
    "text-labels": (np.array(["a", "b", "c"])[LABELS], pairs_of(LABELS)),
    "pairs": (pairs_of(LABELS), pairs_of(LABELS)),
    "unsorted-pairs": ([(a[::-1], b[::-1]) for a, b in pairs_of(LABELS)], pairs_of(LABELS)),
    "one-pair": ([(ROWS[:20], ROWS[30:])], [(ROWS[:20], ROWS[30:])]),
    "splitter": (SPLITTER, list(SPLITTER.split(ROWS))),
}


@pytest.mark.parametrize("form", FORMS)
def test_supplied_folds_are_used_as_given(folds_from, form):
    cv, expected = FORMS[form]
    assert folds_from(PROBLEM, cv) == listed(expected)


def test_a_splitter_is_handed_the_groups(folds_from):
    assert folds_from(PROBLEM.but(groups=LABELS), LeaveOneGroupOut()) == listed(pairs_of(LABELS))


def test_the_default_is_ten_folds():
    assert len(PROBLEM.fit().folds_) == len(PROBLEM.assess().folds) == 10


@pytest.mark.parametrize("count", [4, 20])
def test_the_other_outer_folds_tune_when_there_are_4_to_20(count):
    labels = fold_labels(PROBLEM, count)
    result = PROBLEM.assess(EXACT, cv=labels)
    for fold in result.folds:
        assert listed(fold.model.folds_) == listed(pairs_of(labels[fold.train]))
    assert listed(result.model.folds_) == listed(result.folds)


@pytest.mark.parametrize("cv", [3, 21, "loo", ShuffleSplit(5, random_state=0)], ids=str)
def test_any_other_outer_design_tunes_on_ten_fresh_folds(cv):
    result = PROBLEM.assess(EXACT, cv=cv)
    for fold in result.folds:
        assert len(fold.model.folds_) == 10
        assert_partition(listed(fold.model.folds_), len(fold.train))
    assert_same_model(result.model, PROBLEM.fit(**EXACT))


@pytest.mark.parametrize("cv", [3, "loo", SPLITTER], ids=str)
def test_an_explicit_inner_cv_is_applied_inside_each_training_set(cv):
    result = PROBLEM.assess(EXACT | {"cv": cv}, cv=4)
    for fold in result.folds:
        alone = PROBLEM.rows(fold.train).fit(cv=cv, **EXACT)
        assert listed(fold.model.folds_) == listed(alone.folds_)
        assert_same_model(fold.model, alone)
    assert_same_model(result.model, PROBLEM.fit(cv=cv, **EXACT))


@pytest.mark.parametrize("cv", [LABELS, pairs_of(LABELS)], ids=["labels", "pairs"])
def test_inner_labels_and_pairs_are_cut_down_to_each_training_set(cv):
    result = PROBLEM.assess(EXACT | {"cv": cv}, cv=fold_labels(PROBLEM, 4))
    for fold in result.folds:
        assert listed(fold.model.folds_) == listed(pairs_of(LABELS[fold.train]))
    assert listed(result.model.folds_) == listed(pairs_of(LABELS))


def test_with_an_external_test_set_the_final_model_never_sees_it():
    result = PROBLEM.assess(EXACT, cv=[(ROWS[:30], ROWS[30:])])
    assert_same_model(result.model, PROBLEM.rows(ROWS[:30]).fit(**EXACT))
    assert np.isnan(result.predictions[:30]).all()
    assert_close(result.predictions[30:], result.model.predict(PROBLEM.X[30:]), 1e-12)


def test_leave_one_out_ridge_has_its_closed_form():
    settings = {"l1_ratio": 0.0, "lambdas": [7], "convention": "textbook", "standardize": False}
    design = np.column_stack([np.ones(42), PROBLEM.X])
    hat = design @ np.linalg.solve(design.T @ design + np.diag([0, 7, 7, 7]), design.T)
    errors = (PROBLEM.y - hat @ PROBLEM.y) / (1 - np.diag(hat))
    assert_close(PROBLEM.assess(settings, cv="loo").predictions, PROBLEM.y - errors)


def test_repeats_reshuffle_and_are_scored_apart():
    result = PROBLEM.assess(EXACT, cv=4, repeats=3)
    assert len(result.folds) == 12
    held_out = np.empty((3, 42))
    for k, fold in enumerate(result.folds):
        held_out[k // 4, fold.test] = fold.predictions
    for start in (0, 4, 8):
        assert_partition(listed(result.folds)[start : start + 4], 42)
    assert len(set(result.repeat_scores)) == 3
    assert_close(result.repeat_scores, ((held_out - PROBLEM.y) ** 2).mean(axis=1), 1e-9)
    assert result.score == pytest.approx(np.mean(result.repeat_scores))
    assert_close(result.predictions, held_out.mean(axis=0), 1e-12)
    assert "uneven_coverage" not in codes(result)


def test_overlapping_folds_average_predictions_but_score_each_one():
    result = PROBLEM.assess(EXACT, cv=[(ROWS[20:], ROWS[:10]), (ROWS[15:35], ROWS[5:15])])
    first, second = (fold.predictions for fold in result.folds)
    expected = np.r_[first[:5], (first[5:] + second[:5]) / 2, second[5:], np.full(27, np.nan)]
    assert result.predictions == pytest.approx(expected, nan_ok=True)
    errors = np.r_[first - PROBLEM.y[:10], second - PROBLEM.y[5:15]]
    assert result.score == pytest.approx(np.mean(errors**2))
    assert "uneven_coverage" in codes(result)


@pytest.mark.parametrize(
    "cv",
    [
        *(1, 0, 43, "leave-one-out", [], LABELS[:-1], np.zeros(42)),
        [(ROWS[:30], ROWS[29:])],
        [(ROWS[:30], [40, 42])],
        [([0, 0, 1, 2], ROWS[30:])],
        [(ROWS[:0], ROWS[30:])],
        [(ROWS[:30], ROWS[:0])],
    ],
    ids=[
        *("one", "zero", "too-many", "unknown", "empty", "short-labels", "one-label"),
        *("trains-on-test", "out-of-range", "row-twice", "no-train", "no-test"),
    ],
)
def test_unusable_folds_are_refused(folds_from, cv):
    with pytest.raises(ValueError, match="cv"):
        folds_from(PROBLEM, cv)


@pytest.mark.parametrize(
    ("rows", "settings", "keywords", "cause"),
    [
        (42, {}, {"repeats": 10**6}, "10,000,000 outer"),
        (42, {}, {"cv": RepeatedKFold(n_repeats=10**6)}, "5,000,000 outer"),
        (20_000, {}, {"cv": "loo"}, "20,000 outer"),
        (20_000, {}, {"cv": LeaveOneOut()}, "20,000 outer"),
        (20_000, {}, {"cv": np.arange(20_000)}, "20,000 outer"),
        (2_000, {"cv": LeaveOneOut()}, {"cv": "loo"}, "2,000 outer"),
        (2_000, {"cv": LeavePOut(2)}, None, "1,999,000 tuning"),
    ],
)
def test_too_many_folds_for_the_memory_are_refused(monkeypatch, rows, settings, keywords, cause):
    monkeypatch.setattr(_resources, "free_memory", lambda threads: 2 << 30)
    problem = simulate(shape=(rows, 3))
    with pytest.raises(MemoryError, match=f"{cause} folds"):
        problem.fit(**settings) if keywords is None else problem.assess(settings, **keywords)


def test_a_splitter_that_leaves_out_each_row_is_read_without_holding_its_training_sets():
    problem = simulate(shape=(1500, 3))
    tracemalloc.start()
    try:
        result = problem.assess({"lambdas": 0.1}, cv=LeaveOneOut())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(result.folds) == 1500
    assert peak < 8 * 1500**2
