"""Binomial counts: y as columns of failures and of successes."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import frames, vectors
from nestnet._common.types import Floats, Positions

#: Words that give away a column in the wrong place: for the first column, and for the second.
_NEITHER = r"trials?|totals?|time|duration"
_MISPLACED = (rf"success(es)?|{_NEITHER}", rf"failures?|{_NEITHER}")


def has_counts(y: Any) -> bool:
    return tuple(getattr(y, "shape", None) or np.asarray(y).shape)[1:] == (2,)


def _check_order(names: list[str]) -> None:
    """R's glm takes successes first, and others take the trials. Either would fit without fault."""
    for name, words in zip(names, _MISPLACED, strict=True):
        if re.fullmatch(f"(n|num|number)?[ ._]?({words})", name.strip(), re.IGNORECASE):
            raise ValueError(
                f"y has the columns {names[0]!r} and {names[1]!r}, but two columns are read as "
                "counts of (failures, successes), in that order. Pass those, as an array if they "
                "are in order already. For times and events, use CoxNetCV."
            )


def read_counts(y: Any, rows: int) -> Floats:
    if frames.is_frame(y):
        _check_order(frames.column_names(y, "y"))
    counts = vectors.numbers("y", y, rows, flat=False).copy()
    if (negative := (counts < 0).any(axis=1)).any():
        raise ValueError(
            "y has two columns, which are read as counts of (failures, successes), but row "
            f"{negative.argmax()} has {counts[negative.argmax()].min():g}. Give counts of 0 or "
            "more, or one column of labels."
        )
    return counts


def check_both_outcomes(counts: Floats, weights: Floats | None) -> None:
    present = np.asarray((counts if weights is None else counts[weights > 0]).any(axis=0))
    if not present.all():
        raise ValueError(
            f"y has no {'successes' if present[0] else 'failures'}"
            f"{'' if weights is None else ' with a positive sample_weight'}. Its two columns are "
            "read as (failures, successes), and a classifier needs some of each."
        )


def shares(counts: Floats) -> Floats:
    """Each row's share of successes, or 0 if it has no trials."""
    totals = counts.sum(axis=1)
    return np.asarray(counts[:, 1] / np.where(totals > 0, totals, 1.0))


def by_outcome(y: NDArray[Any], weights: Floats) -> tuple[Positions, NDArray[Any], Floats]:
    """The position, label and weight of each outcome of each row. `weights` count the trials.

    Labels are returned as they are, since such a row has one outcome.
    """
    if y.ndim == 1:
        return np.arange(len(y)), y, weights
    rows, labels = np.nonzero(y)
    return rows, labels, weights[rows] * y[rows, labels] / y.sum(axis=1)[rows]
