"""Reads and checks the splits that a user supplies: labels, pairs or a splitter."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _vectors
from ._data import Data
from ._splits import Pair, Splits
from ._types import Positions


def read(data: Data, rows: Positions, cv: Any) -> Splits | list[Pair]:
    """The splits that `cv` spells out, as positions in `rows`."""
    if isinstance(cv, type):
        raise TypeError(f"cv is a class. Pass an instance of it, such as {cv.__name__}().")
    if hasattr(cv, "test_fold"):
        cv = cv.split()
    elif hasattr(cv, "split") and not isinstance(cv, str):
        own = type(cv).__module__.startswith("sklearn.")
        X = np.empty((len(rows), 0)) if own else data.raw(rows)
        y = data.y[1, rows] if data.family == "cox" else data.observed(rows)
        ignored = own and "Group" not in type(cv).__name__
        pairs = cv.split(X, y, None if ignored or data.groups is None else data.groups[rows])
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


def as_repeats(pairs: list[Pair], rows: int) -> list[Splits]:
    """Several partitions in a row, as from RepeatedKFold, are repeats."""
    size = int(np.searchsorted(np.cumsum([len(test) for _, test in pairs]), rows)) + 1
    if size < len(pairs) and len(pairs) % size == 0:
        parts = [
            Splits.of_pairs(pairs[k : k + size], rows, "given") for k in range(0, len(pairs), size)
        ]
        if all(part.is_partition for part in parts):
            return parts
    return [Splits.of_pairs(pairs, rows, "given")]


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
