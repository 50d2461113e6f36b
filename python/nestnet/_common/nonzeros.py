"""Holds the coefficients of a long, sparse path by those that are not 0.

Each class of a multinomial model uses few of the columns that some class does, so on text nine
in ten are zeros.
"""

import math

import numpy as np

from nestnet._common.types import Floats, Mask

#: Smaller arrays are left as they are, and so are those with a larger share of nonzeros.
_FEWEST_BYTES, _FULLEST = 1 << 20, 1 / 4


class Nonzeros:
    """The entries of an array that have any bit set. Indexing its first axis makes a new array."""

    def __init__(self, array: Floats, is_set: Mask) -> None:
        self.shape, size = array.shape, math.prod(array.shape[1:])
        places = np.flatnonzero(is_set)
        self._values = array.reshape(-1)[places]
        self._starts = places.searchsorted(size * np.arange(len(array) + 1))
        self._places = (places % size).astype(np.min_scalar_type(size))

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + self._places.nbytes + self._starts.nbytes

    def __getitem__(self, index: slice | Mask) -> Floats:
        starts, ends = self._starts[:-1][index], self._starts[1:][index]
        array = np.zeros((len(starts), *self.shape[1:]))
        for out, start, end in zip(array, starts, ends, strict=True):
            out.reshape(-1)[self._places[start:end]] = self._values[start:end]
        return array


def shrunk(array: Floats) -> Floats | Nonzeros:
    """The array, or its nonzeros if that saves much."""
    if array.nbytes < _FEWEST_BYTES:
        return array
    is_set = array.view(np.int64) != 0
    return Nonzeros(array, is_set) if np.count_nonzero(is_set) <= _FULLEST * array.size else array


def whole(values: Floats | Nonzeros) -> Floats:
    """The array that was `shrunk`."""
    return values[:] if isinstance(values, Nonzeros) else values
