"""Right-censored times: the Cox model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import frames, vectors
from nestnet._common.types import Floats, Positions, Rows
from nestnet._display.layout import counted
from nestnet._families.base import Family, Giveaway, Response


@dataclass(frozen=True, eq=False)
class Survival(Response):
    time: Floats
    #: 1 for an event, and 0 for censoring.
    event: Floats

    scarce_words = "with an event"

    @cached_property
    def matrix(self) -> Floats:
        return np.stack([self.time, self.event])

    @property
    def stratify_by(self) -> Positions:
        return self.event.astype(np.intp)

    def take(self, rows: Positions) -> "Survival":
        return replace(self, time=self.time[rows], event=self.event[rows])

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        return self.matrix.T[rows]

    def for_splitter(self, rows: Positions) -> Floats:
        return self.event[rows]

    def scarce(self, rows: Positions) -> list[Positions]:
        return [rows[self.event[rows] == 1]]

    def signature(self, target: int) -> Floats:
        # A censored time differs from an event's by its sign.
        return self.time * (2 * self.event - 1)

    def giveaways(self, target: int) -> list[Giveaway]:
        return [
            Giveaway("the time in y", self.time, False),
            Giveaway("the event in y", self.event, True),
        ]

    def null_residuals(self, rows: Positions, target: int) -> Floats:
        """Each row's event, less the Nelson-Aalen hazard up to its time."""
        order, residuals = np.argsort(self.time[rows], kind="stable"), self.event[rows]
        residuals[order] -= np.cumsum(residuals[order] / np.arange(len(rows), 0, -1))
        return residuals[None]


@dataclass(frozen=True)
class Cox(Family):
    name, title, predicts = "cox", "Cox", "survival"
    metrics = ("deviance", "concordance")
    views = ("survival",)
    has_hazard = True

    ties: str = "efron"

    def read(self, y: Any, rows: int, weights: Floats | None) -> Survival:
        response = Survival(self, *times_and_events(y, rows))
        if not response.event.any():
            raise ValueError("y has no event. A Cox model needs rows whose event is 1.")
        return response

    def core_arguments(self) -> dict[str, Any]:
        return {"name": self.name, "efron": self.ties == "efron"}

    def details(self) -> list[str]:
        return [f"{self.ties.title()} ties"]

    def describe(self, y: NDArray[Any], classes: Any) -> list[str]:
        events = int(np.count_nonzero(y[:, 1]))
        return [f"{counted(events, 'event')} and {counted(len(y) - events, 'censored row')}."]

    def prediction_table(
        self, y: NDArray[Any], predictions: Floats, classes: Any
    ) -> dict[str, Any]:
        time, event = y.T
        return {"time": time, "event": event > 0, "log_risk": predictions}


def times_and_events(y: Any, rows: int) -> tuple[Floats, Floats]:
    if getattr(getattr(y, "dtype", None), "names", None) and len(y.dtype.names) == 2:
        columns = [y[name] for name in y.dtype.names]
    elif isinstance(y, tuple) and len(y) == 2 and rows != 2:
        columns = list(y)
    elif frames.is_frame(y) and y.shape[1] == 2:
        columns = [vectors.as_array(frames.select(y, [j])) for j in range(2)]
    else:
        array = vectors.as_array(y)
        if array.ndim != 2 or array.shape[1] != 2:
            raise ValueError(
                f"y has shape {array.shape}. CoxNetCV needs two columns, (time, event), or a "
                "scikit-survival array."
            )
        columns = list(array.T)
    if np.asarray(columns[0]).dtype == bool:
        columns.reverse()
    event = _events(columns[1], rows)
    time = vectors.durations("The time column of y", columns[0], rows)
    if time.min() < 0:
        raise ValueError(f"y has a negative time in row {time.argmin()}. Times must be 0 or more.")
    return time, event


def _events(column: Any, rows: int) -> Floats:
    rule = "The second column of y must be 1 for an event and 0 for censoring, but"
    array = vectors.as_array(column)
    items = array.ravel().tolist() if array.dtype.kind in "UO" else []
    if words := sorted({item for item in items if isinstance(item, str)}):
        raise ValueError(
            f"{rule} it holds text: {', '.join(map(repr, words[:4]))}. Pass "
            "(time, status == word), with the word that marks an event."
        )
    timed = array.dtype.kind == "m"
    event = (vectors.durations if timed else vectors.numbers)("The event column of y", array, rows)
    if (wrong := (event != 0) & (event != 1)).any():
        codes = set(np.unique(event).tolist())
        if codes <= {1, 2}:
            found = "it is coded 1 and 2"
            fix = "If 2 is an event, as in R, pass (time, status == 2)."
        elif codes <= set(range(-1, 5)):
            found = f"it has the codes {', '.join(f'{code:g}' for code in sorted(codes))}"
            fix = "Pass (time, status == code), with the code of the event of interest."
        else:
            found = f"row {wrong.argmax()} has {event[wrong.argmax()]:g}"
            fix = "Pass the columns as (time, event)."
        raise ValueError(f"{rule} {found}. {fix}")
    return event
