"""The matrix that a training set is fitted on, after the steps that are learned in Python."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import clone

from . import _core
from ._data import Data
from ._encoding import Encoding
from ._options import Options
from ._splits import Splits
from ._table import Levels, Table, check_finite, core_matrix
from ._types import Cells, Codes, Positions

#: The bytes of learned matrices that are kept between rounds. Any others are made again.
CACHE = 1 << 30


@dataclass(eq=False)
class Features:
    """A matrix over `rows` of the data, or over all of them if that is None."""

    matrix: _core.Matrix
    rows: Positions | None
    encoding: Encoding
    settings: dict[str, Any]
    hashes: NDArray[np.uint64]
    size: int
    problems: dict[int, _core.Problem] = field(default_factory=dict)

    def problem(self, data: Data, splits: Splits) -> _core.Problem:
        """The core's problem for these cells. It keeps `splits.labels`, and so their id, alive."""
        key = id(splits.labels)
        if key not in self.problems:
            labels = splits.labels if self.rows is None else splits.labels[self.rows]
            problem = _core.Problem(self.matrix, data.outcomes(self.rows), labels, self.settings)
            self.problems[key] = problem
        return self.problems[key]

    def positions(self, rows: Positions) -> Codes:
        """Where some rows of the data are in the matrix."""
        return (rows if self.rows is None else np.searchsorted(self.rows, rows)).astype(np.uint32)


class Source:
    """Gives each training set its features. Sets that learn the same thing share them."""

    def __init__(self, data: Data, options: Options, metrics: list[str]) -> None:
        self.data, self.options = data, options
        self._settings = core_settings(data, options, metrics)
        self._cache: dict[Hashable, Features] = {}
        self._tallied: Codes | None = None
        self._tallies: list[NDArray[np.bool_]] = []
        self.fixed: Features | None = None
        if data.table is not None:
            # Made for all rows even if each set makes its own, so that errors come first.
            whole = self._build(data.table, data.table.levels())
            self.hashes: NDArray[np.uint64] | None = whole.hashes
            self._cache[tuple(whole.encoding.levels.items())] = whole
            self.fixed = None if data.table.categories else whole
        else:
            self.hashes = None

    def features(self, splits: Splits, left_out: Cells, tests: list[Cells]) -> Features:
        if self.fixed is not None:
            return self.fixed
        table = self.data.table
        levels = {} if table is None else self._levels(table, splits, left_out)
        key = (id(splits.labels), left_out) if table is None else tuple(levels.items())
        if key in self._cache:
            return self._cache[key]
        if table is None:
            train = ~splits.mask(left_out)
            seen = train if self.data.weights is None else train & (self.data.weights > 0)
            needed = train | splits.mask(tuple(cell for cells in tests for cell in cells))
            features = self._transform(np.flatnonzero(seen), np.flatnonzero(needed & ~seen))
        else:
            features = self._build(table, levels)
        if features.size + sum(kept.size for kept in self._cache.values()) <= CACHE:
            self._cache[key] = features
        return features

    def forget(self) -> None:
        """Drops what was kept for training sets that are finished."""
        for features in self._cache.values():
            features.problems.clear()
        if self.data.table is None:
            self._cache.clear()

    def _transform(self, train: Positions, others: Positions) -> Features:
        transformer, data = clone(self.options.preprocess), self.data
        unset = [
            k
            for k, v in transformer.get_params().items()
            if k.split("__")[-1] == "random_state" and v is None
        ]
        transformer.set_params(**dict.fromkeys(unset, self.options.seed))
        table = Table.read(transformer.fit_transform(data.raw(train), data.observed(train)))
        parts, levels = [table], table.levels()
        if len(others):
            parts.append(Table.read(transformer.transform(data.raw(others)), levels.keys()))
        if [part.rows for part in parts] != [len(train), len(others)][: len(parts)]:
            raise ValueError("preprocess changed the number of rows. It must return one for each.")
        blocks = [part.encode(levels) for part in parts]
        # Whether the output is sparse is for the training rows alone to decide.
        if sp.issparse(blocks[0]):
            stacked = sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
        else:
            stacked = np.concatenate([b.toarray() if sp.issparse(b) else b for b in blocks])
        rows = np.concatenate([train, others])
        order = np.argsort(rows)
        encoding = Encoding(table.width, table.names, levels, transformer)
        return self._finish(stacked[order], rows[order], encoding)

    def _levels(self, table: Table, splits: Splits, left_out: Cells) -> Levels:
        """The levels that occur in a training set. Rows are counted once for each set of cells."""
        if self._tallied is not splits.labels:
            self._tallied = splits.labels
            self._tallies = [
                self.data.tally(codes, len(own), splits) > 0
                for own, codes in table.categories.values()
            ]
        inside = np.ones(splits.cells, dtype=bool)
        inside[list(left_out)] = False
        return {
            j: tuple(own[k] for k in np.flatnonzero(tally[inside].any(axis=0)))
            for (j, (own, _)), tally in zip(table.categories.items(), self._tallies, strict=True)
        }

    def _build(self, table: Table, levels: Levels) -> Features:
        return self._finish(table.encode(levels), None, Encoding(table.width, table.names, levels))

    def _finish(self, block: Any, rows: Positions | None, encoding: Encoding) -> Features:
        if not sp.issparse(block) and block.shape[1] > block.shape[0]:
            # Every training set reads a wide matrix row by row, which repays a copy in that order.
            block = np.ascontiguousarray(block)
        options, matrix = self.options, core_matrix(block)
        missing, infinite, hashes = matrix.audit(options.threads)
        settings = dict(self._settings)
        if options.impute is not None:
            encoding, settings["incomplete"] = replace(encoding, imputes=True), missing > 0
        if missing.any() or infinite.any():
            check_finite(missing, infinite, encoding.feature_names(), encoding.imputes)
        if options.penalty_factor is not None:
            settings["penalty_factor"] = encoding.spread(
                "penalty_factor", options.penalty_factor, 1.0
            )
        if options.bounds is not None:
            sides = zip(options.bounds, (-np.inf, np.inf), strict=True)
            settings["bounds"] = np.column_stack(
                [encoding.spread("bounds", *side) for side in sides]
            )
        size = 12 * block.nnz if sp.issparse(block) else block.nbytes
        return Features(matrix, rows, encoding, settings, hashes, size)


def core_settings(data: Data, options: Options, metrics: list[str]) -> dict[str, Any]:
    """The core's settings, apart from those that have a value for each column."""
    weights = None
    if isinstance(options.class_weight, dict) and data.classes is not None:
        labels = data.classes.tolist()
        if unknown := [label for label in options.class_weight if label not in labels]:
            raise ValueError(
                f"class_weight names {unknown[0]!r}, which is not among the classes {labels}."
            )
        weights = [options.class_weight.get(label, 1.0) for label in labels]
    return {
        "family": data.core_family,
        "convention": options.convention,
        "standardize": options.standardize,
        "intercept": options.fit_intercept,
        "impute": options.impute,
        "incomplete": None,
        "screen_by": options.screen_by,
        "penalty_factor": None,
        "bounds": None,
        "balanced": options.class_weight == "balanced",
        "class_weight": weights,
        "blends": options.blends,
        "metrics": metrics,
        "max_iter": options.max_iter,
    }
