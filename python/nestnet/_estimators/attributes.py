"""The attributes of a fitted estimator, and how they are pickled."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from nestnet._common.stored import changed, freeze
from nestnet._common.types import Floats
from nestnet._diagnostics.diagnostic import Diagnostic
from nestnet._estimators.parameters import Parameters, Self, is_learned
from nestnet._folds.splits import Splits
from nestnet._inputs.candidates import Setting
from nestnet._inputs.options import Options
from nestnet._model.curve import Curve
from nestnet._model.path import Model, Path
from nestnet._tuning.refit import Tuned


class Attributes(Parameters):
    """`_model` is all that prediction needs. The other attributes tell how it was found."""

    _model: Model
    lambda_: float
    l1_ratio_: float
    screen_: int
    relax_: float
    preprocess_index_: int
    penalty_factor_index_: int
    penalty_factor_: Floats
    center_: Floats
    scale_: Floats
    fill_: Floats
    screened_: NDArray[np.bool_]
    preprocess_: Any
    curve_: Curve | None
    path_: Path
    folds_: Splits
    n_iter_: int
    diagnostics_: list[Diagnostic]

    if not TYPE_CHECKING:  # A type checker would then allow any attribute to be set.

        def __setattr__(self, name: str, value: Any) -> None:
            """Keeps the parameters of the fit, for what describes it, if they are changed later."""
            state = vars(self)
            if "_model" in state and name in state and not is_learned(name):
                state["_replaced"] = {name: state[name]} | state.get("_replaced", {})
            super().__setattr__(name, value)

    def _as_fitted(self: Self) -> Self:
        """A copy with the parameters that it was fitted with."""
        return changed(self, **vars(self).get("_replaced", {}))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    def coef_(self) -> Floats:
        # scikit-learn's selectors take column j of coef_ for column j of X, and offer no hook by
        # which a model could say otherwise. Looking at the caller is the only way to stop them.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        selecting = caller.startswith("sklearn.feature_selection")
        if selecting and not self._fitted.path.encoding.keeps_columns():
            raise ValueError(
                "coef_ belongs to the columns that preprocess or the levels of categories make "
                "(feature_names_), but this selector would read it by the columns of X. Transform "
                "or encode X before the selector, or pass a function as its importance_getter."
            )
        return self._shaped(self._fitted.path.coef)  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> Any:
        return self._shaped(self._fitted.path.intercept)

    def _shaped(self, values: Floats) -> Any:
        """From a path of one λ, the shape that scikit-learn's estimators have."""
        return values[0]

    @property
    def feature_names_(self) -> NDArray[Any]:
        return np.array(self._fitted.path.feature_names, dtype=object)

    @property
    def feature_groups_(self) -> NDArray[Any]:
        encoding = self._fitted.path.encoding
        if (codes := encoding.groups()) is None:
            raise AttributeError(
                "feature_groups_ needs a model that was fitted with feature_groups."
            )
        return np.array(encoding.group_names, dtype=object)[codes]

    @property
    def n_features_in_(self) -> int:
        encoding = self._fitted.path.encoding
        transformer = encoding.transformer
        return int(encoding.width if transformer is None else transformer.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        encoding = self._fitted.path.encoding
        transformer = encoding.transformer
        names = encoding.names if transformer is None else transformer.feature_names_in_
        if names is None:
            raise AttributeError("feature_names_in_ needs a model that was fitted on a data frame.")
        return np.array(names, dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        # `Model` is private, so it is pickled as its fields.
        state = super().__getstate__()
        return state | {"_model": self._model._asdict()} if "_model" in state else state

    def _restore(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            state["_model"] = Model(**state["_model"])
            if "path_" in state and state["path_"].levels.shape[1] > 1:
                vars(state["path_"])["_outputs"] = state["_model"].labels
            # The parameters may be the user's arrays.
            freeze([*state["_model"], *(state[name] for name in state if is_learned(name))])
        self.__dict__.update(state)


def predicting(model: Model, setting: Setting) -> dict[str, Any]:
    """The attributes of an estimator that can predict: all that a loaded one has."""
    chosen = {f"{name}_": value for name, value in setting.in_use().items()}
    return {"_model": model, "lambda_": float(model.path.lambdas[0]), **chosen}


def learned(options: Options, tuned: Tuned, diagnostics: list[Diagnostic]) -> dict[str, Any]:
    """The fitted attributes, from the outcome of tuning."""
    chosen, columns = tuned.model.path, tuned.description
    state = predicting(tuned.model, tuned.setting) | {
        "center_": columns.center,
        "scale_": columns.scale,
        "curve_": tuned.curve,
        "path_": tuned.path,
        "folds_": tuned.splits,
        "n_iter_": max(1, tuned.iterations),
        "diagnostics_": diagnostics,
    }
    if options.impute is not None:
        state["fill_"] = columns.fill
    if tuned.screened is not None:
        state["screened_"] = np.bincount(tuned.screened, minlength=len(columns.center)) > 0
    if tuned.factors is not None:
        state["penalty_factor_"] = tuned.factors
    if chosen.encoding.transformer is not None:
        state["preprocess_"] = chosen.encoding.transformer
    freeze([*tuned.model, columns.center, columns.scale, columns.fill])
    freeze([state.get("screened_"), tuned.factors])
    return state
