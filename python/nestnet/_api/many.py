"""Fitting and nested cross-validation of many targets on one X."""

from contextlib import closing
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from nestnet._assess.call import refuses_scoring
from nestnet._common.arguments import warn_caller
from nestnet._common.types import FilePath, Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._estimators.base import PenalisedCV
from nestnet._inputs.data import PerRow
from nestnet._many.assessments import Assessments
from nestnet._many.checkpoint import Checkpoint, resumed_seeds
from nestnet._many.collector import Collector
from nestnet._many.models import Models
from nestnet._many.schedule import run_batches
from nestnet._many.workload import Workload


def fit_many(
    model: PenalisedCV,
    X: Any,
    Y: Any,
    *,
    columns: Any = None,
    checkpoint: FilePath | None = None,
    n_jobs: int | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
) -> Models:
    """Tunes and fits a model for each target, as `fit` would, doing the work on X alone once.

    X and the other keywords are those of `PenalisedCV.fit`, and apply to every target.

    Parameters
    ----------
    model
        A nestnet estimator, which is left as it was.
    Y
        A (rows, targets) array, sparse matrix or data frame, or a mapping from names to responses.
        For Cox and binomial counts, a mapping or a (rows, targets, 2) array; 3 with start times.
        NaN, None or blank text leaves a row out for that target.
    columns
        For each target, the columns of X that it may use: a slice, positions, a mask, or names of
        columns or blocks. It is a list, or a mapping by the targets' names.
    checkpoint
        A folder in which each batch of targets is saved as it ends. The same call resumes from it,
        and a different call is refused.
    n_jobs
        As in `nested_cv`, for batches of targets.

    Returns
    -------
    Models
        A target that fails is named in a warning and in `failures`, and the others are kept.
    """
    given = PerRow(sample_weight, groups, time, offset, strata)
    model, _ = resumed_seeds(checkpoint, model, 0)
    return _run(Workload.of(model, X, Y, columns, given._asdict(), None), checkpoint, n_jobs)[1]


@refuses_scoring
def nested_cv_many(
    model: PenalisedCV,
    X: Any,
    Y: Any,
    *,
    columns: Any = None,
    checkpoint: FilePath | None = None,
    n_jobs: int | None = None,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    metrics: Any = None,
    horizons: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Seed = 0,
) -> Assessments:
    """Runs `nested_cv` for each target, with the same results, doing the work on X alone once.

    `Y`, `columns`, `checkpoint` and `n_jobs` are as in `fit_many`. The other parameters are those
    of `nested_cv`, and apply to every target.

    Returns
    -------
    Assessments
        A target that fails is named in a warning and in `failures`, and the others are kept.
    """
    given = PerRow(sample_weight, groups, time, offset, strata)
    model, random_state = resumed_seeds(checkpoint, model, random_state)
    nested = {"cv": cv, "metrics": metrics, "horizons": horizons, "repeats": repeats}
    nested |= {"interval": interval, "random_state": random_state}
    work = Workload.of(model, X, Y, columns, given._asdict(), nested)
    return Assessments.of(*_run(work, checkpoint, n_jobs), work)


def _run(work: Workload, folder: Any, n_jobs: int | None) -> tuple[Collector, Models]:
    """The results, after their warnings. If no target succeeded, the call is at fault."""
    names, dense = (
        work.targets.names,
        work.call.options.candidates.only_ridge and work.columns is None,
    )
    found = Collector(len(names), work.data.rows * work.call.nested, work.encoding, dense=dense)
    checkpoint = None if folder is None else Checkpoint(folder, work)
    for outcome in checkpoint.saved() if checkpoint else ():
        found.add(outcome)
    groups = work.grouped(np.flatnonzero(~found.done))
    with closing(run_batches(work, groups, n_jobs, "target", work.lanes())) as batches:
        for _, outcomes in batches:
            if checkpoint is not None:
                checkpoint.save(outcomes)
            for outcome in outcomes:
                found.add(outcome)
    if found.errors:
        name, message = names[first := min(found.errors)], found.errors[first]
        if len(found.errors) == len(names):
            raise ValueError(f"Every target failed, starting with {name!r}. {message}")
        warn_caller(
            f"{len(found.errors)} of {len(names)} targets failed, starting with {name!r}; the "
            f"result's failures has them all. {message}",
            FitFailedWarning,
        )
    distinct = {id(each): each for each in found.diagnostics}.values()
    warn_of([diagnostic for each in distinct for diagnostic in each])
    return found, found.models(work.call.model, names, work.targets.integer_names)
