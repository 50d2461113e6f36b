"""The estimator for classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from . import _response, _vectors
from ._base import PenalisedCV
from ._data import Data
from ._options import Options
from ._tuning import Tuned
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
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _learned(self, data: Data, options: Options, tuned: Tuned, *rest: Any) -> dict[str, Any]:
        classes = data.classes
        if classes is not None and data.typed_labels is not None:
            training = ~tuned.splits.mask(tuned.splits.outside)
            classes = _response.as_typed(classes, data.typed_labels[training])
        return super()._learned(data, options, tuned, *rest) | {"classes_": classes}

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The second class's log odds, as (rows,), or each class's score, as (rows, classes)."""
        eta = self._linear_predictors(X, offset)
        return eta[0] if len(eta) == 1 else eta.T

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes_`, as (rows, classes)."""
        return _response.mean(self._chosen.family, self._linear_predictors(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, accurate even where that rounds to 0 or 1."""
        return _response.log_probabilities(self._linear_predictors(X, offset))

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest label of each row."""
        codes = self._likeliest(X, offset)
        return self.classes_[codes]  # type: ignore[no-any-return]

    def _likeliest(self, X: Any, offset: Any) -> NDArray[Any]:
        scores = self.decision_function(X, offset)
        return (scores > 0).astype(int) if scores.ndim == 1 else np.asarray(scores.argmax(axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions. A label that is not among `classes_` counts as wrong."""
        others = {"sample_weight": sample_weight, "offset": offset}
        _vectors.check_aligned(_vectors.pandas_index(X), y=y, **others)
        predicted = self._likeliest(X, offset)
        rows = len(predicted)
        labels, codes = _vectors.labels("y", y, rows, str)
        classes = np.array(_response.class_codes(labels, self.classes_))
        if classes.max() < 0 and isinstance(labels[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                f"y has labels such as {labels.tolist()[0]!r}, but the classes are "
                f"{self.classes_.tolist()}. Pass labels of the kind that the model was fitted on."
            )
        weights = None if sample_weight is None else _vectors.weights(sample_weight, rows)
        return float(np.average(classes[codes] == predicted, weights=weights))
