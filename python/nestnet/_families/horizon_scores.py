"""Scores of predicted survival at a horizon t, weighted by the inverse probability of censoring.

A *case* has the event by t. A *control* is known to be free of it through t: it was followed for
longer, or was censored at t exactly. Other rows' fates are unknown, and the rest stand in for them.
Where an event ties with a censoring, the event comes first.

Each score takes the rows' fates, their weights, and each row's probability of surviving t.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nestnet._bridge import Outcomes
from nestnet._common.types import Floats, Positions
from nestnet._families.base import Family
from nestnet._families.classes import Binomial
from nestnet._families.event_times import read_times, rounded
from nestnet._families.metrics import weighted_mean
from nestnet._families.survival import Cox, Survival


class Censoring(NamedTuple):
    """The Kaplan-Meier estimate G of the chance of not yet being censored, after each time."""

    times: Floats
    followed: Floats

    @classmethod
    def of(cls, y: Floats, weights: Floats) -> "Censoring":
        (time, event), weights = y[weights > 0].T, weights[weights > 0]
        times, which = np.unique(rounded(time), return_inverse=True)
        censored = np.bincount(which, weights * (1 - event))
        later = np.r_[np.bincount(which, weights)[:0:-1].cumsum()[::-1], 0.0]
        lost = np.divide(censored, censored + later, np.zeros(len(times)), where=censored > 0)
        return cls(times, np.cumprod(1 - lost))

    def before(self, times: Floats) -> Floats:
        """G(t−): the chance of being followed up to each of `times`, which are `rounded`."""
        return np.asarray(np.append(1.0, self.followed)[np.searchsorted(self.times, times)])


def training_censoring(
    response: Survival, train: Positions, weights: Floats, horizons: Sequence[float]
) -> list[Censoring]:
    """G for each horizon, from the training rows of the strata that were followed so long.

    Only those strata are scored, and their rows must not stand in for the others' too.
    """
    train, weights = train[weights > 0], weights[weights > 0]
    y = response.observed(train)[:, -2:]
    if response.stratum_codes is None:
        return [Censoring.of(y, weights)] * len(horizons)
    strata, ends = response.stratum_codes[train], rounded(np.array(horizons))
    follow_up = np.zeros(strata.max() + 1)
    np.maximum.at(follow_up, strata, rounded(y[:, 0]))
    return [Censoring.of(y, weights * (follow_up[strata] >= end)) for end in ends]


def is_followed(y: Floats, horizon: float) -> bool:
    """Whether some row was followed as far as the horizon, without which nothing is known of it."""
    return bool(rounded(y[:, -2].max(initial=-1.0)) >= rounded(np.array(horizon)))


class Fates(NamedTuple):
    """For each row: its rounded time; 1 for a case, else 0; 1 / G for a case or control, else 0."""

    time: Floats
    case: Floats
    inverse: Floats

    @classmethod
    def of(cls, censoring: Censoring, y: Floats, horizon: float) -> "Fates":
        """y is (time, event). The horizon must be within the follow-up behind `censoring`."""
        time, end = rounded(y[:, 0]), rounded(np.array([horizon]))
        case = y[:, 1] * (time <= end)
        inverse, cases = (time >= end) / censoring.before(end), np.flatnonzero(case)
        inverse[cases] = 1 / censoring.before(time[cases])
        return cls(time, case, inverse)


def brier(fates: Fates, weights: Floats, survival: Floats) -> float:
    """The mean squared error of the probabilities, after Graf and others."""
    return float(weighted_mean(fates.inverse * (1 - fates.case - survival) ** 2, weights))


def auc(fates: Fates, weights: Floats, survival: Floats) -> float:
    """The cumulative/dynamic AUC: the chance that a case outranks a control. NaN with no pair."""
    truth = Outcomes(Binomial().core(), fates.case[None], weights * fates.inverse)
    return _rank(truth, survival, "auc")


def uno(fates: Fates, weights: Floats, survival: Floats) -> float:
    """Uno's concordance: Harrell's among the events up to t, with each pair weighted by 1 / G²."""
    # The core multiplies a pair's weight by its event's indicator.
    truth = np.stack([fates.time, fates.case * fates.inverse**2])
    return _rank(Outcomes(Cox().core(), truth, np.array(weights)), survival, "concordance")


def _rank(truth: Outcomes, survival: Floats, metric: str) -> float:
    rows = np.arange(len(survival), dtype=np.uint32)
    return float(truth.score(rows, -survival[None], [metric])[0, 0])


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
