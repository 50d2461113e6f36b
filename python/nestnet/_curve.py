"""The cross-validation curve, and the rules that choose from it."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core, _metrics, _response, _vectors
from ._arguments import array_of, choice
from ._layout import counted
from ._metrics import Metric
from ._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """The held-out score of each candidate, with λ descending within each setting.

    Attributes
    ----------
    lambdas, l1_ratios : (candidates,) arrays.
    screens, relax : (candidates,) arrays of the other settings, or None if they are not in use.
    mean, se : (candidates,) arrays: the pooled score, and its standard error over folds.
    fold_scores : (folds, candidates) array, NaN for a fold that could not be scored.
    scoring : the name of the score.
    greater_is_better : whether a higher score is better.
    """

    lambdas: Floats
    l1_ratios: Floats
    screens: NDArray[np.intp] | None
    relax: Floats | None
    mean: Floats
    se: Floats
    fold_scores: Floats
    scoring: str
    greater_is_better: bool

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
        """Builds a curve from anybody's held-out predictions.

        Parameters
        ----------
        y : (rows,) responses, or labels of two classes for a classification score.
        predictions : (rows, candidates) predictions, or probabilities of the second class.
        lambdas : (candidates,) penalties, in any order. The curve sorts them.
        folds : (rows,) fold labels.
        l1_ratios : a number, or one for each candidate.
        """
        rows = len(y)
        ranks = (
            isinstance(scoring, str)
            and scoring != "deviance"
            and scoring in [m.name for m in _metrics.family_metrics("logistic")]
        )
        metric = _metrics.find_metric(scoring, "logistic" if ranks else "gaussian")
        weights = np.ones(rows) if sample_weight is None else _vectors.weights(sample_weight, rows)
        values = _vectors.numbers("predictions", predictions, rows, flat=False).reshape(rows, -1)
        penalties = array_of("lambdas", np.ravel(lambdas), 0, np.inf)
        if len(penalties) != values.shape[1]:
            raise ValueError(
                f"lambdas has {len(penalties)} values, but predictions has {values.shape[1]} "
                "columns. Give predictions as rows × candidates."
            )
        ratios = np.broadcast_to(np.asarray(l1_ratios, dtype=np.float64), penalties.shape)
        order = np.lexsort((-penalties, ratios))
        values = values.T[order]
        if ranks:
            truth, classes = _response.classification(y, rows, None)
            if len(classes) > 2 or values.min() < 0 or values.max() > 1:
                raise ValueError(
                    f"scoring={scoring!r} needs two classes, and probabilities as predictions."
                )
            with np.errstate(divide="ignore"):
                values = np.log(values) - np.log1p(-values)
        else:
            truth = _vectors.numbers("y", y, rows)[None]
        labels = _vectors.labels("folds", folds, rows)[1]
        tests = [np.flatnonzero(labels == k).astype(np.uint32) for k in range(labels.max() + 1)]

        def score(test: Any) -> Any:
            if metric.loss is not None:
                return _metrics.mean_losses(
                    metric.loss, truth[0, test], values[:, test], weights[test]
                )
            known = _core.Outcomes(
                _core.Family("binomial" if ranks else "gaussian"), truth, weights
            )
            return known.score(test, values.take(test, 1), [str(metric.base)])[:, 0]

        weighting = choice("weighting", weighting, ("observation", "fold"))
        scored = Scored(
            (penalties[order], ratios[order], None, None),
            np.array([score(test) for test in tests]),
            np.array([weights[test].sum() for test in tests]),
            _metrics.response_variance(truth[0], weights, tests, weighting),
        )
        return make_curves([scored], metric, weighting)[0]

    def __len__(self) -> int:
        return len(self.lambdas)

    def losses(self) -> Floats:
        """`mean`, with its sign changed if need be so that lower is better. NaN counts as worst."""
        return np.fmin(-self.mean if self.greater_is_better else self.mean, np.inf)

    def alike(self, index: int) -> NDArray[np.intp]:
        """The candidates that differ from this one in λ alone."""
        same = self.l1_ratios == self.l1_ratios[index]
        for setting in (self.screens, self.relax):
            if setting is not None:
                same &= setting == setting[index]
        return np.asarray(same).nonzero()[0]

    def select(self, rule: str | Callable[["Curve"], int] = "min") -> int:
        """The index of the candidate that `rule` chooses.

        "min" is the best, with the largest λ on a tie. "1se" is the largest λ within one standard
        error of it, at its `l1_ratio` and `screen`, and then the largest `relax`, as in glmnet. A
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
        least = float(losses.min())
        # Scores that differ only by the order of a sum are tied.
        tied = losses <= least + 1e-14 * abs(least) if math.isfinite(least) else losses == least
        best = int(np.where(tied, self.lambdas, -1.0).argmax())
        if rule == "min":
            return best
        choice("rule", rule, ("min", "1se"))
        if np.isfinite(least) and np.isnan(self.se[best]):
            raise ValueError(
                'rule="1se" needs a standard error, and one fold has none. Use rule="min", or at '
                "least two folds."
            )
        rivals = self.l1_ratios == self.l1_ratios[best]
        if self.screens is not None:
            rivals &= self.screens == self.screens[best]
        # An infinite best score has no standard error, and then every rival is as good.
        (near,) = (rivals & ~(losses > losses[best] + self.se[best])).nonzero()
        near = near[self.lambdas[near] == self.lambdas[near].max()]
        return int(near[0 if self.relax is None else self.relax[near].argmax()])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the scores against λ, with their standard errors and the choice of both rules."""
        from ._plots import plot_curve

        return plot_curve(self, ax)

    def __repr__(self) -> str:
        best = self.select()
        return (
            f"<Curve: {counted(len(self), 'candidate')}, {counted(len(self.fold_scores), 'fold')}, "
            f"best {self.scoring} {self.mean[best]:.4g} at lambda {self.lambdas[best]:.4g}>"
        )


class Scored(NamedTuple):
    """A tuning run's `scores`: folds × candidates of a metric's base."""

    #: Their λ, l1_ratio, screen and blend.
    candidates: tuple[Floats, Floats, Any, Any]
    scores: Floats
    #: The weight of each fold's rows, and the variance of their y.
    totals: Floats
    variance: float


def make_curves(runs: Sequence[Scored], metric: Metric, weighting: str) -> list[Curve]:
    weights = [_metrics.fold_weights(metric, run.scores, run.totals, weighting) for run in runs]
    if not all(map(np.count_nonzero, weights)):
        raise unscorable(metric)
    pooled = _metrics.pool_each([run.scores for run in runs], weights)
    if metric.loss is not None and any(np.isnan(mean).all() for mean, _ in pooled):
        raise ValueError(
            f"The scoring function {metric.name} gave NaN for every candidate, so none can be "
            "chosen. Make it return a number for each row."
        )
    return [_curve(run, metric, *own) for run, own in zip(runs, pooled, strict=True)]


def _curve(run: Scored, metric: Metric, base: Floats, se: Floats) -> Curve:
    # With a constant y, R² is undefined, but the squared error still ranks the candidates.
    variance = run.variance or 1.0
    mean = _metrics.derive(metric, base, variance)
    if metric.name in ("rmse", "r2"):
        # The distance at which the MSE is one standard error worse, so "1se" chooses alike.
        se = np.abs(_metrics.derive(metric, base + se, variance) - mean)
    fold_scores = _metrics.derive(metric, run.scores, variance)
    return Curve(*run.candidates, mean, se, fold_scores, metric.name, metric.greater_is_better)


def unscorable(metric: Metric) -> ValueError:
    if metric.pairwise:
        return ValueError(
            f"{metric.name} compares pairs of rows within a fold, and no fold has such a pair. Use "
            "fewer, larger folds, or another scoring."
        )
    return ValueError("No held-out row has a positive sample_weight. Change the weights or cv.")
