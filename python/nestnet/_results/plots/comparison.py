"""Pictures of several models on the same folds, with the best at the top."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nestnet._common.types import Floats
from nestnet._display.canvas import BLUE, GREY, Axes, View, finish, literal, subtitle
from nestnet._display.layout import number
from nestnet._families.metrics import metric_named
from nestnet._results.plots.predictions import horizons_to_draw, plot_forecasts
from nestnet._results.plots.probabilities import PROBABILITY_PLOTS
from nestnet._results.predicted import Predicted, held_out
from nestnet._results.record import AssessmentRecord
from nestnet._results.report import direction

Ranked = Mapping[str, AssessmentRecord]
Intervals = Mapping[str, tuple[float, float] | None]


def comparison_views(
    ranked: Ranked,
    differences: Mapping[str, Floats],
    paired: Intervals,
    kind: str | None,
    horizon: Any,
) -> dict[str, View]:
    views: dict[str, View] = {
        "differences": partial(_differences, ranked, differences, paired),
        "scores": partial(_scores, ranked),
    }
    predicted = {name: held_out(result) for name, result in ranked.items()}
    best = next(iter(predicted.values()))
    horizons, classes = horizons_to_draw(best, kind, horizon), best.model.classes
    if horizons or (classes is not None and len(classes) == 2):
        # A line for each model leaves room for one horizon.
        views |= {
            name: partial(_overlaid, predicted, horizons[-1:], name) for name in PROBABILITY_PLOTS
        }
    return views


def _overlaid(
    predicted: Mapping[str, Predicted], horizons: Sequence[float], kind: str, ax: Axes
) -> str:
    each = {name: rows.forecasts(horizons)[0] for name, rows in predicted.items()}
    best, outcome = next(iter(predicted.values())), next(iter(each.values())).name
    # A model with another pos_label than the best one's says so.
    named = [
        replace(forecast, name=literal(name) + f" ({forecast.name})" * (forecast.name != outcome))
        for name, forecast in each.items()
    ]
    caption = plot_forecasts(best, named, kind, ax)
    if legend := ax.get_legend():
        legend.set_title(outcome)
        legend.get_title().set_fontsize("small")
    return caption


def _dots(
    ax: Axes,
    by_fold: Mapping[str, Any],
    means: Sequence[float],
    intervals: Intervals,
    level: float | None,
) -> str:
    """A row for each model: its folds, its pooled value with that number, and its interval."""
    for row, values in enumerate(by_fold.values()):
        # Folds go from top to bottom in the same order in every row.
        heights, first = row + np.linspace(0.12, 0.34, len(values)), row == 0
        size = 3.5 if len(values) <= 30 else 1.5
        ax.plot(values, heights, "o", color="0.7", ms=size, mew=0, label="fold" if first else None)
    rows = np.arange(len(means))
    ax.plot(means, rows, "D", color=BLUE, markersize=5.5, label="all folds", zorder=3)
    bars = [(row, *ends) for row, name in enumerate(by_fold) if (ends := intervals.get(name))]
    if bars:
        at, low, high = np.array(bars).T
        ax.hlines(at, low, high, color=BLUE, linewidth=1.6, label=f"{100 * (level or 0):g}% CI")
    for row, mean in enumerate(means):
        style: dict[str, Any] = {"ha": "center", "fontsize": "small", "color": BLUE}
        box = {"color": ax.get_facecolor(), "pad": 0.5}
        ax.annotate(
            number(mean), (mean, row), (0, 6), textcoords="offset points", bbox=box, **style
        )
    ax.set_yticks(rows, [literal(name, lines=3) for name in by_fold])
    ax.set_ylim(len(rows) - 0.4, -0.5)
    ax.margins(x=0.1)
    ax.locator_params(axis="x", nbins=5)
    ax.tick_params(axis="y", length=0)
    spread = "Grey points are outer folds, whose spread is no confidence interval."
    return spread + f" Bars are {100 * (level or 0):g}% confidence intervals." * bool(bars)


def _scores(ranked: Ranked, ax: Axes) -> str:
    best = next(iter(ranked.values()))
    by_fold = {name: [fold.score for fold in result.folds] for name, result in ranked.items()}
    means = [result.score for result in ranked.values()]
    intervals = {name: result.interval for name, result in ranked.items()}
    caption = _dots(ax, by_fold, means, intervals, best.interval_level)
    baseline = best.baseline[best.scoring]
    ax.axvline(baseline, color=GREY, linestyle="--", linewidth=0.9, label="baseline", zorder=0)
    finish(ax, "Held-out score", metric_named(best.scoring).title, "", "above")
    subtitle(ax, direction(best).lower())
    return f"Each model's nested score; {direction(best).lower()}. {caption}"


def _differences(
    ranked: Ranked, differences: Mapping[str, Floats], paired: Intervals, ax: Axes
) -> str:
    (name, best), *others = ranked.items()
    by_fold = {other: differences[other] for other, _ in others}
    means = [result.score - best.score for _, result in others]
    caption = _dots(ax, by_fold, means, paired, best.interval_level)
    ax.axvline(0, color="0.2", linewidth=0.8, zorder=0)
    label = f"Difference in {metric_named(best.scoring).label}"
    finish(ax, "Paired differences", label, "", "above")
    subtitle(ax, f"minus “{literal(name)}”; {direction(best).lower()}")
    return f"Each model's score minus that of {name}, the best, on the same rows. {caption}"
