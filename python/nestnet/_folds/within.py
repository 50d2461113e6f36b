"""The folds that tune a model inside one training set of a tuning run."""

import numbers
from dataclasses import replace

import numpy as np

from nestnet._common.types import Cells
from nestnet._folds.plan import follows_policy, is_leave_one_out
from nestnet._folds.policy import Policy
from nestnet._folds.splits import ONLY_TRAINS, Splits
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: The most folds that are used again. With more, their training sets would number in the hundreds.
_MOST_FOLDS = 20


def splits_within(
    data: Data, options: Options, policy: Policy, splits: Splits, left_out: Cells
) -> Splits:
    """Splits of the rows outside `left_out`, which are a training set of `splits`.

    They are its other folds if there are two or more, since those share their training sets.
    Otherwise they are new, and keep apart whatever `splits` does.
    """
    if len(splits) <= _MOST_FOLDS + 1 and len(pairs := _other_folds(splits, left_out)) > 1:
        return Splits(splits.labels, splits.cells, pairs, left_out, splits.design, splits.labelling)
    cv, rows = options.cv, splits.rows_without(left_out)
    if not (follows_policy(cv) or is_leave_one_out(cv)):
        policy = Policy.of_outer(data, cv, [splits])
    units = policy.parts if policy.keeps_parts else policy.groups
    if units is not None and len({*units[rows].tolist()} - {ONLY_TRAINS}) < 2:
        # One group can only be split by its rows. No score that is reported rests on these folds.
        policy = replace(policy, groups=None, parts=None)
    # An early training set may have too few times for the count that was asked of all the rows.
    counted = isinstance(cv, numbers.Integral) and policy.time is None
    count = min(int(cv), _MOST_FOLDS, len(rows)) if counted else None
    try:
        folds = policy.folds(rows, count, data.response.stratify_by, options.seed)
    except ValueError as error:
        raise ValueError(
            "adaptive=True tunes a first fit inside every training set, inner ones too, and one of "
            f"{len(rows):,} rows has too few rows or times to split. Make the smallest training "
            "set larger, or give a single value in lambdas."
        ) from error
    return folds.placed(rows, data.rows)


def _other_folds(splits: Splits, left_out: Cells) -> tuple[tuple[Cells, Cells], ...]:
    """The pairs that test only rows of the training set, without the cells that it leaves out."""
    sizes, pairs = np.bincount(splits.labels, minlength=splits.cells).tolist(), []
    for out, test in splits.pairs:
        if set(test).isdisjoint(left_out):
            both = tuple(sorted({*out, *left_out}))
            training = len(splits.labels) - sum(sizes[cell] for cell in both)
            # A moving window can leave an earlier fold a mere sliver of this training set.
            sliver = out != tuple(sorted(splits.outside + test)) and (
                2 * training < sum(sizes[cell] for cell in test)
            )
            if training and not sliver:
                pairs.append((both, test))
    return tuple(pairs)
