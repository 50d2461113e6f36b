"""Tests of held-out scores, for one target or for an array of them."""

import math
from typing import Any

import numpy as np

from nestnet._bridge import pool
from nestnet._common.types import Floats, Positions
from nestnet._families.metrics import Metric


def beats(metric: Metric, score: Any, reference: Any) -> Any:
    """Whether the score is the better one by more than rounding."""
    lead = score - reference if metric.greater_is_better else reference - score
    return lead > 1e-9 * np.minimum(abs(reference), abs(score))


def fold_gains(metric: Metric, scores: Floats, references: Floats) -> Floats:
    """How much better each fold's score is, on the scale on which the folds are pooled."""
    if metric.name == "rmse":
        return references**2 - scores**2
    return scores - references if metric.greater_is_better else references - scores


def is_clear(gains: Floats, weights: Floats, repeats: int = 1) -> Any:
    """From folds × targets, whether each mean gain is over one standard error."""
    if (in_every_fold := gains.min(axis=0) > 0).all():
        return in_every_fold
    (mean, se), folds = pool(gains, weights), np.count_nonzero(weights)
    # Repeats add folds, but no new rows.
    margin = se * math.sqrt((folds - 1) / (folds / repeats - 1)) if folds > repeats else 0.0
    return in_every_fold | (mean == np.inf) | (mean > margin)


def unstable_fold(metric: Metric, scores: Floats, sizes: Positions) -> tuple[Positions, Floats]:
    """From folds × targets, each one's worst fold, and how many times the others' loss it has.

    That is NaN unless the fold is far worse than chance allows, and has a quarter of the loss.
    """
    scored, targets = np.flatnonzero(~np.isnan(scores).all(axis=1)), scores.shape[1]
    if metric.whole_fold or len(scored) < 3:
        return np.zeros(targets, np.intp), np.full(targets, np.nan)
    with np.errstate(all="ignore"):
        totals = metric.as_loss(scores[scored]) * sizes[scored, None]
        worst, ordered = scored[totals.argmax(axis=0)], np.sort(totals, axis=0)
        most, others, rows = ordered[-1], ordered[:-1].sum(axis=0), sizes[worst]
        other_rows = sizes[scored].sum() - rows
        ratio = (most / rows) / (others / other_rows)
    # Small folds vary more by chance, and so does the mean of few other rows.
    far = ratio > (4 + 30 / rows) * (1 + 10 / other_rows)
    is_share = (ordered[0] >= 0) & (others > 0) & (3 * most >= others)
    return worst, np.where(far & is_share, ratio, np.nan)
