"""The inner folds keep apart whatever the outer ones keep apart."""

import numpy as np
import pytest
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

from nestnet import (
    DiagnosticWarning,
    LassoCV,
    RidgeCV,
    TimeFolds,
    compare,
    nested_cv_many,
    permutation_test,
)
from tests.folds.test_groups_and_time import every_split
from tests.support.comparisons import assert_same_bits, codes, listed
from tests.support.problems import LAMBDAS, pairs_of, simulate

PROBLEM, ROWS, GRID = simulate(shape=(120, 3)), np.arange(120), {"lambdas": LAMBDAS}
SHUFFLED = np.random.default_rng(0).permutation(120)


class Parts:
    """A splitter that knows the parts by itself."""

    def __init__(self, labels):
        self.labels = labels

    def split(self, X, y, groups):
        return iter(pairs_of(self.labels))


FORMS = {
    "labels": lambda labels: labels,
    "text": lambda labels: [f"site {k}" for k in labels],
    "predefined": PredefinedSplit,
    "pairs": pairs_of,
    "generator": lambda labels: iter(pairs_of(labels)),
    "splitter": Parts,
}


def assert_whole(result, labels):
    for train, test in every_split(result):
        assert set(labels[train]).isdisjoint(labels[test])


def tuning_folds(result):
    return [listed(model.folds_) for model in (result.model, *(f.model for f in result.folds))]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("parts", [3, 6, 24])
@pytest.mark.parametrize("inner", [None, 4, "loo"])
def test_the_parts_of_a_partition_stay_whole(form, parts, inner):
    labels = SHUFFLED % parts
    result = PROBLEM.assess(GRID | {"cv": inner}, cv=FORMS[form](labels))
    assert_whole(result, labels)
    expected = {None: parts - 1 if parts <= 20 else 10, 4: min(4, parts - 1), "loo": parts - 1}
    assert len(result.folds[0].model.folds_) == expected[inner]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
def test_many_labels_tune_as_the_same_groups_do(family):
    problem, labels = simulate(family, (120, 3)), SHUFFLED % 24
    result = problem.assess(GRID, cv=labels)
    assert tuning_folds(result) == tuning_folds(problem.but(groups=labels).assess(GRID, cv=labels))
    for fold in result.folds[:3]:
        alone = problem.but(groups=labels).rows(fold.train).fit(**GRID)
        assert listed(fold.model.folds_) == listed(alone.folds_)


@pytest.mark.parametrize("inner", [None, 3])
def test_held_out_rows_change_no_bit_of_a_model_tuned_on_parts(inner):
    problem, labels = simulate("binomial", (120, 3)), SHUFFLED % 24
    held_out = labels == 1
    spoiled = problem.but(
        X=np.where(held_out[:, None], -problem.X, problem.X),
        y=np.where(held_out, 1 - problem.y, problem.y),
    )
    a, b = (p.assess(GRID | {"cv": inner}, cv=labels).folds[1].model for p in (problem, spoiled))
    assert_same_bits(a, b)


@pytest.mark.parametrize("form", [PredefinedSplit, lambda v: list(PredefinedSplit(v).split())])
@pytest.mark.parametrize("parts", [3, 24])
@pytest.mark.parametrize("inner", [None, 3, "loo"])
def test_rows_that_only_train_do_so_at_both_levels(form, parts, inner):
    labels = np.where(SHUFFLED < 96, SHUFFLED % parts, -1)
    result = PROBLEM.assess(GRID | {"cv": inner}, cv=form(labels))
    assert_whole(result, labels)
    assert all((labels[train] == -1).sum() == 24 for train, _ in every_split(result))


def test_parts_that_hold_several_groups_stay_whole():
    groups = SHUFFLED // 3
    assert_whole(PROBLEM.but(groups=groups).assess(GRID | {"cv": 3}, cv=groups % 5), groups % 5)


