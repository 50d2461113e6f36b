"""Pictures of predicted probabilities. Each draws a line for each forecast, and gives a caption."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from nestnet._display.canvas import COLOURS, GREY, Axes, diagonal, finish
from nestnet._results import curves
from nestnet._results.curves import Forecast

#: The most lines that a legend names within the axes, and beside them.
_INSIDE, _BESIDE = 5, 14
_FAINT: dict[str, Any] = {"color": "0.82", "linestyle": "-", "linewidth": 0.7}


def _styled(forecasts: Sequence[Forecast]) -> Iterator[tuple[Forecast, dict[str, Any]]]:
    """Lines differ in their dashes too, so that they stay apart in black and white.

    Of too many to name, those of the rarest outcomes come first, faint and hidden from the legend.
    """
    if len(forecasts) > _BESIDE:
        order = np.argsort([-each.rate() for each in forecasts], kind="stable")
        yield from ((replace(forecasts[k], name="_"), _FAINT) for k in order[_BESIDE:])
        forecasts = [forecasts[k] for k in np.sort(order[:_BESIDE])]
    dashes = cycle(["-", (0, (5, 1.5)), (0, (5, 1, 1, 1)), (0, (2, 1)), (0, (8, 1, 1, 1, 1, 1))])
    for forecast, colour, dash in zip(forecasts, cycle(COLOURS), dashes):
        yield forecast, {"color": colour, "linestyle": dash, "linewidth": 1.4}


def _ranked(forecasts: Sequence[Forecast], ax: Axes) -> Iterator[tuple[Forecast, dict[str, Any]]]:
    """Those that have both outcomes. The legend names the others."""
    for forecast, style in _styled(forecasts):
        if len(np.unique(forecast.case[forecast.known_weights > 0])) == 2:
            yield forecast, style
        else:
            ax.plot([], [], " ", label=f"{forecast.name}: one outcome only")


def _finish(ax: Axes, lines: int, title: str, x: str, y: str, legend: str) -> None:
    if lines > _BESIDE:
        ax.plot([], [], label=f"{lines - _BESIDE} more", **_FAINT)
    finish(ax, title, x, y, legend if lines <= _INSIDE else "beside")


def _mark_threshold(ax: Axes, forecast: Forecast, axes: slice, colour: str, named: bool) -> None:
    """`axes` picks x and y from the operating point."""
    if (thresholds := forecast.thresholds) is not None:
        label = "each fold's threshold" if np.ptp(thresholds) else f"threshold {thresholds[0]:.3g}"
        x, y = curves.operating_point(forecast)[axes]
        ax.plot(x, y, "o", color=colour, mfc="white", mew=1.4, label=label if named else None)


def _roc(forecasts: Sequence[Forecast], ax: Axes) -> str:
    diagonal(ax, 0, 1)
    for forecast, style in _ranked(forecasts, ax):
        false, true, area = curves.roc(forecast)
        ax.plot(false, true, label=f"{forecast.name}: AUC {area:.3f}", **style)
        _mark_threshold(ax, forecast, slice(2), style["color"], len(forecasts) == 1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _finish(ax, len(forecasts), "ROC", "1 − specificity", "Sensitivity", "lower right")
    return "The AUC is the area under the curve as drawn, and the diagonal is chance."


def _precision_recall(forecasts: Sequence[Forecast], ax: Axes) -> str:
    for forecast, style in _ranked(forecasts, ax):
        recall, precision, area = curves.precision_recall(forecast)
        ax.step(recall, precision, where="pre", label=f"{forecast.name}: AP {area:.3f}", **style)
        _mark_threshold(ax, forecast, slice(1, 3), style["color"], len(forecasts) == 1)
        rate = forecast.rate()
        label = f"prevalence: {rate:.3g}" if len(forecasts) == 1 else None
        ax.axhline(rate, color=style["color"], linestyle=":", linewidth=0.9, label=label)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes = "Recall (sensitivity)", "Precision (PPV)"
    _finish(ax, len(forecasts), "Precision and recall", *axes, "best")
    return "AP is the average precision, the area under the steps. Dotted: the prevalence."


def _calibration(forecasts: Sequence[Forecast], ax: Axes) -> str:
    top = 0.0
    for (forecast, style), marker in zip(_styled(forecasts), cycle("os^Dv")):
        predicted, observed, low, high = points = curves.calibration(forecast)
        ax.vlines(predicted, low, high, color=style["color"], linewidth=0.9, alpha=0.6)
        ax.plot(predicted, observed, marker=marker, markersize=4, label=forecast.name, **style)
        top = max(top, np.nanmax(points))
    # The probabilities of a rare outcome would otherwise crowd into a corner.
    top = 1.0 if top > 0.6 else max(1.1 * top, 1e-6)
    diagonal(ax, 0, top)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    level, spread = f"{curves.LEVEL:.0%}", ""
    if len(forecasts) == 1:
        (only,), spread = forecasts, " Below, the distribution of the predictions."
        counts, edges = np.histogram(only.probability, 50, (0, top), weights=only.weights)
        heights = 0.09 * top * counts / (counts.max() or 1)
        ax.stairs(heights - 0.13 * top, edges, baseline=-0.13 * top, fill=True, color="0.72")
        ax.set_ylim(bottom=-0.13 * top)
    axes = "Predicted probability", f"Observed share ({level} CI)"
    _finish(ax, len(forecasts), "Calibration", *axes, "upper left")
    return f"Bins of equal weight, with {level} Wilson intervals; the diagonal is perfect.{spread}"


def _decision(forecasts: Sequence[Forecast], ax: Axes) -> str:
    # The axis ends where almost nobody is treated.
    reach = max(np.quantile(each.probability, 0.99) for each in forecasts)
    last = np.clip(1.5 * reach, 1e-6, 0.99)
    thresholds, rates = np.linspace(0, last, 100), [each.rate() for each in forecasts]
    shared = np.ptp(rates) < 1e-9
    for forecast, style in _styled(forecasts):
        benefit, of_all = curves.net_benefit(forecast, thresholds)
        ax.plot(thresholds, benefit, label=forecast.name, zorder=3, **style)
        if not shared:
            ax.plot(thresholds, of_all, ":", color=style["color"], linewidth=0.9)
    ax.plot(thresholds, of_all if shared else of_all * np.nan, ":", color=GREY, label="treat all")
    ax.axhline(0, color="0.2", linewidth=0.8, label="treat none")
    top = max(rates) or last
    ax.set(xlim=(0, last / 0.99), ylim=(-0.25 * top, 1.1 * top))
    _finish(ax, len(forecasts), "Decision curve", "Threshold probability", "Net benefit", "best")
    return (
        "The net benefit of treating the rows whose probability reaches the threshold: true "
        "positives, less false positives times the threshold's odds, as a share of all rows."
    )


PROBABILITY_PLOTS: dict[str, Callable[[Sequence[Forecast], Axes], str]] = {
    "roc": _roc,
    "precision_recall": _precision_recall,
    "calibration": _calibration,
    "decision": _decision,
}
