"""Kaplan-Meier curves by risk group, above a table of the numbers at risk."""

from typing import Any

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._display.canvas import BLUE, ORANGE, Axes, finish, subtitle
from nestnet._families.hazard import RISK_GROUPS
from nestnet._results.curves import KaplanMeier, at_risk, censored
from nestnet._results.predicted import Predicted

_STYLES = ((BLUE, "-"), ("0.35", (0, (5, 1))), (ORANGE, (0, (2, 0.8))))
#: Of the censoring marks in each such share of the axis only one is drawn, or they hide the curve.
_MARK_SPACING = 1 / 120


def plot_survival(predicted: Predicted, ax: Axes) -> str:
    y, groups, units = predicted.y, predicted.risk_groups, predicted.units
    assert groups is not None
    if not np.ptp(y[:, -2]):
        return _plot_cases(predicted, groups, ax)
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


def _plot_cases(predicted: Predicted, groups: Positions, ax: Axes) -> str:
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
