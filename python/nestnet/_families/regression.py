"""Numbers, counts and amounts: the Gaussian family, and those with a log link."""

import numbers
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nestnet._columns import vectors
from nestnet._common.types import Floats, Positions, Rows
from nestnet._families.base import Family, Response, one_column

#: The family that each parameter belongs to.
_OWNERS = {"power": "tweedie", "theta": "negative_binomial"}


@dataclass(frozen=True, eq=False)
class Stacked(Response):
    #: targets × rows, or the responses of one target × rows.
    values: Floats

    @property
    def matrix(self) -> Floats:
        return self.values

    def take(self, rows: Positions) -> "Stacked":
        return replace(self, values=self.values.take(rows, 1))


class Numbers(Stacked):
    @property
    def targets(self) -> int:
        return len(self.values)

    def observed(self, rows: Rows, target: int = 0) -> Floats:
        return self.values[target, rows]


class Regression(Family):
    """A family that `family=` can name."""

    predicts = "numbers"
    metrics = ("mse", "rmse", "mae", "r2", "deviance")
    more_metrics = ("correlation", "calibration_slope", "calibration_intercept")
    views = ("predictions",)
    batches_targets = True

    @classmethod
    def of(cls, **parameters: Any) -> "Regression":
        """The family with an estimator's parameters."""
        accepted = [field.name for field in fields(cls)]
        for name, value in parameters.items():
            if value is not None and name not in accepted:
                raise ValueError(
                    f'{name} applies to family="{_OWNERS[name]}", not {cls.name!r}. '
                    "Leave it as None."
                )
        return cls(*[parameters[name] for name in accepted])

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


class _LogLink(Regression):
    log_link = True

    @property
    def allows_zero(self) -> bool:
        return True

    def check_range(self, y: Floats) -> None:
        if (wrong := y < 0 if self.allows_zero else y <= 0).any():
            raise ValueError(
                f"y must be {'non-negative' if self.allows_zero else 'positive'} for "
                f"family={self.name!r}, but row {wrong.argmax()} has {y[wrong.argmax()]:g}. Fix y, "
                "or choose another family."
            )


class _PowerVariance(_LogLink):
    """A variance that goes as the mean to a `power`."""

    power: float

    @property
    def allows_zero(self) -> bool:
        return self.power < 2

    def core_arguments(self) -> dict[str, Any]:
        return {"name": "tweedie", "power": self.power}


class Poisson(_PowerVariance):
    name, title, power = "poisson", "Poisson", 1.0


class Gamma(_PowerVariance):
    name, title, power = "gamma", "Gamma", 2.0


@dataclass(frozen=True)
class Tweedie(_PowerVariance):
    name, title = "tweedie", "Tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        if not (isinstance(self.power, numbers.Real) and 1 <= self.power < np.inf):
            raise ValueError(
                f'family="tweedie" needs a power of 1 or more, such as 1.5, not {self.power!r}.'
            )

    def details(self) -> list[str]:
        return [f"power {self.power:g}"]


@dataclass(frozen=True)
class NegativeBinomial(_LogLink):
    """Counts with variance μ + μ² / `theta`."""

    name, title = "negative_binomial", "Negative binomial"
    theta: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.theta, numbers.Real) and 0 < self.theta < np.inf):
            raise ValueError(
                f'family="negative_binomial" needs a positive, finite theta, not {self.theta!r}. '
                'The variance is mean + mean² / theta; for none extra, use family="poisson".'
            )

    def core_arguments(self) -> dict[str, Any]:
        return {"name": self.name, "theta": self.theta}

    def details(self) -> list[str]:
        return [f"theta {self.theta:g}"]
