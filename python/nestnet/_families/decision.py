"""How probabilities become labels: the class of interest, and the threshold or its rule."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Floats, Positions
from nestnet._families.base import Response
from nestnet._families.classes import Binomial, class_codes

_TARGETS = ("sensitivity", "specificity", "precision")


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
    second: NDArray[np.bool_] = eta[:, 0] > 0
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
