"""The columns and the rows that a target uses, and the arguments that go with them."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import PredefinedSplit

from nestnet._columns import frames
from nestnet._columns.alignment import index_names, pandas_index
from nestnet._common.stored import changed
from nestnet._common.types import Mask, Positions
from nestnet._engine.settings import unknown_name
from nestnet._estimators.base import PenalisedCV
from nestnet._folds import supplied
from nestnet._folds.splits import Splits
from nestnet._folds.time_folds import TimeFolds
from nestnet._inputs.blocks import Blocks
from nestnet._inputs.candidates import listed_factors
from nestnet._inputs.data import Data
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.feature_groups import group_names, read_groups
from nestnet._inputs.options import Options, per_column
from nestnet._many.targets import Targets, as_slice
from nestnet._model.path import Path


def read_columns(columns: Any, targets: Targets, encoding: Encoding | None) -> list[Any]:
    """Each target's columns of X, ascending: a range where there is no gap, and else an array."""
    if encoding is None:
        raise ValueError(
            "columns cannot go with preprocess, whose output has other columns than X. Select and "
            "fit each target's columns in a loop."
        )
    names = targets.names
    if pandas_index(columns) is not None and not frames.is_frame(columns):
        by_name = list(columns.index) != list(range(len(names))) or targets.integer_names
        columns = columns.to_dict() if by_name else list(columns)
    if isinstance(columns, Mapping):
        given = {str(key): value for key, value in columns.items()}
        if absent := [name for name in names if name not in given]:
            raise ValueError(
                f"columns has no entry for the target {absent[0]!r}. Give one for each, with "
                "slice(None) for all the columns."
            )
        columns = [given[name] for name in names]
    if not isinstance(columns, list | tuple | np.ndarray):
        raise TypeError(
            "columns must be a list with an entry for each target, or a mapping by the targets' "
            f"names, not a {type(columns).__name__}."
        )
    if len(columns) != len(names):
        raise ValueError(
            f"columns has {len(columns)} entries, but Y has {len(names)} targets. Give one each."
        )
    known = cache(encoding.places)

    def named(argument: str, name: str) -> Any:
        if name not in (places := known()):
            raise unknown_name(argument, name, list(places), "X")
        return places[name]

    pairs = zip(names, columns, strict=True)
    return [_positions(f"columns[{name!r}]", each, encoding.width, named) for name, each in pairs]


def _positions(argument: str, value: Any, width: int, named: Callable[[str, str], Any]) -> Any:
    if isinstance(value, slice) and not any(isinstance(v, str) for v in (value.start, value.stop)):
        value = range(width)[value]
        if value.step == 1:
            return value
    array = np.asarray(list(value) if isinstance(value, set | frozenset) else value)
    if array.dtype == bool and array.ndim == 1 and (labels := index_names(value)) is not None:
        array = np.array(labels, dtype=object)[array]
    if not array.size:
        return range(0)
    if array.ndim <= 1 and all(isinstance(item, str) for item in array.flat):
        array = np.concatenate([named(argument, str(name)) for name in array.flat])
    elif array.dtype == bool and array.shape == (width,):
        array = np.flatnonzero(array)
    elif array.ndim != 1 or array.dtype.kind not in "iu":
        raise TypeError(
            f"{argument} must be a slice of positions, a list of positions or of names, or a "
            f"boolean for each of the {width} columns, not {value!r}."
        )
    elif len(array) == width > 2 and np.isin(array, (0, 1)).all():
        raise TypeError(
            f"{argument} has a 0 or a 1 for each column, and integers are positions. Pass a mask "
            "as booleans, with .astype(bool)."
        )
    array = array.astype(np.intp)
    if (outside := (array < -width) | (array >= width)).any():
        raise ValueError(
            f"{argument} has the position {array[outside][0]}, but X has {width} columns. Count "
            "from 0."
        )
    found = as_slice(np.unique(array % width))
    return range(found.start, found.stop) if isinstance(found, slice) else found


def unpenalised_columns(options: Options, encoding: Encoding) -> tuple[Mask, Mask]:
    """Which columns of X have a penalty factor of 0: in some level or candidate, and in all."""
    variants, starts = options.variants or [options], encoding.starts()[:-1]
    free = np.array([encoding.penalty_factors(each.penalty_factor) == 0 for each in variants])
    return np.logical_or.reduceat(free.any(0), starts), np.logical_and.reduceat(free.all(0), starts)


def by_column(X: Any) -> Any:
    """X in a form from which columns are quick to take."""
    if isinstance(X, Blocks):
        return Blocks(**{name: by_column(X[name]) for name in X.names})
    if sp.issparse(X):
        return sp.csc_array(X)
    return X if frames.is_frame(X) or hasattr(X, "shape") else np.asarray(X)


