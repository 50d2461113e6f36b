"""The cross-validation curve, and the rules that choose from it."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nestnet._bridge import pool
from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.arguments import array_of, choice
from nestnet._common.stored import Stored, freeze
from nestnet._common.types import Floats, Mask, Positions
from nestnet._display.layout import counted
from nestnet._display.penalty_plots import ScoreLine, draw_scores
from nestnet._families.classes import Binomial
from nestnet._families.decision import Decision
from nestnet._families.fold_scores import HeldOut, statistics
from nestnet._families.metrics import Metric, find_metric, metric_named
from nestnet._families.pooling import (
    fold_weights,
    pool_whole_folds,
    response_variance,
    unscorable,
)
from nestnet._families.regression import Gaussian, Numbers
from nestnet._folds.splits import Splits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Scores this close, relative to their size, differ only by the order of a sum.
TIED = 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Stored):
    """The held-out score of each candidate, with λ descending within each other setting.

    A tuned estimator has one as `curve_`. Its length is the number of candidates.

    Attributes
    ----------
    lambdas, l1_ratios, screens, relax
        The candidates. The last two are None if they are not in use.
    preprocess_index, penalty_factor_index
        Each candidate's position in those lists, or None.
    n_selected
        By candidate, the number of penalised columns, or groups, in the fit on all the tuning rows.
        None for a curve from predictions.
    mean, se
        By candidate, the pooled score and its standard error over folds.
    fold_scores
        (folds, candidates), with NaN for a fold that could not be scored.
    scoring, greater_is_better
        The score's name and direction.
    """

    lambdas: Floats
    #: By name, each field of `Setting` that is in use.
    _settings: Mapping[str, NDArray[Any]]
    mean: Floats
    se: Floats
    fold_scores: Floats
    scoring: str
    greater_is_better: bool
    n_selected: Positions | None

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        predictions: Any,
        lambdas: Any,
        folds: Any,
        *,
        scoring: Any = "mse",
        weighting: str = "observation",
        sample_weight: Any = None,
        l1_ratios: Any = 1.0,
    ) -> "Curve":
        """Builds a curve from another program's held-out predictions.

        Parameters
        ----------
        y
            The responses, or labels of two classes for a classification score.
        predictions
            (rows, candidates) predictions, or probabilities of the second class.
        lambdas
            The penalty of each candidate, in any order. The curve sorts them.
        folds
            A fold label for each row.
        scoring, weighting, sample_weight
            As for a `PenalisedCV`.
        l1_ratios
            A number, or one for each candidate.

        Examples
        --------
        >>> from nestnet import Curve
        >>> predictions = [[1, 1, 0], [1, 2, 0], [1, 2, 1], [4, 3, 1], [3, 4, 1], [4, 2, 1]]
        >>> y, folds = [2, 1, 3, 2, 4, 3], [0, 0, 1, 1, 2, 2]
        >>> curve = Curve.from_predictions(y, predictions, [0.1, 1, 10], folds)
        >>> curve.lambdas.tolist(), curve.mean.round(2).tolist(), curve.select()
        ([10.0, 1.0, 0.1], [3.83, 0.83, 1.83], 1)
        """
        check_aligned(y=y, predictions=predictions, folds=folds, sample_weight=sample_weight)
        rows = len(y)
        for_classes = {*Binomial.metrics, *Binomial.more_metrics} - {*Gaussian.metrics}
        of_classes = isinstance(scoring, str) and scoring in for_classes
        family = Binomial() if of_classes else Gaussian()
        metric, weights = find_metric(scoring, family), vectors.weights(sample_weight, rows)
        weights = np.ones(rows) if weights is None else weights
        values = vectors.numbers("predictions", predictions, rows, flat=False).reshape(rows, -1)
        penalties = array_of("lambdas", np.ravel(lambdas), 0, np.inf)
        if len(penalties) != values.shape[1]:
            raise ValueError(
                f"lambdas has {len(penalties)} values, but predictions has {values.shape[1]} "
                "columns. Give predictions as rows × candidates."
            )
        ratios = np.broadcast_to(np.asarray(l1_ratios, dtype=np.float64), penalties.shape)
        order = np.lexsort((-penalties, ratios))
        values = values.T[order]
        if of_classes:
            response = family.read(y, rows, None)
            if response.outputs > 1 or values.min() < 0 or values.max() > 1:
                raise ValueError(
                    f"scoring={scoring!r} needs two classes, and probabilities as predictions."
                )
            with np.errstate(divide="ignore"):
                values = np.log(values) - np.log1p(-values)
        else:
            response = Numbers(family, vectors.numbers("y", y, rows)[None])
        tests = Splits.of_labels(vectors.labels("folds", folds, rows)[1], "given").tests()
        outcomes, truth = response.outcomes(weights), response.signature(0)

        def score(test: Positions) -> Floats:
            if metric.base is None:
                fold = HeldOut(response, test, None if sample_weight is None else weights[test])
                found = statistics(metric, fold, values[:, None, test], Decision())
                return found if metric.of_table else found[0]
            codes, eta = test.astype(np.uint32), values.take(test, 1)
            return outcomes.score(codes, eta, [str(metric.base)])[:, 0]

        weighting = choice("weighting", weighting, ("observation", "fold"))
        scores = np.array([score(test) for test in tests])
        totals = np.array([weights[test].sum() for test in tests])
        variance = response_variance(truth, weights, tests, weighting)
        settings = {"l1_ratio": ratios[order]}
        return make_curve(penalties[order], settings, scores, totals, variance, metric, weighting)

    @property
    def l1_ratios(self) -> Floats:
        return self._settings["l1_ratio"]

    @property
    def screens(self) -> Positions | None:
        return self._settings.get("screen")

    @property
    def relax(self) -> Floats | None:
        return self._settings.get("relax")

    @property
    def preprocess_index(self) -> Positions | None:
        return self._settings.get("preprocess_index")

    @property
    def penalty_factor_index(self) -> Positions | None:
        return self._settings.get("penalty_factor_index")

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        freeze(self._settings.values())

    def __len__(self) -> int:
        return len(self.lambdas)

    def losses(self) -> Floats:
        """`mean`, with its sign changed if need be so that lower is better. NaN counts as worst."""
        return np.fmin(-self.mean if self.greater_is_better else self.mean, np.inf)

    def alike(self, index: int) -> Positions:
        """The candidates that differ from this one in λ alone."""
        return self._same(index).nonzero()[0]

    def _same(self, index: int, but: str | None = None) -> Mask:
        same: Mask = self.l1_ratios == self.l1_ratios[index]
        for name in self._settings.keys() - {"l1_ratio", but}:
            same &= self._settings[name] == self._settings[name][index]
        return same

    def select(self, rule: "Rule" = "min") -> int:
        """The index of the candidate that `rule` chooses.

        "min" is the best, with the largest λ on a tie. "1se" is the largest λ within one standard
        error of it, at its other settings, and then the largest `relax`, as in glmnet. A
        function is given the curve and returns an index.
        """
        if callable(rule):
            index = rule(self)
            if not isinstance(index, numbers.Integral) or not -len(self) <= index < len(self):
                raise ValueError(
                    f"rule must return an index from 0 to {len(self) - 1}, not {index!r}."
                )
            return int(index) % len(self)
        losses = self.losses()
        least = float(losses[losses.argmin()])
        tied = losses <= least + TIED * abs(least) if math.isfinite(least) else losses == least
        best = int(np.where(tied, self.lambdas, -1.0).argmax())
        if rule == "min":
            return best
        choice("rule", rule, ("min", "1se"))
        if np.isfinite(least) and np.isnan(self.se[best]):
            raise ValueError(
                'rule="1se" needs a standard error, and one fold has none. Use rule="min", or at '
                "least two folds that have a score: one without both classes has no AUC."
            )
        rivals = self._same(best, but="relax")
        # An infinite best score has no standard error, and then every rival is as good.
        (near,) = (rivals & ~(losses > losses[best] + self.se[best])).nonzero()
        near = near[self.lambdas[near] == self.lambdas[near].max()]
        return int(near[0 if self.relax is None else self.relax[near].argmax()])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the scores against λ, with their standard errors and the choice of both rules."""
        best, lines = self.select(), []
        varied = {name: values for name, values in self._settings.items() if np.ptp(values) > 0}
        for start in dict.fromkeys(self.alike(index)[0] for index in (best, *range(len(self)))):
            label = ",\n".join(f"{name} {values[start]:g}" for name, values in varied.items())
            at = self.alike(start)
            lines.append(ScoreLine(label, self.lambdas[at], self.mean[at], self.se[at]))
        chosen = {"min": self.lambdas[best]}
        if np.isfinite(self.se[best]):
            chosen["1se"] = self.lambdas[self.select("1se")]
        title = metric_named(self.scoring).title
        return draw_scores(ax, lines, chosen, title, self.greater_is_better)

    def __repr__(self) -> str:
        best = self.select()
        return (
            f"<Curve: {counted(len(self), 'candidate')}, {counted(len(self.fold_scores), 'fold')}, "
            f"best {self.scoring} {self.mean[best]:.4g} at lambda {self.lambdas[best]:.4g}>"
        )


