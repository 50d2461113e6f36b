"""Reads data frames: which columns are numbers, which are categories, and which are unclear."""

import datetime
import decimal
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from nestnet._columns import text
from nestnet._columns.alignment import pandas_index
from nestnet._common.column_list import ColumnList
from nestnet._common.types import Mask, Positions

_TIMES = (datetime.date, datetime.time, datetime.timedelta)
#: From this many rows, polars and Arrow code a column of text more quickly than a dict does.
_LONG = 3000
#: From this many rows, lending a frame's columns one by one is quicker than copying them all.
_TALL = 10_000


#: Levels of each categorical column, by the column's position.
Levels = Mapping[int, tuple[str | None, ...]]


class Category(NamedTuple):
    """A text or categorical column. None is the level of missing values, and comes last."""

    levels: tuple[str | None, ...]
    codes: Positions


def is_frame(value: Any) -> bool:
    is_matrix = isinstance(value, np.ndarray) or sp.issparse(value)
    return not is_matrix and nw.dependencies.is_into_dataframe(value)


def quoted(level: str | None) -> str:
    return "a missing value" if level is None else repr(level)


def column_names(X: Any, argument: str = "X") -> list[str]:
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    names = list(map(str, X.columns.tolist() if is_pandas else nw.from_native(X).columns))
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(
            f"{argument} has {count} columns with the duplicate name {name!r}. Rename or drop them."
        )
    return names


def are_names(names: Sequence[str] | None) -> bool:
    """The labels 0, 1, 2, ... of a frame made from an array are positions."""
    return names is not None and any(name != str(j) for j, name in enumerate(names))


def check_order(argument: str, value: Any, outputs: Any) -> None:
    """Refuses a frame that has the name of one of `outputs` in the place of another."""
    if value is None or outputs is None or not is_frame(value):
        return
    given, wanted = column_names(value, argument), [str(name) for name in outputs]
    for name, expected in zip(given, wanted, strict=False) if are_names(given) else ():
        if name != expected and name in wanted:
            raise ValueError(
                f"{argument} has the column {name!r} where {expected!r} belongs. Put its columns "
                "in the order of the classes or responses."
            )


def indexable(matrix: Any) -> Any:
    """An array, or a sparse matrix in a format whose rows can be taken."""
    return matrix.tocsr() if sp.issparse(matrix) and matrix.format != "csc" else matrix


def select(X: Any, positions: Sequence[int]) -> Any:
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, list(positions)]
    return nw.from_native(X, eager_only=True)[:, list(positions)].to_native()


def are_numbers(X: Any) -> Mask:
    """Which columns have a dtype of numbers or booleans."""
    if nw.dependencies.is_pandas_dataframe(X):
        return np.array([dtype.kind in "biuf" for dtype in X.dtypes], bool)
    dtypes = nw.from_native(X, eager_only=True).schema.values()
    return np.array([dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes], bool)


def take_rows(X: Any, rows: Positions | slice) -> Any:
    """Some rows of a frame, a matrix or a column, in the form that it has."""
    if is_frame(X) and pandas_index(X) is None:
        return nw.from_native(X, eager_only=True)[rows].to_native()
    return X.take(rows) if hasattr(X, "to_pylist") else _safe_indexing(indexable(X), rows)


def read_frame(
    X: Any, names: Sequence[str], known: Levels | None
) -> tuple[Any, dict[int, Category], Levels]:
    """The numeric columns as one matrix; the others by position; and their declared levels.

    `known` has the levels of those others if a fitted model has already decided them.
    """
    if names and not known and (block := all_numbers(X)) is not None:
        return block, {}, {}
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.set_axis(names, axis=1)
    frame = nw.from_native(X, eager_only=True)
    numeric = _numeric_dtypes(frame, known or {})
    converted, categories, orders = {}, {}, {}
    for j in (others := [j for j in range(len(names)) if j not in numeric]):
        values, codes = _distinct(column := frame.get_column(names[j]))
        if known is not None and j in known:
            categories[j] = _category(values, codes, known[j])
        else:
            dtype = column.dtype
            declared = dtype in (nw.Categorical, nw.Enum) and known is None
            if not declared and all(
                isinstance(v, numbers.Real | decimal.Decimal | np.bool_) for v in values
            ):
                converted[j] = np.array([*values, np.nan], dtype=np.float64)[codes]
            elif known is None:
                example = next(iter(values), "")
                if isinstance(example, _TIMES) or hasattr(example, "to_timestamp"):
                    raise _date_error(names[j])
                categories[j] = _category(values, codes)
                _check_levels(names[j], categories[j], declared)
                if declared:
                    orders[j] = _declared_levels(column)
            else:
                raise ValueError(
                    f"Column {names[j]!r} of X held numbers when the model was fitted, but now it "
                    f"holds {dtype}. Convert it to numbers."
                )
    chosen = frame.drop([names[j] for j in others]) if others else frame
    dtypes = set(numeric.values())
    if not numeric:
        block = np.empty((len(frame), 0))
    elif (small := _bytes(chosen, dtypes)) is not None:
        block = small
    else:
        block = _floats(chosen.to_native(), np.float32 if dtypes == {nw.Float32()} else np.float64)
    if converted:
        block = np.column_stack([block, *converted.values()])[:, np.argsort([*numeric, *converted])]
    return block, categories, orders


