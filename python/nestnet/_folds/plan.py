"""Turns any form of `cv` into splits, at both levels."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestnet._common.arguments import count
from nestnet._common.stored import changed
from nestnet._common.types import Cells, Positions
from nestnet._folds import memory, supplied
from nestnet._folds.policy import DEFAULT_FOLDS, Policy
from nestnet._folds.splits import ONLY_TRAINS, Splits
from nestnet._folds.supplied import follows_policy, is_leave_one_out
from nestnet._folds.survival import require_subjects, require_whole_sets
from nestnet._folds.time_folds import TimeFolds
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: Outer partitions of these sizes also serve as the tuning folds. So do three whole parts.
_SHAREABLE = range(4, 21)
#: The most folds that are used again. With more, their training sets would number in the hundreds.
_MOST_FOLDS = 20


@dataclass
class Plan:
    """The splits of a nested run: `outer` for each repeat, and what tunes each of their folds.

    `final` tunes the model on all rows. It is None for a single split, whose model is final.
    """

    outer: list[Splits]
    inner: list[list[Splits]]
    final: Splits | None
    #: The `cv` that the outer splits were made from.
    asked: Any
    policy: Policy

    @property
    def runs(self) -> list[Splits]:
        """The splits of every tuning run: each outer fold's, with the final model's last."""
        runs = [splits for inner in self.inner for splits in inner]
        return runs if self.final is None else [*runs, self.final]

    @property
    def names_parts(self) -> bool:
        """Whether the user chose the policy's parts row by row, in labels or one set of pairs."""
        chosen = len(self.outer) == 1 and not supplied.is_splitter(self.asked)
        return chosen and self.policy.parts is not None


def make_plan(data: Data, options: Options, cv: Any, repeats: int, seed: int) -> Plan:
    cv = DEFAULT_FOLDS if cv is None else cv
    if count("repeats", repeats) > 1 and not (_is_count(cv) and data.time is None):
        raise ValueError(
            "repeats draws new shuffled folds, so it needs cv to be a count, and no time. With "
            "these folds every repeat would be the same: leave repeats at 1."
        )
    # Very many splits take long to make, so those that can be counted are weighed first.
    folds, times = supplied.count_splits(data, cv)
    if not _is_count(cv) or cv <= data.rows or data.groups is not None:
        shared = options.cv is None and folds in _SHAREABLE
        memory.require(data, options, folds, times * int(repeats), shared=shared)
    return _plan(data, options, cv, *_outer(data, cv, repeats, seed))


def plan_like(other: Plan, data: Data, options: Options) -> Plan:
    """The plan of another model, on the same outer splits and under the same policy."""
    return _plan(data, options, other.asked, other.outer, other.policy)


def _plan(data: Data, options: Options, cv: Any, outer: list[Splits], policy: Policy) -> Plan:
    if policy.time is None and not policy.keeps_parts:
        require_subjects(data)
    shared = [options.cv is None and _can_tune(splits, policy, len(outer)) for splits in outer]
    memory.require(data, options, len(outer[0]), len(outer), shared=shared[0])
    inner = [
        [inner_splits(data, options, policy, splits, out, reuse) for out, _ in splits.pairs]
        for splits, reuse in zip(outer, shared, strict=True)
    ]
    for splits in (outer[0], inner[0][0]):
        require_whole_sets(data, splits)
    final = None
    if len(outer) > 1 or len(outer[0]) > 1:
        final = outer[0] if options.tunes and shared[0] else tuning_splits(data, options, policy)
    return Plan(outer, inner, final, cv, policy)


def _can_tune(outer: Splits, policy: Policy, repeats: int) -> bool:
    if policy.keeps_parts and repeats == 1:
        return len(outer) <= _SHAREABLE[-1]
    return len(outer) in _SHAREABLE and outer.is_partition


def inner_splits(
    data: Data, options: Options, policy: Policy, outer: Splits, left_out: Cells, reuse: bool
) -> Splits:
    """The splits that tune a model without the cells `left_out`. They may `reuse` `outer`."""
    if options.tunes and reuse:
        return outer.without(left_out)
    outside = tuple(sorted((*outer.outside, *left_out)))
    if not options.tunes:
        return Splits(outer.labels, outer.cells, (), outside, labelling=outer.labelling)
    rows = outer.rows_without(outside)
    return split_rows(data, policy, rows, options.cv, options.seed).placed(rows, data.rows)


