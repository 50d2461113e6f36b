"""X as it was given, and as the matrix of numbers that the core reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from . import _core, _frames
from ._types import Codes, Positions

#: The levels that each categorical column is encoded with, by the column's position.
Levels = Mapping[int, tuple[str | None, ...]]


def count_rows(X: Any) -> int:
    if isinstance(X, str) or not (getattr(X, "shape", None) or hasattr(X, "__len__")):
        return len(check_array(X))
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


@dataclass
class Table:
    """The numeric columns of X as one block, and the categorical ones by position."""

    numeric: Any
    names: list[str] | None = None
    categories: dict[int, _frames.Category] = field(default_factory=dict)

    @classmethod
    def read(cls, X: Any, categorical: Collection[int] | None = None) -> "Table":
        if _frames.is_frame(X):
            names = _frames.column_names(X)
            block, categories = _frames.read_frame(X, names, categorical)
            if not names or not block.shape[0]:
                raise ValueError(
                    f"X has shape {(block.shape[0], len(names))}. Give it rows and columns."
                )
            return cls(block, names, categories)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        if (
            isinstance(X, np.ndarray)
            and X.ndim == 2
            and X.size
            and X.dtype in (np.float64, np.float32)
        ):
            return cls(np.asarray(X))
        if not sp.issparse(X):
            X = _array_of_numbers(X)
        floats = (np.float64, np.float32)
        return cls(
            check_array(
                X, accept_sparse=True, dtype=floats, ensure_all_finite=False, input_name="X"
            )
        )

    @property
    def rows(self) -> int:
        return int(self.numeric.shape[0])

    @property
    def width(self) -> int:
        return int(self.numeric.shape[1]) + len(self.categories)

    def levels(self) -> Levels:
        return {j: category.levels for j, category in self.categories.items()}

    def take(self, rows: Positions) -> "Table":
        categories = {j: own._replace(codes=own.codes[rows]) for j, own in self.categories.items()}
        return Table(self.numeric[rows], self.names, categories)

    def encode(self, levels: Levels) -> Any:
        """The numbers, with a 0/1 column for each of `levels` in the place of its own column."""
        if not levels:
            return self.numeric
        sizes = encoded_sizes(self.width, levels)
        starts, shape = np.cumsum(sizes) - sizes, (self.rows, int(sizes.sum()))
        rows, columns = [], []
        for j, known in levels.items():
            place = {level: starts[j] + k for k, level in enumerate(known)}
            own, codes = self.categories[j]
            targets = np.array([place.get(level, -1) for level in own])[codes]
            rows.append(np.flatnonzero(targets >= 0))
            columns.append(targets[rows[-1]])
        ones, numeric = (
            (np.concatenate(rows), np.concatenate(columns)),
            np.delete(starts, list(levels)),
        )
        if shape[1] <= max(512, 8 * self.width):
            dense = np.zeros(shape)
            dense[:, numeric], dense[ones] = self.numeric, 1.0
            return dense
        block = sp.coo_array(self.numeric)
        where = (np.r_[ones[0], block.row], np.r_[ones[1], numeric[block.col]])
        return sp.csc_array((np.r_[np.ones(len(ones[0])), block.data], where), shape=shape)


def _array_of_numbers(X: Any) -> Any:
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    if isinstance(X, Mapping) or getattr(getattr(X, "dtype", None), "names", None):
        raise TypeError("X holds named columns, but is no data frame. Pass pandas.DataFrame(X).")
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError(
            "The rows of X have unequal lengths. Give each the same columns."
        ) from None
    if array.dtype.kind in "USmM" or (
        array.dtype.kind == "O" and any(isinstance(v, str) for v in array.flat)
    ):
        raise ValueError(
            "X holds text or dates. Pass a data frame to have its text columns encoded as "
            "categories, or preprocess=TfidfVectorizer() for documents."
        )
    return array


def encoded_sizes(width: int, levels: Levels) -> Any:
    """The number of encoded columns that each column of X becomes."""
    sizes = np.ones(width, dtype=np.intp)
    sizes[list(levels)] = [len(known) for known in levels.values()]
    return sizes


def core_matrix(block: Any) -> _core.Matrix:
    """Lends a block of numbers to the core, copying it only if its layout requires that."""
    if sp.issparse(block):
        block = sp.csc_array(block, dtype=np.float64)
        if not (block.has_canonical_format and block.data.all() and block.data.flags.carray):
            block = block.copy()
            block.sum_duplicates()
            block.eliminate_zeros()
        starts, indices = (
            block.indptr.astype(np.uintp),
            np.require(block.indices, np.int32, ["C", "A"]).view(np.uint32),
        )
        return _core.Matrix.sparse(block.shape[0], starts, indices, block.data)
    usable = block.flags.aligned and (block.flags.c_contiguous or block.flags.f_contiguous)
    return _core.Matrix.dense(block if usable else block.copy())


def check_finite(missing: Codes, infinite: Codes, names: Sequence[str], impute: bool) -> None:
    """Raises if the counts of NaNs and infinities in each column show any that cannot be used."""
    if infinite.any():
        raise ValueError(
            f"X has {infinite.sum()} infinite values (inf), the first in column "
            f"{names[int(np.flatnonzero(infinite)[0])]!r}. Replace them with finite values, or "
            "with NaN and pass impute=."
        )
    if not impute and missing.any():
        raise ValueError(
            f"X has {missing.sum()} missing values (NaN), the first in column "
            f"{names[int(np.flatnonzero(missing)[0])]!r}. "
            'Pass impute="median" to fill them from each training set.'
        )
