"""The automatic grid: how far a tuning run goes along the lattice."""

from dataclasses import dataclass

import numpy as np

from nestnet._bridge import DECADE, RIDGE_MIXING, Lattice, lattice, pool
from nestnet._common.types import Floats, Mask, Positions

#: A path is solved in whole legs of the lattice, and begins with these.
FIRST_LEGS = range(1)
#: Under `max_features`, a given grid is solved in legs of this many values.
GIVEN_LEG = 10
#: A decade that lowers the deviance by more than this share is worth another.
GAIN = 1e-3
#: The curve has clearly turned once it is this share above its least, and that is not noise.
_RISE = 0.01
MOST_GROWTH = 6


@dataclass
class Stretch:
    """The lattice indices from `high` down to `low`. Those of a given grid go down from 0."""

    high: int
    low: int
    ridge: bool
    #: Whether the decision between two decades and four is still to be made.
    may_deepen: bool
    growth: int = 0
    #: The steps that it has still to go down before it is judged whole, and those in each leg.
    #: It may stop after any leg on the way.
    ahead: int = 0
    stride: int = DECADE
    #: Whether `max_features` ended it.
    limited: bool = False

    @classmethod
    def first(cls, reach: Lattice | None, l1_ratio: float) -> "Stretch":
        """From a training set's λ max and depth. Without them there is only the null model."""
        if reach is None:
            return cls(0, 0, ridge=False, may_deepen=False, growth=MOST_GROWTH)
        ridge, end = l1_ratio < RIDGE_MIXING, reach.top - reach.depth
        low = max(end, reach.first_low)
        return cls(reach.top, low, ridge, not ridge, ahead=low - end, stride=reach.stride)

    @classmethod
    def given(cls, count: int) -> "Stretch":
        return cls(0, 1 - count, ridge=False, may_deepen=False, growth=MOST_GROWTH)

    @property
    def settled(self) -> bool:
        """Whether it can grow no more."""
        return not self.may_deepen and self.growth >= MOST_GROWTH

    def lambdas(self, given: Floats | None) -> Floats:
        return lattice(self.high, self.low) if given is None else given[: 1 - self.low]

    def cut(self, count: int) -> None:
        """Ends it for good after its first `count` values."""
        self.low, self.ahead, self.limited = self.high - count + 1, 0, True
        self.may_deepen, self.growth = False, MOST_GROWTH

    def descend(self) -> None:
        """Goes down a leg of the steps `ahead`."""
        steps = min(self.stride, self.ahead)
        self.low, self.ahead = self.low - steps, self.ahead - steps

    def deepen(self) -> None:
        """Goes from two decades to four, if that decision is still to be made."""
        self.low -= 2 * DECADE * self.may_deepen
        self.may_deepen = False

    def grow(self, deviance: Floats, weights: Floats, separable: bool) -> bool:
        """Grows if the held-out `deviance` (folds × relax × λ) calls for it, and says whether.

        `separable` classes improve for ever, so their gains are measured against the null deviance.
        """
        folds, relaxations, points = deviance.shape
        means, _ = pool(deviance.reshape(folds, -1), weights, se=False)
        means = np.fmin(means, np.inf).reshape(relaxations, points)
        relax, best = divmod(int(means.argmin()), points)
        mean, least = means[relax], means[relax, best]
        if not np.isfinite(least):
            return False
        if self.may_deepen:
            is_early = best < points - DECADE / 2
            if not (is_early and _has_risen(deviance[:, relax], weights, best, least)):
                self.deepen()
                return True
            self.may_deepen = False
        if self.growth >= MOST_GROWTH:
            return False
        enough = least + GAIN * (mean[0] if separable else abs(least))
        if best > points - 1 - DECADE / 2 and mean[-1 - DECADE] > enough:
            self.low -= DECADE
        elif self.ridge and best < DECADE / 2 and mean[DECADE] > enough:
            # Only ridge goes up, since any other model is null above its λ max.
            self.high += DECADE
        else:
            return False
        self.growth += 1
        return True


def _has_risen(deviance: Floats, weights: Floats, best: int, least: float) -> bool:
    """Whether folds × λ of `deviance` end clearly above their `least` mean, which is at `best`."""
    rises = deviance[:, -1:] - deviance[:, best, None]
    rise, se = pool(rises, weights)
    # Where one fold's loss dwarfs the others', the mean rise is about its own standard error.
    noise = 0.0 if (rises > 0).all() else se[0]
    return bool(rise[0] > np.fmax(_RISE * abs(least), noise))


def ridge_growth(deviance: Floats, weights: Floats, counts: Positions) -> Mask:
    """`Stretch.grow` for many Gaussian ridge targets: whether each grows up, and whether down.

    `deviance` is folds × targets × λ, and each target has only its `counts` of those λ.
    """
    means, _ = pool(deviance.reshape(len(deviance), -1), weights, se=False)
    means = np.fmin(means, np.inf).reshape(deviance.shape[1:])
    each, best = np.arange(len(means)), means.argmin(axis=1)
    enough = means[each, best] + GAIN * np.abs(means[each, best])
    above, below = np.minimum(DECADE, counts - 1), np.maximum(counts - 1 - DECADE, 0)
    down = (best > counts - 1 - DECADE / 2) & (means[each, below] > enough)
    return np.array([~down & (best < DECADE / 2) & (means[each, above] > enough), down])
