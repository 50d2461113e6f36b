"""Nested cross-validation of many targets on one X."""

import hashlib
import numbers
import pickle
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import FitFailedWarning

from . import _diagnostics, _folds, _frames, _tables, _vectors
from ._arguments import seed
from ._assessment import Assessment
from ._base import PenalisedCV
from ._batches import Failure, Job, can_share, run_batches
from ._data import Data
from ._layout import counted
from ._nested import read_metrics, read_options
from ._options import Options
from ._splits import Splits
from ._table import check_orientation, count_rows

#: The bytes that the whole paths of the final models may take, over all targets.
_PATHS = 256 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Assessments(Sequence[Any]):
    """An `Assessment` for each target, by position or by name. A target that failed has None.

    Attributes
    ----------
    names : the targets' names: the columns of a frame, the keys of a mapping, or "y0", "y1", ...
    assessments : the list of results, in that order.
    failures : the error of each target that failed, by name.
    integer_names : whether the targets were named by integers. An integer key is then a name. It
        can also be a position only if no name could be taken for one; `assessments[k]` always is.
    """

    names: list[str]
    assessments: list[Assessment | None]
    failures: dict[str, str]
    integer_names: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Assessment | None]:
        return iter(self.assessments)

    def __reversed__(self) -> Iterator[Assessment | None]:
        return reversed(self.assessments)

    def index(self, value: Any, *span: Any) -> int:
        return self.assessments.index(value, *span)

    def __getitem__(self, key: Any) -> Any:
        if self.integer_names and isinstance(key, numbers.Integral):
            positions = {str(k) for k in range(-len(self), len(self))}
            if str(key) not in positions or not positions.isdisjoint(self.names):
                key = str(key)
        if not isinstance(key, str):
            return self.assessments[key]
        if key not in self.names:
            raise KeyError(f"There is no target {key!r}. Use a name such as {self.names[0]!r}.")
        return self.assessments[self.names.index(key)]

    def to_frame(self) -> Any:
        """A row for each target: its scores, its baseline, its final model and any error."""
        rows = [{} if result is None else _summary(result) for result in self]
        columns = {
            name: [row.get(name, "" if name == "diagnostics" else np.nan) for row in rows]
            for name in max(rows, key=len)
        }
        errors = [self.failures.get(name, "") for name in self.names]
        return _tables.frame({"target": self.names, **columns, "failure": errors})

    def __repr__(self) -> str:
        done = [result for result in self if result is not None]
        low, middle, high = np.quantile([result.score for result in done], [0, 0.5, 1])
        return (
            f"<Assessments: {counted(len(self), 'target')}, {len(self.failures):,} failed; "
            f"{done[0].scoring} from {low:.4g} to {high:.4g}, median {middle:.4g}>"
        )


def _summary(result: Assessment) -> dict[str, Any]:
    model = result.model
    return {
        **result.scores,
        "baseline": result.baseline[result.scoring],
        **dict(zip(("low", "high"), result.interval or (), strict=False)),
        "lambda": model.lambda_,
        "l1_ratio": model.l1_ratio_,
        "n_selected": len(_tables.selected(model)),
        "diagnostics": ", ".join(own.code for own in result.diagnostics),
    }


