"""Deals targets or permutations out in batches, to this process's threads or to workers."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

import numpy as np

from nestnet._common.types import Positions
from nestnet._display.progress import Progress
from nestnet._engine.workers import count_workers, share
from nestnet._many.batches import Series
from nestnet._many.workload import Workload

_Work = Workload | Series
#: A batch, and its outcomes.
_Ended = tuple[Positions, list[Any]]

#: The batches for each thread or worker, at the least, so that all finish together; and the most
#: targets in a batch if they share nothing.
_ROUNDS, _UNSHARED = 8, 16


def run_batches(
    work: _Work, groups: list[Positions], n_jobs: int | None, unit: str, lanes: int = 1
) -> Generator[_Ended, None, None]:
    """Each batch with its outcomes, as it ends. Only the targets of a group can share their work.

    Without workers, up to `lanes` batches run side by side. `unit` is for the progress bar.
    """
    remote = count_workers(n_jobs)
    batches = _batches(work, groups, remote or lanes, max(remote, 1))
    with Progress(work.call.options.progress, unit) as progress:
        progress.expect(sum(map(len, groups)))
        ended = (
            _on_workers(work, batches, remote) if remote else _here(work, batches, lanes, progress)
        )
        for batch, outcomes in ended:
            progress.advance(len(batch))
            yield batch, outcomes


def _batches(work: _Work, groups: list[Positions], lanes: int, workers: int) -> list[Positions]:
    size, batches, unshared = work.batch_size(workers), list[Positions](), list[int]()
    for group in groups:
        if size is None or len(group) == 1:
            unshared += group.tolist()
        else:
            parts = workers * -(-len(group) // (workers * size))
            batches += np.array_split(group, min(parts, len(group)))
    step = int(np.clip(len(unshared) // (_ROUNDS * lanes), 1, _UNSHARED if workers > 1 else 1))
    return batches + [np.array(unshared[at : at + step]) for at in range(0, len(unshared), step)]


def _on_workers(work: _Work, batches: list[Positions], count: int) -> Iterator[_Ended]:
    if batches:
        with share(work, count) as team:
            for at, outcomes in team.map(_run_on_worker, batches):
                yield batches[at], outcomes


def _run_on_worker(work: _Work, batch: Positions) -> list[Any]:
    return work.run(batch, Progress(show=False))


class _Hidden(Progress):
    """One batch's progress, which has no bar, but calls `on_watch` while it is being fitted."""

    def __init__(self, on_watch: Callable[[], None]) -> None:
        super().__init__(show=False)
        self._on_watch = on_watch

    def watch(self, finished: int) -> None:
        self._on_watch()


def _here(
    work: _Work, batches: list[Positions], lanes: int, progress: Progress
) -> Iterator[_Ended]:
    # The first batch of a group makes what the others share, on all the threads.
    alone = len(batches) if lanes == 1 or len(batches) <= lanes else int(len(batches[0]) > 1)
    alone += (len(batches) - alone) % lanes if len(batches) < _ROUNDS * lanes else 0
    for batch in batches[:alone]:
        yield batch, work.run(batch, _Hidden(lambda: progress.watch(0)), work.call.options.threads)
    if batches[alone:]:
        yield from _side_by_side(work, batches[alone:], lanes, progress)


def _side_by_side(
    work: _Work, batches: list[Positions], lanes: int, progress: Progress
) -> Iterator[_Ended]:
    """One batch's Python runs while the others are in the core."""
    stop, waiting = threading.Event(), iter(batches)

    def check() -> None:
        # Only the main thread hears Ctrl-C, so the others ask whether to stop.
        if stop.is_set():
            raise CancelledError

    running: dict[Future[list[Any]], Positions] = {}
    with ThreadPoolExecutor(lanes, "nestnet") as pool:
        try:
            while True:
                for batch in islice(waiting, 2 * lanes - len(running)):
                    running[pool.submit(work.run, batch, _Hidden(check), 1)] = batch
                if not running:
                    return
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
                progress.watch(0)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
