"""Finds an exposure that was passed as a log-link offset without being logged."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from nestnet._common.types import Floats, Positions
from nestnet._display.layout import number
from nestnet._inputs.data import Data

#: No two exposures are e to this power apart.
_IMPLAUSIBLE = 40
#: The z score from which the logged offset is taken to fit better.
_CLEAR = 3


def offset_scale(
    data: Data, rows: Positions, target: int, predict: Callable[[], Floats]
) -> str | None:
    """`predict` gives the model's linear predictors, as outputs × `rows`, without the offset."""
    if data.offset is None or not data.family.log_link:
        return None
    offset, y = data.offset[0, rows], data.response.observed(rows, target)
    low, high = offset.min(), offset.max()
    if low < 0 or low == high:
        return None
    if high - low < _IMPLAUSIBLE:
        # An exposure of 0 has no events.
        if y[offset == 0].any():
            return None
        kept = offset > 0
        given, counts = offset[kept], (y * data.weight_of(rows))[kept]
        logged, eta = np.log(given), predict()[0, kept]
        # The columns may stand in for the exposure, so the fitted model is the one to beat. It
        # may also be ruined, so the logged offset is tried both with its coefficients and alone.
        if not any(_lead(counts, other, eta + given) > _CLEAR for other in (logged, eta + logged)):
            return None
    return (
        f"offset runs from {number(low, 3)} to {number(high, 3)}, and looks like an exposure that "
        "was not logged. It is added to the log of the mean: pass offset=np.log(exposure)."
    )


def _lead(counts: Floats, first: Floats, second: Floats) -> float:
    """Vuong's z for two Poisson log means, each at its best intercept. Over 0 favours `first`."""
    first, second = log_softmax(first), log_softmax(second)
    gains = counts * (first - second) - counts.sum() * (np.exp(first) - np.exp(second))
    return float(gains.mean() / gains.std() * math.sqrt(len(gains)))
