"""Y as the user gave it: the targets' names, their responses, and the rows that they lack."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from nestnet._columns import frames, vectors
from nestnet._columns.alignment import is_columns
from nestnet._common.types import Floats, Mask, Positions
from nestnet._inputs.table import check_orientation

#: The cells of Y that are searched for NaN at once.
_CELLS = 1 << 22


@dataclass(frozen=True)
class Targets:
    #: The names as they were given.
    keys: list[Any]
    #: An array or a sparse matrix with the targets on its second axis, or a list of responses.
    responses: Any

    @classmethod
    def read(cls, X: Any, Y: Any) -> "Targets":
        check_orientation(X, "Y", next(iter(Y.values()), None) if isinstance(Y, Mapping) else Y)
        shape: Any = getattr(Y, "shape", ())
        if len(shape) == 2 and shape[:1] != getattr(X, "shape", ())[:1] == shape[1:]:
            raise ValueError(
                f"Y has {shape[0]} rows and {shape[1]} columns, but X has {shape[1]} rows, so Y "
                "seems to be transposed, with its targets (such as genes) in rows. Pass Y.T."
            )
        responses: Any
        if isinstance(Y, Mapping):
            keys, responses = list(Y), list(Y.values())
            if len(set(map(str, keys))) < len(keys):
                raise ValueError("Y has two names that read the same, as 1 and '1' do. Rename one.")
        elif frames.is_frame(Y):
            frames.column_names(Y, "Y")
            keys, responses = _read_frame(Y)
        else:
            responses = sp.csc_array(Y) if sp.issparse(Y) else vectors.as_array(Y)
            if responses.ndim < 2:
                raise ValueError(
                    f"Y has shape {responses.shape}. Give it as rows × targets, or use fit or "
                    "nested_cv for one."
                )
            keys = [f"y{k}" for k in range(responses.shape[1])]
        if not keys:
            raise ValueError("Y has no targets. Give it at least one column.")
        return cls(keys, responses)

    @property
    def names(self) -> list[str]:
        return [str(key) for key in self.keys]

    @property
    def integer_names(self) -> bool:
        """The labels 0, 1, 2, ... of a frame made from an array are positions, and not names."""
        integers = any(isinstance(key, numbers.Integral) for key in self.keys)
        return integers and self.keys != list(range(len(self.keys)))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, k: int) -> Any:
        if isinstance(self.responses, list):
            return self.responses[k]
        if sp.issparse(self.responses):
            return self.responses[:, [k]].toarray().ravel()
        return self.responses[:, k]

    def _is_matrix(self, rows: int) -> bool:
        Y = self.responses
        return not isinstance(Y, list) and Y.shape == (rows, len(self)) and Y.dtype.kind in "biuf"

    def numbers(self, targets: Positions, rows: int) -> Floats:
        """A copy, as targets × rows. A target that is no plain vector of numbers is all NaN."""
        if self._is_matrix(rows):
            some = self.responses[:, as_slice(targets)]
            return np.array((some.toarray() if sp.issparse(some) else some).T, float, order="C")
        table = np.full((len(targets), rows), np.nan)
        for at, k in enumerate(targets.tolist()):
            y = self[k]
            if getattr(y, "shape", None) == (rows,) and (y := np.asarray(y)).dtype.kind in "biuf":
                table[at] = y
        return table

    def gaps(self, rows: int) -> dict[int, bytes]:
        """For each target that lacks some rows, which those are, as packed bits."""
        suspects: Any = range(len(self))
        if self._is_matrix(rows):
            Y, step = self.responses, max(1, _CELLS // len(self))
            if sp.issparse(Y):
                suspects = np.unique(
                    Y.indptr.searchsorted(np.isnan(Y.data).nonzero()[0], "right") - 1
                )
            else:
                found = [np.isnan(Y[at : at + step]).any(axis=0) for at in range(0, rows, step)]
                suspects = np.flatnonzero(np.any(found, axis=0))
        masks = ((int(k), _missing(self[k], rows)) for k in suspects)
        return {k: np.packbits(mask).tobytes() for k, mask in masks if mask.any()}


def _read_frame(Y: Any) -> tuple[list[Any], Any]:
    frame = nw.from_native(Y, eager_only=True)
    if nw.dependencies.is_pandas_dataframe(Y):
        dtypes = set(Y.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind == "f":
            return list(frame.columns), Y.to_numpy()
    # A categorical column keeps its dtype, which vouches for its labels.
    return list(frame.columns), [
        column.to_native()
        if column.dtype in (nw.Categorical, nw.Enum)
        else vectors.as_array(column.to_native())
        for column in frame.iter_columns()
    ]


def as_slice(positions: Any) -> Any:
    """Ascending positions as a slice, if they have no gap, so that they index a view."""
    whole = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return slice(int(positions[0]), int(positions[-1]) + 1) if whole else positions


def _missing(y: Any, rows: int) -> Mask:
    """The rows in which any part of y is missing. A y of the wrong form is refused later."""
    if is_columns(y):
        return np.asarray(np.any([_missing(part, rows) for part in y], axis=0))
    try:
        array = vectors.as_array(y)
    except ValueError:
        array = np.empty(0)
    if array.shape[:1] != (rows,):
        return np.zeros(rows, bool)
    parts = [array[name] for name in array.dtype.names] if array.dtype.names else [array]
    cells = np.hstack([vectors.blank_or_missing(part).reshape(rows, -1) for part in parts])
    return np.asarray(cells.any(axis=1))


def take_rows(value: Any, rows: Positions | None) -> Any:
    """Some rows of X, of a response, or of another argument with a value for each row."""
    if value is None or rows is None or np.isscalar(value):
        return value
    if is_columns(value):
        return tuple(take_rows(part, rows) for part in value)
    return frames.take_rows(value, rows)
