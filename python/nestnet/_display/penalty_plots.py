"""Draws scores and coefficients against λ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Floats
from nestnet._display.canvas import BLUE, COLOURS, GREY, ORANGE, Axes, axes, finish, literal
from nestnet._display.layout import number

#: The most coefficients that are drawn on a path.
_DRAWN = 500


class ScoreLine(NamedTuple):
    """The scores of candidates that differ in λ alone. `label` says how they differ from others."""

    label: str
    lambdas: Floats
    mean: Floats
    se: Floats


def _lambda_axis(ax: Axes, lambdas: Floats) -> None:
    positive = lambdas[lambdas > 0]
    if len(positive) == len(lambdas):
        from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

        ax.set_xscale("log")
        # Over a short range the minor ticks would all be labelled, and collide.
        if 1 < (ratio := positive.max() / positive.min()) < 30:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if ratio > 4 else MaxNLocator(4))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_locator(NullLocator())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.5)


def draw_scores(
    ax: Axes | None,
    lines: Sequence[ScoreLine],
    chosen: Mapping[str, float],
    score: str,
    greater_is_better: bool,
) -> Axes:
    """The best of `lines` comes first, and has error bars. `chosen` has each rule's λ."""
    ax, (best, *others) = axes(ax), lines
    bars = ax.errorbar(
        best.lambdas,
        best.mean,
        best.se,
        fmt="o-",
        color=BLUE,
        ecolor="#b5d0e3",
        elinewidth=0.8,
        linewidth=1.2,
        markersize=2 if len(best.lambdas) > 30 else 4,
    )
    bars.set_label(f"{best.label} (± SE)" if others else "mean ± SE")
    colours = COLOURS[2:] if len(others) <= 4 else [GREY] * len(others)
    for line, colour in zip(others, colours, strict=False):
        style, label = "-" if len(line.lambdas) > 1 else "o", None if colour == GREY else line.label
        ax.plot(line.lambdas, line.mean, style, color=colour, lw=1, label=label)
    for (rule, value), style in zip(chosen.items(), ("--", ":"), strict=False):
        ax.axvline(value, color=ORANGE, linestyle=style, label=f"{rule}: λ = {number(value, 3)}")
    _lambda_axis(ax, np.concatenate([line.lambdas for line in lines]))
    # Badly overfitted models run off the axes, where they would flatten all the rest.
    at = (best.lambdas == chosen["min"]).argmax()
    reach = abs(best.mean[0] - best.mean[at]) + 2 * best.se[at]
    if 0 < 8 * reach < np.ptp(ax.get_ylim()):
        ends = best.mean[at] + (-1 if greater_is_better else 1) * reach * np.array([-1, 4])
        ax.set_ylim(ends.min(), ends.max())
    return finish(ax, "Tuning curve", "Penalty λ", score, "above")


def draw_coefficients(
    ax: Axes | None,
    lambdas: Floats,
    values: Floats,
    names: Sequence[str],
    outputs: Sequence[str],
    chosen: float | None = None,
    kind: str = "Coefficient",
) -> Axes:
    """`values` is λ × `outputs` × `names`. The largest, at the `chosen` λ if any, are named."""
    ax, values = axes(ax), values.reshape(len(lambdas), -1)
    # Each λ counts alike, which favours the columns that enter early and stay large.
    sizes = np.abs(values)
    weight = (sizes / (sizes.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
    leading = weight if chosen is None else sizes[lambdas == chosen][0]
    order = np.lexsort((-weight, -leading))[: min(_DRAWN, np.count_nonzero(weight))]
    marker = "o" if len(lambdas) == 1 else ""
    _lambda_axis(ax, lambdas)
    ax.plot(lambdas, values[:, order[len(COLOURS) :]], color="0.82", linewidth=0.7, marker=marker)
    ax.plot(lambdas, np.zeros(len(lambdas)), color=GREY, linewidth=0.6)
    for at, colour in zip(order.tolist(), COLOURS, strict=False):
        output, column = divmod(at, len(names))
        label = literal(names[column]) + (f", {outputs[output]}" if len(outputs) > 1 else "")
        ax.plot(lambdas, values[:, at], color=colour, marker=marker, label=label)
    if chosen is not None:
        ax.axvline(chosen, color="0.2", linestyle="--", linewidth=0.9, label="chosen λ")
    return finish(ax, "Coefficient path", "Penalty λ", kind, "beside")
