"""The plots draw the numbers that they claim to."""

import io
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import kaplan_meier_estimator

from nestnet import LogisticNetCV, nested_cv
from tests.support.problems import LAMBDAS, simulate

matplotlib.use("Agg")

PROBLEM = simulate()
GRID = {"lambdas": LAMBDAS}
RESULT = PROBLEM.assess(cv=4)
ROWS = np.arange(160)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def line(ax, start):
    """The x and y of the line whose label starts so."""
    (found,) = [own for own in ax.lines if own.get_label().startswith(start)]
    return np.array(found.get_data(), dtype=float)


def render(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)


def test_the_curve_shows_its_standard_errors_and_both_rules():
    curve = RESULT.model.curve_
    ax = curve.plot()
    bars = np.array(ax.collections[0].get_segments())
    assert bars[:, :, 1] == pytest.approx(curve.mean[:, None] + np.outer(curve.se, [-1, 1]))
    best = curve.mean.argmin()
    assert line(ax, "min")[0, 0] == curve.lambdas[best]
    assert line(ax, "1se")[0, 0] == curve.lambdas[curve.mean <= (curve.mean + curve.se)[best]].max()
    assert ax.get_xscale() == "log"


def test_a_curve_of_several_settings_has_a_line_for_each():
    ax = PROBLEM.fit(l1_ratio=[0.2, 1], **GRID).curve_.plot()
    labels = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "l1_ratio 0.2" in labels
    assert "l1_ratio 1" in labels


def test_one_tuning_fold_and_a_penalty_of_zero_can_be_drawn():
    model = PROBLEM.fit(lambdas=[1, 0.1, 0], cv=[(ROWS[:100], ROWS[100:])])
    ax = model.curve_.plot()
    render(ax.figure)
    assert ax.get_xlim()[0] <= 0
    assert not [own for own in ax.lines if own.get_label().startswith("1se")]


def test_a_path_names_its_lines_whatever_the_names():
    names = ["age", r"$\nonsense$", "_hidden", "d", "e", "f"]
    path = PROBLEM.but(X=pd.DataFrame(PROBLEM.X, columns=names)).path()
    ax = path.plot()
    render(ax.figure)
    assert line(ax, "age") == pytest.approx(np.array([path.lambdas, path.coef[:, 0]]))
    assert len(ax.get_legend().get_texts()) == 6


@pytest.mark.parametrize("kind", ["roc", "precision_recall", "calibration", "decision"])
def test_of_many_classes_the_commonest_are_named_and_the_legend_fits(kind):
    y = np.arange(40).repeat(np.arange(40) + 3)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + y[:, None] / 10
    ax = nested_cv(LogisticNetCV(lambdas=0.01), X, y, cv=3).plot(kind)
    render(ax.figure)
    labels = [text.get_text().split(":")[0] for text in ax.get_legend().get_texts()]
    assert labels[:14] == [f"class {k}" for k in range(26, 40)]
    assert labels[-1] == "26 more"
    assert ax.get_legend().get_window_extent().y0 > 0


def test_a_multinomial_path_names_classes_by_their_labels():
    problem = simulate("multinomial", (160, 3))
    result = problem.but(y=np.array(["c", "a", "b"])[problem.y]).assess(GRID, cv=4)
    expected = result.model.path_.coef[:, 2, 0] * problem.X[:, 0].std()
    assert line(result.plot("path"), "x0, c")[1] == pytest.approx(expected)


def test_fold_scores_stand_against_the_baseline_with_a_band_only_for_a_real_interval():
    ax = RESULT.plot("folds")
    assert line(ax, "nested")[1].tolist() == [fold.score for fold in RESULT.folds]
    assert line(ax, "baseline")[1].tolist() == [fold.baseline for fold in RESULT.folds]
    assert not ax.patches
    (band,) = replace(RESULT, interval=(1, 2), interval_level=0.95).plot("folds").patches
    assert band.get_label() == "95% interval"


def test_observed_is_drawn_against_predicted_for_held_out_rows_only():
    result = PROBLEM.but(time=ROWS).assess(GRID, cv=2)
    points = np.asarray(result.plot("predictions").collections[0].get_offsets())
    assert points == pytest.approx(np.c_[result.predictions, PROBLEM.y][80:])


