"""Axes, colours and finishing touches that all the plots share. No global style is changed."""

import importlib
import math
import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from nestnet._common.arguments import choice
from nestnet._display.layout import shortened, visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure
else:
    # matplotlib is optional, and slow to import.
    Axes = Figure = Any

#: Draws on the axes, and returns a caption.
View: TypeAlias = Callable[[Axes], str]

#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[:2]
GREY = "0.55"
#: The width and height in inches of a panel among others, and of one alone.
_PANEL, SINGLE = (4.2, 3.7), (5.2, 4.4)


def import_matplotlib(module: str) -> Any:
    try:
        importlib.import_module("matplotlib")
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Run: pip install "nestnet[plot]"') from error
    return importlib.import_module(f"matplotlib.{module}")


def figure(panels: int, wide_last: bool = False) -> tuple[Figure, list[Axes]]:
    """`wide_last` leaves room for a legend beside the last panel."""
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    size = SINGLE if panels == 1 else (_PANEL[0] * columns, _PANEL[1] * rows)
    whole = import_matplotlib("pyplot").figure(figsize=size, layout="constrained")
    # Each panel is laid out alone, so that long names in one do not squeeze those below it.
    places, grid = [], whole.add_gridspec(rows, 1)
    for row in range(rows):
        widths = [1.0] * min(columns, panels - row * columns)
        if wide_last and row == rows - 1 and panels > 4:
            widths[-1] = max(1.4, 1 + columns - len(widths))
        count, widths = len(widths), widths + [1.0] * int(columns - sum(widths))
        line = grid[row].subgridspec(1, len(widths), width_ratios=widths)
        places += [line[k] for k in range(count)]
    parts = [whole] if panels == 1 else [whole.add_subfigure(place) for place in places]
    return whole, [part.add_subplot() for part in parts]


def axes(ax: Axes | None) -> Axes:
    return figure(1)[1][0] if ax is None else ax


def draw(views: Mapping[str, View], kind: str | None, ax: Axes | None) -> Any:
    """The axes of one view, the first by default; or a figure of them all."""
    if kind is not None or ax is not None:
        view = views[choice("kind", next(iter(views)) if kind is None else kind, tuple(views))]
        view(ax := axes(ax))
        return ax
    whole, panels = figure(len(views), wide_last="path" in views)
    for view, panel in zip(views.values(), panels, strict=True):
        view(panel)
    return whole


def literal(name: object, lines: int = 1) -> str:
    """A user's name, kept from being read as a formula or as a label to hide."""
    shown = shortened(visible(str(name)), max(27, 16 * lines))
    shown = (shown if lines == 1 else textwrap.fill(shown, 18)).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def class_name(label: object) -> str:
    return literal(label) if isinstance(label, str) else f"class {label}"


def diagonal(ax: Axes, low: float, high: float) -> None:
    ax.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=0.9, zorder=1)


def subtitle(ax: Axes, words: str, caution: str | None = None) -> None:
    """Small print between the title and the axes, which goes wherever the figure is copied."""
    lines = [words, *(textwrap.wrap(f"Caution: {caution}", 46) if caution else [])]
    text = ax.annotate(
        "\n".join(lines),
        (0, 1),
        (0, 4),
        xycoords="axes fraction",
        textcoords="offset points",
        va="bottom",
        fontsize="small",
        color="#a33c00" if caution else "0.35",
    )
    _title(ax, ax.get_title("left"), 8 + 1.25 * len(lines) * float(text.get_fontsize()))


def _title(ax: Axes, title: str, pad: float | None = None) -> None:
    ax.set_title(title, loc="left", fontweight="bold", fontsize="medium", pad=pad)


def finish(ax: Axes, title: str, x: str, y: str, legend: str = "best") -> Axes:
    """`legend` is a location of matplotlib's, or "above" or "beside" the data."""
    ax.set(xlabel=x, ylabel=y)
    _title(ax, title)
    ax.spines[["top", "right"]].set_visible(False)
    if not (labels := ax.get_legend_handles_labels()[1]):
        return ax
    place: dict[str, Any] = {"loc": legend}
    if legend == "beside":
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    elif legend == "above":
        place, (low, high) = {"loc": "upper left", "ncols": 2}, ax.get_ylim()
        lines = math.ceil(len(labels) / 2) + max(label.count("\n") for label in labels)
        ax.set_ylim(low, high + (0.03 + 0.08 * lines) * (high - low))
        ax.spines["left"].set_zorder(10)
    ax.legend(
        **place,
        fontsize="small",
        edgecolor="none",
        framealpha=1.0 if legend == "above" else 0.85,
        borderaxespad=0.0 if legend == "above" else 0.4,
        handlelength=1.5,
        handletextpad=0.5,
        columnspacing=1.0,
        labelspacing=0.3,
    )
    return ax
