"""Names for the kinds of array that pass between modules."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.bool_]
Cells: TypeAlias = tuple[int, ...]
Loss: TypeAlias = Callable[[Any, Any], Any]
#: Rows as positions, as a mask or as a slice.
Rows: TypeAlias = Positions | Mask | slice
Seed: TypeAlias = int | np.integer[Any] | np.random.Generator | np.random.RandomState | None
FilePath: TypeAlias = str | os.PathLike[str]
#: A table, as its columns by name.
Columns: TypeAlias = dict[str, Any]
