"""The checks of a batch of ridge targets, on arrays.

Those of the tuning give the codes that `choice` would. The checks of the data that read whole
columns are made for only the targets that a quick test cannot clear.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.choice import NO_SIGNAL
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._families.metrics import Metric
from nestnet._families.pooling import pool
from nestnet._tuning.grid import GAIN
from nestnet._tuning.ridge import Curves

Mask = NDArray[np.bool_]

NULL = Diagnostic("no_signal", f"The predictors gave no clear gain. {NO_SIGNAL}")
ADDS_NOTHING = Diagnostic(
    "no_signal", "The penalised columns add nothing clear: do not interpret their coefficients."
)
EDGE = Diagnostic(
    "grid_edge", "Tuning chose an end of the grid, where the score was still improving. Extend it."
)
UNSTABLE = Diagnostic(
    "unstable_folds", "One fold has many times the loss of the others. Look for outliers in it."
)
#: The rows on which the order of each y is compared with that of each column.
_GLANCE = 16


def null_and_edge(curves: Curves, metric: Metric) -> tuple[Mask, Mask]:
    """`null_choice` and `grid_edge` for each target that has some coefficient."""
    null, edge = np.zeros((2, len(curves.targets)), bool)
    (at,) = (
        (curves.counts > 1) & ((curves.chosen == 0) | (curves.chosen == curves.counts - 1))
    ).nonzero()
    if not len(at):
        return null, edge
    counts, smallest, each = curves.counts[at, None], curves.chosen[at] > 0, np.arange(len(at))
    # Each curve is read from the end that was chosen.
    steps = np.minimum(np.arange(curves.mean.shape[1]), counts - 1)
    order = at[:, None], np.where(smallest[:, None], counts - 1 - steps, steps)
    lambdas, mean = curves.lambdas[order], curves.mean[order]
    decades = np.abs(np.log10(lambdas / lambdas[:, :1]))
    half = np.where(decades > 0, np.abs(decades - 0.5), np.inf).argmin(axis=1)
    points = each[:, None], np.minimum(half[:, None], (counts - 1) // 2) * np.arange(3)
    near, far = (np.diff(mean[points]) / np.diff(1 / lambdas[points])).T
    swamped = np.where(counts[:, 0] < 3, smallest, (near / far > 0.75) & (near / far < 1.33))
    losses = (-mean if metric.greater_is_better else mean) + (metric.name == "r2")
    gain, largest = (
        losses[each, half] - losses[:, 0],
        np.where(smallest, losses[:, -1], losses[:, 0]),
    )
    matters = gain > np.maximum(GAIN * np.abs(losses[:, 0]), 1e-9 * np.abs(largest))
    null[at] = swamped & ~smallest
    edge[at] = ~null[at] & (matters | (smallest & (gain > 0) & swamped))
    return null, edge


def no_gain(
    metric: Metric, overall: Floats, by_fold: Floats, weights: Floats, repeats: int
) -> Mask:
    """Whether the gain is within a paired standard error. The last axis is (model, baseline)."""
    sign = -1 if metric.greater_is_better else 1
    better = sign * (overall[:, 1] - overall[:, 0]) > 1e-9 * np.abs(overall).min(axis=1)
    squared = by_fold ** (2 if metric.name == "rmse" else 1)
    gains, folds = sign * (squared[..., 1] - squared[..., 0]), np.count_nonzero(weights)
    mean, se = pool(np.nan_to_num(gains), weights)
    se = se * np.sqrt((folds - 1) / (folds / repeats - 1)) if folds > repeats else 0 * mean
    return np.asarray(~(better & (mean > se) | better & (gains.min(axis=0) > 0)))


def unstable(metric: Metric, scores: Floats, sizes: Positions) -> Mask:
    """Whether one of the first repeat's folds makes up much of the score, from folds × targets."""
    scored = ~np.isnan(scores).all(axis=1)
    if metric.whole_fold or scored.sum() < 3:
        return np.zeros(scores.shape[1], bool)
    losses, sizes = metric.as_loss(scores[scored]), sizes[scored]
    totals = losses * sizes[:, None]
    most, size = totals.max(axis=0), sizes[totals.argmax(axis=0)]
    others = np.sort(totals, axis=0)[:-1].sum(axis=0) / (sizes.sum() - size)
    limit = (4 + 30 / size) * (1 + 10 / (sizes.sum() - size)) * others
    return np.asarray((most / size > limit) & (limit > 0) & (4 * most >= totals.sum(axis=0)))


def may_have_far_values(y: Floats) -> Mask:
    """False for each row of `y` in which `outlier` could find none."""
    distances = np.abs(y - y.mean(axis=1, keepdims=True))
    large = (distances > distances.max(axis=1, keepdims=True) / 3).sum(axis=1)
    return np.asarray((large > 0) & ((large <= 3) | (y.shape[1] < 30)))


def may_be_columns(raw: RawColumns, y: Floats) -> Mask:
    """Whether, on a few rows, some column is in the order of each target or in its reverse."""
    rows = raw.sample(_GLANCE)[:_GLANCE]
    first, second = np.array([*combinations(range(len(rows)), 2)], dtype=np.intp).reshape(-1, 2).T
    orders = np.sign(y[:, rows[first]] - y[:, rows[second]]).astype(np.float32)
    pairs = np.abs(orders).sum(axis=1, keepdims=True)
    found = (pairs[:, 0] == 0) & (y.min(axis=1) < y.max(axis=1))

    def compare(cells: Floats, _: Positions) -> Mask:
        signs = np.nan_to_num(np.sign(cells[first] - cells[second])).astype(np.float32)
        for start in range(0, signs.shape[1], 2048):
            part = signs[:, start : start + 2048]
            agreement = np.abs(orders @ part)
            (near,) = (2 * agreement.max(axis=1) >= np.maximum(pairs[:, 0], 1)).nonzero()
            # No pair that both put in order goes the other way, and half of them are such pairs.
            whole = agreement[near] == np.abs(orders[near]) @ np.abs(part)
            found[near] |= (whole & (2 * agreement[near] >= pairs[near])).any(axis=1)
        return np.zeros(cells.shape[1], bool)

    raw.sift(rows, raw.stored_in(rows), compare)
    return np.asarray(found)
