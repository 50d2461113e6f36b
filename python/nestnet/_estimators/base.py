"""What all the estimators share: fitting, describing, saving, and linear predictors."""

import inspect
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from nestnet._bridge import resources
from nestnet._columns import frames
from nestnet._common.arguments import warn_caller
from nestnet._common.stored import is_ours
from nestnet._common.types import FilePath, Floats
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._diagnostics.of_fit import check_fits, check_path
from nestnet._display.layout import Summary, data_frame
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine
from nestnet._estimators.attributes import Attributes, learned
from nestnet._estimators.coefficients import coefficient_columns, with_intercepts
from nestnet._estimators.description import penalty_kinds, summarise
from nestnet._estimators.help import documented
from nestnet._folds.plan import tuning_splits
from nestnet._inputs import transformers
from nestnet._inputs.candidates import Setting
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.options import Options
from nestnet._model.file import Saved, write_model
from nestnet._model.path import Path, predict_linear
from nestnet._tuning.tune import solve_path, tune

Estimator = TypeVar("Estimator", bound="PenalisedCV")


#: The methods that a loaded estimator must reproduce.
PREDICTING = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "predict_survival",
)
#: The parameters that a model file keeps, beside the chosen candidate: what λ is the penalty of.
_SAVED = ("family", "power", "ties", "convention", "standardize", "fit_intercept", "impute")


@documented()
class PenalisedCV(Attributes):
    """The base of every nestnet estimator, for type hints and `isinstance`.

    They all have the parameters, attributes and methods here. Parameters are keyword-only, and are
    checked when fitting. `get_params`, `set_params` and the metadata requests are scikit-learn's.
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("sample_weight", "groups", "time", "offset"), True
    )
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"sample_weight": True, "offset": True}

    def fit(
        self: Estimator,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> Estimator:
        """Tunes by cross-validation, refits on all rows, and returns the estimator.

        Parameters
        ----------
        X
            A (rows, columns) array, sparse matrix, data frame, `Genotypes` or `Blocks`; or anything
            that `preprocess` takes.
        y
            The responses or labels, in the form that the estimator describes.
        sample_weight
            A weight for each row. Whole numbers equal repeated rows.
        groups
            A label for each row. Folds hold out whole groups.
        time
            A number or a datetime for each row. Folds go forward in time.
        offset
            A term added to each row's linear predictor; (rows, classes) for a multinomial model,
            and (rows, responses) for several. Prediction then needs one too.
        strata
            For Cox models, a label for each row. Each stratum has its own baseline hazard.
        """
        options = self._options_to_fit()
        data = Data.read(options, X, y, PerRow(sample_weight, groups, time, offset, strata))
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            ((tuned,),) = tune(engine, [tuning_splits(data, options)])
        (diagnostics,) = check_fits(engine, [tuned])
        state = learned(options, tuned, diagnostics)
        warn_of(diagnostics)
        # Nothing above touched the estimator, so a failure leaves it as it was.
        self.__dict__ = self._parameters() | state
        return self

    def path(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, strata: Any = None
    ) -> Path:
        """The `Path` of every λ on all rows, to `tol`, without tuning or changing the estimator.

        The arguments are those of `fit`. No parameter but `lambdas` may be a list to tune, and
        `adaptive` is refused.
        """
        options = replace(self._options_to_fit(), stops_early=False)
        if len(options.candidates.settings) > 1:
            raise ValueError(
                "A path has one l1_ratio, screen, relax, preprocess and penalty_factor. Give "
                "single values, or call fit."
            )
        if options.adaptive:
            raise ValueError(
                "adaptive=True tunes a first fit, and path tunes nothing. Call fit, and read path_."
            )
        data = Data.read(options, X, y, PerRow(sample_weight, offset=offset, strata=strata))
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            path, separated = solve_path(engine)
        warn_of(check_path(engine, path, separated))
        return path

    def summary(self) -> str:
        """The procedure, its tuning score and choice, the largest coefficients and any diagnostics.

        It lists up to 20 coefficients. It is text, which a notebook shows as HTML.
        """
        return Summary.of(summarise(self._as_fitted()))

    def to_frame(self) -> Any:
        """A row for each coefficient, in the order of `coef_`, and then for each intercept.

        It is a pandas frame, or a polars one if only polars is installed. The columns are `column`
        and `coefficient`, and where they apply `class` or `response`, `standardized`, `variable`,
        `group` and `unpenalised`.
        """
        return data_frame(with_intercepts(coefficient_columns(self), self))

    def save(self, file: FilePath) -> None:
        """Writes all that prediction needs, and nothing else, as JSON that `load` reads."""
        model = self._fitted
        if model.path.encoding.transformer is not None:
            raise ValueError(
                "A model with preprocess cannot be saved as a model file, which holds no code to "
                "run its transformer. Store it with joblib.dump(model, file)."
            )
        if method := self._overridden(PREDICTING):
            raise ValueError(
                f"This {type(self).__name__} overrides {method}, and a model file holds no code. "
                "Store it with joblib.dump(model, file)."
            )
        public = next(filter(is_ours, type(self).__mro__))
        names = inspect.signature(public).parameters
        given = vars(self._as_fitted())
        parameters = {name: np.asarray(given[name]).item() for name in _SAVED if name in names}
        if given.get("theta") is not None:
            parameters["theta"] = float(given["theta"])
        for name in Setting._fields:
            if name in names and hasattr(self, f"{name}_"):
                parameters[name] = getattr(self, f"{name}_")
        write_model(
            Saved(public.__name__, parameters, model, penalty_kinds(self._as_fitted())), file
        )

    def _options_to_fit(self) -> Options:
        """Warns if it came from a file, whose parameters are not those of its procedure."""
        if hasattr(self, "_saved_kinds") and hasattr(self, "coef_") and not hasattr(self, "folds_"):
            warn_caller(
                f"This {type(self).__name__} came from a model file, which keeps the chosen lambda "
                "but not the tuning, penalty factors, groups, bounds or class weights. It is being "
                "refitted without them. To score it as it is, use nestnet.evaluate. To run the "
                "procedure again, make the estimator as it was first made."
            )
        return self._options()

    def _linear_predictors(self, X: Any, offset: Any) -> Floats:
        """outputs × rows."""
        owner, threads = type(self).__name__, resources.threads_for(self.n_threads)
        model = self._fitted
        if model.path.levels.shape[1] > 1:
            frames.check_order("offset", offset, model.labels)
        return np.asarray(predict_linear(model.path, X, offset, owner, threads)[0])

    def _check_strata(self, strata: Any, *, may_add: bool = False) -> None:
        """With `may_add`, new rows may have strata though the training rows had none."""
        name, fitted = type(self).__name__, self._fitted.strata
        if strata is None and fitted is not None:
            raise ValueError(f"{name} was fitted with strata. Pass strata= for these rows too.")
        if strata is not None and fitted is None and not may_add:
            raise ValueError(f"{name} was fitted without strata. Leave them out, or fit with them.")

    def _predictions(self, X: Any, offset: Any) -> Floats:
        return self._fitted.family.predictions(self._linear_predictors(X, offset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = transformers.takes_nan(self.preprocess, self.impute is not None)
        tags.target_tags.required = True
        return tags
