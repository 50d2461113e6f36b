"""The numeric columns of X as the user gave them, for checks that read only a few cells."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from nestnet._columns import frames
from nestnet._common.types import Floats, Positions
from nestnet._inputs.data import Data
from nestnet._inputs.table import Table
from nestnet._model.path import Path, predict_linear

#: The most cells that are read at once.
_CHUNK = 1 << 20


class RawColumns:
    """Columns count among the numeric ones, and `places` has their positions in X.

    `rows` are those with weight: no others can affect a model or a score.
    """

    def __init__(self, data: Data) -> None:
        self.data, table = data, data.table
        self.rows = data.weighted_rows()
        if table is None:
            self._block, self.places = _numbers(data.X, data.rows)
        else:
            self._block, self.places = table.numeric, np.arange(table.width)
            if table.categories:
                self.places = np.delete(self.places, list(table.categories))
        self.is_sparse = sp.issparse(self._block)
        if self.is_sparse and self._block.format not in ("csr", "csc"):
            self._block = self._block.tocsr()

    @cached_property
    def csc(self) -> Any:
        """Sparse columns, over `rows`."""
        return sp.csc_array(self._block if self.data.weights is None else self._block[self.rows])

    def name(self, place: int) -> str:
        """The name of the column at this position in X."""
        X = self.data.X
        return frames.column_names(X)[place] if frames.is_frame(X) else f"x{place}"

    def sample(self, count: int) -> Positions:
        """At least `count` of the rows, if there are so many, evenly spaced."""
        return self.rows[:: max(1, len(self.rows) // count)]

    def stored_in(self, rows: Positions) -> Positions:
        """The columns, less those of a sparse X that are 0 in all these rows."""
        if self.is_sparse:
            return np.unique(self._block[rows].nonzero()[1]).astype(np.intp)
        return np.arange(len(self.places))

    def read(self, rows: Positions, columns: Positions) -> Floats:
        """A copy of the cells, as rows × columns. `columns` ascend."""
        block = self._block
        if self.is_sparse:
            cells = block[rows][:, columns] if block.format == "csr" else block[:, columns][rows]
            cells = cells.toarray()
        elif len(columns) == block.shape[1]:
            cells = block[rows]
        elif rows is self.rows and len(rows) == len(block):
            cells = block.take(columns, 1) if block.flags.c_contiguous else block[:, columns]
        else:
            cells = block[rows[:, None], columns]
        return np.asarray(cells, dtype=np.float64)

    def column(self, column: int) -> Floats:
        return self.read(self.rows, np.array([column]))[:, 0]

    def sift(self, rows: Positions, columns: Positions, test: Any) -> Positions:
        """The columns that pass `test(cells, columns)` on these rows."""
        step = max(1, _CHUNK // len(rows))
        if len(columns) <= step:
            return columns[test(self.read(rows, columns), columns)] if len(columns) else columns
        starts = range(0, len(columns), step)
        return np.concatenate([self.sift(rows, columns[at : at + step], test) for at in starts])

    def encoded(self, model: Path) -> Positions:
        """Without `preprocess`, the position of each column among the model's encoded ones."""
        if not model.encoding.levels:
            return self.places
        sizes = model.encoding.sizes()
        return np.asarray((np.cumsum(sizes) - sizes)[self.places])

    def affects(self, model: Path, column: int, rows: Positions) -> bool:
        """Under `preprocess`, whether reversing a column among some rows moves the predictions."""
        X, model = self.data.raw(rows), replace(model, uses_offset=False)
        before, after = (
            predict_linear(model, inputs, None, "The model", 1)
            for inputs in (X, _reversed(X, int(self.places[column])))
        )
        return not np.array_equal(before, after)

    def transformed(self, model: Path, rows: Positions) -> Floats:
        """The numbers that the model's `preprocess` makes of some rows."""
        encoding = model.encoding
        output = encoding.transformer.transform(self.data.raw(rows))
        block = Table.read(output, encoding.levels).numeric
        return np.asarray(block.toarray() if sp.issparse(block) else block, dtype=np.float64)


def _numbers(X: Any, rows: int) -> tuple[Any, Positions]:
    """The numeric columns of what `preprocess` is given, and their positions."""
    if nw.dependencies.is_pandas_dataframe(X):
        places = np.flatnonzero([dtype.kind in "biuf" for dtype in X.dtypes])
    elif frames.is_frame(X):
        dtypes = nw.from_native(X).schema.values()
        places = np.flatnonzero([dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes])
    elif (sp.issparse(X) or isinstance(X, np.ndarray)) and X.ndim == 2 and X.dtype.kind in "biuf":
        return X, np.arange(X.shape[1])
    else:
        places = np.arange(0)
    if not len(places):
        return np.empty((rows, 0)), places
    return Table.read(frames.select(X, places.tolist())).numeric, places


def _reversed(X: Any, place: int) -> Any:
    """A copy with one column upside down."""
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy()
        X.isetitem(place, X.iloc[::-1, place].array)
        return X
    if frames.is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        order = list(range(len(frame)))[::-1]
        return frame.with_columns(frame[frame.columns[place]][order]).to_native()
    cells = X.toarray() if sp.issparse(X) else X.copy()
    cells[:, place] = cells[::-1, place].copy()
    return type(X)(cells) if sp.issparse(X) else cells
