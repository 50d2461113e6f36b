"""Refuses folds or resamples that would split the (start, stop] rows of one subject."""

import numpy as np
from scipy.special import gammainc

from nestnet._common.types import Floats
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data

#: Matching times are evidence if their chance is below this.
_CHANCE = 1e-6
#: The fewest late starts that count as evidence merely because every one of them is matched.
_MANY = 10
_IN_FOLDS = "Folds that split a subject would train and test on the same person."


def require_subjects(data: Data, harm: str = _IN_FOLDS) -> None:
    """Subjects cannot be inferred instead: held-out times would then shape the tuning folds."""
    response = data.response
    if data.groups is not None or not isinstance(response, Survival) or response.start is None:
        return
    stop, event, start, _ = response.matrix
    if (row := _continuation(start, stop, event)) is not None:
        raise ValueError(
            f"y seems to have several rows a subject: many rows start where another stops, as row "
            f"{row} does at {start[row]:g}. {harm} Pass each row's subject as groups=; or, if "
            "every row is a different subject, groups=np.arange(len(X))."
        )


def _continuation(start: Floats, stop: Floats, event: Floats) -> int | None:
    """A row that starts where another stops, if more do so than late entry would explain."""
    n, late = len(start), start > start.min()
    times, codes = np.unique(np.concatenate([start, stop]), return_inverse=True)
    starts, stops = (
        np.bincount(part, minlength=len(times)) for part in (codes[:n][late], codes[n:])
    )
    if not (pairs := float(starts @ stops)):
        return None
    matched = late & (stops[codes[:n]] > 0)
    # In any order of rows: starts equal stops far more often than stops equal one another. Entries
    # may crowd where the stops do, and the margin of 10 allows for that.
    tie_rate = (float(stops @ (stops - 1)) + 1) / (n * (n - 1))
    exact = gammainc(matched.sum(), 10 * tie_rate * n * late.sum()) < _CHANCE
    # On a coarse clock: rows follow on from the row before, far more often than from any other.
    following = np.count_nonzero((start[1:] == stop[:-1]) | (start[:-1] == stop[1:]))
    adjacent = following > 0 and gammainc(following, 4 * pairs / n) < _CHANCE
    # Or every late start has a censored row of its own, and most censored rows go on.
    censored = np.bincount(codes[n:][event == 0], minlength=len(times))
    whole = (starts <= censored).all() and late.sum() >= max(_MANY, censored.sum() / 2)
    return int(matched.argmax()) if exact or adjacent or whole else None
