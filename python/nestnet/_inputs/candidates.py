"""What tuning chooses among: each λ under each `Setting`."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from nestnet._common.arguments import array_of
from nestnet._common.types import Floats


class Setting(NamedTuple):
    """All of a candidate but its λ. None stands for a parameter that is not in use.

    Each field is named after the estimator's parameter. Curves, fitted attributes, tables, reports
    and plots follow these fields, so a new one need only be read below and sent to the core.
    """

    l1_ratio: float
    screen: int | None = None
    relax: float | None = None
    #: Positions in the lists of `preprocess` and of `penalty_factor`.
    preprocess_index: int | None = None
    penalty_factor_index: int | None = None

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
        given = sorted(_optional("lambdas", model.lambdas, 0, np.inf), reverse=True)
        ratios = _distinct("l1_ratio", model.l1_ratio, 0, 1)
        counts: Sequence[int | None] = sorted(map(int, screens)) or [None]
        paths = tuple(
            Setting(ratio, screen, None, preprocess, factors)
            for preprocess in listed_preprocess(model.preprocess)
            for factors in listed_factors(model.penalty_factor)
            for screen in counts
            for ratio in ratios
        )
        relax = tuple(sorted(_optional("relax", model.relax, 0, 1), reverse=True)) or (None,)
        settings = [path._replace(relax=value) for path in paths for value in relax]
        return cls(np.array(given) if given else None, paths, relax, settings)

    def by_variant(self) -> list["Candidates"]:
        """The candidates for each pair of a listed `preprocess` and `penalty_factor`."""
        variant = attrgetter("preprocess_index", "penalty_factor_index")
        return [
            self._replace(
                paths=tuple(paths), settings=[s for s in self.settings if variant(s) == pair]
            )
            for pair, paths in groupby(self.paths, variant)
        ]

    @property
    def only_ridge(self) -> bool:
        return not any(path.l1_ratio for path in self.paths)


def listed_preprocess(value: Any) -> dict[int | None, Any]:
    """The transformers to choose among, by position. One that is in no list has no position."""
    if not isinstance(value, list | tuple):
        return {None: value}
    if not value:
        raise ValueError(
            "preprocess is an empty list. List the transformers to tune, or pass None."
        )
    return dict(enumerate(value))


def listed_factors(value: Any) -> dict[int | None, Any]:
    """As `listed_preprocess`. A list of numbers is one candidate: a factor for each column."""
    if not isinstance(value, list | tuple):
        if len(shape := getattr(value, "shape", ())) > 1:
            raise ValueError(
                f"penalty_factor has shape {shape}, so either axis could be the columns. Give a "
                "1-D array with a factor for each column, or a list of such arrays to tune."
            )
        return {None: value}
    whole = [
        item is None or callable(item) or isinstance(item, Mapping) or np.ndim(item) > 0
        for item in value
    ]
    if any(whole) and not all(whole):
        raise ValueError(
            f"penalty_factor mixes numbers, such as {value[whole.index(False)]!r}, with "
            f"{value[whole.index(True)]!r}. Give a number for each column, or a list of candidates "
            "to tune that are each a mapping, an array, a function or None."
        )
    return dict(enumerate(value)) if any(whole) else {None: value}


def _distinct(name: str, value: Any, low: float, high: float) -> list[float]:
    return list(dict.fromkeys(array_of(name, value, low, high).ravel().tolist()))


def _optional(name: str, value: Any, low: float, high: float) -> list[float]:
    return [] if value is None else _distinct(name, value, low, high)
