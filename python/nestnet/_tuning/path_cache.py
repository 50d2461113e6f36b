"""What has been solved so far of one path on one training set."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._bridge import DECADE, Coefficients, Fit, Leg
from nestnet._bridge.coefficients import join_models, relaxed, take_models, with_values
from nestnet._common.nonzeros import Nonzeros, shrunk
from nestnet._common.types import Codes, Floats, Positions
from nestnet._engine.features import Features
from nestnet._tuning.grid import Stretch


class PathCache:
    """The legs solved so far, which cover the lattice from `high` down to `low`.

    A given grid is a single leg, and its stretch is None, unless it has a `stride`. Otherwise, if
    the training set has no `lattice`, the one model that was solved holds at every λ.
    """

    def __init__(self, fit: Fit, features: Features, stride: int = 0) -> None:
        self.lattice, self.end, self.screened = fit.lattice, fit.end, fit.screened
        #: The values of λ in each further leg, or 0 if there can be none.
        self.stride = stride or (self.lattice.stride if self.lattice else 0)
        #: The names of the columns that had no finite optimum.
        self.separated: list[str] = []
        if columns := fit.separated:
            names = features.encoding.feature_names()
            self.separated = [names[j] for j in columns]
        #: How many of the legs lie above the training set's λ max.
        self._above = 0
        #: The lattice indices and the scores of its coarse tail, once it has been a scout.
        self.tail: tuple[Positions, Floats] | None = None
        (leg,) = self._legs = fit.legs
        self._scores, self.worst, self.high = leg.scores, leg.worst, leg.first
        self.low = self.high - self._scores.shape[-1] + 1
        #: The coefficients of the legs that have given theirs up for these, by the leg's `id`,
        #: since one that a worker sent cannot be hashed.
        self._nonzeros: dict[int, Nonzeros] = {}
        self._shrink(leg)

    def _shrink(self, leg: Leg) -> None:
        if (models := leg.models) and isinstance(values := shrunk(models.values), Nonzeros):
            self._nonzeros[id(leg)] = values
            leg.models = with_values(models, models.levels, np.empty(0))

    def _models_of(self, leg: Leg, relax: float | None) -> Coefficients:
        if (models := leg.models) and (values := self._nonzeros.get(id(leg))):
            models = with_values(models, models.levels, values[:])
        return relaxed(models, relax)

    def shortfall(self, high: int, low: int) -> list[range]:
        """The legs that are still to be solved, for the lattice from `high` down to `low`."""
        if not self.stride:
            return []
        up, down = -((self.high - high) // DECADE), -((low - self.low) // self.stride)
        first, end = -self._above, len(self._legs) - self._above
        return [legs for legs in (range(first - up, first), range(end, end + down)) if legs]

    def extend(self, legs: range, fit: Fit) -> None:
        """Adds the answer to one range of its `shortfall`."""
        for leg in fit.legs:
            self._shrink(leg)
        if legs.start < 0:
            self._above += len(legs)
            self._legs, self.high = [*fit.legs, *self._legs], fit.legs[0].first
        else:
            # The core does not know where a leg of a given grid lies.
            fit.legs[0].first = self.low - 1
            self._legs, self.end = [*self._legs, *fit.legs], fit.end
        self._scores = np.concatenate([leg.scores for leg in self._legs], axis=-1)
        self.worst = max(leg.worst for leg in self._legs)
        self.low = self.high - self._scores.shape[-1] + 1

    def scores(self, test: int, stretch: Stretch | None) -> Floats:
        """metrics·relax × λ, on one test set."""
        scores: Floats = self._scores[test]
        return scores if stretch is None else scores[:, self._index(stretch)]

    def violation(self, stretch: Stretch | None = None) -> Floats:
        return self._within([leg.violation for leg in self._legs], stretch)

    def selected(self, stretch: Stretch | None = None) -> Codes:
        """The number of penalised columns in use at each λ."""
        return self._within([leg.selected for leg in self._legs], stretch)

    def separated_in_refit(self) -> list[int]:
        """The columns with no finite optimum in the unpenalised refit at the first λ."""
        return self._legs[0].separated[0]

    def iterations(self, stretch: Stretch | None = None) -> int:
        return sum(self._within([leg.iterations for leg in self._legs], stretch).tolist())

    def models(self, relax: float | None, stretch: Stretch | None = None) -> Coefficients:
        """The models in the stretch. Legs outside it, which other runs asked for, leave no mark."""
        if stretch is None or not self.stride:
            models = self._models_of(self._legs[0], relax)
            return models if stretch is None else take_models(models, self._index(stretch))
        parts = []
        for leg in self._legs:
            start = max(leg.first - stretch.high, 0)
            stop = min(leg.first - stretch.low + 1, len(leg.violation))
            if start < stop:
                parts.append(take_models(self._models_of(leg, relax), slice(start, stop)))
        return join_models(parts)

    def model(self, relax: float | None, stretch: Stretch | None, position: int) -> Coefficients:
        """One of `models`, on only the columns of its own leg."""
        if stretch is None:
            return take_models(self.models(relax), slice(position, position + 1))
        index = stretch.high - position
        return self.models(relax, Stretch(index, index, stretch.ridge, may_deepen=False))

    def _index(self, stretch: Stretch) -> slice | Positions:
        """Where a stretch's λ are among those of all the legs."""
        if not self.stride:
            return np.zeros(stretch.high - stretch.low + 1, np.intp)
        return slice(self.high - stretch.high, self.high - stretch.low + 1)

    def _within(self, by_leg: list[NDArray[Any]], stretch: Stretch | None) -> NDArray[Any]:
        values = by_leg[0] if len(by_leg) == 1 else np.concatenate(by_leg)
        return values if stretch is None else values[self._index(stretch)]
