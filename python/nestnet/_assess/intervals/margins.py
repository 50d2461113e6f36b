"""From what the reruns measured, the ends of a confidence interval.

The tuned constants were chosen on the scenarios of benches/coverage_study.py, with other seeds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel, stdtrit

from nestnet._common.types import Floats
from nestnet._families.pooling import wilson

#: The variance gains this share of the instability, up to so many times the sampling variance. A
#: loss needs less than a rate or a contrast. The wide logistic and Gaussian scenarios set them.
_INSTABILITY, _MOST_FOR_LOSS, _MOST = 0.7, 2, 4
#: How much skewness bends the scale, and the greatest bend. The t and lognormal errors set them.
_SKEW, _STEEPEST = 4, 1


@dataclass(frozen=True, eq=False)
class Evidence:
    """One score over the reruns. Linear combinations of scores are made row by row, so paired."""

    #: repeats × j × k: the score on fold k of the model that left out folds j and k, or NaN.
    scores: Floats
    #: repeats × units: each unit's part in the error of the CV score. The squares add up to its
    #: sampling variance.
    influence: Floats
    #: repeats × folds: the weight of each fold.
    totals: Floats
    #: The effective number of independent units.
    size: float
    #: Whether it is the mean of losses of which some are negative.
    signed: bool = False

    def scaled(self, factor: float, constant: float = 0.0) -> "Evidence":
        scores = factor * self.scores + constant
        return Evidence(scores, factor * self.influence, self.totals, self.size)

    def __sub__(self, other: "Evidence") -> "Evidence":
        scores, influence = self.scores - other.scores, self.influence - other.influence
        return Evidence(scores, influence, self.totals, self.size)

    def over(self, other: "Evidence", ratio: float) -> "Evidence":
        """This score divided by the other, to first order about their `ratio`."""
        return (self - other.scaled(ratio)).scaled(1 / other.mean, ratio)

    def _pooled(self, values: Floats) -> np.float64:
        """The mean of repeats × anything × folds, over the folds that have a value."""
        weights = np.where(np.isnan(values), 0.0, self.totals[:, None])
        return np.float64(np.nansum(values * weights) / weights.sum())

    @cached_property
    def _held_out(self) -> Floats:
        return np.diagonal(self.scores, axis1=1, axis2=2)[:, None]

    @cached_property
    def _changes(self) -> Floats:
        """How each fold's score changes when another fold is taken from its training set."""
        same = np.eye(self.totals.shape[1], dtype=bool)
        return np.where(same, np.nan, self.scores - self._held_out)

    @cached_property
    def mean(self) -> float:
        """The CV score."""
        return self._pooled(self._held_out)

    def centres(self, score: float) -> Floats:
        """The score and the estimate for all rows, ascending. Margins go on either side of both.

        That estimate takes the score to be linear in 1/n, from K − 2 and K − 1 folds on to all K.
        """
        rest = (1 - 2 / self.totals.shape[1]) * self._pooled(self._changes)
        return np.sort([score, self.mean - rest])

    def error(self, most: float = _MOST) -> tuple[float, float]:
        """The standard error, and the skewness of the score's distribution.

        Rows covary through the models that they train. The variance of the changes bounds that, as
        in the Efron-Stein inequality, and also how far the final model is from the folds' models.
        """
        sampling = np.mean(np.sum(self.influence**2, axis=1))
        instability = self._pooled((self._changes - self._pooled(self._changes)) ** 2)
        error = np.sqrt(sampling + np.minimum(_INSTABILITY * instability, most * sampling))
        # NumPy takes 30 times as long over a cube as over a square.
        parts = self.influence / error
        return error, np.nan_to_num(np.mean(np.sum(parts**2 * parts, axis=1)))

    def steps(self, level: float) -> Floats:
        """The t quantiles below and above."""
        repeats, units = self.influence.shape
        freedom = min(self.size - 1, repeats * (units - 1))
        return np.asarray(stdtrit(freedom, (1 + level) / 2) * np.array([-1, 1]))


def _bent(centres: Floats, steps: Floats, error: float, bends: Floats) -> Floats:
    """Steps on the scale where the standard error grows by `bends` for each unit of the score."""
    return np.asarray(centres + steps * error * exprel(steps * bends.clip(-_STEEPEST, _STEEPEST)))


def ends_of_any(evidence: Evidence, score: float, level: float) -> Floats:
    """For a score of either sign. The margin is longer on the side of a long tail."""
    error, skew = evidence.error()
    bends = _SKEW * np.array([min(skew, 0), max(skew, 0)])
    return _bent(evidence.centres(score), evidence.steps(level), error, bends)


def ends_of_loss(evidence: Evidence, score: float, level: float) -> Floats:
    """For the mean of losses that cannot be negative, whose error goes with their size.

    A sample that lacks the rare large losses has a low mean and a low variance too. So the upper
    margin grows with any skewness beyond that of a mean of exponential losses, 2 / √n.
    """
    centres = evidence.centres(score)
    if not centres[0] > 0:
        return ends_of_any(evidence, score, level)
    error, skew = evidence.error(_MOST_FOR_LOSS)
    error *= min(1, centres[1] / evidence.mean)
    excess = max(skew - 2 / np.sqrt(evidence.size), 0)
    bends = error / centres * [1, 0.5] + [0, _SKEW * excess]
    return _bent(centres, evidence.steps(level), error, bends)


def ends_of_rate(
    evidence: Evidence, score: float, level: float, least: float, most: float
) -> Floats:
    """Wilson's interval, which keeps a width at 0 and at 1.

    A variance from few mistakes is often too small, so there are at `most` so many trials. With no
    variance to go by, there are the `least`.
    """
    rates = evidence.centres(score).clip(0, 1)
    trials = rates.mean() * (1 - rates.mean()) / evidence.error()[0] ** 2
    # Scores that are all equal may still differ by rounding.
    trials = min(trials, most) if 0 < trials < 1e20 else least
    return np.array(wilson(rates, trials, evidence.steps(level)[1]))
