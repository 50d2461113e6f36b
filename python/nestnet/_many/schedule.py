"""Deals a job's targets out in batches, to this process's threads or to workers."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from itertools import islice

import numpy as np

from nestnet._common.types import Positions
from nestnet._display.progress import Progress
from nestnet._engine.workers import count_workers, share
from nestnet._folds import supplied
from nestnet._many.batches import Pulse
from nestnet._many.job import Job
from nestnet._results.part import Failed, Part

Outcomes = list[Part | Failed]

#: The batches for each thread or worker, at the least, so that all finish together; and the most
#: targets in a batch if they share nothing.
_ROUNDS, _UNSHARED = 8, 16
#: The most bytes of a target's X at which batches run side by side, each on one thread. Beyond it
#: Python's share of the time is small, and the memory of several runs is not.
_SMALL = 32 << 20


def run_job(job: Job, targets: Positions, n_jobs: int | None) -> Generator[Outcomes, None, None]:
    """The outcomes of each batch of `targets`, as it ends."""
    remote, threads = count_workers(n_jobs), job.call.options.threads
    lanes = remote or (threads if _runs_side_by_side(job) else 1)
    batches = _batches(job, targets, lanes, max(remote, 1))
    with Progress(job.call.options.progress, "target") as progress:
        progress.expect(len(targets))
        ended = (
            _on_workers(job, batches, remote) if remote else _here(job, batches, lanes, progress)
        )
        for batch, outcomes in ended:
            progress.advance(len(batch))
            yield outcomes


def _runs_side_by_side(job: Job) -> bool:
    """The user's own code may not be safe on several threads."""
    options, size = job.call.options, job.size
    if job.columns is not None and job.encoding is not None:
        size = size * max(map(len, job.columns)) // job.encoding.width
    calls = any(map(callable, vars(job.call.model).values()))
    scores = any(metric.is_users for metric in (options.scoring, *job.call.metrics))
    foreign = options.preprocess is not None or options.variants or calls or scores
    splitters = any(
        supplied.may_read_y(cv) and not supplied.is_stock(cv) for cv in (job.call.cv, options.cv)
    )
    return size <= _SMALL and not (foreign or splitters)


def _batches(job: Job, targets: Positions, lanes: int, workers: int) -> list[Positions]:
    size, batches, loose = job.batch_size(workers), list[Positions](), list[int]()
    for group in job.grouped(targets):
        if size == 1 or len(group) == 1:
            loose += group.tolist()
        else:
            parts = workers * -(-len(group) // (workers * size))
            batches += np.array_split(group, min(parts, len(group)))
    step = int(np.clip(len(loose) // (_ROUNDS * lanes), 1, _UNSHARED if workers > 1 else 1))
    return batches + [np.array(loose[at : at + step]) for at in range(0, len(loose), step)]


def _on_workers(
    job: Job, batches: list[Positions], count: int
) -> Iterator[tuple[Positions, Outcomes]]:
    if batches:
        with share(job, count) as team:
            for at, outcomes in team.map(_run_on_worker, batches):
                yield batches[at], outcomes


def _run_on_worker(job: Job, batch: Positions) -> Outcomes:
    return job.run(batch, Progress(show=False))


def _here(
    job: Job, batches: list[Positions], lanes: int, progress: Progress
) -> Iterator[tuple[Positions, Outcomes]]:
    # The first batch of a group makes what the others share, on all the threads.
    alone = len(batches) if lanes == 1 or len(batches) <= lanes else int(len(batches[0]) > 1)
    alone += (len(batches) - alone) % lanes if len(batches) < _ROUNDS * lanes else 0
    for batch in batches[:alone]:
        yield batch, job.run(batch, Pulse(progress))
    if batches[alone:]:
        yield from _side_by_side(job, batches[alone:], lanes, progress)


class _Stoppable(Progress):
    """Only the main thread hears Ctrl-C, so the others ask here whether to stop."""

    def __init__(self) -> None:
        super().__init__(show=False)
        self.stop = threading.Event()

    def watch(self, finished: int) -> None:
        if self.stop.is_set():
            raise CancelledError


def _side_by_side(
    job: Job, batches: list[Positions], lanes: int, progress: Progress
) -> Iterator[tuple[Positions, Outcomes]]:
    """One batch's Python runs while the others are in the core."""
    watcher, waiting = _Stoppable(), iter(batches)
    running: dict[Future[Outcomes], Positions] = {}
    with ThreadPoolExecutor(lanes, "nestnet") as pool:
        try:
            while True:
                for batch in islice(waiting, 2 * lanes - len(running)):
                    running[pool.submit(job.run, batch, watcher, 1)] = batch
                if not running:
                    return
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
                progress.watch(0)
        finally:
            watcher.stop.set()
            pool.shutdown(cancel_futures=True)
