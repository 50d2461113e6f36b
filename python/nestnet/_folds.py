"""Turns any form of `cv` into splits, at both levels."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import TimeSeriesSplit

from . import _shuffle, _supplied
from ._arguments import count
from ._data import Data
from ._options import Options
from ._splits import Pair, Splits
from ._time_folds import TimeFolds
from ._types import Cells, Positions

DEFAULT_FOLDS = 10
#: Outer partitions of these sizes also serve as the tuning folds.
_SHAREABLE = range(4, 21)
_IN_TIME = TimeFolds()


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
    #: What orders the rows: their times, or their positions under `TimeSeriesSplit`.
    time: NDArray[Any] | None


def plan(data: Data, options: Options, cv: Any, repeats: int, seed: int) -> Plan:
    outer, in_time = _outer_splits(data, cv, repeats, seed), _IN_TIME
    if isinstance(cv, TimeFolds):
        in_time = TimeFolds(gap=cv.gap, window=cv.window)
    elif isinstance(cv, TimeSeriesSplit) and data.time is None:
        data = replace(data, time=np.arange(data.rows))
        in_time = TimeFolds(gap=cv.gap, window=cv.max_train_size or None)
    shared = [options.cv is None and len(s) in _SHAREABLE and s.is_partition for s in outer]
    inner = [
        [inner_splits(data, options, splits, out, share, in_time) for out, _ in splits.pairs]
        for splits, share in zip(outer, shared, strict=True)
    ]
    final = None
    if len(outer) > 1 or len(outer[0]) > 1:
        final = outer[0] if options.tunes and shared[0] else tuning_splits(data, options, in_time)
    return Plan(outer, inner, final, cv, data.time)


def inner_splits(
    data: Data,
    options: Options,
    outer: Splits,
    left_out: Cells,
    share: bool,
    in_time: TimeFolds = _IN_TIME,
) -> Splits:
    """The splits that tune a model without the cells `left_out`. To `share` is to reuse `outer`."""
    if options.tunes and share:
        return outer.without(left_out)
    outside = tuple(sorted((*outer.outside, *left_out)))
    if not options.tunes:
        return Splits(outer.labels, outer.cells, (), outside)
    rows = np.flatnonzero(~outer.mask(outside))
    return split(data, rows, options.cv, options.seed, in_time).placed(rows, data.rows)


def tuning_splits(data: Data, options: Options, in_time: TimeFolds = _IN_TIME) -> Splits:
    """The splits that tune a model on all rows."""
    if not options.tunes:
        return Splits.whole(data.rows)
    return split(data, np.arange(data.rows), options.cv, options.seed, in_time)


def _outer_splits(data: Data, cv: Any, repeats: int, seed: int) -> list[Splits]:
    """The splits of each repeat."""
    rows, cv = np.arange(data.rows), DEFAULT_FOLDS if cv is None else cv
    is_count = isinstance(cv, numbers.Integral)
    if count("repeats", repeats) > 1 and not (is_count and data.time is None):
        raise ValueError(
            "repeats draws new shuffled folds, so it needs cv to be a count, and no time. With "
            "these folds every repeat would be the same: leave repeats at 1."
        )
    if is_count:
        return [
            split(data, rows, cv, [seed, repeat] if repeat else seed) for repeat in range(repeats)
        ]
    supplied = _spelled_out(data, rows, cv)
    outer = (
        [supplied] if isinstance(supplied, Splits) else _supplied.as_repeats(supplied, data.rows)
    )
    for splits in outer:
        if flaw := _supplied.find_flaw(data, splits):
            raise ValueError(
                f"A split of cv {flaw}, so its score would be too good. Pass a count as cv, to "
                "get folds that respect groups and time."
            )
    return outer


def split(data: Data, rows: Positions, cv: Any, seed: Any, in_time: TimeFolds = _IN_TIME) -> Splits:
    """Splits `rows`, looking at no others. With times, `cv=None` means `in_time`, or fewer."""
    if data.time is not None and cv is None:
        cv = in_time._at_most(data.time[rows])
    elif data.time is not None and isinstance(cv, numbers.Integral):
        cv = TimeFolds(count("cv", cv))
    if cv is not None and not isinstance(cv, numbers.Integral):
        made = _spelled_out(data, rows, cv)
        return made if isinstance(made, Splits) else Splits.of_pairs(made, len(rows), "given")

    folds, rng = DEFAULT_FOLDS if cv is None else count("cv", cv, 2), np.random.default_rng(seed)
    strata = None if data.strata is None else data.strata[rows]
    design = "shuffled" if strata is None else "stratified"
    if data.groups is not None:
        groups = _own_groups(data, rows)
        labels = _shuffle.deal_groups(min(folds, groups.max() + 1), groups, strata, rng)
        return Splits.of_labels(labels, f"{design}, whole groups")
    if len(rows) < (2 if cv is None else folds):
        raise ValueError(
            f"cv asks for {folds} folds, but there are only {len(rows)} rows to split. Use fewer "
            'folds, cv="loo", or more rows.'
        )
    return Splits.of_labels(_shuffle.deal(min(folds, len(rows)), len(rows), strata, rng), design)


def _own_groups(data: Data, rows: Positions) -> Positions:
    """The groups of `rows`, numbered by first appearance so that other rows play no part."""
    assert data.groups is not None
    _, first, codes = np.unique(data.groups[rows], return_index=True, return_inverse=True)
    if len(first) < 2 and len(rows) < data.rows:
        raise ValueError(
            "An outer training set holds only one of the groups, and one group cannot be split "
            "for tuning. Give a single value in lambdas, so that nothing is tuned; give the model "
            "its own folds, such as cv=KFold(5); or collect more groups."
        )
    if len(first) < 2:
        raise ValueError("groups has only one group, which cannot be split. Folds need at least 2.")
    return np.argsort(np.argsort(first))[codes]


def _spelled_out(data: Data, rows: Positions, cv: Any) -> Splits | list[Pair]:
    """The splits of any `cv` but a count, as positions in `rows`."""
    groups = None if data.groups is None else data.groups[rows]
    if isinstance(cv, TimeFolds):
        if data.time is None:
            raise ValueError(
                "TimeFolds needs time=. If rows are in order, pass time=np.arange(len(y))."
            )
        design = (
            "forward in time"
            + (f", gap {cv.gap}" if cv.gap else "")
            + (f", window {cv.window}" if cv.window else "")
        )
        return Splits.of_pairs(
            cv.pairs(data.time[rows], groups),
            len(rows),
            design + ("" if groups is None else ", new groups"),
        )
    if isinstance(cv, str) and cv == "loo" and len(rows) > 1:
        if groups is None:
            return Splits.of_labels(np.arange(len(rows)), "leave-one-out")
        design = "leave-one-group-out" if data.time is None else "given"
        return Splits.of_labels(_own_groups(data, rows), design)
    return _supplied.read(data, rows, cv)
