"""What tuning chooses among: each λ under each `Setting`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nestnet._common.arguments import array_of
from nestnet._common.types import Floats


class Setting(NamedTuple):
    """All of a candidate but its λ. None stands for a parameter that is not in use.

    Each field is named as the estimator's parameter. Curves, fitted attributes, tables, reports
    and plots follow these fields, so a new one need only be read below and sent to the core.
    """

    l1_ratio: float
    screen: int | None = None
    relax: float | None = None

    def in_use(self) -> dict[str, float]:
        return {
            name: value for name, value in zip(self._fields, self, strict=True) if value is not None
        }


class Candidates(NamedTuple):
    #: Descending, or None for the automatic grid.
    lambdas: Floats | None
    #: The settings that each need a path solved. All values of `relax` come from one path.
    paths: tuple[Setting, ...]
    #: Descending, or None alone.
    relax: tuple[float | None, ...]
    #: Every setting, in the order of a curve.
    settings: list[Setting]

    @classmethod
    def of(cls, model: Any) -> "Candidates":
        screens = _optional("screen", model.screen, 1, np.inf)
        if any(count % 1 for count in screens):
            raise ValueError(f"screen must be whole numbers of columns, not {model.screen!r}.")
        if isinstance(model.relax, bool | np.bool_):
            raise ValueError(
                "relax takes the blends to tune, from 0 (the unpenalised refit) to 1. For glmnet's "
                "relax=TRUE, pass relax=[0, 0.25, 0.5, 0.75, 1]; for none, None."
            )
        lambdas = None
        if model.lambdas is not None:
            lambdas = np.unique(array_of("lambdas", model.lambdas, 0, np.inf))[::-1].copy()
        ratios = _distinct("l1_ratio", model.l1_ratio, 0, 1)
        counts: Sequence[int | None] = sorted(map(int, screens)) or [None]
        paths = tuple(Setting(ratio, screen) for screen in counts for ratio in ratios)
        relax = tuple(sorted(_optional("relax", model.relax, 0, 1), reverse=True)) or (None,)
        settings = [path._replace(relax=value) for path in paths for value in relax]
        return cls(lambdas, paths, relax, settings)

    @property
    def only_ridge(self) -> bool:
        return not any(path.l1_ratio for path in self.paths)


def _distinct(name: str, value: Any, low: float, high: float) -> list[float]:
    return list(dict.fromkeys(array_of(name, value, low, high).ravel().tolist()))


def _optional(name: str, value: Any, low: float, high: float) -> list[float]:
    return [] if value is None else _distinct(name, value, low, high)
