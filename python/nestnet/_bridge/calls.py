"""The core's batch calls, and the records that they take."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nestnet import _core
from nestnet._bridge import resources
from nestnet._common.types import Cells, Codes, Floats
from nestnet._core import (
    Coefficients,
    Demand,
    Matrix,
    Problem,
    Request,
    RidgeReport,
    WarmStart,
)


class Task(NamedTuple):
    """Paths on the rows outside the cells `left_out`, and what to return."""

    problem: Problem
    left_out: Cells
    tests: Sequence[Cells]
    requests: Sequence[Request]
    coefficients: bool
    description: bool


class RidgeTask(NamedTuple):
    """Gaussian ridge on the rows outside `left_out`, with a row of `lambdas` for each target."""

    problem: Problem
    left_out: Cells
    tests: Sequence[Cells]
    targets: Codes
    lambdas: Floats
    tol: float
    #: The end of an earlier task on the same rows, which has their decomposition.
    warm: WarmStart | None
    coefficients: bool


class Prediction(NamedTuple):
    """Some models, and the rows of a matrix that they are to predict."""

    matrix: Matrix
    rows: Codes
    models: Coefficients


def run_tasks(
    tasks: Sequence[Task], threads: int, cause: str, watch: Callable[[int], object] | None = None
) -> list[_core.Report]:
    """Runs as many tasks at once as fit in memory. `cause` describes one, in case none does."""
    return _core.run(tasks, threads, partial(_lanes, threads, cause), watch)


def run_ridge_tasks(
    tasks: Sequence[RidgeTask], threads: int, watch: Callable[[int], object]
) -> list[RidgeReport]:
    return _core.run_ridge(tasks, threads, partial(_lanes, threads, "one training set"), watch)


def _lanes(threads: int, cause: str, demand: Demand) -> int:
    return resources.lanes(-(-threads // demand.threads_each), demand.kept, demand.running, cause)
