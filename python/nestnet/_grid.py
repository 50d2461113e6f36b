"""The automatic grid: how far a tuning run goes along the lattice."""

from dataclasses import dataclass

import numpy as np

from ._core import DECADE, RIDGE_MIXING
from ._metrics import pool
from ._types import Floats

#: A decade that lowers the deviance by more than this share is worth another.
GAIN = 1e-3
#: The curve has clearly turned once it is this share above its least, and a standard error too.
_RISE = 0.01
_MOST_GROWTH = 6


@dataclass
class Stretch:
    """The lattice indices from `high` down to `low`."""

    high: int
    low: int
    ridge: bool
    #: The decision between two decades and four is still to be made.
    opening: bool
    growth: int = 0

    @classmethod
    def first(cls, own: tuple[int, int] | None, l1_ratio: float) -> "Stretch":
        """From a training set's λ max and depth. Without them there is only the null model."""
        if own is None:
            return cls(0, 0, ridge=False, opening=False, growth=_MOST_GROWTH)
        ridge = l1_ratio < RIDGE_MIXING
        return cls(own[0], own[0] - own[1], ridge, opening=not ridge)

    @property
    def span(self) -> tuple[int, int]:
        return self.high, self.low

    def grow(self, deviance: Floats, weights: Floats, classes: bool) -> bool:
        """Grows if the held-out `deviance` (folds × blends × λ) calls for it, and says whether.

        Separable `classes` improve for ever, so their gains are measured against the null deviance.
        """
        folds, blends, points = deviance.shape
        means, _ = pool(deviance.reshape(folds, -1), weights, se=False)
        means = np.fmin(means, np.inf).reshape(blends, points)
        blend, best = divmod(int(means.argmin()), points)
        mean, least = means[blend], means[blend, best]
        if not np.isfinite(least):
            return False
        if self.opening:
            self.opening = False
            rise, se = pool(deviance[:, blend, -1:] - deviance[:, blend, best, None], weights)
            if not (best < points - DECADE / 2 and rise[0] > np.fmax(_RISE * abs(least), se[0])):
                self.low -= 2 * DECADE
                return True
        if self.growth >= _MOST_GROWTH:
            return False
        enough = least + GAIN * (mean[0] if classes else abs(least))
        if best > points - 1 - DECADE / 2 and mean[-1 - DECADE] > enough:
            self.low -= DECADE
        elif self.ridge and best < DECADE / 2 and mean[DECADE] > enough:
            # Only ridge goes up, since any other model is null above its λ max.
            self.high += DECADE
        else:
            return False
        self.growth += 1
        return True
