"""The parameters that every estimator has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from nestnet._common.stored import Stored, is_ours
from nestnet._common.types import Loss, Seed
from nestnet._estimators.sklearn_bases import BaseEstimator
from nestnet._families.base import Family
from nestnet._families.metrics import MetricName
from nestnet._families.score import Score
from nestnet._inputs.options import Options
from nestnet._model.curve import Rule

#: A number, or a list of them for tuning to choose among.
Tunable: TypeAlias = float | Sequence[float] | NDArray[Any]
#: Factors by column or by name, or a function that finds them from a training set's X and y.
PenaltyFactor: TypeAlias = ArrayLike | Mapping[Any, float] | Callable[[Any, Any], Any] | None
Self = TypeVar("Self", bound="Parameters")


class _NoAlpha:
    """Redirects those who come from scikit-learn or glmnet."""

    _ADVICE = (
        "nestnet has no alpha. scikit-learn's penalty is lambdas= (lambda_ once fitted), and "
        "glmnet's mixing is l1_ratio=."
    )

    def __new__(cls, *_: Any, **parameters: Any) -> Any:
        if "alpha" in parameters or "alphas" in parameters:
            raise TypeError(cls._ADVICE)
        return super().__new__(cls)

    @property
    def alpha_(self) -> NoReturn:
        raise AttributeError(self._ADVICE)


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters(_NoAlpha, Stored, BaseEstimator):
    lambdas: Tunable | None = None
    cv: Any = None
    rule: Rule = "min"
    scoring: MetricName | Loss | Score | None = None
    weighting: Literal["observation", "fold"] = "observation"
    standardize: bool = True
    fit_intercept: bool = True
    impute: Literal["mean", "median"] | None = None
    screen: int | Sequence[int] | NDArray[Any] | None = None
    screen_by: Literal["association", "variance"] = "association"
    preprocess: Any = None
    penalty_factor: PenaltyFactor | Sequence[PenaltyFactor] = None
    feature_groups: ArrayLike | Mapping[Any, Any] | Literal["categories"] | None = None
    adaptive: bool = False
    max_features: int | None = None
    bounds: Sequence[Any] | Mapping[Any, Any] | NDArray[Any] | None = None
    relax: Tunable | None = None
    convention: Literal["glmnet", "sklearn", "textbook"] = "glmnet"
    tol: float = 1e-3
    max_iter: int = 10_000
    n_threads: int | None = None
    random_state: Seed = 0
    progress: bool | Literal["auto"] = "auto"

    def _family(self) -> Family:
        """The family that the parameters name."""
        raise TypeError(f"{type(self).__name__} has no family. Use an estimator such as LassoCV.")

    def _options(self) -> Options:
        return Options.of(self, self._family())

    def _overridden(self, methods: Iterable[str]) -> str | None:
        """The first of `methods` that a subclass, or the instance itself, has replaced."""
        kind = type(self)
        for method in methods:
            owners = (
                [] if is_ours(kind) else [base for base in kind.__mro__ if method in vars(base)]
            )
            if method in vars(self) or (owners and not is_ours(owners[0])):
                return method
        return None

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not is_learned(name)}

    def _with(self: Self, state: dict[str, Any]) -> Self:
        """An estimator of this class with these attributes."""
        copy = object.__new__(type(self))
        copy.__dict__ = state
        return copy

    def _unfitted(self: Self) -> Self:
        """A copy that shares no mutable parameter, and knows nothing that `preprocess` learned."""
        state = self._parameters()
        for name, value in state.items():
            if not (value is None or isinstance(value, str | int | float) or callable(value)):
                state[name] = clone(value, safe=False) if name == "preprocess" else deepcopy(value)
        return self._with(state)


def is_learned(attribute: str) -> bool:
    return attribute in ("_model", "_replaced") or attribute.endswith("_")
