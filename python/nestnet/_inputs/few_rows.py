"""Reads a few new rows of a frame cell by cell: going by column costs 0.1 ms for each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from nestnet._bridge import Category, Matrix
from nestnet._bridge.matrix import core_matrix
from nestnet._columns import frames
from nestnet._columns.frames import Levels

#: Up to this many rows, cells are quicker than columns: if all are numbers, and if all are labels.
FEW_OF_NUMBERS, _FEW_OF_LABELS = 4, 500
_SCALARS = {float, int, bool, type(None), *(np.dtype(code).type for code in "?bBhHiIlLqQd")}
_NONE = np.array(None)
_NUMBERS, _LABELS = {*_SCALARS, np.float32}, {*_SCALARS, str}


class NewRows(NamedTuple):
    matrix: Matrix
    rows: int
    #: The levels that the model was not fitted on, by column name.
    unseen: dict[str, list[str | None]]


class RowReader:
    """Gives the matrix that a `Table` would, with what depends only on the model done once."""

    def __init__(self, names: Sequence[str], levels: Levels) -> None:
        self._names = list(names)
        self._numeric = np.delete(np.arange(len(names)), list(levels))
        self._places = sorted(levels)
        self._codes = [{level: k for k, level in enumerate(levels[j])} for j in self._places]
        self._columns = [list(range(len(codes))) for codes in self._codes]
        #: One more than the levels, for those that are unseen.
        self._counts = [len(codes) + 1 for codes in self._codes]

    def read(self, X: Any) -> NewRows | None:
        """None unless X has few rows, the model's columns, and plain numbers and text in them."""
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        most = FEW_OF_NUMBERS + _FEW_OF_LABELS * len(self._places) // len(self._names)
        if not (is_pandas or frames.is_frame(X)) or not 0 < len(X) <= most:
            return None
        if is_pandas and not self._places:
            # They are a matrix already, or sparse columns, which must stay so.
            block = frames.all_numbers(X) if X.columns.tolist() == self._names else None
            return None if block is None else NewRows(core_matrix(block), len(X), {})
        given, cells = _pandas_cells(X) if is_pandas else _cells(nw.from_native(X))
        if given != self._names:
            position = {name: j for j, name in enumerate(frames.column_names(X))}
            if not all(map(position.__contains__, self._names)):
                return None
            cells = cells.take([position[name] for name in self._names], 1)
        numbers, labels = cells.take(self._numeric, 1), cells.take(self._places, 1)
        if set(map(type, numbers.flat)) <= _NUMBERS and set(map(type, labels.flat)) <= _LABELS:
            return self._encode(numbers, labels)
        return None

    def _encode(self, numbers: Any, labels: Any) -> NewRows:
        codes, unseen = [], {}
        for j, known, column in zip(self._places, self._codes, labels.T.tolist(), strict=True):
            if None in (found := list(map(known.get, column))):
                names = frames.level_names(column, list(known))
                found = [known.get(name, len(known)) for name in names]
                if absent := set(names).difference(known):
                    unseen[self._names[j]] = frames.sorted_levels(absent)
            codes.append(found)
        categories = list(map(Category, np.array(codes, np.uint32), self._counts))
        matrix = Matrix.dense(numbers.astype(np.float64))
        matrix = matrix.with_levels(self._places, categories, self._columns)
        return NewRows(matrix, len(numbers), unseen)


def _cells(frame: Any) -> tuple[list[Any], Any]:
    """The names of the columns, and an array of objects, with None for what is missing."""
    return frame.columns, np.fromiter(chain(*frame.rows()), object).reshape(frame.shape)


def _pandas_cells(X: Any) -> tuple[list[Any], Any]:
    # A row is three times as quick for categorical dtypes, but converts columns that are alike.
    source = row if len(X) == 1 and (row := X.iloc[0]).dtype == object else X
    cells = source.to_numpy(object).reshape(X.shape)
    return X.columns.tolist(), np.where(nw.dependencies.get_pandas().isna(cells), _NONE, cells)
