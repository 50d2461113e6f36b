"""`interval=` gives each score a confidence interval, with the properties that users expect."""

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from nestnet import LassoCV, nested_cv, nested_cv_many
from tests.assess.intervals.problems import ORDER, QUICK, ROWS, interval, small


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
