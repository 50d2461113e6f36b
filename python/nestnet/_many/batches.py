"""Assesses one procedure on many responses, in batches that share the work on X."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestnet._assess.call import Call
from nestnet._bridge import resources
from nestnet._display.progress import Progress
from nestnet._engine.features import FeatureSource
from nestnet._engine.workers import count_workers, in_order, share
from nestnet._families.regression import Numbers
from nestnet._folds import supplied
from nestnet._folds.plan import Plan
from nestnet._inputs.data import Data
from nestnet._results.assessment import Assessment

#: The most responses in a batch. More would share little else, and slow the garbage collector.
_MOST = 64
#: The most bytes that a batch is planned to hold.
_BUDGET = 4 << 30
#: The batches that each worker is dealt, if they share nothing, so that all finish together.
_ROUNDS = 4
#: The λ that an automatic grid is planned for: four decades, and some growth.
_LONG_GRID = 161
#: The errors that a response's values can cause. Any other is a fault of the program.
FAULTS = (ValueError, ArithmeticError)


@dataclass(frozen=True)
class Failure:
    """The error that stopped one response, as text."""

    message: str


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def on_threads(call: Call[Any], threads: int | None) -> Call[Any]:
    """The call on so many threads, or else on the cores of this process."""
    threads = threads or resources.threads_for(call.model.n_threads)
    variants = tuple(replace(variant, threads=threads) for variant in call.options.variants)
    return replace(call, options=replace(call.options, threads=threads, variants=variants))


@dataclass(frozen=True)
class Series:
    """All that a worker needs to assess any of the responses.

    `response(k)` is the data of response k, and `keep` reduces its assessment to what is sent back.
    `plan` is None if each response needs a run of its own. Otherwise they differ in y alone.
    """

    call: Call[Any]
    plan: Plan | None
    response: Callable[[int], Data]
    keep: Callable[[Assessment], Any]

    def run(self, batch: Sequence[int], progress: Progress) -> list[Any]:
        """What is kept of each response in `batch`, or its `Failure`."""
        if self.plan is None and len(batch) > 1:
            return [kept for k in batch for kept in self.run([k], progress)]
        return self._isolate(list(batch), progress)

    def _isolate(self, batch: list[int], progress: Progress) -> list[Any]:
        """Halves a batch that fails, until the fault is one response's."""
        try:
            return [self.keep(result) for result in self._assess(batch, progress)]
        except (*FAULTS, MemoryError) as error:
            if len(batch) == 1:
                # Lack of memory is no fault of the response, and would stop all the others too.
                if isinstance(error, MemoryError):
                    raise
                return [Failure(describe(error))]
        half = len(batch) // 2
        return self._isolate(batch[:half], progress) + self._isolate(batch[half:], progress)

    def _assess(self, batch: list[int], progress: Progress) -> list[Assessment]:
        data = self.response(batch[0])
        if len(batch) > 1:
            # Filled in place, so that the responses are not all held twice.
            y = np.empty((len(batch), data.rows))
            for at, k in enumerate(batch):
                y[at] = (self.response(k) if at else data).response.matrix
            data = replace(data, response=Numbers(data.family, y))
        plan = self.plan or self.call.plan(data)
        # With a single split, the fold's model is the final one.
        return self.call.assess(data, plan, progress, fold_paths=plan.final is None)

    def run_on_worker(self, batch: range) -> list[Any]:
        """Runs on a worker, whose cores may not be the caller's."""
        return replace(self, call=on_threads(self.call, None)).run(batch, Progress(show=False))


def can_share(call: Call[Any]) -> bool:
    """Whether the folds and the steps learned in Python are the same for every y."""
    options = call.options
    fixed = options.preprocess is None and not any(map(supplied.may_read_y, (call.cv, options.cv)))
    return fixed and options.family.batches_targets


def run_batches(series: Series, data: Data, total: int, n_jobs: int | None) -> Iterator[list[Any]]:
    """The outcomes of responses 0 to `total`, a batch at a time. `data` has any one of them."""
    remote = count_workers(n_jobs)
    workers = max(remote, 1)
    size = batch_size(series.call, series.plan, data, workers)
    parts = min(total, workers * -(-total // (workers * size)))
    if series.plan is None:
        parts = total if workers == 1 else min(total, max(parts, _ROUNDS * workers))
    batches = [range(total * k // parts, total * (k + 1) // parts) for k in range(parts)]
    with Progress(series.call.options.progress, "run") as progress, ExitStack() as stack:
        progress.expect(total)
        if remote:
            team = stack.enter_context(share(series, remote))
            outcomes = in_order(team.map(Series.run_on_worker, batches))
        else:
            outcomes = (series.run(batch, Pulse(progress)) for batch in batches)
        for outcome in outcomes:
            progress.advance(len(outcome))
            yield outcome


class Pulse(Progress):
    """Keeps the bar of whole runs alive while one batch is being fitted."""

    def __init__(self, outer: Progress) -> None:
        super().__init__(show=False)
        self._outer = outer

    def watch(self, finished: int) -> None:
        self._outer.watch(0)


def batch_size(call: Call[Any], plan: Plan | None, data: Data, workers: int) -> int:
    """How many responses fit in the budget. Any fault of X itself is raised here."""
    options = call.options
    source, candidates = FeatureSource(data, options), options.candidates
    if plan is None:
        return _MOST
    runs = [inner for inners in plan.inner for inner in inners] or [
        plan.outer[0] if plan.final is None else plan.final
    ]
    features = source.features(splits := (plan.outer or runs)[0], (), [])
    problem = features.problem(data, splits)
    lambdas = _LONG_GRID if candidates.lambdas is None else len(candidates.lambdas)
    models = lambdas * (len(candidates.relax) + (None not in candidates.relax))
    footprints = [problem.footprint(setting.l1_ratio) for setting in candidates.paths]
    # A response holds its y and predictions, a curve for each run, and each path twice. Only ridge
    # refits a fold's model without that fold's path.
    rows = 8 * data.rows * (3 + 2 * len(plan.outer))
    curves = 32 * models * len(footprints) * len(runs[0]) * (len(runs) + 1)
    paths = sum(2 * each.per_model * min(models, each.most_models) for each in footprints)
    paths *= 1 if candidates.only_ridge else 1 + len(runs)
    budget = min(_BUDGET, resources.free_memory(options.threads) // (2 * workers))
    # A small X has little work to share, so unless batches travel, short ones are quicker.
    useful = max(4, features.size >> 14) if workers == 1 else _MOST
    return max(1, min(_MOST, useful, budget // (rows + curves + paths)))
