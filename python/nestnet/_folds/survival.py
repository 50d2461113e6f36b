"""Refuses folds that split the (start, stop] rows of a subject, or the rows of a matched set."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from nestnet._common.types import Floats, Positions
from nestnet._families.survival import Survival
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data

#: Matching times are evidence if their chance is below this.
_CHANCE = 1e-6
#: The fewest late starts that count as evidence merely because every one of them is matched.
_MANY_STARTS = 10
_IN_FOLDS = "Folds that split a subject would train and test on the same person."
#: The most events of a small stratum. On wide noise the tuning folds show a gain of up to 20% with
#: one event in each, 3% with two or three, and about 1% beyond.
_FEW_EVENTS = 3
#: The fewest small strata that make a design.
_MANY_STRATA = 10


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
    whole = (starts <= censored).all() and late.sum() >= max(_MANY_STARTS, censored.sum() / 2)
    return int(matched.argmax()) if exact or adjacent or whole else None


def is_matched(data: Data) -> bool:
    """Whether most events are in small strata."""
    return _mostly_small(data, None)


def require_whole_sets(data: Data, splits: Splits) -> None:
    """Refuses folds that split matched sets, or other strata with very few events.

    A fold's Cox deviance has the training events' terms too, since held-out rows join their risk
    sets. An overfitted model shrinks what they add there, and pays for it only at the held-out
    events of the same stratum. A matched set has none, so on wide noise the gain is 20%.
    """
    if splits.pairs and _mostly_small(data, splits.labels):
        raise ValueError(
            f"Most events are in strata with {_FEW_EVENTS} events or fewer, such as matched sets, "
            "and the folds split those strata. That rewards overfitting, so that noise would seem "
            "to predict. Hold them out whole: pass the strata as groups= too, with a count as cv."
        )


def _mostly_small(data: Data, cells: NDArray[np.uint32] | None) -> bool:
    """With `cells`, a stratum counts as small only if it lies in several of them."""
    response = data.response
    if not isinstance(response, Survival) or response.stratum_codes is None:
        return False
    rows = data.weighted_rows()
    strata: Positions = response.stratum_codes[rows]
    events = np.bincount(strata, response.event[rows])
    small = (events > 0) & (events <= _FEW_EVENTS)
    if cells is not None:
        one_cell = np.zeros(len(events), cells.dtype)
        one_cell[strata] = cells[rows]
        small &= np.bincount(strata, cells[rows] != one_cell[strata]) > 0
    return bool(small.sum() >= _MANY_STRATA and events[small].sum() > events.sum() / 2)
