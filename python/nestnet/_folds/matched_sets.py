"""Refuses folds that split matched sets, or other strata with very few events.

A fold's Cox deviance has the training events' terms too, since held-out rows join their risk sets.
An overfitted model shrinks what they add there, and pays for it only at the held-out events of the
same stratum. A matched set has none, so with 160 × 4,000 columns of noise the gain is 20%.
"""

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Positions
from nestnet._families.survival import Survival
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data

#: The most events of a small stratum. On wide noise the tuning folds show a gain of up to 20% with
#: one event in each, 3% with two or three, and about 1% beyond.
_FEW_EVENTS = 3
#: The fewest small strata that make a design.
_MANY = 10


def is_matched(data: Data) -> bool:
    """Whether most events are in small strata."""
    return _mostly_small(data, None)


def require_whole_sets(data: Data, splits: Splits) -> None:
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
    return bool(small.sum() >= _MANY and events[small].sum() > events.sum() / 2)
