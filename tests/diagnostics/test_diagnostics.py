"""Each diagnostic appears when its fault is planted, and not on healthy data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nestnet import LassoCV, LogisticNetCV, nested_cv
from tests.support.comparisons import codes
from tests.support.problems import FAMILIES, LAMBDAS, fold_labels, simulate

PROBLEM = simulate(shape=(200, 6))
ROWS = np.arange(200)
GRID = {"lambdas": (*LAMBDAS, 0)}
NOISE = np.random.default_rng(1).normal(size=200)
DESIGNS = {
    "repeated": ({}, {"cv": RepeatedKFold(n_splits=4, n_repeats=2, random_state=0)}),
    "groups": ({"groups": ROWS // 8}, {"cv": 4}),
    "time": ({"time": ROWS}, {"cv": 3}),
    "one split": ({}, {"cv": [(ROWS[:140], ROWS[140:])]}),
}


def message(result, code):
    (found,) = [own.message for own in result.diagnostics if own.code == code]
    return found


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("design", DESIGNS)
def test_healthy_data_raises_none(family, design):
    columns, keywords = DESIGNS[design]
    for seed, l1_ratio in enumerate([1, 0]):
        problem = simulate(family, (200, 6), seed=seed).but(**columns)
        result = problem.assess({"l1_ratio": l1_ratio}, **keywords)
        assert codes(result) == codes(result.model) == set()


@pytest.mark.parametrize("name", ["diabetes", "iris", "wine", "breast_cancer"])
def test_real_data_raises_none(name):
    model = LassoCV() if name == "diabetes" else LogisticNetCV()
    assert not codes(nested_cv(model, *getattr(datasets, f"load_{name}")(return_X_y=True), cv=5))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma"])
def test_single_rows_held_out_are_not_called_unstable(family):
    assert not codes(simulate(family).assess({"lambdas": [0.02]}, cv="loo"))


@pytest.mark.parametrize("scoring", ["mse", "r2"])
def test_grid_edge_says_which_way_to_go(scoring):
    result = PROBLEM.assess({"lambdas": [1.5, 1.0, 0.7], "scoring": scoring}, cv=4)
    assert "0.7, is the smallest" in message(result, "grid_edge")
    result = simulate(shape=(60, 40)).assess({"lambdas": [1e-2, 1e-3], "scoring": scoring})
    assert "Give larger values" in message(result, "grid_edge")


@pytest.mark.parametrize("lambdas", [[1e-7, 1e-8], [1.0, 0.0]])
def test_an_edge_with_nothing_beyond_it_is_not_reported(lambdas):
    assert not codes(PROBLEM.assess({"lambdas": lambdas}, cv=4))


@pytest.mark.parametrize(("l1_ratio", "code"), [(1, "no_signal"), (0, "grid_edge")])
def test_a_grid_that_is_far_too_strong_is_blamed_and_not_the_data(l1_ratio, code):
    result = PROBLEM.assess({"lambdas": [1e6, 1e5], "l1_ratio": l1_ratio}, cv=4)
    assert "Give smaller values" in message(result, code)


@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_one_lambda_has_no_edge_when_another_setting_is_tuned(l1_ratio):
    assert not codes(PROBLEM.fit(lambdas=[0], screen=[2, 4], l1_ratio=l1_ratio))


def test_a_score_no_better_than_the_baseline_is_no_signal():
    result = PROBLEM.but(y=NOISE).assess({"lambdas": [0]}, cv=4)
    assert f"{result.score:.4g}, is no better" in message(result, "no_signal")


def test_an_exact_fit_and_separable_classes_are_not_at_an_edge_that_matters():
    assert not codes(PROBLEM.but(y=PROBLEM.X[:, 0] - PROBLEM.X[:, 1]).fit())
    X = PROBLEM.X + 30 * (ROWS % 2)[:, None]
    assert not codes(PROBLEM.but(family="binomial", X=X, y=ROWS % 2).fit())


@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_no_signal_is_found_in_noise(l1_ratio):
    noise, settings = PROBLEM.but(y=NOISE), {"l1_ratio": l1_ratio, "rule": "1se"}
    assert codes(noise.fit(**settings)) == codes(noise.assess(settings, cv=4)) == {"no_signal"}


def test_a_model_of_unpenalised_columns_alone_is_the_null_model():
    problem = PROBLEM.but(y=PROBLEM.X[:, 0] + NOISE)
    result = problem.assess({"penalty_factor": {"x0": 0}, "rule": "1se"}, cv=4)
    assert np.flatnonzero(result.model.coef_).tolist() == [0]
    assert codes(result) == {"no_signal"}
    assert "no penalised predictors" in message(result, "no_signal")


@pytest.mark.parametrize("scoring", ["mse", "rmse", "r2"])
def test_unstable_folds_points_to_the_fold_with_the_outlier(scoring):
    result = PROBLEM.but(y=PROBLEM.y + 40 * (ROWS == 17)).assess({"scoring": scoring}, repeats=2)
    k = next(k for k, fold in enumerate(result.folds) if 17 in fold.test)
    assert f"folds[{k}].test" in message(result, "unstable_folds")


def test_few_groups_counts_them():
    assert "only 4 groups" in message(PROBLEM.but(groups=ROWS % 4).assess(GRID), "few_groups")


def test_uneven_coverage_counts_the_rows():
    result = PROBLEM.assess(GRID, cv=ShuffleSplit(5, test_size=0.2, random_state=0))
    times = np.bincount(np.concatenate([fold.test for fold in result.folds]), minlength=200)
    expected = f"{sum(times == 0)} rows are never held out and {sum(times > 1)} more than once"
    assert expected in message(result, "uneven_coverage")


@pytest.mark.parametrize(("column", "flaw"), [("groups", "both sides"), ("time", "future")])
@pytest.mark.unhealthy
def test_tuning_split_names_the_flaw(column, flaw):
    result = PROBLEM.but(**{column: ROWS % 25}).assess(GRID | {"cv": KFold(3)}, cv=3)
    assert flaw in message(result, "tuning_split")


def test_missing_class_names_a_class_that_a_training_set_lacks():
    problem = simulate("binomial", (200, 6))
    y = np.array(["no", "yes", "rare"])[np.where(ROWS < 2, 2, problem.y)]
    result = problem.but(y=y).assess({"lambdas": LAMBDAS}, cv=4)
    assert "'rare', with 2 rows, is absent from a training set" in message(result, "missing_class")


def test_a_fold_of_one_class_matters_only_to_auc():
    problem = simulate("binomial", (200, 6))
    labels = np.where(problem.y == 1, ROWS % 4, ROWS % 5)
    assert not codes(problem.assess(GRID, cv=labels))
    assert "no AUC" in message(
        problem.assess(GRID | {"scoring": "auc"}, cv=labels), "missing_class"
    )


def test_unseen_level_names_the_level_and_its_column():
    frame = pd.DataFrame(PROBLEM.X, columns=list("abcdef")).assign(
        site=np.where(ROWS % 3, "n", "s")
    )
    assert not codes(PROBLEM.but(X=frame).assess(GRID, cv=4))
    frame.loc[5, "site"] = "island"
    result = PROBLEM.but(X=frame).assess(GRID, cv=4)
    assert "'island' in 'site'" in message(result, "unseen_level")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("preprocess", [None, StandardScaler(with_mean=False)])
@pytest.mark.unhealthy
def test_duplicate_rows_counts_copies_across_a_split(family, form, preprocess):
    source = np.r_[ROWS[:150], np.random.default_rng(0).integers(20, size=10)]
    problem = simulate(family).rows(source)
    labels = fold_labels(problem)
    across = sum(own in source[labels != k] for own, k in zip(source, labels, strict=True))
    result = problem.but(X=form(problem.X)).assess(GRID | {"preprocess": preprocess}, cv=labels)
    assert f"of {across} held-out rows" in message(result, "duplicate_rows")


@pytest.mark.unhealthy
def test_copies_that_stay_together_or_have_no_weight_are_harmless():
    twice = PROBLEM.rows(np.r_[ROWS, ROWS])
    assert codes(twice.fit()) == {"duplicate_rows"}
    assert not codes(twice.but(groups=np.r_[ROWS, ROWS]).fit())
    assert not codes(twice.but(sample_weight=np.repeat([1, 0], 200)).fit())


@pytest.mark.unhealthy
def test_repeated_texts_and_rows_of_mixed_frames_are_found():
    texts = [f"{'good' if k % 2 else 'bad'} item{k % 90}" for k in range(100)]
    frame = pd.DataFrame({"text": texts, "size": 1})
    for X, step in [(texts, CountVectorizer()), (frame, OneHotEncoder(handle_unknown="ignore"))]:
        model = LogisticNetCV(preprocess=step, lambdas=[0.1, 0.01], cv=3).fit(X, ROWS[:100] % 2)
        assert "duplicate_rows" in codes(model)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("columns", [3, 12, 18])
def test_discrete_rows_that_match_by_chance_are_not_duplicates(family, columns):
    for seed in range(5):
        problem = simulate(family, (300, columns), seed=seed)
        coarse = problem.but(X=problem.X.mean(axis=0) < problem.X)
        assert "duplicate_rows" not in codes(coarse.fit(cv=3, **GRID))


def test_a_run_with_many_faults_warns_once_at_the_callers_line():
    problem = simulate(shape="wide").but(groups=np.arange(48) % 4)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        result = nested_cv(
            LassoCV(lambdas=[0.02, 0.002], max_iter=1), problem.X, problem.y, groups=problem.groups
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert {"not_converged", "few_groups"} <= codes(result)


def test_a_gain_within_one_paired_standard_error_is_no_signal():
    seen = set()
    for seed in range(40):
        y = 0.2 * PROBLEM.X[:, 0] / PROBLEM.X[:, 0].std() + np.random.default_rng(seed).normal(
            size=200
        )
        result = PROBLEM.but(y=y).assess({"lambdas": 0.05})
        gains = np.array([fold.baseline - fold.score for fold in result.folds])
        margin = gains.mean() / (gains.std(ddof=1) / np.sqrt(10))
        assert ("no_signal" in codes(result)) == (margin <= 1)
        if 0 < margin <= 1:
            assert "within one standard error" in message(result, "no_signal")
        seen.add(np.digitize(margin, [0, 1]))
    assert seen == {0, 1, 2}


def test_no_signal_blames_the_1se_rule_only_where_min_would_use_predictors():
    blamed = set()
    for seed in range(20):
        y = 0.2 * PROBLEM.X[:, 0] / PROBLEM.X[:, 0].std() + np.random.default_rng(seed).normal(
            size=200
        )
        cautious, best = (PROBLEM.but(y=y).fit(rule=rule) for rule in ("1se", "min"))
        if not cautious.coef_.any() and (best.coef_.any() or best.lambda_ == cautious.lambda_):
            blamed.add(named := "1se" in cautious.diagnostics_[0].message)
            assert named == best.coef_.any()
    assert blamed == {True, False}


def test_no_signal_speaks_of_what_penalised_columns_add():
    problem = PROBLEM.but(y=PROBLEM.X[:, 0] + NOISE)
    result = problem.assess({"penalty_factor": {"x0": 0}, "lambdas": 0.001}, cv=4)
    assert result.score < 0.7 * result.baseline["mse"]
    assert "only the unpenalised columns" in message(result, "no_signal")
    assert not codes(problem.assess({"penalty_factor": np.zeros(6), "lambdas": 0.1}, cv=4))