def _numeric_dtypes(frame: Any, categorical: Levels) -> dict[int, Any]:
    """By position, the dtypes of the columns of numbers or booleans that are not `categorical`."""
    native, names = frame.to_native(), frame.columns
    given = native.schema.types if nw.dependencies.is_pyarrow_table(native) else list(native.dtypes)
    # One column speaks for each native dtype, since asking of all would outlast a wide fit.
    examples = dict(zip(given, names, strict=True))
    dtypes = {key: frame.get_column(name).dtype for key, name in examples.items()}
    plain = {key: t for key, t in dtypes.items() if t.is_numeric() or t == nw.Boolean}
    return {j: plain[key] for j, key in enumerate(given) if key in plain and j not in categorical}


def _bytes(frame: Any, dtypes: set[Any]) -> Any:
    """A frame of int8, uint8 and booleans as a matrix of bytes, or None if that cannot hold it."""
    if not dtypes <= {nw.Int8(), nw.UInt8(), nw.Boolean()}:
        return None
    block = np.empty(frame.shape, np.int8 if nw.Int8() in dtypes else np.uint8, order="F")
    for out, column in zip(block.T, frame.iter_columns(), strict=True):
        if column.null_count():
            return None
        out[:] = values = column.to_numpy()
        if (out != values).any():
            return None
    return block


def _floats(X: Any, dtype: type[np.floating[Any]]) -> Any:
    """A frame of numbers as a matrix of `dtype`, in which a tall one keeps its own columns."""
    if nw.dependencies.is_pandas_dataframe(X):
        if not _has_long_columns_apart(X):
            return X.to_numpy(dtype, na_value=np.nan)
        columns = [column.to_numpy(dtype, na_value=np.nan) for _, column in X.items()]
    else:
        frame = nw.from_native(X, eager_only=True)
        wanted = nw.Float32() if dtype is np.float32 else nw.Float64()
        if set(frame.schema.values()) != {wanted}:
            frame = frame.select(nw.all().cast(wanted))
        if len(frame) < _TALL:
            return frame.to_numpy()
        columns = [column.to_numpy() for column in frame.iter_columns()]
    return ColumnList([np.require(column, dtype, ["C", "A"]) for column in columns])


def _has_long_columns_apart(X: Any) -> bool:
    """Whether a pandas frame is tall, and seems neither to be one array nor to lie row by row."""
    if len(X) < _TALL:
        return False
    first, last = (X.iloc[:, j].to_numpy() for j in (0, -1))
    return first.base is not last.base and bool(first.flags.contiguous)


def all_numbers(X: Any) -> Any:
    """A frame of plain numbers as a matrix, or None. Going by column would outlast a wide fit."""
    if nw.dependencies.is_polars_dataframe(X):
        dtype, *others = map(str, set(X.dtypes))
        whole = dtype in ("Int8", "UInt8", "Boolean") and not any(X.null_count().row(0))
        floats = dtype in ("Float64", "Float32") and len(X) < _TALL
        return X.to_numpy() if not others and (whole or floats) else None
    if not nw.dependencies.is_pandas_dataframe(X):
        return None
    dtypes = set(X.dtypes.tolist())
    stored = {dtype.subtype if hasattr(dtype, "fill_value") else dtype for dtype in dtypes}
    if not all(isinstance(t, np.dtype) and t.kind in "biuf" for t in stored):
        return None
    if any(hasattr(dtype, "fill_value") for dtype in dtypes):
        return _sparse_numbers(X)
    common = np.result_type(*dtypes)
    if common.itemsize > max(dtype.itemsize for dtype in dtypes) == 1:
        return None
    if common.itemsize == 1:
        return X.to_numpy(common)
    wanted = np.float32 if common == np.float32 else np.float64
    return _floats(X, wanted) if _has_long_columns_apart(X) else X.to_numpy(wanted)


def _sparse_numbers(X: Any) -> Any:
    """A pandas frame with sparse columns, which stay sparse."""
    rows, values = [], []
    for _, column in X.items():
        if str(getattr(column.dtype, "fill_value", None)) in ("0", "0.0", "False"):
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values)
        else:
            numbers = column.to_numpy(np.float64)
            rows.append(np.flatnonzero(numbers))
            values.append(numbers[rows[-1]])
    parts = (
        np.concatenate(values, dtype=float),
        np.concatenate(rows),
        np.cumsum([0, *map(len, rows)]),
    )
    return sp.csc_array(parts, shape=X.shape)


