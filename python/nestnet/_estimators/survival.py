"""The estimator for survival times."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.arguments import choice
from nestnet._common.types import Floats
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.help import documented
from nestnet._estimators.parameters import Tunable
from nestnet._families.base import Family
from nestnet._families.event_times import read_times, times_and_events
from nestnet._families.hazard import UNSEEN
from nestnet._families.metrics import METRICS
from nestnet._families.pooling import unscorable
from nestnet._families.survival import Cox, Survival, read_strata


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
    event_times_="The distinct times of the events, one stratum after another.",
    log_hazard_="The log cumulative hazard at those times, for a log risk of 0. It follows `ties`.",
    risk_cuts_="The log risks that cut the training rows into thirds; fewer if many are equal.",
    strata_="With `strata`: the label of each stratum.",
    event_strata_="With `strata`: the stratum of each of `event_times_`.",
)
@dataclass(kw_only=True, eq=False, repr=False)
class CoxNetCV(PenalisedCV):
    """The penalised Cox model. With `strata`, each stratum has its own baseline hazard.

    `y` is (time, event) columns, (start, stop, event) columns, or a scikit-survival array. With
    several rows a subject, pass the subjects as `groups`. Below, a is `l1_ratio`.
    """

    __metadata_request__fit: ClassVar = {"strata": True}
    __metadata_request__score: ClassVar = {"strata": True}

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

    @property
    def risk_cuts_(self) -> Floats:
        if (cuts := self._fitted.risk_cuts) is None:
            raise AttributeError("This model was stored without risk_cuts_. Fit it again.")
        return cuts

    @property
    def strata_(self) -> NDArray[Any]:
        if (strata := self._fitted.strata) is None:
            raise AttributeError("strata_ needs a model that was fitted with strata.")
        return strata

    @property
    def event_strata_(self) -> NDArray[Any]:
        return np.asarray(self.strata_[self._fitted.event_strata])

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The log risk of each row, relative to the mean of the training rows."""
        return self._predictions(X, offset)

    def predict_survival(
        self, X: Any, times: Any, offset: Any = None, *, strata: Any = None
    ) -> Floats:
        """The probability of surviving past each of `times`, as (rows, times).

        It is NaN beyond the last follow-up of the row's stratum. Each row of X is taken to hold
        from the beginning of follow-up, and `strata` to be among those of the training rows. One
        label stands for all the rows.
        """
        check_aligned(X=X, offset=offset, strata=strata)
        risk, hazard, labels = self.predict(X, offset), self._fitted.hazard, None
        self._check_strata(strata)
        if strata is not None:
            if np.ndim(strata) == 0:
                strata = [strata] * len(risk)
            labels = read_strata(strata, len(risk))
            if (unseen := hazard.codes(labels) == UNSEEN).any():
                raise ValueError(
                    f"strata has {labels[unseen].tolist()[0]!r} in row {unseen.argmax()}. No "
                    "training row was in that stratum, so it has no baseline hazard. Leave out its "
                    "rows, or rank them with predict."
                )
        return hazard.survival(risk, read_times("times", times), labels)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, strata: Any = None
    ) -> float:
        """Harrell's concordance among pairs of rows within `strata`, whatever `scoring` is."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset, strata=strata)
        risk = self.predict(X, offset)
        self._check_strata(strata, may_add=True)
        weights = vectors.weights(sample_weight, len(risk))
        truth = Survival(Cox(), *times_and_events(y, len(risk))).within(strata).outcomes(weights)
        score = truth.score(np.arange(len(risk), dtype=np.uint32), risk[None], ["concordance"])
        if np.isnan(score[0, 0]):
            raise unscorable(METRICS["concordance"])
        return float(score[0, 0])
