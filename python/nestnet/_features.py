"""The matrix that a training set is fitted on, after the steps that are learned in Python."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from . import _core, _frames, _penalties, _response, _transformers
from ._data import Data
from ._encoding import Encoding
from ._options import Options
from ._splits import Splits
from ._table import Levels, Table, core_matrix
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
        #: By column of the transformer's output, a held-out level that its model lacked.
        self.unseen: dict[str, str | None] = {}
        if data.table is not None:
            # Made for all rows even if each set makes its own, so that errors come first.
            whole = self._build(data.table, data.table.levels())
            self._check_names(whole.encoding)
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

    def _fit_transformer(self, rows: Positions) -> tuple[Table, Encoding]:
        y = self.data.observed(rows)
        transformer = _transformers.seeded(self.options.preprocess, self.options.seed, y)
        table = Table.output(transformer.fit_transform(self.data.raw(rows), y), len(rows))
        return table, Encoding(table.width, table.names, table.levels(), transformer)

    def _check_names(self, encoding: Encoding) -> None:
        """Refuses a name in `penalty_factor` or `bounds` that is not made by all rows either."""
        if not (named := list(_penalties.named(self.options, encoding))):
            return
        made = {*encoding.input_names(), *encoding.feature_names()}
        for argument, name in named:
            if name not in made and name not in self._all_names and not self._was_dropped(name):
                where = "X" if encoding.transformer is None else "the output of preprocess"
                raise _penalties.unknown_name(argument, name, list(self._all_names), where)

    @cached_property
    def _all_names(self) -> dict[str, None]:
        """The columns and levels that all the rows make. Nothing but an error depends on them."""
        table, transformer = self.data.table, None
        if table is None:
            table, fitted = self._fit_transformer(np.arange(self.data.rows))
            transformer = fitted.transformer
        levels = {j: known + table.declared.get(j, ()) for j, known in table.levels().items()}
        encoding = Encoding(table.width, table.names, levels, transformer)
        names = (*encoding.input_names(), *encoding.feature_names())
        return dict.fromkeys((*names, *_transformers.names_before_selection(transformer)))

    def _was_dropped(self, name: str) -> bool:
        """Whether `name` is a column of X, which a selector keeps in only some training sets."""
        X, preprocess = self.data.X, self.options.preprocess
        if preprocess is None or not _transformers.selects(preprocess):
            return False
        columns = _frames.column_names(X) if _frames.is_frame(X) else None
        names = Encoding(getattr(X, "shape", (0,))[-1], columns).input_names()
        return any(name == column or name.endswith(f"__{column}") for column in names)

    def _transform(self, train: Positions, others: Positions) -> Features:
        table, encoding = self._fit_transformer(train)
        self._check_names(encoding)
        parts, levels = [table], encoding.levels
        if len(others):
            parts.append(encoding.read(self.data.raw(others), self.options.name))
        blocks = [part.encode(levels) for part in parts]
        # Whether the output is sparse is for the training rows alone to decide.
        if sp.issparse(blocks[0]):
            stacked = sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
        else:
            stacked = np.concatenate([b.toarray() if sp.issparse(b) else b for b in blocks])
        rows = np.concatenate([train, others])
        order = np.argsort(rows)
        return self._finish(stacked[order], rows[order], encoding, table.declared)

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
        encoding = Encoding(table.width, table.names, levels)
        return self._finish(table.encode(levels), None, encoding, table.declared)

    def _finish(
        self, block: Any, rows: Positions | None, encoding: Encoding, declared: Levels
    ) -> Features:
        if not sp.issparse(block) and block.shape[1] > block.shape[0]:
            # Every training set reads a wide matrix row by row, which repays a copy in that order.
            block = np.ascontiguousarray(block)
        options, matrix = self.options, core_matrix(block)
        audit = matrix.audit(options.threads)
        missing, infinite, hashes = audit.missing, audit.infinite, audit.hashes
        by_column, references = _penalties.column_settings(options, encoding, declared)
        encoding = replace(encoding, imputes=options.impute is not None, references=references)
        encoding.check(missing, infinite)
        settings = self._settings | by_column
        if encoding.imputes or missing.any():
            settings["incomplete"] = missing > 0
        if encoding.levels:
            settings["indicators"] = encoding.indicators()
        size = 12 * block.nnz if sp.issparse(block) else block.nbytes
        return Features(matrix, rows, encoding, settings, hashes, size)


def _class_weights(by_label: dict[Any, float], classes: NDArray[Any]) -> list[float]:
    by_code: dict[int, float] = {}
    codes = _response.class_codes(by_label, classes)
    for code, (label, weight) in zip(codes, by_label.items(), strict=True):
        if code < 0:
            raise ValueError(
                f"class_weight names {label!r}, which is not among the classes {classes.tolist()}."
            )
        if by_code.setdefault(code, weight) != weight:
            raise ValueError(f"class_weight has two weights for the class {label!r}. Keep one.")
    return [by_code.get(code, 1.0) for code in range(len(classes))]


def core_settings(data: Data, options: Options, metrics: list[str]) -> dict[str, Any]:
    """The core's settings, apart from those that have a value for each column."""
    weights = None
    if isinstance(options.class_weight, dict) and data.classes is not None:
        weights = _class_weights(options.class_weight, data.classes)
    return {
        "convention": options.convention,
        "standardize": options.standardize,
        "intercept": options.fit_intercept,
        "impute": options.impute,
        "incomplete": None,
        "indicators": None,
        "screen_by": options.screen_by,
        "penalty_factor": None,
        "bounds": None,
        "balanced": options.class_weight == "balanced",
        "class_weight": weights,
        "relax": options.blends,
        "metrics": metrics,
        "max_iter": options.max_iter,
    }
