"""The views of predictions against what was observed, for a nested run or an external cohort."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._display.canvas import (
    BLUE,
    COLOURS,
    ORANGE,
    Axes,
    View,
    diagonal,
    finish,
    literal,
    subtitle,
)
from nestnet._families.hazard import RISK_GROUPS
from nestnet._families.horizon_scores import check_horizons, read_horizons
from nestnet._results.curves import Forecast, KaplanMeier, at_risk, censored
from nestnet._results.plots.probabilities import PROBABILITY_PLOTS
from nestnet._results.predicted import Predicted

#: The colour and the dashes of each risk group.
_STYLES = ((BLUE, "-"), ("0.35", (0, (5, 1))), (ORANGE, (0, (2, 0.8))))
#: Of the censoring marks in each such share of the axis only one is drawn, or they hide the curve.
_MARK_SPACING = 1 / 120


def prediction_views(predicted: Predicted, kind: str | None, horizon: Any) -> dict[str, View]:
    """The views that apply. `kind` is the one that was asked for, if any."""
    family, horizons = predicted.model.family, horizons_to_draw(predicted, kind, horizon)
    views: dict[str, View] = {}
    for name in (*family.views, *(PROBABILITY_PLOTS if horizons else ())):
        if name in PROBABILITY_PLOTS:
            views[name] = partial(_probabilities, predicted, horizons, name)
        else:
            views[name] = partial(_PLOTS[name], predicted)
    return views


def horizons_to_draw(predicted: Predicted, kind: str | None, horizon: Any) -> Sequence[float]:
    family = predicted.model.family
    if horizon is not None:
        horizons = read_horizons(horizon, family, "horizon")
        check_horizons(horizons, predicted.y, "horizon")
        return horizons
    # The last times of follow-up can be scored in some folds, yet have no curve.
    drawn = [*filter(predicted.reaches, predicted.horizons)]
    if family.has_hazard and kind in tuple(PROBABILITY_PLOTS) and not drawn:
        raise ValueError(
            f"The {kind!r} plot of a Cox model is of the risk by some time, well within follow-up. "
            "Pass that as horizon=."
        )
    return drawn


def _probabilities(predicted: Predicted, horizons: Sequence[float], kind: str, ax: Axes) -> str:
    return plot_forecasts(predicted, predicted.forecasts(horizons), kind, ax)


def plot_forecasts(predicted: Predicted, forecasts: Sequence[Forecast], kind: str, ax: Axes) -> str:
    caption, classes = PROBABILITY_PLOTS[kind](forecasts, ax), predicted.model.classes
    ranks = kind in ("roc", "precision_recall")
    if ranks and forecasts[0].thresholds is not None:
        caption += " A ring marks the predicted labels."
    if classes is None:
        caption += " The outcome is an event by the time named, allowing for censoring."
    elif len(classes) > 2:
        caption += " Each class is set against the rest."
    if predicted.pooled and ranks:
        caption += " The report averages its area over folds, so the two differ."
    return _described(predicted, ax, caption, predicted.caution)


def _described(predicted: Predicted, ax: Axes, caption: str, caution: str | None = None) -> str:
    """Says, on the axes and in the caption, where the predictions come from."""
    source = predicted.source + ", weighted" * predicted.weighted
    subtitle(ax, source, caution)
    return f"{ax.get_title('left')}: {source}. {caption}" + f" Caution: {caution}." * bool(caution)


def _observed(predicted: Predicted, ax: Axes) -> str:
    y, predictions, weights = predicted.y, predicted.predictions, predicted.weights
    names = [None] if predicted.model.responses is None else predicted.model.responses.tolist()
    for k, (name, colour) in enumerate(zip(names, cycle(COLOURS), strict=False)):
        ax.scatter(
            predictions.reshape(len(y), -1)[:, k],
            y.reshape(len(y), -1)[:, k],
            s=np.clip(300 / len(y) ** 0.5, 3, 24) * np.clip(weights / weights.mean(), 0.1, 10),
            alpha=float(np.clip(20 / y.size**0.5, 0.1, 0.7)),
            color=colour,
            linewidths=0,
            rasterized=y.size > 5000,
            label=literal(name) if 1 < len(names) <= len(COLOURS) else None,
        )
    finite = predictions[np.isfinite(predictions)]
    diagonal(ax, finite.min(initial=y.min()), finite.max(initial=y.max()))
    ax.locator_params(nbins=4)
    r2 = predicted.scores.get("r2", np.nan)
    finish(ax, "Predictions" + f", R² = {r2:.2f}" * bool(np.isfinite(r2)), "Predicted", "Observed")
    sizes = " A point's area follows its weight." * predicted.weighted
    return _described(predicted, ax, f"The diagonal is perfect.{sizes}")


def _survival(predicted: Predicted, ax: Axes) -> str:
    """Kaplan-Meier curves by risk group, above a table of the numbers at risk."""
    y, groups, units = predicted.y, predicted.risk_groups, predicted.units
    assert groups is not None
    if not np.ptp(y[:, -2]):
        return _cases(predicted, groups, ax)
    first, last = y[:, 0].min() if y.shape[1] == 3 else 0.0, y[:, -2].max()
    span, present = (last - first) or 1.0, np.unique(groups).tolist()
    for group in present:
        (colour, dash), rows = _STYLES[group], groups == group
        times, free = KaplanMeier.of(y[rows], predicted.weights[rows])
        label = f"{RISK_GROUPS[group]} risk"
        steps = np.r_[first, times], np.r_[1, free]
        ax.step(*steps, where="post", color=colour, linestyle=dash, linewidth=1.4, label=label)
        marks = censored(y[rows], None if units is None else units[rows])
        marks = marks[np.unique((marks - first) // (_MARK_SPACING * span), return_index=True)[1]]
        heights = free[np.searchsorted(times, marks)]
        ax.plot(marks, heights, "|", color=colour, markersize=6, markeredgewidth=0.8)
    ax.set(xlim=(first - 0.05 * span, first + 1.04 * span), ylim=(-0.02, 1.03))
    ax.locator_params(axis="x", nbins=6 if len(y) < 30_000 else 4)
    ticks = np.array([tick for tick in ax.get_xticks() if first <= tick <= first + 1.04 * span])
    ax.set_xticks(ticks)
    _cell(ax, "Number at risk" + ", unweighted" * predicted.weighted, 0, None, ha="left")
    for line, group in enumerate(present, start=1):
        colour = _STYLES[group][0]
        _cell(ax, RISK_GROUPS[group], line, None, -8, ha="right", color=colour)
        for tick, count in zip(ticks, _numbers(y[groups == group], ticks, first), strict=True):
            _cell(ax, f"{count:,.0f}", line, tick, ha="center", color=colour)
    finish(ax, "Survival by risk group", "Time", "Share without the event")
    pooled = "" if predicted.model.strata is None else ", strata pooled"
    subtitle(ax, predicted.grouped_by + pooled, predicted.caution)
    return (
        f"Kaplan-Meier curves for {predicted.grouped_by}{pooled}, with a mark where rows are "
        "censored."
    )


def _cases(predicted: Predicted, groups: Positions, ax: Axes) -> str:
    """Matched sets have one time for all rows, and so no curves."""
    for group in np.unique(groups).tolist():
        events, weights = predicted.y[groups == group, -1], predicted.weights[groups == group]
        bar = ax.bar(
            RISK_GROUPS[group], np.average(events, weights=weights), color=_STYLES[group][0]
        )
        ax.bar_label(bar, [f"{events.sum():,.0f} of {len(events):,}"], fontsize="small")
    ax.margins(y=0.1)
    finish(ax, "Cases by risk group", "Risk", "Share with the event")
    subtitle(ax, predicted.grouped_by + ", weighted" * predicted.weighted, predicted.caution)
    return f"The share of rows that are cases, in {predicted.grouped_by}."


def _numbers(y: Floats, times: Floats, first: float) -> Floats:
    """The rows at risk. Those that enter at the very start count there, as readers expect."""
    if y.shape[1] == 3:
        y = np.column_stack([np.where(y[:, 0] == first, first - 1, y[:, 0]), y[:, 1:]])
    return at_risk(y, np.ones(len(y)), times)


def _cell(
    ax: Axes, text: str, line: int, time: float | None, shift: float = 0, **style: Any
) -> None:
    """Text on a line below the axis's label: at a time, or at the left of the axes."""
    size = ax.xaxis.label.get_fontproperties().get_size_in_points()
    ax.annotate(
        text,
        (time or 0, 0),
        (shift, -size * (0.2 + 1.15 * line)),
        xycoords=("axes fraction" if time is None else "data", ax.xaxis.label),
        textcoords="offset points",
        va="top",
        fontsize="small",
        annotation_clip=False,
        **style,
    )


_PLOTS = {"predictions": _observed, "survival": _survival}
