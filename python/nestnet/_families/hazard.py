"""What a Cox model has beside its coefficients: baseline hazards, and cuts into risk groups."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import text
from nestnet._common.types import Floats, Positions
from nestnet._families.event_times import rounded

#: The code of a stratum that the training rows did not have.
UNSEEN = -1
RISK_GROUPS = ("low", "middle", "high")


class Hazard(NamedTuple):
    """The log cumulative hazard at each event time, for a log risk of 0.

    The events go by stratum, and then by rising time.
    """

    event_times: Floats
    log_hazard: Floats
    #: The last time of each stratum. It is None in a model that was stored without it.
    follow_up: Floats | None
    #: The label of each stratum, and each event's position among them; None without strata.
    strata: NDArray[Any] | None
    event_strata: Positions | None

    def codes(self, labels: NDArray[Any] | None) -> Positions:
        """The position in `strata` of each label, or `UNSEEN`. Without strata, one 0 for all."""
        if self.strata is None or labels is None:
            return np.zeros(1, np.intp)
        known = {name: k for k, name in enumerate(_names(self.strata))}
        distinct, which = np.unique(labels, return_inverse=True)
        matches = text.match(_names(distinct), list(known))
        return np.array([UNSEEN if name is None else known[name] for name in matches])[which]

    def log_cumulative(self, codes: Positions, times: Floats) -> Floats:
        """At `times` in the strata `codes`, which broadcast. It is −∞ before the first event."""
        of_event = np.append(UNSEEN, np.zeros(len(self.event_times), np.intp))
        if self.event_strata is not None:
            of_event[1:] = self.event_strata
        # Complex numbers sort by their real part, and then by their imaginary one.
        events = of_event[1:] + 1j * rounded(self.event_times)
        at = np.searchsorted(events, codes + 1j * rounded(times), "right")
        return np.where(of_event[at] == codes, np.append(-np.inf, self.log_hazard)[at], -np.inf)

    def survival(self, log_risk: Floats, times: Floats, labels: NDArray[Any] | None) -> Floats:
        """The probability of surviving past each of `times`, as rows × times.

        It is NaN beyond the follow-up of a row's stratum, and in a stratum that is unseen.
        """
        codes = self.codes(labels)[:, None]
        log_hazard = self.log_cumulative(codes, times)
        if self.follow_up is not None:
            beyond = rounded(times) > rounded(self.follow_up)[codes]
            log_hazard[beyond | (codes == UNSEEN)] = np.nan
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(log_risk[:, None] + log_hazard)))


def strata_words(strata: NDArray[Any] | None) -> list[str]:
    """What a report says of a model's strata."""
    if strata is None:
        return []
    if len(strata) == 1:
        return ["There is one stratum."]
    return [f"{len(strata):,} strata, each with its own baseline hazard and risk sets."]


def _names(labels: NDArray[Any]) -> list[str]:
    if labels.dtype.kind in "Mm":
        labels = labels.astype(f"{labels.dtype.kind}8[us]")
    return [str(text.decoded(label)) for label in labels.tolist()]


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
