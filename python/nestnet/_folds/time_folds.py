"""Folds that go forward in time."""

import datetime
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.arguments import count
from nestnet._common.stored import Stored
from nestnet._common.types import Mask, Positions
from nestnet._folds.splits import Pair

_DURATION = datetime.timedelta | np.timedelta64


@dataclass(frozen=True)
class TimeFolds(Stored):
    """Validates on consecutive blocks of the later rows, each after training on what came before.

    Blocks are cut on the values of `time=`, so equal times stay together and rows may come in any
    order. Without `time`, the order of the rows serves as time. With `groups=`, a validation row's
    group is left out of training.

    Parameters
    ----------
    n_splits
        The number of test blocks, which have about equal numbers of rows.
    gap
        Training ends this long before a block starts, in the units of `time`: a number, or a
        timedelta for datetimes.
    window
        Training reaches only this far back from its end, in the same units.
    min_train
        The share of the rows that comes before the first block. They are never tested.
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
            if not isinstance(value, numbers.Real | _DURATION):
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
        check_aligned(time=time, groups=groups)
        time = vectors.times(time, len(time))
        codes = None if groups is None else vectors.labels("groups", groups, len(time))[1]
        masks = self._masks(time, codes, in_rows=False)
        return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]

    def _masks(
        self, time: NDArray[Any], groups: Positions | None, in_rows: bool
    ) -> list[tuple[Mask, Mask]]:
        """With `in_rows`, the gap and the window count rows, as those of `TimeSeriesSplit` do."""
        starts, clock, pairs = self._starts(time), _clock(time, in_rows), []
        for k, start in enumerate(starts):
            test = (time >= start) & (time < starts[k + 1] if k + 1 < len(starts) else True)
            end = (clock[test].min() if in_rows else start) - _duration("gap", self.gap, clock)
            train = clock < end
            if self.window is not None:
                train &= clock >= end - _duration("window", self.window, clock)
            if not train.any():
                raise ValueError(
                    f"No row is left to train on before time {start}. Lower gap, or raise window "
                    "or min_train."
                )
            pairs.append((train if groups is None else _new_groups(train, test, groups), test))
        return pairs

    def _fitted_to(self, time: NDArray[Any], count: int | None, in_rows: bool) -> "TimeFolds":
        """This gap and window with `count` blocks, or else up to `n_splits` as the times allow."""
        clock = _clock(time, in_rows)
        testable = clock - _duration("gap", self.gap, clock) > clock.min()
        short = bool(self.gap) and testable.mean() < 1 - self.min_train
        if short and not testable.any():
            raise ValueError(
                f"A training set of {len(time):,} rows is too short to tune on with the gap of "
                f"{self.gap} that cv leaves before its test rows. Start the outer folds later, "
                "lower the gap, or give the model its own folds, such as cv=TimeFolds(3)."
            )
        # If the gap takes up the earlier rows, the blocks are the later half of what is left.
        min_train = 1 - float(testable.mean()) / 2 if short else self.min_train
        if count is None:
            ordered = np.sort(time[testable] if short else time)
            distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
            count = max(1, min(self.n_splits, distinct // 2))
        return replace(self, n_splits=count, min_train=min_train)

    def _check_units(self, time: NDArray[Any] | None) -> None:
        if time is None and any(isinstance(span, _DURATION) for span in (self.gap, self.window)):
            raise ValueError("TimeFolds needs time= if its gap or window is a duration.")

    def _starts(self, time: NDArray[Any]) -> NDArray[Any]:
        """The first time of each block, so that blocks have about equal numbers of rows."""
        distinct, counts = np.unique(time, return_counts=True)
        if len(distinct) <= self.n_splits:
            raise ValueError(
                f"time has {len(distinct)} distinct values here, too few for {self.n_splits} "
                "blocks and a training set. Ask for fewer folds with cv."
            )
        steps = np.arange(self.n_splits)
        fractions = self.min_train + (1 - self.min_train) * steps / self.n_splits
        cuts = np.searchsorted(np.cumsum(counts) - counts, fractions * len(time) - 1e-9)
        # Every block gets at least one time of its own.
        cuts = np.maximum.accumulate(np.clip(cuts - steps, 1, len(distinct) - self.n_splits))
        return np.asarray(distinct[cuts + steps])


def just_under(distance: Any) -> Any:
    """The gap that keeps times `distance` apart, since training ends strictly before a gap."""
    if distance.dtype.kind == "f":
        # Times on a decimal grid are the same distance apart only up to rounding.
        return float(distance) * (1 - 1e-9)
    return distance - np.ones((), distance.dtype)


def _clock(time: NDArray[Any], in_rows: bool) -> NDArray[Any]:
    """What a gap is measured on: the times, or each row's place in their order."""
    return np.argsort(np.argsort(time, kind="stable")) if in_rows else time


def _duration(name: str, value: Any, time: NDArray[Any]) -> Any:
    is_duration = isinstance(value, _DURATION)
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


def _new_groups(train: Mask, test: Mask, groups: Positions) -> Mask:
    if not (train := train & ~np.isin(groups, groups[test])).any():
        raise ValueError(
            "With both groups and time, a validation row's group is left out of training, and "
            "here that leaves no rows. Use groups alone to predict new subjects, or time alone to "
            "predict later visits."
        )
    return train
