"""A matrix whose columns stay where a data frame has them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class ColumnList:
    """Contiguous vectors of one length and dtype. The core reads them in place."""

    columns: Sequence[NDArray[Any]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    @property
    def nbytes(self) -> int:
        return self.columns[0].nbytes * len(self.columns)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        """`X[rows]` or `X[rows, columns]`: those rows of those columns, as an array."""
        rows, positions = key if isinstance(key, tuple) else (key, range(len(self.columns)))
        return np.array([self.columns[j][rows] for j in positions]).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.columns, dtype).T
