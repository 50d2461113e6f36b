"""The figures of a paper draw what scikit-learn, scikit-survival and SciPy compute."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import ndtri
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from nestnet import CoxNetCV, compare, evaluate, nested_cv
from nestnet._families.pooling import wilson
from tests.results.test_plots import GRID, line, render
from tests.support.problems import simulate

BINARY = simulate("binomial", weights=True)
WEIGHTED = BINARY.assess(GRID, cv=4)
COX = simulate("efron", (300, 4))
# Times are not tied, since the libraries break ties with censoring in different ways.
COX = COX.but(y=COX.y + np.outer(np.random.default_rng(0).random(300), [1, 0]))
AT_HORIZON = COX.assess(GRID, cv=np.arange(300) % 4, horizons=[6])
RISK = 1 - AT_HORIZON.survival([6])[:, 0]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def words(ax):
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    return " ".join(legend + [text.get_text() for text in ax.texts]).replace("\n", " ")


def bars(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 1]


def kaplan_meier_at(y, horizon):
    times, free = kaplan_meier_estimator(y[:, 1] > 0, y[:, 0])
    return 1 - np.r_[1, free][np.searchsorted(times, horizon, "right")]


@pytest.mark.parametrize(
    ("kind", "name", "score"),
    [("roc", "AUC", roc_auc_score), ("precision_recall", "AP", average_precision_score)],
)
def test_a_curve_states_its_weighted_area(kind, name, score):
    expected = score(BINARY.y, WEIGHTED.predictions[:, 1], sample_weight=BINARY.sample_weight)
    ax = WEIGHTED.plot(kind)
    x, y = line(ax, "class 1")
    heights = (y[1:] + y[:-1]) / 2 if kind == "roc" else y[1:]
    assert np.diff(x) @ heights == pytest.approx(expected)
    assert f"{name} {expected:.3f}" in words(ax)
    assert "Caution" not in words(ax)


def test_net_benefit_is_that_of_the_weighted_confusion_matrix():
    ax, weights = WEIGHTED.plot("decision"), BINARY.sample_weight
    for name, risk in (("class 1", WEIGHTED.predictions[:, 1]), ("treat all", np.ones(160))):
        for t, benefit in line(ax, name).T[::11]:
            table = confusion_matrix(BINARY.y, risk >= t, sample_weight=weights, normalize="all")
            assert benefit == pytest.approx(table[1, 1] - table[0, 1] * t / (1 - t))


def test_calibration_bars_are_wilsons_intervals():
    ax = simulate("binomial").assess(GRID, cv=4).plot("calibration")
    cases = np.rint(16 * line(ax, "class 1")[1]).astype(int)
    expected = [binomtest(k, 16).proportion_ci(method="wilson") for k in cases]
    assert bars(ax) == pytest.approx(np.array(expected))


def test_copies_of_a_row_in_one_group_do_not_narrow_the_calibration_bars():
    problem, rows = simulate("binomial"), np.arange(160).repeat(5)
    once = bars(problem.assess(GRID, cv=4).plot("calibration"))
    copied = bars(problem.rows(rows).but(groups=rows).assess(GRID, cv=4).plot("calibration"))
    assert 1 < np.ptp(copied, axis=1).mean() / np.ptp(once, axis=1).mean() < 1.3


@pytest.mark.parametrize("kind", ["roc", "precision_recall", "calibration", "decision"])
def test_pooled_leave_one_out_predictions_carry_a_caution(kind):
    result = simulate("binomial", (24, 3)).assess({"lambdas": [10.0]}, cv="loo")
    assert "Caution: pooled leave-one-out" in words(result.plot(kind))


def test_folds_of_one_class_each_carry_a_caution_too():
    problem = simulate("binomial", (24, 3))
    pairs = np.argsort(np.argsort(problem.y, kind="stable")) // 2
    result = problem.assess({"lambdas": [0.1]}, cv=pairs)
    assert "Caution: most folds have one outcome" in words(result.plot("roc"))


def test_the_roc_at_a_horizon_has_the_cumulative_dynamic_auc():
    y = Surv.from_arrays(COX.y[:, 1] > 0, COX.y[:, 0])
    kept = y.copy()
    # scikit-survival needs a censoring weight at every event, even those after the horizon.
    kept["time"], kept["event"] = np.minimum(y["time"], 7), y["event"] & (y["time"] < 7)
    false, true = line(AT_HORIZON.plot("roc"), "time 6")
    area = np.diff(false) @ (true[1:] + true[:-1]) / 2
    assert area == pytest.approx(cumulative_dynamic_auc(y, kept, RISK, [6])[0][0])


def test_calibration_at_a_horizon_is_kaplan_meier_in_each_tenth_of_risk():
    tenths, ax = RISK.argsort().reshape(10, 30), AT_HORIZON.plot("calibration")
    predicted, observed = line(ax, "time 6")
    assert predicted == pytest.approx(RISK[tenths].mean(axis=1))
    assert observed == pytest.approx([kaplan_meier_at(COX.y[rows], 6) for rows in tenths])
    # Wilson's interval, on the trials that Greenwood's variance implies.
    (time, event), rate = COX.y[tenths[4]].T, observed[4]
    at_risk = (time >= time[(event > 0) & (time <= 6), None]).sum(axis=1)
    variance = (1 - rate) ** 2 * np.sum(1 / (at_risk * (at_risk - 1)))
    ends = bars(ax)[4]
    z = np.abs(ends - rate) / np.sqrt(ends * (1 - ends) * variance / (rate * (1 - rate)))
    assert z == pytest.approx([1.959964] * 2)


def test_net_benefit_at_a_horizon_uses_kaplan_meier_among_the_treated():
    for t, benefit in line(AT_HORIZON.plot("decision"), "time 6").T[:80:9]:
        rate = kaplan_meier_at(COX.y[t <= RISK], 6)
        assert benefit == pytest.approx(np.mean(t <= RISK) * (rate - (1 - rate) * t / (1 - t)))


def test_a_horizon_can_be_chosen_when_plotting_and_must_make_sense():
    result = COX.assess(GRID, cv=np.arange(300) % 4)
    ax = result.plot("calibration", horizon=[3, 6])
    assert line(ax, "time 6") == pytest.approx(line(AT_HORIZON.plot("calibration"), "time 6"))
    with pytest.raises(ValueError, match="Pass that as horizon="):
        result.plot("decision")
    with pytest.raises(ValueError, match=r"horizon has 1e\+06, which is beyond the last"):
        result.plot("roc", horizon=1e6)
    with pytest.raises(ValueError, match="Leave horizon out"):
        WEIGHTED.plot("roc", horizon=1)


def high_risk(result):
    thirds = [
        fold.test[fold.predictions.argsort()[-len(fold.test) // 3 :]] for fold in result.folds
    ]
    return np.concatenate(thirds)


def test_the_numbers_at_risk_stand_under_the_ticks():
    ax, time = AT_HORIZON.plot("survival"), COX.y[high_risk(AT_HORIZON), 0]
    cells = ax.texts[[text.get_text() for text in ax.texts].index("high") + 1 :]
    shown = [(cell.xy[0], int(cell.get_text())) for cell in cells[: len(ax.get_xticks())]]
    assert shown == [(tick, np.sum(time >= tick)) for tick in ax.get_xticks()]


def test_every_curve_has_censoring_marks_however_many_rows_are_censored():
    problem = simulate("efron", (3000, 3))
    time, ridge = np.random.default_rng(0).uniform(0, 10, 3000), {"l1_ratio": 0, "lambdas": [1.0]}
    ax = problem.but(y=np.c_[time, problem.y[:, 1]]).assess(ridge, cv=3).plot("survival")
    marks = [own.get_xdata() for own in ax.lines if own.get_marker() == "|"]
    assert [len(times) > 80 for times in marks] == [True] * 3
    assert np.isin(np.concatenate(marks).round(6), time[problem.y[:, 1] == 0].round(6)).all()


def test_weights_act_on_survival_curves_as_repeated_rows_do():
    counts, folds = 1 + np.arange(300) % 3, np.arange(300) % 4
    rows = np.arange(300).repeat(counts)
    weighted = COX.but(sample_weight=counts).assess({"lambdas": [0.05]}, cv=folds)
    repeated = COX.rows(rows).but(groups=rows).assess({"lambdas": [0.05]}, cv=folds[rows])
    assert line(weighted.plot("survival"), "high") == pytest.approx(
        line(repeated.plot("survival"), "high")
    )


def test_splitting_follow_up_into_rows_changes_no_curve_and_adds_no_censoring_mark():
    (time, event), twice = COX.y.T, np.arange(300).repeat(2)
    y = np.stack([np.c_[0 * time, time / 2, 0 * event], np.c_[time / 2, time, event]], 1)
    model, folds = CoxNetCV(lambdas=[0.05]), np.arange(300) % 4
    whole = nested_cv(model, COX.X, COX.y, cv=folds).plot("survival")
    model.set_params(lambdas=[0.025])
    split = nested_cv(model, COX.X[twice], y.reshape(-1, 3), cv=folds[twice], groups=twice)
    ax = split.plot("survival")
    assert np.unique(line(ax, "high")[1]) == pytest.approx(np.unique(line(whole, "high")[1]))
    assert ax.lines[-1].get_xydata() == pytest.approx(whole.lines[-1].get_xydata())
    assert words(ax) == words(whole)


def test_a_comparison_shows_paired_differences_and_each_models_curve():
    models = {r"$\weak$": BINARY.model(lambdas=[0.2]), "_<b>full": BINARY.model(lambdas=[0.01])}
    result = compare(models, BINARY.X, BINARY.y, cv=4)
    render(figure := result.plot())
    differences, scores, roc, *_ = figure.axes
    other = result.ranking[1]
    assert line(differences, "fold")[0] == pytest.approx(result.differences[other])
    assert line(scores, "all folds")[0].tolist() == [result[name].score for name in result.ranking]
    area = roc_auc_score(BINARY.y, result["_<b>full"].predictions[:, 1])
    assert f"_<b>full: AUC {area:.3f}" in words(roc)


def test_the_predictions_table_has_each_rows_folds_and_group():
    groups = pd.Series(np.array(list("abcdefghijklmnopqrst"))[np.arange(160) % 20])
    result = simulate().but(groups=groups).assess(GRID, cv=4, repeats=2)
    table = result.to_frame("predictions")
    assert table["group"].tolist() == groups.tolist()
    for fold in result.folds:
        column = table["fold_1" if fold.repeat else "fold"]
        assert np.flatnonzero(column == fold.index).tolist() == fold.test.tolist()
    forward = simulate().but(time=np.arange(160)).assess(GRID, cv=2).to_frame("predictions")
    assert forward["fold"].tolist() == [-1] * 80 + [0] * 40 + [1] * 40


def test_curves_are_for_the_positive_class_and_mark_where_the_thresholds_put_it():
    result = BINARY.assess(GRID | {"pos_label": 0, "threshold": "youden"}, cv=4)
    ax = result.plot("roc")
    expected = [[1 - result.scores["specificity"]], [result.scores["sensitivity"]]]
    assert line(ax, "each fold's threshold") == pytest.approx(np.array(expected))
    precision = average_precision_score(
        BINARY.y == 0, result.predictions[:, 0], sample_weight=BINARY.sample_weight
    )
    assert f"class 0: AP {precision:.3f}" in words(result.plot("precision_recall"))


def test_counts_of_trials_draw_what_their_single_rows_would():
    problem, trials = simulate("binomial", (40, 3)), np.arange(40).repeat(30)
    y = np.random.default_rng(0).random(1200) < 0.2 + 0.5 * problem.y[trials]
    counts, model = np.bincount(trials, y), problem.model(lambdas=[0.01])
    model.fit(problem.X[trials], y)
    one, other = (
        evaluate(model, *data, interval=None).plot("calibration")
        for data in ((problem.X[trials], y), (problem.X, np.c_[30 - counts, counts]))
    )
    assert bars(other) == pytest.approx(bars(one))


def test_a_stratum_that_is_censored_sooner_does_not_bend_calibration_or_net_benefit():
    rng, n = np.random.default_rng(0), 20_000
    X, late = rng.normal(size=(n, 2)), rng.integers(2, size=n)
    # Both strata have the same risk by time 1, but one has its events late and is censored sooner.
    time = rng.exponential(np.exp(-X[:, 0])) ** np.where(late, 0.2, 2)
    end = rng.exponential(np.where(late, 0.8, 50))
    whole, seen = np.c_[time, np.ones(n)], np.c_[np.minimum(time, end), time <= end]
    model = CoxNetCV(lambdas=0).fit(X, whole, strata=late)
    truth, found = (
        evaluate(model, X, y, strata=late, horizons=1, interval=None) for y in (whole, seen)
    )
    predicted, observed = line(found.plot("calibration"), "time 1")
    assert observed == pytest.approx(predicted, abs=0.04)
    assert line(found.plot("decision"), "time 1")[1, :80] == pytest.approx(
        line(truth.plot("decision"), "time 1")[1, :80], abs=0.02
    )


def test_wilsons_interval_holds_a_rate_of_none_or_all():
    for trials in range(1, 400):
        for cases in (0, trials):
            low, high = wilson(cases / trials, trials, ndtri(0.975))
            assert 0 <= low <= cases / trials <= high <= 1
            expected = binomtest(cases, trials).proportion_ci(method="wilson")
            assert (low, high) == pytest.approx(expected)
