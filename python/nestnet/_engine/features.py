"""The matrix that a training set is fitted on, after the steps that are learned in Python."""

import itertools
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray

from nestnet._bridge import Coefficients, Matrix, Problem, predict, resources
from nestnet._bridge.calls import Prediction
from nestnet._bridge.matrix import block_bytes
from nestnet._columns import frames
from nestnet._columns.frames import Levels
from nestnet._common.one_thread import one_thread
from nestnet._common.types import Cells, Floats, Mask, Positions
from nestnet._engine.settings import call_settings, column_settings, names_given, unknown_name
from nestnet._folds.splits import Splits
from nestnet._inputs import transformers
from nestnet._inputs.data import Data
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.feature_groups import group_names, with_groups
from nestnet._inputs.new_rows import read_table
from nestnet._inputs.options import Options
from nestnet._inputs.table import Table

#: The bytes of learned matrices that are kept between rounds. Any others are made again.
CACHE = 1 << 30
_GENERATIONS = itertools.count()
#: Transformers that take longer than this run side by side. Quicker ones mostly hold the GIL.
_SLOW_SECONDS = 0.02
#: The float64 copies of X that one is planned to hold, as an SVD does.
_COPIES = 5


@dataclass(eq=False)
class Features:
    """A matrix over `rows` of the data, or over all of them if that is None."""

    matrix: Matrix
    rows: Positions | None
    encoding: Encoding
    settings: dict[str, Any]
    size: int
    #: The order of each category's levels, where X declares one.
    declared: Levels
    problems: dict[bytes, Problem] = field(default_factory=dict)
    #: What identifies it in a cache.
    key: Hashable = None
    #: The output of `preprocess`, if that is what the matrix reads, and the time that it took.
    table: Table | None = None
    seconds: float = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """Only the output of `preprocess` is sent between processes."""
        return vars(self) | {"matrix": None, "problems": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, matrix=state["table"].matrix(state["encoding"].levels))

    def problem(self, data: Data, splits: Splits) -> Problem:
        """The core's problem for these cells, which keeps what their training sets share."""
        if splits.labelling not in self.problems:
            labels = splits.labels
            if self.rows is not None:
                data, labels = data.to_score(self.rows), labels[self.rows]
            problem = Problem(self.matrix, data.outcomes(), labels, self.settings)
            self.problems[splits.labelling] = problem
        return self.problems[splits.labelling]

    def predict(self, models: Coefficients, rows: Positions, threads: int) -> Floats:
        """For some rows of the data, without offsets: models × outputs × rows."""
        positions = rows if self.rows is None else np.searchsorted(self.rows, rows)
        job = Prediction(self.matrix, positions.astype(np.uint32), models)
        return predict([job], threads)[0]


