"""How the core's requests and answers are pickled, on their way to and from workers."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from nestnet._core import Coefficients, Description, Fit, Lattice, Leg, Report, Request, WarmStart


def _fields(record: Any) -> dict[str, Any]:
    members = vars(type(record)).items()
    return {name: getattr(record, name) for name, kind in members if inspect.isdatadescriptor(kind)}


def _read(kind: Any, data: bytes) -> Any:
    return kind.from_bytes(data)


#: Records that only Python reads arrive as plain objects with the same attributes.
REDUCERS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    Coefficients: lambda models: (partial(Coefficients, **_fields(models)), ()),
    **dict.fromkeys((Request, WarmStart), lambda value: (_read, (type(value), value.to_bytes()))),
    **dict.fromkeys(
        (Description, Fit, Lattice, Leg, Report),
        lambda value: (SimpleNamespace, (), _fields(value)),
    ),
}
