"""Reads the arguments that give one value for each row."""

import datetime
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._columns import frames, text
from nestnet._columns.alignment import pandas_index
from nestnet._common.types import Floats, Mask, Positions

NOT_NUMBERS = (str, bytes, datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def _only_column(value: Any) -> Any:
    """The column of a frame that has one. Anything else is returned as it is."""
    if frames.is_frame(value) and value.shape[1] == 1:
        return nw.from_native(value, eager_only=True)[:, 0].to_native()
    return value


def is_categorical(value: Any) -> bool:
    """Whether a column has a categorical dtype, in pandas, polars or Arrow."""
    column = _only_column(value)
    if (series := nw.from_native(column, series_only=True, pass_through=True)) is not column:
        return series.dtype in (nw.Categorical, nw.Enum)
    return hasattr(column, "categories") or hasattr(column, "dictionary")


def as_array(value: Any) -> NDArray[Any]:
    """An array in which every kind of missing value is one that `missing` finds."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data.astype(object))
    # Arrow turns a null among dictionary codes into one of the labels.
    if hasattr(value, "to_pylist") and getattr(column := _only_column(value), "null_count", None):
        return np.array(column.to_pylist(), dtype=object)
    array = np.asarray(value.toarray() if sp.issparse(value) else value)
    if array.dtype.kind == "O" and pandas_index(value) is not None:
        return np.where(value.isna().to_numpy(), np.array(None), array)
    if (
        array.dtype.kind in "US"
        and isinstance(value, list | tuple)
        and (array == np.array("nan", array.dtype.kind)).any()
    ):
        return np.array(value, dtype=object)
    return array.astype(object) if array.dtype.kind == "T" else array


def missing(array: NDArray[Any]) -> Mask:
    if array.dtype.kind == "O":
        flags = [
            item is None or (item == item) is False or str(item) == "<NA>" for item in array.flat
        ]
        return np.array(flags, dtype=bool).reshape(array.shape)
    return np.isnan(array) if array.dtype.kind in "fmM" else np.zeros(array.shape, dtype=bool)


def blank_or_missing(array: NDArray[Any]) -> Mask:
    if array.dtype.kind not in "UO":
        return missing(array)
    blank = [isinstance(item, str) and not text.tidy(item) for item in array.flat]
    return np.asarray(missing(array) | np.reshape(blank, array.shape))


def check_length(name: str, array: NDArray[Any], rows: int) -> None:
    if array.ndim == 0 and array.dtype.kind == "U":
        raise ValueError(
            f"{name} is the text {array.item()!r}. Pass the column itself, not its name."
        )
    if array.ndim == 0 or len(array) != rows:
        found = f"{len(array)} values" if array.ndim else "a single value"
        raise ValueError(f"{name} has {found}, but X has {rows} rows. Give one for each row.")


def _complete(name: str, array: NDArray[Any], rows: int) -> NDArray[Any]:
    check_length(name, array, rows)
    if (gaps := missing(array)).any():
        raise ValueError(
            f"{name} has {gaps.sum()} missing values (NaN), the first in row "
            f"{np.argwhere(gaps)[0, 0]}. Drop those rows, or fill them in."
        )
    return array


def _flat(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {array.shape}. Give one value for each row.")
    return array.reshape(len(array))


def numbers(name: str, value: Any, rows: int, *, flat: bool = True) -> Floats:
    """Finite numbers, one for each row or, if not `flat`, several."""
    array = _complete(name, np.asarray(as_array(value), order="C"), rows)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biuf":
        example = next((item for item in array.flat if isinstance(item, NOT_NUMBERS)), None)
        if example is not None:
            raise ValueError(
                f"{name} must hold numbers, but it holds {str(example)!r}. Convert it to numbers"
                + (", or use LogisticNetCV for class labels." if name == "y" else ".")
            )
    array = np.asarray(array, dtype=np.float64)
    if np.isinf(array).any():
        raise ValueError(
            f"{name} has an infinite value (inf) in row {np.argwhere(np.isinf(array))[0, 0]}. "
            "Drop that row, or give it a finite value."
        )
    return np.require(_flat(name, array), requirements=["C", "A"]) if flat else array


def durations(name: str, value: Any, rows: int) -> Floats:
    """Finite numbers, one for each row. Timedeltas are counted in days."""
    array = _complete(name, as_array(value), rows)
    if array.dtype.kind == "O" and all(
        isinstance(item, datetime.timedelta | np.timedelta64) for item in array.flat
    ):
        array = array.astype("m8[us]")
    if array.dtype.kind == "m":
        if (unit := np.datetime_data(array.dtype)[0]) in ("Y", "M"):
            raise ValueError(
                f"{name} holds timedeltas in {'years' if unit == 'Y' else 'months'}, which have no "
                "fixed length. Give it in days, or as numbers."
            )
        array = array / np.timedelta64(1, "D")
    return numbers(name, array, rows)


def weights(value: Any, rows: int) -> Floats | None:
    if value is None:
        return None
    array = numbers("sample_weight", np.full(rows, value) if np.isscalar(value) else value, rows)
    if array.min() < 0:
        raise ValueError(
            f"sample_weight is negative in row {array.argmin()}. Weights must be 0 or more."
        )
    if not array.any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    check_squarable("sample_weight", array)
    return array


def check_squarable(name: str, values: Floats) -> None:
    largest = max(values.max(), -values.min())
    if largest > 1e145 or 0 < largest < 1e-140:
        raise ValueError(
            f"{name} has values of size {largest:.0e}, which cannot be squared. Rescale it."
        )


def labels(
    name: str, value: Any, rows: int, spell: Callable[[str], str] = text.caseless
) -> tuple[NDArray[Any], Positions]:
    """The distinct labels, sorted, and each row's position among them.

    Text is compared as `spell` gives it. The default suits groups and folds, where it is safer to
    join two labels than to split one.
    """
    distinct, codes = _distinct(name, value, rows)
    if not isinstance(distinct[0], str | bytes):
        return distinct, codes
    typed, raw = distinct.tolist(), isinstance(distinct[0], bytes)
    if raw:
        # Bytes are spelled as text, and come back as bytes even if they are not UTF-8.
        typed = [label.decode(errors="surrogateescape") for label in typed]
    if blank := [k for k, label in enumerate(typed) if not text.tidy(label)]:
        gaps = np.flatnonzero(np.isin(codes, blank))
        raise ValueError(
            f"{name} has {len(gaps)} missing values (blank text), the first in row {gaps[0]}. "
            "Drop those rows, or fill them in."
        )
    if (spelled := [spell(label) for label in typed]) == typed:
        return distinct, codes
    items = [label.encode(errors="surrogateescape") for label in spelled] if raw else spelled
    distinct, merged = np.unique(np.array(items, dtype=distinct.dtype.kind), return_inverse=True)
    return distinct, merged[codes]


def _distinct(name: str, value: Any, rows: int) -> tuple[NDArray[Any], Positions]:
    array = _flat(name, _complete(name, as_array(value), rows))
    if array.dtype.kind != "O":
        return np.unique(array, return_inverse=True)
    try:
        distinct = sorted(set(array))
    except TypeError:
        kinds = " and ".join(sorted({type(item).__name__ for item in array}))
        raise ValueError(
            f"{name} mixes labels of types {kinds}. Convert them to one type."
        ) from None
    codes = np.fromiter(map({label: k for k, label in enumerate(distinct)}.get, array), np.intp)
    # scikit-learn's metrics take numbers as labels only in an array of numbers.
    plain = all(isinstance(label, int | float | np.number | np.bool_) for label in distinct)
    return np.array(distinct) if plain else np.fromiter(distinct, dtype=object), codes


def times(value: Any, rows: int) -> NDArray[Any]:
    """Numbers, or NumPy datetimes or durations."""
    if getattr(getattr(value, "dtype", None), "tz", None) is not None:
        # pandas gives UTC if asked, and otherwise makes an object of each time.
        value = np.asarray(value, dtype=value.dtype.base)
    array = _flat("time", _complete("time", as_array(value), rows))
    if array.dtype.kind == "O" and all(hasattr(item, "to_timestamp") for item in array):
        array = np.array([period.to_timestamp() for period in array])
    if array.dtype.kind == "O" and all(isinstance(item, datetime.date) for item in array):
        naive = [
            item.astimezone(datetime.timezone.utc).replace(tzinfo=None)
            if getattr(item, "tzinfo", None)
            else item
            for item in array
        ]
        return np.array(naive, dtype="datetime64[us]")
    if array.dtype.kind in "mMi":
        return array.astype(np.int64, copy=False) if array.dtype.kind == "i" else array
    if array.dtype.kind in "USO" and any(isinstance(item, str | bytes) for item in array):
        raise ValueError(
            f"time holds text, such as {str(array[0])!r}, which can sort wrongly. Convert it to "
            "datetimes (pandas.to_datetime) or to numbers."
        )
    return numbers("time", array, rows)


def offsets(value: Any, rows: int, outputs: int) -> Floats | None:
    """The offsets as outputs × rows."""
    if value is None:
        return None
    array = numbers("offset", value, rows, flat=outputs == 1)
    if outputs > 1 and array.shape != (rows, outputs):
        raise ValueError(
            f"offset has shape {array.shape}. Give a column for each class or response: "
            f"{(rows, outputs)}."
        )
    return np.ascontiguousarray(array.reshape(rows, outputs).T)
