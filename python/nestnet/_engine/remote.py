"""Spreads the training sets of one run over workers. Tuning and scoring stay with the caller.

A job carries all that its answer depends on, warm starts included. So any worker can take it, and
what a worker keeps from one task to the next only saves time.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nestnet._bridge import Report
from nestnet._display.progress import Progress
from nestnet._engine.dispatch import Engine, Solver, solve
from nestnet._engine.features import Features
from nestnet._engine.requests import Answer, Job
from nestnet._engine.workers import Workers, count_workers, share
from nestnet._inputs.candidates import Setting
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.options import Options

#: The most tasks that a round of jobs makes for each worker, so that all finish together.
_TASKS_EACH = 4
#: The bytes a second that are assumed between processes. What `preprocess` makes more slowly than
#: this, as PCA and TF-IDF do, travels with its training set. What a scaler makes is made again.
_BANDWIDTH = 50e6


class Inputs(NamedTuple):
    """The data as the user gave it, which each worker reads for itself."""

    X: Any
    y: Any
    per_row: PerRow


class _Task(NamedTuple):
    #: The position of its model, and the first setting of its variant of that model.
    variant: tuple[int, Setting]
    #: That of the caller's features. Two generations share nothing but the data.
    generation: int
    jobs: Sequence[Job]
    #: What `preprocess` has already made for these jobs.
    learned: list[Features]


@dataclass
class _Worker:
    """The payload: the data, each model's options, and a worker's own engines."""

    inputs: Inputs
    models: list[Options]

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._variant: tuple[int, Setting] | None = None
        self._generation = -1
        self._engines: dict[int, Engine] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Worker, (self.inputs, self.models)

    def answer(self, task: _Task) -> list[tuple[Report, Features | None]]:
        """Each job's report, and what `preprocess` made, for the caller."""
        engine = self._engine(task)
        for features in task.learned:
            engine.source.keep(features)
        known, answers = {features.key for features in task.learned}, []
        for job, (report, used) in zip(task.jobs, solve(engine, task.jobs), strict=True):
            learned = None if used.table is None else used
            # A baseline hazard is found from the training rows' own features.
            needed = job.description and engine.data.family.has_hazard
            if learned and not needed and (learned.key in known or not _travels(learned)):
                learned = _without_rows(learned)
            answers.append((report, learned))
        return answers

    def _engine(self, task: _Task) -> Engine:
        """Threads share an engine only if its features are fixed, since it caches any others."""
        with self._lock:
            if task.variant != self._variant:
                self._engines.clear()
            elif task.generation != self._generation:
                for engine in self._engines.values():
                    engine.source.forget()
            self._variant, self._generation = task.variant, task.generation
            first = next(iter(self._engines.values()), None)
            if first is not None and first.source.fixed is not None:
                return first
            if (thread := threading.get_ident()) not in self._engines:
                options = self._options(*task.variant)
                data = Data.read(options, *self.inputs) if first is None else first.data
                self._engines[thread] = Engine(data, options, Progress(show=False))
            return self._engines[thread]

    def _options(self, model: int, first: Setting) -> Options:
        whole = self.models[model]
        (options,) = (o for o in whole.variants or [whole] if o.candidates.paths[0] == first)
        return options.on_threads()


def _travels(features: Features) -> bool:
    return 0 < features.size < _BANDWIDTH * features.seconds


def _without_rows(features: Features) -> Features:
    """The same columns, which is all that names and models need."""
    assert features.table is not None
    none = np.arange(0)
    return replace(features, table=features.table.take(none), rows=none, size=0)


def _solve_on(
    workers: Workers[_Worker], model: int, engine: Engine, jobs: Sequence[Job]
) -> Iterator[Answer]:
    """Deals one round of jobs to the workers, and keeps what they learned for later rounds."""
    source, options = engine.source, engine.options
    # A task should have a job for each thread of its worker, whose machine is like this one.
    each = min(max(len(jobs) // (workers.count * options.threads), 1), _TASKS_EACH)
    parts, tasks = min(len(jobs), workers.count * each), []
    for k in range(parts):
        dealt = jobs[len(jobs) * k // parts : len(jobs) * (k + 1) // parts]
        known = (source.transformed(job.splits, job.left_out) for job in dealt)
        sent = [features for features in known if features and _travels(features)]
        tasks.append(_Task((model, options.candidates.paths[0]), source.generation, dealt, sent))
    results = {}
    for position, results[position] in workers.map(_Worker.answer, tasks):
        engine.progress.advance(sum(len(job.requests) for job in tasks[position].jobs))
    for position, task in enumerate(tasks):
        for job, (report, features) in zip(task.jobs, results.pop(position), strict=True):
            if features is None:
                features = source.features(job.splits, job.left_out, job.tests)
            elif _travels(features):
                source.keep(features)
            yield report, source.transformed(job.splits, job.left_out) or features


def _for_workers(options: Options) -> Options:
    """The caller makes the folds and chooses, so a splitter or a rule need not pickle."""
    variants = tuple(map(_for_workers, options.variants))
    return replace(options, cv=None, rule="min", variants=variants)


@contextmanager
def remote_solvers(
    inputs: Inputs, models: Sequence[Options], n_jobs: int | None
) -> Iterator[Sequence[Solver | None]]:
    """For each model's options, its way to the workers, if there are any."""
    if not (count := count_workers(n_jobs)):
        yield [None] * len(models)
        return
    with share(_Worker(inputs, [*map(_for_workers, models)]), count) as workers:
        yield [partial(_solve_on, workers, model) for model in range(len(models))]
