"""A sequence of results, one for each target, that is also indexed by the targets' names."""

import numbers
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from nestnet._common.stored import FORMAT, Stored
from nestnet._diagnostics.diagnostic import Diagnostic


@dataclass(frozen=True, eq=False, repr=False)
class ByName(Stored, Sequence[Any]):
    names: list[str]
    failures: dict[str, str]
    integer_names: bool
    diagnostics: list[tuple[Diagnostic, ...]]

    @abstractmethod
    def _item(self, position: int) -> Any:
        """The result of a target that did not fail."""

    def _at(self, position: int) -> Any:
        return None if self.names[position] in self.failures else self._item(position)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Any]:
        return map(self._at, range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return map(self._at, reversed(range(len(self))))

    def index(self, value: Any, *span: Any) -> int:
        return ByPosition(self).index(value, *span)

    def __getitem__(self, key: Any) -> Any:
        if self.integer_names and isinstance(key, numbers.Integral):
            is_position = -len(self) <= int(key) < len(self)
            if not is_position or self._names_are_positions:
                key = str(key)
        if not isinstance(key, str):
            return ByPosition(self)[key]
        if key not in self._positions:
            raise KeyError(f"There is no target {key!r}. Use a name such as {self.names[0]!r}.")
        return self._at(self._positions[key])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.names)}

    @cached_property
    def _names_are_positions(self) -> bool:
        return any(str(k) in self._positions for k in range(-len(self), len(self)))

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what is cached."""
        return {field.name: vars(self)[field.name] for field in fields(self)} | {"_format": FORMAT}

    def _notes(self) -> dict[str, list[str]]:
        """The last columns of a table with a row for each target."""
        return {
            "diagnostics": [", ".join([each.code for each in found]) for found in self.diagnostics],
            "failure": [self.failures.get(name, "") for name in self.names],
        }


class ByPosition(Sequence[Any]):
    """The same results, whatever their names."""

    def __init__(self, results: ByName) -> None:
        self._results = results

    def __len__(self) -> int:
        return len(self._results)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice) and not -len(self) <= key < len(self):
            raise IndexError(f"There is no target at position {key}: there are {len(self)}.")
        at = range(len(self))[key]
        return [*map(self._results._at, at)] if isinstance(at, range) else self._results._at(at)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]
