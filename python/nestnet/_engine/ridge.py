"""Has the core solve Gaussian ridge for a batch of targets, from decompositions that are kept."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nestnet._bridge import Matrix, Problem, RidgeReport, WarmStart
from nestnet._bridge.calls import RidgeTask, run_ridge_tasks
from nestnet._bridge.coefficients import relaxed
from nestnet._common.types import Cells, Floats, Positions
from nestnet._engine.dispatch import Engine
from nestnet._engine.features import Features
from nestnet._engine.settings import null_settings
from nestnet._folds.splits import Splits


class RidgeJob(NamedTuple):
    """A row of `lambdas` for each of `targets`. With no λ, it asks where their lattices lie."""

    splits: Splits
    left_out: Cells
    tests: Sequence[Cells]
    targets: Positions
    lambdas: Floats


class Decompositions:
    """Keeps decompositions from batch to batch, within `budget` bytes. That changes no result."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._kept: dict[tuple[bytes, Cells], WarmStart | None] = {}

    def has(self, splits: Splits, left_out: Cells) -> bool:
        return self._kept.get((splits.labelling, left_out)) is not None

    def _has_room(self, engine: Engine, job: RidgeJob) -> bool:
        key, data = (job.splits.labelling, job.left_out), engine.data
        if key not in self._kept and data.table is not None:
            width = data.table.width + sum(map(len, data.table.levels().values()))
            size = 8 * min(data.rows, width) ** 2 * (2 + len(job.tests))
            if size <= self._budget:
                self._kept[key], self._budget = None, self._budget - size
        return key in self._kept

    def solve(
        self, engine: Engine, jobs: Sequence[RidgeJob], tol: float, *, coefficients: bool = False
    ) -> Iterator[tuple[RidgeReport, Features]]:
        """The answer to each job, in order."""
        threads = engine.options.threads
        # Coefficients, and decompositions that are not kept, are held for a few jobs at a time.
        light = all([self._has_room(engine, job) for job in jobs]) and not coefficients  # noqa: C419
        step = max(1, len(jobs)) if light else 3 * threads
        for first in range(0, len(jobs), step):
            some = jobs[first : first + step]
            keys = [(job.splits.labelling, job.left_out) for job in some]
            features = [engine.source.features(job.splits, job.left_out, job.tests) for job in some]
            tasks = [
                RidgeTask(
                    of_job.problem(engine.data, job.splits),
                    job.left_out,
                    job.tests,
                    job.targets.astype(np.uint32),
                    job.lambdas,
                    tol,
                    self._kept.get(key),
                    coefficients,
                )
                for job, of_job, key in zip(some, features, keys, strict=True)
            ]
            reports = run_ridge_tasks(tasks, threads, engine.progress.watch)
            for key, report in zip(keys, reports, strict=True):
                if self._kept.get(key, False) is None:
                    self._kept[key] = report.end
            yield from zip(reports, features, strict=True)


def mean_responses(engine: Engine, splits: Splits) -> Floats:
    """`null_fits` for a batch of Gaussian targets, as splits × targets × 1, in one product."""
    data, options = engine.data, engine.options
    nothing, count = Matrix.dense(np.empty((data.rows, 0))), data.response.targets
    problem = Problem(nothing, data.outcomes(), splits.labels, null_settings(options))
    asked = np.arange(count, dtype=np.uint32), np.ones((count, 1)), options.tol
    tasks = [RidgeTask(problem, left_out, (), *asked, None, True) for left_out, _ in splits.pairs]
    reports = run_ridge_tasks(tasks, options.threads, engine.progress.watch)
    return np.array([relaxed(report.models, None).levels for report in reports])
