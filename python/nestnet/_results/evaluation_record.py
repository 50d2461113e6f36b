"""The numbers of an external validation, from which its report, tables and plots are made."""

from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nestnet._common.stored import Stored
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._families.event_times import read_times
from nestnet._families.hazard import RISK_GROUPS, risk_groups
from nestnet._families.metrics import metric_named
from nestnet._results.record import AssessmentRecord, Estimator_co, gain_of, require_hazard


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationRecord(Stored, Generic[Estimator_co]):
    """The data of an `Evaluation`, which documents it."""

    scoring: str
    greater_is_better: bool
    scores: dict[str, float]
    baseline: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    gain_interval: tuple[float, float] | None
    interval_level: float | None
    resamples: int
    model: Estimator_co
    predictions: Floats
    diagnostics: list[Diagnostic]
    y: NDArray[Any]
    sample_weight: Floats | None
    groups: NDArray[Any] | None
    n_groups: int | None
    strata: NDArray[Any] | None
    horizons: tuple[float, ...]
    risk_cuts: Floats | None

    @property
    def score(self) -> float:
        return self.scores[self.scoring]

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.intervals.get(self.scoring)

    @property
    def gain(self) -> float:
        """The share of the baseline's loss that the model removes, or NaN if it has none."""
        metric = metric_named(self.scoring, self.greater_is_better)
        return float(gain_of(metric, self.baseline[self.scoring], self.score))

    @property
    def risk_groups(self) -> NDArray[Any] | None:
        """For a Cox model, each row's "low", "middle" or "high", by `risk_cuts`."""
        codes = risk_codes(self)
        return None if codes is None else np.array(RISK_GROUPS)[codes]

    def survival(self, times: Any) -> Floats:
        """For a Cox model, each row's probability of surviving past `times`, as (rows, times).

        It is NaN where no training row of the row's stratum was followed that long.
        """
        require_hazard(model := self.model._fitted)
        return model.hazard.survival(self.predictions, read_times("times", times), self.strata)


#: A result that has rows, with their responses and predictions.
Result: TypeAlias = AssessmentRecord | EvaluationRecord


def risk_codes(result: EvaluationRecord) -> Positions | None:
    return None if result.risk_cuts is None else risk_groups(result.predictions, result.risk_cuts)
