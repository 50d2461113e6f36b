"""Pictures of a tuning curve, a path and an assessment."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _prediction_plots, _report, _tables
from ._arguments import choice
from ._canvas import BLUE, COLOURS, GREY, ORANGE, axes, class_name, figure, finish, literal
from ._curve import Curve
from ._layout import number
from ._path import Path
from ._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._assessment import Assessment

#: The most columns that are named on a path, drawn on it, and shown with their selection.
_NAMED, _DRAWN, _BARS = len(COLOURS), 500, 12


def _lambda_axis(ax: "Axes", lambdas: Floats) -> None:
    positive = lambdas[lambdas > 0]
    if len(positive) == len(lambdas):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.5)


def plot_curve(curve: Curve, ax: "Axes | None") -> "Axes":
    """The best setting's scores with their standard errors, and the other settings' behind."""
    ax, best = axes(ax), curve.select("min")
    own = curve.alike(best)
    settings = {"l1_ratio": curve.l1_ratios, "screen": curve.screens, "relax": curve.relax}
    varied = {k: v for k, v in settings.items() if v is not None and np.ptp(v) > 0}

    def name(index: int) -> str:
        return ",\n".join(f"{key} {values[index]:g}" for key, values in varied.items())

    bars = ax.errorbar(
        curve.lambdas[own],
        curve.mean[own],
        curve.se[own],
        fmt="o-",
        color=BLUE,
        ecolor="#b5d0e3",
        elinewidth=0.8,
        linewidth=1.2,
        markersize=2 if len(own) > 30 else 4,
    )
    bars.set_label(f"{name(best)} (± SE)" if varied else "mean ± SE")
    starts = sorted({int(curve.alike(index)[0]) for index in range(len(curve))} - {int(own[0])})
    colours = COLOURS[2:] if len(starts) <= 4 else [GREY] * len(starts)
    for start, colour in zip(starts, colours, strict=False):
        other, label = curve.alike(start), None if colour == GREY else name(start)
        style = "-" if len(other) > 1 else "o"
        ax.plot(curve.lambdas[other], curve.mean[other], style, color=colour, lw=1, label=label)
    for rule, style in {"min": "--", "1se": ":"}.items():
        if rule == "min" or np.isfinite(curve.se[best]):
            chosen = curve.lambdas[curve.select(rule)]
            ax.axvline(
                chosen, color=ORANGE, linestyle=style, label=f"{rule}: λ = {number(chosen, 3)}"
            )
    _lambda_axis(ax, curve.lambdas)
    _crop(ax, curve, int(own[0]), best)
    return finish(ax, "Tuning curve", "Penalty λ", _report.title(curve.scoring), "above")


def _crop(ax: "Axes", curve: Curve, first: int, best: int) -> None:
    """Lets badly overfitted models run off the axes, where they would flatten all the rest."""
    reach = abs(curve.mean[first] - curve.mean[best]) + 2 * curve.se[best]
    if 0 < 8 * reach < np.ptp(ax.get_ylim()):
        sign = -1 if curve.greater_is_better else 1
        low, high = sorted(curve.mean[best] + sign * reach * np.array([-1, 4]))
        ax.set_ylim(low, high)


def plot_path(path: Path, ax: "Axes | None", model: Any = None) -> "Axes":
    """With the `model` that was chosen from it, the path is standardized and the choice marked."""
    ax, names, outputs = axes(ax), path.feature_names, path.values.shape[1]
    scaled = model is not None and model.standardize
    values = path.values * (model.scale_[path.columns] if scaled else 1.0)
    values = values.reshape(len(path), -1)
    # Each λ counts alike, which favours the columns that enter early and stay large.
    sizes = np.abs(values)
    weight = (sizes / (sizes.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
    chosen = weight if model is None else sizes[path.lambdas == model.lambda_][0]
    order = np.lexsort((-weight, -chosen))[: min(_DRAWN, np.count_nonzero(weight))]
    marker = "o" if len(path) == 1 else ""
    _lambda_axis(ax, path.lambdas)
    ax.plot(path.lambdas, values[:, order[_NAMED:]], color="0.82", linewidth=0.7, marker=marker)
    ax.plot(path.lambdas, np.zeros(len(path)), color=GREY, linewidth=0.6)
    for at, colour in zip(order.tolist(), COLOURS, strict=False):
        output, column = divmod(at, len(path.columns))
        label = literal(names[path.columns[column]])
        if outputs > 1:
            label += (
                f", classes_[{output}]"
                if model is None
                else f", {class_name(model.classes_[output])}"
            )
        ax.plot(path.lambdas, values[:, at], color=colour, marker=marker, label=label)
    if model is not None:
        ax.axvline(model.lambda_, color="0.2", linestyle="--", linewidth=0.9, label="chosen λ")
    kind = "Standardized coefficient" if scaled else "Coefficient"
    return finish(ax, "Coefficient path", "Penalty λ", kind, "beside")


def _folds(result: "Assessment", ax: "Axes") -> None:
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
        series.append(
            (forced, result.unpenalised_scores[result.scoring], "unpenalised", ORANGE, "^")
        )
    for values, mean, name, colour, marker in series:
        label = f"{name}: {number(mean)}"
        ax.plot(at, values, marker, color=colour, markersize=size, label=label)
        ax.axhline(mean, color=colour, linewidth=0.9, linestyle="--")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    finish(ax, "Held-out score", "Outer fold", _report.title(result.scoring), "above")


def _selection(result: "Assessment", ax: "Axes") -> None:
    frequency = result.selection_frequency
    # Among columns that are selected equally often, the final model's largest come first.
    ranked = dict.fromkeys([*_tables.coefficients(result)["column"], *frequency])
    forced = {
        name
        for model in (result.model, *(fold.model for fold in result.folds))
        for name in model.feature_names_[_tables.unpenalised(model)]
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


def _views(result: "Assessment") -> dict[str, Callable[["Assessment", "Axes"], object]]:
    """The views that apply to this family."""
    views: dict[str, Callable[[Assessment, Axes], object]] = {"folds": _folds}
    views |= _prediction_plots.views(result.model.path_.family)
    views["selection"] = _selection
    if result.model.curve_ is not None:
        views["curve"] = lambda result, ax: plot_curve(result.model.curve_, ax)
        views["path"] = lambda result, ax: plot_path(result.model.path_, ax, result.model)
    return views


def plot_assessment(result: "Assessment", kind: str | None, ax: "Axes | None") -> Any:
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
