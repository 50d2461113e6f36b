"""What a model learned about turning X into numbers, before any arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core, _frames
from ._table import Levels, Table, check_finite, core_matrix, count_rows, encoded_sizes
from ._types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """Turns X into the columns that a fitted model's coefficients belong to.

    Attributes
    ----------
    transformer : the fitted `preprocess`, or None.
    width, names : the number of columns of X (of the transformer's output, if there is one), and
        their names if it was a data frame.
    levels : the training levels of each categorical column, by position. None stands for missing.
    imputes : whether missing values are allowed.
    """

    width: int
    names: Sequence[str] | None = None
    levels: Levels = field(default_factory=dict)
    transformer: Any = None
    imputes: bool = False

    def input_names(self) -> Sequence[str]:
        """The names of the columns before categories are encoded."""
        if self.names is not None:
            return self.names
        try:
            return [str(name) for name in self.transformer.get_feature_names_out()]
        except AttributeError:
            return [f"x{j}" for j in range(self.width)]

    def feature_names(self) -> Sequence[str]:
        """The names of the encoded columns: `column=level` for a category."""
        if not self.levels:
            return list(self.input_names())
        names = []
        for j, name in enumerate(self.input_names()):
            if j in self.levels:
                names += [f"{name}={'<missing>' if v is None else v}" for v in self.levels[j]]
            else:
                names.append(name)
        return names

    def spread(self, argument: str, value: Any, default: float) -> Floats:
        """One value for each encoded column, from a number, an array or a mapping by name."""
        sizes = encoded_sizes(self.width, self.levels)
        if not isinstance(value, Mapping):
            if np.ndim(value) and np.shape(value) != (self.width,):
                raise ValueError(
                    f"{argument} has {np.size(value)} values, but X has {self.width} columns. "
                    "Give one for each column, or a mapping by name."
                )
            return np.repeat(np.broadcast_to(value, self.width), sizes).astype(np.float64)
        inputs, features = self.input_names(), self.feature_names()
        unknown = value.keys() - {*inputs, *features}
        # A level, or a word of a learned vocabulary, may be absent from this training set.
        unknown -= {k for k in unknown if any(k.startswith(f"{inputs[j]}=") for j in self.levels)}
        if unknown and (self.transformer is None or len(unknown) == len(value)):
            raise ValueError(
                f"{argument} names {min(unknown)!r}, which is not a column. Use names such as "
                f"{', '.join(map(repr, inputs[:3]))}."
            )
        by_column = np.repeat([value.get(name, default) for name in inputs], sizes)
        return np.array([value.get(*pair) for pair in zip(features, by_column, strict=True)], float)

    def matrix(self, X: Any, owner: str, threads: int) -> tuple[_core.Matrix, int]:
        """New rows as a checked matrix, and their number. `owner` is the model's name."""
        if self.transformer is not None:
            X = self.transformer.transform(X)
        if self.names is not None and _frames.is_frame(X):
            X = self._in_order(X)
        elif self.levels:
            raise ValueError(f"{owner} was fitted on categorical columns. Pass X as a data frame.")
        table = Table.read(X, categorical=self.levels.keys())
        if table.width != self.width:
            raise ValueError(
                f"X has {table.width} features, but {owner} is expecting {self.width} features as "
                "input. Pass the columns that it was fitted on."
            )
        matrix = core_matrix(table.encode(self.levels))
        missing, infinite, _ = matrix.audit(threads)
        if missing.any() or infinite.any():
            check_finite(missing, infinite, self.feature_names(), self.imputes)
        return matrix, count_rows(X)

    def _in_order(self, X: Any) -> Any:
        names, wanted = _frames.column_names(X), self.input_names()
        if names == wanted:
            return X
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in wanted if name not in position]:
            raise ValueError(
                f"Column {absent[0]!r} is missing from X"
                + (f", with {len(absent) - 1} more" if absent[1:] else "")
                + ". Pass every column that the model was fitted on."
            )
        return _frames.select(X, [position[name] for name in wanted])
