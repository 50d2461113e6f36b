"""Run a peer's cross-validation on a pool of worker processes.

A worker reads the problem from a directory of column-major doubles, prints its version, and
then answers one JSON line with another. A request lists tasks: fit `lambdas`, or the peer's own
grid if there are none, `without` some folds. The reply has each task's grid as far as it was
solved, and the first of those folds' summed loss at each λ. With `save`, the last fit is written
to `path`, as λ x outputs x (intercept, coefficients).

Workers time themselves, so neither start-up nor messages count against a peer.
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from measure import CORES, Run
from optimality import Solutions
from workloads import N_FOLDS, Problem, Spec

HERE = Path(__file__).parent
INTERPRETERS = {
    "glmnet": os.environ.get("NESTNET_RSCRIPT", "Rscript"),
    "adelie": os.environ.get("NESTNET_ADELIE_PYTHON", sys.executable),
    "skglm": os.environ.get("NESTNET_SKGLM_PYTHON", sys.executable),
    "glum": os.environ.get("NESTNET_GLUM_PYTHON", sys.executable),
}
# Each outer fold, and the final model, has its inner paths and a refit.
NESTED_PATHS = N_FOLDS * N_FOLDS + N_FOLDS + 1
# A process for each core, while there is an inner fold for it.
SAMPLED_PATHS = min(CORES, N_FOLDS - 1)


class Replies(NamedTuple):
    """Each worker's time, and each task's losses and grid."""

    seconds: list[float]
    losses: list[list[float]]
    grids: list[list[float]]


class PeerPool:
    """One peer's workers, each holding the problem, with the jobs as methods."""

    def __init__(
        self, workers: list[subprocess.Popen], directory: Path, spec: Spec, problem: Problem
    ) -> None:
        self._workers, self._directory, self._spec = workers, directory, spec
        self._grid, self._folds = problem.grid.tolist(), problem.folds
        self.version: str = {_receive(worker)["version"] for worker in workers}.pop()
        # Load code and warm caches before anything is timed.
        self._run([{"without": [0], "lambdas": self._grid[:2]}] * len(workers))

    def nested(self) -> Run:
        """Tune and refit without each outer fold, and on all rows: 111 paths."""
        seconds, losses = self._tune_and_refit([[k] for k in range(N_FOLDS)] + [[]])
        return Run(seconds, sum(loss[-1] for loss in losses[:-1]) / self._spec.rows)

    def sampled_nested(self, *, default_grid: bool, tune_fully: bool = False) -> Run:
        """Estimate `nested` from one inner path a worker, and score outer fold 0 alone.

        Those inner folds choose the step along the grid, or with `tune_fully` all the inner folds
        do, as in nestnet. Neither the further paths nor the refit is timed.
        """
        lambdas = [] if default_grid else self._grid
        tasks = [{"without": [k, 0], "lambdas": lambdas} for k in range(1, N_FOLDS)]
        timed = self._run(tasks[: len(self._workers)])
        rest = self._run(tasks[len(self._workers) :] if tune_fully else [])
        grid = max(timed.grids + rest.grids, key=len)
        best = int(np.argmin(sum(_padded(loss, len(grid)) for loss in timed.losses + rest.losses)))
        refit = self._run([{"without": [0], "lambdas": grid[: best + 1]}])
        seconds = statistics.mean(timed.seconds) * NESTED_PATHS / len(self._workers)
        return Run(seconds, refit.losses[0][-1] / np.count_nonzero(self._folds == 0))

    def fit(self) -> Run:
        """Tune on the folds and refit on all rows: 11 paths."""
        return Run(self._tune_and_refit([[]])[0])

    def path(self, *, save: bool = False) -> Run:
        """Fit one path on all rows."""
        return Run(*self._run([{"without": [], "lambdas": self._grid}], save=save).seconds)

    def solutions(self) -> Solutions:
        """Return the path on all rows, as far as the peer solved it."""
        self.path(save=True)
        outputs = self._spec.outputs
        path = np.fromfile(self._directory / "path").reshape(-1, outputs, 1 + self._spec.columns)
        return Solutions(path[..., 0], path[..., 1:])

    def _tune_and_refit(self, held_out: list[list[int]]) -> tuple[float, list[list[float]]]:
        """Without each list of folds, tune on the others and refit down to the chosen λ."""
        tasks = [
            {"without": [k, *outer], "lambdas": self._grid}
            for outer in held_out
            for k in range(N_FOLDS)
            if k not in outer
        ]
        tuning = self._run(tasks)
        curves = (_padded(loss, len(self._grid)) for loss in tuning.losses)
        tasks = []
        for outer in held_out:
            curve = sum(next(curves) for _ in range(N_FOLDS - len(outer)))
            tasks.append({"without": outer, "lambdas": self._grid[: np.argmin(curve) + 1]})
        refits = self._run(tasks)
        return max(tuning.seconds) + max(refits.seconds), refits.losses

    def _run(self, tasks: list[dict], *, save: bool = False) -> Replies:
        """Deal the tasks out evenly, and gather the replies in the tasks' order."""
        workers = self._workers[: len(tasks)]
        for k, worker in enumerate(workers):
            request = {"tasks": tasks[k :: len(workers)], "save": save}
            print(json.dumps(request), file=worker.stdin, flush=True)
        replies = [_receive(worker) for worker in workers]
        losses, grids = [[]] * len(tasks), [[]] * len(tasks)
        for k, reply in enumerate(replies):
            losses[k :: len(workers)], grids[k :: len(workers)] = reply["losses"], reply["grids"]
        return Replies([reply["seconds"] for reply in replies], losses, grids)


