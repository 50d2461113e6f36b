"""How the public classes are pickled: under their public names, with a format number."""

from collections.abc import Iterable
from functools import singledispatch
from typing import Any, SupportsIndex, TypeVar

import numpy as np

#: Raise it when a pickled attribute is added, renamed or changes its meaning, and add the step
#: from the old format to `nestnet._migration`.
FORMAT = 3

_Value = TypeVar("_Value")
#: The package's own stored classes, by name.
_CLASSES: dict[str, type["Stored"]] = {}


def is_ours(kind: type) -> bool:
    """Whether this package defines the class, and not a user."""
    return kind.__module__.startswith("nestnet.")


def _blank(name: str) -> "Stored":
    """An object of the class with this public name, for `pickle` to fill."""
    if name not in _CLASSES:
        raise ValueError(f"This {name} was pickled by a newer nestnet. Upgrade nestnet to open it.")
    return object.__new__(_CLASSES[name])


# Pickles call it as `nestnet._blank`, so they do not depend on the package's layout.
_blank.__module__ = "nestnet"


class Stored:
    """The base of every class that users pickle."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_ours(cls):
            _CLASSES[cls.__name__] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if is_ours(type(self)):
            return _blank, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format", 1)
        if version > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, by a newer nestnet. "
                f"This one reads formats up to {FORMAT}. Upgrade nestnet to open it."
            )
        for step in (from_format_1, from_format_2)[version - 1 :]:
            step(self, state)
        self._restore(state)

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        read_only(self)


@singledispatch
def from_format_1(blank: Stored, state: dict[str, Any]) -> None:
    """Brings `state` to format 2, in place. `nestnet._migration` has the classes that changed."""


@singledispatch
def from_format_2(blank: Stored, state: dict[str, Any]) -> None:
    """Brings `state` to format 3, in place."""


def changed(record: _Value, /, **fields: Any) -> _Value:
    """A shallow copy with other attributes, without `__init__`, which is slow if frozen."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **fields)
    return copy


def freeze(values: Iterable[object]) -> None:
    """Makes the arrays among `values` read-only. None of them may be the user's."""
    for value in values:
        if isinstance(value, np.ndarray):
            # By position, since the keyword triples the cost and a small run has 300 arrays.
            value.setflags(False)  # type: ignore[call-arg]


def read_only(result: _Value) -> _Value:
    """Freezes a result's arrays, which it may share with other folds and targets."""
    freeze(vars(result).values())
    return result
