"""Every way to cut ranked rows in two: the average precision, and the choice of a threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Floats, Positions
from nestnet._families.decision import Decision

#: Rates are compared to this many decimals, so that the order of a sum breaks no tie or target.
_DECIMALS = 12


class Cuts(NamedTuple):
    """For each model, the cuts that call its 0, 1, ... highest rows positive: models × cuts."""

    #: models × rows, descending.
    values: Floats
    #: The weight of the true and of the false positives.
    hits: Floats
    alarms: Floats
    #: False for a cut between equal values, which no threshold can make.
    possible: NDArray[np.bool_]

    @classmethod
    def of(cls, values: Floats, positives: Floats, negatives: Floats) -> "Cuts":
        """From models × rows of values, and the weight that each row has on either side."""
        used = positives + negatives > 0
        values = values[:, used]
        order = np.argsort(-values, axis=1, kind="stable")
        values = np.take_along_axis(values, order, 1)
        hits, alarms = np.zeros((2, len(values), values.shape[1] + 1))
        np.cumsum(positives[used][order], axis=1, out=hits[:, 1:])
        np.cumsum(negatives[used][order], axis=1, out=alarms[:, 1:])
        possible = np.ones(hits.shape, bool)
        possible[:, 1:-1] = values[:, :-1] != values[:, 1:]
        return cls(values, hits, alarms, possible)

    def rates(self) -> dict[str, Floats]:
        """Both classes must have weight. A cut that calls no row positive has a precision of 0."""
        flagged = self.hits + self.alarms
        return {
            "sensitivity": self.hits / self.hits[:, -1:],
            "specificity": 1 - self.alarms / self.alarms[:, -1:],
            "precision": self.hits / np.where(flagged > 0, flagged, 1.0),
        }

    def average_precision(self) -> Floats:
        """Σ precision × the rise in sensitivity, over the possible cuts."""
        rates = self.rates()
        reached = np.maximum.accumulate(np.where(self.possible, rates["sensitivity"], 0), axis=1)
        return np.asarray((np.diff(reached) * rates["precision"][:, 1:]).sum(axis=1))

    def best(self, decision: Decision) -> tuple[Positions, NDArray[np.bool_]]:
        """Each model's cut under a rule, and whether it meets the target or is only the nearest."""
        rates = self.rates()
        allowed, met = self.possible, np.ones(len(self.values), bool)
        if decision.rule == "youden":
            aims = [rates["sensitivity"] + rates["specificity"]]
        else:
            rate = rates[str(decision.rule)]
            other = rates["specificity" if decision.rule == "sensitivity" else "sensitivity"]
            target = np.round(decision.value, _DECIMALS)
            met = (allowed & (rate.round(_DECIMALS) >= target)).any(axis=1)
            aims = [np.minimum(rate, target), other, rate]
        # Each aim settles the ties that the one before has left.
        for aim in aims:
            eligible = np.where(allowed, aim.round(_DECIMALS), -np.inf)
            allowed = eligible == eligible.max(axis=1, keepdims=True)
        return allowed.argmax(axis=1), met

    def thresholds(self, cuts: Positions) -> Floats:
        """For values that are probabilities: halfway across each cut, or 1 or 0 at the ends."""
        models, rows = np.arange(len(cuts)), self.values.shape[1]
        above = self.values[models, np.maximum(cuts - 1, 0)]
        below = self.values[models, np.minimum(cuts, rows - 1)]
        middle = (above + below) / 2
        inside = np.where(middle < above, middle, below)
        return np.where(cuts == 0, 1.0, np.where(cuts == rows, 0.0, inside))
