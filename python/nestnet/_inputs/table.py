"""X as it was given, and as the matrix of numbers that the core reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from nestnet._bridge import Category, Matrix
from nestnet._bridge.matrix import core_matrix
from nestnet._columns import frames, vectors
from nestnet._columns.alignment import is_columns
from nestnet._columns.frames import Levels
from nestnet._common.types import Positions
from nestnet._inputs import blocks
from nestnet._inputs.blocks import Blocks, Layout
from nestnet._inputs.genotypes import Genotypes, allele_pairs, stacked, variant_names

#: The dtypes that the core reads in place.
_IN_PLACE = (np.float64, np.float32, np.int8, np.uint8, np.bool_)


def count_rows(X: Any) -> int:
    if isinstance(X, str) or not (getattr(X, "shape", None) or hasattr(X, "__len__")):
        return len(check_array(X))
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def check_orientation(X: Any, name: str, y: Any) -> None:
    """Refuses X if y has a value for each of its columns instead, as with genes in rows."""
    y = y[0] if is_columns(y) else y
    shape: Any = getattr(X, "shape", ())
    lengths: Any = (len(y),) if isinstance(y, list) else getattr(y, "shape", None)
    if len(shape) == 2 and lengths and shape[0] != lengths[0] > 1:
        # A frame may have the features' names in a column.
        extra = shape[1] - lengths[0]
        if extra == 0 or (extra == 1 and lengths[0] > 2 and frames.is_frame(X)):
            raise ValueError(
                f"{name} has {lengths[0]} values, but X has {shape[0]} rows and {shape[1]} "
                "columns, so X seems to be transposed, with its features (such as genes) in rows. "
                f"{'Move their names to the index, and pass' if extra else 'Pass'} X.T."
            )


@dataclass
class Table:
    """The numeric columns of X as a matrix for each block, and the categorical ones by position.

    `declared` has the levels that a categorical dtype lists, in its order.
    """

    numeric: list[Any]
    names: Sequence[str] | None = None
    categories: dict[int, frames.Category] = field(default_factory=dict)
    declared: Levels = field(default_factory=dict)
    layout: Layout | None = None
    alleles: Sequence[str] | None = None

    @staticmethod
    def check_output(X: Any, rows: int) -> None:
        """Checks what `preprocess` returned for so many `rows`."""
        if isinstance(X, np.ndarray) and (example := _text_in(X)) is not None:
            raise ValueError(
                f"preprocess returned an array that holds text or dates, such as {example!r}. "
                "Encode or drop that column in it, or have it return a data frame, with "
                'preprocess.set_output(transform="pandas"), whose text is encoded as categories.'
            )
        if (found := count_rows(X)) != rows:
            raise ValueError(
                f"preprocess changed the number of rows from {rows} to {found}. It must return "
                "one row for each, so drop or fill rows before the call."
            )

    @classmethod
    def read(cls, X: Any, known: Levels | None = None) -> "Table":
        """`known` has the levels of the categorical columns, if a fitted model has decided them."""
        if isinstance(X, Blocks):
            layout, tables = blocks.layout_of(X), []
            for name in X.names:
                with blocks.in_block(name):
                    tables.append(cls.read(X[name]))
            return cls.beside(tables, blocks.column_names(layout), layout)
        if isinstance(X, Genotypes):
            if not all(X.shape):
                raise ValueError(f"X has shape {X.shape}. Give it rows and columns.")
            return cls([X], variant_names(X), alleles=allele_pairs(X))
        if frames.is_frame(X):
            names = frames.column_names(X)
            block, categories, declared = frames.read_frame(X, names, known)
            if not names or not block.shape[0]:
                raise ValueError(
                    f"X has shape {(block.shape[0], len(names))}. Give it rows and columns."
                )
            return cls([block], names, categories, declared)
        if isinstance(X, np.ma.MaskedArray):
            floats = np.float32 if X.dtype.itemsize == 1 else np.float64
            X = np.ma.filled(X.astype(floats), np.nan) if np.ma.is_masked(X) else X.data
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype in _IN_PLACE:
            return cls([np.asarray(X)])
        if not sp.issparse(X):
            X = _array_of_numbers(X)
        kept = (np.float64, np.float32) if sp.issparse(X) else _IN_PLACE
        X = check_array(X, accept_sparse=True, dtype=kept, ensure_all_finite=False, input_name="X")
        return cls([X])

    @classmethod
    def beside(cls, tables: list["Table"], names: Sequence[str] | None, layout: Layout) -> "Table":
        """The table of X, from those of its blocks."""
        categories: dict[int, frames.Category] = {}
        declared: dict[int, tuple[str | None, ...]] = {}
        start = 0
        for table in tables:
            categories |= {start + j: category for j, category in table.categories.items()}
            declared |= {start + j: levels for j, levels in table.declared.items()}
            start += table.width
        numeric = [part for table in tables for part in table.numeric]
        alleles = None
        if any(table.alleles for table in tables):
            alleles = [pair for table in tables for pair in table.alleles or [""] * table.width]
        return cls(numeric, names, categories, declared, layout, alleles)

    @property
    def rows(self) -> int:
        return int(self.numeric[0].shape[0])

    @property
    def width(self) -> int:
        return sum([int(part.shape[1]) for part in self.numeric]) + len(self.categories)

    def levels(self) -> Levels:
        return {j: category.levels for j, category in self.categories.items()}

    def take(self, rows: Positions) -> "Table":
        categories = {
            j: category._replace(codes=category.codes[rows])
            for j, category in self.categories.items()
        }
        numeric = [frames.indexable(part)[rows] for part in self.numeric]
        return replace(self, numeric=numeric, categories=categories)

    def unseen(self, levels: Levels) -> dict[str, list[str | None]]:
        """The levels of a table as it was read that are not among `levels`, by column name."""
        found = {}
        for j, known in levels.items():
            if absent := set(self.categories[j].levels).difference(known):
                assert self.names is not None
                found[self.names[j]] = [v for v in self.categories[j].levels if v in absent]
        return found

    def append(self, other: "Table") -> "Table":
        """These rows and then the other's, in this table's storage."""
        numeric = list(map(_stacked, self.numeric, other.numeric))
        categories = {}
        for j, (levels, codes) in self.categories.items():
            more_levels, more_codes = other.categories[j]
            place = {level: k for k, level in enumerate(dict.fromkeys(levels + more_levels))}
            recoded = np.array([place[level] for level in more_levels])[more_codes]
            categories[j] = frames.Category(tuple(place), np.concatenate([codes, recoded]))
        return replace(self, numeric=numeric, categories=categories)

    def __getstate__(self) -> dict[str, Any]:
        """A worker lends the arrays to its own core."""
        return {name: value for name, value in vars(self).items() if name != "_in_core"}

    @cached_property
    def _in_core(self) -> tuple[Matrix, dict[int, Category]]:
        return core_matrix(*self.numeric), {
            j: Category(codes.astype(np.uint32), len(levels))
            for j, (levels, codes) in self.categories.items()
        }

    def matrix(self, levels: Levels) -> Matrix:
        """The numbers, with a 0/1 column for each of `levels` in the place of its category.

        Nothing is copied: the core reads the numbers in place, and each category as its codes.
        """
        numbers, categories = self._in_core
        places, columns = sorted(levels), []
        for j in places:
            code = {level: k for k, level in enumerate(self.categories[j].levels)}
            columns.append([code.get(level, len(code)) for level in levels[j]])
        if not places:
            return numbers
        return numbers.with_levels(places, [categories[j] for j in places], columns)


def _stacked(top: Any, bottom: Any) -> Any:
    if isinstance(top, Genotypes) and isinstance(bottom, Genotypes):
        return stacked(top, bottom)
    if sp.issparse(top):
        return sp.vstack([sp.csr_array(top), sp.csr_array(bottom)], format="csr")
    return np.concatenate([top, bottom.toarray() if sp.issparse(bottom) else bottom])


def _text_in(array: Any) -> str | None:
    """The first text or date in an array, if it has any."""
    if array.dtype.kind not in "USTOmM":
        return None
    return next((str(item) for item in array.flat if isinstance(item, vectors.NOT_NUMBERS)), None)


def refuse_near_frames(X: Any) -> None:
    """Refuses what has named columns but is no data frame, and says how to make it one."""
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    if hasattr(X, "obs") and hasattr(X, "var_names"):
        raise TypeError(
            "X is an AnnData object. Pass its matrix: X.to_df(), which keeps the genes' names, or "
            "X.X or one of X.layers, which stay sparse."
        )
    if isinstance(X, Mapping) and X and all(v is None or np.isscalar(v) for v in X.values()):
        raise TypeError("X is one record. Pass pandas.DataFrame([X]) or polars.DataFrame([X]).")
    if isinstance(X, Mapping) or getattr(getattr(X, "dtype", None), "names", None):
        raise TypeError(
            "X holds named columns, but is no data frame. Pass pandas.DataFrame(X), or "
            "nestnet.Blocks(**X) if they are matrices."
        )
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        raise TypeError("X is a list of records. Pass pandas.DataFrame(X) or polars.DataFrame(X).")


def _array_of_numbers(X: Any) -> Any:
    refuse_near_frames(X)
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError(
            "The rows of X have unequal lengths. Give each the same columns."
        ) from None
    if _text_in(array) is not None:
        raise ValueError(
            "X holds text or dates. Pass a data frame to have its text columns encoded as "
            "categories, or preprocess=TfidfVectorizer() for documents."
        )
    if array.ndim == 1 and hasattr(X, "iloc"):
        raise ValueError(
            "X is a series, but needs two dimensions. Pass a data frame: frame.iloc[[k]] for one "
            "row, or frame[[name]] for one column."
        )
    return np.where(vectors.missing(array), np.nan, array) if array.dtype.kind == "O" else array
