"""Measure how a run scales with threads, rows, columns, groups and folds. Needs Linux's /proc."""

from __future__ import annotations

import argparse
import heapq
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import measure
import memory
import peers
from nestnet import _core, nested_cv
from workloads import WORKLOADS, Spec, generate, make_model, resized

Specs = dict[str, Spec]
Rows = Iterator[list[str]]

MANY_CORES = 32
PATHS = {
    "tall": Spec(1_000_000, 200, signal=40),
    "tall-logistic": Spec(200_000, 100, "binomial"),
    "wide": Spec(500, 200_000),
}


def threads(specs: Specs, shrink: float) -> Rows:
    """Two threads against one, for nested runs and for one large path."""
    yield ["Job", "Shape", "One thread", "Two threads", "Speed-up"]
    jobs = [(name, "nested", spec) for name, spec in specs.items() if name != "small"]
    jobs += [(name, "path", spec) for name, spec in PATHS.items() if name in specs]
    for name, kind, spec in jobs:
        spec, seconds = resized(spec, 1 / shrink, 1 / shrink), []
        X, y, grid, folds = generate(spec)
        for count in (1, 2):
            model = make_model(spec, lambdas=grid, n_threads=count, progress=False)
            job = partial(nested_cv, model, cv=folds) if kind == "nested" else model.path
            seconds.append(measure.median(partial(measure.clock, partial(job, X, y))).seconds)
        times = [*map(measure.duration, seconds), f"{seconds[0] / seconds[1]:.2f}x"]
        yield [f"{name}, {kind}", spec.shape, *times]


def size(specs: Specs, shrink: float) -> Rows:
    """Time and memory at ten times the rows, and at ten times the columns."""
    yield ["Workload", "Shape", "Time", "Growth", "Extra peak", "Growth"]
    for name, spec in specs.items():
        spec = resized(spec, 1 / shrink, 1 / shrink)
        grown = [spec, resized(spec, 10, 1), resized(spec, 1, 10)]
        yield from _growth([(name, own, {}) for own in grown])


def wide(_: Specs, shrink: float) -> Rows:
    """The wide workload, and ten times its rows, beside a peer timed on a sample of its paths.

    A path's work grows with the columns in use, so their count at the last λ is shown.
    """
    yield ["Shape", "Columns in use", "nestnet", "Peer, scaled up", "Ratio"]
    workload = WORKLOADS["wide"]
    for rows in (1, 10):
        spec = resized(resized(workload.spec, 1 / shrink, 1 / shrink), rows, 1)
        X, y, grid, labels = problem = generate(spec)
        model = make_model(spec, lambdas=grid, progress=False)
        ours = measure.median(partial(measure.clock, partial(nested_cv, model, X, y, cv=labels)))
        in_use = np.count_nonzero(model.path(X, y).coef[-1])
        beside = ["", ""]
        for peer in peers.installed(workload.peers)[:1]:
            with peers.start(peer, spec, problem, peers.SAMPLED_PATHS) as pool:
                seconds = pool.sampled_nested(default_grid=False).seconds
            beside = [f"{peer} {measure.duration(seconds)}", f"{seconds / ours.seconds:.1f}x"]
        yield [spec.shape, f"{in_use:,}", measure.duration(ours.seconds), *beside]


def folds(_: Specs, shrink: float) -> Rows:
    """Many groups, and leave-one-out, each beside a tenth of the job."""
    yield ["Job", "Shape", "Time", "Growth", "Extra peak", "Growth"]
    counts = [round(count / shrink) for count in (10_000, 100_000)]
    yield from _growth(
        [(f"{n:,} groups", Spec(3 * n, 20), {"groups": np.arange(3 * n) // 3}) for n in counts]
    )
    sizes = [round(rows / shrink) for rows in (200, 2_000)]
    yield from _growth([("leave-one-out", Spec(n, 20), {"cv": "loo"}) for n in sizes])


def cores(specs: Specs, shrink: float) -> Rows:
    """The speed-up that the task times of a one-thread run allow on 32 cores.

    Each task is taken to use one core. The last column takes all else to be serial, which is a
    lower bound: the passes over X before and after the tasks use every core too.
    """
    yield ["Workload", "Tasks", "In tasks", "Longest", "Tasks' speed-up", "Whole run, at least"]
    for name, spec in specs.items():
        total, rounds = _task_times(resized(spec, 1 / shrink, 1 / shrink))
        every = [seconds for own in rounds for seconds in own]
        work, span = sum(every), sum(map(_finish, rounds))
        yield [
            name,
            str(len(every)),
            f"{work / total:.0%}",
            measure.duration(max(every)),
            f"{work / span:.1f}x",
            f"{total / (total - work + span):.1f}x",
        ]


def _task_times(spec: Spec) -> tuple[float, list[list[float]]]:
    """Return a run's seconds, and those of the tasks in each call, in the order they start."""
    X, y, grid, labels = generate(spec)
    model = make_model(spec, lambdas=grid, n_threads=1, progress=False)
    run, rounds = _core.run, []

    def recorded(tasks: Any, *rest: Any) -> Any:
        reports = run(tasks, *rest)
        # The core starts with the largest training sets: those that leave out the fewest folds.
        order = sorted(range(len(tasks)), key=lambda at: len(tasks[at].left_out))
        rounds.append([reports[at].seconds for at in order])
        return reports

    with mock.patch.object(_core, "run", recorded):
        return measure.clock(lambda: nested_cv(model, X, y, cv=labels)).seconds, rounds


def _finish(tasks: list[float]) -> float:
    """Return when the last task ends, if each starts on the first core to be free."""
    free = [0.0] * MANY_CORES
    for seconds in tasks:
        heapq.heapreplace(free, free[0] + seconds)
    return max(free)


def _growth(jobs: list[tuple[str, Spec, dict[str, Any]]]) -> Rows:
    """Each job's time and memory, and their ratios to the first job's."""
    first = None
    for name, spec, keywords in jobs:
        try:
            X, y, grid, _ = generate(spec)
            model = make_model(spec, lambdas=grid, progress=False)
            seconds, peak, _ = memory.cost(partial(nested_cv, model, X, y, **keywords))
        except MemoryError:
            yield [name, spec.shape, "does not fit", "", "", ""]
            continue
        first = first or (seconds, max(peak, 1))
        time = [measure.duration(seconds), f"{seconds / first[0]:.1f}x"]
        yield [name, spec.shape, *time, measure.megabytes(peak), f"{peak / first[1]:.1f}x"]


PARTS = {part.__name__: part for part in (threads, size, wide, folds, cores)}


def main() -> None:
    """Run the command line."""
    headline = [name for name, workload in WORKLOADS.items() if workload.headline]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=headline)
    parser.add_argument("--shrink", type=float, default=1, help="divide every size, for a trial")
    options = measure.parse_names(parser, PARTS)
    measure.require_release_build()
    specs = {name: WORKLOADS[name].spec for name in options.workloads}
    for name in options.names:
        rows = PARTS[name](specs, options.shrink)
        print(measure.table(next(rows), []))
        # Some rows take minutes, so each is shown as it comes.
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
        print()
    print(measure.environment())


if __name__ == "__main__":
    main()
