"""Pictures of held-out predictions against what was observed."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_curve

from nestnet._common.types import Floats
from nestnet._display.canvas import BLUE, COLOURS, GREY, ORANGE, class_name, finish
from nestnet._families.event_times import rounded
from nestnet._results.record import AssessmentRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _held_out(result: AssessmentRecord) -> Iterator[tuple[Any, Floats, Floats]]:
    """Each fold's responses, predictions and weights. Averaging repeats would flatter a model."""
    weights = np.ones(len(result.y)) if result.sample_weight is None else result.sample_weight
    for fold in result.folds:
        test = fold.test
        if fold.repeat == 0 and (used := weights[test] > 0).any():
            yield result.y[test[used]], fold.predictions[used], weights[test[used]]


def _pooled(result: AssessmentRecord) -> list[Any]:
    return [np.concatenate(parts) for parts in zip(*_held_out(result), strict=True)]


def _diagonal(ax: "Axes", low: float, high: float) -> None:
    ax.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=0.9)


def _observed(result: AssessmentRecord, ax: "Axes") -> None:
    y, predictions, _ = _pooled(result)
    ax.scatter(
        predictions,
        y,
        s=np.clip(300 / len(y) ** 0.5, 3, 24),
        alpha=float(np.clip(20 / len(y) ** 0.5, 0.1, 0.7)),
        color=BLUE,
        linewidths=0,
        rasterized=len(y) > 5000,
    )
    finite = predictions[np.isfinite(predictions)]
    _diagonal(ax, finite.min(initial=y.min()), finite.max(initial=y.max()))
    ax.locator_params(nbins=4)
    r2 = f", R² = {result.scores['r2']:.2f}" if "r2" in result.scores else ""
    finish(ax, f"Held-out predictions{r2}", "Predicted", "Observed")


def _classes(result: AssessmentRecord) -> Iterator[tuple[str, Any, Floats, Floats, dict[str, str]]]:
    """Each class against the rest, or the second of two: its name, truth, probability, weights."""
    y, probabilities, weights = _pooled(result)
    classes = list(enumerate(result.model.classes_))
    styles = ({"color": c, "linestyle": line} for line in ("-", "--", ":") for c in COLOURS)
    for (k, name), style in zip(classes[len(classes) == 2 :], cycle(styles), strict=False):
        if 0 < (truth := y == name).sum() < len(y):
            yield class_name(name), truth, probabilities[:, k], weights, style


def _roc(result: AssessmentRecord, ax: "Axes") -> None:
    _diagonal(ax, 0, 1)
    for name, truth, probability, weights, style in _classes(result):
        false, true, _ = roc_curve(truth, probability, sample_weight=weights)
        ax.plot(false, true, label=name, **style)  # type: ignore[arg-type]
    finish(ax, "ROC, folds pooled", "False positive rate", "True positive rate", "lower right")


def _calibration(result: AssessmentRecord, ax: "Axes") -> None:
    _diagonal(ax, 0, 1)
    for name, truth, probability, weights, style in _classes(result):
        # Bins of equal numbers of rows, so that no point rests on one or two.
        count = int(np.clip(len(truth) // 15, 2, 10))
        bins = np.searchsorted(np.quantile(probability, np.arange(1, count) / count), probability)
        total, predicted, observed = (
            np.bincount(bins, weights * values) for values in (1.0, probability, truth)
        )
        used = total > 0
        points = predicted[used] / total[used], observed[used] / total[used]
        ax.plot(*points, marker="o", markersize=4, label=name, **style)  # type: ignore[arg-type]
    finish(ax, "Calibration", "Predicted probability", "Observed frequency", "lower right")


def _survival(result: AssessmentRecord, ax: "Axes") -> None:
    """Kaplan-Meier curves by thirds of risk, with a tick for each censored row."""
    y, risk, weights = _pooled(result)
    # Each fold's model has its own scale of risk, so rows are ranked within folds, if they can be.
    parts = [part for _, part, _ in _held_out(result)]
    parts = parts if min(map(len, parts)) >= 3 else [risk]
    thirds = np.concatenate([3 * (rankdata(part) - 0.5) // len(part) for part in parts])
    for third, (name, colour) in enumerate({"low": BLUE, "middle": GREY, "high": ORANGE}.items()):
        if not (rows := thirds == third).any():
            continue
        (*start, time, event), weight = y[rows].T, weights[rows]
        times, which = np.unique(rounded(time), return_inverse=True)
        # Rows that end at or after each time, less those that have not yet started.
        at_risk = np.bincount(which, weight)[::-1].cumsum()[::-1]
        if start:
            waits = np.searchsorted(times, rounded(start[0]), "right")
            at_risk -= np.bincount(waits, weight, len(times) + 1)[:0:-1].cumsum()[::-1]
        ending = np.bincount(which, weight)
        alive = np.cumprod(1 - np.bincount(which, weight * event) / np.maximum(at_risk, ending))
        label = f"{name} (n = {rows.sum():,})"
        ax.step(
            np.r_[min(0, times[0]), times], np.r_[1, alive], color=colour, where="post", label=label
        )
        censored = np.unique(which[event == 0])
        if len(censored) <= 100:
            ax.plot(times[censored], alive[censored], "|", color=colour, markersize=5)
    ax.set_ylim(-0.02, 1.03)
    pooled = "" if result.strata is None else ", strata pooled"
    finish(ax, f"Survival by held-out risk{pooled}", "Time", "Share without the event")


#: The views that a family can name.
PREDICTION_VIEWS = {
    "predictions": _observed,
    "roc": _roc,
    "calibration": _calibration,
    "survival": _survival,
}
