"""Nested cross-validation of many targets on one X."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import FitFailedWarning

from nestnet._api.batches import Failure, Series, can_share, run_batches
from nestnet._api.call import read_calls, rereadable
from nestnet._columns import frames, vectors
from nestnet._common.arguments import warn_caller
from nestnet._common.types import Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._estimators.base import PenalisedCV
from nestnet._families.regression import Gaussian
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.options import Options
from nestnet._inputs.table import check_orientation, count_rows
from nestnet._results.assessment import Assessment
from nestnet._results.assessments import Assessments

#: The bytes that the whole paths of the final models may take, over all targets.
_PATHS = 256 << 20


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
    random_state: Seed = 0,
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
    (call,) = read_calls([model], rereadable(cv), metrics, repeats, interval, random_state)
    keys, columns = _read_targets(X, Y)
    given = PerRow(sample_weight, groups, time, offset)
    targets = {f"Y[{key!r}]": y for key, y in Y.items()} if isinstance(Y, Mapping) else {"Y": Y}
    index = vectors.check_aligned(X=X, **targets, **given._asdict())
    # Everything but y is read once, beside a y that cannot be at fault.
    if not call.options.family.fixed_outputs:
        given = given._replace(offset=None)
    data = Data.read(replace(call.options, family=Gaussian()), X, np.zeros(count_rows(X)), given)
    data.index = index
    plan = call.plan(data) if can_share(call) else None
    read = partial(_target_data, call.options, data, columns, offset)
    series = Series(call, plan, read, keep=partial(_trimmed, _PATHS // len(keys)))
    outcomes: list[Any] = []
    first = None
    for batch in run_batches(series, data, len(keys), n_jobs):
        for result in batch:
            if plan is not None and isinstance(result, Assessment):
                first = first or result
                _share_arrays(first, result)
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
    elif frames.is_frame(Y):
        frames.column_names(Y, "Y")
        frame = nw.from_native(Y, eager_only=True)
        names = frame.columns
        # A categorical column keeps its dtype, which vouches for its labels.
        columns = [
            column.to_native()
            if column.dtype in (nw.Categorical, nw.Enum)
            else vectors.as_array(column.to_native())
            for column in frame.iter_columns()
        ]
    else:
        array = Y if sp.issparse(Y) else vectors.as_array(Y)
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


def _target_data(options: Options, data: Data, columns: Any, offset: Any, k: int) -> Data:
    response = options.family.read(columns[k], data.rows, data.weights)
    offset = vectors.offsets(offset, data.rows, response.outputs)
    return replace(data, response=response, offset=offset)


def _trimmed(allowance: int, result: Assessment) -> Assessment:
    """Drops the final model's path if it takes too many bytes."""
    if result.model.path_.values.nbytes > allowance:
        result.model.path_ = result.model._model.path
    return result


def _share_arrays(first: Assessment, result: Assessment) -> None:
    """Gives `result` the first target's copy of what does not depend on y, or hardly."""

    def share(source: object, owner: object, *names: str) -> None:
        for name in vars(owner).keys() & names:
            theirs, mine = vars(source)[name], vars(owner)[name]
            # The folds and the encodings come from one plan and one X, and so are always equal.
            equal = mine is theirs or not isinstance(mine, np.ndarray)
            if equal or mine.tobytes() == theirs.tobytes():
                vars(owner)[name] = theirs

    share(first, result, "sample_weight")
    models = [(first.model, result.model)]
    for their_fold, fold in zip(first.folds, result.folds, strict=True):
        share(their_fold, fold, "splits")
        models.append((their_fold.model, fold.model))
    for theirs, model in models:
        share(theirs, model, "center_", "scale_", "fill_", "folds_")
        if model.curve_ is not None:
            share(theirs.curve_, model.curve_, "lambdas")
        for paths in ((theirs._model.path, model._model.path), (theirs.path_, model.path_)):
            share(*paths, "encoding", "columns", "center", "fill")


def _gather(keys: list[Any], outcomes: list[Any]) -> Assessments:
    """The result, after its warnings. If no target succeeded, the call is at fault."""
    names = [str(key) for key in keys]
    pairs = zip(names, outcomes, strict=True)
    failures = {name: outcome.message for name, outcome in pairs if isinstance(outcome, Failure)}
    results = [None if isinstance(outcome, Failure) else outcome for outcome in outcomes]
    done = [result for result in results if result is not None]
    if failures:
        name, message = next(iter(failures.items()))
        if not done:
            raise ValueError(f"Every target failed, starting with {name!r}. {message}")
        warn_caller(
            f"{len(failures)} of {len(names)} targets failed, starting with {name!r}; the result's "
            f"failures has them all. {message}",
            FitFailedWarning,
        )
    warn_of([found for result in done for found in result.diagnostics])
    # The labels 0, 1, 2, ... of a frame made from an array are positions.
    integers = any(isinstance(key, numbers.Integral) for key in keys)
    return Assessments(names, results, failures, integers and keys != list(range(len(keys))))
