"""Axes, colours and finishing touches that all the plots share. No global style is changed."""

import math
from typing import TYPE_CHECKING, Any

from nestnet._display.layout import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[:2]
GREY = "0.55"
#: The width and height of a panel, in inches.
_PANEL = (4.0, 3.3)


def figure(panels: int) -> tuple["Figure", list["Axes"]]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Run: pip install "nestnet[plot]"') from error
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    zoom = 1.3 if panels == 1 else 1.0
    size = (zoom * _PANEL[0] * columns, zoom * _PANEL[1] * rows)
    whole = pyplot.figure(figsize=size, layout="constrained")
    # Each panel is laid out alone, so that long names in one do not squeeze those below it. The
    # last of two rows is the path, which has its legend beside it.
    places, grid = [], whole.add_gridspec(rows, 1)
    for row in range(rows):
        widths = [1.0] * min(columns, panels - row * columns)
        widths[-1] = max(1.4, 1 + columns - len(widths)) if row and panels > 4 else 1.0
        line = grid[row].subgridspec(1, len(widths), width_ratios=widths)
        places += [line[k] for k in range(len(widths))]
    parts = [whole] if panels == 1 else [whole.add_subfigure(place) for place in places]
    return whole, [part.add_subplot() for part in parts]


def axes(ax: "Axes | None") -> "Axes":
    return figure(1)[1][0] if ax is None else ax


def literal(name: object) -> str:
    """A user's name, kept from being read as a formula or as a label to hide."""
    shown = shortened(str(name), 27).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def class_name(label: object) -> str:
    return literal(label) if isinstance(label, str) else f"class {label}"


def finish(ax: "Axes", title: str, x: str, y: str, legend: str = "best") -> "Axes":
    """`legend` is a location of matplotlib's, or "above" or "beside" the data."""
    ax.set(xlabel=x, ylabel=y)
    ax.set_title(title, loc="left", fontweight="bold", fontsize="medium")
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
