"""The core's two batch calls, and the records that they take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nestnet import _core
from nestnet._bridge import resources
from nestnet._common.types import Cells, Codes, Floats
from nestnet._core import Coefficients, Demand, Matrix, Problem, Request


class Task(NamedTuple):
    """Paths on the rows outside the cells `left_out`, and what to return."""

    problem: Problem
    left_out: Cells
    tests: Sequence[Cells]
    requests: Sequence[Request]
    coefficients: bool
    description: bool


class Prediction(NamedTuple):
    """Some models, and the rows of a matrix that they are to predict."""

    matrix: Matrix
    rows: Codes
    models: Coefficients


def run_tasks(
    tasks: Sequence[Task], threads: int, cause: str, watch: Callable[[int], object] | None = None
) -> list[_core.Report]:
    """Runs as many tasks at once as fit in memory. `cause` describes one, in case none does."""

    def lanes(demand: Demand) -> int:
        useful = -(-threads // demand.threads_each)
        return resources.lanes(useful, demand.kept, demand.running, cause)

    return _core.run(tasks, threads, lanes, watch)


def run_predictions(jobs: Sequence[Prediction], threads: int) -> list[Floats]:
    """Each job's linear predictors, without offsets: models × outputs × rows."""
    return _core.predict(jobs, threads)
