"""The numbers of a nested run or an external validation, from which reports and plots are made."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nestnet._common.stored import Stored, changed
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.coefficients import selected_as, unpenalised_mask, variable_names
from nestnet._families.classes import Classes, known_classes
from nestnet._families.event_times import read_times
from nestnet._families.hazard import RISK_GROUPS, risk_groups
from nestnet._families.metrics import Metric, metric_named
from nestnet._families.survival import Survival
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._model.path import Model, used_columns

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Estimator_co = TypeVar("Estimator_co", bound=PenalisedCV, covariant=True, default=PenalisedCV)
else:
    from typing import TypeVar

    Estimator_co = TypeVar("Estimator_co", bound=PenalisedCV, covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class Fold(Stored, Generic[Estimator_co]):
    """One outer split of an `Assessment`.

    Attributes
    ----------
    train, test
        Row positions, ascending.
    model, predictions
        The estimator that was tuned and fitted on `train`, and its predictions for `test`.
    score, baseline
        Its score there and that of a model with no predictors, or NaN if there is none.
    unpenalised
        The score there of the model with only the unpenalised columns, or None.
    repeat, splits, index
        The fold's repeat, from 0; that repeat's outer `Splits`; and its position among them.
    """

    splits: Splits
    index: int
    repeat: int
    model: Estimator_co
    predictions: Floats
    score: float
    baseline: float
    unpenalised: float | None

    @property
    def train(self) -> Positions:
        return self.splits.rows_without(self.splits.pairs[self.index][0])

    @property
    def test(self) -> Positions:
        return self.splits.rows_in(self.splits.pairs[self.index][1])

    def __repr__(self) -> str:
        rows = f"{len(self.train)} training rows, {len(self.test)} test rows"
        return f"<Fold: {rows}, score {self.score:.4g}>"


@dataclass(eq=False, repr=False)
class AssessmentRecord(Stored, Generic[Estimator_co]):
    """The data of an `Assessment`, which documents it."""

    score: float
    scoring: str
    greater_is_better: bool
    scores: dict[str, float]
    baseline: dict[str, float]
    repeat_scores: Floats
    folds: list[Fold[Estimator_co]]
    model: Estimator_co
    tuning_score: float | None
    diagnostics: list[Diagnostic]
    y: NDArray[Any]
    n_groups: int | None
    sample_weight: Floats | None
    unpenalised_scores: dict[str, float] | None
    scored_folds: dict[str, int] | None
    interval: tuple[float, float] | None = None
    interval_level: float | None = None
    interval_method: str | None = None
    intervals: dict[str, tuple[float, float]] | None = None
    gain_interval: tuple[float, float] | None = None
    strata: NDArray[Any] | None = None
    horizons: tuple[float, ...] = ()
    groups: NDArray[Any] | None = None

    @property
    def gain(self) -> float:
        """The share of the baseline's loss that the model removes.

        With unpenalised columns, it is the share of their model's loss that the others remove. The
        loss of a score whose best is 1, such as R² or the AUC, is its distance from 1. It is NaN if
        the loss is negative or there is none to lose, and for a `Score` that rises, which has no
        known best.
        """
        metric = metric_named(self.scoring, self.greater_is_better)
        return float(gain_of(metric, reference_score(self), self.score))

    @property
    def pooled_auc(self) -> float | None:
        """For classes, the AUC over all the held-out rows of a repeat, averaged over repeats.

        `scores["auc"]` pairs rows only within a fold. It is None for other models.
        """
        if (classes := self.model._fitted.classes) is None:
            return None
        response = known_classes(self.y, len(self.y), classes)
        truth, areas = response.outcomes(self.sample_weight), []
        for repeat in range(len(self.repeat_scores)):
            folds = [fold for fold in self.folds if fold.repeat == repeat]
            rows = np.concatenate([fold.test for fold in folds]).astype(np.uint32)
            with np.errstate(divide="ignore"):
                logs = np.log(np.concatenate([fold.predictions for fold in folds]).T)
            eta = logs if response.outputs > 1 else logs[1:] - logs[:1]
            areas.append(truth.score(rows, np.ascontiguousarray(eta[None]), ["auc"])[0, 0])
        return float(np.mean(areas))

    @property
    def predictions(self) -> Floats:
        """Held-out predictions in X's row order, as `predict_proba` or else `predict` gives them.

        A row that was held out more than once has their mean, which no score uses. A row that never
        was has NaN.
        """
        return self._by_row(lambda fold: fold.predictions)

    def survival(self, times: Any) -> Floats:
        """For a Cox model, held-out probabilities of surviving past `times`, as (rows, times).

        Each row's come from the fold that held it out, and are averaged as `predictions` are. They
        are NaN where no training row of its stratum was followed that long.
        """
        require_hazard(self.model._fitted)
        at = read_times("times", times)
        return self._by_row(lambda fold: fold_survival(self, fold, at))

    def _by_row(self, predict: Callable[[Fold], Floats]) -> Floats:
        """The mean of each row's predictions, over the folds that hold it out."""
        repeats = {fold.repeat: fold.splits for fold in self.folds}
        by_repeat = {repeat: splits.tests() for repeat, splits in repeats.items()}
        rows = np.concatenate([by_repeat[fold.repeat][fold.index] for fold in self.folds])
        values = np.concatenate([predict(fold) for fold in self.folds])
        counts = np.bincount(rows, minlength=len(self.y))
        totals = [np.bincount(rows, each, len(counts)) for each in values.reshape(len(rows), -1).T]
        means = np.transpose(totals / np.where(counts > 0, counts, np.nan))
        return np.ascontiguousarray(means).reshape(len(counts), *values.shape[1:])

    @property
    def selection_frequency(self) -> dict[str, float]:
        """The share of the outer folds' models in which each column has a nonzero coefficient.

        That includes unpenalised columns, which are there by choice and were not selected. With
        `feature_groups`, it is by group.
        """
        names, encoding = selected_as(self.model).tolist(), self.model.path_.encoding
        return self._frequency(
            names, lambda model: names if model.path_.encoding is encoding else selected_as(model)
        )

    @property
    def variable_frequency(self) -> dict[str, float]:
        """As `selection_frequency`, with a category counted once if any of its levels is in use."""
        return self._frequency(self.model.path_.encoding.input_names(), variable_names)

    def _frequency(
        self, names: Sequence[str], of: Callable[[PenalisedCV], Any]
    ) -> dict[str, float]:
        """`of(model)` has the name that each of a model's encoded columns is counted under."""
        counts = Counter(dict.fromkeys(names, 0))
        for fold in self.folds:
            by_column, used = of(fold.model), used_columns(fold.model._fitted.path).tolist()
            counts.update(dict.fromkeys((by_column[j] for j in used), 1))
        return {name: count / len(self.folds) for name, count in counts.items()}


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