def test_rows_that_no_repeat_of_supplied_pairs_separates_stay_together():
    groups = SHUFFLED // 4
    pairs = pairs_of(groups % 3) + pairs_of(groups // 10)
    assert_whole(PROBLEM.assess(GRID | {"cv": 4}, cv=pairs), groups)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("inner", [None, 4])
def test_two_parts_are_tuned_on_shuffled_folds_with_a_warning(form, inner):
    with pytest.warns(DiagnosticWarning, match="tuning_split.*two parts"):
        result = PROBLEM.assess(GRID | {"cv": inner}, cv=FORMS[form](SHUFFLED % 2))
    fold = result.folds[0]
    assert listed(fold.model.folds_) == listed(PROBLEM.rows(fold.train).fit(cv=inner).folds_)


def test_a_tuning_splitter_that_divides_the_outer_labels_is_reported():
    with pytest.warns(DiagnosticWarning, match="one outer fold on both sides"):
        PROBLEM.assess(GRID | {"cv": KFold(4)}, cv=SHUFFLED % 24)


@pytest.mark.parametrize(
    ("settings", "cv"),
    [
        ({"lambdas": 0.1}, ROWS % 2),
        (GRID | {"cv": KFold(4)}, ROWS % 2),
        (GRID | {"cv": KFold(5)}, KFold(5)),
        (GRID, PredefinedSplit(np.where(ROWS % 4, -1, 0))),
        (GRID | {"cv": TimeSeriesSplit(3)}, TimeSeriesSplit(3)),
    ],
    ids=["untuned", "tuning folds given", "k-fold twice", "one test set", "forward twice"],
)
def test_healthy_designs_are_not_reported(settings, cv):
    assert "tuning_split" not in codes(PROBLEM.assess(settings, cv=cv))


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (2, None),
        (KFold(2), None),
        (StratifiedKFold(3), None),
        (KFold(2, shuffle=True, random_state=0), None),
        (StratifiedKFold(3, shuffle=True, random_state=0), None),
        (RepeatedKFold(n_splits=2, n_repeats=1, random_state=0), None),
        (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), None),
        (LeaveOneOut(), None),
        (GroupKFold(2), SHUFFLED // 3),
    ],
    ids=lambda value: type(value).__name__,
)
def test_folds_that_mean_nothing_leave_the_tuning_folds_as_in_fit(cv, groups):
    problem = simulate("binomial", (120, 3)).but(groups=groups)
    result = problem.assess(GRID, cv=cv)
    assert "tuning_split" not in codes(result)
    fold = result.folds[1]
    assert listed(fold.model.folds_) == listed(problem.rows(fold.train).fit(**GRID).folds_)
    assert listed(result.model.folds_) == listed(problem.fit(**GRID).folds_)


