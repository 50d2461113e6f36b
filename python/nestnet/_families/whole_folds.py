"""Pools the scores that have no loss for each row."""

import numpy as np

from nestnet._common.types import Floats
from nestnet._families.metrics import Metric
from nestnet._families.pooling import fold_weights, pool


def pool_tables(metric: Metric, tables: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From folds × outcomes × candidates: the score of the mean table, and each fold's part in it.

    The parts are the jackknife's pseudo-values, θ + (W − w) / w × (θ − θ without the fold). They
    stand in for the folds' own scores in a standard error, and equal them if the score is linear.
    """
    assert metric.of_table is not None
    shares = (weights / (weights.sum() or np.nan))[:, None]
    terms = np.where(shares[..., None] > 0, shares[..., None] * tables, 0.0)
    total = np.add.reduce(terms, 0)
    with np.errstate(all="ignore"):
        score, rest = metric.of_table(total), (total - terms) / (1 - shares[..., None])
        change = (score - metric.of_table(rest)) * (1 - shares) / shares
    score = score if weights.any() else np.full_like(score, np.nan)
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
