"""A result's views, drawn one at a time or side by side."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from nestnet._common.arguments import choice
from nestnet._display.canvas import axes, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Draws on the axes, and returns a caption.
View: TypeAlias = Callable[["Axes"], str]


def draw(views: Mapping[str, View], kind: str | None, ax: "Axes | None") -> Any:
    """The axes of one view, the first by default; or a figure of them all."""
    if kind is not None or ax is not None:
        view = views[choice("kind", next(iter(views)) if kind is None else kind, tuple(views))]
        view(ax := axes(ax))
        return ax
    whole, panels = figure(len(views), wide_last="path" in views)
    for view, panel in zip(views.values(), panels, strict=True):
        view(panel)
    return whole