def _distinct(column: Any) -> tuple[list[Any], Positions]:
    """A column's distinct values, and each row's position among them, or −1 if it is missing."""
    try:
        if nw.dependencies.is_pandas_series(native := column.to_native()):
            codes, uniques = native.factorize()
            values = uniques.tolist()
        elif len(column) >= _LONG and _is_text(column):
            column = column.cast(nw.String)
            values = column.drop_nulls().unique(maintain_order=True).to_list()
            found = column.replace_strict(values, [*range(len(values))], return_dtype=nw.Int64)
            codes = found.fill_null(-1).to_numpy()
        else:
            items = column.to_list()
            values = [value for value in dict.fromkeys(items) if value is not None]
            position = {None: -1} | {value: k for k, value in enumerate(values)}
            codes = np.fromiter(map(position.get, items), np.intp, len(items))
        if not isinstance(next(iter(values), None), complex):
            return values, codes
        kind = "complex"
    except (TypeError, NotImplementedError):
        kind = "list or other nested"
    raise ValueError(
        f"Column {column.name!r} of X holds {kind} values, which are neither real numbers nor "
        "labels. Convert it, or drop it."
    )


def _is_text(column: Any) -> bool:
    """Whether it has labels, all of them text. Arrow's categories may be of any type."""
    is_polars = nw.dependencies.is_polars_series(column.to_native())
    kinds = (nw.String, nw.Categorical, nw.Enum) if is_polars else (nw.String,)
    return column.dtype in kinds and column.null_count() < len(column)


def spelled(value: Any) -> str:
    """A label as text. The same level is 1 in a complete column and 1.0 in one with gaps."""
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(text.decoded(value))


def level_names(values: list[Any], known: Sequence[str | None]) -> list[str | None]:
    """Each value takes the name of the `known` level that it matches, or else its tidy spelling."""
    typed = [spelled(value) for value in values if value is not None]
    labels = [text.tidy(label) or None for label in typed]
    if known and typed:
        matches = text.match(typed, [level for level in known if level is not None])
        labels = [b if a is None else a for a, b in zip(matches, labels, strict=True)]
    named = iter(labels)
    return [None if value is None else next(named) for value in values]


def sorted_levels(levels: set[str | None]) -> list[str | None]:
    return sorted(levels, key=lambda level: (level is None, level))


def _category(values: list[Any], codes: Positions, known: Sequence[str | None] = ()) -> Category:
    labels = level_names(values, known) + [None] * bool((codes < 0).any())
    levels = sorted_levels(set(labels))
    position = {level: k for k, level in enumerate(levels)}
    return Category(tuple(levels), np.array([position[label] for label in labels], np.intp)[codes])


def _declared_levels(column: Any) -> tuple[str, ...]:
    """The levels in the order that the dtype fixes. An order of appearance would depend on rows."""
    native, values = column.to_native(), []
    if nw.dependencies.is_pandas_series(native) and hasattr(native.dtype, "categories"):
        values = native.dtype.categories.tolist()
    elif column.dtype == nw.Enum:
        values = column.dtype.categories
    elif getattr(getattr(native, "type", None), "ordered", False):
        values = column.cat.get_categories().to_list()
    typed = [spelled(value) for value in values]
    levels = [level for label in typed if (level := text.tidy(label))]
    # astype("category") sorts the text as typed, so that a stray space would change the order.
    return tuple(sorted(levels) if typed == sorted(typed) else levels)


def _date_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} of X holds dates or times. Turn it into numbers (days elapsed, month, "
        "weekday), or drop it from X and pass it as time= to order the folds."
    )


def _check_levels(name: str, category: Category, declared: bool) -> None:
    """Refuses text that is unlikely to be meant as a category."""
    levels = [level for level in category.levels if level is not None]
    counts = np.bincount(category.codes)[: len(levels)]
    if not declared:
        if text.are_dates(levels):
            raise _date_error(name)
        if example := text.number_among(levels, counts):
            raise ValueError(
                f"Column {name!r} of X holds numbers as text, such as {example!r}. Convert it to "
                "numbers, without any unit (see na_values and decimal in pandas.read_csv), or to a "
                "categorical dtype if the values are labels."
            )
    if len(levels) > max(0.9 * counts.sum(), 0.5 * len(category.codes), 2):
        raise ValueError(
            f"Column {name!r} of X has {len(levels)} levels in {len(category.codes)} rows, so it "
            "is an identifier or free text, which cannot predict new rows. Drop it, pass it as "
            "groups=, or vectorise it with preprocess=."
        )
    if not declared:
        text.check_case(f"Column {name!r} of X", levels)
