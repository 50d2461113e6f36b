"""Names for the kinds of array that pass between modules."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.uint32]
Cells: TypeAlias = tuple[int, ...]
Loss: TypeAlias = Callable[[Any, Any], Any]


class Coefficients(NamedTuple):
    """The core's linear models, on the `columns` that any of them uses.

    `levels` (models × outputs) is each one's value at the centres. `values` is models × outputs ×
    columns or, for a compact path, × the rows of `basis`, which it combines.
    """

    columns: Codes
    center: Floats
    fill: Floats
    levels: Floats
    values: Floats
    basis: Floats | None = None
