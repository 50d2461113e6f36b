"""The estimator for survival times."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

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
        hazard = data.outcomes().baseline_hazard(rows.astype(np.uint32), tuned.fitted)
        baseline = {"event_times_": hazard.times, "log_hazard_": hazard.log_hazard}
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
        truth = _core.Outcomes(_core.Family("cox"), _response.survival(y, len(risk)), weights)
        score = truth.score(np.arange(len(risk), dtype=np.uint32), risk[None], ["concordance"])
        if np.isnan(score[0, 0]):
            raise unscorable(METRICS["concordance"])
        return float(score[0, 0])