def nested_cv_many(
    model: PenalisedCV,
    X: Any,
    Y: Any,
    *,
    n_jobs: int | None = None,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    metrics: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Any = 0,
) -> Assessments:
    """Runs `nested_cv` for each target, with the same results, doing the work on X alone once.

    A target that fails is named in a warning and in `failures`, and the others are kept. To save
    memory, a fold model's `path_` holds only its chosen λ; so does the final model's, if such paths
    for all the targets would take over 256 MiB.

    Parameters
    ----------
    Y : (rows, targets) array, sparse matrix or data frame, or a mapping from names to responses.
        For Cox, a mapping or a (rows, targets, 2) array.
    n_jobs : the joblib workers that batches of targets go to. By default there are none, unless
        `joblib.parallel_config` says otherwise, and the model's own threads do the work.

    The other parameters are those of `nested_cv`, and apply to every target.
    """
    options, (keys, columns) = read_options(model), _read_targets(X, Y)
    others = {"sample_weight": sample_weight, "groups": groups, "time": time, "offset": offset}
    targets = {f"Y[{key!r}]": y for key, y in Y.items()} if isinstance(Y, Mapping) else {"Y": Y}
    _vectors.check_aligned(_vectors.pandas_index(X), **targets, **others)
    model = model._unfitted()
    cv, folds_seed = list(cv) if isinstance(cv, Iterator) else cv, seed(random_state)
    # Everything but y is read once, beside a y that cannot be at fault.
    blank, plain = np.zeros(count_rows(X)), replace(options, family="gaussian")
    own_offset = None if options.family == "logistic" else offset
    data = Data.read(plain, X, blank, sample_weight, groups, time, own_offset)
    plan = _folds.plan(data, options, cv, repeats, folds_seed) if can_share(options, cv) else None
    job = Job(
        *(model, options, cv, repeats, folds_seed, read_metrics(metrics, options), interval, plan),
        response=partial(_response, options, data, columns, offset),
        keep=partial(_trimmed, _PATHS // len(keys)),
    )
    outcomes: list[Any] = []
    known: dict[Hashable, Any] = {}
    for batch in run_batches(job, data, len(keys), n_jobs):
        if plan is not None:
            _share([own for own in batch if isinstance(own, Assessment)], known)
        outcomes += batch
    return _gather(keys, outcomes)


def _read_targets(X: Any, Y: Any) -> tuple[list[Any], Any]:
    """The names as they were given, and something whose item k is target k."""
    check_orientation(X, "Y", next(iter(Y.values()), None) if isinstance(Y, Mapping) else Y)
    if isinstance(Y, Mapping):
        names = list(Y)
        columns: Any = list(Y.values())
        if len(set(map(str, names))) < len(names):
            raise ValueError("Y has two names that read the same, as 1 and '1' do. Rename one.")
    elif _frames.is_frame(Y):
        _frames.column_names(Y, "Y")
        frame = nw.from_native(Y, eager_only=True)
        names = frame.columns
        # A categorical column keeps its dtype, which vouches for its labels.
        columns = [
            column.to_native()
            if column.dtype in (nw.Categorical, nw.Enum)
            else _vectors.as_array(column.to_native())
            for column in frame.iter_columns()
        ]
    else:
        array = Y if sp.issparse(Y) else _vectors.as_array(Y)
        if array.ndim < 2:
            raise ValueError(
                f"Y has shape {array.shape}. Give it as rows × targets, or use nested_cv for one."
            )
        names = [f"y{k}" for k in range(array.shape[1])]
        columns = _SparseColumns(sp.csc_array(Y)) if sp.issparse(Y) else array.swapaxes(0, 1)
    if not names:
        raise ValueError("Y has no targets. Give it at least one column.")
    return names, columns


@dataclass
class _SparseColumns:
    matrix: Any

    def __getitem__(self, k: int) -> Any:
        return self.matrix[:, [k]].toarray().ravel()


def _response(options: Options, data: Data, columns: Any, offset: Any, k: int) -> Data:
    """The data of target k. A stand-in for X spares reading it again."""
    own = Data.read(options, np.empty((data.rows, 1)), columns[k], data.weights, offset=offset)
    shared = ("X", "table", "groups", "given_groups", "time")
    return replace(own, **{name: getattr(data, name) for name in shared})


def _trimmed(allowance: int, result: Assessment) -> Assessment:
    """Drops the final model's path if it takes too many bytes."""
    if result.model.path_.values.nbytes > allowance:
        result.model.path_ = result.model._chosen
    return result


def _share(results: list[Assessment], known: dict[Hashable, Any]) -> None:
    """Replaces what does not depend on y, or hardly, by an equal object already `known`."""
    # Each original is kept while its id is in use.
    seen: dict[int, tuple[Any, Any]] = {}

    def content(value: Any) -> Hashable:
        if isinstance(value, Splits):
            # Many splits have the same long labels, which are read only once.
            share(value, "labels")
            return id(value.labels), value.pairs, value.outside, value.design
        packed = value.tobytes() if isinstance(value, np.ndarray) else pickle.dumps(value)
        return hashlib.sha256(packed).digest()

    def share(owner: Any, *names: str) -> None:
        state = getattr(owner, "__dict__", {})
        for name in state.keys() & names:
            value = state[name]
            if id(value) not in seen:
                seen[id(value)] = value, known.setdefault((name, content(value)), value)
            state[name] = seen[id(value)][1]

    for result in results:
        share(result, "sample_weight")
        for fold in result.folds:
            share(fold, "splits")
        for model in (result.model, *(fold.model for fold in result.folds)):
            share(model, "center_", "scale_", "fill_", "folds_")
            share(model.curve_, "lambdas", "l1_ratios")
            for path in (model._chosen, model.path_):
                # Only models that use every column, as ridge does, have these in common.
                dense = len(path.columns) == len(model.center_)
                share(path, "encoding", *("columns", "center", "fill") * dense)


def _gather(keys: list[Any], outcomes: list[Any]) -> Assessments:
    """The result, after its warnings. If no target succeeded, the call is at fault."""
    names = [str(key) for key in keys]
    pairs = zip(names, outcomes, strict=True)
    failures = {name: own.message for name, own in pairs if isinstance(own, Failure)}
    results = [None if isinstance(own, Failure) else own for own in outcomes]
    done = [result for result in results if result is not None]
    if failures:
        name, message = next(iter(failures.items()))
        if not done:
            raise ValueError(f"Every target failed, starting with {name!r}. {message}")
        warnings.warn(
            f"{len(failures)} of {len(names)} targets failed, starting with {name!r}; the result's "
            f"failures has them all. {message}",
            FitFailedWarning,
            stacklevel=3,
        )
    _diagnostics.warn([own for result in done for own in result.diagnostics])
    # The labels 0, 1, 2, ... of a frame made from an array are positions.
    integers = any(isinstance(key, numbers.Integral) for key in keys)
    return Assessments(names, results, failures, integers and keys != list(range(len(keys))))
