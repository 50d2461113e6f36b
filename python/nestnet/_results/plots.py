"""Pictures of an assessment."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nestnet._common.arguments import choice
from nestnet._display.canvas import BLUE, GREY, ORANGE, axes, class_name, figure, finish, literal
from nestnet._display.layout import number
from nestnet._display.penalty_plots import draw_coefficients
from nestnet._estimators.coefficients import unpenalised_mask
from nestnet._families.metrics import metric_named
from nestnet._results.prediction_plots import PREDICTION_VIEWS
from nestnet._results.record import AssessmentRecord
from nestnet._results.tables import ranked_coefficients

if TYPE_CHECKING:
    from matplotlib.axes import Axes


#: The most columns that are shown with their selection.
_BARS = 12


def _path(result: AssessmentRecord, ax: "Axes") -> None:
    """The final model's path, on the penalty's scale, with its choice marked."""
    model, path, classes = result.model, result.model.path_, result.model._fitted.classes
    values = path.values * (model.scale_[path.columns] if model.standardize else 1.0)
    outputs = [] if classes is None or values.shape[1] == 1 else [*map(class_name, classes)]
    kind = "Standardized coefficient" if model.standardize else "Coefficient"
    names = model.feature_names_[path.columns].tolist()
    draw_coefficients(ax, path.lambdas, values, names, outputs, model.lambda_, kind)


def _folds(result: AssessmentRecord, ax: "Axes") -> None:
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


def _selection(result: AssessmentRecord, ax: "Axes") -> None:
    frequency = result.selection_frequency
    # Among columns that are selected equally often, the final model's largest come first.
    ranked = dict.fromkeys([*ranked_coefficients(result)["column"], *frequency])
    forced = {
        name
        for model in (result.model, *(fold.model for fold in result.folds))
        for name in model.feature_names_[unpenalised_mask(model)]
    }
    names = [name for name in ranked if frequency[name] and name not in forced]
    names.sort(key=lambda name: -frequency[name])
    shown = names[:_BARS]
    ax.barh(range(len(shown)), [100 * frequency[name] for name in shown], 0.7, color=BLUE)
    ax.set_yticks(range(len(shown)), [*map(literal, shown)])
    ax.set(xlim=(0, 100), ylim=(max(len(shown), 4) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    part = f", top {len(shown)} of {len(names):,}" if len(names) > len(shown) else ""
    finish(ax, f"Selection{part}", "Outer folds (%)", "Penalised columns" if forced else "")


def _views(result: AssessmentRecord) -> dict[str, Callable[[AssessmentRecord, "Axes"], object]]:
    """The views that apply to this family."""
    views: dict[str, Callable[[AssessmentRecord, Axes], object]] = {"folds": _folds}
    views |= {kind: PREDICTION_VIEWS[kind] for kind in result.model._fitted.family.views}
    views["selection"] = _selection
    if (curve := result.model.curve_) is not None:
        views["curve"] = lambda _, ax: curve.plot(ax)
        views["path"] = _path
    return views


def plot_assessment(result: AssessmentRecord, kind: str | None, ax: "Axes | None") -> Any:
    views = _views(result)
    if kind is not None or ax is not None:
        view = views[choice("kind", "folds" if kind is None else kind, tuple(views))]
        view(result, ax := axes(ax))
        return ax
    # Ridge selects every column.
    if result.model.l1_ratio_ == 0 and result.model.screen is None:
        del views["selection"]
    whole, panels = figure(len(views))
    for view, panel in zip(views.values(), panels, strict=True):
        view(result, panel)
    return whole
