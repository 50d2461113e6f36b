"""What is kept of some targets: the unit that workers return and a checkpoint saves."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from nestnet._common.types import Floats, Mask, Positions
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.coefficients import count_selected, tuning_score
from nestnet._estimators.parameters import is_learned
from nestnet._model.path import Path, take_path
from nestnet._results.assessment import Assessment


@dataclass
class Part:
    """Targets whose models share their columns and centres. Arrays have an item for each target."""

    targets: Positions
    #: A model for each target, in the place of one for each λ.
    path: Path
    #: The fitted attributes that are single numbers, beside `lambda_`.
    chosen: dict[str, Any]
    tuning_score: Floats
    n_selected: Positions
    diagnostics: list[tuple[Diagnostic, ...]]
    #: For one target that needs more than coefficients to predict, the estimator that does so.
    estimator: PenalisedCV | None = None

    #: Of a nested run. `predictions` is None for more than two classes.
    scores: dict[str, Floats] = field(default_factory=dict)
    baseline: dict[str, Floats] = field(default_factory=dict)
    interval: Floats | None = None
    #: targets × `rows`, which are those that the targets have, or None for all.
    predictions: Floats | None = None
    rows: Positions | None = None
    assessment: Assessment | None = None

    def only(self, kept: Mask) -> "Part":
        """Some of several targets."""
        return replace(
            self,
            targets=self.targets[kept],
            path=take_path(self.path, kept),
            tuning_score=self.tuning_score[kept],
            n_selected=self.n_selected[kept],
            diagnostics=list(compress(self.diagnostics, kept)),
            scores={name: values[kept] for name, values in self.scores.items()},
            baseline={name: values[kept] for name, values in self.baseline.items()},
            predictions=None if self.predictions is None else self.predictions[kept],
        )

    @classmethod
    def of_model(cls, target: int, model: PenalisedCV) -> "Part":
        fitted = model._fitted
        numbers = {
            name: value
            for name, value in vars(model).items()
            if is_learned(name) and isinstance(value, int | float) and name != "n_iter_"
        }
        estimator = None
        if model.preprocess is not None or any(v is not None for v in fitted[1:]):
            extra = {name: vars(model)[name] for name in vars(model).keys() & {"preprocess_"}}
            estimator = model._with(model._parameters() | numbers | extra | {"_model": fitted})
        del numbers["lambda_"]
        return cls(
            targets=np.array([target]),
            path=fitted.path,
            chosen=numbers,
            tuning_score=np.array([tuning_score(model)]),
            n_selected=np.array([count_selected(model)]),
            diagnostics=[tuple(model.diagnostics_)],
            estimator=estimator,
        )

    @classmethod
    def of_assessment(cls, target: int, result: Assessment) -> "Part":
        part, predictions = cls.of_model(target, result.model), result.predictions
        part.diagnostics, part.assessment = [tuple(result.diagnostics)], result
        part.scores = {name: np.array([value]) for name, value in result.scores.items()}
        part.baseline = {name: np.array([value]) for name, value in result.baseline.items()}
        if result.interval is not None:
            part.interval = np.array([result.interval])
        if predictions.shape[1:] in ((), (2,)):
            part.predictions = np.ascontiguousarray(np.atleast_2d(predictions.T)[-1:])
        return part


@dataclass(frozen=True)
class Failed:
    """The error that stopped one target or permutation, as text."""

    target: int
    message: str

    @classmethod
    def of(cls, target: int, error: Exception) -> "Failed":
        return cls(target, f"{type(error).__name__}: {error}")