def tuning_splits(data: Data, options: Options, policy: Policy | None = None) -> Splits:
    """The splits that tune a model on all rows."""
    if not options.tunes:
        return Splits.whole(data.rows)
    memory.require_tuning(data, options)
    cv = options.cv
    # Labels and pairs are the user's own word on which rows belong together.
    if policy is None and data.time is None and (follows_policy(cv) or supplied.is_splitter(cv)):
        require_subjects(data)
    policy = policy or Policy.of_data(data)
    splits = split_rows(data, policy, np.arange(data.rows), cv, options.seed)
    require_whole_sets(data, splits)
    return splits


def split_rows(data: Data, policy: Policy, rows: Positions, cv: Any, seed: Any) -> Splits:
    """Splits `rows`, looking at no others."""
    if cv is None or _is_count(cv):
        folds = None if cv is None else count("cv", cv, 2 if policy.time is None else 1)
        return policy.folds(rows, folds, data.response.stratify_by, seed)
    if is_leave_one_out(cv) and len(rows) > 1:
        return policy.leave_one_out(rows)
    if isinstance(cv, TimeFolds):
        cv._check_units(data.time)
        # These folds have a gap and a window of their own.
        return Policy(policy.groups, policy.time).in_time(rows, cv)
    made = supplied.read(data, rows, cv)
    return made if isinstance(made, Splits) else Splits.of_pairs(made, len(rows), "given")


def _outer(data: Data, cv: Any, repeats: int, seed: int) -> tuple[list[Splits], Policy]:
    """The splits of each repeat, and their policy."""
    rows, policy = np.arange(data.rows), Policy.of_data(data)
    if _is_count(cv):
        seeds = ([seed, repeat] if repeat else seed for repeat in range(repeats))
        return [split_rows(data, policy, rows, cv, drawn) for drawn in seeds], policy
    if is_leave_one_out(cv) or isinstance(cv, TimeFolds):
        outer = [split_rows(data, policy, rows, cv, seed)]
    else:
        made = supplied.read(data, rows, cv)
        outer = [made] if isinstance(made, Splits) else supplied.as_repeats(made, data.rows)
    for splits in () if isinstance(cv, TimeFolds) else outer:
        if flaw := supplied.find_flaw(splits, data.groups, data.time):
            raise ValueError(
                f"A split of cv {flaw}, so its score would be too good. Pass a count as cv, to "
                "get folds that respect groups and time."
            )
    return outer, Policy.of_outer(data, cv, outer)


def _is_count(cv: Any) -> bool:
    return isinstance(cv, numbers.Integral)


def splits_within(
    data: Data, options: Options, policy: Policy, splits: Splits, left_out: Cells
) -> Splits:
    """Splits of the rows outside `left_out`, which are a training set of `splits`.

    They are its other folds if there are two or more, since those share their training sets.
    Otherwise they are new, and keep apart whatever `splits` does.
    """
    if len(splits) <= _MOST_FOLDS + 1 and len(pairs := _other_folds(splits, left_out)) > 1:
        return changed(splits, pairs=pairs, outside=left_out)
    cv, rows = options.cv, splits.rows_without(left_out)
    if not follows_policy(cv):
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
    size, pairs = np.bincount(splits.labels, minlength=splits.cells).tolist().__getitem__, []
    inside = len(splits.labels) - sum(map(size, left_out))
    for out, test in splits.pairs:
        if set(test).isdisjoint(left_out):
            more = tuple([cell for cell in out if cell not in left_out])
            training = inside - sum(map(size, more))
            # A moving window can leave an earlier fold a mere sliver of this training set.
            is_small = 2 * training < sum(map(size, test))
            if training and not (is_small and out != tuple(sorted(splits.outside + test))):
                pairs.append((tuple(sorted(left_out + more)), test))
    return tuple(pairs)
