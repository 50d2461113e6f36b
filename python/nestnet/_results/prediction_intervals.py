"""CV+ intervals for new responses, after Barber, Candès, Ramdas and Tibshirani."""

import warnings
from typing import Any

import numpy as np

from nestnet._columns import vectors
from nestnet._common.arguments import confidence_level
from nestnet._common.types import Floats
from nestnet._families.regression import Regression
from nestnet._results.record import AssessmentRecord

#: At most, enough halvings to bring any two floats of like size together.
_HALVINGS = 64


def predict_interval(result: AssessmentRecord, X: Any, level: Any, offset: Any) -> Floats:
    """The ends are quantiles, over held-out rows, of their fold's prediction ∓ their |residual|."""
    level, family = confidence_level("level", level), result.model._fitted.family
    _check(result)
    shares, needed = _shares(result, level)
    residuals, cumulative = [], []
    for fold in result.folds:
        test = fold.test
        sizes = np.abs(result.y[test] - fold.predictions)[shares[test] > 0]
        order = np.argsort(sizes)
        residuals.append(np.r_[-np.inf, sizes[order], np.inf])
        cumulative.append(np.r_[0, np.cumsum(shares[test][shares[test] > 0][order])])
    # The final model checks X, and warns of the levels that no training set had.
    models: list[Any] = [result.model, *(fold.model for fold in result.folds)]
    models[0].predict(X, offset)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        means = np.array([model.predict(X, offset) for model in models[1:]])
    ends = [sign * _quantile(sign * means, residuals, cumulative, needed) for sign in (-1, 1)]
    return np.column_stack(ends).clip(0 if family.log_link else -np.inf, np.inf)


def _check(result: AssessmentRecord) -> None:
    family = result.model._fitted.family
    if not isinstance(family, Regression) or result.y.ndim > 1:
        raise ValueError(
            f"predict_interval gives a range for one number, which a {family.title} model does not "
            "predict. Use result.model.predict_proba for classes, predict_survival for times, or a "
            "model of its own for each of several responses."
        )
    if not all(fold.splits.is_partition for fold in result.folds if fold.index == 0):
        raise ValueError(
            "predict_interval needs folds that hold out each row once and train on all the others, "
            "and new rows that are like the old. Folds in time order, or a single split, give "
            "neither. If time does not matter, leave it out and pass a count as cv."
        )
    if result.n_groups is not None and result.groups is None:
        raise ValueError(
            "predict_interval needs each row's group, which this result was saved without. Run "
            "nested_cv again."
        )


def _shares(result: AssessmentRecord, level: float) -> tuple[Floats, float]:
    """What each row counts for, so that each group counts for 1, and the count to be reached."""
    rows = len(result.y)
    used = np.ones(rows) if result.sample_weight is None else 1.0 * (result.sample_weight > 0)
    groups = result.groups
    codes = np.arange(rows) if groups is None else vectors.labels("groups", groups, rows)[1]
    sizes = np.bincount(codes, used)
    count = int(np.count_nonzero(sizes))
    # The new row is one more group, whose residual may be the largest. Sums of shares are rounded.
    needed = level * (count + 1) * (1 - 1e-10)
    if needed > count:
        unit = "rows" if groups is None else "groups"
        raise ValueError(
            f"level={level:g} needs at least {np.ceil(level / (1 - level) - 1e-6):.0f} {unit}, but "
            f"there are {count}. Use a level of {count}/{count + 1} or less."
        )
    return used / np.maximum(sizes[codes], 1), needed * len(result.repeat_scores)


def _quantile(
    means: Floats, residuals: list[Floats], cumulative: list[Floats], needed: float
) -> Floats:
    """For each new row, the least t such that the rows with mean + residual ≤ t count for `needed`.

    `means` is folds × new rows, and each fold's `residuals` ascend from −∞ to ∞. Bisection spares a
    sort of them all for each new row. Both ends snap to such sums, and so soon meet.
    """
    # t would be a mean plus this quantile of all the residuals, if the folds' means were equal.
    pooled = np.concatenate([sizes[1:-1] for sizes in residuals])
    order, shares = np.argsort(pooled), np.concatenate([np.diff(each) for each in cumulative])
    common = pooled[order[np.cumsum(shares[order]).searchsorted(needed)]]
    low, high = means.min(axis=0) + common, means.max(axis=0) + common
    rounding = 4 * np.spacing(np.abs(means).max(axis=0) + common)
    for _ in range(_HALVINGS):
        (open_,) = (high - low > rounding).nonzero()
        if not len(open_):
            break
        middle = (low[open_] + high[open_]) / 2
        reached, below, above = np.zeros(len(middle)), low[open_], high[open_]
        for mean, sizes, counts in zip(means[:, open_], residuals, cumulative, strict=True):
            at = sizes[1:-1].searchsorted(middle - mean, "right")
            reached += counts[at]
            below, above = (
                np.maximum(below, mean + sizes[at]),
                np.minimum(above, mean + sizes[at + 1]),
            )
        enough = reached >= needed
        high[open_[enough]], low[open_[~enough]] = below[enough], above[~enough]
    return np.asarray(high)
