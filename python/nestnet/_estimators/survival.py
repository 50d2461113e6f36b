"""The estimator for survival times."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nestnet._columns import vectors
from nestnet._common.arguments import choice
from nestnet._common.types import Floats
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.help import documented
from nestnet._estimators.parameters import Tunable
from nestnet._families.base import Family
from nestnet._families.metrics import METRICS
from nestnet._families.pooling import unscorable
from nestnet._families.survival import Cox, Survival, times_and_events


@documented(
    "−(log partial likelihood) / Σ w + λ Σ v (a |b| + (1 − a) b² / 2)",
    """
    >>> import numpy as np
    >>> from nestnet import CoxNetCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> time, event = rng.exponential(np.exp(-X[:, 0])), rng.random(200) < 0.8
    >>> model = CoxNetCV().fit(X, (time, event))
    >>> model.predict_survival(X[:3], times=[0.5, 1.0]).shape
    (3, 2)
    """,
    intercept_="It only centres the log risk on the training rows.",
    event_times_="The distinct times of the events.",
    log_hazard_="The log cumulative hazard at those times, for a log risk of 0. It follows `ties`.",
)
@dataclass(kw_only=True, eq=False, repr=False)
class CoxNetCV(PenalisedCV):
    """The penalised Cox model. `y` is (time, event) columns, or a scikit-survival array.

    Below, a is `l1_ratio`.
    """

    l1_ratio: Tunable = 1.0
    ties: Literal["efron", "breslow"] = "efron"

    def _family(self) -> Family:
        return Cox(choice("ties", self.ties, ("efron", "breslow")))

    @property
    def event_times_(self) -> Floats:
        return np.asarray(self._fitted.event_times)

    @property
    def log_hazard_(self) -> Floats:
        return np.asarray(self._fitted.log_hazard)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The log risk of each row, relative to the mean of the training rows."""
        return self._predictions(X, offset)

    def predict_survival(self, X: Any, times: Any, offset: Any = None) -> Floats:
        """The probability of surviving past each of `times`, as (rows, times)."""
        risk, times = self.predict(X, offset), np.atleast_1d(times)
        return self._fitted.survival(risk, vectors.durations("times", times, len(times)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance of the predictions."""
        vectors.check_aligned(X=X, y=y, sample_weight=sample_weight)
        risk = self.predict(X, offset)
        weights = vectors.weights(sample_weight, len(risk))
        truth = Survival(Cox(), *times_and_events(y, len(risk))).outcomes(weights)
        score = truth.score(np.arange(len(risk), dtype=np.uint32), risk[None], ["concordance"])
        if np.isnan(score[0, 0]):
            raise unscorable(METRICS["concordance"])
        return float(score[0, 0])
