"""Numbers, counts and amounts: the Gaussian family, and those with a log link."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestnet._columns import vectors
from nestnet._common.types import Floats, Positions, Rows
from nestnet._families.base import Family, Response, one_column


@dataclass(frozen=True, eq=False)
class Numbers(Response):
    #: targets × rows.
    values: Floats

    @property
    def matrix(self) -> Floats:
        return self.values

    @property
    def targets(self) -> int:
        return len(self.values)

    def take(self, rows: Positions) -> "Numbers":
        return replace(self, values=self.values.take(rows, 1))

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        return self.values[target, rows]


class Regression(Family):
    """A family that `family=` can name."""

    predicts = "numbers"
    metrics = ("mse", "rmse", "mae", "r2", "deviance")
    more_metrics = ("correlation",)
    views = ("predictions",)
    batches_targets = True

    @classmethod
    def of(cls, power: Any) -> "Regression":
        """The family with an estimator's parameters."""
        if power is not None:
            raise ValueError(
                f'power applies to family="tweedie", not {cls.name!r}. Leave it as None.'
            )
        return cls()

    def read(self, y: Any, rows: int, weights: Floats | None) -> Numbers:
        values = vectors.numbers("y", one_column(y), rows)
        self.check_range(values)
        vectors.check_squarable("y", values)
        return Numbers(self, values[None])

    def check_range(self, y: Floats) -> None:
        """Raises if the family cannot model some value of y."""


class Gaussian(Regression):
    name, title = "gaussian", "Gaussian"
    default_scoring = same_as_deviance = "mse"


class _PowerVariance(Regression):
    """The log link, and a variance that goes as the mean to a `power`."""

    log_link = True
    power: float

    def core_arguments(self) -> dict[str, Any]:
        return {"name": "tweedie", "power": self.power}

    def check_range(self, y: Floats) -> None:
        if (wrong := y <= 0 if self.power >= 2 else y < 0).any():
            raise ValueError(
                f"y must be {'positive' if self.power >= 2 else 'non-negative'} for "
                f"family={self.name!r}, but row {wrong.argmax()} has {y[wrong.argmax()]:g}. Fix y, "
                "or choose another family."
            )


class Poisson(_PowerVariance):
    name, title, power = "poisson", "Poisson", 1.0


class Gamma(_PowerVariance):
    name, title, power = "gamma", "Gamma", 2.0


@dataclass(frozen=True)
class Tweedie(_PowerVariance):
    name, title = "tweedie", "Tweedie"
    power: float = 1.5

    @classmethod
    def of(cls, power: Any) -> "Tweedie":
        if isinstance(power, numbers.Real) and 1 <= float(power) < np.inf:
            return cls(float(power))
        raise ValueError(
            f'family="tweedie" needs a power of 1 or more, such as 1.5, not {power!r}.'
        )

    def details(self) -> list[str]:
        return [f"power {self.power:g}"]
