"""The labels of classes and strata as JSON, and back to the same type."""

import contextlib
import datetime
import importlib
import json
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The NumPy types of labels: booleans, numbers, text, bytes, datetimes and durations.
_DTYPE = re.compile(r"[<>|][biufUSMm]\d{1,4}(\[\w+\])?")
_isoformat = operator.methodcaller("isoformat")


class _Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


#: For labels in an array of Python objects. pandas is imported only if a file has its intervals.
_OBJECTS = {
    "str": _Codec(str.__str__, str),
    "int": _Codec(operator.index, int),
    "bytes": _Codec(bytes.hex, bytes.fromhex),
    "decimal": _Codec(Decimal.__str__, Decimal),
    "fraction": _Codec(
        lambda label: [label.numerator, label.denominator], lambda pair: Fraction(*pair)
    ),
    "date": _Codec(_isoformat, datetime.date.fromisoformat),
    "datetime": _Codec(_isoformat, datetime.datetime.fromisoformat),
    "time": _Codec(_isoformat, datetime.time.fromisoformat),
    "timedelta": _Codec(
        lambda label: [label.days, label.seconds, label.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "interval": _Codec(
        lambda label: [np.asarray(label.left).item(), np.asarray(label.right).item(), label.closed],
        lambda parts: importlib.import_module("pandas").Interval(*parts),
    ),
}


def write_labels(classes: NDArray[Any], what: str = "class labels") -> dict[str, Any]:
    """The labels' `values`, in the first `type` from which they read back equal."""
    for name in _OBJECTS if classes.dtype.kind == "O" else [classes.dtype.str]:
        with contextlib.suppress(ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
            written = {"type": name, "values": _values(classes, name)}
            again = read_labels(json.loads(json.dumps(written, allow_nan=False)))
            if np.array_equal(again, classes):
                return written
    raise ValueError(
        f"A model file cannot hold {what} such as {classes[0]!r}. Fit on their text, or "
        "store the model with joblib.dump."
    )


def _values(classes: NDArray[Any], name: str) -> list[Any]:
    if name in _OBJECTS:
        return [*map(_OBJECTS[name].write, classes)]
    plain = classes.astype(np.int64) if classes.dtype.kind in "Mm" else classes
    return [v.decode("latin-1") if isinstance(v, bytes) else v for v in plain.tolist()]


def read_labels(written: Mapping[str, Any]) -> NDArray[Any]:
    name, values = written["type"], written["values"]
    if not _DTYPE.fullmatch(name):
        return np.fromiter(map(_OBJECTS[name].read, values), object)
    if np.dtype(name).kind == "S":
        values = [value.encode("latin-1") for value in values]
    return np.array(values, name)
