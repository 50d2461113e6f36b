"""The scores that are taken once, over the held-out rows of all the folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._engine.calibration import calibration_intercept, calibration_slope
from nestnet._families.confusion import by_chance
from nestnet._families.fold_scores import HeldOut, statistics
from nestnet._families.metrics import Metric
from nestnet._families.whole_folds import pool_tables
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: The position of the baseline among a fold's models, after the tuned one.
_BASELINE = 1


class Predicted(NamedTuple):
    """A fold's rows, with models × outputs × rows without offsets, and each model's threshold."""

    rows: Positions
    eta: Floats
    thresholds: Sequence[float]
    #: Whether the model after the tuned one is the baseline.
    has_baseline: bool = True


class Pooled(NamedTuple):
    """A score for each model; and as folds × models, each fold's own and its part in the score."""

    score: Floats
    by_fold: Floats
    contributions: Floats
    #: What each fold counts for.
    counts: Floats


def pooled_score(
    data: Data, options: Options, metric: Metric, folds: Sequence[Predicted], target: int
) -> Pooled:
    totals = np.array([data.weight_of(fold.rows).sum() for fold in folds])
    counts = totals if options.weighting == "observation" else np.sign(totals)
    if metric.of_table is None:
        scales = counts / np.where(totals > 0, totals, 1.0)
        score = _calibration(data, options, metric, folds, scales, target)
        unknown = np.full((len(folds), len(score)), np.nan)
        return Pooled(score, unknown, unknown, counts)
    tables = np.array([_table(data, metric, fold) for fold in folds])
    has_baseline = folds[0].has_baseline and tables.shape[-1] > _BASELINE
    # A model with no predictors gives all rows one label, whichever its threshold implies. Labels
    # drawn at random as often as the tuned model's show what its scores are worth.
    if has_baseline and data.offset is None and metric.greater_is_better and counts.any():
        tuned = np.average(tables[counts > 0, :, :1], axis=0, weights=counts[counts > 0])
        tables[..., [_BASELINE]] = by_chance(tables[..., :1], tuned)
    score, contributions = pool_tables(metric, tables, counts)
    return Pooled(score, metric.of_table(tables), contributions, counts)


def fill_pooled(
    scores: Floats,
    data: Data,
    options: Options,
    metrics: Sequence[Metric],
    fold: Predicted,
    target: int = 0,
) -> Floats:
    """Completes models × `metrics` from a `HeldOutScorer`, with the pooled scores of one fold."""
    for at, metric in enumerate(metrics):
        if metric.pooled:
            scores[:, at] = pooled_score(data, options, metric, [fold], target).score
    return scores


def _table(data: Data, metric: Metric, fold: Predicted) -> Floats:
    held_out = HeldOut(data.response, fold.rows, data.weight_of(fold.rows))
    eta = data.with_offset(fold.rows, fold.eta)
    return statistics(metric, held_out, eta, data.decision, fold.thresholds[: len(eta)])


def _calibration(
    data: Data,
    options: Options,
    metric: Metric,
    folds: Sequence[Predicted],
    scales: Floats,
    target: int,
) -> Floats:
    """`scales` has the factor of the weights in each fold."""
    rows = np.concatenate([fold.rows for fold in folds])
    sizes = [len(fold.rows) for fold in folds]
    weights = data.weight_of(rows) * scales.repeat(sizes)
    if not (used := weights > 0).any():
        return np.full(len(folds[0].eta), np.nan)
    held_out = HeldOut(data.response, rows[used], weights[used], target)
    offset = None if data.offset is None else data.offset.take(held_out.rows, 1)
    etas = np.concatenate([fold.eta[:, 0] for fold in folds], axis=1)[:, used]
    if metric.name == "calibration_intercept":
        return np.array([calibration_intercept(options, held_out, eta, offset) for eta in etas])
    # Models with no predictors differ between folds only by their intercepts, which have no slope.
    flat = np.all([(fold.eta == fold.eta[..., :1]).all(axis=(1, 2)) for fold in folds], axis=0)
    return np.array(
        [
            np.nan
            if (model == _BASELINE and folds[0].has_baseline) or (flat[model] and max(sizes) > 1)
            else calibration_slope(options, held_out, eta, offset)
            for model, eta in enumerate(etas)
        ]
    )
