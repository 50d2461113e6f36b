"""What all the estimators share: fitting, and prediction on the linear scale."""

from typing import Any, ClassVar, TypeVar

import numpy as np

from nestnet._bridge import resources
from nestnet._common.types import Floats
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._diagnostics.of_fit import check_fit, check_path
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine
from nestnet._estimators.attributes import Attributes, learned
from nestnet._folds.plan import tuning_splits
from nestnet._inputs import transformers
from nestnet._inputs.data import Data, PerRow
from nestnet._model.path import Path, predict_linear
from nestnet._tuning.tune import solve_path, tune

Estimator = TypeVar("Estimator", bound="PenalisedCV")


class PenalisedCV(Attributes):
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
    ) -> Estimator:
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
        options = self._options()
        data = Data.read(options, X, y, PerRow(sample_weight, groups, time, offset))
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            ((tuned,),) = tune(engine, [tuning_splits(data, options)])
        diagnostics = check_fit(engine, tuned)
        state = learned(options, tuned, diagnostics)
        warn_of(diagnostics)
        # Nothing above touched the estimator, so a failure leaves it as it was.
        self.__dict__ = self._parameters() | state
        return self

    def path(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Path:
        """Fits every λ on all rows, to `tol`, without tuning or changing the estimator."""
        options = self._options()
        if len(options.candidates.settings) > 1:
            raise ValueError(
                "A path has one l1_ratio, screen and relax. Give single values, or call fit."
            )
        data = Data.read(options, X, y, PerRow(sample_weight, offset=offset))
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            path, separated = solve_path(engine)
        warn_of(check_path(engine, path, separated))
        return path

    def _linear_predictors(self, X: Any, offset: Any) -> Floats:
        """outputs × rows."""
        owner, threads = type(self).__name__, resources.threads_for(self.n_threads)
        return np.asarray(predict_linear(self._fitted.path, X, offset, owner, threads)[0])

    def _predictions(self, X: Any, offset: Any) -> Floats:
        return self._fitted.family.predictions(self._linear_predictors(X, offset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = transformers.takes_nan(self.preprocess, self.impute is not None)
        tags.target_tags.required = True
        return tags
