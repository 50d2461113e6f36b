"""Reads and checks the splits that a user supplies: labels, pairs or a splitter."""

import numbers
from collections.abc import Iterable, Sized
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.utils.metadata_routing import get_routing_for_object

from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.types import Positions
from nestnet._folds.splits import Pair, ShortPair, Splits, renumbered
from nestnet._inputs.data import Data

_STRATIFIED = (
    model_selection.StratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.RepeatedStratifiedKFold,
)


def is_leave_one_out(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "loo"


def follows_policy(cv: Any) -> bool:
    """Whether `cv` leaves it to the policy to make the folds."""
    return cv is None or isinstance(cv, numbers.Integral) or is_leave_one_out(cv)


def is_splitter(cv: Any) -> bool:
    """`PredefinedSplit` is none: like labels, it names a fold for each of the data's rows."""
    return hasattr(cv, "split") and not (isinstance(cv, str | type) or hasattr(cv, "test_fold"))


def shuffles(cv: Any) -> bool:
    """Whether a splitter draws its folds at random, so that sharing one means nothing."""
    return is_splitter(cv) and bool(getattr(cv, "shuffle", hasattr(cv, "random_state")))


def requests_groups(cv: Any) -> bool:
    """Whether a splitter declares that it splits by `groups`."""
    return is_splitter(cv) and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def may_read_y(cv: Any) -> bool:
    return is_splitter(cv) and (isinstance(cv, _STRATIFIED) or not is_stock(cv))


def is_stock(cv: Any) -> bool:
    """Whether this is scikit-learn's code throughout, so that what it reads is known."""
    return type(cv).__module__.startswith("sklearn.")


def _arguments(data: Data, rows: Positions, cv: Any) -> tuple[Any, Any, Any]:
    """A splitter's X, y and groups. Stock ones ignore X, and warn of groups that they ignore."""
    X = np.empty((len(rows), 0)) if is_stock(cv) else data.raw(rows)
    y = data.response.for_splitter(rows)
    if data.given_groups is None or (is_stock(cv) and not requests_groups(cv)):
        return X, y, None
    return X, y, data.given_groups[rows]


def count_splits(data: Data, cv: Any) -> tuple[int, int]:
    """The splits in a repeat, or 0 if that is unknown until they are made, and the repeats."""
    if (is_count := isinstance(cv, numbers.Integral)) or is_leave_one_out(cv):
        units = data.rows if data.groups is None else int(data.groups.max()) + 1
        return min(units, int(cv)) if is_count else units, 1
    if not (is_splitter(cv) and is_stock(cv)):
        return 0, 1
    total = cv.get_n_splits(*_arguments(data, np.arange(data.rows), cv))
    repeats = getattr(cv, "n_repeats", 1)
    return int(total // repeats), int(repeats)


def read(data: Data, rows: Positions, cv: Any) -> Splits | list[ShortPair]:
    """The splits that `cv` spells out, as positions in `rows`."""
    if isinstance(cv, type):
        raise TypeError(f"cv is a class. Pass an instance of it, such as {cv.__name__}().")
    if is_splitter(cv):
        pairs = cv.split(*_arguments(data, rows, cv))
        return _usable((_pair(pair, len(rows)) for pair in pairs), len(rows))
    if hasattr(cv, "test_fold"):
        if len(cv.test_fold) != data.rows:
            raise ValueError(
                f"cv has a test_fold of {len(cv.test_fold)} values, but X has {data.rows} rows. "
                "Give one for each row."
            )
        cv = cv.split()
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(
            f'cv must be a count, "loo", fold labels, (train, test) pairs, TimeFolds or a '
            f"scikit-learn splitter, not {cv!r}."
        )
    first = next(rest := iter(cv), ())
    items: Any = cv if isinstance(cv, Sized) else chain([first], rest)
    if np.isscalar(first) or not hasattr(first, "__len__"):
        check_aligned(data.index, cv=cv)
        items = items if hasattr(items, "shape") else list(items)
        labels = renumbered(vectors.labels("cv", items, data.rows)[1][rows])
        return Splits.of_labels(labels, "given") if labels.any() else _usable([], len(rows))
    if not hasattr(next(iter(first), 0), "__len__") and len(items := list(items)) == 2:
        items = [items]
    position = np.full(data.rows, -1)
    position[rows] = np.arange(len(rows))
    placed = ([position[side] for side in _pair(pair, data.rows)] for pair in items)
    return _usable(((train[train >= 0], test[test >= 0]) for train, test in placed), len(rows))


def _usable(pairs: Iterable[Pair], rows: int) -> list[ShortPair]:
    """Pairs are shortened as they come, or leaving out each row would take rows² positions."""
    usable = [
        (None if len(train) + len(test) == rows else train, test)
        for train, test in pairs
        if len(train) and len(test)
    ]
    if not usable:
        raise ValueError(
            "cv leaves no split with both training and test rows. Give at least 2 folds."
        )
    return usable


def _pair(pair: Any, rows: int) -> Pair:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("Each split in cv must be a (train, test) pair of row positions.")
    sides = []
    for side in map(np.asarray, pair):
        side = np.flatnonzero(side) if side.dtype == bool and side.shape == (rows,) else side
        listed = side.ndim == 1 and len(side) and side.dtype.kind in "iu"
        if not listed or side.min() < 0 or side.max() >= rows:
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


def as_repeats(pairs: list[ShortPair], rows: int) -> list[Splits]:
    """Several partitions in a row, as from RepeatedKFold, are repeats."""
    size = int(np.searchsorted(np.cumsum([len(test) for _, test in pairs]), rows)) + 1
    if size < len(pairs) and len(pairs) % size == 0:
        parts = [
            Splits.of_pairs(pairs[k : k + size], rows, "given") for k in range(0, len(pairs), size)
        ]
        if all(part.is_partition for part in parts):
            return parts
    return [Splits.of_pairs(pairs, rows, "given")]


def find_flaw(splits: Splits, groups: Positions | None, time: NDArray[Any] | None) -> str | None:
    """How a split separates a group or trains on the future, if one does."""
    if groups is not None and separates(splits, groups):
        return "has rows of one of the groups on both sides"
    if time is not None and any(
        time[~splits.mask(left_out)].max() > time[splits.mask(test)].min()
        for left_out, test in splits.pairs
    ):
        return "trains on the future: rows later in time than its test rows"
    return None


def separates(splits: Splits, groups: Positions) -> bool:
    """Whether a split has rows of one group on both sides."""
    cell = np.empty(groups.max() + 1, splits.labels.dtype)
    cell[groups] = splits.labels
    # Groups that each lie within a cell cannot be separated, however many splits there are.
    return bool((cell[groups] != splits.labels).any()) and any(
        np.isin(groups[splits.mask(test)], groups[~splits.mask(left_out)]).any()
        for left_out, test in splits.pairs
    )
