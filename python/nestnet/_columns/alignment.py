"""Pandas indexes and sample IDs, and the check that arguments have their rows in one order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Indexed:
    """The base of a container whose `index` is that of the pandas objects in it, or None."""


class Sampled:
    """The base of a container that may know the IDs of its rows, as a PLINK file does."""

    @property
    def samples(self) -> NDArray[Any] | None:
        raise NotImplementedError


def pandas_index(value: Any) -> Any:
    """The index of a pandas frame or series, or None."""
    has_index = hasattr(value, "iloc") or isinstance(value, Indexed)
    return value.index if has_index else None


def index_names(value: Any) -> list[str] | None:
    """The index of a series as names of columns, unless it is 0, 1, ..."""
    index = pandas_index(value)
    return None if index is None or list(index) == list(range(len(index))) else [*map(str, index)]


def is_columns(y: Any) -> bool:
    """Whether y is a tuple of columns, such as times and events, or failures and successes."""
    return isinstance(y, tuple) and len(y) in (2, 3) and np.ndim(y[0]) > 0


class RowIndex(NamedTuple):
    """A pandas index, and the argument that it came with."""

    argument: str
    labels: Any


def check_aligned(first: RowIndex | None = None, /, **arguments: Any) -> RowIndex | None:
    """Rows are matched by position, which pandas users do not expect if the indexes differ.

    Every index must equal the `first`, or else the first among `arguments`, which is returned.
    """
    named: list[RowIndex] = []
    for argument, value in arguments.items():
        if value is None:
            continue
        if isinstance(value, Sampled) and (samples := value.samples) is not None:
            named.append(RowIndex(argument, samples))
        columns = {argument: value}
        if is_columns(value):
            columns = {f"{argument}[{k}]": column for k, column in enumerate(value)}
        for name, column in columns.items():
            if (index := pandas_index(column)) is None:
                continue
            if first is None:
                first = RowIndex(name, index)
            elif len(index) == len(first.labels) and not index.equals(first.labels):
                raise ValueError(
                    f"The pandas index of {name} differs from that of {first.argument}, so their "
                    f"rows may not match. Pass {name}.loc[{first.argument}.index] to match by "
                    f"label, or {name}.to_numpy() to match by position."
                )
    if named:
        for other in named[1:] + ([] if first is None else [first]):
            _check_samples(named[0], other)
    return first


def _check_samples(samples: RowIndex, other: RowIndex) -> None:
    """Refuses labels that name the samples, but in other rows. Integers may be mere positions."""
    labels = np.asarray(other.labels)
    if labels.shape != samples.labels.shape:
        return
    ours, theirs = samples.labels.tolist(), [str(label) for label in labels.tolist()]
    if ours == theirs:
        return
    if labels.dtype.kind in "iu":
        are_samples = set(ours) == set(theirs) and (labels != np.arange(len(labels))).any()
    else:
        are_samples = not set(ours).isdisjoint(theirs)
    if are_samples:
        row = next(k for k, sample in enumerate(ours) if sample != theirs[k])
        raise ValueError(
            f"Row {row} is sample {ours[row]!r} in {samples.argument}, but {theirs[row]!r} in "
            f"{other.argument}, and rows are matched by position. Put them in one order: "
            "G[ids] takes the samples of Genotypes by their IDs."
        )