def row_fields(data: Data, model: Model, target: int = 0) -> dict[str, Any]:
    """What a result keeps of its rows: copies, since the user may change what was given."""
    # The model of a single split spells its classes as its training rows do.
    response = data.response
    if isinstance(response, Classes):
        response = changed(response, classes=model.classes)
    return {
        "y": response.observed(slice(None), target).copy(),
        "sample_weight": None if data.weights is None else data.weights.copy(),
        "groups": None if data.given_groups is None else data.given_groups.copy(),
        "n_groups": None if data.groups is None else int(data.groups.max()) + 1,
        "strata": response.strata if isinstance(response, Survival) else None,
    }


def gain_of(metric: Metric, before: Any, after: Any) -> Floats:
    """The share of the loss `before` that is gone `after`, or NaN where there is none to lose."""
    if metric.greater_is_better:
        before, after = metric.as_loss(before), metric.as_loss(after)
    valid = (before > 0) & (before < np.inf) & (after >= 0)
    return np.asarray(1 - after / np.where(valid, before, np.nan))


def require_hazard(model: Model) -> None:
    if not (family := model.family).has_hazard:
        raise ValueError(f"survival needs a CoxNetCV, and this is a {family.title} model.")


def fold_survival(result: AssessmentRecord, fold: Fold, times: Floats) -> Floats:
    """What a fold's Cox model predicts for its test rows, as rows × times."""
    labels = None if result.strata is None else result.strata[fold.test]
    return fold.model._fitted.hazard.survival(fold.predictions, times, labels)


def adds_to_unpenalised(result: AssessmentRecord) -> bool:
    """Whether the gain is that of penalised columns over unpenalised ones."""
    return result.unpenalised_scores is not None and not unpenalised_mask(result.model).all()


def reference_score(result: AssessmentRecord) -> float:
    """The score that the gain is measured from."""
    scores = result.unpenalised_scores if adds_to_unpenalised(result) else None
    return (scores or result.baseline)[result.scoring]
