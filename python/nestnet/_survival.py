"""The estimator for survival times."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import _core, _response, _vectors
from ._base import PenalisedCV
from ._curve import unscorable
from ._data import Data
from ._metrics import METRICS
from ._options import Options
from ._tuning import Tuned
from ._types import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class CoxNetCV(PenalisedCV):
    """The penalised Cox model. `y` is (time, event) columns, or a scikit-survival array.

    On the training set's standardized columns, with weights w and penalty factors v, it minimises

        −(log partial likelihood) / Σ w + λ Σ v (a |b| + (1 − a) b² / 2)

    Parameters
    ----------
    l1_ratio : the mixing a, from 0 (ridge) to 1 (lasso), or a list to tune.
    ties : "efron" or "breslow".

    `PenalisedCV` lists the other parameters and the attributes. `coef_` has shape (columns,), and
    `intercept_` only centres the log risk. `event_times_` and `log_hazard_` hold the cumulative
    hazard at a log risk of 0: Efron's estimate or Breslow's, following `ties`.
    """

    l1_ratio: Any = 1.0
    ties: str = "efron"

    _kind: ClassVar[str | None] = "cox"

    def _learned(self, data: Data, options: Options, tuned: Tuned, *rest: Any) -> dict[str, Any]:
        rows = np.flatnonzero(~tuned.splits.mask(tuned.splits.outside))
        assert tuned.fitted is not None
        risk = tuned.fitted + (0.0 if data.offset is None else data.offset[0, rows])
        (time, event), weights = data.y[:, rows], data.weight_of(rows)
        used = weights > 0
        times, hazard = _log_hazard(
            time[used], event[used] > 0, weights[used], risk[used], options.ties == "efron"
        )
        baseline = {"event_times_": times, "log_hazard_": hazard}
        return super()._learned(data, options, tuned, *rest) | baseline

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The log risk of each row, relative to the mean of the training rows."""
        return _response.mean("cox", self._linear_predictors(X, offset))

    def predict_survival(self, X: Any, times: Any, offset: Any = None) -> Floats:
        """The probability of surviving past each of `times`, as (rows, times)."""
        risk, times = self.predict(X, offset), np.atleast_1d(times)
        at = np.searchsorted(
            self.event_times_, _vectors.durations("times", times, len(times)), "right"
        )
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(risk[:, None] + np.r_[-np.inf, self.log_hazard_][at])))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance of the predictions."""
        _vectors.check_aligned(_vectors.pandas_index(X), y=y, sample_weight=sample_weight)
        risk = self.predict(X, offset)
        weights = None if sample_weight is None else _vectors.weights(sample_weight, len(risk))
        truth = (("breslow", 1, 0.0), (_response.survival(y, len(risk)), weights, None), 0)
        score = _core.score(
            truth, np.arange(len(risk), dtype=np.uint32), risk[None], ["concordance"]
        )
        if np.isnan(score[0, 0]):
            raise unscorable(METRICS["concordance"])
        return float(score[0, 0])


def _log_hazard(
    time: Floats, event: NDArray[np.bool_], weights: Floats, risk: Floats, efron: bool
) -> tuple[Floats, Floats]:
    """The event times, and the log of the cumulative hazard at each.

    Let d tied events have weight W, and let Σ w exp(risk) be D over them and R over all at risk.
    Breslow's step is W / R. Efron's is the mean of W / (R − D k / d) for k from 0 to d − 1.
    """
    order = np.argsort(-time, kind="stable")
    time, event, weights = time[order], event[order], weights[order]
    # On the log scale, since risks can be too far apart to add otherwise.
    terms = risk[order] + np.log(weights)
    times, which, tied = np.unique(time[event], return_inverse=True, return_counts=True)
    at_risk = np.logaddexp.accumulate(terms)[np.searchsorted(-time, -times, "right") - 1]
    steps = np.bincount(which, weights[event])
    if efron:
        shares = np.bincount(which, np.exp(terms[event] - at_risk[which]))
        # Tied events are adjacent, so k is the distance from the first of them.
        k = np.arange(len(which)) - np.searchsorted(-which, -which)
        steps = steps * np.bincount(which, 1 / (tied[which] - shares[which] * k))
    return times, np.logaddexp.accumulate(np.log(steps) - at_risk)
