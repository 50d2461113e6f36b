"""The storages in which the core reads X."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nestnet._common.column_list import ColumnList
from nestnet._core import Matrix

#: With fewer entries than this, a narrower copy saves too little to repay checking its values.
_MANY_ENTRIES = 1 << 16


class Span(NamedTuple):
    """Some consecutive columns of a matrix."""

    matrix: Matrix
    start: int
    stop: int


class Packed(ABC):
    """A block in a storage of its own, whose cells take only a few values."""

    @abstractmethod
    def _lend(self) -> Matrix: ...


def core_matrix(*blocks: Any) -> Matrix:
    """Blocks of numbers side by side."""
    if len(blocks) == 1:
        return _lend(blocks[0])
    return Matrix.beside([Span(_lend(block), 0, block.shape[1]) for block in blocks])


def _lend(block: Any) -> Matrix:
    """Lends a block of numbers to the core, copying it only if its layout requires that."""
    if isinstance(block, Packed):
        return block._lend()
    if isinstance(block, ColumnList):
        return Matrix.from_columns(block.columns)
    if sp.issparse(block):
        block = _compressed_columns(block)
        starts, indices = (
            block.indptr.astype(np.uintp),
            np.require(block.indices, np.int32, ["C", "A"]).view(np.uint32),
        )
        return Matrix.sparse(block.shape[0], starts, indices, block.data)
    block = block.view(np.uint8) if block.dtype == bool else block
    usable = block.flags.aligned and (block.flags.c_contiguous or block.flags.f_contiguous)
    return Matrix.dense(block if usable else block.copy())


def _compressed_columns(block: Any) -> Any:
    """A sparse matrix as canonical CSC without zeros. A copy holds small counts as bytes."""
    if block.format == "csr" and block.nnz > _MANY_ENTRIES:
        with np.errstate(invalid="ignore"):
            counts = block.data.astype(np.uint8)
        if np.array_equal(counts, block.data) and counts.all():
            columns = sp.csr_array((counts, block.indices, block.indptr), block.shape).tocsc()
            if columns.has_canonical_format:
                return columns
    block = sp.csc_array(block, dtype=None if block.dtype == np.float32 else np.float64)
    if not (block.has_canonical_format and block.data.all() and block.data.flags.carray):
        block = sp.csc_array(block, dtype=np.float64, copy=True)
        block.sum_duplicates()
        block.eliminate_zeros()
    return block


def block_bytes(block: Any) -> int:
    return int(12 * block.nnz if sp.issparse(block) else block.nbytes)
