"""The result of `fit_many`: a model for each target, held as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from nestnet._bridge import predict, resources
from nestnet._common.stored import changed, freeze, read_only
from nestnet._common.types import Floats, Positions
from nestnet._display.layout import counted, data_frame
from nestnet._estimators.base import PenalisedCV
from nestnet._inputs.candidates import listed_factors
from nestnet._many.by_name import ByName
from nestnet._model.path import Model, Path, read_rows

#: The targets that share a pass over the rows, and the passes that are made in one call.
_TOGETHER, _PASSES = 64, 16


@dataclass(frozen=True, eq=False, repr=False)
class Models(ByName):
    """A tuned and fitted model for each target, as `fit_many` returns them.

    It is a sequence. `models[key]` is one target's estimator, by position or by name, or None if
    the target failed. Like a loaded model, it predicts, describes itself and saves, and has no
    curve, path or folds.

    Attributes
    ----------
    names
        The targets' names: the columns of a frame, the keys of a mapping, or "y0", "y1" and so on.
    coef_, feature_names_
        (targets, columns) in the data's units, and the columns' names. It is an array for ridge on
        all the columns, and otherwise a SciPy CSR array.
    intercept_, lambda_
        Arrays by target, with NaN for one that failed.
    tuning_score
        By target, the model's score in its own tuning, which is optimistic.
    n_selected
        By target, the number of penalised columns in use, or of groups with `feature_groups`.
    diagnostics
        A tuple of `Diagnostic` for each target.
    failures
        The error of each target that failed, by name.
    integer_names
        Whether the targets were named by integers. An integer key is then a name, and can be a
        position only if no name could be taken for one.
    """

    lambda_: Floats
    tuning_score: Floats
    n_selected: Positions
    #: The estimator that was asked for, and each target's other fitted numbers by attribute.
    _unfitted: PenalisedCV
    _chosen: dict[str, list[Any]]
    #: The estimators that need more than coefficients to predict, by position.
    _estimators: dict[int, PenalisedCV]
    #: Any one model, for its family and encoding. None if the models have no common columns.
    _example: Path | None
    _coef: Any
    _intercept: Floats
    #: Each model's value at its centres.
    _levels: Floats
    #: The centres and the fills: beside each stored value of a sparse `_coef`; or else as a table
    #: whose row for each target is `_scaling`.
    _center: Floats
    _fill: Floats
    _scaling: Positions | None

    def _common(self, name: str) -> Path:
        if self._example is None:
            raise ValueError(
                f"{name} needs models with one coefficient for each of the same columns, and these "
                "have preprocess or more than two classes. Take each target's own, from models[k]."
            )
        return self._example

    @property
    def coef_(self) -> Any:
        self._common("coef_")
        return self._coef

    @property
    def intercept_(self) -> Floats:
        self._common("intercept_")
        return self._intercept

    @property
    def feature_names_(self) -> Any:
        return np.array(self._common("feature_names_").feature_names, dtype=object)

    def _path(self, targets: Positions) -> Path:
        """Models with the same centres, in the place of those at each λ."""
        first = targets[0]
        if self._scaling is None:
            at: Any = slice(*self._coef.indptr[first : first + 2])
            columns, values = self._coef.indices[at], self._coef.data[None, at]
        else:
            at, columns = self._scaling[first], np.arange(self._coef.shape[1])
            values = self._coef[targets]
        path = replace(
            self._common("This"),
            lambdas=self.lambda_[targets],
            violation=np.full(len(targets), np.nan),
            columns=columns.astype(np.uint32),
            center=self._center[at],
            fill=self._fill[at],
            levels=self._levels[targets, None],
            _values=values[:, None],
        )
        return read_only(path)

    def _item(self, position: int) -> PenalisedCV:
        if position in self._estimators:
            learned = vars(self._estimators[position])
        else:
            learned = {name: values[position] for name, values in self._chosen.items()}
            learned["lambda_"] = float(self.lambda_[position])
            learned["_model"] = Model(self._path(np.array([position])))
        # The factors that a function gave are not kept, and of a list only the chosen one applies.
        listed = listed_factors(self._unfitted.penalty_factor)
        factors = listed[learned.get("penalty_factor_index_")]
        chosen = {"penalty_factor": None if callable(factors) else factors}
        return changed(self._unfitted, **(chosen | learned))

    def _alike(self) -> Iterator[Positions]:
        """The targets that did not fail, in groups with the same centres."""
        (done,) = np.isfinite(self.lambda_).nonzero()
        if self._scaling is None:
            yield from done[:, None]
            return
        done = done[self._scaling[done].argsort(kind="stable")]
        for same in np.split(done, np.diff(self._scaling[done]).nonzero()[0] + 1):
            yield from np.split(same, range(_TOGETHER, len(same), _TOGETHER))

    def _used_columns(self) -> Positions:
        return np.flatnonzero((self._coef[np.isfinite(self.lambda_)] != 0).sum(axis=0))

    def _means(self, X: Any, offset: Any) -> Floats:
        example = self._common("predict_proba")
        threads = resources.threads_for(self._unfitted.n_threads)
        new = read_rows(example, X, offset, "Models", threads, self._used_columns)
        rows, offsets = new.rows, new.offsets
        resources.require(8 * rows * len(self), f"{rows:,} rows of {counted(len(self), 'target')}")
        means, groups = np.full((len(self), rows), np.nan), list(self._alike())
        family = Model(example).family
        for first in range(0, len(groups), _PASSES):
            some = groups[first : first + _PASSES]
            jobs = [new.job(self._path(group)) for group in some]
            eta = np.concatenate(predict(jobs, threads)).swapaxes(0, 1)
            means[np.concatenate(some)] = family.mean(eta if offsets is None else eta + offsets)[-1]
        return means.T

    def predict(self, X: Any, offset: Any = None) -> Any:
        """What each target's estimator predicts, as (rows, targets): means, labels or log risks.

        X is as it was in `fit_many`, but a named column that no target uses may be absent. A
        target that failed has NaN, or None among labels.
        """
        is_classifier = hasattr(self._unfitted, "predict_proba")
        if self._example is not None and not is_classifier:
            return self._means(X, offset)
        found = {k: model.predict(X, offset) for k, model in enumerate(self) if model is not None}
        kinds = {column.dtype for column in found.values()}
        uniform = not is_classifier or (len(kinds) == 1 and not self.failures)
        shape = len(next(iter(found.values()))), len(self)
        table = np.empty(shape, kinds.pop() if uniform else object)
        if not is_classifier:
            table.fill(np.nan)
        for k, column in found.items():
            table[:, k] = column
        return table

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """For targets of two classes, the probability of each one's second, as (rows, targets)."""
        if not hasattr(self._unfitted, "predict_proba"):
            raise TypeError("predict_proba is for models of classes. Use predict.")
        return self._means(X, offset)

    def _choices(self) -> dict[str, Any]:
        """The columns of a table that say what each target chose."""
        chosen = {name[:-1]: np.array(values, float) for name, values in self._chosen.items()}
        counts = np.where(np.isnan(self.lambda_), np.nan, self.n_selected)
        return {
            "lambda": self.lambda_.copy(),
            **chosen,
            "n_selected": counts if self.failures else self.n_selected.copy(),
        }

    def to_frame(self) -> Any:
        """A row for each target: what it chose, its tuning score, its diagnostics and any error.

        The columns are `target`, `lambda`, `l1_ratio` and any other tuned setting, `n_selected`,
        `tuning_score`, `diagnostics` and `failure`.
        """
        score = {"tuning_score": self.tuning_score.copy()}
        return data_frame({"target": self.names, **self._choices(), **score, **self._notes()})

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if sp.issparse(coef := self._coef):
            # Pickles name no class of SciPy's, whose modules are private.
            state["_coef"] = coef.data, coef.indices, coef.indptr, coef.shape
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        if isinstance(coef := state["_coef"], tuple):
            state["_coef"] = frozen_csr(*coef)
        super()._restore(state)

    def __repr__(self) -> str:
        name = type(self._unfitted).__name__
        return f"<Models: {name} for {counted(len(self), 'target')}, {len(self.failures):,} failed>"


def frozen_csr(values: Floats, columns: Any, starts: Any, shape: tuple[int, int]) -> Any:
    matrix = sp.csr_array((values, columns, starts), shape=shape)
    matrix.has_canonical_format = True
    freeze([matrix.data, matrix.indices, matrix.indptr])
    return matrix
