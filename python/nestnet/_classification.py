"""The estimator for classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from . import _response, _vectors
from ._base import PenalisedCV
from ._data import Data
from ._types import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticNetCV(ClassifierMixin, PenalisedCV):  # type: ignore[misc]
    """Penalised logistic regression for two classes, and multinomial regression for more.

    On the training set's standardized columns, with weights w and penalty factors v, it minimises

        −Σ w·ln p(y) / Σ w + λ Σ v (a |b| + (1 − a) b² / 2)

    Parameters
    ----------
    l1_ratio : the mixing a, from 0 (ridge) to 1 (lasso), or a list to tune.
    class_weight : None, "balanced" (learned from each training set), or a mapping by label.

    `PenalisedCV` lists the other parameters and the attributes. `classes_` has the sorted labels,
    and `coef_` has shape (1, columns) for two classes and (classes, columns) for more.
    """

    l1_ratio: Any = 1.0
    class_weight: Any = None

    _kind: ClassVar[str | None] = "logistic"
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _learned(self, data: Data, *rest: Any) -> dict[str, Any]:
        return super()._learned(data, *rest) | {"classes_": data.classes}

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The second class's log odds, as (rows,), or each class's score, as (rows, classes)."""
        eta = self._linear_predictors(X, offset)
        return eta[0] if len(eta) == 1 else eta.T

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes_`, as (rows, classes)."""
        return _response.mean(self._chosen.family, self._linear_predictors(X, offset))

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest label of each row."""
        scores = self.decision_function(X, offset)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[codes]  # type: ignore[no-any-return]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions."""
        _vectors.check_aligned(_vectors.pandas_index(X), y=y, sample_weight=sample_weight)
        predicted = self.predict(X, offset)
        labels, codes = _vectors.labels("y", y, len(predicted))
        return float(accuracy_score(labels[codes], predicted, sample_weight=sample_weight))
