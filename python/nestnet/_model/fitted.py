"""A fitted model as one value."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Floats
from nestnet._families import FAMILIES
from nestnet._families.base import Family
from nestnet._model.path import Path


class Model(NamedTuple):
    """All that prediction needs, and nothing of how it was tuned."""

    #: The encoding, the fills, the link and the coefficients, as a path of one λ.
    path: Path
    classes: NDArray[Any] | None = None
    #: The log cumulative hazard at each event time, for a log risk of 0.
    event_times: Floats | None = None
    log_hazard: Floats | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.path.family]

    def survival(self, log_risk: Floats, times: Floats) -> Floats:
        """The probability of surviving past each of `times`, as rows × times."""
        assert self.event_times is not None
        assert self.log_hazard is not None
        at = np.searchsorted(self.event_times, times, "right")
        with np.errstate(over="ignore"):
            hazard = np.exp(log_risk[:, None] + np.r_[-np.inf, self.log_hazard][at])
        return np.asarray(np.exp(-hazard))
