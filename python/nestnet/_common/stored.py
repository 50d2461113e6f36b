"""How the public classes are pickled: under their public names, with a format number."""

import sys
from abc import ABCMeta
from collections.abc import Iterable
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np

#: Raise it when a pickled attribute is added, renamed or changes its meaning, and add the step
#: from the old format to `nestnet._migration`.
FORMAT = 2

_Value = TypeVar("_Value")


class Public(ABCMeta):
    """Makes a class go by `nestnet.X`, so that pickles do not depend on the package's layout.

    `pickle` takes a class's address from `__module__`, and `inspect` takes its source file from
    there too. Neither has another hook, so `inspect` alone is told the module that defines it.
    """

    def __getattribute__(cls, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "__module__" and value.startswith("nestnet."):
            return value if sys._getframe(1).f_globals.get("__name__") == "inspect" else "nestnet"
        return value


class Stored(metaclass=Public):
    """The base of every class that users pickle."""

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
        if version == 1:
            from_format_1(self, state)
        self._restore(state)

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        read_only(self)


@singledispatch
def from_format_1(blank: Stored, state: dict[str, Any]) -> None:
    """Brings `state` up to date, in place. `nestnet._migration` has the classes that changed."""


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
