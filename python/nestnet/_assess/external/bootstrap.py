"""Confidence intervals for a fixed model's scores, from resampling rows or whole groups."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from nestnet._assess.units import Units
from nestnet._common.types import Floats, Positions
from nestnet._results.curves import wilson

Ends = tuple[float, float]
#: The most blocks of units that the jackknife leaves out in turn.
_BLOCKS = 100


class Bootstrap:
    def __init__(self, units: Units, level: float, resamples: int, seed: int) -> None:
        #: The unit of each row that has weight. No other rows are resampled.
        self.units, self.count = units.codes[units.rows], units.count
        self.resamples, self._seed, size = resamples, seed, units.size(units.rows)
        #: Student's quantile, times the factor by which resampling understates a standard error.
        self.quantile = float(stdtrit(size - 1, (1 + level) / 2) * np.sqrt(size / (size - 1)))
        #: The share of the resamples beyond each end, which is the normal's beyond `quantile`.
        self._tail = float(ndtr(-self.quantile))

    def draws(self) -> Iterator[Positions]:
        """How often each unit is in each resample. Every call gives the same ones."""
        rng = np.random.default_rng(self._seed)
        for _ in range(self.resamples):
            yield np.bincount(rng.integers(self.count, size=self.count), minlength=self.count)

    def of_ratios(self, tops: Floats, bottoms: Floats) -> Floats:
        """Studentized intervals for Σ top / Σ bottom, from ratios × rows to ratios × (low, high).

        Losses are skewed, so a low mean comes with a low variance. Dividing each resample's error
        by its own standard error allows for that, where percentiles would not.
        """
        a, b = (
            np.array([np.bincount(self.units, row) for row in rows]) for rows in (tops, bottoms)
        )
        a, b = a / (total := b.sum(axis=1, keepdims=True)), b / total
        ratios = a.sum(axis=1, keepdims=True)
        # Residuals are at most 1 in size, which keeps their squares in range in any units.
        scale = np.abs(e := a - ratios * b).max(axis=1, keepdims=True)
        e /= np.where(scale > 0, scale, 1.0)
        terms = np.array([e, b, e * e, e * b, b * b])
        sums = [np.einsum("mru,u->mr", terms, counts.astype(float)) for counts in self.draws()]
        se, sb, see, seb, sbb = np.moveaxis(np.array(sums), 0, -1)
        shift = se / sb
        spread = np.sqrt(np.maximum(see - 2 * shift * seb + shift**2 * sbb, 1e-30))
        t, tail = np.nan_to_num(se / spread), self._tail
        steps = np.quantile(t, [1 - tail, tail], axis=1, method="weibull").T
        return np.asarray(ratios - steps * scale * np.sqrt(terms[2].sum(axis=1, keepdims=True)))

    def of_share(self, share: float, resampled: Floats, fewest: float, most: float) -> Ends:
        """Wilson's interval, on as many trials as give the resamples' variance, up to `most`.

        A share of 0 or 1 has no variance, and counts as `fewest` trials.
        """
        variance = np.var(resampled[np.isfinite(resampled)])
        varies = variance > 1e-20 and 0 < share < 1
        trials = min(share * (1 - share) / variance, most) if varies else fewest
        return wilson(float(np.clip(share, 0, 1)), trials, self.quantile)

    def jackknife(self, statistic: Callable[[NDArray[np.bool_]], Floats]) -> Floats:
        """The margins of a statistic of the rows kept, for one that cannot take repeated rows."""
        count = min(self.count, _BLOCKS)
        blocks = (np.random.default_rng(self._seed).permutation(self.count) % count)[self.units]
        values = np.array([statistic(blocks != block) for block in range(count)])
        return np.asarray(self.quantile * np.sqrt((count - 1) * values.var(axis=0)))

    def of_distances(self, score: float, resampled: Floats) -> Ends:
        """As far on each side as the resamples stray, for a biased estimate such as a slope.

        Resamples repeat the bias, so their percentiles would double it.
        """
        distances = np.abs(resampled - score)
        reach = self.of_percentiles(np.r_[-distances, distances])[1]
        return score - reach, score + reach

    def of_percentiles(self, resampled: Floats) -> Ends:
        values = np.sort(resampled[~np.isnan(resampled)])
        at = max(int(self._tail * (len(values) + 1)) - 1, 0)
        return (float(values[at]), float(values[-1 - at])) if len(values) else (np.nan, np.nan)
