"""Folds that go forward in time."""

import datetime
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _vectors
from ._arguments import count
from ._splits import Pair
from ._types import Positions


@dataclass(frozen=True)
class TimeFolds:
    """Validates on consecutive blocks of the later rows, each after training on what came before.

    Blocks are cut on the values of `time=`, so equal times stay together and rows may come in any
    order. With `groups=` too, a validation row's group is left out of training.

    Parameters
    ----------
    n_splits : int
        The number of blocks.
    gap : number or timedelta
        Training stops this long before a block starts, in the units of `time`.
    window : number or timedelta, optional
        Training reaches only this far back from there.
    min_train : float
        The share of the rows that comes before the first block.
    """

    n_splits: int = 5
    gap: Any = 0
    window: Any = None
    min_train: float = 0.5

    def __post_init__(self) -> None:
        count("n_splits", self.n_splits)
        if not 0 < self.min_train < 1:
            raise ValueError(f"min_train must be a share between 0 and 1, not {self.min_train!r}.")
        for name, value in {"gap": self.gap, "window": self.window or 0}.items():
            if not isinstance(value, numbers.Real | datetime.timedelta | np.timedelta64):
                raise TypeError(
                    f"{name} must be a number in the units of time, or a duration such as "
                    f"datetime.timedelta(days=2), not {value!r}."
                )
        if self.gap < 0 * self.gap:
            raise ValueError(f"gap must be 0 or more, not {self.gap!r}.")
        if self.window is not None and self.window <= 0 * self.window:
            raise ValueError(f"window must be positive, or None, not {self.window!r}.")

    def pairs(self, time: Any, groups: Any = None) -> list[Pair]:
        """The (train, test) row positions, for rows at these times and in these groups."""
        time = _vectors.times(time, len(time))
        codes = None if groups is None else _vectors.labels("groups", groups, len(time))[1]
        starts, pairs = self._starts(time), []
        for k, start in enumerate(starts):
            test = (time >= start) & (time < starts[k + 1] if k + 1 < len(starts) else True)
            end = start - _duration("gap", self.gap, time)
            train = time < end
            if self.window is not None:
                train &= time >= end - _duration("window", self.window, time)
            if not train.any():
                raise ValueError(
                    f"No row is left to train on before time {start}. Lower gap, or raise window "
                    "or min_train."
                )
            pairs.append((_new_groups(train, test, codes), np.flatnonzero(test)))
        return pairs

    def _at_most(self, time: NDArray[Any]) -> "TimeFolds":
        """These folds, with fewer blocks if the times are few."""
        ordered = np.sort(time)
        distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
        return replace(self, n_splits=max(1, min(self.n_splits, distinct // 2)))

    def _starts(self, time: NDArray[Any]) -> NDArray[Any]:
        """The first time of each block, so that blocks have about equal numbers of rows."""
        distinct, counts = np.unique(time, return_counts=True)
        if len(distinct) <= self.n_splits:
            raise ValueError(
                f"time has {len(distinct)} distinct values here, too few for {self.n_splits} "
                "blocks and a training set. Ask for fewer folds with cv."
            )
        steps = np.arange(self.n_splits)
        shares = self.min_train + (1 - self.min_train) * steps / self.n_splits
        cuts = np.searchsorted(np.cumsum(counts) - counts, shares * len(time) - 1e-9)
        # Every block gets at least one time of its own.
        cuts = (
            np.maximum.accumulate(np.clip(cuts - steps, 1, len(distinct) - self.n_splits)) + steps
        )
        return np.asarray(distinct[cuts])


def _duration(name: str, value: Any, time: NDArray[Any]) -> Any:
    is_duration = isinstance(value, datetime.timedelta | np.timedelta64)
    if time.dtype.kind not in "mM":
        if is_duration:
            raise ValueError(f"time holds numbers, so {name} must be a number in the same units.")
        return value
    if value and not is_duration:
        raise ValueError(
            f"time holds datetimes, so {name} must be a duration, such as "
            f"datetime.timedelta(days={value})."
        )
    calendar = isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in ("Y", "M")
    if calendar and np.datetime_data(time.dtype)[0] not in ("Y", "M"):
        raise ValueError(f"{name} is {value}, whose length varies. Give it in days or weeks.")
    return np.timedelta64(value) if value else np.zeros((), (time[0] - time[0]).dtype)


def _new_groups(
    train: NDArray[np.bool_], test: NDArray[np.bool_], groups: Positions | None
) -> Positions:
    rows = np.flatnonzero(train if groups is None else train & ~np.isin(groups, groups[test]))
    if not len(rows):
        raise ValueError(
            "With both groups and time, a validation row's group is left out of training, and "
            "here that leaves no rows. Use groups alone to predict new subjects, or time alone to "
            "predict later visits."
        )
    return rows
