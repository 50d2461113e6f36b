"""The numbers behind the plots of predictions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from sklearn import metrics

from nestnet._common.types import Floats, Positions, Rows
from nestnet._families.event_times import rounded
from nestnet._families.hazard import cut_points
from nestnet._families.horizon_scores import Fates, totals_from
from nestnet._families.pooling import effective_count, wilson

#: The level of the bars in a calibration plot.
LEVEL = 0.95
#: A calibration plot has at most this many bins, and fewer if they would have under this many rows.
_BINS, _IN_A_BIN = 10, 15


@dataclass(frozen=True, eq=False)
class Forecast:
    """Probabilities that something happens, beside whether it did: a class, or an event by a time.

    A class is an event at a single time with no censoring, so Kaplan-Meier's estimate serves both.
    """

    name: str
    probability: Floats
    #: 1 if it happened, and the weight of each row.
    case: Floats
    weights: Floats
    #: The weights once the rows whose fate is known stand in for those that were censored.
    known_weights: Floats
    #: The rank of the time at which each row leaves, and that of a row that stays to the end.
    step: Positions
    end: int
    #: A code for each row's group, or None if the rows are independent.
    units: Positions | None
    #: Above what probability each row is called a case, if there is such a rule.
    thresholds: Floats | None = None
    #: The independent trials that each row stands for, if not one.
    trials: Floats | None = None

    @classmethod
    def of_class(
        cls, name: str, probability: Floats, case: Floats, weights: Floats, units: Positions | None
    ) -> "Forecast":
        return cls(name, probability, case, weights, weights, np.zeros(len(case), int), 0, units)

    @classmethod
    def at_horizon(
        cls,
        horizon: float,
        risk: Floats,
        y: Floats,
        weights: Floats,
        units: Positions | None,
        strata: Positions | None = None,
    ) -> "Forecast":
        """`y` is (time, event) columns. Some row must have been followed to the horizon."""
        _, case, inverse, parts = Fates.of(y, weights, horizon, strata)
        name = f"time {horizon:g}"
        if len(parts) > 1:
            # Kaplan-Meier's estimate would let the rows of one stratum stand in for another's.
            known, weights = inverse > 0, weights * inverse
            units = None if units is None else units[known]
            return cls.of_class(name, risk[known], case[known], weights[known], units)
        times, step = np.unique(rounded(np.minimum(y[:, 0], horizon)), return_inverse=True)
        return cls(name, risk, case, weights, weights * inverse, step, len(times) - 1, units)

    def size(self, rows: Rows = slice(None)) -> float:
        """Kish's effective number of trials."""
        shares = self.weights[rows] / self.weights[rows].sum()
        return float(1 / np.sum(shares**2 / (1 if self.trials is None else self.trials[rows])))

    def _risk_sets(self, rows: Rows) -> tuple[Floats, Floats]:
        """By step, the weight of the events among `rows`, and of those that go on without one."""
        step, weights, case = self.step[rows], self.weights[rows], self.case[rows]
        events, lost = (
            np.bincount(step, weights * part).astype(float) for part in (case, 1 - case)
        )
        return events, lost + totals_from(events + lost)[1:]

    def rate(self, rows: Rows = slice(None)) -> float:
        """The share of `rows` to which it happens, or NaN if their follow-up ends too soon."""
        events, spared = self._risk_sets(rows)
        free = float(np.prod(spared / (spared + events)))
        return 1 - free if free == 0 or len(events) > self.end else np.nan

    def rate_interval(self, rows: Positions) -> tuple[float, float]:
        """Wilson's interval, on the number of trials that would give the rate its variance.

        That is the infinitesimal jackknife's variance, over groups if there are any. For
        independent rows of equal weight it is the binomial variance, or Greenwood's.
        """
        rate, weights, alone = self.rate(rows), self.weights[rows], np.arange(len(rows))
        units = alone if self.units is None else np.unique(self.units[rows], return_inverse=True)[1]
        count, tail = int(units.max()) + 1, (1 + LEVEL) / 2
        quantile = ndtri(tail) if self.units is None else stdtrit(max(count - 1, 1), tail)
        if np.isnan(rate):
            return np.nan, np.nan
        known = self.known_weights[rows] > 0
        if self.units is None and (rate in (0, 1) or self.trials is not None):
            return wilson(rate, self.size(rows[known]), quantile)
        if rate in (0, 1) or count == 1:
            return wilson(rate, effective_count(units[known], weights[known]), quantile)
        (events, spared), step = self._risk_sets(rows), self.step[rows]
        exposure = np.cumsum(events / (spared + events) / spared)
        influence = (1 - rate) * weights * (self.case[rows] / spared[step] - exposure[step])
        variance = float(np.sum(np.bincount(units, influence) ** 2))
        if self.units is not None:
            variance *= count / (count - 1)
        return wilson(rate, 1 / max(variance / (rate * (1 - rate)), 1 / self.size(rows)), quantile)