@pytest.mark.parametrize("inner", [None, 3])
@pytest.mark.parametrize(
    "time", [None, 7 * ROWS, np.datetime64("2020-01-01") + (ROWS // 2).astype("m8[D]")]
)
def test_a_time_series_split_hands_down_its_gap_and_window_in_rows(inner, time):
    cv = TimeSeriesSplit(3, gap=4, max_train_size=30, test_size=20)
    result = PROBLEM.but(time=time).assess(GRID | {"cv": inner}, cv=cv)
    assert {len(folds) for folds in tuning_folds(result)} == {inner or 5}
    for train, test in every_split(result):
        assert test.min() - train.max() == 5
        assert len(train) <= 30


@pytest.mark.parametrize("inner", [None, 3])
@pytest.mark.parametrize("time", [None, SHUFFLED])
def test_time_folds_hand_down_their_gap_and_window(inner, time):
    result = PROBLEM.but(time=time).assess(GRID | {"cv": inner}, cv=TimeFolds(2, gap=4, window=40))
    order = ROWS if time is None else time
    for train, test in every_split(result):
        assert order[test].min() - order[train].max() == 5
        assert len(train) <= 40


def test_a_gap_that_is_a_duration_needs_times():
    with pytest.raises(ValueError, match="needs time="):
        PROBLEM.assess(cv=TimeFolds(gap=np.timedelta64(2, "D")))


@pytest.mark.parametrize("inner", [None, 3])
@pytest.mark.parametrize("gap", [0, 6])
@pytest.mark.parametrize(
    "time",
    [None, SHUFFLED, SHUFFLED / 10, np.datetime64("2020-01-01", "ns") + SHUFFLED.astype("m8[D]")],
    ids=["rows", "integers", "decimals", "dates"],
)
def test_forward_pairs_hand_down_their_smallest_gap(inner, gap, time):
    order = ROWS if time is None else SHUFFLED
    pairs = [(order < 50, (order >= 60) & (order < 90)), (order < 90 - gap, order >= 90)]
    result = PROBLEM.but(time=time).assess(GRID | {"cv": inner}, cv=pairs)
    distances = [order[test].min() - order[train].max() for train, test in every_split(result)]
    assert set(distances[1:]) == {gap + 1}
    assert "uneven_coverage" not in codes(result)


def test_a_gap_of_over_half_a_training_set_still_leaves_rows_to_tune_on():
    result = PROBLEM.assess(GRID, cv=TimeSeriesSplit(2, gap=30, test_size=20))
    for train, test in every_split(result):
        assert test.min() - train.max() == 31
    # Rows 31 to 49 can be tested, and the later half of them are.
    assert listed(result.folds[0].model.folds_)[0] == (list(range(11)), [41, 42])
    with pytest.raises(ValueError, match="too short to tune on with the gap of 45"):
        PROBLEM.assess(GRID, cv=TimeSeriesSplit(2, gap=45, test_size=20))


FORWARD = list(TimeSeriesSplit(3, gap=2).split(ROWS))


def test_forward_pairs_count_as_time_everywhere():
    with pytest.warns(DiagnosticWarning, match="future"):
        PROBLEM.assess(GRID | {"cv": KFold(3)}, cv=FORWARD)
    with pytest.raises(ValueError, match="time-ordered"):
        PROBLEM.assess(GRID, cv=FORWARD, interval=0.9)
    for cv in (FORWARD, iter(FORWARD), TimeFolds(), TimeSeriesSplit()):
        with pytest.raises(ValueError, match="not exchangeable"):
            permutation_test(LassoCV(), PROBLEM.X, PROBLEM.y, cv=cv)


@pytest.mark.parametrize(
    "cv",
    [KFold(2, shuffle=True, random_state=0), KFold(3), Parts(SHUFFLED % 24), FORWARD, TimeFolds(2)],
    ids=lambda value: type(value).__name__,
)
def test_every_model_and_target_gets_the_folds_of_a_run_by_itself(cv):
    X, y, settings = PROBLEM.X, PROBLEM.y, GRID | {"cv": 4}
    expected = tuning_folds(PROBLEM.assess(settings, cv=cv))
    compared = compare({"a": LassoCV(**settings), "b": RidgeCV(**settings)}, X, y, cv=cv)
    many = nested_cv_many(LassoCV(**settings), X, np.c_[y, -y], cv=cv)
    assert [tuning_folds(result) for result in (*compared.values(), *many)] == [expected] * 4


def test_the_parts_of_labels_are_permuted_as_groups_are():
    labels = SHUFFLED // 10
    call = (RidgeCV(lambdas=1.0), PROBLEM.X, PROBLEM.y[labels])
    tests = [permutation_test(*call, n_permutations=3, cv=labels, groups=g) for g in (None, labels)]
    assert tests[0].permuted == "whole groups"
    assert tests[0].null_scores.tolist() == tests[1].null_scores.tolist()


def test_splitters_are_handed_the_labels_of_the_groups():
    years, seen = np.array(["2001", "1999", "2010", "2004"])[SHUFFLED % 4], []

    class Subclass(KFold):
        def split(self, X, y=None, groups=None):
            seen.append(groups.tolist())
            return LeaveOneGroupOut().split(X, y, groups)

    class Recent(BaseCrossValidator):
        def get_n_splits(self, X=None, y=None, groups=None):
            return 1

        def _iter_test_masks(self, X, y, groups):
            yield groups == "2010"

    result = PROBLEM.but(groups=years).assess(GRID | {"cv": Subclass()}, cv=Recent())
    assert set(years[result.folds[0].test]) == {"2010"}
    assert seen == [years[years != "2010"].tolist()]


def test_a_predefined_split_must_cover_the_rows():
    with pytest.raises(ValueError, match="test_fold of 100 values, but X has 120 rows"):
        PROBLEM.assess(cv=PredefinedSplit(ROWS[:100] % 4))


def test_groups_of_uneven_size_or_weight_count_as_few():
    def message(**given):
        found = PROBLEM.but(**given).assess({"lambdas": 0.1}, cv=5).diagnostics
        return "".join(one.message for one in found if one.code == "few_groups")

    # 120² / (91² + 29) is 1.7, and 1,308² / (3 · 400² + 27 · 4²) is 3.6.
    assert "30 groups of such uneven weight that they count as 2," in message(
        groups=ROWS.clip(0, 29)
    )
    assert "count as 4," in message(groups=ROWS // 4, sample_weight=np.where(ROWS < 12, 100, 1))
    assert not message(groups=np.r_[ROWS[:117] % 5, 0, 0, 0])
