"""What is known so far about the paths of one training set."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core, _path
from ._core import DECADE, Coefficients
from ._splits import Splits
from ._types import Cells, Floats

if TYPE_CHECKING:
    from ._features import Features

#: The highest and the lowest index of a stretch of the lattice, or None for a given grid.
Span = tuple[int, int] | None
#: A path's target, and the position of its (screen, l1_ratio) among the settings.
Key = tuple[int, int]


class Leg(NamedTuple):
    """A leg of the core's, with the scores of a user's loss added."""

    first: int
    scores: Floats
    violation: Floats
    worst: float
    iterations: NDArray[np.uintp]
    models: Coefficients | None


class Trace:
    """One path: the legs solved so far, which cover the lattice from `high` down to `low`.

    A given grid is a single leg, numbered down from 0. `own` is the training set's own
    (λ max, depth). If there is none, the one model that was solved holds at every λ. `scores`
    and the `worst` violation are those of all the legs.
    """

    def __init__(self, fit: _core.Fit, legs: list[Any], separated: list[str]) -> None:
        self.own = None if (lattice := fit.lattice) is None else (lattice.top, lattice.depth)
        self.legs: list[_core.Leg | Leg] = legs
        self.end, self.screened, self.separated = fit.end, fit.screened, separated
        self.above = 0
        self.scores, self.worst = legs[0].scores, legs[0].worst
        if len(legs) > 1:
            self.scores = np.concatenate([leg.scores for leg in legs], axis=-1)
            self.worst = max([leg.worst for leg in legs])
        self.high, self.low = legs[0].first, legs[-1].first - len(legs[-1].violation) + 1

    def shortfall(self, high: int, low: int) -> list[tuple[int, int]]:
        """The ranges of legs that are still to be solved, for the lattice from `high` to `low`."""
        if self.own is None:
            return []
        up, down = -((self.high - high) // DECADE), -((low - self.low) // DECADE)
        below = len(self.legs) - self.above
        ranges = [(-self.above - up, -self.above), (below, below + down)]
        return [legs for legs in ranges if legs[0] < legs[1]]

    def extend(self, first: int, more: "Trace") -> None:
        """Adds the legs from number `first` on."""
        legs, parts = more.legs, [self.scores]
        for leg in legs:
            parts.insert(-1 if first < 0 else len(parts), leg.scores)
            self.worst = max(self.worst, leg.worst)
        self.scores = np.concatenate(parts, axis=-1)
        if first < 0:
            self.legs, self.above, self.high = (
                legs + self.legs,
                self.above + len(legs),
                legs[0].first,
            )
        else:
            self.legs, self.end, self.low = (
                self.legs + legs,
                more.end,
                self.low - DECADE * len(legs),
            )

    def index(self, span: Span) -> Any:
        """Where a span's λ are among those of all the legs."""
        if span is None:
            return slice(None)
        if self.own is None:
            return np.zeros(span[0] - span[1] + 1, np.intp)
        return slice(self.high - span[0], self.high - span[1] + 1)

    def violation(self, span: Span) -> Floats:
        return self._in_span([leg.violation for leg in self.legs], span)

    def iterations(self, span: Span) -> int:
        return int(self._in_span([leg.iterations for leg in self.legs], span).sum())

    def _in_span(self, by_leg: list[NDArray[Any]], span: Span) -> NDArray[Any]:
        return by_leg[0] if span is None else np.asarray(np.concatenate(by_leg)[self.index(span)])

    def models(self, span: Span, share: float | None) -> Coefficients:
        """The models in the span. Legs outside it, which other runs asked for, leave no mark."""
        if span is None or self.own is None:
            return _path.take(_path.blend(self.legs[0].models, share), self.index(span))
        parts = []
        for leg in self.legs:
            start, stop = (
                max(leg.first - span[0], 0),
                min(leg.first - span[1] + 1, len(leg.violation)),
            )
            if start < stop:
                models = _path.blend(leg.models, share)
                parts.append(_path.take(models, slice(start, stop)))
        return _path.join(parts)


@dataclass(eq=False)
class TrainingSet:
    """The rows outside the cells `left_out`, and a trace for each path on them.

    `tests` numbers the test sets, and `weights` has the weight of each. `keep` is whether its
    coefficients are wanted. Once it is described, it has its `features` and the `description`
    of their columns: centres, scales and fills.
    """

    splits: Splits
    left_out: Cells
    tests: dict[Cells, int] = field(default_factory=dict)
    keep: bool = False
    weights: list[float] = field(default_factory=list)
    traces: dict[Key, Trace] = field(default_factory=dict)
    features: "Features" = field(init=False)
    description: _core.Description = field(init=False)
