"""What all the estimators share: their parameters, fitting, and fitted attributes."""

import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from . import _diagnostics, _folds, _transformers
from ._curve import Curve
from ._data import Data
from ._engine import Engine
from ._options import Options
from ._path import Path, linear_predictors
from ._progress import Progress
from ._resources import threads_for
from ._tuning import Tuned, trace_alone, tune
from ._types import Floats, Loss

Model = TypeVar("Model", bound="PenalisedCV")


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
class PenalisedCV(_NoAlpha, BaseEstimator):  # type: ignore[misc]
    """The base of every nestnet estimator. `docs/reference.md` has the details.

    Parameters
    ----------
    lambdas : candidate penalties in any order, or None for the automatic grid.
    cv : the tuning folds: a count, "loo", labels, (train, test) pairs, `TimeFolds` or a splitter.
    rule : "min", "1se", or a function from a `Curve` to an index.
    scoring : a metric's name, or `loss(y, predictions)` giving each row's loss.
    weighting : "observation" pools held-out rows, and "fold" weighs folds equally.
    standardize, fit_intercept : whether to scale the columns, and to have an intercept.
    impute : None, "mean" or "median".
    screen, screen_by : keep the top k columns (a list is tuned), by "association" or "variance".
    preprocess : a scikit-learn transformer, fitted on every training set.
    penalty_factor : for each column, as an array or a mapping by name. 0 is unpenalised.
    bounds : (lower, upper) on the coefficients, each a number, an array or a mapping by name.
    relax : blends to tune, from 1 (the penalised fit) to 0 (its unpenalised refit).
    convention : the meaning of λ: "glmnet", "sklearn" or "textbook".
    tol, max_iter : the accuracy relative to the penalty, and the most solver rounds at one λ.
    n_threads, random_state, progress : threads (all usable cores), the folds' seed, and the bar.

    Attributes
    ----------
    coef_, intercept_ : in the data's units, shaped as in scikit-learn.
    lambda_, l1_ratio_ : the chosen candidate, with `screen_` and `relax_` where they apply.
    center_, scale_ : (columns,) arrays that standardize the encoded columns.
    curve_, path_, folds_ : the `Curve` (None if nothing was tuned), the `Path`, the tuning pairs.
    n_iter_, diagnostics_ : the solver's rounds on all rows, and a list of `Diagnostic`.
    feature_names_, fill_, screened_, preprocess_ : where they apply.
    """

    lambdas: Any = None
    cv: Any = None
    rule: str | Callable[[Curve], int] = "min"
    scoring: str | Loss | None = None
    weighting: str = "observation"
    standardize: bool = True
    fit_intercept: bool = True
    impute: str | None = None
    screen: Any = None
    screen_by: str = "association"
    preprocess: Any = None
    penalty_factor: Any = None
    bounds: Any = None
    relax: Any = None
    convention: str = "glmnet"
    tol: float = 1e-3
    max_iter: int = 10_000
    n_threads: int | None = None
    random_state: Any = 0
    progress: bool | str = "auto"

    #: The family, for estimators that have no `family` parameter.
    _kind: ClassVar[str | None] = None
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("sample_weight", "groups", "time", "offset"), True
    )
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"sample_weight": True, "offset": True}

    def fit(
        self: Model,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
    ) -> Model:
        """Tunes by cross-validation, then refits on all rows.

        Parameters
        ----------
        X : (rows, columns) array, sparse matrix or data frame; anything that `preprocess` takes.
        y : (rows,) responses or labels, or (rows, 2) times and events.
        sample_weight : (rows,) weights. Integer weights equal repeated rows.
        groups : (rows,) labels. Folds hold out whole groups.
        time : (rows,) numbers or datetimes. Folds go forward in time.
        offset : (rows,) terms added to the linear predictor, or (rows, classes) for multinomial.
        """
        options = Options.of(self)
        data = Data.read(options, X, y, sample_weight, groups, time, offset)
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            ((tuned,),) = tune(engine, [_folds.tuning_splits(data, options)])
        diagnostics = _diagnostics.of_fit(engine, tuned)
        state = self._learned(data, options, tuned, diagnostics)
        _diagnostics.warn(diagnostics)
        # Nothing above touched the estimator, so a failure leaves it as it was.
        self.__dict__ = self._parameters() | state
        return self

    def path(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Path:
        """Fits every λ on all rows, to `tol`, without tuning or changing the estimator."""
        options = Options.of(self)
        if len(options.settings) > 1 or len(options.blends) > 1:
            raise ValueError(
                "A path has one l1_ratio, screen and relax. Give single values, or call fit."
            )
        data = Data.read(options, X, y, sample_weight, offset=offset)
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            path = trace_alone(engine)
        _diagnostics.warn(_diagnostics.of_path(engine, path))
        return path

    def _parameters(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_model" and not k.endswith("_")}

    def _unfitted(self: Model) -> Model:
        """A copy that shares no mutable parameter, and knows nothing that `preprocess` learned."""
        copy = object.__new__(type(self))
        copy.__dict__ = state = self._parameters()
        for name, value in state.items():
            if not (value is None or isinstance(value, str | int | float) or callable(value)):
                state[name] = clone(value) if name == "preprocess" else deepcopy(value)
        return copy

    def _learned(
        self, data: Data, options: Options, tuned: Tuned, diagnostics: list[_diagnostics.Diagnostic]
    ) -> dict[str, Any]:
        """The fitted attributes."""
        encoding, about = tuned.model.encoding, tuned.description
        center, scale, fill = about.center, about.scale, about.fill
        state = {
            "_model": tuned.model,
            "lambda_": float(tuned.model.lambdas[0]),
            "l1_ratio_": tuned.l1_ratio,
            "center_": center,
            "scale_": scale,
            "curve_": tuned.curve,
            "path_": tuned.path,
            "folds_": tuned.splits,
            "n_iter_": max(1, tuned.iterations),
            "diagnostics_": diagnostics,
        }
        if options.impute is not None:
            state["fill_"] = fill
        if tuned.screened is not None:
            state["screen_"] = tuned.screen
            state["screened_"] = np.bincount(tuned.screened, minlength=len(center)) > 0
        if tuned.blend is not None:
            state["relax_"] = tuned.blend
        if encoding.transformer is not None:
            state["preprocess_"] = encoding.transformer
        return state

    def _fitted_copy(
        self: Model,
        data: Data,
        options: Options,
        tuned: Tuned,
        diagnostics: list[_diagnostics.Diagnostic],
    ) -> Model:
        copy = object.__new__(type(self))
        copy.__dict__ = vars(self) | self._learned(data, options, tuned, diagnostics)
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _chosen(self) -> Path:
        """The chosen model, as a path of one λ."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        return vars(self)["_model"]  # type: ignore[no-any-return]

    @property
    def coef_(self) -> Floats:
        # scikit-learn's selectors take column j of coef_ for column j of X, and offer no hook by
        # which a model could say otherwise. Looking at the caller is the only way to stop them.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if (
            caller.startswith("sklearn.feature_selection")
            and not self._chosen.encoding.keeps_columns()
        ):
            raise ValueError(
                "coef_ belongs to the columns that preprocess or the levels of categories make "
                "(feature_names_), but this selector would read it by the columns of X. Transform "
                "or encode X before the selector, or pass a function as its importance_getter."
            )
        coef = self._chosen.coef
        return coef if self._chosen.family == "binomial" else coef[0]

    @property
    def intercept_(self) -> Any:
        intercept = self._chosen.intercept
        return intercept if self._chosen.family == "binomial" else intercept[0]

    @property
    def feature_names_(self) -> NDArray[Any]:
        return np.array(self._chosen.feature_names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        encoding = self._chosen.encoding
        return int(
            encoding.width if encoding.transformer is None else encoding.transformer.n_features_in_
        )

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        encoding = self._chosen.encoding
        names = (
            encoding.names
            if encoding.transformer is None
            else encoding.transformer.feature_names_in_
        )
        if names is None:
            raise AttributeError("feature_names_in_ needs a model that was fitted on a data frame.")
        return np.array(names, dtype=object)

    def _linear_predictors(self, X: Any, offset: Any) -> Floats:
        """outputs × rows."""
        owner, threads = type(self).__name__, threads_for(self.n_threads)
        return np.asarray(linear_predictors(self._chosen, X, offset, owner, threads)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = _transformers.takes_nan(
            self.preprocess, self.impute is not None
        )
        tags.target_tags.required = True
        return tags