def test_roc_and_calibration_agree_with_scikit_learn():
    problem = simulate("binomial")
    result = problem.assess(GRID, cv=4)
    false, true = line(result.plot("roc"), "class 1")
    area = np.diff(false) @ (true[1:] + true[:-1]) / 2
    assert area == pytest.approx(roc_auc_score(problem.y, result.predictions[:, 1]))
    expected = calibration_curve(
        problem.y, result.predictions[:, 1], n_bins=10, strategy="quantile"
    )
    assert line(result.plot("calibration"), "class 1") == pytest.approx(np.array(expected[::-1]))


def test_survival_curves_are_kaplan_meier_for_thirds_of_each_folds_risk():
    problem = simulate("efron", (120, 6))
    result = problem.assess(GRID, cv=ROWS[:120] % 4)
    high = np.concatenate([fold.test[fold.predictions.argsort()[20:]] for fold in result.folds])
    time, event = problem.y[high].T
    expected = np.array(kaplan_meier_estimator(event > 0, time))
    assert line(result.plot("survival"), "high")[:, 1:] == pytest.approx(expected)


def test_selection_bars_are_the_share_of_folds():
    result = simulate(shape="wide").assess(GRID, cv=4)
    ax, shares = result.plot("selection"), np.mean([f.model.coef_ != 0 for f in result.folds], 0)
    widths = [bar.get_width() / 100 for bar in ax.patches]
    assert widths == [shares[int(label.get_text()[1:])] for label in ax.get_yticklabels()]
    assert widths == sorted(shares, reverse=True)[: len(widths)]


@pytest.mark.parametrize(
    ("family", "settings", "panels"),
    [
        ("poisson", GRID, 5),
        ("multinomial", GRID, 8),
        ("efron", {"lambdas": [0.1]}, 3),
        ("gaussian", {"l1_ratio": 0}, 4),
        ("binomial", {"lambdas": [100, 50]}, 8),
    ],
)
def test_the_overview_has_each_view_that_applies(family, settings, panels):
    figure = simulate(family).assess(settings, cv=4).plot()
    render(figure)
    assert len(figure.axes) == panels


def test_given_axes_are_drawn_on_and_no_global_style_changes():
    style, (figure, axes) = dict(matplotlib.rcParams), pyplot.subplots(3)
    for own, ax in zip([RESULT, RESULT.model.curve_, RESULT.model.path_], axes, strict=True):
        assert own.plot(ax=ax) is ax
        assert ax.lines
    assert pyplot.get_fignums() == [figure.number]
    assert dict(matplotlib.rcParams) == style


def test_errors_name_the_views_that_apply_and_the_extra_to_install(monkeypatch):
    with pytest.raises(ValueError, match=r"kind must be one of .*'predictions'.*not 'roc'"):
        RESULT.plot("roc")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"nestnet\[plot\]"):
        RESULT.plot()


def test_unpenalised_columns_have_their_own_scores_and_no_selection_bar():
    result = PROBLEM.assess(GRID | {"penalty_factor": {"x0": 0}}, cv=4)
    names = {label.get_text() for label in result.plot("selection").get_yticklabels()}
    assert names == {name for name, share in result.selection_frequency.items() if share} - {"x0"}
    scores = [fold.unpenalised for fold in result.folds]
    assert line(result.plot("folds"), "unpenalised")[1].tolist() == scores


@pytest.mark.parametrize("low", [0.011, 0.02, 0.04, 0.06, 0.1, 0.17])
def test_the_labels_of_a_short_lambda_axis_do_not_collide(low):
    model = simulate().fit(lambdas=np.geomspace(0.2, low, 5), cv=3)
    ax = model.curve_.plot(Figure(figsize=(4, 3)).subplots())
    ax.figure.draw_without_rendering()
    labels = [label for label in ax.get_xticklabels(which="both") if label.get_text()]
    shown = [label for label in labels if low <= label.get_position()[0] <= 0.2]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) > 1
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
