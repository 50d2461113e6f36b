"""Finds rows that were entered more than once, and tells them from rows that match by chance."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

from nestnet._bridge.matrix import core_matrix
from nestnet._columns import frames, vectors
from nestnet._display.layout import counted
from nestnet._engine.dispatch import Engine
from nestnet._folds.splits import Splits
from nestnet._inputs.blocks import each_block
from nestnet._inputs.genotypes import Genotypes

#: The random pairs of rows that measure how often a column's values match.
_PAIRS = 128
#: The variants that are compared in those pairs. Leaving some out can only overstate the rate.
_VARIANTS = 4096
#: Copies must be this many times commoner than independent columns would make them.
_MARGIN = 100
#: An odd multiplier that mixes the bits of y.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Duplicates:
    """A hash of each row's predictors. Rows of no weight are left out."""

    def __init__(self, engine: Engine) -> None:
        data, hashes = engine.data, engine.source.hashes
        self._data = data
        if data.table is None:
            given = each_block(data.X)
            self._parts = list(map(_numbers, given))
            hashes = np.zeros(data.rows, np.uint64)
            for block, part in zip(given, self._parts, strict=True):
                hashes = hashes * _SCRAMBLE + _hashes(block, part, engine.options.threads)
        else:
            self._parts = [*data.table.numeric, *(c for _, c in data.table.categories.values())]
        assert hashes is not None
        self._rows = slice(None) if data.weights is None else np.flatnonzero(data.weights)
        self._hashes = hashes[self._rows]
        #: How many pairs of rows have the same predictors.
        self.equal_pairs = _equal_pairs(self._hashes)

    def check(self, splits: Splits, target: int) -> str | None:
        """Reports held-out rows with a copy, y included, among their training rows."""
        if not self.equal_pairs:
            return None
        data = self._data
        bits = (data.response.signature(target)[self._rows] + 0.0).view(np.uint64)
        keys = self._hashes ^ (bits.byteswap() * _SCRAMBLE)
        if not (same := _equal_pairs(keys)):
            return None
        # Discrete predictors repeat by chance, and then their responses often differ.
        same_y = _equal_pairs(bits)
        agreement = min(0.9, 1000 * same_y / (len(keys) * (len(keys) - 1) / 2))
        if same < agreement * self.equal_pairs or same < _MARGIN * same_y * self._match_rate:
            return None
        _, copies, counts = np.unique(keys, return_inverse=True, return_counts=True)
        repeated = counts[copies] > 1
        rows, copies = np.arange(data.rows)[self._rows][repeated], copies[repeated]
        among, found = replace(splits, labels=splits.labels[rows]), np.zeros(len(rows), dtype=bool)
        for left_out, test in splits.pairs:
            found |= (np.bincount(copies, ~among.mask(left_out)) > 0)[copies] & among.mask(test)
        if not found.any():
            return None
        return (
            f"The training rows hold an exact copy of {counted(found.sum(), 'held-out row')}, such "
            f"as row {rows[found.argmax()]}, which flatters the score. Drop the copies, or give "
            "them one label in groups."
        )

    @cached_property
    def _match_rate(self) -> float:
        """The chance that two rows have the same predictors, if the columns were independent."""
        rows = self._data.rows
        if any(part is None for part in self._parts):
            return 0.0
        rng = np.random.default_rng(0)
        first = rng.integers(rows, size=_PAIRS)
        second = (first + rng.integers(1, rows, size=_PAIRS)) % rows
        differing = (_differences(part, first, second) for part in self._parts)
        return float(np.prod([np.prod(1 - count / _PAIRS) for count in differing]))


def _differences(part: Any, first: Any, second: Any) -> Any:
    """For each column, in how many of the pairs of rows it differs."""
    if isinstance(part, Genotypes):
        one, other = (np.asarray(part[rows, :_VARIANTS]) for rows in (first, second))
        return (one != other).sum(axis=0)
    part = frames.indexable(part)
    return np.asarray((part[first] != part[second]).sum(axis=0))


def _equal_pairs(values: Any) -> float:
    ordered = np.sort(values)
    (repeats,) = (ordered[1:] == ordered[:-1]).nonzero()
    if not len(repeats):
        return 0.0
    # A run of k equal values is k − 1 consecutive repeats, and k (k − 1) / 2 pairs.
    (ends,) = (repeats[1:] - repeats[:-1] > 1).nonzero()
    runs = np.diff(np.concatenate([[-1.0], ends, [len(repeats) - 1]]))
    return float((runs * (runs + 1)).sum() / 2)


def _numbers(X: Any) -> Any:
    """What `preprocess` is given as a matrix of numbers, or None if it is something else."""
    if isinstance(X, Genotypes):
        return X
    if sp.issparse(X):
        return X.astype(np.float64, copy=False)
    if not (frames.is_frame(X) or hasattr(X, "dtype")):
        return None
    rows = vectors.as_array(X)
    if rows.dtype.kind not in "biuf":
        return None
    dtype = rows.dtype if rows.itemsize == 1 else np.result_type(rows, np.float32)
    return rows.reshape(len(rows), -1).astype(dtype, copy=False)


def _hashes(X: Any, numbers: Any, threads: int) -> Any:
    if numbers is not None:
        return core_matrix(numbers).audit(threads).hashes
    rows = vectors.as_array(X) if frames.is_frame(X) else X
    return np.array([_hash(row) for row in rows]).astype(np.uint64)


def _hash(row: Any) -> int:
    if isinstance(row, np.ndarray | list) and all(np.isscalar(v) or v is None for v in row):
        return hash(repr(list(row)))
    return hash(row if isinstance(row, str) else joblib.hash(row))
