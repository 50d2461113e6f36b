"""Checks of how the rows were split."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _folds, _supplied
from ._data import Data
from ._layout import counted
from ._metrics import Metric
from ._splits import Splits

#: With fewer groups than this, a score says little about new ones.
_FEW_GROUPS = 5


def few_groups(data: Data, cv: Any) -> str | None:
    if data.groups is None:
        return None
    cv = _folds.DEFAULT_FOLDS if cv is None else cv
    asked = int(cv) if isinstance(cv, numbers.Integral) else 0
    if (count := int(data.groups.max()) + 1) >= max(asked, _FEW_GROUPS):
        return None
    return (
        f"The rows come from only {counted(count, 'group')}, so the score rests on that few "
        "independent units. Expect it to change with new groups, and collect more if you can."
    )


def tuning_split(data: Data, tuning: Sequence[Splits]) -> str | None:
    for splits in tuning:
        if flaw := _supplied.find_flaw(data, splits):
            return (
                f"A tuning split {flaw}, so the penalty may be too weak. Leave the model's cv as "
                "None, or give a count, to get folds that respect groups and time."
            )
    return None


def uneven_coverage(data: Data, splits: Splits) -> str | None:
    """Time-ordered folds and a single split leave rows untested by design."""
    tested = [cell for _, test in splits.pairs for cell in test]
    once = len(set(tested)) == len(tested)
    if once and (len(tested) == splits.cells or data.time is not None or len(splits) == 1):
        return None
    counts = np.bincount(tested, minlength=splits.cells)[splits.labels]
    return (
        f"{(counts == 0).sum():,} rows are never held out and {(counts > 1).sum():,} more than "
        "once, so the score weighs rows unevenly. Use folds that partition the rows, with repeats "
        "for more splits, or pass time= if the rows are ordered."
    )


def _untrained(tally: NDArray[np.intp], left_out: tuple[int, ...]) -> NDArray[np.bool_]:
    """The kinds whose rows are all in the cells left out."""
    total = tally.sum(axis=0)
    return np.asarray((tally[list(left_out)].sum(axis=0) == total) & (total > 0))


def missing_class(data: Data, every: Sequence[Splits], scoring: Metric) -> str | None:
    """A training set lacks a class, or a fold has one class alone and so no AUC."""
    if data.classes is None:
        return None
    codes, labels = data.strata, None
    for splits in every:
        if splits.labels is not labels:
            labels, tally = splits.labels, data.tally(codes, len(data.classes), splits)
            cells = np.count_nonzero(tally, axis=0)
            fewest = int(cells[cells > 0].min())
            mixed = not scoring.pairwise or np.count_nonzero(tally, axis=1).min() > 1
        for left_out, test in splits.pairs:
            # A class that is in more cells than are left out must be in training.
            if fewest <= len(left_out) and (absent := _untrained(tally, left_out)).any():
                effect = "a training set, whose model gives it probability 0"
            elif not mixed and np.count_nonzero(held_out := tally[list(test)].sum(axis=0)) == 1:
                absent = held_out == 0
                effect = "a held-out fold, which has no AUC and is skipped"
            else:
                continue
            k = absent.argmax()
            return (
                f"Class {data.classes.tolist()[k]!r}, with {counted(tally[:, k].sum(), 'row')}, is "
                f"absent from {effect}. Use folds that spread it, merge rare classes, or collect "
                "more rows."
            )
    return None


def unseen_level(data: Data, splits: Splits) -> str | None:
    if data.table is None or data.table.names is None:
        return None
    found, most = [], max(len(left_out) for left_out, _ in splits.pairs)
    for j, (levels, codes) in data.table.categories.items():
        tally = data.tally(codes, len(levels), splits)
        rare = np.flatnonzero(np.count_nonzero(tally, axis=0) <= most)
        tally = tally[:, rare]
        for left_out, test in splits.pairs if len(rare) else ():
            if (unseen := _untrained(tally, left_out) & tally[list(test)].any(axis=0)).any():
                found.append((data.table.names[j], levels[rare[unseen.argmax()]]))
                break
    if not found:
        return None
    name, level = found[0]
    example = "a missing value" if level is None else repr(level)
    return (
        f"Held-out rows have levels that their training set lacks, in "
        f"{counted(len(found), 'column')}, such as {example} "
        f"in {name!r}. They are encoded as all zeros. Merge rare levels if that matters."
    )
