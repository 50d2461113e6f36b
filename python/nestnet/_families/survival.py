"""Censored times, with late entry and strata: the Cox model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._bridge import Outcomes
from nestnet._columns import vectors
from nestnet._common.types import Floats, Positions, Rows
from nestnet._display.layout import counted
from nestnet._families.base import Family, Giveaway, Response
from nestnet._families.event_times import rounded, times_and_events
from nestnet._families.hazard import Hazard


@dataclass(frozen=True, eq=False)
class Survival(Response):
    time: Floats
    #: 1 for an event, and 0 for censoring.
    event: Floats
    #: A row is at risk on (start, time].
    start: Floats | None = None
    #: Each row's stratum as it was given, and as a code.
    strata: NDArray[Any] | None = None
    stratum_codes: Positions | None = None

    scarce_words = "with an event"

    @cached_property
    def matrix(self) -> Floats:
        parts = [rounded(self.time), self.event]
        if self.start is not None or self.strata is not None:
            start = np.full(len(self.time), -np.inf) if self.start is None else rounded(self.start)
            parts += [start, self._codes.astype(np.float64)]
        return np.stack(parts)

    @property
    def _codes(self) -> Positions:
        codes = self.stratum_codes
        return np.zeros(len(self.time), np.intp) if codes is None else codes

    @property
    def stratify_by(self) -> Positions:
        return self.event.astype(np.intp)

    def within(self, strata: Any) -> "Survival":
        if strata is None:
            return self
        rows = len(self.time)
        codes = vectors.labels("strata", strata, rows)[1]
        return replace(self, strata=read_strata(strata, rows), stratum_codes=codes)

    def take(self, rows: Positions) -> "Survival":
        parts = (self.start, self.strata, self.stratum_codes)
        taken: list[Any] = [None if part is None else part[rows] for part in parts]
        return Survival(self.family, self.time[rows], self.event[rows], *taken)

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        parts = (self.start, self.time, self.event)
        return np.column_stack([part[rows] for part in parts if part is not None])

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
        """Each row's event, less the hazard of its stratum while it was at risk."""
        hazard = self.hazard(self.outcomes(), rows, np.zeros(len(rows)))
        codes = np.unique(self._codes[rows], return_inverse=True)[1]
        residuals = self.event[rows] - np.exp(hazard.log_cumulative(codes, self.time[rows]))
        if self.start is not None:
            residuals += np.exp(hazard.log_cumulative(codes, self.start[rows]))
        return np.asarray(residuals[None])

    def hazard(self, outcomes: Outcomes, rows: Positions, log_risks: Floats) -> Hazard:
        """The baseline hazards of `rows`, which all have weight. `log_risks` has no offsets."""
        found = outcomes.baseline_hazard(rows.astype(np.uint32), log_risks)
        times = self.time[found.rows]
        if self.strata is None:
            return Hazard(times, found.log_hazard, self.time[rows].max(keepdims=True), None, None)
        seen, first, codes = np.unique(self._codes[rows], return_index=True, return_inverse=True)
        follow_up = np.zeros(len(seen))
        np.maximum.at(follow_up, codes, self.time[rows])
        of_events = np.searchsorted(seen, self._codes[found.rows])
        return Hazard(times, found.log_hazard, follow_up, self.strata[rows[first]], of_events)


@dataclass(frozen=True)
class Cox(Family):
    name, title, predicts = "cox", "Cox", "survival"
    metrics = ("deviance", "concordance")
    more_metrics = ("calibration_slope",)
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
        events = int(np.count_nonzero(y[:, -1]))
        counts = f"{counted(events, 'event')} and {counted(len(y) - events, 'censored row')}"
        return [counts + (", each at risk from its start." if y.shape[1] == 3 else ".")]

    def prediction_table(
        self, y: NDArray[Any], predictions: Floats, classes: Any
    ) -> dict[str, Any]:
        times = {"start": y[:, 0], "stop": y[:, 1]} if y.shape[1] == 3 else {"time": y[:, 0]}
        return {**times, "event": y[:, -1] > 0, "log_risk": predictions}


def read_strata(strata: Any, rows: int) -> NDArray[Any]:
    """Each row's label, spelled as it was given."""
    distinct, codes = vectors.labels("strata", strata, rows, spell=str)
    return np.asarray(distinct[codes])
