"""An interval is what the documented formulas give from a plain loop of fits, and it covers."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from nestnet import LassoCV, compare, nested_cv
from nestnet._assess.intervals import reruns
from tests.assess.intervals.problems import GROUPS, QUICK, interval, small


def fit_without(problem, settings, folds, left_out):
    """A plain `fit` on the other folds, which also tune it unless the settings give `cv`."""
    labels = np.full(len(problem), -1)
    for k in set(range(len(folds))) - set(left_out):
        labels[folds[k]] = k
    train = np.flatnonzero(labels >= 0)
    return problem.rows(train).fit(**{"cv": labels[train]} | settings)


def rerun_predictions(problem, settings, draws):
    """repeats × j × rows: each row's prediction without fold j and without its own fold."""
    found = np.zeros((len(draws), 5, len(problem)))
    for r, (folds, _) in enumerate(draws):
        for j, k in [*combinations(range(5), 2), *((k, k) for k in range(5))]:
            own = problem.predictions(fit_without(problem, settings, folds, (j, k)))
            own = own.reshape(len(problem), -1)[:, -1]
            found[r, j, folds[k]], found[r, k, folds[j]] = own[folds[k]], own[folds[j]]
    return found


class Plain:
    """The documented quantities, from a loss for each of repeats × j × rows."""

    def __init__(self, problem, draws, losses):
        weights = problem.weights
        units = np.arange(len(problem)) if problem.groups is None else problem.groups
        totals, scores, changes, shares, parts = np.bincount(units, weights), [], [], [], []
        for (folds, _), table in zip(draws, losses, strict=True):
            held_out = np.zeros(len(problem))
            for k, fold in enumerate(folds):
                held_out[fold] = table[k, fold]
                means = np.average(table[:, fold], axis=1, weights=weights[fold])
                changes += [means[j] - means[k] for j in range(5) if j != k]
                shares += [weights[fold].sum()] * 4
            scores.append(np.average(held_out, weights=weights))
            parts.append(np.bincount(units, weights * (held_out - scores[-1])) / weights.sum())
        self.parts = np.array(parts) * np.sqrt(len(totals) / (len(totals) - 1))
        self.cv, self.shift = np.mean(scores), np.average(changes, weights=shares)
        self.instability = np.cov(changes, aweights=shares, ddof=0)
        self.size = totals.sum() ** 2 / np.sum(totals**2)

    def margins(self, score, cap):
        sampling = np.sum(self.parts**2) / len(self.parts)
        se = np.sqrt(sampling + min(0.7 * self.instability, cap * sampling))
        skew = np.sum(self.parts**3) / len(self.parts) / se**3
        low, high = sorted([score, self.cv - 0.6 * self.shift])
        return low, high, se, skew, stats.t.ppf(0.975, self.size - 1)

    def of_loss(self, score):
        low, high, se, skew, t = self.margins(score, 2)
        se *= min(1, high / self.cv)
        bend = min(1, se / high / 2 + 4 * max(0, skew - 2 / np.sqrt(self.size)))
        return low * np.exp(-t * se / low), high + se * np.expm1(t * bend) / bend

    def of_any(self, score):
        low, high, se, skew, t = self.margins(score, 4)
        bend = min(1, 4 * abs(skew))
        long = np.expm1(t * bend) / bend
        return (low - se * t, high + se * long) if skew > 0 else (low - se * long, high + se * t)


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        pytest.param(small(), {}, id="plain"),
        pytest.param(small(), {"lambdas": None, "rule": "1se"}, id="automatic grid"),
        pytest.param(small(), {"cv": 3, "random_state": 4}, id="own folds"),
        pytest.param(small(), {"lambdas": [0.1]}, id="one candidate"),
        pytest.param(small(), {"preprocess": PCA(3)}, id="preprocess"),
        pytest.param(small(weights=True, offset=True), {}, id="weights and offset"),
        pytest.param(small(weights=True).but(groups=GROUPS), {"cv": 4}, id="groups"),
    ],
)
def test_the_nested_interval_is_that_of_a_loop_of_fits(problem, settings, drawn):
    settings = QUICK | {"tol": 1e-9} | settings
    result = problem.assess(settings, interval=0.95)
    errors = problem.y - rerun_predictions(problem, settings, drawn)
    for name, losses in {"mse": errors**2, "mae": abs(errors)}.items():
        expected = Plain(problem, drawn, losses).of_loss(result.scores[name])
        assert result.intervals[name] == pytest.approx(expected, rel=1e-6)
    assert result.interval == result.intervals["mse"]
    assert result.interval_level == 0.95


