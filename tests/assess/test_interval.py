"""`interval=` gives a confidence interval for the final model's score on new data."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

from nestnet import LassoCV, _core, nested_cv
from nestnet._assess import interval as _interval
from tests.support.problems import LAMBDAS, simulate

ROWS = 90
QUICK = {"lambdas": LAMBDAS, "n_threads": 1}
GROUPS = np.random.default_rng(0).permutation(np.arange(ROWS) % 36)


def small(family="gaussian", **keywords):
    return simulate(family, (ROWS, 6), **keywords)


def interval(problem, settings=None, **keywords):
    return problem.assess(QUICK | (settings or {}), **{"interval": 0.95} | keywords).interval


@pytest.fixture(autouse=True)
def _few_repeats(monkeypatch):
    monkeypatch.setattr(_interval, "REPEATS", 2)


@pytest.fixture
def drawn(monkeypatch):
    """The rows of each fold, for each set of folds that an interval draws."""
    seen, draw = [], _interval.Interval._draw

    def record(*arguments):
        tests, runs = draw(*arguments)
        seen.append(tests)
        return tests, runs

    monkeypatch.setattr(_interval.Interval, "_draw", record)
    return seen


@pytest.fixture
def fitted(monkeypatch):
    """The paths that the core fits."""
    seen, run = [], _core.run

    def record(tasks, *others):
        reports = run(tasks, *others)
        seen.extend(fit for report in reports for fit in report.fits)
        return reports

    monkeypatch.setattr(_core, "run", record)
    return seen


def fit_without(problem, settings, folds, left_out):
    """A plain `fit` on the other folds, which also tune it unless the settings give `cv`."""
    labels = np.full(len(problem), -1)
    for k in set(range(len(folds))) - set(left_out):
        labels[folds[k]] = k
    train = np.flatnonzero(labels >= 0)
    return problem.rows(train).fit(**{"cv": labels[train]} | settings)


def plain_nested_interval(problem, settings, draws, score):
    """The documented formula for a squared error, from a loop of `fit` calls."""
    rows, weights = np.arange(len(problem)), problem.weights
    units = rows if problem.groups is None else problem.groups

    def mean(values, at=rows):
        return np.average(values[at], weights=weights[at])

    def variance(values, at=rows):
        terms = weights[at] * (values[at] - mean(values, at)) / weights[at].sum()
        sums = [terms[units[at] == unit].sum() for unit in set(units[at])]
        return len(sums) * np.var(sums, ddof=1)

    # losses[r, j, i] is row i's loss when fold j is left out as well as the row's own fold.
    losses, held_out = np.zeros((len(draws), 5, len(rows))), np.zeros((len(draws), len(rows)))
    for r, folds in enumerate(draws):
        for j, k in [*combinations(range(5), 2), *((k, k) for k in range(5))]:
            model = fit_without(problem, settings, folds, (j, k))
            own = (problem.y - problem.predictions(model)) ** 2
            losses[r, j, folds[k]], losses[r, k, folds[j]] = own[folds[k]], own[folds[j]]
        for k, fold in enumerate(folds):
            held_out[r, fold] = losses[r, k, fold]
    steady, inner, excess = held_out.mean(axis=0), [], []
    for r, folds in enumerate(draws):
        for k, fold in enumerate(folds):
            rest = np.delete(rows, fold)
            inner.append(mean(losses[r, k], rest))
            miss, luck = (
                inner[-1] - mean(held_out[r], fold),
                mean(steady, rest) - mean(steady, fold),
            )
            excess.append(miss**2 - luck**2 - variance(held_out[r], fold))
    naive = np.mean([variance(own) for own in held_out])
    squared = min(0.8 * np.mean(excess) + 5 * variance(steady), 5 * naive)
    squared = max(squared, naive + 5 * (naive - variance(steady)))
    totals = np.bincount(units, weights)
    margin = stats.t.ppf(0.975, totals.sum() ** 2 / np.sum(totals**2) - 1) * np.sqrt(squared)
    low, high = np.sqrt(sorted([score, 1.6 * mean(steady) - 0.6 * np.mean(inner)]))
    return (low - margin / (2 * low)) ** 2, (high + margin / (2 * high)) ** 2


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
    expected = plain_nested_interval(problem, settings, drawn, result.score)
    assert result.interval == pytest.approx(expected, rel=1e-6)
    assert result.interval_level == 0.95
    assert "Bates" in result.interval_method


def test_the_conservative_z_is_that_of_a_loop_of_fits(drawn):
    problem = small("binomial")
    settings = QUICK | {"scoring": "auc", "lambdas": [0.2, 0.05], "tol": 1e-9}
    result = problem.assess(settings, interval=0.9)
    halves = []
    for folds in drawn:
        models = [fit_without(problem, settings, folds, (k,)) for k in range(5)]
        scores = [
            roc_auc_score(problem.y[fold], model.decision_function(problem.X[fold]))
            for fold, model in zip(folds, models, strict=True)
        ]
        halves.append(np.average(scores, weights=[len(fold) for fold in folds]))
    variance, auc = np.var(np.reshape(halves, (-1, 2)), axis=1, ddof=1).mean(), result.score
    trials = min(auc * (1 - auc) / variance, 3 * ROWS / 2)

    def wilson(end):
        return (end - auc) ** 2 - stats.norm.ppf(0.95) ** 2 * end * (1 - end) / trials

    expected = optimize.brentq(wilson, 0, auc), optimize.brentq(wilson, auc, 1)
    assert result.interval == pytest.approx(expected)
    assert "conservative z" in result.interval_method
    assert sorted(np.concatenate([*drawn[0], *drawn[1]])) == list(range(ROWS))


@pytest.mark.parametrize(("settings", "paths"), [({}, 25), ({"lambdas": [0.1]}, 15)])
def test_a_repeat_fits_25_training_sets_or_15_if_nothing_is_tuned(settings, paths, fitted):
    def count(level):
        fitted.clear()
        interval(small(), settings, interval=level)
        whole = len((QUICK | settings)["lambdas"])
        return sum(len(fit.legs[0].violation) == whole for fit in fitted)

    assert count(0.95) - count(None) == _interval.REPEATS * paths


def shortfall(y, predictions):
    return np.abs(y - predictions) - 5


def event_risk(y, predictions):
    return y[:, 1] * np.exp(-predictions)


@pytest.mark.parametrize(
    ("family", "scoring", "least", "most"),
    [
        *(("gaussian", name, 0, np.inf) for name in ("mse", "rmse", "mae")),
        ("gaussian", "r2", -np.inf, 1),
        ("gaussian", shortfall, -5, 0),
        *((family, "deviance", 0, np.inf) for family in ("poisson", "gamma", "tweedie", "efron")),
        *(("binomial", name, 0, 1) for name in ("log_loss", "error", "brier", "auc")),
        *(("multinomial", name, 0, 1) for name in ("error", "auc")),
        ("multinomial", "brier", 0, 2),
        ("breslow", "concordance", 0, 1),
        ("efron", event_risk, 0, np.inf),
    ],
)
def test_every_scoring_gets_an_interval_around_its_score(family, scoring, least, most):
    result = small(family, weights=True).assess(QUICK | {"scoring": scoring}, interval=0.95)
    low, high = result.interval
    assert least < low < result.score < high < most


def test_rmse_is_the_root_of_the_mse_and_r2_also_allows_for_the_variance_of_y():
    problem = small()
    mse, rmse, r2 = (interval(problem, {"scoring": name}) for name in ("mse", "rmse", "r2"))
    assert rmse == pytest.approx(np.sqrt(mse))
    assert r2[0] < 1 - mse[1] / problem.y.var() < 1 - mse[0] / problem.y.var() < r2[1]


@pytest.mark.parametrize(("scoring", "perfect"), [("error", 0), ("auc", 1)])
def test_a_perfect_score_still_leaves_room_for_mistakes(scoring, perfect):
    problem = small("binomial")
    separated = problem.but(X=problem.X + 50 * problem.y[:, None])
    low, high = interval(separated, {"scoring": scoring})
    assert perfect in (low, high)
    assert 0 <= low < low + 0.03 < high <= 1


def test_a_constant_response_has_no_error():
    assert interval(small().but(y=np.full(ROWS, 2.0))) == pytest.approx((0, 0), abs=1e-20)


def test_a_higher_level_widens_the_interval():
    narrow, wide = (interval(small(), interval=level) for level in (0.8, 0.99))
    assert wide[0] < narrow[0] < narrow[1] < wide[1]


@pytest.mark.parametrize(("family", "scoring"), [("gaussian", "mse"), ("binomial", "auc")])
def test_groups_stay_whole_and_copies_within_them_add_no_certainty(family, scoring, drawn):
    problem, settings = small(family), {"scoring": scoring, "lambdas": [0.05]}
    groups = np.repeat(np.arange(ROWS), 9)
    copied = interval(problem.rows(groups).but(groups=groups), settings)
    assert all(set(np.bincount(groups[fold])) <= {0, 9} for folds in drawn for fold in folds)
    assert np.ptp(copied) > 0.6 * np.ptp(interval(problem, settings))


def test_rows_without_weight_play_no_part():
    problem = small().but(sample_weight=np.arange(ROWS) % 3 > 0)
    wild = problem.but(y=np.where(problem.sample_weight, problem.y, 1e9))
    assert interval(wild) == interval(problem)


@pytest.mark.parametrize("family", ["gaussian", "efron"])
def test_the_seed_decides_the_bits_and_the_thread_count_does_not(family):
    problem = small(family)
    assert interval(problem) == interval(problem, {"n_threads": 3})
    assert interval(problem) != interval(problem, random_state=1)


def test_asking_for_an_interval_changes_nothing_else():
    plain, asked = (small().assess(QUICK, interval=level) for level in (None, 0.95))
    assert (plain.interval, plain.interval_level, plain.interval_method) == (None, None, None)
    assert plain.scores == asked.scores
    assert np.array_equal(plain.model.coef_, asked.model.coef_)


def test_fits_that_miss_their_accuracy_are_reported_once():
    with pytest.warns(ConvergenceWarning):
        result = small("binomial").assess(QUICK | {"max_iter": 1}, interval=0.95)
    assert [own.code for own in result.diagnostics].count("not_converged") == 1


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        ("loo", GROUPS),
        (GroupKFold(4), GROUPS),
        (GROUPS, GROUPS),
        (KFold(5, shuffle=True, random_state=0), None),
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), None),
    ],
)
def test_outer_folds_that_ignore_the_order_of_rows_are_accepted(cv, groups):
    low, high = interval(small().but(groups=groups), cv=cv)
    assert low < high


ORDER = np.arange(ROWS)
SURVIVAL = small("efron")


@pytest.mark.parametrize(
    ("problem", "settings", "keywords", "reason"),
    [
        *((small(), {}, {"interval": bad}, "between 0 and 1") for bad in (0, 95, True, "0.95")),
        (small(), {}, {"interval": np.nan}, "between 0 and 1"),
        (small().but(time=ORDER), {}, {}, "train on the future"),
        (small(), {}, {"cv": TimeSeriesSplit()}, "time-ordered"),
        (small(), {"cv": TimeSeriesSplit()}, {}, "time-ordered"),
        (small(), {}, {"cv": ORDER % 5}, "keep apart"),
        (small(), {}, {"cv": KFold(5)}, "keep apart"),
        (small(), {}, {"cv": [(ORDER[:60], ORDER[60:])]}, "keep apart"),
        (small().rows(ORDER[:19]), {}, {}, "20 rows .* there are 19"),
        (small().but(groups=ORDER % 12), {}, {}, "20 groups .* there are 12"),
        (small().but(sample_weight=1 + 99 * (ORDER < 5)), {}, {}, "they count as 6"),
        (small("binomial").but(y=ORDER < 9), {}, {}, "10 rows with each class"),
        (small("binomial").but(y=ORDER < 19), {"scoring": "auc"}, {}, "20 rows with each class"),
        (SURVIVAL.but(y=np.c_[SURVIVAL.y[:, 0], ORDER < 8]), {}, {}, "20 rows with an event"),
        (SURVIVAL, {}, {"cv": 2}, "cv=5 or more"),
        (small().but(groups=ORDER % 60), {"weighting": "fold"}, {"cv": "loo"}, "uneven"),
    ],
)
def test_a_design_that_would_mislead_is_refused_before_any_fit(
    problem, settings, keywords, reason, fitted
):
    with pytest.raises(ValueError, match=reason):
        interval(problem, settings, **keywords)
    assert not fitted


def test_the_interval_covers_a_known_error():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, coef = rng.normal(size=(60, 5)), np.array([1, -1, 0, 0, 0])
        result = nested_cv(LassoCV(**QUICK), X, X @ coef + rng.normal(size=60), interval=0.95)
        truth = 1 + result.model.intercept_**2 + np.sum((result.model.coef_ - coef) ** 2)
        covered.append(result.interval[0] < truth < result.interval[1] < 3 * truth)
    assert sum(covered) >= 26
