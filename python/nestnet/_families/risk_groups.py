"""Cuts rows into groups of about equal weight by their predictions."""

import numpy as np

from nestnet._common.types import Floats, Positions

RISK_GROUPS = ("low", "middle", "high")


def cut_points(values: Floats, weights: Floats, parts: int = len(RISK_GROUPS)) -> Floats:
    """Up to `parts` − 1 cuts, ascending. Equal values stay together, so there may be fewer.

    A cut lies midway between two values, so that rounding moves no such row across it.
    """
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    shares = np.bincount(which, weights).cumsum()[:-1] / weights.sum()
    nearest = np.searchsorted((shares[:-1] + shares[1:]) / 2, np.arange(1, parts) / parts)
    gaps = np.unique(nearest)
    return np.asarray((distinct[gaps] + distinct[gaps + 1]) / 2)


def risk_groups(log_risks: Floats, cuts: Floats) -> Positions:
    """Each row's position in `RISK_GROUPS`. One cut leaves no middle, and none leaves only that."""
    return np.array([[1], [0, 2], [0, 1, 2]][len(cuts)])[np.searchsorted(cuts, log_risks)]
