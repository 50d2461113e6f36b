"""The permutation test reruns the whole procedure, and exchanges only what is exchangeable."""

from collections import Counter

import joblib
import numpy as np
import pytest
from scipy import stats

from nestnet import LassoCV, LogisticNetCV, RidgeCV, nested_cv, permutation_test
from nestnet._many.shuffles import Shuffle
from tests.support.problems import LAMBDAS, simulate


@pytest.fixture
def drawn(monkeypatch):
    """The data of each permutation that is run."""
    seen, draw = [], Shuffle.__call__
    monkeypatch.setattr(Shuffle, "__call__", lambda *given: seen.append(draw(*given)) or seen[-1])
    return seen


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "efron"])
def test_each_null_score_is_a_whole_nested_run_on_permuted_y(family, drawn):
    problem = simulate(family)
    model = problem.model(lambdas=LAMBDAS, screen=3)
    result = permutation_test(model, problem.X, problem.y, n_permutations=4, cv=4)
    assert result.score == nested_cv(model, problem.X, problem.y, cv=4).score
    for score, data in zip(result.null_scores, drawn, strict=True):
        y = data.response.observed(np.arange(160))
        assert sorted(y.tolist()) == sorted(problem.y.tolist())
        assert score == nested_cv(model, problem.X, y, cv=4).score
    assert result.p_value == 1 / 5
    assert "p = 0.2, from 4 permutations of rows" in str(result)
    assert "Null hypothesis: y is independent of all the columns of X." in str(result)


@pytest.mark.parametrize(("scoring", "as_good"), [("mse", np.less_equal), ("r2", np.greater_equal)])
def test_the_p_value_counts_the_real_y_and_all_that_do_as_well(scoring, as_good):
    rng, model = np.random.default_rng(0), RidgeCV(lambdas=1.0, scoring=scoring)
    result = permutation_test(model, rng.random((30, 3)), rng.random(30), n_permutations=39, cv=3)
    assert result.p_value == (1 + as_good(result.null_scores, result.score).sum()) / 40
    assert 1 / 40 < result.p_value < 1
    assert result.to_frame()[scoring].tolist() == result.null_scores.tolist()


def test_scores_that_differ_by_rounding_alone_are_ties():
    problem = simulate(shape=(20, 3))
    result = permutation_test(
        LassoCV(lambdas=1e6), problem.X, problem.y, n_permutations=19, cv="loo"
    )
    assert result.p_value == 1


@pytest.mark.parametrize("design", ["rows", "whole groups", "rows within groups"])
def test_null_p_values_are_uniform(design):
    """With groups, X and y both have group effects, which permuting rows would take for signal."""
    rng, model = np.random.default_rng(0), RidgeCV(lambdas=[0.1, 10], n_threads=1)
    groups, p_values = np.arange(36) // (1 if design == "rows" else 4), []
    for _ in range(60):
        X = rng.normal(size=(36, 2))[groups] + 0.3 * rng.normal(size=(36, 2))
        y = rng.normal(size=36)[groups] + (design != "whole groups") * 0.3 * rng.normal(size=36)
        given = None if design == "rows" else groups
        result = permutation_test(model, X, y, n_permutations=4, cv=4, groups=given)
        assert result.permuted == design
        p_values.append(result.p_value)
    counts = Counter(round(5 * p) for p in p_values)
    assert stats.chisquare([counts[k] for k in range(1, 6)]).pvalue > 0.01


def test_groups_of_any_size_exchange_a_y_that_is_constant_within_them(drawn):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(8), np.arange(1, 9)))
    X, y, model = rng.random((36, 2)), groups * 1.5, RidgeCV(lambdas=1.0)
    weights = rng.random(36)
    given = {"cv": 3, "groups": groups, "sample_weight": weights, "n_permutations": 5}
    permutation_test(model, X, y, offset=-y, **given)
    for data in drawn:
        pairs = set(zip(groups, data.response.values[0], strict=True))
        assert sorted(value for _, value in pairs) == sorted(set(y))
        assert (data.response.values[0] != y).any()
        assert (data.offset == -data.response.values).all()
        assert (data.weights == weights).all()
    with pytest.raises(ValueError, match="offset is not"):
        permutation_test(model, X, y, offset=rng.random(36), **given)


def test_rows_stay_in_their_group_and_take_their_weight_and_offset_along(drawn):
    rng = np.random.default_rng(0)
    groups, y = rng.integers(5, size=40), np.arange(40.0)
    given = {"groups": groups, "sample_weight": y % 4, "offset": y / 7, "cv": 3}
    permutation_test(RidgeCV(lambdas=1.0), rng.random((40, 2)), y, n_permutations=5, **given)
    for data in drawn:
        source = data.response.values[0].astype(int)
        assert sorted(source) == y.tolist() != source.tolist()
        assert (groups[source] == groups).all()
        assert (data.weights == source % 4).all()
        assert (data.offset == source / 7).all()
        assert (source[::4] == y[::4]).all()


def test_the_permutations_depend_on_the_seed_and_not_on_the_workers_or_their_number():
    problem = simulate()

    def null(**keywords):
        result = permutation_test(LassoCV(lambdas=LAMBDAS), problem.X, problem.y, **keywords)
        return result.null_scores.tolist()

    labels = np.arange(160) % 4
    with joblib.parallel_config(backend="threading", n_jobs=2):
        shared = null(n_permutations=7, cv=labels)
    assert len(set(shared)) == 7
    assert shared[:5] == null(n_permutations=5, cv=labels)
    assert not set(shared) & set(null(n_permutations=5, cv=labels, random_state=1))


@pytest.mark.unhealthy
def test_a_permutation_that_cannot_be_scored_counts_against_the_model():
    X = np.arange(20.0)[:, None]
    y, split = X[:, 0] > 9, [(np.arange(1, 19), np.array([0, 19]))]
    model = LogisticNetCV(lambdas=0.01, l1_ratio=0.0, scoring="auc")
    result = permutation_test(model, X, y, n_permutations=19, cv=split)
    assert np.isnan(result.null_scores).any()
    assert result.p_value == (1 + (result.null_scores != 0).sum()) / 20
    assert "could not be scored" in str(result)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"time": np.arange(160)}, "not exchangeable"), ({"n_permutations": 0}, "n_permutations")],
)
def test_what_cannot_be_tested_is_refused(keywords, message):
    problem = simulate()
    with pytest.raises(ValueError, match=message):
        permutation_test(LassoCV(), problem.X, problem.y, **keywords)
