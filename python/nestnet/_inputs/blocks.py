"""Named blocks of columns, and the names that their columns go by."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._columns import frames, vectors
from nestnet._columns.alignment import Indexed, Sampled, check_aligned, pandas_index
from nestnet._common.stored import Stored
from nestnet._inputs.genotypes import Genotypes, variant_names

#: For each block in order, the names of its columns, or else its width.
Layout = Mapping[str, Sequence[str] | int]


class Blocks(Stored, Indexed, Sampled):
    """Named blocks of columns with the same rows, to be used as X. Each keeps its own storage.

    A block's name works wherever a column's does, as in `penalty_factor={"clinical": 0}`.
    `X["rna"]` is a block, and `"rna" in X` says whether there is one. `X[rows]` has those rows of
    every block, by slice, positions or mask, and `len(X)` counts the rows.

    Parameters
    ----------
    **blocks
        Arrays, sparse matrices, data frames or `Genotypes`. A vector is one column.

    Attributes
    ----------
    names
        The names of the blocks, in order.
    shape
        The rows, and the columns of all the blocks together.
    index
        The pandas index of the blocks that have one, or None.
    samples
        Those of the `Genotypes` that have any, or None.

    Examples
    --------
    >>> import numpy as np
    >>> from nestnet import Blocks
    >>> X = Blocks(clinical=np.ones((50, 3)), snps=np.zeros((50, 1000), np.int8))
    >>> X[:10]
    Blocks(clinical: 10 × 3 float64, snps: 10 × 1,000 int8)
    """

    def __init__(self, /, *unnamed: NoReturn, **blocks: Any) -> None:
        if unnamed:
            raise TypeError(
                "Every block needs a name, as in Blocks(clinical=frame, rna=array). For a mapping, "
                "write Blocks(**mapping)."
            )
        if not blocks:
            raise ValueError("Blocks needs at least one block, as in Blocks(rna=array).")
        self._blocks = {name: _two_dimensional(name, block) for name, block in blocks.items()}
        for name, block in self._blocks.items():
            if block.shape[0] != len(self):
                raise ValueError(
                    f"Block {name!r} has {block.shape[0]} rows, but block {self.names[0]!r} has "
                    f"{len(self)}. Give every block the same rows, in the same order"
                    + (f", or pass {name}.T." if block.shape[1] == len(self) else ".")
                )
        check_aligned(**self._blocks)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._blocks)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(int(block.shape[1]) for block in self._blocks.values())

    @property
    def index(self) -> Any:
        indexes = map(pandas_index, self._blocks.values())
        return next((index for index in indexes if index is not None), None)

    @property
    def samples(self) -> NDArray[Any] | None:
        found = (block.samples for block in self._blocks.values() if isinstance(block, Genotypes))
        return next((samples for samples in found if samples is not None), None)

    def __len__(self) -> int:
        return int(next(iter(self._blocks.values())).shape[0])

    def __contains__(self, name: object) -> bool:
        return name in self._blocks

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self:
                raise KeyError(f"There is no block {key!r}. Use one of {list(self.names)}.")
            return self._blocks[key]
        if isinstance(key, tuple):
            if len(key) != 2 or not (key[1] is ... or _is_everything(key[1])):
                raise IndexError('Index Blocks by rows or by name, as in X[rows] or X["name"].')
            key = key[0]
        if not isinstance(key, slice) or key.step is not None:
            key = np.atleast_1d(np.arange(len(self))[key])
        return Blocks(
            **{name: frames.take_rows(block, key) for name, block in self._blocks.items()}
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy as one array, for a transformer that knows nothing of blocks."""
        if copy is False:
            raise ValueError("Blocks cannot become one array without a copy.")
        for name, block in self._blocks.items():
            if sp.issparse(block):
                raise TypeError(
                    f"Block {name!r} is sparse, so these Blocks are not made into one array. Pass "
                    "them straight to a nestnet model, or to a transformer that takes blocks by "
                    "name, such as a FunctionTransformer."
                )
        return np.asarray(np.hstack([*map(vectors.as_array, self._blocks.values())]), dtype)

    def __repr__(self) -> str:
        parts = (
            f"{name}: {block.shape[0]:,} × {block.shape[1]:,} "
            + ("frame" if frames.is_frame(block) else "sparse" if sp.issparse(block) else "")
            + (str(block.dtype) if isinstance(block, np.ndarray) else "")
            + ("genotypes" if isinstance(block, Genotypes) else "")
            for name, block in self._blocks.items()
        )
        return f"Blocks({', '.join(parts)})"


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _two_dimensional(name: str, block: Any) -> Any:
    if nw.dependencies.is_into_series(block):
        series = nw.from_native(block, series_only=True)
        block = series.alias(series.name or name).to_frame().to_native()
    elif not (frames.is_frame(block) or sp.issparse(block) or isinstance(block, Genotypes)):
        is_array = isinstance(block, list | tuple) or hasattr(block, "dtype")
        if not is_array:
            raise TypeError(
                f"Block {name!r} is a {type(block).__name__}. Pass an array, a sparse matrix or a "
                "data frame."
            )
        with in_block(name):
            block = np.asanyarray(block)
        block = block[:, None] if block.ndim == 1 else block
    if len(block.shape) != 2 or not block.shape[1]:
        raise ValueError(f"Block {name!r} has shape {block.shape}. Give it rows and columns.")
    return block


@contextmanager
def in_block(name: str) -> Iterator[None]:
    """Says which block an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In block {name!r}: {error}") from None


def each_block(X: Any) -> list[Any]:
    """The blocks of X, which is its own only block unless it is `Blocks`."""
    return [X[name] for name in X.names] if isinstance(X, Blocks) else [X]


def names_of(block: Any, argument: str = "X") -> list[str] | None:
    """The names of a block's columns, if it has any."""
    if isinstance(block, Genotypes):
        return variant_names(block, argument)
    return frames.column_names(block, argument) if frames.is_frame(block) else None


def layout_of(X: Blocks) -> Layout:
    return {
        name: names_of(block, f"Block {name!r}") or int(block.shape[1])
        for name, block in zip(X.names, each_block(X), strict=True)
    }


def widths(layout: Layout) -> list[int]:
    return [columns if isinstance(columns, int) else len(columns) for columns in layout.values()]


def column_names(layout: Layout) -> list[str]:
    """A column is `block[label]`, unless it has a name that no other column or block has."""
    given = {
        block: columns
        for block, columns in layout.items()
        if not isinstance(columns, int) and frames.are_names(columns)
    }
    counts = Counter(name for columns in given.values() for name in columns)
    counts.update(block for block in layout if list(given.get(block, ())) != [block])
    names: list[str] = []
    for block, width in zip(layout, widths(layout), strict=True):
        if block in given:
            names += [name if counts[name] == 1 else f"{block}[{name}]" for name in given[block]]
        else:
            names += [f"{block}[{j}]" for j in range(width)]
    if any("[" in name for name in counts) and len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"Two columns of X would be named {name!r}. Rename one, or its block.")
    return names
