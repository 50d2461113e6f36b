"""What is known so far about the paths of one training set."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _path
from ._splits import Splits
from ._types import Cells, Coefficients, Floats

#: Lattice points in a decade. This is also the length of each leg after the first.
DECADE = 25


def lattice(high: int, low: int) -> Floats:
    return np.asarray(10.0 ** (np.arange(high, low - 1, -1) / DECADE))


class Trace:
    """One path: the legs solved so far, which cover the lattice from `high` down to `low`.

    A given grid is a single leg, numbered down from 0. If `own` is None under the automatic
    grid, the one model that was solved holds everywhere.
    """

    __slots__ = ("above", "end", "high", "legs", "low", "own")

    def __init__(
        self, own: tuple[int, int] | None, legs: list[Any], end: Coefficients | None
    ) -> None:
        self.own, self.legs, self.end, self.above = own, legs, end, 0
        self._measure()

    def _measure(self) -> None:
        self.high: int = self.legs[0][0]
        self.low: int = self.legs[-1][0] - len(self.legs[-1][2]) + 1

    def shortfall(self, high: int, low: int) -> list[tuple[int, int]]:
        """The ranges of legs that are still to be solved, for the lattice from `high` to `low`."""
        if self.own is None:
            return []
        up, down = -((self.high - high) // DECADE), -((low - self.low) // DECADE)
        below = len(self.legs) - self.above
        ranges = [(-self.above - up, -self.above), (below, below + down)]
        return [legs for legs in ranges if legs[0] < legs[1]]

    def extend(self, first: int, legs: list[Any], end: Coefficients | None) -> None:
        if first < 0:
            self.legs, self.above = legs + self.legs, self.above + len(legs)
        else:
            self.legs, self.end = self.legs + legs, end
        self._measure()

    def _index(self, span: tuple[int, int] | None) -> Any:
        if span is None:
            return slice(None)
        high, low = span
        return (
            np.zeros(high - low + 1, np.intp)
            if self.own is None
            else slice(self.high - high, self.high - low + 1)
        )

    def _joined(self, part: int) -> Any:
        return (
            self.legs[0][part]
            if len(self.legs) == 1
            else np.concatenate([leg[part] for leg in self.legs], axis=-1)
        )

    def scores(self, test: int, span: tuple[int, int] | None) -> Floats:
        """The scores of a test set, as metrics·blends × λ. `span` is None for a given grid."""
        return self._joined(1)[test][:, self._index(span)]  # type: ignore[no-any-return]

    def violation(self, span: tuple[int, int] | None) -> Floats:
        return self._joined(2)[self._index(span)]  # type: ignore[no-any-return]

    def models(self, span: tuple[int, int] | None, share: float | None) -> Coefficients:
        return _path.take(
            _path.join([_path.blend(leg[5], share) for leg in self.legs]), self._index(span)
        )

    def worst(self, span: tuple[int, int] | None) -> float:
        return self.legs[0][3] if span is None else float(self.violation(span).max())  # type: ignore[no-any-return]

    @property
    def iterations(self) -> int:
        return sum(leg[4] for leg in self.legs)


@dataclass(eq=False)
class TrainingSet:
    """The rows outside the cells `left_out`, and a trace for each (target, setting) on them.

    `tests` numbers the test sets, and `weights` has the weight of each. `keep` is whether a model
    will be taken from this set.
    """

    splits: Splits
    left_out: Cells
    tests: dict[Cells, int] = field(default_factory=dict)
    keep: bool = False
    weights: list[float] = field(default_factory=list)
    traces: dict[tuple[int, int], Trace] = field(default_factory=dict)
