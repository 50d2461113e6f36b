"""The result of a nested run."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _report, _tables
from ._diagnostics import Diagnostic
from ._splits import Splits
from ._types import Floats, Positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    """One outer split.

    Attributes
    ----------
    train, test : row positions, ascending.
    model : the estimator that was tuned and fitted on `train`.
    predictions : its predictions for `test`.
    score, baseline : its score there and the intercept-only model's, or NaN if there is none.
    unpenalised : the score there of the model with only the unpenalised columns, or None.
    repeat : the repeat that the fold belongs to, from 0.
    """

    splits: Splits
    index: int
    repeat: int
    model: Any
    predictions: Floats
    score: float
    baseline: float
    unpenalised: float | None = None

    @property
    def train(self) -> Positions:
        return np.flatnonzero(~self.splits.mask(self.splits.pairs[self.index][0]))

    @property
    def test(self) -> Positions:
        return np.flatnonzero(self.splits.mask(self.splits.pairs[self.index][1]))

    def __repr__(self) -> str:
        rows = f"{len(self.train)} training rows, {len(self.test)} test rows"
        return f"<Fold: {rows}, score {self.score:.4g}>"


@dataclass(eq=False, repr=False)
class Assessment:
    """How a whole procedure, tuning included, predicts rows that it never saw.

    Attributes
    ----------
    score : the nested score, in the metric named by `scoring`: the mean of `repeat_scores`.
    scores, baseline : dicts by metric, for the procedure and for the intercept-only model.
    unpenalised_scores : the same for the model with only the unpenalised columns, or None.
    scored_folds : by metric, how many folds it comes from. AUC and concordance skip some.
    folds : a `Fold` for each outer split, one repeat after another.
    model : the procedure, tuned and fitted on all rows; with a single split, that fold's model.
    tuning_score : that model's score in its own tuning, which is optimistic. None if not tuned.
    interval, interval_level, interval_method : (low, high) for the final model's error on new
        data, with its level and method, if it was asked for.
    diagnostics : a list of `Diagnostic`.
    y : the responses: numbers, labels, or (time, event) columns.
    n_groups, sample_weight : the number of groups, and the rows' weights, or None.
    """

    score: float
    scoring: str
    greater_is_better: bool
    scores: dict[str, float]
    baseline: dict[str, float]
    repeat_scores: Floats
    folds: list[Fold]
    model: Any
    tuning_score: float | None
    diagnostics: list[Diagnostic]
    y: NDArray[Any]
    n_groups: int | None
    interval: tuple[float, float] | None = None
    interval_level: float | None = None
    interval_method: str | None = None
    sample_weight: Floats | None = None
    unpenalised_scores: dict[str, float] | None = None
    scored_folds: dict[str, int] | None = None

    @property
    def gain(self) -> float:
        """The share of the baseline's loss that the model removes, or NaN if it has none to lose.

        With unpenalised columns, it is the share of their model's loss that the others remove. The
        loss of R², AUC and concordance is their distance from 1.
        """
        before, after = _tables.reference_score(self), self.score
        if self.greater_is_better:
            before, after = 1 - before, 1 - after
        return 1 - after / before if 0 < before < np.inf and after >= 0 else np.nan

    @property
    def pooled_auc(self) -> float | None:
        """For classes, the AUC over all the held-out rows of a repeat, averaged over repeats."""
        return _report.pooled_auc(self)

    @property
    def predictions(self) -> Floats:
        """Out-of-fold predictions in the input's row order: probabilities, for a classifier.

        They are averaged where a row was held out more than once, and NaN where it never was.
        """
        total = np.zeros((len(self.y), *self.folds[0].predictions.shape[1:]))
        counts = np.zeros(len(self.y))
        for fold in self.folds:
            test = fold.test
            total[test] += fold.predictions
            counts[test] += 1
        return np.asarray((total.T / np.where(counts > 0, counts, np.nan)).T)

    @property
    def selection_frequency(self) -> dict[str, float]:
        """The share of the outer folds' models in which each column has a nonzero coefficient.

        That includes unpenalised columns, which are there by choice and were not selected.
        """
        names = self.model.path_.feature_names
        counts = Counter(dict.fromkeys(names, 0))
        for fold in self.folds:
            path = fold.model.path_
            own = names if path.encoding is self.model.path_.encoding else path.feature_names
            counts.update(own[j] for j in _tables.used(fold.model).tolist())
        return {name: count / len(self.folds) for name, count in counts.items()}

    @property
    def variable_frequency(self) -> dict[str, float]:
        """As `selection_frequency`, with a category counted once if any of its levels is in use."""
        counts = Counter(dict.fromkeys(self.model.path_.encoding.input_names(), 0))
        for fold in self.folds:
            variables = _tables.variables(fold.model)
            counts.update(dict.fromkeys(variables[_tables.used(fold.model)].tolist(), 1))
        return {name: count / len(self.folds) for name, count in counts.items()}

    def to_frame(self, table: str = "folds") -> Any:
        """One of the report's tables, as a pandas data frame (polars, if only that is installed).

        `table` is "folds", "scores", "coefficients", "predictions", "diagnostics" or "summary".
        """
        return _tables.assessment_frame(self, table)

    def plot(self, kind: str | None = None, ax: "Axes | None" = None) -> Any:
        """Draws one view and returns its axes, or all that apply and returns their figure.

        `kind` is "folds", "selection", "curve", "path", or a view of the held-out predictions:
        "predictions" for numbers, "roc" and "calibration" for classes, "survival" for Cox models.
        With `ax` alone, it is "folds".
        """
        from ._plots import plot_assessment

        return plot_assessment(self, kind, ax)

    def __repr__(self) -> str:
        return _report.describe(self).text()

    def _repr_html_(self) -> str:
        return _report.describe(self).html()
