"""The data of each permutation. Permutation k depends on the seed and on k alone."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._columns import frames
from nestnet._common.types import Mask, Positions
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.feature_groups import with_groups
from nestnet._inputs.options import Options
from nestnet._inputs.table import Table
from nestnet._many.subsets import unpenalised_columns


class Shuffle:
    """Permutes y, or else the `penalised` columns of X together, among the rows with weight."""

    def __init__(
        self, data: Data, groups: Positions | None, seed: int, penalised: Mask | None, threads: int
    ) -> None:
        self._data, self._seed, self._threads = data, seed, threads
        self._rows, grouped = data.weighted_rows(), groups is not None
        labels = np.zeros(len(self._rows)) if groups is None else groups[self._rows]
        _, first, self._groups = np.unique(labels, return_index=True, return_inverse=True)
        self._firsts = self._rows[first]
        #: For each row, the first of its group.
        self._leaders = np.arange(data.rows)
        self._leaders[self._rows] = self._firsts[self._groups]
        #: What moves: any columns of X, and whether y does, with the fields that it carries along.
        self._columns, self._moves_y = penalised, penalised is None
        #: Whether whole groups are exchanged, and whether that is row by row.
        self._whole, self._by_row = grouped and self._constant(data.response.matrix), False
        if penalised is not None and grouped:
            self._choose_side(penalised)
        self._carried = self._carried_by_y() if self._moves_y else []
        #: For each row or whole group, the set within which it is exchanged, unless there is one.
        self._sets: Positions | None = None
        #: In a report's words: what is exchanged, and what the null hypothesis is conditional on.
        self.permuted, given = "whole groups" if self._whole else "rows", []
        if self._by_row:
            self._sets, self.permuted = self._sizes(), "whole groups of equal size"
        elif grouped and not self._whole:
            self._sets, given = self._groups, ["groups"]
        if isinstance(data.response, Survival) and self._keep_risk_sets(data.response):
            given.append("strata")
        within = f" within {' and '.join(given)}" * bool(given)
        self.permuted += within
        self.null_hypothesis = null_hypothesis(penalised is not None, within)

    @property
    def moves_only_y(self) -> bool:
        return self._columns is None and not self._carried

    def _constant(self, values: NDArray[Any]) -> bool:
        """Whether each group has one value."""
        return bool((values == values[..., self._leaders]).all())

    def _constant_columns(self, columns: Mask) -> bool:
        table = self._data.table
        assert table is not None
        hashes = [
            each.matrix(table.levels()).audit(self._threads).hashes
            for each in (table, _moved(table, columns, self._leaders))
        ]
        return bool(np.array_equal(hashes[0], hashes[1]))

    def _choose_side(self, penalised: Mask) -> None:
        """Groups of any size can exchange what is constant within them: either side will do."""
        offset = self._data.offset
        if self._constant_columns(penalised):
            self._whole = True
        elif self._whole:
            if (offset is None or self._constant(offset)) and self._constant_columns(~penalised):
                self._columns, self._moves_y = ~penalised, True
            else:
                # With one y to a group, moving rows within it would change next to nothing.
                self._by_row = True

    def _sizes(self) -> Positions:
        sizes = np.bincount(self._groups)
        if 2 * np.count_nonzero(np.bincount(sizes)[sizes] > 1) < len(sizes):
            raise ValueError(
                'permute="penalised" must exchange whole groups, since y is constant within them. '
                "But both the penalised columns and the rest vary within groups, and most groups "
                "have no other of their size. Keep as many rows of each group, or give each group "
                "one value of the unpenalised columns and of any offset."
            )
        return sizes

    def _carried_by_y(self) -> list[str]:
        carried = []
        for name in ("weights", "offset"):
            values = getattr(self._data, name)
            if values is None or (values[..., self._rows] == values[..., self._rows[:1]]).all():
                continue
            # Like its size, a group's uneven weights stay with it.
            if not self._whole or self._constant(values):
                carried.append(name)
            elif name == "offset":
                raise ValueError(
                    "y is constant within groups but offset is not, so groups cannot exchange "
                    "them. Give each group one offset, or leave it out."
                )
        return carried

    def _keep_risk_sets(self, response: Survival) -> bool:
        """Exchanges never among the intervals of one subject, and only within strata if it can."""
        units, codes = self._firsts if self._whole else self._rows, response.stratum_codes
        if response.start is not None and self._data.groups is not None and not self._whole:
            # Groups that are whole strata are matched sets, and not subjects.
            leaders = units if codes is None else np.unique(codes[units], return_index=True)[1]
            if len(leaders) != len(self._firsts):
                raise ValueError(
                    "y has (start, stop] rows, several to a subject in groups. A subject's "
                    "intervals are not exchangeable, so permuting them would give a wrong p-value. "
                    "Use nested_cv, and compare its score with its baseline."
                )
        if codes is None or (self._whole and not self._constant(codes)):
            return False
        self._sets = codes[units] + (0 if self._sets is None else self._sets * len(codes))
        return True

    def source(self, k: int) -> Positions:
        """The row that each row gets its values from."""
        # The spawn key keeps these streams apart from those of the folds.
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(k,)))
        count = len(self._firsts if self._whole else self._rows)
        if self._sets is None:
            drawn = rng.permutation(count)
        else:
            drawn = np.empty(count, np.intp)
            drawn[np.argsort(self._sets, kind="stable")] = np.lexsort(
                (rng.random(count), self._sets)
            )
        source = np.arange(self._data.rows)
        if self._by_row:
            takers = self._rows[np.argsort(drawn[self._groups], kind="stable")]
            source[takers] = self._rows[np.argsort(self._groups, kind="stable")]
        elif self._whole:
            source[self._rows] = self._firsts[drawn][self._groups]
        else:
            source[self._rows] = self._rows[drawn]
        return source

    def __call__(self, k: int) -> Data:
        data, source = self._data, self.source(k)
        moved = {name: getattr(data, name).take(source, -1) for name in self._carried}
        if self._moves_y:
            moved["response"] = data.response.take(source)
        if self._columns is not None and data.table is not None:
            moved["table"] = _moved(data.table, self._columns, source)
        return replace(data, **moved)


def null_hypothesis(of_penalised: bool, within: str) -> str:
    if of_penalised:
        return f"The penalised columns are independent of y and of the unpenalised columns{within}."
    return f"y is independent of all the columns of X{within}."


def penalised_columns(data: Data, options: Options) -> Mask:
    """Which columns of X are penalised, if that is known before anything is fitted."""
    variants, table, asked = options.variants or (options,), data.table, 'permute="penalised"'
    if table is None or any(
        each.preprocess is not None or each.factor_function is not None for each in variants
    ):
        raise ValueError(
            f"{asked} must know which columns of X are penalised, and with preprocess, or a "
            "function as penalty_factor, each training set decides that. Leave those out (impute=, "
            'screen= and adaptive= are fine), or use permute="y".'
        )
    encoding = with_groups(Encoding.of(table, table.levels()), options.feature_groups)
    unpenalised, wholly = unpenalised_columns(options, encoding)
    if (mixed := unpenalised & ~wholly).any():
        name = encoding.input_names()[int(mixed.argmax())]
        raise ValueError(
            f"{asked} moves whole columns, but penalty_factor is 0 for {name!r} in only some of "
            "its levels or candidates. Make it 0 in all of them, or in none."
        )
    if unpenalised.all() or not unpenalised.any():
        raise ValueError(
            f"{asked} tests what the penalised columns add to the unpenalised ones, but "
            f"penalty_factor is 0 for {'every' if unpenalised.any() else 'no'} column. Make it 0 "
            'for the columns to keep, as in {"age": 0}, or use permute="y".'
        )
    return np.asarray(~unpenalised)


def _moved(table: Table, columns: Mask, source: Positions) -> Table:
    """The table in which `columns` have the rows `source`. Each block keeps its storage."""
    categories = {
        j: category._replace(codes=category.codes[source]) if columns[j] else category
        for j, category in table.categories.items()
    }
    ends = np.cumsum([part.shape[1] for part in table.numeric])
    masks = np.split(np.delete(columns, list(categories)), ends[:-1])
    numeric = [
        piece
        for part, mask in zip(table.numeric, masks, strict=True)
        for piece in _moved_block(part, mask, source)
    ]
    return replace(table, numeric=numeric, categories=categories)


def _moved_block(block: Any, columns: Mask, source: Positions) -> list[Any]:
    if not columns.any():
        return [block]
    block = frames.indexable(block)
    moved, kept = block[source], np.flatnonzero(~columns)
    if not len(kept):
        return [moved]
    if isinstance(moved, np.ndarray):
        moved[:, kept] = block[:, kept]
        return [moved]
    if sp.issparse(block):
        order = np.arange(len(columns))
        order[kept] = len(columns) + np.arange(len(kept))
        return [sp.csc_array(sp.hstack([moved, block[:, kept]]))[:, order]]
    # Packed calls cannot be written to, so each run of columns is a view.
    edges = [0, *(np.flatnonzero(np.diff(columns)) + 1).tolist(), len(columns)]
    return [(moved if columns[start] else block)[:, start:stop] for start, stop in pairwise(edges)]
