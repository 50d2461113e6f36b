"""How probabilities become labels: the class of interest, the threshold, and how it is chosen."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nestnet._common.types import Floats, Mask, Positions
from nestnet._families.base import Response
from nestnet._families.classes import Binomial, class_codes

_TARGETS = ("sensitivity", "specificity", "precision")
#: Rates are compared to this many decimals, so that the order of a sum breaks no tie or target.
_DECIMALS = 12


class Decision(NamedTuple):
    """`rule` is "youden", a score that must reach `value`, or None if that is the threshold."""

    pos_label: Any = None
    rule: str | None = None
    value: float = 0.5

    @classmethod
    def of(cls, model: Any) -> "Decision":
        if not hasattr(model, "pos_label"):
            return cls()
        pos_label, threshold = model.pos_label, model.threshold
        if np.ndim(pos_label) or isinstance(pos_label, set | Mapping):
            raise TypeError(f"pos_label must be one of the labels in y, not {pos_label!r}.")
        if isinstance(threshold, str) and threshold == "youden":
            return cls(pos_label, "youden")
        rule, value = None, threshold
        if isinstance(threshold, Mapping) and len(threshold) == 1:
            ((rule, value),) = threshold.items()
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and 0 <= value <= 1 and (value is threshold or rule in _TARGETS):
            return cls(pos_label, rule, float(value))
        raise ValueError(
            'threshold must be a probability from 0 to 1, "youden", or one target from 0 to 1 such '
            f'as {{"sensitivity": 0.9}}, {{"specificity": 0.9}} or {{"precision": 0.9}}, not '
            f"{threshold!r}."
        )

    @property
    def picks_likeliest(self) -> bool:
        return self.rule is None and self.value == 0.5

    def positive(self, response: Response) -> int | None:
        """The position of `pos_label` among the classes, if it was given."""
        if self.pos_label is None:
            return None
        classes = response.classes  # type: ignore[attr-defined]
        if (code := class_codes([self.pos_label], classes)[0]) < 0:
            raise ValueError(
                f"pos_label is {self.pos_label!r}, which is not among the classes "
                f"{classes.tolist()}. Give one of them."
            )
        return code

    def check(self, response: Response) -> None:
        self.positive(response)
        if response.outputs > 1 and not self.picks_likeliest:
            raise ValueError(
                f"threshold divides two classes, but y has {response.outputs}. Leave it out to "
                "predict the likeliest, or fit one class against the rest, as y == label."
            )


def of_interest(positive: int | None) -> int:
    """Of two classes, the second is positive unless `pos_label` names the first."""
    return 1 if positive is None else positive


def probability_of(eta: Floats, positive: int | None) -> Floats:
    """From models × 1 × rows of log odds, models × rows, with the bits of `predict_proba`."""
    return np.asarray(Binomial().mean(eta.swapaxes(0, 1))[of_interest(positive)])


def decide(eta: Floats, positive: int | None, thresholds: Any) -> Positions:
    """From models × outputs × rows and a threshold for each model, the position of each label."""
    if eta.shape[1] > 1:
        return np.asarray(eta.argmax(axis=1))
    column = np.reshape(thresholds, (-1, 1))
    second: Mask = eta[:, 0] > 0
    if (column != 0.5).any():
        flagged = probability_of(eta, positive) > column
        second = np.where(column == 0.5, second, flagged == of_interest(positive))
    return second.astype(np.intp)


def class_mass(response: Response, rows: Positions, weights: Floats) -> Floats:
    """The weight that each of `rows` has in each class, as classes × rows."""
    y = response.matrix[0, rows]
    # A row of counts has a share of successes in the place of a code.
    shares = [1 - y, y] if response.outputs == 1 else y == np.arange(response.outputs)[:, None]
    return np.asarray(shares * weights[None])


class Cuts(NamedTuple):
    """For each model, the cuts that call its 0, 1, ... highest rows positive: models × cuts."""

    #: models × rows, descending.
    values: Floats
    #: The weight of the true and of the false positives.
    hits: Floats
    alarms: Floats
    #: False for a cut between equal values, which no threshold can make.
    possible: Mask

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

    def best(self, decision: Decision) -> tuple[Positions, Mask]:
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
