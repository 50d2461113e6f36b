"""Pools the scores of folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nestnet._bridge import pool
from nestnet._common.types import Floats, Positions
from nestnet._families.metrics import Metric, weighted_mean


def fold_counts(totals: Floats, weighting: str) -> Floats:
    """From the weight of each fold's rows, what it counts for if it has a score."""
    return totals if weighting == "observation" else np.sign(totals)


def fold_weights(metric: Metric, scores: Floats, totals: Floats, weighting: str) -> Floats:
    """What each fold counts for. One with no weight, or that has no score, counts for 0."""
    weights = fold_counts(totals, weighting)
    return np.where(np.isnan(scores).all(axis=1), 0.0, weights) if metric.whole_fold else weights


def weigh_tables(tables: Floats, weights: Floats) -> Floats:
    """From folds × outcomes × candidates, each fold's term in the mean table."""
    shares = (weights / (weights.sum() or np.nan))[:, None, None]
    return np.where(shares == 0, 0.0, shares * tables)


def pool_tables(metric: Metric, tables: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From folds × outcomes × candidates: the score of the mean table, and each fold's part in it.

    The parts are the jackknife's pseudo-values, θ + (W − w) / w × (θ − θ without the fold). They
    stand in for the folds' own scores in a standard error, and equal them if the score is linear.
    """
    assert metric.of_table is not None
    total = (terms := weigh_tables(tables, weights)).sum(axis=0)
    with np.errstate(all="ignore"):
        score, shares = metric.of_table(total), (weights / weights.sum())[:, None]
        rest = metric.of_table((total - terms) / (1 - shares[..., None]))
        change = (score - rest) * (1 - shares) / shares
    return score, score + np.where(np.isfinite(change), change, 0.0)


def pool_whole_folds(
    metric: Metric, scores: Floats, totals: Floats, weighting: str
) -> tuple[Floats, Floats]:
    """`pool` of the folds that have a score, or of their tables."""
    weights = fold_weights(metric, scores.reshape(len(scores), -1), totals, weighting)
    if metric.of_table is None:
        return pool(scores, weights)
    score, parts = pool_tables(metric, scores, weights)
    return score, pool(parts, weights)[1]


def row_weights(weights: Floats | None, folds: Sequence[Positions], weighting: str) -> Floats:
    """What each held-out row counts for, fold after fold."""
    parts = [np.ones(len(rows)) if weights is None else weights[rows] for rows in folds]
    if weighting == "fold":
        parts = [part / (part.sum() or 1.0) for part in parts]
    return np.concatenate(parts)


def response_variance(y: Floats, weights: Floats | None, folds: list[Any], weighting: str) -> Any:
    """The variance of the held-out responses on the last axis, pooled as their losses are."""
    values = y.take(np.concatenate(folds), -1)
    values -= values[..., :1].copy()
    if weights is None and weighting == "observation":
        values -= values.sum(-1, keepdims=True) / values.shape[-1]
        return np.square(values, out=values).sum(-1) / values.shape[-1]
    pooled = row_weights(weights, folds, weighting)
    return weighted_mean((values - weighted_mean(values, pooled)[..., None]) ** 2, pooled)[()]


def wilson(rates: Floats | float, trials: float, quantile: float) -> tuple[float, float]:
    """Wilson's interval, which keeps a width at 0 and at 1. Each end may have its own rate."""
    steps, rates = np.array([-quantile, quantile]) / np.sqrt(trials), np.broadcast_to(rates, 2)
    ends = rates + steps**2 / 2 + steps * np.sqrt(rates * (1 - rates) + steps**2 / 4)
    # Rounding could leave a rate of 0 or 1 just outside its own interval.
    low, high = (ends / (1 + steps**2)).clip([0, rates[1]], [rates[0], 1]).tolist()
    return low, high


def unscorable(metric: Metric) -> ValueError:
    if metric.pairwise:
        fault = f"{metric.name} compares pairs of rows within a fold, and no fold has such a pair"
    elif metric.needs:
        fault = f"No held-out fold can be scored by {metric.name}: they have no {metric.needs}"
    else:
        return ValueError("No held-out row has a positive sample_weight. Change the weights or cv.")
    return ValueError(f"{fault}. Use fewer, larger folds, or another scoring.")


def effective_count(units: Positions, weights: Floats) -> float:
    """Kish's effective number of units, from each row's unit and weight: (Σw)² / Σw² over units."""
    return float(1 / np.sum(np.bincount(units, weights / weights.sum()) ** 2))