def take_columns(X: Any, columns: Positions) -> Any:
    if not isinstance(X, Blocks):
        return frames.select(X, columns.tolist()) if frames.is_frame(X) else X[:, as_slice(columns)]
    parts, start = {}, 0
    for name in X.names:
        stop = start + X[name].shape[1]
        if len(inside := columns[(start <= columns) & (columns < stop)]):
            parts[name] = take_columns(X[name], inside - start)
        start = stop
    return Blocks(**parts)


def model_on(
    model: PenalisedCV, columns: Positions, whole: Encoding, part: Encoding
) -> PenalisedCV:
    """The model with its settings for each column cut to `columns`, which make up `part`."""

    members: dict[str, list[str]] = {}
    if (named := group_names(read_groups(model.feature_groups))) and whole.group_codes is not None:
        for code, name in zip(whole.group_codes[columns].tolist(), part.input_names(), strict=True):
            if whole.group_names[code] in named:
                members.setdefault(whole.group_names[code], []).append(name)

    def renamed(mapping: Mapping[Any, Any]) -> dict[str, Any]:
        old, names = whole.input_names(), {name: name for name in (*members, *(part.layout or ()))}
        names |= zip([old[j] for j in columns.tolist()], part.input_names(), strict=True)
        levels = [(f"{old[j]}=", f"{names[old[j]]}=") for j in whole.levels if old[j] in names]
        kept = {}
        for key, value in mapping.items():
            found = [new + str(key)[len(was) :] for was, new in levels if str(key).startswith(was)]
            if name := names.get(str(key)) or next(iter(found), None):
                kept[name] = value
        return kept

    def cut(value: Any) -> Any:
        if value is None or callable(value):
            return value
        value = per_column("", value, -np.inf, np.inf)
        if isinstance(value, Mapping):
            return renamed(value)
        return value[columns] if value.ndim else float(value)

    state: dict[str, Any] = {"feature_groups": members} if named else {}
    factors = {at: cut(value) for at, value in listed_factors(model.penalty_factor).items()}
    state["penalty_factor"] = factors[None] if None in factors else list(factors.values())
    if (bounds := model.bounds) is not None:
        state["bounds"] = renamed(bounds) if isinstance(bounds, Mapping) else [*map(cut, bounds)]
    return changed(model, **state)


def cv_on(cv: Any, data: Data, rows: Positions | None) -> Any:
    """`cv` for some of the rows. It is a copy, so a splitter's generator starts afresh."""
    if supplied.follows_policy(cv) or isinstance(cv, TimeFolds):
        return cv
    if supplied.is_splitter(cv):
        return deepcopy(cv)
    if rows is None:
        return cv
    if hasattr(cv, "test_fold"):
        return PredefinedSplit(np.asarray(cv.test_fold)[rows])
    made = supplied.read(data, rows, cv)
    if isinstance(made, Splits):
        return made.labels
    every = np.arange(len(rows))
    return [(np.setdiff1d(every, test) if train is None else train, test) for train, test in made]


def on_all_columns(path: Path, columns: Positions | None, whole: Encoding) -> Path:
    """Models on some `columns` of X, and on the levels that they met, as models on all of X."""
    part = path.encoding
    if columns is None and part.levels == whole.levels:
        return path
    columns = np.arange(whole.width) if columns is None else columns
    starts, ends = whole.starts(), part.starts()[1:]
    place = starts[columns].repeat(part.sizes())
    absent: list[int] = []
    values: list[Any] = [path.values]
    for j, levels in part.levels.items():
        known = {level: starts[columns[j]] + k for k, level in enumerate(whole.levels[columns[j]])}
        place[ends[j] - len(levels) : ends[j]] = [known.pop(level) for level in levels]
        # A level that they never met gets the average effect, as from the models themselves.
        used = (ends[j] - len(levels) <= path.columns) & (path.columns < ends[j])
        average = (values[0][..., used] * path.fill[used]).sum(axis=-1, keepdims=True)
        absent += known.values()
        values.append(average.repeat(len(known), axis=-1))
    placed: Sequence[Any] = [place[path.columns], np.array(absent, np.intp)]
    order, zeros = np.concatenate(placed).argsort(), np.zeros(len(absent))
    return replace(
        path,
        encoding=whole,
        columns=np.concatenate(placed)[order].astype(np.uint32),
        center=np.concatenate([path.center, zeros])[order],
        fill=np.concatenate([path.fill, zeros])[order],
        _values=np.concatenate(values, axis=-1).take(order, -1),
        _basis=None,
    )
