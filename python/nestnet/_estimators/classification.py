"""The estimator for classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.types import Floats
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.help import documented
from nestnet._estimators.parameters import Tunable
from nestnet._estimators.sklearn_bases import ClassifierMixin
from nestnet._families.base import Family
from nestnet._families.classes import (
    Binomial,
    class_codes,
    has_counts,
    log_probabilities,
    read_counts,
)
from nestnet._families.decision import decide


@documented(
    "−Σ w·ln p(y) / Σ w + λ Σ v (a |b| + (1 − a) b² / 2)",
    """
    >>> from nestnet import LogisticNetCV
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LogisticNetCV(rule="1se").fit(X, y)
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """,
    coef_="In the data's units: (1, columns) for two classes, and (classes, columns) for more.",
    intercept_="(1,) for two classes, and (classes,) for more.",
    classes_="The sorted labels.",
    threshold_="For two classes: the probability of `pos_label` above which it is predicted.",
)
@dataclass(kw_only=True, eq=False, repr=False)
class LogisticNetCV(ClassifierMixin, PenalisedCV):
    """Penalised logistic regression for two classes, and multinomial regression for more.

    `y` has labels, or for two classes may be two columns of counts: (failures, successes).
    Below, a is `l1_ratio`.
    """

    l1_ratio: Tunable = 1.0
    joint: bool = False
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    pos_label: Any = None
    threshold: float | Literal["youden"] | Mapping[str, float] = 0.5

    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _family(self) -> Family:
        return Binomial()

    def _shaped(self, values: Floats) -> Any:
        """Two classes have one row, and more have a row each."""
        return values[0] if len(self.classes_) > 2 else values

    @property
    def classes_(self) -> NDArray[Any]:
        classes = self._fitted.classes
        assert classes is not None
        return classes

    @property
    def threshold_(self) -> float:
        if len(self.classes_) > 2:
            raise AttributeError("threshold_ needs a model of two classes.")
        return self._fitted.threshold

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The second class's log odds, as (rows,), or each class's score, as (rows, classes)."""
        eta = self._linear_predictors(X, offset)
        return eta[0] if len(eta) == 1 else eta.T

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes_`, as (rows, classes)."""
        return self._predictions(X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, accurate even where that rounds to 0 or 1."""
        return log_probabilities(self._linear_predictors(X, offset))

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest label of each row, or of two, the one that `threshold_` gives."""
        return self.classes_.take(self._decide(X, offset))

    def _decide(self, X: Any, offset: Any) -> NDArray[Any]:
        scores, model = self.decision_function(X, offset), self._fitted
        eta = np.atleast_2d(scores.T)[None]
        return np.asarray(decide(eta, model.positive, model.threshold)[0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy, whatever `scoring` is. A label that is not among `classes_` is wrong."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        predicted = self._decide(X, offset)
        rows = len(predicted)
        if has_counts(y) and len(self.classes_) == 2:
            counts, weights = read_counts(y, rows), vectors.weights(sample_weight, rows)
            counts = counts if weights is None else counts * weights[:, None]
            return float(counts[np.arange(rows), predicted].sum() / counts.sum())
        labels, codes = vectors.labels("y", y, rows, str)
        classes = np.array(class_codes(labels, self.classes_))
        given, known = (isinstance(each[0], str | bytes) for each in (labels, self.classes_))
        if classes.max() < 0 and given != known:
            raise ValueError(
                f"y has labels such as {labels.tolist()[0]!r}, but the classes are "
                f"{self.classes_.tolist()}. Pass labels of the kind that the model was fitted on."
            )
        weights = vectors.weights(sample_weight, rows)
        return float(np.average(classes[codes] == predicted, weights=weights))