def roc(forecast: Forecast) -> tuple[Floats, Floats, float]:
    """The false and the true positive rates, and the area under them."""
    false, true, _ = metrics.roc_curve(
        forecast.case, forecast.probability, sample_weight=forecast.known_weights
    )
    return false, true, float(metrics.auc(false, true))


def precision_recall(forecast: Forecast) -> tuple[Floats, Floats, float]:
    """Rising recall, the precision up to each, and the area under those steps."""
    known = forecast.known_weights > 0
    precision, recall, _ = metrics.precision_recall_curve(
        forecast.case[known],
        forecast.probability[known],
        sample_weight=forecast.known_weights[known],
    )
    # scikit-learn ends on a precision of 1 at no recall, which no threshold gives.
    recall, precision = recall[::-1], np.r_[precision[-2], precision[-2::-1]]
    return recall, precision, float(np.diff(recall) @ precision[1:])


def operating_point(forecast: Forecast) -> Floats:
    """At the thresholds: the false and the true positive rate, and the precision or NaN."""
    assert forecast.thresholds is not None
    called, weights = forecast.probability > forecast.thresholds, forecast.known_weights
    cases, others = weights * forecast.case, weights * (1 - forecast.case)
    true, false = cases[called].sum(), others[called].sum()
    return np.array([false / others.sum(), true / cases.sum(), true / ((true + false) or np.nan)])


def bin_edges(forecast: Forecast) -> Floats:
    count = int(np.clip(round(forecast.size()) // _IN_A_BIN, 2, _BINS))
    return cut_points(forecast.probability, forecast.weights, count)


def calibration(forecast: Forecast) -> Floats:
    """For bins of equal weight: the mean probability, the rate, and its low and high ends."""
    probability, weights = forecast.probability, forecast.weights
    bins = np.searchsorted(bin_edges(forecast), probability)
    points = [
        (
            np.average(probability[at], weights=weights[at]),
            forecast.rate(at),
            *forecast.rate_interval(at),
        )
        for at in (np.flatnonzero(bins == k) for k in np.unique(bins))
    ]
    return np.array(points).T


def net_benefit(forecast: Forecast, thresholds: Floats) -> tuple[Floats, Floats]:
    """Of treating the rows whose probability is at least each threshold, and of treating all.

    It is the true positives, less the false ones times the threshold's odds, as a share of all.
    """
    order = np.argsort(-forecast.probability, kind="stable")
    treated = np.searchsorted(-forecast.probability[order], -thresholds, "right")
    shares = np.r_[0.0, forecast.weights[order].cumsum()][treated] / forecast.weights.sum()
    rates = np.array([forecast.rate(order[:count]) if count else 0.0 for count in treated])
    odds, overall = thresholds / (1 - thresholds), forecast.rate()
    return shares * (rates - (1 - rates) * odds), overall - (1 - overall) * odds


def at_risk(y: Floats, weights: Floats, times: Floats) -> Floats:
    """The weight of the rows whose (start, stop] holds each time. `y` may have no starts."""

    def from_on(ends: Floats) -> Floats:
        order = np.argsort(ends := rounded(ends))
        return np.asarray(totals_from(weights[order])[np.searchsorted(ends[order], rounded(times))])

    return from_on(y[:, -2]) - (from_on(y[:, 0]) if y.shape[1] == 3 else 0.0)


class KaplanMeier(NamedTuple):
    """The share without the event, from each of `times` on."""

    times: Floats
    free: Floats

    @classmethod
    def of(cls, y: Floats, weights: Floats) -> "KaplanMeier":
        times, which = np.unique(rounded(y[:, -2]), return_inverse=True)
        # A difference of sums may round to less than the weight that ends there.
        present = np.maximum(at_risk(y, weights, times), np.bincount(which, weights))
        hazard: Floats = np.bincount(which, weights * y[:, -1]) / present
        return cls(times, np.cumprod(1 - hazard, dtype=np.float64))


def censored(y: Floats, units: Positions | None) -> Floats:
    """The distinct times of censoring. A row that its subject's next one continues has none."""
    stop, lost = rounded(y[:, -2]), y[:, -1] == 0
    if y.shape[1] == 3 and units is not None:
        lost &= ~np.isin(units + 1j * stop, units + 1j * rounded(y[:, 0]))
    return np.unique(stop[lost])
