"""Several Gaussian responses that are fitted together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import frames, vectors
from nestnet._common.types import Floats, Positions, Rows
from nestnet._display.layout import counted, listed
from nestnet._families.base import Family, Giveaway
from nestnet._families.regression import Stacked


@dataclass(frozen=True, eq=False)
class Responses(Stacked):
    #: Those of a frame's columns, or else "y0", "y1" and so on.
    names: NDArray[Any]

    @property
    def outputs(self) -> int:
        return len(self.values)

    @property
    def output_names(self) -> NDArray[Any]:
        return self.names

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        return np.ascontiguousarray(self.values[:, rows].T)

    def signature(self, target: int) -> Floats:
        return np.asarray((self.values * np.sqrt(np.arange(2, self.outputs + 2))[:, None]).sum(0))

    def giveaways(self, target: int) -> list[Giveaway]:
        pairs = zip(self.names, self.values, strict=True)
        return [Giveaway(f"the response {name!r}", values, False) for name, values in pairs]

    def null_residuals(self, rows: Positions, target: int) -> Floats:
        return self.values[:, rows]


class MultiTask(Family):
    """Its scores are means over the responses."""

    name, title = "multi_task", "Multi-task Gaussian"
    predicts = "several numbers"
    metrics = ("mse", "rmse", "mae", "r2", "deviance")
    default_scoring = same_as_deviance = "mse"
    views = ("predictions",)
    fixed_outputs, has_responses = False, True

    def read(self, y: Any, rows: int, weights: Floats | None) -> Responses:
        shape = getattr(y, "shape", None) or np.asarray(y).shape
        if isinstance(y, Mapping) or (shape[1:] == (rows,) and shape[0] != rows):
            raise ValueError(
                "y has one response after another, but MultiTaskNetCV needs them side by side, as "
                "(rows, responses). Join them in a frame, or with np.column_stack."
            )
        values = vectors.numbers("y", y, rows, flat=False)
        if values.ndim != 2 or not values.shape[1]:
            raise ValueError(
                f"y has shape {values.shape}, but MultiTaskNetCV needs a column for each response. "
                "For one response, use LassoCV or ElasticNetCV."
            )
        for column in values.T:
            vectors.check_squarable("y", column)
        numbered = [f"y{k}" for k in range(values.shape[1])]
        names = frames.column_names(y, "y") if frames.is_frame(y) else numbered
        return Responses(self, np.array(values.T, order="C"), np.array(names, dtype=object))

    def predictions(self, eta: Floats) -> Floats:
        return np.array(eta.T, order="C")

    def describe(self, y: NDArray[Any], labels: Any) -> list[str]:
        names = listed(labels.tolist(), 10)
        return [f"{counted(len(labels), 'response')}: {names}. Scores are averaged over them."]

    def prediction_table(self, y: NDArray[Any], predictions: Floats, labels: Any) -> dict[str, Any]:
        return {
            f"{kind}_{name}": values[:, k]
            for k, name in enumerate(labels)
            for kind, values in (("observed", y), ("predicted", predictions))
        }


def known_responses(y: Any, rows: int, names: NDArray[Any]) -> Responses:
    """y for a fitted model. A frame that has the responses' names is matched by name."""
    if frames.is_frame(y) and set(names) <= set(given := frames.column_names(y, "y")):
        y = frames.select(y, [given.index(name) for name in names])
    frames.check_order("y", y, names)
    if (count := (response := MultiTask().read(y, rows, None)).outputs) != len(names):
        raise ValueError(
            f"y has {counted(count, 'column')}, but the model has "
            f"{counted(len(names), 'response')}. Pass those that it was fitted on."
        )
    return response