class FeatureSource:
    """Gives each training set its features. Sets that learn the same thing share them."""

    def __init__(self, data: Data, options: Options) -> None:
        self.data, self.options = data, options
        self._settings = call_settings(data, options)
        self._cache: dict[Hashable, Features] = {}
        #: Changes whenever the cache is dropped, so that workers can drop theirs.
        self.generation = next(_GENERATIONS)
        #: For the latest labelling, the cells that each level of each category occurs in.
        self._tallies: dict[bytes, list[Mask]] = {}
        #: The features that serve every training set, if none learns its own.
        self.fixed: Features | None = None
        #: A hash of each row of X, unless `preprocess` reads it.
        self.hashes: NDArray[np.uint64] | None = None
        if data.table is not None:
            # Made for all rows even if each set makes its own, so that errors come first.
            whole = self._build(data.table, Encoding.of(data.table, data.table.levels()))
            self.check_names(options, whole.encoding)
            self._cache[tuple(whole.encoding.levels.items())] = whole
            self.fixed = None if data.table.categories else whole

    def features(self, splits: Splits, left_out: Cells, tests: Sequence[Cells]) -> Features:
        if self.fixed is not None:
            return self.fixed
        table = self.data.table
        levels = {} if table is None else self._levels(table, splits, left_out)
        key = (splits.labelling, left_out) if table is None else tuple(levels.items())
        if key in self._cache:
            return self._cache[key]
        if table is None:
            features = self._transform(splits, left_out, tests)
        else:
            features = self._build(table, Encoding.of(table, levels))
            features.key = key
        self.keep(features)
        return features

    def each(self, sets: Sequence[tuple[Splits, Cells, Sequence[Cells]]]) -> Iterator[Features]:
        """The `features` of each. A transformer has one thread, so slow ones run side by side."""
        done, lanes = 0, 1
        while some := sets[done : done + lanes]:
            if lanes == 1:
                found = [self.features(*some[0])]
                if found[0].seconds > _SLOW_SECONDS:
                    lanes = self._lanes
            else:
                with ThreadPoolExecutor(lanes, "nestnet") as pool:
                    found = list(pool.map(partial(self._on_a_thread, sklearn.get_config()), some))
                for features in found:
                    self.keep(features)
            yield from found
            done += len(some)

    def _on_a_thread(
        self, config: dict[str, Any], training: tuple[Splits, Cells, Sequence[Cells]]
    ) -> Features:
        with sklearn.config_context(**config):
            return self.transformed(*training[:2]) or self._transform(*training)

    @cached_property
    def _lanes(self) -> int:
        """Only a matrix has work for BLAS, and the user's own code may not be safe on threads."""
        X, threads, preprocess = self.data.X, self.options.threads, self.options.preprocess
        if len(getattr(X, "shape", ())) != 2 or not transformers.is_thread_safe(preprocess):
            return 1
        each = _COPIES * (block_bytes(X) if sp.issparse(X) else 8 * X.shape[0] * X.shape[1])
        return max(1, min(threads, resources.free_memory(threads) // max(2 * each, 1)))

    def keep(self, features: Features) -> None:
        """Caches features that were made here or in another process, if there is room."""
        if features.size + sum(kept.size for kept in self._cache.values()) <= CACHE:
            self._cache.setdefault(features.key, features)

    def transformed(self, splits: Splits, left_out: Cells) -> Features | None:
        """What `preprocess` made for a training set, if that is in the cache."""
        return self._cache.get((splits.labelling, left_out))

    def forget(self) -> None:
        """Drops what was kept for training sets that are finished."""
        self.generation = next(_GENERATIONS)
        for features in self._cache.values():
            features.problems.clear()
        if self.data.table is None:
            self._cache.clear()

    def _fit_transformer(self, rows: Positions) -> tuple[Table, Encoding]:
        y = self.data.response.observed(rows)
        transformer = transformers.seeded(self.options.preprocess, self.options.seed, y)
        transformers.check_documents(transformer, self.data.X)
        with one_thread():
            output = transformer.fit_transform(self.data.raw(rows), y)
        Table.check_output(output, len(rows))
        table = Table.read(output)
        return table, replace(Encoding.of(table, table.levels(), transformer), source=self._source)

    @cached_property
    def _source(self) -> Encoding | None:
        return Encoding.of_source(self.data.X)

    def check_names(self, options: Options, encoding: Encoding) -> None:
        """Refuses a name by which a parameter picks out columns, if all rows lack it too."""
        if not (named := list(names_given(options, encoding))):
            return
        made, groups = set(_names(encoding)), group_names(options.feature_groups)
        for argument, name in named:
            if argument == "penalty_factor" and name in groups:
                continue
            if name not in made and name not in self._all_names and not self._was_dropped(name):
                raise unknown_name(argument, name, list(self._all_names), encoding.origin)

    @cached_property
    def _all_names(self) -> dict[str, None]:
        """The columns and levels that all the rows make. Nothing but an error depends on them."""
        table, transformer = self.data.table, None
        if table is None:
            table, fitted = self._fit_transformer(np.arange(self.data.rows))
            transformer = fitted.transformer
        levels = {j: known + table.declared.get(j, ()) for j, known in table.levels().items()}
        names = _names(Encoding.of(table, levels, transformer))
        return dict.fromkeys((*names, *transformers.names_before_selection(transformer)))

    def _was_dropped(self, name: str) -> bool:
        """Whether `name` is a column of X, which a selector keeps in only some training sets."""
        X, preprocess = self.data.X, self.options.preprocess
        if preprocess is None or not transformers.selects(preprocess):
            return False
        columns = frames.column_names(X) if frames.is_frame(X) else None
        names = Encoding(getattr(X, "shape", (0,))[-1], columns).input_names()
        return any(name == column or name.endswith(f"__{column}") for column in names)

    def _transform(self, splits: Splits, left_out: Cells, tests: Sequence[Cells]) -> Features:
        began, inside = time.perf_counter(), ~splits.mask(left_out)
        seen = inside if self.data.weights is None else inside & (self.data.weights > 0)
        needed = inside | splits.mask(tuple(cell for cells in tests for cell in cells))
        train, others = np.flatnonzero(seen), np.flatnonzero(needed & ~seen)
        table, encoding = self._fit_transformer(train)
        self.check_names(self.options, encoding)
        if len(others):
            table = table.append(read_table(encoding, self.data.raw(others), self.options.name))
        rows = np.concatenate([train, others])
        order = np.argsort(rows, kind="stable")
        table = table.take(order)
        # In the core's layout, so that the table and the matrix share their memory.
        table.numeric = [part.tocsc() if sp.issparse(part) else part for part in table.numeric]
        features = self._build(table, encoding, rows[order])
        features.table, features.seconds = table, time.perf_counter() - began
        features.key = splits.labelling, left_out
        return features

    def _levels(self, table: Table, splits: Splits, left_out: Cells) -> Levels:
        """The levels that occur in a training set."""
        if splits.labelling not in self._tallies:
            tallies = [
                splits.tally(category.codes, len(category.levels), self.data.weights) > 0
                for category in table.categories.values()
            ]
            self._tallies = {splits.labelling: tallies}
        inside = np.ones(splits.cells, dtype=bool)
        inside[list(left_out)] = False
        pairs = zip(table.categories.items(), self._tallies[splits.labelling], strict=True)
        return {
            j: tuple(category.levels[k] for k in np.flatnonzero(tally[inside].any(axis=0)))
            for (j, category), tally in pairs
        }

    def _build(self, table: Table, encoding: Encoding, rows: Positions | None = None) -> Features:
        options, matrix = self.options, table.matrix(encoding.levels)
        audit = matrix.audit(options.threads)
        encoding = with_groups(encoding, options.feature_groups)
        by_column, references = column_settings(options, encoding, table.declared)
        encoding = replace(encoding, imputes=options.impute is not None, references=references)
        encoding.check(audit)
        if self.hashes is None and rows is None:
            self.hashes = audit.hashes
        settings = self._settings | by_column
        if options.factor_function is not None:
            # Each training set's factors come with reference levels of their own.
            settings["penalty_factor"] = None
        if encoding.imputes:
            settings["incomplete"] = audit.missing > 0
        size = sum(map(block_bytes, table.numeric))
        return Features(matrix, rows, encoding, settings, size, table.declared)


def _names(encoding: Encoding) -> tuple[str, ...]:
    """All that `penalty_factor` and `bounds` may name: blocks, columns and levels."""
    return (*(encoding.layout or ()), *encoding.input_names(), *encoding.feature_names())
