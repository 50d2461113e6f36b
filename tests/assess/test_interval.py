"""`interval=` gives a confidence interval for the final model's score on new data."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

from nestnet import LassoCV, _core, compare, nested_cv, nested_cv_many
from nestnet._assess.intervals import reruns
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
    monkeypatch.setattr(reruns, "REPEATS", 2)


@pytest.fixture
def drawn(monkeypatch):
    """For each repeat that an interval draws: the rows of each fold, and each unit's block."""
    seen, draw = [], reruns.Reruns._draw

    def record(*arguments):
        made = draw(*arguments)
        seen.append(([made.folds.rows_in((k,)) for k in range(5)], made.blocks))
        return made

    monkeypatch.setattr(reruns.Reruns, "_draw", record)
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

    # A baseline for each of the 15 runs has one λ too.
    assert count(0.95) - count(None) == reruns.REPEATS * (paths + 15 * bool(settings))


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
    assert least < low < result.score < high <= most
    assert list(result.intervals) == list(result.scores)
    assert all(low < result.scores[name] < high for name, (low, high) in result.intervals.items())
    if np.isfinite(result.gain):
        assert result.gain_interval[0] < result.gain < result.gain_interval[1] <= 1
    else:
        assert result.gain_interval is None
    table = result.to_frame("scores")
    assert list(zip(table["low"], table["high"], strict=True)) == list(result.intervals.values())


def test_rmse_is_the_root_of_the_mse_and_r2_is_nearly_the_gain():
    mse, rmse, r2 = (
        small().assess(QUICK | {"scoring": name}, interval=0.95) for name in ("mse", "rmse", "r2")
    )
    assert rmse.interval == pytest.approx(np.sqrt(mse.interval))
    assert 1 - np.array(rmse.gain_interval) == pytest.approx(
        np.sqrt(1 - np.array(mse.gain_interval))
    )
    assert r2.gain_interval == pytest.approx(mse.gain_interval)
    assert r2.interval == pytest.approx(mse.gain_interval, abs=0.03)


def test_an_interval_does_not_depend_on_the_other_metrics_or_targets():
    problem = small("binomial")
    assert interval(problem) == interval(problem, metrics=[])
    problem, model = small(), LassoCV(penalty_factor={"x0": 0}, **QUICK)
    Y = np.c_[problem.y, problem.y[::-1]]
    for y, result in zip(Y.T, nested_cv_many(model, problem.X, Y, interval=0.95), strict=True):
        alone = nested_cv(model, problem.X, y, interval=0.95)
        assert result.gain_interval == pytest.approx(alone.gain_interval)
        assert result.intervals["r2"] == pytest.approx(alone.intervals["r2"])


@pytest.mark.parametrize("strata", [None, np.arange(ROWS) % 2])
def test_scores_at_horizons_get_intervals(strata):
    problem = small("efron", weights=True, offset=True)
    horizon = np.median(problem.y[:, 0])
    result = problem.assess(QUICK, interval=0.95, horizons=[horizon], strata=strata)
    assert len(result.intervals) == 5
    for name, (low, high) in result.intervals.items():
        assert 0 < low < result.scores[name] < high < (1 if name != "deviance" else np.inf)


def test_a_pooled_score_that_is_a_mean_of_rows_has_their_variance():
    """With classes of one size, the balanced accuracy is 1 − the error rate."""
    problem = small("binomial")
    problem = problem.but(y=stats.rankdata(problem.X[:, 0] + np.sin(np.arange(ROWS))) > ROWS / 2)
    result = problem.assess(QUICK, interval=0.95, metrics=["error", "balanced_accuracy"])
    low, high = result.intervals["error"]
    assert result.intervals["balanced_accuracy"] == pytest.approx((1 - high, 1 - low), abs=0.025)


@pytest.mark.parametrize(
    ("family", "label"), [("binomial", None), ("multinomial", None), ("multinomial", 1)]
)
def test_scores_of_labels_are_uncertain_if_a_class_is_never_predicted(family, label):
    problem = small(family).but(
        y=ORDER % 5 == 0 if family == "binomial" else (ORDER % 5).clip(0, 2)
    )
    settings = {"lambdas": 10.0, "pos_label": label}
    found = problem.assess(settings, interval=0.95, metrics=["mcc", "precision"]).intervals
    assert found["mcc"][0] < -0.2 < 0.2 < found["mcc"][1]
    assert found["precision"][1] > 0.7


def test_a_long_tail_of_losses_lengthens_the_upper_margin():
    problem, ratios = small(), []
    for y in (problem.y, problem.y + 6 * (np.arange(ROWS) % 45 == 0)):
        result = problem.but(y=y).assess(QUICK, interval=0.95)
        ratios.append((result.interval[1] - result.score) / (result.score - result.interval[0]))
    assert 1 < ratios[0] < ratios[1] / 2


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
    assert all(set(np.bincount(groups[fold])) <= {0, 9} for folds, _ in drawn for fold in folds)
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
    assert (plain.intervals, plain.gain_interval) == (None, None)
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
        (SURVIVAL.but(y=np.c_[SURVIVAL.y[:, 0], ORDER < 8]), {}, {}, "10 rows with an event"),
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
