"""Has the core fit training sets, in batches that fit in memory, and predict their rows."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nestnet._bridge import ColumnRangeError, Matrix, Problem, predict
from nestnet._bridge.calls import Prediction, Task, run_tasks
from nestnet._bridge.coefficients import join_models, relaxed, same_columns
from nestnet._common.types import Cells, Floats, Positions
from nestnet._display.progress import Progress
from nestnet._engine.features import CACHE, Features, FeatureSource
from nestnet._engine.python_scores import add_scores
from nestnet._engine.requests import Answer, Job, unpenalised_request
from nestnet._engine.settings import null_settings
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._inputs.new_rows import read_table
from nestnet._inputs.options import Options
from nestnet._inputs.table import Table
from nestnet._model.path import Path, core_form

#: The most tasks in one call, which bounds the memory that the tasks themselves take.
_BATCH = 1024

#: Has some jobs answered elsewhere, in order.
Solver: TypeAlias = Callable[["Engine", Sequence[Job]], Iterator[Answer]]


class Engine:
    """The data and the options of one call, with the matrices that are made from them."""

    def __init__(
        self, data: Data, options: Options, progress: Progress, remote: Solver | None = None
    ) -> None:
        self.data, self.options, self.progress, self.remote = data, options, progress, remote
        self.source = FeatureSource(data, options)

    def under(self, options: Options) -> "Engine":
        """The engine for other options on the same data."""
        engine = copy(self)
        engine.options = options
        # Only a variant, which has candidates of its own, has other features.
        if options.candidates is not self.options.candidates:
            if options.preprocess is None and self.data.table is None:
                engine.data = replace(self.data, table=Table.read(self.data.X))
            engine.source = FeatureSource(engine.data, options)
        return engine


def solve(engine: Engine, jobs: Sequence[Job]) -> Iterator[Answer]:
    """The answer to each job, in order."""
    engine.progress.expect(sum([len(job.requests) for job in jobs]))
    if engine.remote is not None and jobs:
        yield from engine.remote(engine, jobs)
        return
    batch: list[tuple[Job, Features]] = []
    held: dict[Features, int] = {}
    fixed = engine.source.fixed
    learned = engine.source.each([] if fixed else [(j.splits, j.left_out, j.tests) for j in jobs])
    for count, job in enumerate(jobs, start=1):
        features, crowded = fixed, False
        if features is None:
            features = next(learned)
            held[features] = features.size
            crowded = sum(held.values()) > CACHE and len(batch) + 1 >= engine.options.threads
            engine.progress.watch(0)
        batch.append((job, features))
        if count == len(jobs) or len(batch) == _BATCH or crowded:
            yield from _solve_batch(engine, batch)
            batch, held = [], {}


def _solve_batch(engine: Engine, batch: list[tuple[Job, Features]]) -> Iterator[Answer]:
    data, options = engine.data, engine.options
    custom = options.scoring.base is None
    tasks = [
        Task(
            features.problem(data, job.splits),
            job.left_out,
            job.tests,
            job.requests,
            job.coefficients or (custom and bool(job.tests)),
            job.description,
        )
        for job, features in batch
    ]
    try:
        reports = run_tasks(tasks, options.threads, _one_task(engine), engine.progress.watch)
    except ColumnRangeError as error:
        # The error does not say whose column it is, so sets with other columns go one by one.
        encoding = batch[0][1].encoding
        if any(features.encoding is not encoding for _, features in batch):
            for pair in batch:
                list(_solve_batch(engine, [pair]))
        raise ValueError(
            f"Column {encoding.feature_names()[error.args[0]]!r} of X has values too large or "
            "too small to square (beyond 1e±140). Rescale it."
        ) from None
    engine.progress.advance(sum([len(task.requests) for task in tasks]))
    for (job, features), report in zip(batch, reports, strict=True):
        if custom and job.tests:
            add_scores(data, options, job, report, features)
        yield report, features


def null_fits(data: Data, options: Options, sets: Sequence[tuple[Splits, Cells]]) -> Floats:
    """The intercepts alone of training sets, each given by the cells that it leaves out."""
    nothing, settings = Matrix.dense(np.empty((data.rows, 0))), null_settings(options)
    requests = [unpenalised_request(target, options.tol) for target in range(data.response.targets)]
    labels = {splits.labelling: splits.labels for splits, _ in sets}
    problems = {key: Problem(nothing, data.outcomes(), labels[key], settings) for key in labels}
    tasks = [
        Task(problems[s.labelling], left_out, (), requests, True, False) for s, left_out in sets
    ]
    size = f"a baseline for {data.rows:,} rows"
    levels = [
        relaxed(fit.legs[0].models, None).levels
        for first in range(0, len(tasks), _BATCH)
        for report in run_tasks(tasks[first : first + _BATCH], options.threads, size)
        for fit in report.fits
    ]
    return np.concatenate(levels).reshape(len(tasks), len(requests), -1)


def _one_task(engine: Engine) -> str:
    """The size of a task, in the words of a `MemoryError`."""
    table, lambdas = engine.data.table, engine.options.candidates.lambdas
    return (
        f"one training set of up to {engine.data.rows:,} rows"
        + ("" if table is None else f" and {table.width:,} columns")
        + ("" if lambdas is None else f" at {len(lambdas):,} lambdas")
    )


def predict_rows(
    engine: Engine,
    jobs: Sequence[tuple[Sequence[Path], Positions]],
    unseen: dict[str, str | None] | None = None,
) -> list[Floats]:
    """For some models of one training set and some rows: models × outputs × rows, without offsets.

    By column of the output of `preprocess`, it notes in `unseen` a level that some model lacked.
    """
    data, options = engine.data, engine.options
    calls, counts = [], []
    for models, rows in jobs:
        encoding = models[0].encoding
        if data.table is not None:
            matrix = data.table.matrix(encoding.levels)
        else:
            table = read_table(encoding, data.raw(rows), options.name)
            matrix = table.matrix(encoding.levels)
            encoding.check(matrix.audit(options.threads))
            if unseen is not None:
                for name, levels in table.unseen(encoding.levels).items():
                    unseen.setdefault(name, levels[0])
        positions = (np.arange(len(rows)) if data.table is None else rows).astype(np.uint32)
        forms = [core_form(model) for model in models]
        if len(forms) > 1 and same_columns(forms):
            # They share one pass over the rows.
            forms = [join_models(forms)]
        calls += [Prediction(matrix, positions, form) for form in forms]
        counts.append(len(forms))
    etas = iter(predict(calls, options.threads))
    return [
        next(etas) if n == 1 else np.concatenate([next(etas) for _ in range(n)]) for n in counts
    ]
