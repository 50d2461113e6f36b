"""Turns any form of `cv` into splits, at both levels."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _shuffle, _vectors
from ._data import Data
from ._options import Options, count
from ._splits import Pair, Splits
from ._time_folds import TimeFolds
from ._types import Positions

DEFAULT_FOLDS = 10
#: Outer partitions of these sizes also serve as the tuning folds.
_SHAREABLE = range(4, 21)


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


def plan(data: Data, options: Options, cv: Any, repeats: int, seed: int) -> Plan:
    outer = outer_splits(data, cv, repeats, seed)
    shared = [options.cv is None and s.is_partition and len(s) in _SHAREABLE for s in outer]
    fresh = options.cv
    if fresh is None and isinstance(cv, TimeFolds):
        fresh = _Fewer(TimeFolds(gap=cv.gap, window=cv.window))

    def inner(splits: Splits, k: int, share: bool) -> Splits:
        left_out = splits.pairs[k][0]
        if not options.tunes:
            return Splits(splits.labels, splits.cells, (), left_out)
        if share:
            return splits.without(left_out)
        rows = np.flatnonzero(~splits.mask(left_out))
        return _make(data, rows, fresh, options.seed).placed(rows, data.rows)

    inners = [
        [inner(s, k, share) for k in range(len(s))] for s, share in zip(outer, shared, strict=True)
    ]
    if len(outer) == len(outer[0]) == 1:
        return Plan(outer, inners, None, cv)
    return Plan(
        outer,
        inners,
        outer[0] if options.tunes and shared[0] else tuning_splits(data, options, fresh),
        cv,
    )


def tuning_splits(data: Data, options: Options, cv: Any) -> Splits:
    """The splits that tune a model on all rows."""
    return (
        _make(data, np.arange(data.rows), cv, options.seed)
        if options.tunes
        else Splits.whole(data.rows)
    )


def outer_splits(data: Data, cv: Any, repeats: int, seed: int) -> list[Splits]:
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
            _make(data, rows, cv, [seed, repeat] if repeat else seed) for repeat in range(repeats)
        ]
    supplied = _supplied(data, rows, cv)
    outer = [supplied] if isinstance(supplied, Splits) else _as_repeats(supplied, data.rows)
    for splits in outer:
        if flaw := find_flaw(data, splits):
            raise ValueError(
                f"A split of cv {flaw}, so its score would be too good. Pass a count as cv, to "
                "get folds that respect groups and time."
            )
    return outer


def find_flaw(data: Data, splits: Splits) -> str | None:
    """How a supplied split separates a group or trains on the future, if one does."""
    if splits.design in ("given", "leave-one-out") and (
        data.groups is not None or data.time is not None
    ):
        for left_out, cells in splits.pairs:
            train, test = ~splits.mask(left_out), splits.mask(cells)
            if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
                return "has rows of one of the groups on both sides"
            if data.time is not None and data.time[train].max() > data.time[test].min():
                return "trains on the future: rows later in time than its test rows"
    return None


@dataclass
class _Fewer:
    """Default time folds, of which there may be fewer if times are few."""

    folds: TimeFolds


def _make(data: Data, rows: Positions, cv: Any, seed: Any) -> Splits:
    """Splits `rows`, looking at no others."""
    if data.time is not None and (cv is None or isinstance(cv, _Fewer)):
        wanted, times = TimeFolds() if cv is None else cv.folds, len(np.unique(data.time[rows]))
        cv = TimeFolds(max(1, min(wanted.n_splits, times // 2)), wanted.gap, wanted.window)
    elif data.time is not None and isinstance(cv, numbers.Integral):
        cv = TimeFolds(count("cv", cv))
    if cv is not None and not isinstance(cv, numbers.Integral):
        made = _supplied(data, rows, cv)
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


def _supplied(data: Data, rows: Positions, cv: Any) -> Splits | list[Pair]:
    """The splits that `cv` spells out, as positions in `rows`."""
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
    if hasattr(cv, "test_fold"):
        cv = cv.split()
    elif hasattr(cv, "split") and not isinstance(cv, str):
        own = type(cv).__module__.startswith("sklearn.")
        X = np.empty((len(rows), 0)) if own else data.raw(rows)
        y = data.y[1, rows] if data.family == "cox" else data.observed(rows)
        pairs = cv.split(X, y, None if own and "Group" not in type(cv).__name__ else groups)
        return _usable([_pair(pair, len(rows)) for pair in pairs])
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(
            f'cv must be a count, "loo", fold labels, (train, test) pairs, TimeFolds or a '
            f"scikit-learn splitter, not {cv!r}."
        )
    items: Any = cv if hasattr(cv, "shape") else list(cv)
    first = next(iter(items), ())
    if np.isscalar(first) or not hasattr(first, "__len__"):
        _vectors.check_aligned(_vectors.pandas_index(data.X), cv=cv)
        labels = _vectors.labels("cv", items, data.rows)[1][rows]
        labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        return Splits.of_labels(labels, "given") if labels.any() else _usable([])
    if len(items) == 2 and not hasattr(next(iter(first), 0), "__len__"):
        items = [items]
    position = np.full(data.rows, -1)
    position[rows] = np.arange(len(rows))
    pairs = [[position[side] for side in _pair(pair, data.rows)] for pair in items]
    return _usable([(train[train >= 0], test[test >= 0]) for train, test in pairs])


def _usable(pairs: list[Pair]) -> list[Pair]:
    if usable := [pair for pair in pairs if len(pair[0]) and len(pair[1])]:
        return usable
    raise ValueError("cv leaves no split with both training and test rows. Give at least 2 folds.")


def _pair(pair: Any, rows: int) -> Pair:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("Each split in cv must be a (train, test) pair of row positions.")
    sides = []
    for side in map(np.asarray, pair):
        side = np.flatnonzero(side) if side.dtype == bool and side.shape == (rows,) else side
        if (
            side.ndim != 1
            or not len(side)
            or side.dtype.kind not in "iu"
            or side.min() < 0
            or side.max() >= rows
        ):
            raise ValueError(
                f"Each side of a split in cv must be a non-empty list of row positions from 0 to "
                f"{rows - 1}, or a mask of {rows} booleans."
            )
        sides.append(side.astype(np.intp))
    train, test = (np.bincount(side, minlength=rows) for side in sides)
    if (train * test).any():
        raise ValueError(
            f"A split of cv trains on its own test rows, such as row {(train * test).argmax()}. "
            "Keep the two sides apart."
        )
    if (train + test).max() > 1:
        raise ValueError(
            f"A split of cv lists row {(train + test).argmax()} twice. List each row once, and use "
            "sample_weight for repeats."
        )
    return sides[0], sides[1]


def _as_repeats(pairs: list[Pair], rows: int) -> list[Splits]:
    """Several partitions in a row, as from RepeatedKFold, are repeats."""
    size = int(np.searchsorted(np.cumsum([len(test) for _, test in pairs]), rows)) + 1
    if size < len(pairs) and len(pairs) % size == 0:
        parts = [
            Splits.of_pairs(pairs[k : k + size], rows, "given") for k in range(0, len(pairs), size)
        ]
        if all(part.is_partition for part in parts):
            return parts
    return [Splits.of_pairs(pairs, rows, "given")]
