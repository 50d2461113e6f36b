"""Scores of predicted survival at a horizon t, weighted by the inverse probability of censoring.

A *case* has the event by t. A *control* is known to be free of it through t: it was followed for
longer, or was censored at t exactly. Other rows' fates are unknown, and the rest stand in for them.
Where an event ties with a censoring, the event comes first.

Each score takes the rows' fates, their weights, and each row's probability of surviving t.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from nestnet._bridge import Outcomes
from nestnet._common.types import Floats, Mask, Positions
from nestnet._families.base import Family
from nestnet._families.classes import Binomial
from nestnet._families.event_times import read_times, rounded
from nestnet._families.survival import Cox, Survival

#: Strata with fewer rows share one curve of censoring, since their own would be noisy.
_OWN_CURVE = 50
#: A share of the largest weight, so small that the row adds nothing to a sum.
_NOTHING = 2.0**-200
#: Ranking a row in the core takes about as long as summing this many cells of a table.
_CELLS_A_ROW = 20


def totals_from(values: NDArray[Any]) -> Floats:
    """Along the last axis, the sum of each value and all that follow it, and then 0."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values[..., ::-1], axis=-1, out=totals[..., -2::-1])
    return totals


def totals_to(values: Floats) -> Floats:
    """Along the last axis, 0 and then the sum of each value and all before it."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals


def _still_followed(censored: NDArray[Any], ended: NDArray[Any]) -> Floats:
    """G after each time, from the weights that are censored and that end in any way at each."""
    at_risk = censored + totals_from(ended)[..., 1:]
    lost = np.divide(censored, at_risk, np.zeros(censored.shape), where=censored > 0)
    return np.cumprod(1 - lost, axis=-1)


class Censoring(NamedTuple):
    """The Kaplan-Meier estimate G of the chance of not yet being censored, after each time."""

    times: Floats
    followed: Floats

    @classmethod
    def of(cls, y: Floats, weights: Floats) -> "Censoring":
        (time, event), weights = y[weights > 0].T, weights[weights > 0]
        times, which = np.unique(rounded(time), return_inverse=True)
        censored = np.bincount(which, weights * (1 - event))
        return cls(times, _still_followed(censored, np.bincount(which, weights)))

    def before(self, times: Floats) -> Floats:
        """G(t−): the chance of being followed up to each of `times`, which are `rounded`."""
        return np.asarray(np.append(1.0, self.followed)[np.searchsorted(self.times, times)])

    def inverse_before(self, times: Floats) -> Floats:
        """1 / G(t−) at many ascending `times`, or 0 where no row is followed."""
        followed = np.append(1.0, self.followed)
        inverse = np.divide(1, followed, np.zeros(len(followed)), where=followed > 0)
        return _steps(inverse, times.searchsorted(self.times, "right"), len(times))


def _steps(values: NDArray[Any], cuts: Positions, size: int) -> NDArray[Any]:
    """An array of this size that moves to the next of `values` at each of the ascending `cuts`."""
    bounds = np.concatenate([[0], cuts, [size]])
    return values.repeat(bounds[1:] - bounds[:-1])


class Censorings(NamedTuple):
    """G within each stratum, since strata may differ both in risk and in follow-up."""

    #: The ascending codes of the strata that have a curve of their own. The others share the last.
    own: Positions
    curves: list[Censoring]

    @classmethod
    def of(cls, y: Floats, weights: Floats, strata: Positions | None, t: float) -> "Censorings":
        """For the horizon t. All share one curve if those that must were not followed so long."""
        if strata is not None:
            y, strata, weights = y[weights > 0], strata[weights > 0], weights[weights > 0]
            followed = _followed_strata(y, strata, t)
            own = np.flatnonzero(followed & (np.bincount(strata) >= _OWN_CURVE))
            *_, rest = parts = _members(own, strata)
            if not len(rest) or followed[strata[rest]].any():
                return cls(own, [Censoring.of(y[part], weights[part]) for part in parts])
        return cls(np.empty(0, np.intp), [Censoring.of(y, weights)])

    def parts(self, strata: Positions | None, rows: int) -> list[tuple[Censoring, Positions]]:
        """Each curve that some of the rows have, and those rows."""
        if strata is None or not len(self.own):
            return [(self.curves[0], np.arange(rows))]
        pairs = zip(self.curves, _members(self.own, strata), strict=True)
        return [(curve, rows) for curve, rows in pairs if len(rows)]


def _members(codes: Positions, strata: Positions) -> list[Positions]:
    """The rows of each of these strata, and then all the others."""
    places = np.full(max(strata.max(initial=0), codes.max(initial=0)) + 1, len(codes))
    places[codes] = np.arange(len(codes))
    # NumPy sorts narrow integers in linear time.
    of_rows = places.astype(np.min_scalar_type(len(codes)))[strata]
    sizes = np.bincount(of_rows, minlength=len(codes) + 1)
    return np.split(np.argsort(of_rows, kind="stable"), sizes.cumsum()[:-1])


def _followed_strata(y: Floats, strata: Positions, horizon: float) -> Mask:
    """By its code, whether each stratum `is_followed`."""
    return np.bincount(strata, rounded(y[:, 0]) >= rounded(np.array(horizon))) > 0


def training_censoring(
    response: Survival, train: Positions, weights: Floats, horizons: Sequence[float]
) -> list[Censorings]:
    """G for each horizon, from the training rows of the strata that were followed so long.

    Only those strata are scored, and their rows must not stand in for the others' too.
    """
    train, weights = train[weights > 0], weights[weights > 0]
    y = response.observed(train)[:, -2:]
    if response.stratum_codes is None:
        return [Censorings.of(y, weights, None, 0)] * len(horizons)
    strata = response.stratum_codes[train]
    return [
        Censorings.of(y, weights * _followed_strata(y, strata, t)[strata], strata, t)
        for t in horizons
    ]


def is_followed(y: Floats, horizon: float) -> bool:
    """Whether some row was followed as far as the horizon, without which nothing is known of it."""
    return bool(rounded(y[:, -2].max(initial=-1.0)) >= rounded(np.array(horizon)))


class Fates(NamedTuple):
    """For each row: its rounded time; 1 for a case, else 0; 1 / G for a case or control, else 0."""

    time: Floats
    case: Floats
    inverse: Floats
    #: Each G, and the rows that have it.
    parts: list[tuple[Censoring, Positions]]

    @classmethod
    def of(
        cls,
        y: Floats,
        weights: Floats,
        horizon: float,
        strata: Positions | None = None,
        censorings: Censorings | None = None,
    ) -> "Fates":
        """y is (time, event). Without the `censorings` of some training rows, it gives its own.

        The horizon must be within the follow-up behind them.
        """
        time, end = rounded(y[:, 0]), rounded(np.array([horizon]))
        case, inverse = y[:, 1] * (time <= end), np.empty(len(y))
        parts = (censorings or Censorings.of(y, weights, strata, horizon)).parts(strata, len(y))
        for curve, rows in parts:
            inverse[rows], cases = (time[rows] >= end) / curve.before(end), rows[case[rows] > 0]
            inverse[cases] = 1 / curve.before(time[cases])
        return cls(time, case, inverse, parts)

    @classmethod
    def redrawn(cls, y: Floats, horizon: float) -> Callable[[Floats], "Fates"]:
        """`of` without strata, as a function of resamples × rows of weights.

        `inverse` is resamples × rows too, and NaN if no row with weight was followed so long.
        """
        fates, end = cls.of(y, np.ones(len(y)), horizon), rounded(np.array(horizon))
        # All that happens from the horizon on is one last time.
        times, which = np.unique(np.minimum(fates.time, end), return_inverse=True)
        ended = sp.csr_array((np.ones(len(y)), (which, np.arange(len(y)))))
        both = sp.vstack([ended * (1 - y[:, 1]), ended], "csr")
        known = (fates.inverse > 0) * 1.0

        def reweighted(weights: Floats) -> Fates:
            censored, ends = np.hsplit((both @ weights.T).T, 2)
            inverse = np.ones((len(weights), len(times)))
            inverse[:, 1:] /= _still_followed(censored, ends)[:, :-1]
            inverse[ends[:, -1] == 0] = np.nan
            return fates._replace(inverse=inverse.take(which, 1) * known)

        return reweighted


def brier(fates: Fates, weights: Floats, survival: Floats) -> Any:
    """The mean squared error of the probabilities, after Graf and others."""
    losses = fates.inverse * (1 - fates.case - survival) ** 2
    return (losses * weights).sum(axis=-1) / weights.sum(axis=-1)


def auc(fates: Fates, weights: Floats, survival: Floats) -> float:
    """The cumulative/dynamic AUC: the chance that a case outranks a control. NaN with no pair."""
    return _rank(Binomial(), fates.case[None], weights * fates.inverse, -survival, "auc")


def uno(fates: Fates, weights: Floats, survival: Floats) -> float:
    """Uno's concordance: Harrell's among the events up to t, with each pair weighted by 1 / G of
    both its rows at the time of the event."""
    if len(fates.parts) == 1:
        # The core multiplies a pair's weight by its event's indicator.
        return concordance(
            np.stack([fates.time, fates.case * fates.inverse**2]), weights, -survival
        )
    weights = weights / weights.max()
    cases, total, agreed = _Cases(fates, weights, survival), 0.0, 0.0
    # The pairs whose later row has this curve, and whose earlier one is a case of any stratum.
    for curve, rows in fates.parts:
        events = cases.weights * curve.inverse_before(cases.times)
        if pairs := (weights[rows] * totals_to(events)[cases.outlasted[rows]]).sum():
            total += pairs
            if (table := cases.agreed(events, rows)) is not None:
                agreed += (weights[rows] * table).sum()
                continue
            # The cases join these rows as events, with too little weight to be the later row.
            at = np.concatenate([rows, cases.rows])
            mass = np.concatenate([weights[rows], np.full(len(events), _NOTHING)])
            ends = np.concatenate([2 * cases.outlasted[rows], 2 * np.arange(len(events)) + 1])
            marks = np.concatenate([np.zeros(len(rows)), events / _NOTHING])
            agreed += pairs * concordance(np.stack([ends + 1.0, marks]), mass, -survival[at])
    return float(agreed / total) if total else np.nan


class _Cases:
    """The cases in order of time, and where each row stands among them."""

    def __init__(self, fates: Fates, weights: Floats, survival: Floats) -> None:
        rows = np.flatnonzero(fates.case)
        self.rows = rows = rows[np.argsort(fates.time[rows])]
        self.times, self.weights = fates.time[rows], weights[rows] * fates.inverse[rows]
        #: How many of the cases each row outlasts. A censored row outlasts an event at its time.
        self.outlasted = self.times.searchsorted(fates.time, "right")
        self.outlasted[rows] = self.times.searchsorted(self.times)
        self._survival = survival
        self._values, self._ranks = np.unique(survival[rows], return_inverse=True)

    def agreed(self, events: Floats, rows: Positions) -> Floats | None:
        """For each row, the total of `events` over the cases that it outlasts and outranks.

        A few rows cut the cases into few cells by time and rank. None if there are too many.
        """
        ties = [self._values.searchsorted(self._survival[rows], end) for end in ("left", "right")]
        times, when = np.unique(self.outlasted[rows], return_inverse=True)
        ranks, where = np.unique(np.concatenate(ties), return_inverse=True)
        height, width = len(times) + 1, len(ranks) + 1
        if height * width > _CELLS_A_ROW * (len(rows) + len(events)):
            return None
        cells = _steps(np.arange(height) * width, times, len(events))
        cells += _steps(np.arange(width), ranks, len(self._values)).take(self._ranks)
        table = np.bincount(cells, events, height * width).reshape(height, width)
        return np.asarray(table.cumsum(0).cumsum(1)[when, where.reshape(2, -1)].sum(axis=0) / 2)


def concordance(y: Floats, weights: Floats, risk: Floats) -> float:
    """Harrell's, for y in the core's layout."""
    return _rank(Cox(), y, weights, risk, "concordance")


def _rank(family: Family, y: Floats, weights: Floats, risk: Floats, metric: str) -> float:
    rows, truth = np.flatnonzero(weights > 0), Outcomes(family.core(), y, np.array(weights))
    if not len(rows):
        return np.nan
    return float(truth.score(rows.astype(np.uint32), risk[rows][None], [metric])[0, 0])


HORIZON_SCORES: dict[str, Callable[[Fates, Floats, Floats], float]] = {
    "auc": auc,
    "brier": brier,
    "uno": uno,
}


def score_name(kind: str, horizon: float) -> str:
    """As in "auc@5"."""
    return f"{kind}@{np.format_float_positional(rounded(np.array([horizon]))[0], trim='-')}"


def read_horizons(horizons: Any, family: Family, name: str = "horizons") -> tuple[float, ...]:
    """The distinct horizons, ascending. `name` is the argument's."""
    if horizons is None:
        return ()
    if not family.has_hazard:
        raise ValueError(
            f"horizons are times at which survival is scored, and a {family.title} model predicts "
            f"none. Leave {name} out, or use CoxNetCV."
        )
    return tuple(np.unique(rounded(read_times(name, horizons))).tolist())


def check_horizons(horizons: Sequence[float], y: Floats, name: str = "horizons") -> None:
    """Refuses the horizons at which nothing could be scored. `y` has the rows with weight."""
    time, event = rounded(y[:, -2]), y[:, -1]
    first, last = time[event > 0].min(initial=np.inf), time.max()
    if y.shape[1] == 3 and y[:, 0].max() > 0:
        raise ValueError(
            f"{name} needs every row to be followed from time 0, but y has later starts. Leave "
            f"{name} out; or choose a landmark time, and pass the rows at risk then, with (time "
            "since the landmark, event) as y."
        )
    for horizon in horizons:
        if not first <= horizon <= last:
            fault = "beyond the last follow-up" if horizon > last else "before the first event"
            raise ValueError(
                f"{name} has {horizon:g}, which is {fault}. Give horizons from {first:g} to "
                f"{last:g}, in the units of the times in y."
            )
