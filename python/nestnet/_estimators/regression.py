"""Estimators for numbers and counts, and for several responses that share their columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray
from sklearn.metrics import r2_score

from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.arguments import choice
from nestnet._common.types import Floats
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.help import Documented, documented
from nestnet._estimators.parameters import Tunable
from nestnet._estimators.sklearn_bases import RegressorMixin
from nestnet._families import REGRESSIONS, RegressionName
from nestnet._families.base import Family
from nestnet._families.multi_task import MultiTask, known_responses

#: The families of glmnet that a regression does not fit.
_ELSEWHERE = {
    "binomial": "LogisticNetCV",
    "multinomial": "LogisticNetCV",
    "cox": "CoxNetCV",
    "mgaussian": "MultiTaskNetCV",
}


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(RegressorMixin, PenalisedCV):
    family: RegressionName = "gaussian"
    power: float | None = None
    theta: float | None = None

    def _family(self) -> Family:
        if isinstance(self.family, str) and self.family in _ELSEWHERE:
            raise ValueError(
                f"family={self.family!r} has an estimator of its own. Use "
                f"{_ELSEWHERE[self.family]}, which takes no family."
            )
        family = REGRESSIONS[choice("family", self.family, tuple(REGRESSIONS))]
        return family.of(power=self.power, theta=self.theta)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted mean of each row, as a (rows,) array."""
        return self._predictions(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The R² of the predictions, whatever `scoring` is."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        predicted = self.predict(X, offset)
        rows = len(predicted)
        weights = vectors.weights(sample_weight, rows)
        return float(r2_score(vectors.numbers("y", y, rows), predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = any(
            family.log_link for name, family in REGRESSIONS.items() if name == self.family
        )
        return tags


def _documented(penalty: str, call: str) -> Callable[[Documented], Documented]:
    return documented(
        f"Σ w·deviance / (2 Σ w) + λ Σ v {penalty}",
        f"""
        >>> from nestnet import {call.partition("(")[0]}
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = {call}.fit(X, y)
        >>> round(model.score(X, y), 1)
        0.5
        """,
    )


@_documented("(a |b| + (1 − a) b² / (2 s))", "ElasticNetCV(l1_ratio=[0.1, 0.5, 0.9])")
@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNetCV(_Regressor):
    """The elastic net, for numbers and counts.

    Below, a is `l1_ratio`, and s is the standard deviation of a Gaussian y, and otherwise 1.
    """

    l1_ratio: Tunable = 0.5


@_documented("|b|", 'LassoCV(rule="1se")')
@dataclass(kw_only=True, eq=False, repr=False)
class LassoCV(_Regressor):
    """The lasso, for numbers and counts."""

    l1_ratio: ClassVar[float] = 1.0


@_documented("b² / (2 s)", "RidgeCV()")
@dataclass(kw_only=True, eq=False, repr=False)
class RidgeCV(_Regressor):
    """Ridge regression, for numbers and counts.

    Below, s is the standard deviation of a Gaussian y, and otherwise 1.
    """

    l1_ratio: ClassVar[float] = 0.0


@documented(
    "Σ w·‖y − ŷ‖² / (2 Σ w) + λ Σ v (a ‖b‖ + (1 − a) ‖b‖² / 2)",
    """
    >>> from nestnet import MultiTaskNetCV
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(n_features=30, n_targets=3, noise=20, random_state=0)
    >>> model = MultiTaskNetCV().fit(X, y)
    >>> model.coef_.shape
    (3, 30)
    """,
    coef_="The coefficients in the data's units, as (responses, columns).",
    intercept_="The intercept of each response.",
    responses_='The names of the responses: the columns of a frame, or "y0", "y1" and so on.',
)
@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskNetCV(RegressorMixin, PenalisedCV):
    """Several Gaussian responses with one λ. A column enters for all of them or for none.

    `y` is (rows, responses), and they are not rescaled. Below, a is `l1_ratio`, and ‖b‖ is the norm
    of a column's coefficients over the responses.
    """

    l1_ratio: Tunable = 1.0
    joint: ClassVar[bool] = True

    def _family(self) -> Family:
        return MultiTask()

    @property
    def responses_(self) -> NDArray[Any]:
        names = self._fitted.responses
        assert names is not None
        return names

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted means, as (rows, responses)."""
        return self._predictions(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The mean of the responses' R². A frame that has their names is matched by name."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        predicted = self.predict(X, offset)
        values = known_responses(y, len(predicted), self.responses_).values.T
        weights = vectors.weights(sample_weight, len(predicted))
        return float(r2_score(values, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
        return tags
