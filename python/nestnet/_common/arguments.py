"""Checks of single arguments, whose errors name the argument and what it takes."""

import numbers
import sys
import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nestnet._common.types import Floats


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the line that called into this package, however deep the call has gone."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("nestnet."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def choice(name: str, value: Any, options: tuple[Any, ...]) -> Any:
    if not isinstance(value, np.ndarray) and value in options:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def confidence_level(name: str, value: Any) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise ValueError(f"{name} must be between 0 and 1, such as 0.95, not {value!r}.")


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return count("random_state", random_state, 0)


def positive(name: str, value: Any) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < np.inf:
        return float(value)
    raise ValueError(f"{name} must be a positive number, not {value!r}.")


def array_of(name: str, value: Any, low: float, high: float, *, finite: bool = True) -> Floats:
    array = np.asarray(value)
    wrong = None
    if array.dtype.kind in "iuf" and array.ndim <= 1 and array.size:
        least, most = array.min(), array.max()
        if low <= least and most <= high and not (finite and most == np.inf):
            return array.astype(np.float64)
        wrong = ~((low <= array) & (array <= high)) | (finite & (array == np.inf))
    span = f"{low} or more" if low > -np.inf else f"{high} or less"
    if high - low < np.inf:
        span = f"between {low} and {high}"
    found = f"not {value!r}"
    if wrong is not None and array.size > 1:
        found = f"but has {array[wrong.argmax()]:g} at position {wrong.argmax()}"
    raise ValueError(f"{name} must be a number or a list of numbers, {span}, {found}.")
