"""The result of `nested_cv_many`: arrays by target, and each `Assessment` when it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from nestnet._common.stored import freeze, read_only
from nestnet._common.types import Floats
from nestnet._display.layout import counted, data_frame
from nestnet._many.by_name import ByName, ByPosition
from nestnet._many.collector import Collector
from nestnet._many.models import Models
from nestnet._many.part import Failed
from nestnet._many.workload import Workload
from nestnet._results.assessment import Assessment


@dataclass(frozen=True, eq=False, repr=False)
class Assessments(ByName):
    """The nested scores of many targets, as arrays with NaN for a target that failed.

    `nested_cv_many` returns one. It is a sequence: `results[key]` is one target's `Assessment`, by
    position or by name, or None if it failed. Where there are too many to keep, it is made again
    from X and Y when it is asked for.

    Attributes
    ----------
    scores, baseline
        By metric, an array by target: for the procedure, and for a model with no predictors.
    scoring
        The name of the score that the models were tuned by, which is the first of those.
    predictions
        (rows, targets) held-out predictions, with NaN where y was missing. For two classes they are
        the probabilities of the second.
    interval
        (targets, 2): the low and high ends of the confidence intervals, or None.
    model
        The final `Models`, tuned and fitted on all rows.
    assessments
        The results by position, whatever their names.
    names, diagnostics, failures, integer_names
        As in `Models`.
    """

    scores: dict[str, Floats]
    baseline: dict[str, Floats]
    interval: Floats | None
    model: Models
    #: targets × rows, or None for more than two classes.
    _predictions: Floats | None
    #: The assessments that were kept, by position, and `Workload.arguments` if any was not.
    _kept: dict[int, Assessment]
    _arguments: dict[str, Any] | None

    @classmethod
    def of(cls, found: Collector, model: Models, work: Workload | None) -> "Assessments":
        whole = work is None or len(found.assessments) + len(found.errors) == len(model)
        result = cls(
            names=model.names,
            failures=model.failures,
            integer_names=model.integer_names,
            scores=found.scores,
            baseline=found.baseline,
            interval=found.interval,
            model=model,
            diagnostics=found.diagnostics,
            _predictions=found.predictions,
            _kept=found.assessments,
            _arguments=None if whole or work is None else work.arguments(),
        )
        return read_only(result)

    @property
    def scoring(self) -> str:
        return next(iter(self.scores))

    @property
    def predictions(self) -> Floats:
        if self._predictions is None:
            raise ValueError(
                "predictions needs one number for each row and target, and some targets have more "
                "than two classes. Take each target's own, from results[k].predictions."
            )
        return self._predictions.T

    @property
    def assessments(self) -> Sequence[Assessment | None]:
        return ByPosition(self)

    @cached_property
    def _work(self) -> Workload:
        assert self._arguments is not None
        return Workload.of(**self._arguments)

    @cached_property
    def _made(self) -> WeakValueDictionary[int, Assessment]:
        return WeakValueDictionary()

    def _item(self, position: int) -> Assessment:
        if (known := self._kept.get(position) or self._made.get(position)) is not None:
            return known
        result, score = self._work.assess(position), self.scores[self.scoring][position]
        if isinstance(result, Failed) or not np.isclose(result.score, score, 1e-6, 0, True):
            raise ValueError(
                f"The assessment of {self.names[position]!r} is made again from X and Y, and no "
                "longer has its score, so they have been changed since the call. Restore them, or "
                "call nested_cv for this target."
            )
        return self._made.setdefault(position, result)

    def to_frame(self) -> Any:
        """A row for each target: its scores, its baseline, its final model and any error.

        The columns are `target`, each metric, `baseline`, any `low` and `high`, `lambda`,
        `l1_ratio` and any other tuned setting, `n_selected`, `diagnostics` and `failure`.
        """
        numbers = {**self.scores, "baseline": self.baseline[self.scoring]}
        if self.interval is not None:
            numbers["low"], numbers["high"] = self.interval.T
        copies = {name: values.copy() for name, values in numbers.items()}
        return data_frame(
            {"target": self.names, **copies, **self.model._choices(), **self._notes()}
        )

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        freeze([*self.scores.values(), *self.baseline.values()])

    def __repr__(self) -> str:
        low, middle, high = np.nanquantile(self.scores[self.scoring], [0, 0.5, 1])
        return (
            f"<Assessments: {counted(len(self), 'target')}, {len(self.failures):,} failed; "
            f"{self.scoring} from {low:.4g} to {high:.4g}, median {middle:.4g}>"
        )