@contextmanager
def start(peer: str, spec: Spec, problem: Problem, processes: int) -> Iterator[PeerPool]:
    """Start `processes` workers, which share the cores between them as BLAS threads."""
    threads = str(CORES // processes)
    environment = os.environ | dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads
    )
    # OpenBLAS picks quicker kernels when it is left to detect the processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _write_problem(directory, spec, problem)
        script = HERE / ("peer_worker.R" if peer == "glmnet" else "peer_worker.py")
        command = [_interpreter(peer), script, directory, peer]
        workers = []
        for _ in range(processes):
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        yield PeerPool(workers, directory, spec, problem)


def installed(peers: Sequence[str]) -> list[str]:
    """Return those of `peers` that can be run here."""
    return [peer for peer in peers if _is_installed(peer)]


@cache
def _is_installed(peer: str) -> bool:
    if peer == "glmnet":
        probe = ["-e", "library(glmnet); library(jsonlite)"]
    else:
        probe = ["-c", f"from importlib.metadata import version; version({peer!r})"]
    program = shutil.which(_interpreter(peer))
    check = program and subprocess.run([program, *probe], capture_output=True, check=False)
    if check and check.returncode == 0:
        return True
    print(f"Skipping {peer}: {_interpreter(peer)} cannot load it.", file=sys.stderr)
    return False


def _interpreter(peer: str) -> str:
    return INTERPRETERS.get(peer, sys.executable)


def _padded(losses: list[float], length: int) -> np.ndarray:
    """A peer that stops early keeps its last solution for the smaller penalties."""
    return np.pad(losses, (0, length - len(losses)), "edge")


def _receive(worker: subprocess.Popen) -> dict:
    line = worker.stdout.readline()
    if not line:
        raise RuntimeError(f"The {worker.args[-1]} worker stopped; its error is printed above.")
    return json.loads(line)


def _write_problem(directory: Path, spec: Spec, problem: Problem) -> None:
    arrays = {"X": problem.X, "y": problem.y, "folds": problem.folds}
    is_sparse = sparse.issparse(problem.X)
    if spec.levels:
        codes = [column.cat.codes for _, column in problem.X.select_dtypes("category").items()]
        arrays["X"] = np.column_stack([problem.X.select_dtypes("number"), *codes])
    elif is_sparse:
        X = problem.X.tocsc()
        arrays |= {"X": X.data, "rows": X.indices, "starts": X.indptr}
    for name, array in arrays.items():
        np.ascontiguousarray(array.T, dtype=float).tofile(directory / name)
    header = {"family": spec.family, "l1_ratio": spec.l1_ratio, "shape": problem.X.shape}
    header |= {"sparse": is_sparse, "categories": len(spec.levels)}
    header["calls"] = getattr(problem.X, "dtype", None) == np.int8
    header |= {"group_size": spec.group_size, "joint": spec.joint}
    (directory / "problem.json").write_text(json.dumps(header))
