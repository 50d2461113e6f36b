"""The scores, and how the scores of folds are pooled."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._response import REGRESSION
from ._types import Floats, Loss

_CLASSES = ("logistic",)


@dataclass(frozen=True)
class Metric:
    """`base` is the core's name for what is averaged within a fold, or None for a custom `loss`."""

    name: str
    label: str
    base: str | None
    families: tuple[str, ...] = ()
    greater_is_better: bool = False
    loss: Loss | None = None

    @property
    def pairwise(self) -> bool:
        return self.base in ("auc", "concordance")


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", "MSE", "mse", REGRESSION),
        Metric("rmse", "RMSE", "mse", REGRESSION),
        Metric("mae", "MAE", "mae", REGRESSION),
        Metric("r2", "R²", "mse", REGRESSION, greater_is_better=True),
        Metric("log_loss", "log loss", "log_loss", _CLASSES),
        Metric("error", "error rate", "error", _CLASSES),
        Metric("brier", "Brier score", "brier", _CLASSES),
        Metric("auc", "AUC", "auc", _CLASSES, greater_is_better=True),
        Metric("deviance", "deviance", "deviance", (*REGRESSION, *_CLASSES, "cox")),
        Metric("concordance", "concordance", "concordance", ("cox",), greater_is_better=True),
    )
}


def default_scoring(family: str) -> str:
    return {"gaussian": "mse", "logistic": "log_loss"}.get(family, "deviance")


def family_metrics(family: str) -> list[Metric]:
    return [metric for metric in METRICS.values() if family in metric.families]


def find_metric(value: Any, family: str, argument: str = "scoring") -> Metric:
    if callable(value):
        _check_loss(value, argument)
        name = getattr(value, "__name__", "<lambda>")
        name = "custom" if name == "<lambda>" else f"custom_{name}" if name in METRICS else name
        return Metric(name, name, None, loss=value)
    if isinstance(value, str) and value in METRICS and family in METRICS[value].families:
        return METRICS[value]
    names = ", ".join(repr(metric.name) for metric in family_metrics(family))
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
    return np.array([average(custom_losses(loss, y, own), weights) for own in predictions])


def average(values: Floats, weights: Floats) -> Floats:
    """The weighted mean along the last axis, or NaN if nothing has weight."""
    used = weights > 0
    total = (values.compress(used, axis=-1) * weights[used]).sum(axis=-1)
    return np.asarray(total / (weights.sum() or np.nan))


def fold_weights(metric: Metric, scores: Floats, totals: Floats, weighting: str) -> Floats:
    """What each fold counts for. One with no weight, or with no pair to rank, counts for 0."""
    weights = totals if weighting == "observation" else np.sign(totals)
    return np.where(np.isnan(scores).all(axis=1), 0.0, weights) if metric.pairwise else weights


def pool(scores: Floats, weights: Floats, se: bool = True) -> tuple[Floats, Floats]:
    """From folds × candidates, each one's weighted mean and, if wanted, its standard error."""
    if np.count_nonzero(weights) < len(weights):
        scores, weights = scores[weights > 0], weights[weights > 0]
    if len(weights) < 2:
        unknown = np.full(scores.shape[1], np.nan)
        return scores[0] if len(weights) else unknown, unknown
    return _pool(scores, weights, se)


def pool_each(scores: Sequence[Floats], weights: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
    """`pool` for each pair, to the same bits. Those of one shape go together, which is quicker."""
    alike: dict[tuple[int, ...], list[int]] = {}
    for at, own in enumerate(scores):
        if min(own.shape) > 1 and np.count_nonzero(weights[at]) == len(own):
            alike.setdefault(own.shape, []).append(at)
    pooled: dict[int, tuple[Floats, Floats]] = {}
    for same in alike.values():
        stacks = np.array([scores[at] for at in same]), np.array([weights[at] for at in same])
        means, errors = _pool(*stacks, se=True)
        pooled |= {at: (means[k].copy(), errors[k].copy()) for k, at in enumerate(same)}
    return [pooled.get(at) or pool(scores[at], weights[at]) for at in range(len(scores))]


def _pool(scores: Floats, weights: Floats, se: bool) -> tuple[Floats, Floats]:
    shares = (weights / np.add.reduce(weights, -1, keepdims=True))[..., None]
    with np.errstate(all="ignore"):
        # Summing down the columns treats every candidate alike, so that equal ones tie exactly.
        mean = np.add.reduce(np.multiply(shares, scores, order="C"), -2)
        if not se:
            return mean, mean[:0]
        # Deviations are squared relative to the mean, which keeps them in range in any units.
        size = np.abs(mean) + 1e-300
        relative = (scores - mean[..., None, :]) / size[..., None, :]
        squares = np.multiply(shares / (weights.shape[-1] - 1) * relative, relative, order="C")
        return mean, size * np.sqrt(np.add.reduce(squares, -2))


def response_variance(y: Floats, weights: Floats | None, folds: list[Any], weighting: str) -> float:
    """The variance of the held-out responses, pooled as their losses are."""
    values = np.concatenate([y.take(rows) for rows in folds])
    values -= values[0]
    if weights is None and weighting == "observation":
        values -= values.sum() / len(values)
        return float(np.square(values, out=values).sum() / len(values))
    parts = [np.ones(len(rows)) if weights is None else weights[rows] for rows in folds]
    if weighting == "fold":
        parts = [part / (part.sum() or 1.0) for part in parts]
    pooled = np.concatenate(parts)
    return float(average((values - average(values, pooled)) ** 2, pooled))


def derive(metric: Metric, values: Any, variance: float) -> Any:
    """The metric from its base. R² needs the `variance` of y, and is NaN if there is none."""
    if metric.name == "r2":
        return 1 - values / (variance or np.nan)
    return np.sqrt(values) if metric.name == "rmse" else values
