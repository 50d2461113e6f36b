"""The core's calls for many targets at once, which take and give arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nestnet import _core
from nestnet._bridge import resources
from nestnet._common.types import Cells, Codes, Floats, Positions
from nestnet._core import Demand, Outcomes, Problem, RidgeReport, WarmStart

__all__ = ["RidgeReport", "RidgeTask", "run_ridge_tasks", "score_targets"]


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


def run_ridge_tasks(
    tasks: Sequence[RidgeTask], threads: int, watch: Callable[[int], object]
) -> list[RidgeReport]:
    def lanes(demand: Demand) -> int:
        return resources.lanes(threads, demand.kept, demand.running, "one training set")

    return _core.run_ridge(tasks, threads, lanes, watch)


def score_targets(outcomes: Outcomes, rows: Positions, eta: Floats, metrics: list[str]) -> Floats:
    """From targets × models × `rows` without offsets, the scores as targets × models × metrics."""
    return _core.score_targets(outcomes, rows.astype(np.uint32), eta, metrics)
