"""Reads data frames: which columns are numbers, which are categories, and which are unclear."""

import datetime
import decimal
import numbers
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._types import Positions

_NUMBER = re.compile(r"[\s(<>=~+\-−$€£]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[\s%$€£)]*")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))([ T].*)?")


class Category(NamedTuple):
    """A text or categorical column. None is the level of missing values, and comes last."""

    levels: tuple[str | None, ...]
    codes: Positions


def is_frame(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and nw.dependencies.is_into_dataframe(value)


def column_names(X: Any) -> list[str]:
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    names = [str(name) for name in (X.columns.tolist() if is_pandas else nw.from_native(X).columns)]
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(
            f"X has {count} columns with the duplicate name {name!r}. Rename or drop them."
        )
    return names


def select(X: Any, positions: Sequence[int]) -> Any:
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, list(positions)]
    return nw.from_native(X, eager_only=True)[:, list(positions)].to_native()


def take_rows(X: Any, rows: Positions) -> Any:
    return nw.from_native(X, eager_only=True)[rows].to_native()


def read_frame(
    X: Any, names: Sequence[str], categorical: Collection[int] | None
) -> tuple[NDArray[Any], dict[int, Category]]:
    """The numeric columns as one array, and the others by position.

    `categorical` names the positions of those others if a fitted model has already decided them.
    """
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    if is_pandas:
        # Going column by column would take longer than fitting a frame with many of them.
        dtypes = set(X.dtypes)
        if not categorical and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes):
            return X.to_numpy(np.float32 if dtypes == {np.dtype("f4")} else np.float64), {}
        X = X.set_axis(names, axis=1)
    frame = nw.from_native(X, eager_only=True)
    plain, converted, categories = [], {}, {}
    for j, dtype in enumerate(frame.schema.values()):
        if categorical is not None and j in categorical:
            categories[j] = _category(*_present(frame[names[j]]))
        elif dtype.is_numeric() or dtype == nw.Boolean:
            plain.append(j)
        else:
            values, present = _present(frame[names[j]])
            declared = dtype in (nw.Categorical, nw.Enum) and categorical is None
            if not declared and all(
                isinstance(v, numbers.Real | decimal.Decimal | np.bool_) for v in values
            ):
                converted[j] = np.full(len(frame), np.nan)
                converted[j][present] = values
            elif categorical is None:
                categories[j] = _category(values, present, name=names[j])
                _check_levels(names[j], categories[j], declared)
            else:
                raise ValueError(
                    f"Column {names[j]!r} of X held numbers when the model was fitted, but now it "
                    f"holds {dtype}. Convert it to numbers."
                )
    if is_pandas:
        block = X.iloc[:, plain].to_numpy(np.float64, na_value=np.nan)
    elif plain:
        chosen = frame if len(plain) == len(names) else frame[:, plain]
        exact = set(chosen.schema.values()) in ({nw.Float64()}, {nw.Float32()})
        block = (chosen if exact else chosen.select(nw.all().cast(nw.Float64))).to_numpy()
    else:
        block = np.empty((len(frame), 0))
    if converted:
        block = np.column_stack([block, *converted.values()])[:, np.argsort([*plain, *converted])]
    return block, categories


def _present(column: Any) -> tuple[list[Any], NDArray[np.bool_]]:
    gaps = column.is_null()
    return column.filter(~gaps).to_list(), ~gaps.to_numpy().astype(bool)


def _label(value: Any) -> str | None:
    """The same level is 1 in a complete column and 1.0 in one with gaps."""
    if isinstance(value, float):
        return None if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value)


def _category(values: list[Any], present: NDArray[np.bool_], name: str | None = None) -> Category:
    example = next(iter(values), "")
    if name is not None and isinstance(example, datetime.date | datetime.time | datetime.timedelta):
        raise _date_error(name)
    if isinstance(example, list | dict | set | complex | np.ndarray):
        raise ValueError(
            f"Column {name!r} of X holds {type(example).__name__} values, which are neither real "
            "numbers nor labels. Convert it, or drop it."
        )
    label_of = {value: _label(value) for value in set(values)}
    levels: list[str | None] = [*sorted({text for text in label_of.values() if text is not None})]
    if not present.all() or None in label_of.values():
        levels.append(None)
    position = {level: k for k, level in enumerate(levels)}
    code_of = {value: position[text] for value, text in label_of.items()}
    codes = np.full(len(present), len(levels) - 1, dtype=np.intp)
    codes[present] = np.fromiter(map(code_of.get, values), np.intp, len(values))
    return Category(tuple(levels), codes)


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
        if 2 * sum(bool(_DATE.fullmatch(level)) for level in levels) > len(levels):
            raise _date_error(name)
        numeric = np.array([bool(_NUMBER.fullmatch(level)) for level in levels], dtype=bool)
        if 2 * numeric.sum() > len(levels) or 2 * counts[numeric].sum() > counts.sum():
            odd = (v for v in levels if not re.fullmatch(r"[-+]?\d*\.?\d+", v))
            raise ValueError(
                f"Column {name!r} of X holds numbers as text, such as {next(odd, levels[0])!r}. "
                "Convert it to numbers (see na_values and decimal in pandas.read_csv), or to a "
                "categorical dtype if the values are labels."
            )
    if len(levels) > max(0.9 * counts.sum(), 0.5 * len(category.codes), 2):
        raise ValueError(
            f"Column {name!r} of X has {len(levels)} levels in {len(category.codes)} rows, so it "
            "is an identifier or free text, which cannot predict new rows. Drop it, pass it as "
            "groups=, or vectorise it with preprocess=."
        )
