"""Finds rows that were entered more than once."""

from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

from . import _frames, _vectors
from ._engine import Engine
from ._splits import Splits
from ._table import core_matrix


class Duplicates:
    """The rows whose predictors equal another row's, sorted so that equal ones are adjacent."""

    def __init__(self, engine: Engine) -> None:
        self._data, hashes = engine.data, engine.source.hashes
        if hashes is None:
            hashes = _raw_hashes(engine.data.X, engine.options.threads)
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        self._distinct = len(hashes) - len(repeated)
        rows = np.flatnonzero(np.isin(hashes, repeated)) if len(repeated) else np.empty(0, np.intp)
        self._rows = rows[np.argsort(hashes[rows], kind="stable")]
        self._hashes = hashes[self._rows]

    def across(self, splits: Splits, target: int) -> int:
        """The number of held-out rows with a copy, y included, among their training rows."""
        if not len(self._rows):
            return 0
        y = (
            self._data.y[:, self._rows]
            if self._data.family == "cox"
            else self._data.y[target, self._rows][None]
        )
        same_x = self._hashes[1:] == self._hashes[:-1]
        same = same_x & (y[:, 1:] == y[:, :-1]).all(axis=0)
        # Discrete predictors repeat by chance, but then their responses often differ.
        if same.sum() < 0.9 * same_x.sum() or self._distinct < min(0.25 * self._data.rows, 200):
            return 0
        copies, cells, found = np.r_[0, np.cumsum(~same)], splits.labels[self._rows], 0
        for left_out, test in splits.pairs:
            trained = np.bincount(copies, ~np.isin(cells, left_out)) > 0
            found += int(trained[copies[np.isin(cells, test)]].sum())
        return found


def _raw_hashes(X: Any, threads: int) -> Any:
    """Hashes of the rows of whatever `preprocess` is given."""
    if not sp.issparse(X):
        plain = _frames.is_frame(X) or hasattr(X, "dtype")
        rows = _vectors.as_array(X) if plain else X
        if not (plain and rows.ndim == 2 and rows.dtype.kind in "biuf"):
            return np.array([_hash(row) for row in rows], dtype=np.int64)
        X = np.asarray(rows, dtype=np.float64)
    return core_matrix(X).audit(threads)[2]


def _hash(row: Any) -> int:
    if isinstance(row, np.ndarray | list) and all(
        np.isscalar(item) or item is None for item in row
    ):
        return hash(repr(list(row)))
    return hash(row if isinstance(row, str) else joblib.hash(row))
