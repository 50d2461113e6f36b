"""Predictions beside what was observed: all that their plots know of a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._common.types import Floats, Positions
from nestnet._display.canvas import class_name
from nestnet._families.classes import by_outcome
from nestnet._families.decision import of_interest
from nestnet._families.hazard import cut_points, risk_groups
from nestnet._families.horizon_scores import is_followed
from nestnet._model.path import Model
from nestnet._results.curves import Forecast
from nestnet._results.record import (
    AssessmentRecord,
    EvaluationRecord,
    Result,
    fold_survival,
    risk_codes,
)


@dataclass(frozen=True, eq=False)
class Predicted:
    """The rows that have weight and a prediction, of a nested run or of an external cohort."""

    model: Model
    y: NDArray[Any]
    predictions: Floats
    weights: Floats
    #: A code for each row's group and stratum, or None.
    units: Positions | None
    strata: Positions | None
    scores: dict[str, float]
    #: Where the predictions come from, as in "external cohort", and whether from several models.
    source: str
    pooled: bool
    #: Why curves that rank the rows against one another may mislead.
    caution: str | None
    #: For two classes, the threshold of the model that predicted each row.
    thresholds: Floats
    #: For Cox: the horizons that were scored, each row's survival past some times (rows × times),
    #: each row's position in `RISK_GROUPS`, and where those groups were cut.
    horizons: Sequence[float]
    survival: Callable[[Floats], Floats]
    risk_groups: Positions | None
    grouped_by: str

    @property
    def weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    def forecasts(self, horizons: Sequence[float]) -> list[Forecast]:
        """One for each horizon; or for each class against the rest, or the positive one of two."""
        if (classes := self.model.classes) is None:
            return [self._at(horizon) for horizon in horizons]
        shown = [of_interest(self.model.positive)] if len(classes) == 2 else range(len(classes))
        rows, labels, weights = by_outcome(self.y, self.weights)
        forecasts = [
            Forecast.of_class(
                class_name(classes[k]),
                self.predictions[rows, k],
                1.0 * (labels == classes[k : k + 1]),
                weights,
                None if self.units is None else self.units[rows],
            )
            for k in shown
        ]
        if len(classes) > 2:
            return forecasts
        trials = self.y[rows, labels] if self.y.ndim > 1 else None
        return [replace(forecasts[0], thresholds=self.thresholds[rows], trials=trials)]

    def reaches(self, horizon: float) -> bool:
        """Whether some row that has a prediction at the horizon was followed so long."""
        return is_followed(self.y[~np.isnan(self.survival(np.array([horizon]))[:, 0])], horizon)

    def _at(self, horizon: float) -> Forecast:
        risk = 1 - self.survival(np.array([horizon]))[:, 0]
        known = ~np.isnan(risk)
        if not is_followed(self.y[known], horizon):
            raise ValueError(
                f"horizon is {horizon:g}, and the model predicts no row that was followed so long. "
                "Give an earlier horizon."
            )
        units, strata = (None if of is None else of[known] for of in (self.units, self.strata))
        return Forecast.at_horizon(
            horizon, risk[known], self.y[known, -2:], self.weights[known], units, strata
        )


def _of_rows(result: Result, rows: Positions) -> dict[str, Any]:
    """The fields that every result has alike."""
    units, strata = (
        None if labels is None else vectors.labels("groups", labels, len(labels))[1][rows]
        for labels in (result.groups, result.strata)
    )
    fields = {"model": result.model._fitted, "scores": result.scores, "horizons": result.horizons}
    return fields | {"y": result.y[rows], "units": units, "strata": strata}


def external(result: EvaluationRecord) -> Predicted:
    model, codes = result.model._fitted, risk_codes(result)
    weights = np.ones(len(result.y)) if result.sample_weight is None else result.sample_weight
    rows, cut_here = np.flatnonzero(weights), model.risk_cuts is None
    return Predicted(
        **_of_rows(result, rows),
        predictions=result.predictions[rows],
        weights=weights[rows],
        source="external cohort",
        pooled=False,
        caution=None,
        thresholds=np.full(len(rows), model.threshold),
        survival=lambda times: result.survival(times)[rows],
        risk_groups=None if codes is None else codes[rows],
        grouped_by=f"thirds of risk in the {'external cohort' if cut_here else 'training rows'}",
    )


def held_out(result: AssessmentRecord) -> Predicted:
    """Each fold's predictions in the first repeat. Averaging repeats would flatter a model."""
    model, folds = result.model._fitted, [fold for fold in result.folds if fold.repeat == 0]
    weights = np.ones(len(result.y)) if result.sample_weight is None else result.sample_weight
    tests = [fold.test for fold in folds]
    rows = np.concatenate(tests)
    fold_of = np.repeat(np.arange(len(folds)), [*map(len, tests)])
    used = weights[rows] > 0
    rows, fold_of = rows[used], fold_of[used]
    predictions = np.concatenate([fold.predictions for fold in folds])[used]
    parts = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(fold_of)) + 1)
    y, weights, thirds, tiny = result.y[rows], weights[rows], None, min(map(len, parts)) < 3
    source, caution = "held-out rows" if len(folds) == 1 else "held-out folds pooled", None
    if model.family.has_hazard:
        # Each fold's model has its own scale of risk, so rows are ranked within folds.
        ranked = [slice(None)] if tiny else parts
        cuts = ((at, cut_points(predictions[at], weights[at])) for at in ranked)
        thirds = np.concatenate([risk_groups(predictions[at], each) for at, each in cuts])
    if model.classes is not None or model.family.has_hazard:
        kinds = y[:, -1] if model.family.has_hazard else y
        outcomes = (set(by_outcome(kinds[at], weights[at])[1].tolist()) for at in parts)
        caution = _caution(parts, sum(len(each) > 1 for each in outcomes))
    within = "" if tiny or len(folds) == 1 else " within each fold"
    return Predicted(
        **_of_rows(result, rows),
        predictions=predictions,
        weights=weights,
        source=source + ", first repeat" * (len(folds) < len(result.folds)),
        pooled=len(folds) > 1,
        caution=caution,
        thresholds=np.array([fold.model._fitted.threshold for fold in folds])[fold_of],
        survival=lambda times: np.vstack([fold_survival(result, f, times) for f in folds])[used],
        risk_groups=thirds,
        grouped_by=f"thirds of held-out risk{within}",
    )


def _caution(parts: list[Positions], mixed: int) -> str | None:
    """A warning for pooled curves, unless most of the folds are `mixed` in their outcomes.

    Holding out a case leaves fewer to train on, which lowers its prediction. Pooled, a model with
    no signal then ranks every case below every control.
    """
    if len(parts) == 1 or 2 * mixed > len(parts):
        return None
    if max(map(len, parts)) == 1:
        return "pooled leave-one-out predictions are biased, mostly to look worse"
    return "most folds have one outcome, so the pooled curve is biased, mostly to look worse"
