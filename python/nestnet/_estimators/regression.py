"""Estimators for numbers and counts."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from nestnet._columns import vectors
from nestnet._common.arguments import choice
from nestnet._common.types import Floats
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.parameters import Tunable
from nestnet._families import REGRESSIONS, RegressionName
from nestnet._families.base import Family


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(RegressorMixin, PenalisedCV):  # type: ignore[misc]
    family: RegressionName = "gaussian"
    power: float | None = None

    def _family(self) -> Family:
        return REGRESSIONS[choice("family", self.family, tuple(REGRESSIONS))].of(self.power)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted mean of each row, as a (rows,) array."""
        return self._predictions(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The R² of the predictions."""
        vectors.check_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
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


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNetCV(_Regressor):
    """The elastic net, with λ and the mixing a chosen by cross-validation.

    On the training set's standardized columns, with weights w and penalty factors v, it minimises

        Σ w·deviance / (2 Σ w) + λ Σ v (a |b| + (1 − a) b² / (2 s))

    where s is the standard deviation of a Gaussian y, and otherwise 1.

    Parameters
    ----------
    l1_ratio : the mixing a, from 0 (ridge) to 1 (lasso), or a list to tune.
    family : "gaussian", or "poisson", "gamma" or "tweedie", which have the log link.
    power : for "tweedie", the power of the mean in the variance: 1 or more.

    `PenalisedCV` lists the other parameters and the attributes. `coef_` has shape (columns,).
    """

    l1_ratio: Tunable = 0.5


@dataclass(kw_only=True, eq=False, repr=False)
class LassoCV(_Regressor):
    """The lasso: `ElasticNetCV` with the penalty λ Σ v |b|."""

    l1_ratio: ClassVar[float] = 1.0


@dataclass(kw_only=True, eq=False, repr=False)
class RidgeCV(_Regressor):
    """Ridge regression: `ElasticNetCV` with the penalty λ Σ v b² / (2 s)."""

    l1_ratio: ClassVar[float] = 0.0
