"""The scores: their names, their words, and the user's own losses."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from nestnet._common.types import Floats, Loss
from nestnet._families.base import Family


@dataclass(frozen=True)
class Metric:
    """`base` is the core's name for what is averaged within a fold, or None for a custom `loss`."""

    name: str
    base: str | None
    #: Its name and its units in a report, and what a gain is a share of if not the score itself.
    label: str
    units: str = "(your own loss)"
    loss_label: str | None = None
    greater_is_better: bool = False
    #: Whether it ranks pairs of rows, and so has no loss for each row.
    pairwise: bool = False
    loss: Loss | None = None
    #: For any other score with no loss for each row, what a fold must have to be scored.
    needs: str | None = None
    #: For such scores and the pairwise ones, the least and the greatest value.
    limits: tuple[float, float] = (0, 1)

    @property
    def whole_fold(self) -> bool:
        """Whether it has no loss for each row. A fold that cannot be scored is then skipped."""
        return self.pairwise or self.needs is not None

    @property
    def title(self) -> str:
        """The label at the start of a sentence. A user's function keeps its spelling."""
        return self.label[0].upper() + self.label[1:] if self.base else self.label

    def from_base(self, values: Any, variance: float) -> Any:
        """R² needs the `variance` of y, and is NaN if there is none."""
        if self.name == "r2":
            return 1 - values / (variance or np.nan)
        return np.sqrt(values) if self.name == "rmse" else values

    def as_loss(self, scores: Any) -> Any:
        """Scores as losses whose least is 0, and which add over rows."""
        if self.greater_is_better:
            return 1 - scores
        return scores * scores if self.name == "rmse" else scores


def _ranking(name: str, label: str) -> Metric:
    units, loss = "as a share of the pairs within a fold", "misranking of pairs"
    return Metric(name, name, label, units, loss, greater_is_better=True, pairwise=True)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", "mse", "MSE", "in squared units of y"),
        Metric("rmse", "mse", "RMSE", "in units of y"),
        Metric("mae", "mae", "MAE", "in units of y"),
        Metric("r2", "mse", "R²", "as a share of the variance of y", "squared error", True),
        Metric(
            "correlation",
            "correlation",
            "correlation",
            "of the predictions with y within a fold",
            "shortfall from a correlation of 1",
            greater_is_better=True,
            needs="variation in y",
            limits=(-1, 1),
        ),
        Metric("log_loss", "log_loss", "log loss", "in nats per row"),
        Metric("error", "error", "error rate", "as a share of rows"),
        Metric("brier", "brier", "Brier score", "in squared probability"),
        Metric("deviance", "deviance", "deviance", "per row"),
        _ranking("auc", "AUC"),
        _ranking("concordance", "concordance"),
    )
}

#: The scores that `horizons` adds, by what comes before the "@" in their names.
_AT_HORIZON = {
    "auc": METRICS["auc"],
    "brier": replace(METRICS["brier"], needs="row with a prediction"),
    "uno": _ranking("concordance", "Uno's C"),
}


MetricName: TypeAlias = Literal[
    "mse",
    "rmse",
    "mae",
    "r2",
    "correlation",
    "log_loss",
    "error",
    "brier",
    "deviance",
    "auc",
    "concordance",
]


def metric_named(name: str) -> Metric:
    """The metric that a result was scored by. Of a user's loss, only the name is kept."""
    kind, at, horizon = name.partition("@")
    if at and (metric := _AT_HORIZON.get(kind)):
        return replace(metric, name=name, label=f"{metric.label} at {horizon}")
    return METRICS.get(name) or Metric(name, None, name)


def find_metric(value: Any, family: Family, argument: str = "scoring") -> Metric:
    if callable(value):
        _check_loss(value, argument)
        name = getattr(value, "__name__", "<lambda>")
        name = "custom" if name == "<lambda>" else f"custom_{name}" if name in METRICS else name
        return Metric(name, None, name, loss=value)
    known = family.metrics + family.more_metrics
    if isinstance(value, str) and value in known:
        return METRICS[value]
    names = ", ".join(map(repr, known))
    raise ValueError(
        f"{argument} must be one of {names} for this model, or a function loss(y, predictions), "
        f"not {value!r}."
    )


def _check_loss(loss: Loss, argument: str) -> None:
    try:
        inspect.signature(loss).bind(None, None)
    except ValueError:
        # Some built-in functions have no signature to check.
        pass
    except TypeError:
        raise TypeError(
            f"{argument} takes a name such as 'mae' or 'auc', or a function loss(y, predictions) "
            f"that gives each row's loss, not a scikit-learn scorer or the like: {loss!r}."
        ) from None


def custom_losses(loss: Loss, y: Any, predictions: Floats) -> Floats:
    # The function gets copies, since it may work in place.
    losses = np.asarray(loss(y.copy(), predictions.copy()), dtype=np.float64)
    if losses.shape != (len(y),):
        raise ValueError(
            f"A custom scoring function must return each row's loss, with shape {(len(y),)}, but "
            f"it returned shape {losses.shape}. Leave out the averaging."
        )
    return losses


def mean_losses(loss: Loss, y: Any, predictions: Iterable[Floats], weights: Floats) -> Floats:
    """The weighted mean of a user's loss, for each model's predictions."""
    losses = (custom_losses(loss, y, means) for means in predictions)
    return np.array([weighted_mean(by_row, weights) for by_row in losses])


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """The weighted mean along the last axis, or NaN if nothing has weight."""
    used = weights > 0
    total = (values.compress(used, axis=-1) * weights[used]).sum(axis=-1)
    return np.asarray(total / (weights.sum() or np.nan))