@pytest.mark.parametrize("factors", [None, {"x0": 0, "x3": 0}])
def test_the_gain_is_paired_with_the_baseline_or_the_unpenalised_model(factors, drawn):
    problem = small(weights=True, offset=True).but(groups=GROUPS)
    settings = QUICK | {"tol": 1e-9, "penalty_factor": factors}
    result = problem.assess(settings, interval=0.95)
    after, before = (
        (problem.y - rerun_predictions(problem, each, drawn)) ** 2
        for each in (settings, settings | {"lambdas": 1e9})
    )
    ratio = 1 - result.gain
    linear = ratio + (after - ratio * before) / Plain(problem, drawn, before).cv
    low, high = Plain(problem, drawn, linear).of_any(ratio)
    assert result.gain_interval == pytest.approx((1 - high, 1 - max(low, 0)), rel=1e-5)
    text = " ".join(str(result).split())
    assert f"gain over the {'unpenalised' if factors else 'baseline'}" in text
    assert f"from {100 * result.gain_interval[0]:.1f}% to" in text


def test_a_difference_is_paired_row_by_row(drawn):
    problem = small(weights=True).but(groups=GROUPS)
    every = {name: QUICK | {"tol": 1e-9, "screen": k} for name, k in {"one": 1, "five": 5}.items()}
    models = {name: problem.model(**settings) for name, settings in every.items()}
    given = {"groups": GROUPS, "sample_weight": problem.sample_weight}
    results = compare(models, problem.X, problem.y, interval=0.95, **given)
    draws = drawn[: reruns.REPEATS]
    one, five = ((problem.y - rerun_predictions(problem, s, draws)) ** 2 for s in every.values())
    expected = Plain(problem, draws, one - five).of_any(
        results["one"].score - results["five"].score
    )
    assert results.difference_intervals == {"one": pytest.approx(expected), "five": (0, 0)}
    table = results.to_frame().set_index("model")
    assert table.loc["one", ["difference_low", "difference_high"]].tolist() == pytest.approx(
        expected
    )
    assert "are paired" in " ".join(str(results).split())


@pytest.mark.parametrize(
    ("family", "scoring"), [("gaussian", "rmse"), ("gaussian", "r2"), ("efron", "concordance")]
)
def test_pairing_narrows_the_difference_of_like_models(family, scoring):
    problem = small(family)
    models = {
        k: problem.model(lambdas=v, scoring=scoring) for k, v in {"a": 0.02, "b": 0.03}.items()
    }
    results = compare(models, problem.X, problem.y, interval=0.95)
    best, other = (results[name] for name in results.ranking)
    low, high = results.difference_intervals[results.ranking[1]]
    assert low < other.score - best.score < high < low + np.ptp(best.interval) / 2
    assert compare(models, problem.X, problem.y).difference_intervals is None


def test_the_interval_of_the_auc_is_that_of_a_jackknife_over_a_loop_of_fits(drawn):
    problem = small("binomial")
    settings = QUICK | {"lambdas": [0.2, 0.05], "tol": 1e-9}
    result = problem.assess(settings, interval=0.9)
    predictions, variances, tables = rerun_predictions(problem, settings, drawn), [], []
    for (folds, blocks), found in zip(drawn, predictions, strict=True):
        tables.append([[roc_auc_score(problem.y[f], row[f]) for f in folds] for row in found])
        without = []
        for block in range(20):
            kept = [fold[blocks[fold] != block] for fold in folds]
            scores = [roc_auc_score(problem.y[f], found[k, f]) for k, f in enumerate(kept)]
            without.append(np.average(scores, weights=[*map(len, kept)]))
        variances.append(19 * np.var(without))
    held_out = np.einsum("rkk->rk", tables)
    changes = (tables - held_out[:, None])[:, ~np.eye(5, dtype=bool)]
    variance = np.mean(variances) + min(0.7 * changes.var(), 4 * np.mean(variances))
    low, high = sorted([result.scores["auc"], held_out.mean() - 0.6 * changes.mean()])
    middle = (low + high) / 2
    trials = min(middle * (1 - middle) / variance, 3 * np.bincount(problem.y.astype(int)).min())

    def wilson(end, auc):
        return (end - auc) ** 2 - stats.t.ppf(0.95, 2 * 19) ** 2 * end * (1 - end) / trials

    expected = optimize.brentq(wilson, 0, low, low), optimize.brentq(wilson, high, 1, high)
    assert result.intervals["auc"] == pytest.approx(expected)


@pytest.mark.parametrize(("settings", "paths"), [({}, 25), ({"lambdas": [0.1]}, 15)])
def test_a_repeat_fits_25_training_sets_or_15_if_nothing_is_tuned(settings, paths, fitted):
    def count(level):
        fitted.clear()
        interval(small(), settings, interval=level)
        whole = len((QUICK | settings)["lambdas"])
        return sum(len(fit.legs[0].violation) == whole for fit in fitted)

    assert count(0.95) - count(None) == reruns.REPEATS * paths


def test_the_interval_covers_a_known_error():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, coef = rng.normal(size=(60, 5)), np.array([1, -1, 0, 0, 0])
        result = nested_cv(LassoCV(**QUICK), X, X @ coef + rng.normal(size=60), interval=0.95)
        truth = 1 + result.model.intercept_**2 + np.sum((result.model.coef_ - coef) ** 2)
        covered.append(result.interval[0] < truth < result.interval[1] < 3 * truth)
    assert sum(covered) >= 26
