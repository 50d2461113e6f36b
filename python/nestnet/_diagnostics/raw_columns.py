"""The numeric columns of X as the user gave them, for checks that read only a few cells."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from nestnet._columns import frames
from nestnet._common.column_list import ColumnList
from nestnet._common.types import Floats, Positions
from nestnet._inputs import blocks
from nestnet._inputs.blocks import Blocks
from nestnet._inputs.data import Data
from nestnet._inputs.genotypes import Genotypes
from nestnet._inputs.new_rows import read_table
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
            parts, self.places = _numbers_by_block(data.X, data.rows)
        else:
            parts, self.places = table.numeric, np.arange(table.width)
            if table.categories:
                self.places = np.delete(self.places, list(table.categories))
        self._parts = list(map(frames.indexable, parts))
        self._starts = [0, *accumulate(part.shape[1] for part in parts)]
        #: Whether each column is known to have no far cell, so that later targets need not read it.
        self.cleared = np.zeros(len(self.places), bool)

    def _split(self, columns: Positions) -> Iterator[tuple[Any, int, Positions]]:
        """Each block, its first column, and those of the ascending `columns` that are in it."""
        cuts = columns.searchsorted(self._starts)
        for k, part in enumerate(self._parts):
            yield part, self._starts[k], columns[cuts[k] : cuts[k + 1]]

    def _unbounded(self, columns: Positions) -> Positions:
        """`columns` without the genotypes, which can neither lie far out nor count the rows."""
        for part, start in zip(self._parts, self._starts, strict=False):
            if isinstance(part, Genotypes):
                columns = columns[(columns < start) | (columns >= start + part.shape[1])]
        return columns

    def name(self, place: int) -> str:
        """The name of the column at this position in X."""
        X = self.data.X
        if isinstance(X, Blocks):
            return blocks.column_names(blocks.layout_of(X))[place]
        return f"x{place}" if (names := blocks.names_of(X)) is None else names[place]

    def sample(self, count: int) -> Positions:
        """At least `count` of the rows, if there are so many, evenly spaced."""
        return self.rows[:: max(1, len(self.rows) // count)]

    def stored_in(self, rows: Positions) -> Positions:
        """The columns, less genotypes and the sparse ones that are 0 in all these rows."""
        return np.concatenate(
            [
                start + np.unique(part[rows].nonzero()[1]) if sp.issparse(part) else columns
                for part, start, columns in self._split(
                    self._unbounded(np.arange(len(self.places)))
                )
            ],
            dtype=np.intp,
        )

    def read(self, rows: Positions, columns: Positions) -> Floats:
        """A copy of the cells, as rows × columns. `columns` ascend."""
        if len(self._parts) == 1:
            return self._cells(self._parts[0], rows, columns)
        split = self._split(columns)
        return np.hstack([self._cells(part, rows, inside - start) for part, start, inside in split])

    def _cells(self, block: Any, rows: Positions, columns: Positions) -> Floats:
        if not len(columns):
            return np.empty((len(rows), 0))
        if sp.issparse(block):
            cells = block[rows][:, columns] if block.format == "csr" else block[:, columns][rows]
            cells = cells.toarray()
        elif isinstance(block, Genotypes | ColumnList):
            cells = block[rows, columns]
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

    def sift_dense(self, rows: Positions, columns: Positions, test: Any) -> Positions:
        """`sift`, with every sparse column passing."""
        return np.concatenate(
            [
                inside if sp.issparse(part) else self.sift(rows, inside, test)
                for part, _, inside in self._split(columns)
            ]
        )

    def sift_sparse(self, columns: Positions, test: Any) -> Positions:
        """The dense columns, and the others that pass `test`, which gets them as a CSC array."""
        kept = []
        for part, start, inside in self._split(self._unbounded(columns)):
            if sp.issparse(part) and len(inside):
                block = part[:, inside - start]
                block = block if self.data.weights is None else block[self.rows]
                kept.append(inside[test(sp.csc_array(block))])
            else:
                kept.append(inside)
        return np.concatenate(kept)

    def encoded(self, model: Path) -> Positions:
        """Without `preprocess`, the position of each column among the model's encoded ones."""
        return model.encoding.starts()[self.places] if model.encoding.levels else self.places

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
        parts = read_table(encoding, self.data.raw(rows), "The model").numeric
        return np.hstack([p.toarray() if sp.issparse(p) else p for p in parts], dtype=np.float64)


def _numbers_by_block(X: Any, rows: int) -> tuple[list[Any], Positions]:
    parts, places, start = [], [], 0
    for block in blocks.each_block(X):
        part, inside = _numbers(block, rows)
        parts.append(part)
        places.append(start + inside)
        start += block.shape[1] if isinstance(X, Blocks) else 0
    return parts, np.concatenate(places)


def _numbers(X: Any, rows: int) -> tuple[Any, Positions]:
    """The numeric columns of what `preprocess` is given, and their positions."""
    if frames.is_frame(X) and len(places := np.flatnonzero(frames.are_numbers(X))):
        return Table.read(frames.select(X, places.tolist())).numeric[0], places
    is_matrix = (sp.issparse(X) or isinstance(X, np.ndarray)) and X.ndim == 2
    if isinstance(X, Genotypes) or (is_matrix and X.dtype.kind in "biuf"):
        return X, np.arange(X.shape[1])
    return np.empty((rows, 0)), np.arange(0)


def _reversed(X: Any, place: int) -> Any:
    """A copy with one column upside down."""
    if isinstance(X, Blocks):
        parts = {}
        for name in X.names:
            width = X[name].shape[1]
            parts[name] = _reversed(X[name], place) if 0 <= place < width else X[name]
            place -= width
        return Blocks(**parts)
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy()
        X.isetitem(place, X.iloc[::-1, place].array)
        return X
    if frames.is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        order = list(range(len(frame)))[::-1]
        return frame.with_columns(frame[frame.columns[place]][order]).to_native()
    cells = X.toarray() if sp.issparse(X) else np.array(X, subok=True)
    cells[:, place] = cells[::-1, place].copy()
    if isinstance(X, Genotypes):
        return Genotypes.from_array(cells, variants=X.variants, alleles=X.alleles)
    return type(X)(cells) if sp.issparse(X) else cells
