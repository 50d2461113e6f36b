"""The scores: their names, their words, and the user's own losses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import sklearn.metrics

from nestnet._common.types import Floats, Loss
from nestnet._families import confusion
from nestnet._families.base import Family
from nestnet._families.score import Score, takes


@dataclass(frozen=True)
class Metric:
    """`base` is the core's name for what is averaged within a fold, or None if Python finds it."""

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
    function: Score | None = None
    #: For a score of predicted labels, its value from their table, which is what folds average.
    of_table: Callable[[Floats], Floats] | None = None
    #: Whether it sets the class of interest against the rest.
    of_one_class: bool = False
    #: Whether neither end is better, so that it can only be reported.
    only_reported: bool = False

    @property
    def pooled(self) -> bool:
        """Whether it is taken once, over the held-out rows of all the folds."""
        return self.of_table is not None or self.only_reported

    @property
    def is_users(self) -> bool:
        return self.base is None and self.name not in METRICS

    @property
    def whole_fold(self) -> bool:
        """Whether it has no loss for each row. A fold that cannot be scored is then skipped."""
        return self.pairwise or self.needs is not None

    @property
    def title(self) -> str:
        """The label at the start of a sentence. A user's function keeps its spelling."""
        return self.label if self.is_users else self.label[0].upper() + self.label[1:]

    def from_base(self, values: Any, variance: Any) -> Any:
        """R² needs the `variance` of y, which broadcasts, and is NaN where there is none."""
        if self.name == "r2":
            return 1 - values / np.where(variance == 0, np.nan, variance)
        return np.sqrt(values) if self.name == "rmse" else values

    def se_from_base(self, base: Floats, se: Floats, variance: Any) -> Any:
        """How far the score moves if its base is one `se` worse, so that "1se" chooses alike."""
        if self.name not in ("rmse", "r2"):
            return se
        return np.abs(self.from_base(base + se, variance) - self.from_base(base, variance))

    def as_loss(self, scores: Any) -> Any:
        """Scores as losses whose least is 0, and which add over rows; NaN if there is no best."""
        if self.greater_is_better:
            return (np.nan if self.is_users else 1) - scores
        return scores * scores if self.name == "rmse" else scores


def _ranking(name: str, label: str) -> Metric:
    units, loss = "as a share of the pairs within a fold", "misranking of pairs"
    return Metric(name, name, label, units, loss, greater_is_better=True, pairwise=True)


def _share(name: str, units: str, shortfall: str, **more: Any) -> Metric:
    """A score of classes whose best is 1."""
    label = "MCC" if name == "mcc" else name.replace("_", " ")
    return Metric(name, None, label, units, shortfall, True, needs=_TWO_CLASSES, **more)


def _calibration(name: str) -> Metric:
    label, units, limits = name.replace("_", " "), "on the scale of the link", (-np.inf, np.inf)
    return Metric(name, None, label, units, needs="rows", limits=limits, only_reported=True)


_TWO_CLASSES = "pair of rows from two classes"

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
        _share(
            "average_precision",
            "within a fold",
            "shortfall from an average precision of 1",
            of_one_class=True,
        ),
        _share(
            "balanced_accuracy",
            "as the mean share of a class that is found",
            "balanced error rate",
            of_table=confusion.balanced_accuracy,
        ),
        _share(
            "mcc",
            "as the correlation of predicted and true labels",
            "shortfall from an MCC of 1",
            of_table=confusion.mcc,
            limits=(-1, 1),
        ),
        _share(
            "sensitivity",
            "as a share of the positive rows",
            "share of missed positives",
            of_table=confusion.sensitivity,
            of_one_class=True,
        ),
        _share(
            "specificity",
            "as a share of the negative rows",
            "false positive rate",
            of_table=confusion.specificity,
            of_one_class=True,
        ),
        _share(
            "precision",
            "as a share of the rows called positive",
            "share of false discoveries",
            of_table=confusion.precision,
            of_one_class=True,
        ),
        _calibration("calibration_slope"),
        _calibration("calibration_intercept"),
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
    "average_precision",
    "balanced_accuracy",
    "mcc",
    "sensitivity",
    "specificity",
    "precision",
]


def metric_named(name: str, greater_is_better: bool = False) -> Metric:
    """The metric that a result was scored by. A user's keeps only its name and direction."""
    kind, at, horizon = name.partition("@")
    if at and (metric := _AT_HORIZON.get(kind)):
        return replace(metric, name=name, label=f"{metric.label} at {horizon}")
    units = f"(your own {'score' if greater_is_better else 'loss'})"
    return METRICS.get(name) or Metric(name, None, name, units, None, greater_is_better)


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "<lambda>")
    return "custom" if name == "<lambda>" else f"custom_{name}" if name in METRICS else name


_BY_HORIZONS = (
    " For the AUC, Brier score and Uno's C at a time t, pass horizons=[t] to nested_cv or "
    "evaluate. They are reported, and cannot be tuned by."
)


def find_metric(
    value: Any, family: Family, argument: str = "scoring", likeliest: bool = True
) -> Metric:
    """Unless a classifier predicts the `likeliest` class, its errors depend on its threshold."""
    if isinstance(value, Score):
        named = metric_named(_name_of(value.function), bool(value.greater_is_better))
        limits = (-np.inf, np.inf)
        return replace(
            named, function=value, needs="value but NaN", limits=limits, of_one_class=True
        )
    if callable(value):
        if not takes(value, None, None):
            raise TypeError(
                f"{argument} takes a name such as 'mae' or 'auc', or a function "
                "loss(y, predictions) that gives each row's loss, not a scikit-learn scorer or the "
                f"like: {value!r}."
            )
        name = _name_of(value)
        if vars(sklearn.metrics).get(getattr(value, "__name__", "")) is value:
            raise ValueError(
                f"{argument} has scikit-learn's {value.__name__}, which gives one number for a "
                f"whole fold, not each row's loss. Pass nestnet.Score({value.__name__})."
            )
        return Metric(name, None, name, loss=value)
    known = family.metrics + family.more_metrics
    if isinstance(value, str) and value in known:
        if METRICS[value].only_reported and argument == "scoring":
            raise ValueError(
                f"scoring cannot be {value!r}, which is best neither high nor low. Report it with "
                f"nested_cv(..., metrics=[{value!r}])."
            )
        if value == "error" and not likeliest:
            return replace(METRICS[value], base=None, needs=_TWO_CLASSES, of_table=confusion.error)
        return METRICS[value]
    if argument == "scoring":
        known = tuple(name for name in known if not METRICS[name].only_reported)
    names = ", ".join(map(repr, known))
    timed = family.has_hazard and str(value).lower().startswith(("auc", "brier", "uno"))
    raise ValueError(
        f"{argument} must be one of {names} for this model, or a function loss(y, predictions), "
        f"or a Score, not {value!r}.{_BY_HORIZONS * timed}"
    )


def custom_losses(loss: Loss, y: Any, predictions: Floats) -> Floats:
    # The function gets copies, since it may work in place.
    losses = np.asarray(loss(y.copy(), predictions.copy()), dtype=np.float64)
    if losses.shape != (len(y),):
        raise ValueError(
            f"A custom scoring function must return each row's loss, with shape {(len(y),)}, but "
            f"it returned shape {losses.shape}. Leave out the averaging, or wrap it in "
            "nestnet.Score."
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