Rule: TypeAlias = Literal["min", "1se"] | Callable[[Curve], int]


def make_curve(
    lambdas: Floats,
    settings: Mapping[str, NDArray[Any]],
    scores: Floats,
    totals: Floats,
    variance: float,
    metric: Metric,
    weighting: str,
    selected: Positions | None = None,
) -> Curve:
    """From folds × candidates of the metric's base, or else from each fold's tables.

    `totals` has the weight of each fold's rows, and `variance` is that of their y.
    """
    if metric.of_table is None:
        weights = fold_weights(metric, scores, totals, weighting)
        base, se = pool(scores, weights)
        scorable = bool(np.count_nonzero(weights))
    else:
        base, se = pool_whole_folds(metric, scores, totals, weighting)
        scores, scorable = metric.of_table(scores), not np.isnan(base).all()
    if not scorable:
        raise unscorable(metric)
    if metric.loss is not None and np.isnan(base).all():
        raise ValueError(
            f"The scoring function {metric.name} gave NaN for every candidate, so none can be "
            "chosen. Make it return a number for each row."
        )
    # With a constant y, R² is undefined, but the squared error still ranks the candidates.
    variance = variance or 1.0
    mean, se = metric.from_base(base, variance), metric.se_from_base(base, se, variance)
    by_fold = metric.from_base(scores, variance)
    freeze([lambdas, *settings.values(), mean, se, by_fold, selected])
    scoring = metric.name, metric.greater_is_better
    return Curve(lambdas, settings, mean, se, by_fold, *scoring, selected)
