"""A model's parameters, checked and put in one form."""

import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ._arguments import array_of, choice, count, positive, seed
from ._metrics import Metric, default_scoring, find_metric
from ._resources import threads_for
from ._response import REGRESSION
from ._types import Floats
from ._vectors import pandas_index

#: The accuracy of the models that users receive.
POLISH = 1e-8


@dataclass(frozen=True)
class Options:
    """`family` is "logistic" for any number of classes. `blends` is empty without `relax`."""

    name: str
    family: str
    power: float
    ties: str
    class_weight: Any
    l1_ratios: tuple[float, ...]
    lambdas: Floats | None
    screens: tuple[int | None, ...]
    blends: tuple[float, ...]
    cv: Any
    rule: str | Callable[[Any], int]
    scoring: Metric
    weighting: str
    standardize: bool
    fit_intercept: bool
    impute: str | None
    screen_by: str
    preprocess: Any
    penalty_factor: Any
    bounds: tuple[Any, Any] | None
    convention: str
    tol: float
    max_iter: int
    threads: int
    seed: int
    progress: bool | str

    @classmethod
    def of(cls, model: Any) -> "Options":
        family = model._kind or choice("family", model.family, REGRESSION)
        preprocess = model.preprocess
        if preprocess is not None and not all(
            hasattr(preprocess, m) for m in ("fit_transform", "transform")
        ):
            raise TypeError(
                f"preprocess must be a scikit-learn transformer such as PCA(), not {preprocess!r}."
            )
        screens = None if model.screen is None else _numbers("screen", model.screen, 1, np.inf)
        if screens and any(count % 1 for count in screens):
            raise ValueError(f"screen must be whole numbers of columns, not {model.screen!r}.")
        if isinstance(model.relax, bool | np.bool_):
            raise ValueError(
                "relax takes the blends to tune, from 0 (the unpenalised refit) to 1. For glmnet's "
                "relax=TRUE, pass relax=[0, 0.25, 0.5, 0.75, 1]; for none, None."
            )
        lambdas = None if model.lambdas is None else array_of("lambdas", model.lambdas, 0, np.inf)
        if isinstance(model.cv, Iterator):
            raise TypeError("cv is an iterator, which can be read only once. Pass list(cv).")
        return cls(
            name=type(model).__name__,
            family=family,
            power=_power(family, getattr(model, "power", None)),
            ties=choice("ties", getattr(model, "ties", "efron"), ("efron", "breslow")),
            class_weight=_class_weight(getattr(model, "class_weight", None)),
            l1_ratios=_numbers("l1_ratio", model.l1_ratio, 0, 1),
            lambdas=None if lambdas is None else np.unique(lambdas)[::-1].copy(),
            screens=(None,) if screens is None else tuple(sorted(map(int, screens))),
            blends=()
            if model.relax is None
            else tuple(sorted(_numbers("relax", model.relax, 0, 1))[::-1]),
            cv=model.cv,
            rule=model.rule if callable(model.rule) else choice("rule", model.rule, ("min", "1se")),
            scoring=find_metric(
                default_scoring(family) if model.scoring is None else model.scoring, family
            ),
            weighting=choice("weighting", model.weighting, ("observation", "fold")),
            standardize=bool(choice("standardize", model.standardize, (True, False))),
            fit_intercept=bool(choice("fit_intercept", model.fit_intercept, (True, False))),
            impute=choice("impute", model.impute, (None, "mean", "median")),
            screen_by=choice("screen_by", model.screen_by, ("association", "variance")),
            preprocess=preprocess,
            penalty_factor=_per_column("penalty_factor", model.penalty_factor, 0, np.inf),
            bounds=_bounds(model.bounds),
            convention=choice("convention", model.convention, ("glmnet", "sklearn", "textbook")),
            tol=positive("tol", model.tol),
            max_iter=min(count("max_iter", model.max_iter), 2**31),
            threads=count("n_threads", threads_for(model.n_threads)),
            seed=seed(model.random_state),
            progress=choice("progress", model.progress, ("auto", True, False)),
        )

    @cached_property
    def settings(self) -> list[tuple[int | None, float]]:
        """The (screen, l1_ratio) pairs, each of which is a path of its own."""
        return [(screen, ratio) for screen in self.screens for ratio in self.l1_ratios]

    @cached_property
    def tunes(self) -> bool:
        """Whether there is more than one candidate."""
        return (
            self.lambdas is None
            or len(self.lambdas) > 1
            or len(self.settings) > 1
            or len(self.blends) > 1
        )


def _numbers(name: str, value: Any, low: float, high: float) -> tuple[float, ...]:
    return tuple(dict.fromkeys(array_of(name, value, low, high).ravel().tolist()))


def _per_column(name: str, value: Any, low: float, high: float) -> Any:
    """None, an array, or a dict by name. A series is a mapping, unless its index is 0, 1, ..."""
    if (index := pandas_index(value)) is not None and list(index) != list(range(len(index))):
        value = value.to_dict()
    if isinstance(value, Mapping):
        if several := [k for k, v in value.items() if np.ndim(v)]:
            raise ValueError(f"{name} has several values for {several[0]!r}. Give it one number.")
        return {str(k): float(array_of(name, v, low, high, finite=False)) for k, v in value.items()}
    return None if value is None else array_of(name, value, low, high, finite=False)


def _bounds(value: Any) -> tuple[Any, Any] | None:
    if value is None:
        return None
    pairs = value.values() if isinstance(value, Mapping) else [value]
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise ValueError(
            f"bounds must be (lower, upper), or a mapping from names to such pairs, not {value!r}."
        )
    if isinstance(value, Mapping):
        value = [
            {k: pair[end] for k, pair in value.items() if pair[end] is not None} for end in (0, 1)
        ]
    lower, upper = value
    return (
        _per_column("The lower side of bounds", -np.inf if lower is None else lower, -np.inf, 0),
        _per_column("The upper side of bounds", np.inf if upper is None else upper, 0, np.inf),
    )


def _power(family: str, power: Any) -> float:
    if family == "tweedie":
        if isinstance(power, numbers.Real) and 1 <= float(power) < np.inf:
            return float(power)
        raise ValueError(
            f'family="tweedie" needs a power of 1 or more, such as 1.5, not {power!r}.'
        )
    if power is not None:
        raise ValueError(f'power applies to family="tweedie", not {family!r}. Leave it as None.')
    return {"poisson": 1.0, "gamma": 2.0}.get(family, 0.0)


def _class_weight(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {label: float(array_of("class_weight", w, 0, np.inf)) for label, w in value.items()}
    return choice("class_weight", value, (None, "balanced"))
