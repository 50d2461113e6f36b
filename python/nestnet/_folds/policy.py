"""What the outer folds keep apart, and the folds that keep it apart in any set of rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import TimeSeriesSplit

from nestnet._common.types import Positions
from nestnet._folds import supplied
from nestnet._folds.splits import ONLY_TRAINS, Splits
from nestnet._folds.time_folds import TimeFolds, just_under
from nestnet._inputs.data import Data

DEFAULT_FOLDS = 10
#: With more groups than this for each fold, dealing them out in turn balances well enough.
_MANY_GROUPS = 40


@dataclass(frozen=True, eq=False)
class Policy:
    """What stays together in a fold, and what orders the rows.

    It comes from the design alone: `cv`, `groups` and `time`. Its methods read only the rows that
    they are to split.
    """

    groups: Positions | None
    #: The rows' times, or their positions if only `cv` orders them.
    time: NDArray[Any] | None
    #: The gap and the window. They count rows if `in_rows`, and are otherwise in units of `time`.
    forward: TimeFolds = field(default_factory=TimeFolds)
    in_rows: bool = False
    #: Whether the gap was measured on the outer splits, and so is not the user's figure.
    measured: bool = False
    #: The outer fold that holds out each row, or `ONLY_TRAINS`. It is None unless those folds say
    #: more than `groups` does about which rows belong together.
    parts: Positions | None = None
    #: Whether the parts are only runs of rows, cut by a splitter such as KFold that knows nothing
    #: else about them. Tuning then ignores them, as it does in scikit-learn's own loop.
    runs: bool = False

    @classmethod
    def of_data(cls, data: Data) -> "Policy":
        return cls(data.groups, data.time)

    @classmethod
    def of_outer(cls, data: Data, cv: Any, outer: list[Splits]) -> "Policy":
        """The policy of the `outer` splits, which `cv` spelled out."""
        policy = cls.of_data(data)
        order = np.arange(data.rows) if data.time is None else data.time
        if isinstance(cv, TimeFolds):
            return replace(policy, time=order, forward=TimeFolds(gap=cv.gap, window=cv.window))
        if isinstance(cv, TimeSeriesSplit):
            forward = TimeFolds(gap=cv.gap, window=cv.max_train_size or None)
            return replace(policy, time=order, forward=forward, in_rows=True)
        if supplied.shuffles(cv) or len(outer[0]) < 2:
            return policy
        if (gap := _smallest_gap(outer[0], order)) is not None:
            return replace(policy, time=order, forward=TimeFolds(gap=gap), measured=True)
        if data.time is not None or (data.groups is not None and supplied.requests_groups(cv)):
            return policy
        runs = supplied.is_splitter(cv) and supplied.is_stock(cv)
        return replace(policy, parts=_parts(outer, data.groups), runs=runs)

    @cached_property
    def keeps_parts(self) -> bool:
        """A training set has one part fewer than the data, and needs two to be split by them."""
        return self.parts is not None and not self.runs and bool(self.parts.max() >= 2)

    def folds(self, rows: Positions, count: int | None, stratify_by: Any, seed: Any) -> Splits:
        """`count` folds of `rows`, or the default number. `stratify_by` covers all rows."""
        if self.time is not None:
            forward = self.forward._fitted_to(self.time[rows], count, self.in_rows)
            return self.in_time(rows, forward)
        folds, rng = count or DEFAULT_FOLDS, np.random.default_rng(seed)
        design = "shuffled" if stratify_by is None else "stratified"
        if (units := self._units(rows)) is not None:
            tested = units != ONLY_TRAINS
            stratify_by = None if stratify_by is None else stratify_by[rows[tested]]
            folds = min(folds, units.max() + 1)
            units[tested] = _group_folds(folds, units[tested], stratify_by, rng)
            return Splits.of_labels(units, f"{design}, whole {self._unit}s")
        if len(rows) < (count or 2):
            raise ValueError(
                f"cv asks for {folds} folds, but there are only {len(rows)} rows to split. Use "
                'fewer folds, cv="loo", or more rows.'
            )
        stratify_by = None if stratify_by is None else stratify_by[rows]
        labels = _row_folds(min(folds, len(rows)), len(rows), stratify_by, rng)
        return Splits.of_labels(labels, design)

    def leave_one_out(self, rows: Positions) -> Splits:
        if (units := self._units(rows)) is None:
            return Splits.of_labels(np.arange(len(rows)), "leave-one-out")
        return Splits.of_labels(units, f"leave-one-{self._unit}-out")

    def in_time(self, rows: Positions, folds: TimeFolds) -> Splits:
        time = np.arange(len(rows)) if self.time is None else self.time[rows]
        groups = None if self.groups is None else self.groups[rows]
        unit = " rows" * self.in_rows
        gap = "the outer gap" if self.measured else f"gap {folds.gap}{unit}"
        design = (
            "forward in time"
            + (f", {gap}" if folds.gap else "")
            + (f", window {folds.window}{unit}" if folds.window else "")
            + ("" if groups is None else ", new groups")
        )
        masks = folds._masks(time, groups, self.in_rows)
        return Splits.of_masks(lambda: masks, len(rows), design)

    @property
    def _unit(self) -> str:
        return "part" if self.keeps_parts else "group"

    def _units(self, rows: Positions) -> Positions | None:
        """The parts or groups of `rows`, numbered by first appearance: other rows play no part."""
        labels = self.parts if self.keeps_parts else self.groups
        if labels is None:
            return None
        units = labels[rows]
        tested = units != ONLY_TRAINS
        _, first, codes = np.unique(units[tested], return_index=True, return_inverse=True)
        if len(first) < 2 and len(rows) < len(labels):
            raise ValueError(
                f"An outer training set holds only one of the {self._unit}s, and one {self._unit} "
                "cannot be split for tuning. Give a single value in lambdas, so that nothing is "
                "tuned; give the model its own folds, such as cv=KFold(5); or collect more groups."
            )
        if len(first) < 2:
            raise ValueError(
                "groups has only one group, which cannot be split. Folds need at least 2."
            )
        units[tested] = np.argsort(np.argsort(first))[codes]
        return units


def _smallest_gap(splits: Splits, time: NDArray[Any]) -> Any:
    """The gap that keeps training as far from testing as the closest split does.

    It is None unless all the splits go forward, and 0 if one of them passes over no row.
    """
    distances, adjacent = [], False
    for left_out, test in splits.pairs:
        end, start = time[~splits.mask(left_out)].max(), time[splits.mask(test)].min()
        if end > start:
            return None
        distances.append(start - end)
        adjacent = adjacent or not ((end < time) & (time < start)).any()
    return 0 if adjacent else just_under(min(distances))


def _parts(outer: list[Splits], groups: Positions | None) -> Positions | None:
    """The sets of rows that no repeat separates, if each split holds out one such set or more."""
    if not all(splits.holds_out_cells for splits in outer):
        return None
    parts = outer[0].labels.astype(np.intp)
    if not outer[0].is_partition:
        return np.where(parts < len(outer[0]), parts, ONLY_TRAINS)
    for splits in outer[1:]:
        parts = np.unique(parts * splits.cells + splits.labels, return_inverse=True)[1]
    # Groups lie within parts, so if there are as many of each they are the same.
    return None if parts.max() == (len(parts) - 1 if groups is None else groups.max()) else parts


def _row_folds(
    folds: int, rows: int, stratify_by: Positions | None, rng: np.random.Generator
) -> Positions:
    """Deals shuffled rows to the folds in turn, one class after another."""
    order = rng.permutation(rows)
    if stratify_by is not None:
        order = order[np.argsort(stratify_by[order], kind="stable")]
    labels = np.empty(rows, np.intp)
    labels[order] = np.arange(rows) % folds
    return labels


def _group_folds(
    folds: int, groups: Positions, stratify_by: Positions | None, rng: np.random.Generator
) -> Positions:
    """As `_row_folds`, for whole groups, which are numbered from 0 without gaps."""
    count, kinds = int(groups.max()) + 1, 1 if stratify_by is None else int(stratify_by.max()) + 1
    cells = groups if stratify_by is None else groups * kinds + stratify_by
    table = np.bincount(cells, minlength=count * kinds).reshape(count, kinds)
    fractions, sizes = table / np.maximum(table.sum(axis=0), 1), table.sum(axis=1)
    if count > _MANY_GROUPS * folds:
        return _row_folds(folds, count, fractions.argmax(axis=1) * len(groups) + sizes, rng)[groups]

    # Each group joins the fold that has least of what it brings. Those that could unbalance a
    # fold on their own go first, and the rest in random order.
    order, bulk = rng.permutation(count), fractions.max(axis=1)
    order = order[np.argsort(-np.where(bulk > 0.5 / folds, bulk, 0)[order], kind="stable")]
    held, total, labels = np.zeros((folds, kinds)), np.zeros(folds), np.empty(count, np.intp)
    for group in order:
        fold = labels[group] = np.lexsort((total, held @ fractions[group]))[0]
        held[fold] += fractions[group]
        total[fold] += sizes[group]
    return labels[groups]
