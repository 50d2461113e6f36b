"""Pictures of an assessment."""

from functools import partial
from typing import Any

import numpy as np

from nestnet._display.canvas import BLUE, GREY, ORANGE, Axes, View, class_name, finish, literal
from nestnet._display.layout import number
from nestnet._display.penalty_plots import draw_coefficients
from nestnet._estimators.coefficients import (
    has_groups,
    norms_along,
    scaled_values,
    selected_as,
    unpenalised_mask,
)
from nestnet._families.metrics import metric_named
from nestnet._model.curve import Curve
from nestnet._results.plots.predictions import prediction_views
from nestnet._results.predicted import held_out
from nestnet._results.record import AssessmentRecord
from nestnet._results.tables import group_table, ranked_coefficients

#: The most columns that are shown with their selection.
_BARS = 12


def _path(result: AssessmentRecord, ax: Axes) -> str:
    model, path, labels = result.model._as_fitted(), result.model.path_, result.model._fitted.labels
    if has_groups(model):
        norms, groups = norms_along(model, path), path.encoding.group_names
        draw_coefficients(ax, path.lambdas, norms, groups, [], model.lambda_, "Norm of the group")
        return "The norms of the final model's groups by λ. The largest at the chosen λ are named."
    values = scaled_values(model, path)
    outputs = [] if labels is None or values.shape[1] == 1 else [*map(class_name, labels)]
    kind = "Standardized coefficient" if model.standardize else "Coefficient"
    names = model.feature_names_[path.columns].tolist()
    draw_coefficients(ax, path.lambdas, values, names, outputs, model.lambda_, kind)
    return "The final model's coefficients by λ. The largest at the chosen λ are named."


def _folds(result: AssessmentRecord, ax: Axes) -> str:
    scores, baselines = np.array([(fold.score, fold.baseline) for fold in result.folds]).T
    at, size = np.arange(len(scores)), 5 if len(scores) <= 30 else 2
    if result.interval is not None:
        level = "" if result.interval_level is None else f"{100 * result.interval_level:g}% "
        ax.axhspan(*result.interval, color=BLUE, alpha=0.12, linewidth=0, label=f"{level}interval")
    ax.vlines(at, scores, baselines, color="0.88", linewidth=1, zorder=1)
    series: list[tuple[Any, float, str, str, str]] = [
        (scores, result.score, "nested", BLUE, "o"),
        (baselines, result.baseline[result.scoring], "baseline", GREY, "s"),
    ]
    if result.unpenalised_scores is not None:
        forced = [fold.unpenalised for fold in result.folds]
        pooled = result.unpenalised_scores[result.scoring]
        series.append((forced, pooled, "unpenalised", ORANGE, "^"))
    for values, mean, name, colour, marker in series:
        label = f"{name}: {number(mean)}"
        ax.plot(at, values, marker, color=colour, markersize=size, label=label)
        ax.axhline(mean, color=colour, linewidth=0.9, linestyle="--")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    finish(ax, "Held-out score", "Outer fold", metric_named(result.scoring).title, "above")
    return (
        "The score on each outer fold, beside that of a baseline with no predictors. Dashed lines "
        "pool the folds. Training sets overlap, so the spread is no confidence interval."
    )


def _selection(result: AssessmentRecord, ax: Axes) -> str:
    frequency = result.selection_frequency
    # Among columns that are selected equally often, the final model's largest come first.
    grouped = has_groups(result.model)
    leading = group_table(result)["group"] if grouped else ranked_coefficients(result)["column"]
    ranked = dict.fromkeys([*leading, *frequency])
    forced = {
        name
        for model in (result.model, *(fold.model for fold in result.folds))
        for name in selected_as(model)[unpenalised_mask(model)]
    }
    names = [name for name in ranked if frequency[name] and name not in forced]
    names.sort(key=lambda name: -frequency[name])
    shown = names[:_BARS]
    ax.barh(range(len(shown)), [100 * frequency[name] for name in shown], 0.7, color=BLUE)
    ax.set_yticks(range(len(shown)), [*map(literal, shown)], fontsize="small")
    ax.set(xlim=(0, 100), ylim=(max(len(shown), 4) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    part = f", top {len(shown)} of {len(names):,}" if len(names) > len(shown) else ""
    label = "Groups" if grouped else "Penalised columns" if forced else ""
    finish(ax, f"Selection{part}", "Outer folds (%)", label)
    if not shown:
        ax.text(0.5, 0.5, "No column was selected", ha="center", transform=ax.transAxes)
    return "How often the outer folds' models use each penalised column. This is not a finding."


def _curve(curve: Curve, ax: Axes) -> str:
    curve.plot(ax)
    return "The final model's tuning score by λ. Its best value is optimistic, since it chose λ."


def assessment_views(
    result: AssessmentRecord, kind: str | None = None, horizon: Any = None
) -> dict[str, View]:
    """The views that apply. `kind` is the one that was asked for, if any."""
    views: dict[str, View] = {"folds": partial(_folds, result)}
    views |= prediction_views(held_out(result), kind, horizon)
    # Ridge selects every column.
    if kind is not None or result.model.l1_ratio_ > 0 or hasattr(result.model, "screen_"):
        views["selection"] = partial(_selection, result)
    if (curve := result.model.curve_) is not None:
        views |= {"curve": partial(_curve, curve), "path": partial(_path, result)}
    return views
